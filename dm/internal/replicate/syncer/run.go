package syncer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/replicate/fullcopy"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/apply"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
	"github.com/shardmerge/dm/dm/internal/target/journal"
)

const (
	// stopGrace is how long a run that is told to end may take to save its progress.
	stopGrace = 8 * time.Second
	// tick paces what is not worth doing for every event: the status, and checkpoints.
	tick = 25 * time.Millisecond
)

// run is one stretch of replication, from the stored state until it is stopped or fails.
type run struct {
	*Syncer
	Links
	log *zap.Logger
	// ctx ends when the run is to stop; writing ends stopGrace later.
	ctx, writing context.Context
	jobs         sync.WaitGroup

	applier  *apply.Applier
	journal  *journal.Journal
	strategy strategy
	answers  chan answer

	source  checkpoint.Source
	shards  map[schema.Name]*shard
	stopped map[*shard]struct{}
	behind  map[*shard]struct{}
	targets map[schema.Name]*targetTable
	shapes  checkpoint.Interned
	// foldNames is set if the upstream stores names in lower case, whatever a statement says.
	foldNames bool

	head, lane *reader
	// laneStale is set when a shard has fallen behind the lane, which must then start again.
	laneStale bool
	rounds
	saving
	// statusStale is set when the list of stopped shards has changed.
	statusStale bool
	// slow counts, by target, the stopped shards whose question has had no answer at all.
	slow map[schema.Name]int
	// altered is the shard of the head's last ALTER, and rollout is when the head last ran ahead of one.
	altered *shard
	rollout time.Time
	// ddlTurns has an element for each DDL that the worker is running on the target.
	ddlTurns chan struct{}
	// followers counts the stopped shards that follow another.
	followers int
}

func (s *Syncer) replicate(ctx context.Context, links Links, copied *fullcopy.Result) error {
	writing, stopWriting := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, stopWriting) })()
	running, stop := context.WithCancel(clientv3.WithRequireLeader(ctx))
	r := &run{
		Syncer: s, Links: links, log: s.env.Logger, ctx: running, writing: writing, answers: make(chan answer, 64),
		shards: map[schema.Name]*shard{}, stopped: map[*shard]struct{}{}, behind: map[*shard]struct{}{},
		targets: map[schema.Name]*targetTable{}, shapes: checkpoint.Interned{}, slow: map[schema.Name]int{},
		ddlTurns: make(chan struct{}, ddlConcurrency),
		saving:   saving{dirty: map[*shard]struct{}{}, written: map[*shard]struct{}{}, stale: map[*shard]struct{}{}},
	}
	defer func() {
		stop()
		stopWriting()
		r.head.close()
		r.lane.close()
		r.jobs.Wait()
	}()
	err := r.open(copied)
	if err == nil {
		err = r.loop()
		// The state is sound between any two steps, so it is worth saving after a failure too.
		if saveErr := r.save(true); saveErr != nil && ctx.Err() != nil {
			r.log.Warn("stopped without a last checkpoint; the marks cover what was applied", zap.Error(saveErr))
		}
		r.publish()
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (r *run) open(copied *fullcopy.Result) (err error) {
	var stored *checkpoint.State
	if r.applier, stored, err = r.claim(r.ctx, r.Links); err != nil {
		return err
	}
	if r.journal, err = journal.Open(r.ctx, r.Target, journal.Options{
		MetaSchema: r.tables.MetaSchema, Task: r.tables.Task, Scope: r.tables.Source, Owner: r.env.Store.Check, Logger: r.log,
	}); err != nil {
		return err
	}
	var folding int
	if err := r.Upstream.DB.QueryRowContext(r.ctx, "SELECT @@lower_case_table_names").Scan(&folding); err != nil {
		return fmt.Errorf("asking the source how it treats letter case: %w", err)
	}
	r.foldNames = folding == 1
	state, fresh, err := r.resume(r.ctx, stored, copied)
	if err != nil {
		return err
	}
	if err := r.restore(state, fresh); err != nil {
		return err
	}
	if r.strategy = newPassOn(r); r.inLocks() {
		r.strategy = newLocks(r)
	}
	// The schemas are stored before the master hears of them, and so before any DDL changes a target.
	if err := r.save(fresh); err != nil {
		return err
	}
	r.publish()
	if err := r.strategy.enrol(); err != nil {
		return err
	}
	clear(r.targets)
	return r.head.open(r)
}

func (r *run) restore(state *checkpoint.State, fresh bool) error {
	r.source, r.head, r.replace = state.Source, &reader{cursor: state.Source.Head}, fresh
	if r.source.Databases == nil {
		r.source.Databases = map[string]string{}
	}
	for name, stored := range state.Shards {
		s, err := r.shard(name)
		if err != nil {
			return err
		}
		s.Shard, s.Cursor, s.Table = *stored, nil, r.shapes.Of(stored.Table)
		switch {
		case !r.replicates(name):
			// The task's rules have changed since.
			s.Shard = checkpoint.Shard{}
			r.touch(s)
			continue
		case stored.Cursor != nil:
			r.rewind(s, *stored.Cursor)
		}
		if fresh || len(s.Applied) > 0 {
			r.touch(s)
		}
	}
	return nil
}

func (r *run) loop() error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		if err := r.prepare(); err != nil {
			return err
		}
		head, lane := r.head.events(), r.lane.events()
		if r.full() || r.frozen() != nil {
			head, lane = nil, nil
		} else if r.laneStale {
			// A lane that has met the head has let an event go by, and must not be read on.
			lane = nil
		}
		if len(head)+len(lane) == 0 || r.full() {
			r.launch()
		}
		var err error
		select {
		case <-r.ctx.Done():
			return nil
		case event, open := <-head:
			err = r.step(r.head, event, open)
		case event, open := <-lane:
			err = r.stepLane(event, open)
		case result := <-r.applying:
			err = r.land(result)
		case a := <-r.answers:
			err = r.onAnswer(a)
		case <-ticker.C:
			r.launch()
			err = errors.Join(r.strategy.send(), r.saveIfDue())
			r.publish()
		}
		if err != nil {
			return err
		}
	}
}

// prepare does what the last step left to be done once, however many shards asked for it.
func (r *run) prepare() error {
	if len(r.answers) > 0 {
		return nil
	}
	// Questions gather while there is more to read, so that a rollout shares etcd transactions.
	if len(r.head.events()) == 0 {
		if err := r.strategy.send(); err != nil {
			return err
		}
	}
	if r.rollingOut() {
		return nil
	}
	return r.tendLane()
}

func (r *run) inLocks() bool { return r.env.Subtask.ShardMode != config.ShardNone }
