// Package syncer replicates one source's binlog into the target.
//
// One goroutine owns all state. It reads the binlog at the head, and through a second stream, the
// lane, for shards that are behind: those that were held, blocked or slow to get an answer. So a
// shard that cannot go on never stops another, and nothing is buffered for it.
package syncer

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardmerge/dm/dm/internal/config/rules"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/replicate/fullcopy"
	"github.com/shardmerge/dm/dm/internal/replicate/unit"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// Links are the task's rules and open databases.
type Links struct {
	Rules    *rules.Rules
	Upstream binlog.Source
	Target   *dbconn.TargetDB
}

// Syncer is the incremental part of one task on one source. It lasts over many runs.
type Syncer struct {
	env     unit.Env
	tables  checkpoint.Tables
	shown   atomic.Pointer[progress]
	counter counter

	// turn is held by whoever works on the stored state: a run, or an operator's edit of it.
	turn      chan struct{}
	mu        sync.Mutex
	interrupt context.CancelCauseFunc
}

// errEdit ends a run to let an operator's command at the checkpoint.
var errEdit = errors.New("interrupted for an edit of the checkpoint")

// New returns a Syncer. It does no I/O.
func New(env unit.Env) *Syncer {
	s := &Syncer{
		env: env, turn: make(chan struct{}, 1),
		tables: checkpoint.Tables{MetaSchema: env.Subtask.MetaSchema, Task: env.Subtask.Name, Source: env.Source.SourceID},
	}
	s.shown.Store(&progress{})
	s.counter.start, s.counter.sampled = time.Now(), time.Now()
	if env.Metrics != nil {
		env.Metrics.MustRegister(s.collectors()...)
	}
	return s
}

// Started reports whether a checkpoint exists, of ours or of a stock worker.
func (s *Syncer) Started(ctx context.Context, target *dbconn.TargetDB) (bool, error) {
	stock, err := s.tables.ReadStockPositions(ctx, target)
	return stock != nil && stock.Global.File != "", err
}

// Run replicates until ctx ends or it fails, and saves its progress either way. copied is where the
// full copy left off, if the task has no checkpoint yet.
func (s *Syncer) Run(ctx context.Context, links Links, copied *fullcopy.Result) error {
	for {
		select {
		case s.turn <- struct{}{}:
		case <-ctx.Done():
			return nil
		}
		runCtx, interrupt := context.WithCancelCause(ctx)
		s.setInterrupt(interrupt)
		err := s.replicate(runCtx, links, copied)
		s.setInterrupt(nil)
		edited := errors.Is(context.Cause(runCtx), errEdit)
		interrupt(nil)
		<-s.turn
		if !edited {
			return err
		}
	}
}

func (s *Syncer) setInterrupt(interrupt context.CancelCauseFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.interrupt = interrupt
}
