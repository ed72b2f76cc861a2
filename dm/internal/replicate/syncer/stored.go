package syncer

import (
	"context"
	"fmt"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/replicate/copier"
	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/apply"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
	"github.com/shardmerge/dm/dm/internal/target/journal"
)

// searchPatience is how long a table whose rows the target must search for may keep the others waiting.
const searchPatience = time.Second

// open takes the source over on the target, and makes the Flow that goes on from what is stored there.
func (r *run) open(lost *gap) (err error) {
	s := r.syncer
	var stored *checkpoint.State
	if r.applier, stored, err = s.claim(r.ctx, r.Links); err != nil {
		return err
	}
	j, err := journal.Open(r.ctx, r.Target, journal.Options{
		MetaSchema: s.tables.MetaSchema, Task: s.tables.Task, Scope: s.tables.Source, Owner: s.env.Store.Check, Logger: r.log,
		Loose: s.env.Subtask.CollationCompatible != "strict",
	})
	if err != nil {
		return err
	}
	const folding = "SELECT @@lower_case_table_names"
	if err := r.Upstream.DB.QueryRowContext(r.ctx, folding+" = 1").Scan(&r.settings.SourceFolds); err != nil {
		return fmt.Errorf("asking the source how it treats letter case: %w", err)
	}
	if err := r.Target.QueryRowContext(r.ctx, folding+" > 0").Scan(&r.settings.TargetFolds); err != nil {
		return fmt.Errorf("asking the target how it treats letter case: %w", err)
	}
	if r.settings.RoundTrip, err = roundTrip(r.ctx, r.Target); err != nil {
		return err
	}
	r.ddl, r.looks = newDDLRunner(r.background, r.Target, j), newLooker(r.Links, s.tables, &r.settings)
	r.locks = &locks{background: r.background, store: s.env.Store, task: s.tables.Task, source: s.tables.Source}
	r.copies = &copyRunner{background: r.background, copier: NewCopier(s.env, r.Links), env: s.env, waiting: map[schema.Name]chan copier.Order{}}
	start, err := starter{s, r.Links, &r.settings, r.looks, r.copies.copier}.start(r.ctx, stored, lost)
	if err == nil {
		r.flow = flow.New(r.settings, start, time.Now())
	}
	return err
}

// roundTrip takes the shorter of two tries, since a busy target is not a distant one.
func roundTrip(ctx context.Context, target *dbconn.TargetDB) (time.Duration, error) {
	var tries [2]time.Duration
	for i := range tries {
		began := time.Now()
		if err := target.PingContext(ctx); err != nil {
			return 0, fmt.Errorf("timing the target: %w", err)
		}
		tries[i] = time.Since(began)
	}
	return min(tries[0], tries[1]), nil
}

// claim makes this process the source's one writer, and returns the stored state with the marks of
// the rows applied since. The state is nil if there is none.
func (s *Syncer) claim(ctx context.Context, links Links) (*apply.Applier, *checkpoint.State, error) {
	subtask := s.env.Subtask
	if err := s.tables.Create(ctx, links.Target); err != nil {
		return nil, nil, err
	}
	zone, err := subtask.Location()
	if err != nil {
		return nil, nil, err
	}
	applier, marks, err := apply.Open(ctx, links.Target, apply.Options{
		MetaSchema: subtask.MetaSchema, Task: subtask.Name, Source: s.tables.Source, Zone: zone,
		Writers: subtask.WorkerCount, Batch: subtask.Batch, Owner: s.env.Store.Check, Logger: s.env.Logger,
		Patience: searchPatience,
	})
	if err != nil {
		return nil, nil, err
	}
	state, err := s.tables.Read(ctx, links.Target)
	if err != nil || state == nil {
		return applier, nil, err
	}
	for name, points := range marks.Rows {
		if state.Shards[name] == nil {
			state.Shards[name] = &checkpoint.Shard{}
		}
		state.Shards[name].SetApplied(checkpoint.Union(state.Shards[name].Applied, points), marks.GTIDs)
	}
	return applier, state, nil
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
