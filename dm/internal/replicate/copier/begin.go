package copier

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// Begin returns the first checkpoint of a task that copies its tables, and creates those on the
// target. A copy that is in the ledger is taken up where it stands.
func (c *Copier) Begin(ctx context.Context) (*checkpoint.State, error) {
	earlier, err := c.takeLedger(ctx)
	if err != nil {
		return nil, err
	}
	state := &checkpoint.State{Shards: map[schema.Name]*checkpoint.Shard{}}
	var tables []Table
	if earlier.Version == dumpFormat && earlier.Phase != "" {
		if tables, err = c.afterDump(ctx, state, earlier.Phase == complete); err != nil || earlier.Phase == complete {
			return state, err
		}
	} else if tables, err = c.afresh(ctx, state, earlier); err != nil {
		return nil, err
	}
	return state, firstFailure(c.Prepare(ctx, tables, slices.Collect(maps.Keys(state.Source.Databases))))
}

func firstFailure(failures map[schema.Name]error) error {
	if len(failures) == 0 {
		return nil
	}
	return failures[slices.MinFunc(slices.Collect(maps.Keys(failures)), shards.Compare)]
}

// afterDump starts at the dump's place in the binlog. What it had not loaded is copied from the upstream.
func (c *Copier) afterDump(ctx context.Context, state *checkpoint.State, loaded bool) (tables []Table, err error) {
	dump, err := c.readCatalog(ctx)
	state.Source = checkpoint.Source{Head: checkpoint.At(dump.At), Databases: dump.Databases}
	for _, t := range dump.Tables {
		shard := &checkpoint.Shard{Table: dump.Definitions[t.Definition], Target: t.Target}
		if state.Shards[t.Name] = shard; !loaded {
			shard.Copy = &checkpoint.Copy{Reason: checkpoint.FirstCopy, Since: time.Now().UTC(), Begun: true, CopyProgress: checkpoint.CopyProgress{Compare: true}}
			tables = append(tables, Table{Shard: shards.Shard{Name: t.Name, Target: t.Target}, Table: shard.Table})
		}
	}
	return tables, err
}

func (c *Copier) afresh(ctx context.Context, state *checkpoint.State, earlier entry) ([]Table, error) {
	tables, at, err := c.Survey(ctx)
	if err != nil {
		return nil, err
	}
	state.Source = checkpoint.Source{Head: checkpoint.At(at), Copied: true}
	if state.Source.Databases, err = c.Databases(ctx); err != nil {
		return nil, err
	}
	if earlier.Phase == "" {
		return tables, c.Admit(ctx, state, tables, checkpoint.FirstCopy)
	}
	// The target has what task-mode full has put there, and none of the changes since.
	state.Source.Strays = earlier.Strays
	for _, t := range tables {
		state.Shards[t.Name] = &checkpoint.Shard{Table: t.Table, Target: t.Target, Copy: checkpoint.AfterGap(checkpoint.FirstCopy, time.Now())}
	}
	return tables, nil
}

// Admit puts shards into a state, each with a copy to come.
func (c *Copier) Admit(ctx context.Context, state *checkpoint.State, tables []Table, reason checkpoint.CopyReason) error {
	sizes, err := Measure(ctx, c.Upstream.DB, namesOf(tables))
	if err != nil {
		return dbconn.Explain(dmerr.Upstream, c.Upstream.Config, err)
	}
	occupied, err := c.Occupied(ctx, tables)
	if err != nil {
		return err
	}
	// Read after the rows, these name the table of any source that has written one of them.
	states, err := c.otherStates(ctx)
	if err != nil {
		return err
	}
	states = append(states, state)
	returning := map[schema.Name]bool{}
	for _, t := range tables {
		if state.Source.Strays.Remove(t.Target, t.Name) {
			returning[t.Target] = true
		}
	}
	strange := map[schema.Name]bool{}
	for target, hasRows := range occupied {
		fed := returning[target] || slices.ContainsFunc(states, func(s *checkpoint.State) bool { return s.Feeds(target) })
		if hasRows && !fed {
			state.Source.Strays.Add(target, schema.Name{})
		}
		strange[target] = hasRows && slices.ContainsFunc(states, func(s *checkpoint.State) bool { return !s.Source.Pure(target) })
	}
	for _, t := range tables {
		work := &checkpoint.Copy{Reason: reason, Since: time.Now().UTC(), Blank: true, Skip: true}
		work.Guarded = strange[t.Target] && !returning[t.Target]
		work.Gap, work.Compare, work.Estimate = returning[t.Target], strange[t.Target] || returning[t.Target], sizes[t.Name].Rows
		shard := cmp.Or(state.Shards[t.Name], &checkpoint.Shard{})
		shard.Table, shard.Target, shard.Copy, state.Shards[t.Name] = t.Table, t.Target, work, shard
	}
	return nil
}

func (c *Copier) otherStates(ctx context.Context) (states []*checkpoint.State, err error) {
	ids, err := checkpoint.Tables{MetaSchema: c.Subtask.MetaSchema, Task: c.Subtask.Name}.Sources(ctx, c.Target)
	for _, id := range ids {
		if id != c.Subtask.SourceID && err == nil {
			var state *checkpoint.State
			state, err = c.stateOf(ctx, id)
			states = append(states, state)
		}
	}
	return states, err
}
