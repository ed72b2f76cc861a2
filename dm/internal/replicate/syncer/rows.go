package syncer

import (
	"slices"

	"github.com/shardmerge/dm/dm/internal/config/rowfilter"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/apply"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

func (r *run) onRows(rd *reader, event *binlog.Event) error {
	if rd != r.head && r.shards[event.Rows.Table] == nil {
		return nil
	}
	s, err := r.shard(event.Rows.Table)
	if err != nil {
		return err
	}
	// A shard may have stopped at a row within the event.
	last := event.Point
	last.Row = ^uint32(0)
	if s.stop != nil || !r.sees(rd, s, last) || s.appliedByStock(event) {
		return nil
	}
	rd.worked = true
	rd.enter(placeOf(event, 0))
	if flows, err := r.readyForRows(s, event); err != nil || !flows || !r.sees(rd, s, last) {
		return err
	}
	actual, err := r.actual(r.ctx, s.target)
	if err != nil {
		return err
	}
	w, err := r.writerOf(s, actual)
	if err != nil {
		return r.blockAfterRows(s, placeOf(event, 0), nil, err)
	}
	if w.ignores[event.Rows.Kind] {
		return nil
	}
	changes, err := event.Rows.Decode(s.Table)
	if err != nil {
		return r.blockAfterRows(s, placeOf(event, 0), nil, err)
	}
	safe := r.env.Subtask.SafeMode || event.Point.Before(r.source.SafeUntil)
	origin := &origin{shard: s, actual: actual, txn: event.Txn, start: event.Start, time: event.Time}
	for i, change := range changes {
		at := event.Point
		at.Row = uint32(i)
		if s.scanned != nil && at.Before(s.scanned.Next) || s.has(at) {
			continue
		}
		skip, err := w.filter.Skips(change)
		if err != nil {
			return r.blockAfterRows(s, placeOf(event, at.Row), nil, err)
		}
		if !skip {
			r.add(apply.Change{Plan: w.plan, At: at, Change: change, Safe: safe}, origin)
		}
	}
	r.pending.bytes += event.Rows.Size()
	return nil
}

// enter moves the reader to just before a place, which is where a checkpoint taken meanwhile stands.
func (rd *reader) enter(p place) {
	if rd.cursor.Next.Before(p.cursor.Next) {
		rd.cursor = p.cursor
	}
}

// readyForRows deals with what must come before a shard's rows, and reports whether they follow.
func (r *run) readyForRows(s *shard, event *binlog.Event) (bool, error) {
	if repair, ok := r.repairAt(event); ok {
		if flows, err := r.repairRows(s, event, repair); err != nil || !flows {
			return false, err
		}
	}
	if s.Table == nil {
		if flows, err := r.adopt(s, placeOf(event, 0)); err != nil || !flows {
			return false, err
		}
	}
	// The lock keeps a shard only while the checkpoint lists it.
	if s.newborn {
		if err := r.save(false); err != nil {
			return false, err
		}
	}
	return s.stop == nil, nil
}

func (s *shard) appliedByStock(event *binlog.Event) bool {
	end := binlog.Point{Era: event.Point.Era, File: event.Point.File, Txn: event.End}
	return s.StockEnd != binlog.Point{} && !s.StockEnd.Before(end)
}

// has reports whether the target has the row at a point already.
func (s *shard) has(at binlog.Point) bool {
	if len(s.Applied) == 0 {
		return false
	}
	_, found := slices.BinarySearchFunc(s.Applied, at, binlog.Point.Compare)
	return found
}

func (r *run) writerOf(s *shard, actual *schema.Table) (w *writer, err error) {
	if s.writer != nil && s.writer.actual == actual {
		return s.writer, nil
	}
	w = &writer{actual: actual, plan: apply.NewPlan(apply.Table{Shard: s.name, Target: s.target, Source: s.Table, Actual: actual, Columns: s.columns})}
	subtask := *r.env.Subtask
	subtask.CaseSensitive = subtask.CaseSensitive || r.env.Source.CaseSensitive
	if w.filter, err = rowfilter.New(&subtask, s.name, s.Table); err != nil {
		return nil, err
	}
	for _, kind := range []binlog.Kind{binlog.Insert, binlog.Update, binlog.Delete} {
		w.ignores[kind] = r.Rules.Ignores(s.name, []string{kind.String()}, "")
	}
	s.writer = w
	return w, nil
}

// blockAfterRows blocks a shard at a place once its earlier rows are written, unless one of those
// blocks it first.
func (r *run) blockAfterRows(s *shard, at place, text []string, cause error) error {
	flows, err := r.settle(s)
	if err == nil && flows {
		if s.scanned != nil && at.cursor.Next.Before(s.scanned.Next) {
			at.cursor = *s.scanned
		}
		r.block(s, at, text, cause)
	}
	return err
}

// settle writes the shard's rows that have been read, and reports whether they all went in.
func (r *run) settle(s *shard) (bool, error) {
	before := s.setbacks
	if s.unapplied > 0 {
		if err := r.drain(); err != nil {
			return false, err
		}
	}
	return s.setbacks == before, nil
}

func (o *origin) place(at binlog.Point) place {
	return place{cursor: checkpoint.Cursor{From: o.txn, Next: at}, at: position(o.txn.File, o.start), time: o.time}
}
