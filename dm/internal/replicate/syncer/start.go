package syncer

import (
	"cmp"
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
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
	eventSize, err := r.Upstream.EventSize(ctx)
	if err != nil {
		return start, err
	}
	if stored == nil && (stock == nil || stock.Global.File == "") {
		if err := r.checkNeverBegan(ctx); err != nil {
			return start, err
		}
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
		state, err = stored, r.followFailover(ctx, stored, server, eventSize)
	default:
		stored.Source.EventSize = eventSize
		return flow.Start{State: stored}, nil
	}
	if err == nil && stored == nil {
		err = r.addGhosts(ctx, state)
	}
	if err != nil {
		return start, err
	}
	state.Source.Server, state.Source.Started, state.Source.EventSize = server, cmp.Or(r.env.StartTime, state.Source.Started), eventSize
	start.State, start.Fresh = state, true
	return start, nil
}

// checkNeverBegan keeps a source that has lost its checkpoint from applying its changes a second time.
func (r starter) checkNeverBegan(ctx context.Context) error {
	found, err := store.Read(ctx, r.env.Store.Client, clientv3.OpGet(store.BeganKey(r.tables.Task, r.tables.Source)))
	if err != nil || len(found[0]) == 0 {
		return err
	}
	return dmerr.Binlog.New("the checkpoint of source %s is gone from %s, so it is unknown which changes the target has", r.tables.Source, schema.Quote(r.tables.MetaSchema)).
		Fix("Run `dmctl resync`, which goes on from the present and mends the tables.")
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
