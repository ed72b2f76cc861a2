package syncer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/source/binlog/gtid"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// failover carries a state over to another server that now has the source's address.
type failover struct {
	state *checkpoint.State
	// executed is what the new server has.
	executed gtid.Executed
	// cursors holds the new place of each cursor's set of transactions, and starts that of single ones.
	cursors map[*checkpoint.Cursor]binlog.Location
	starts  map[gtid.ID]binlog.Point
	// alike says that both servers cut transactions into the same events.
	alike bool
}

func (r starter) followFailover(ctx context.Context, state *checkpoint.State, server, eventSize string) error {
	if !r.Upstream.GTID {
		return dmerr.Binlog.New("%s is now another server than the one whose binlog positions the checkpoint holds", r.Upstream.Config.Addr()).
			Fix("Point the source at the former server; or, if both use GTIDs, set enable-gtid: true with `operate-source update`; or run `dmctl resync`, which goes on from the present.")
	}
	f := &failover{state: state, cursors: map[*checkpoint.Cursor]binlog.Location{}, alike: state.Source.EventSize == eventSize}
	if err := f.survey(ctx, r.Upstream, server); err != nil {
		return fmt.Errorf("following the source to its new server: %w", err)
	}
	applied, err := gtid.Parse(state.Source.Head.From.GTID())
	if err != nil {
		return err
	}
	behind, head := !f.executed.Covers(applied) || f.lacks(state.Source.Head.Within), f.cursors[&state.Source.Head]
	for name, shard := range state.Shards {
		cursor := cmp.Or(shard.Cursor, &state.Source.Head)
		lost := behind || slices.ContainsFunc(shard.Applied, func(row binlog.Point) bool { return f.lacks(shard.GTIDs[row.Start()]) })
		exact := true
		if _, moves := f.cursors[cursor]; moves {
			_, exact = f.carry(cursor)
			exact = f.carryRows(shard, cursor) && exact
		}
		if shard.Table == nil || exact && !lost {
			continue
		}
		note := flow.Note{Level: flow.Warning, Kept: flow.Losses, Table: name, At: fmt.Sprint(head.File, ":", head.Offset)}
		if !exact {
			shard.Copy = checkpoint.AfterGap(checkpoint.Mending, time.Now())
		}
		if lost {
			// The target may have the last trace of those transactions, so no resync starts by itself.
			note.Message, note.Detail = "a table may differ from its target", "the source's new server lacks transactions of the former one that were applied"
			shard.Diverged = &checkpoint.Divergence{Reason: note.Detail, Position: note.At, Since: time.Now().UTC(), Resynced: true, Extra: true}
			if shard.Copy != nil && !shard.Copy.Blank {
				// Its end would end the divergence, so it has to look at all rows again.
				shard.Copy.Gap = true
				shard.Copy.Restart()
			}
		} else {
			note.Message, note.Detail = "a table is resynced", "which of its rows were applied cannot be told on the source's new server"
		}
		r.history.note(note)
	}
	for cursor := range f.cursors {
		*cursor, _ = f.carry(cursor)
	}
	state.Source.SafeUntil, state.Source.Repairs = binlog.Point{}, nil
	return nil
}

// survey asks the new server for all that the state names.
func (f *failover) survey(ctx context.Context, upstream binlog.Source, server string) error {
	first, err := upstream.Head(ctx)
	if err != nil {
		return err
	}
	if f.executed, err = upstream.Executed(ctx); err != nil {
		return err
	}
	cursors, wanted := []*checkpoint.Cursor{&f.state.Source.Head}, map[gtid.ID]bool{}
	for _, shard := range f.state.Shards {
		if shard.Cursor != nil {
			cursors = append(cursors, shard.Cursor)
		}
	}
	want := func(id gtid.ID) {
		if id.Origin != "" && f.executed.Has(id) {
			wanted[id] = true
		}
	}
	first.Era = f.state.Source.Head.From.Era + 1
	for _, cursor := range cursors {
		before, err := gtid.Parse(cursor.From.GTID())
		if err != nil {
			return err
		}
		// A lost transaction that someone replays on the new server must not be passed over.
		at, err := upstream.Locate(ctx, f.executed.Shared(before).String())
		if cursor != &f.state.Source.Head && binlogLost(err) && upstream.HasFormer(ctx, server, cursor.From) {
			// The new server has purged what the shard needs, so it keeps its place in the relay log.
			continue
		} else if err != nil {
			return err
		}
		if at.Era = first.Era; at.Point().Before(first.Point()) {
			first = at
		}
		f.cursors[cursor] = at
		want(cursor.Within)
	}
	for _, shard := range f.state.Shards {
		for _, id := range shard.GTIDs {
			want(id)
		}
	}
	f.starts, err = upstream.Find(ctx, first, wanted)
	return err
}

// lacks reports whether the new server is without a transaction, which will then not be read again.
func (f *failover) lacks(id gtid.ID) bool { return id.Origin != "" && !f.executed.Has(id) }

// carry returns a cursor on the new server, and whether it is known to stand at the same row.
func (f *failover) carry(cursor *checkpoint.Cursor) (checkpoint.Cursor, bool) {
	carried := checkpoint.At(f.cursors[cursor])
	if cursor.Next.Event <= 1 && cursor.Next.Row == 0 || f.lacks(cursor.Within) {
		return carried, true
	}
	// A replica may commit in another order.
	if start, found := f.starts[cursor.Within]; !found || start != carried.Next || !f.alike {
		return carried, false
	}
	carried.Next.Event, carried.Next.Row, carried.Within = cursor.Next.Event, cursor.Next.Row, cursor.Within
	return carried, true
}

// carryRows gives a shard's applied rows their points on the new server, and reports whether all have one.
func (f *failover) carryRows(shard *checkpoint.Shard, cursor *checkpoint.Cursor) bool {
	var rows []binlog.Point
	all, gtids := true, checkpoint.Transactions{}
	for _, row := range shard.Applied {
		id := shard.GTIDs[row.Start()]
		if row.Start() == cursor.Next.Start() {
			id = cmp.Or(id, cursor.Within)
		}
		switch start, found := f.starts[id]; {
		case row.Before(cursor.Next), f.lacks(id):
		case found && f.alike:
			gtids[start] = id
			start.Event, start.Row = row.Event, row.Row
			rows = append(rows, start)
		default:
			all = false
		}
	}
	shard.SetApplied(checkpoint.Union(rows, nil), gtids)
	shard.StockEnd = binlog.Point{}
	return all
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
