package syncer

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/apply"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

const interruptPoll = 50 * time.Millisecond

// claim makes this process the source's one writer, and returns the stored state with the marks of
// the rows applied since. The state is nil if there is none.
func (s *Syncer) claim(ctx context.Context, links Links) (*apply.Applier, *checkpoint.State, error) {
	subtask := s.env.Subtask
	if err := s.tables.Create(ctx, links.Target); err != nil {
		return nil, nil, err
	}
	applier, marks, err := apply.Open(ctx, links.Target, apply.Options{
		MetaSchema: subtask.MetaSchema, Task: subtask.Name, Source: s.tables.Source,
		Writers: subtask.WorkerCount, Batch: subtask.Batch, Owner: s.env.Store.Check, Logger: s.env.Logger,
	})
	if err != nil {
		return nil, nil, err
	}
	state, err := s.tables.Read(ctx, links.Target)
	if err != nil || state == nil {
		return applier, nil, err
	}
	for name, points := range marks {
		if state.Shards[name] == nil {
			state.Shards[name] = &checkpoint.Shard{}
		}
		state.Shards[name].Applied = union(state.Shards[name].Applied, points)
	}
	return applier, state, nil
}

func union(a, b []binlog.Point) []binlog.Point {
	return slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(a, b)), binlog.Point.Compare))
}

// edit changes the stored state while no run is using it. A run under way starts again afterwards,
// so a command works alike on a running, a held and a paused task, and survives a crash.
func (s *Syncer) edit(ctx context.Context, links Links, change func(*checkpoint.State) error) error {
	if err := s.takeTurn(ctx); err != nil {
		return err
	}
	defer func() { <-s.turn }()
	applier, state, err := s.claim(ctx, links)
	if err != nil {
		return err
	}
	if state == nil {
		return s.notStarted()
	}
	names := slices.Collect(maps.Keys(state.Shards))
	if err := change(state); err != nil {
		return err
	}
	update := s.tables.NewUpdate()
	update.Source(state.Source)
	for name, shard := range state.Shards {
		update.Shard(name, *shard)
	}
	for _, name := range slices.DeleteFunc(names, func(name schema.Name) bool { return state.Shards[name] != nil }) {
		update.Delete(name)
	}
	return applier.Commit(ctx, update.Statements())
}

func (s *Syncer) takeTurn(ctx context.Context) error {
	for {
		s.mu.Lock()
		if s.interrupt != nil {
			s.interrupt(errEdit)
		}
		s.mu.Unlock()
		select {
		case s.turn <- struct{}{}:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(interruptPoll):
		}
	}
}

// read returns the stored state as of the last checkpoint.
func (s *Syncer) read(ctx context.Context, links Links) (*checkpoint.State, error) {
	if err := s.tables.Create(ctx, links.Target); err != nil {
		return nil, err
	}
	state, err := s.tables.Read(ctx, links.Target)
	if err == nil && state == nil {
		return nil, s.notStarted()
	}
	return state, err
}

func (s *Syncer) notStarted() error {
	return dmerr.BadRequest.New("task %s has not begun to read the binlog of source %s", s.tables.Task, s.tables.Source).
		Fix("Wait until query-status shows the unit Sync.")
}
