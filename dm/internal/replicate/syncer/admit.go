package syncer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/replicate/copier"
	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/source/recall"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// copiesTables reports whether the target is to have the rows that tables had before the task knew them.
func (r starter) copiesTables() bool {
	return r.env.Subtask.Mode == config.ModeAll && r.env.StartTime == ""
}

// start returns the state from which a run goes on, past a gap if it is given one.
func (r starter) start(ctx context.Context, stored *checkpoint.State, lost *gap) (start flow.Start, err error) {
	if lost == nil || lost.shards != nil {
		if start, err = r.resume(ctx, stored); err == nil && stored != nil {
			err = r.followRules(ctx, &start)
		}
		stored = start.State
	}
	if err == nil && lost != nil {
		start, err = r.bridge(ctx, stored, lost)
	}
	if err != nil {
		return start, err
	}
	*r.Upstream.Era = eraOf(start.State)
	for _, shard := range start.State.Shards {
		if shard.Copy != nil && shard.Copy.Begun {
			// A predecessor's rows may still be on their way.
			return start, r.copier.Claim(ctx)
		}
	}
	return start, nil
}

// followRules brings a stored state in line with a task file that may have changed. A table that is
// new to the task, or has a new target, is copied.
func (r starter) followRules(ctx context.Context, start *flow.Start) error {
	state := start.State
	var added []copier.Table
	for name, shard := range state.Shards {
		target, err := r.Rules.Route(name)
		if replicates := r.settings.Replicates(name); shard.Table == nil || shard.Target == (schema.Name{}) || replicates && (target == shard.Target || err != nil) {
			continue
		} else if replicates && r.copiesTables() {
			added = append(added, copier.Table{Shard: shards.Shard{Name: name, Target: target}, Table: shard.Table})
		}
		state.Source.Strays.Add(shard.Target, name)
	}
	var later map[schema.Name]binlog.Point
	if r.copiesTables() && state.Source.Started == "" {
		unknown, from, err := r.unknownTables(ctx, state)
		if err != nil {
			return err
		}
		added, later = append(added, unknown...), from
	}
	if len(added) == 0 {
		return nil
	}
	slices.SortFunc(added, func(a, b copier.Table) int { return shards.Compare(a.Name, b.Name) })
	if err := r.copier.Admit(ctx, state, added, checkpoint.Added); err != nil {
		return err
	}
	for name, from := range later {
		state.Shards[name].Copy.From = from
	}
	r.prepare(ctx, state, added)
	start.KeepStock, start.Fresh = start.KeepStock || !start.Fresh, true
	return r.addGhosts(ctx, state)
}

// unknownTables returns the replicated tables that the state lacks, although the binlog ahead will not
// create them. One whose schema at the head is in doubt has today's, and the place from which that holds.
func (r starter) unknownTables(ctx context.Context, state *checkpoint.State) (tables []copier.Table, from map[schema.Name]binlog.Point, err error) {
	names, err := dbconn.ListTables(ctx, r.Upstream.DB)
	names = slices.DeleteFunc(names, func(name schema.Name) bool {
		_, unroutable := r.Rules.Route(name)
		shard := state.Shards[name]
		return !r.settings.Replicates(name) || unroutable != nil || shard != nil && (shard.Table != nil || shard.Cursor != nil || shard.Vacated != nil)
	})
	if err != nil || len(names) == 0 {
		return nil, nil, err
	}
	head := state.Source.Head
	findings, err := r.looks.recaller.Tables(ctx, head.From, head.Next, names...)
	if err != nil {
		return nil, nil, err
	}
	for name, finding := range findings {
		if target, _ := r.Rules.Route(name); finding.Table != nil {
			tables = append(tables, copier.Table{Shard: shards.Shard{Name: name, Target: target}, Table: finding.Table})
		}
	}
	maps.DeleteFunc(findings, func(_ schema.Name, f recall.Finding) bool { return f.Table != nil || f.Absent })
	if len(findings) == 0 {
		return tables, nil, nil
	}
	live, at, err := r.copier.Survey(ctx)
	if at.Era, from = head.From.Era, (map[schema.Name]binlog.Point{}); dmerr.BadDDL.Has(err) {
		// A table that cannot be understood is blocked when the binlog names it, and stops no other.
		r.env.Logger.Warn("cannot take up the tables that are new to the task yet", zap.Error(err))
		return tables, nil, nil
	}
	for _, t := range live {
		if _, doubted := findings[t.Name]; doubted {
			tables, from[t.Name] = append(tables, t), at.Point()
		}
	}
	return tables, from, err
}

