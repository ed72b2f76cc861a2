package syncer

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/replicate/unit"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

const (
	// historyDelay lets the holds of a rollout share a write.
	historyDelay    = 200 * time.Millisecond
	historyPatience = 2 * time.Second
)

// history writes notes to the log, and those that are to be kept to etcd.
type history struct {
	env *unit.Env
	// writing is held by whoever writes to etcd.
	mu, writing sync.Mutex
	pending     map[flow.Chapter][]store.Event
}

func (h *history) note(e flow.Note) {
	event := store.Event{Time: time.Now().UTC(), Source: h.env.Source.SourceID, What: e.Message, At: e.At, Detail: unit.Text(e.Detail)}
	var fields []zap.Field
	if e.Table != (schema.Name{}) {
		event.Shard, fields = e.Table.String(), append(fields, zap.Stringer("shard", e.Table))
	}
	if e.At != "" {
		fields = append(fields, zap.String("at", e.At))
	}
	if e.Detail != "" {
		fields = append(fields, zap.String("detail", e.Detail))
	}
	level := [...]zapcore.Level{flow.Info: zap.InfoLevel, flow.Warning: zap.WarnLevel, flow.Trouble: zap.ErrorLevel}[e.Level]
	if h.env.Logger.Log(level, e.Message, fields...); e.Kept == "" {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.pending == nil {
		h.pending = map[flow.Chapter][]store.Event{}
		time.AfterFunc(historyDelay, h.flush)
	}
	h.pending[e.Kept] = append(h.pending[e.Kept], event)
}

func (h *history) flush() {
	h.writing.Lock()
	defer h.writing.Unlock()
	h.mu.Lock()
	pending := h.pending
	h.pending = nil
	h.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), historyPatience)
	defer cancel()
	for chapter, events := range pending {
		if err := store.AddEvents(ctx, h.env.Store, store.Key(store.HistoryPrefix, h.env.Subtask.Name, h.env.Source.SourceID, string(chapter)), events); err != nil {
			h.env.Logger.Warn("some lines of this log are missing from the task's history", zap.Error(err))
		}
	}
}
