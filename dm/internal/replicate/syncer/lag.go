package syncer

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/guard"
	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/config/rules"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
)

const backlogPoll = 2 * time.Second

// backlog is what waits in the binlog while a subtask is paused or failing.
type backlog struct {
	// read is set while a run reads the binlog, and knows better.
	read  atomic.Bool
	found atomic.Pointer[finding]
}

// finding is what lies between two places: a first change of the time oldest, or with 0 none.
type finding struct {
	from, to binlog.Location
	oldest   uint32
}

// lag returns the age of the oldest change that is not applied, in seconds.
func (s *Syncer) lag(p *progress) int64 {
	oldest := p.Oldest
	if found := s.backlog.found.Load(); found != nil && (p.Applied.File == "" || p.Applied.Point() == found.from.Point()) {
		oldest = cmp.Or(oldest, found.oldest)
	}
	if oldest == 0 {
		return 0
	}
	return max(0, time.Now().Unix()-int64(oldest))
}

// WatchBacklog keeps the lag true while no run reads the binlog, until ctx ends.
func (s *Syncer) WatchBacklog(ctx context.Context, upstream binlog.Source) {
	for rpc.Pause(ctx, backlogPoll) {
		if s.backlog.read.Load() || s.shown.Load().Oldest != 0 {
			continue
		}
		if err := guard.Call(s.env.Logger, func() error { return s.peek(ctx, upstream) }); err != nil {
			s.env.Logger.Debug("cannot tell the lag of a subtask that is not running", zap.Error(err))
		}
	}
}

func (s *Syncer) peek(ctx context.Context, upstream binlog.Source) (err error) {
	from, found := s.shown.Load().Applied, s.backlog.found.Load()
	if from.File == "" && found == nil {
		if from, err = s.storedFloor(ctx); err != nil || from.File == "" {
			return err
		}
	}
	if found == nil || from.File != "" && from.Point() != found.from.Point() {
		found = &finding{from: from, to: from}
	}
	next := *found
	defer s.backlog.found.Store(&next)
	if next.oldest != 0 {
		return nil
	}
	head, err := upstream.Head(ctx)
	if head.Era = next.to.Era; err != nil || !next.to.Point().Before(head.Point()) {
		return err
	}
	compiled, err := rules.New(s.env.Subtask, s.env.Source)
	if err != nil {
		return err
	}
	stream, err := upstream.Open(ctx, next.to, compiled.Wanted)
	if err != nil {
		return err
	}
	defer stream.Close()
	for event := range stream.Events() {
		if event.Next == nil {
			next.oldest = event.Time
			return nil
		}
		if next.to = *event.Next; !next.to.Point().Before(head.Point()) {
			return nil
		}
	}
	return stream.Err()
}

// storedFloor returns where the checkpoint has the shard that is furthest behind, or nothing if there is none.
func (s *Syncer) storedFloor(ctx context.Context) (floor binlog.Location, err error) {
	target, err := dbconn.Target(ctx, s.env.Subtask.To)
	if err != nil {
		return floor, err
	}
	defer func() { _ = target.Close() }()
	state, err := s.tables.Read(ctx, target)
	if err != nil || state == nil {
		return floor, err
	}
	floor = state.Source.Head.From
	for _, shard := range state.Shards {
		if shard.Cursor != nil && shard.Cursor.From.Point().Before(floor.Point()) {
			floor = shard.Cursor.From
		}
	}
	return floor, nil
}