// prepare gets the targets ready before the locks read them. A failure is left for each copy to report.
func (r starter) prepare(ctx context.Context, state *checkpoint.State, tables []copier.Table) {
	failures := r.copier.Prepare(ctx, tables, nil)
	for _, t := range tables {
		state.Shards[t.Name].Copy.Unprepared = failures[t.Target] != nil
	}
}

// bridge takes shards past binlog that is lost: each goes on from the present with the schema that it
// has now, and is compared with its target.
func (r starter) bridge(ctx context.Context, state *checkpoint.State, lost *gap) (flow.Start, error) {
	if state == nil {
		state = &checkpoint.State{Shards: map[schema.Name]*checkpoint.Shard{}}
	}
	live, at, err := r.copier.Survey(ctx)
	if err != nil {
		return flow.Start{}, err
	}
	at.Era = state.Source.Head.From.Era
	concerned := func(name schema.Name) bool { return lost.shards == nil || slices.Contains(lost.shards, name) }
	if lost.shards == nil {
		// The positions may have started again.
		at.Era++
		state.Source.Head, state.Source.SafeUntil, state.Source.Repairs, state.Source.Started = checkpoint.At(at), binlog.Point{}, nil, r.env.StartTime
		if state.Source.Server, err = r.Upstream.Identity(ctx); err != nil {
			return flow.Start{}, err
		}
		if state.Source.Databases, err = r.copier.Databases(ctx); err != nil {
			return flow.Start{}, err
		}
	}
	before := maps.Clone(state.Shards)
	maps.DeleteFunc(state.Shards, func(name schema.Name, _ *checkpoint.Shard) bool { return concerned(name) })
	live = slices.DeleteFunc(live, func(t copier.Table) bool { return !concerned(t.Name) })
	if err := r.mapColumns(ctx, live); err != nil {
		return flow.Start{}, err
	}
	for _, t := range live {
		shard := &checkpoint.Shard{Table: t.Table, Target: t.Target, Columns: t.Columns, Copy: checkpoint.AfterGap(checkpoint.Requested, time.Now())}
		if old := before[t.Name]; old != nil {
			if shard.Shared = old.Shared; old.Copy != nil {
				shard.Copy.DeleteExtra, shard.Copy.KeepRetired = old.Copy.DeleteExtra, old.Copy.KeepRetired
			}
		}
		shard.Copy.From, shard.Copy.Requested, state.Shards[t.Name] = at.Point(), true, shard
	}
	for name, old := range before {
		if state.Shards[name] == nil && old.Table != nil {
			// Nothing is destroyed on a guess: the table may have been renamed.
			r.env.Logger.Warn("a table went away in the binlog that is lost, and its rows stay in the target", zap.Stringer("shard", name))
			state.Source.Strays.Add(old.Target, schema.Name{})
			state.Shards[name] = &checkpoint.Shard{}
		}
	}
	r.history.note(flow.Note{Level: flow.Warning, Kept: flow.Losses, Message: "going on from the present, past binlog that is lost",
		At: at.String(), Detail: fmt.Sprint(len(live), " shards are resynced")})
	r.prepare(ctx, state, live)
	return flow.Start{State: state, Fresh: true}, r.addGhosts(ctx, state)
}

// mapColumns keeps the target from gaining a column whose values a ruling has sent to another.
func (r starter) mapColumns(ctx context.Context, tables []copier.Table) error {
	if r.env.Subtask.ShardMode == config.ShardNone {
		return nil
	}
	ruled, err := r.env.ColumnMaps(ctx)
	byName := map[schema.Name]map[string]string{}
	for _, m := range ruled {
		if m.Source == r.tables.Source {
			byName[schema.Name{Schema: m.Database, Table: m.Table}] = m.Columns
		}
	}
	for i := range tables {
		tables[i].Columns = byName[tables[i].Name]
	}
	return err
}
