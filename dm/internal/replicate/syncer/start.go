package syncer

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/replicate/copier"
	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// starter finds the state from which a run goes on.
type starter struct {
	*Syncer
	Links
	settings *flow.Settings
	looks    *looker
	copier   *copier.Copier
}

func (r starter) resume(ctx context.Context, stored *checkpoint.State) (start flow.Start, err error) {
	var state *checkpoint.State
	server, err := r.Upstream.Identity(ctx)
	if err != nil {
		return start, err
	}
	stock, err := r.tables.ReadStockPositions(ctx, r.Target)
	if err != nil {
		return start, err
	}
	switch startTime := r.env.StartTime; {
	case startTime != "" && (stored == nil || stored.Source.Started != startTime):
		state, err = r.firstState(ctx, func() (binlog.Location, error) { return r.Upstream.AtClock(ctx, startTime) })
	case stock != nil && stock.Global.File != "" && (stored == nil || r.stockIsAhead(stock, stored)):
		start.KeepStock = true
		state, err = r.takeOver(ctx)
	case stored == nil && r.copiesTables():
		r.shown.Store(&progress{preparing: true})
		state, err = r.copier.Begin(ctx)
	case stored == nil:
		state, err = r.firstState(ctx, func() (binlog.Location, error) { return r.metaLocation(ctx) })
	case stored.Source.Server != server:
		state, err = stored, r.followFailover(ctx, stored, server)
	default:
		return flow.Start{State: stored}, nil
	}
	if err == nil && stored == nil {
		err = r.addGhosts(ctx, state)
	}
	if err != nil {
		return start, err
	}
	state.Source.Server, state.Source.Started = server, r.env.StartTime
	start.State, start.Fresh = state, true
	return start, nil
}

func (r starter) metaLocation(ctx context.Context) (binlog.Location, error) {
	meta := r.env.Subtask.Meta
	switch {
	case meta == nil:
		head, err := r.Upstream.Head(ctx)
		if err != nil {
			return head, err
		}
		return r.Upstream.Stamp(ctx, head)
	case meta.BinlogGTID != "" && (r.Upstream.GTID || meta.BinlogName == ""):
		return r.Upstream.Locate(ctx, meta.BinlogGTID)
	default:
		return r.Upstream.At(ctx, meta.BinlogName, uint64(meta.BinlogPos))
	}
}

// firstState lists the shards at a start position.
func (r starter) firstState(ctx context.Context, locate func() (binlog.Location, error)) (*checkpoint.State, error) {
	start, err := locate()
	if err != nil {
		return nil, err
	}
	state := &checkpoint.State{Source: checkpoint.Source{Head: checkpoint.At(start)}, Shards: map[schema.Name]*checkpoint.Shard{}}
	return state, r.addLiveShards(ctx, state)
}

// addLiveShards adds the tables that the state lacks, as they were at its head. One that has no
// target yet, or whose schema is in doubt, is taken up when the binlog first names it.
func (r starter) addLiveShards(ctx context.Context, state *checkpoint.State) error {
	names, err := dbconn.ListTables(ctx, r.Upstream.DB)
	if err != nil {
		return err
	}
	var wanted []schema.Name
	exists := map[schema.Name]bool{}
	for _, name := range names {
		if !r.settings.Replicates(name) || state.Shards[name] != nil {
			continue
		}
		target, err := r.Rules.Route(name)
		if err != nil {
			continue
		}
		if _, asked := exists[target]; !asked {
			if _, exists[target], err = dbconn.ShowCreate(ctx, r.Target, target); err != nil {
				return err
			}
		}
		if exists[target] {
			wanted = append(wanted, name)
		}
	}
	r.shown.Store(&progress{awaiting: "a first reading of the binlog, which tells how the tables were at the start position"})
	head := state.Source.Head
	findings, err := r.looks.recaller.Tables(ctx, head.From, head.Next, wanted...)
	for name, finding := range findings {
		if finding.Table != nil {
			state.Shards[name] = &checkpoint.Shard{Table: finding.Table}
		}
	}
	r.shown.Store(&progress{})
	return err
}

// addGhosts notes the online schema changes that are under way, so that their cut-over is not taken for the table's end.
func (r starter) addGhosts(ctx context.Context, state *checkpoint.State) error {
	names, err := dbconn.ListTables(ctx, r.Upstream.DB)
	for _, name := range names {
		original, shadow := r.Rules.Shadow(name)
		if shard := state.Shards[original]; shadow && shard != nil && shard.Table != nil {
			if shard.Ghosts == nil {
				shard.Ghosts = map[string][]string{}
			}
			shard.Ghosts[name.Table] = nil
		}
	}
	return err
}

// stockIsAhead reports whether a stock worker has run since we did: what we write to its table
// never lies past our own state.
func (r starter) stockIsAhead(stock *checkpoint.Stock, ours *checkpoint.State) bool {
	past := func(at binlog.Location, cursor checkpoint.Cursor) bool {
		at.Era = cursor.From.Era
		// The row of a shard that was held across a failover may still name the former server's binlog.
		return cursor.From.Point().Before(at.Point()) && !(r.Upstream.GTID && at.PrecedesByGTID(cursor.From))
	}
	for name, row := range stock.Shards {
		cursor := ours.Source.Head
		if shard := ours.Shards[name]; shard != nil && shard.Cursor != nil {
			cursor = *shard.Cursor
		}
		if shard := ours.Shards[name]; past(row.At, cursor) && (shard == nil || shard.StockEnd != row.At.Point()) {
			return true
		}
	}
	return past(stock.Global, ours.Source.Head)
}

// takeOver goes on from a stock worker's checkpoint. That worker may have applied more than it
// recorded, so up to where it can have read, changes are written in a way that bears repeating.
func (r starter) takeOver(ctx context.Context) (*checkpoint.State, error) {
	stock, err := r.tables.ReadStock(ctx, r.Target)
	if err != nil {
		return nil, err
	}
	// While a DDL is held, the global row points at the statement and not at its transaction.
	start, err := r.Upstream.Around(ctx, stock.Global.File, stock.Global.Offset)
	if err != nil {
		return nil, err
	}
	unsure, err := r.Upstream.Head(ctx)
	if err != nil {
		return nil, err
	}
	state := &checkpoint.State{
		Source: checkpoint.Source{Head: checkpoint.At(start), SafeUntil: unsure.Point()},
		Shards: map[schema.Name]*checkpoint.Shard{},
	}
	for name, row := range stock.Shards {
		if r.settings.Replicates(name) && row.Table != nil {
			state.Shards[name] = &checkpoint.Shard{Table: row.Table, StockEnd: row.At.Point()}
		} else {
			// An empty state has the row deleted.
			state.Shards[name] = &checkpoint.Shard{}
		}
	}
	r.env.Logger.Info("taking over from a stock worker's checkpoint", zap.Stringer("from", start), zap.Stringer("repeatable-until", unsure))
	return state, r.addLiveShards(ctx, state)
}

// followFailover finds the state's places, by GTID, on another server that now has the source's address.
func (r starter) followFailover(ctx context.Context, state *checkpoint.State, server string) error {
	if !r.Upstream.GTID {
		return dmerr.Binlog.New("%s is now another server than the one whose binlog positions the checkpoint holds", r.Upstream.Config.Addr()).
			Fix("Point the source at the former server; or, if both use GTIDs, set enable-gtid: true with `operate-source update`; or run `dmctl resync`, which goes on from the present.")
	}
	head, era, exact := state.Source.Head, state.Source.Head.From.Era+1, true
	move := func(cursor *checkpoint.Cursor) error {
		from, err := r.Upstream.Locate(ctx, cursor.From.GTID())
		if err != nil {
			return fmt.Errorf("following the source to its new server: %w", err)
		}
		// Another server may cut a transaction's rows into other events.
		exact = exact && cursor.Next.Event <= 1 && cursor.Next.Row == 0
		from.Era = era
		*cursor = checkpoint.At(from)
		return nil
	}
	if err := move(&state.Source.Head); err != nil {
		return err
	}
	for _, shard := range state.Shards {
		next := cmp.Or(shard.Cursor, &head).Next
		if shard.Cursor != nil {
			if err := move(shard.Cursor); binlogLost(err) && r.Upstream.HasFormer(ctx, server, shard.Cursor.From) {
				// The new server has purged what the shard needs, so it keeps its place in the relay log.
				continue
			} else if err != nil {
				return err
			}
		}
		exact = exact && !slices.ContainsFunc(shard.Applied, func(row binlog.Point) bool { return !row.Before(next) })
		shard.Applied, shard.StockEnd = nil, binlog.Point{}
	}
	if !exact && !r.env.Subtask.SafeMode {
		return dmerr.Binlog.New("%s is now another server, and part of a transaction of the former one is applied, which cannot be told on this one", r.Upstream.Config.Addr()).
			Fix("Point the source at the former server until the task has caught up; or stop the task and start it once with safe-mode: true, which repeats those rows harmlessly in tables with a key.")
	}
	state.Source.SafeUntil, state.Source.Repairs = binlog.Point{}, nil
	return nil
}

// eraOf tells the state's places on the present server from those on a former one.
func eraOf(state *checkpoint.State) binlog.Era {
	floor := state.Source.Head.From
	for _, shard := range state.Shards {
		if c := shard.Cursor; c != nil && c.From.Era == floor.Era && c.From.Point().Before(floor.Point()) {
			floor = c.From
		}
	}
	return binlog.Era{Number: floor.Era, Floor: floor.GTID()}
}
