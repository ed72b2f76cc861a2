package flow

import (
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/apply"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// rounds gathers changes while the last round is being written. So a round is one row when the
// source is quiet, and large when the target is the bottleneck.
type rounds struct {
	out    *outbox
	shards *shardSet
	facts  *facts

	// writing is empty unless a round is being written.
	pending, writing round
	sizer            sizer
	// written holds the shards that have had rows written since the last checkpoint.
	written set
	// markBytes is the size of the marks stored since then.
	markBytes int
	rows      int64
}

type round struct {
	changes []apply.Change
	origins []*origin
	bytes   int
	targets map[schema.Name]struct{}
}

// origin is the row event that a change comes from.
type origin struct {
	shard *shard
	// actual is the target table as it was known then.
	actual *schema.Table
	txn    binlog.Location
	start  uint64
	time   uint32
}

func (o *origin) place(change apply.Change) place {
	return place{cursor: checkpoint.Cursor{From: o.txn, Next: change.At, Within: change.GTID}, at: position(o.txn.File, o.start), time: o.time}
}

func (r *rounds) add(change apply.Change, from *origin) {
	if r.pending.changes == nil {
		// A round is mostly as large as the one being written.
		room := len(r.writing.changes) * 9 / 8
		r.pending.changes, r.pending.origins = make([]apply.Change, 0, room), make([]*origin, 0, room)
		r.pending.targets = make(map[schema.Name]struct{}, len(r.writing.targets))
	}
	if n := len(r.pending.origins); n == 0 || r.pending.origins[n-1].shard != from.shard {
		r.pending.targets[from.shard.target] = struct{}{}
	}
	r.pending.changes, r.pending.origins = append(r.pending.changes, change), append(r.pending.origins, from)
	from.shard.unapplied++
}

func (r *rounds) full() bool {
	return r.pending.units() >= r.sizer.units(r.shards.settings.RoundTrip, len(r.pending.targets))
}

func (r *rounds) drained() bool { return len(r.pending.changes)+len(r.writing.changes) == 0 }

// launch starts writing what has been gathered, unless a round is being written.
func (r *rounds) launch() {
	switch {
	case len(r.pending.changes) == 0:
		r.pending.bytes = 0
	case len(r.writing.changes) == 0:
		r.shards.launched = r.shards.flowingFloor()
		r.writing, r.pending = r.pending, round{}
		r.sizer.began = r.out.now
		r.out.emit(Write{Changes: r.writing.changes})
	}
}

// settle waits until the shard's rows that have been read are written.
func (r *rounds) settle(s *shard) error {
	if s.unapplied == 0 {
		return nil
	}
	r.launch()
	return errWait
}

func (r *rounds) land(in Landed) {
	done := r.writing
	r.sizer.landed(done.units(), r.out.now)
	r.writing, r.markBytes, r.shards.applied = round{}, in.MarkBytes, r.shards.launched
	var last *shard
	for _, from := range done.origins {
		if from.shard.unapplied--; from.shard.slow != nil && from.shard.stateName() == Flowing {
			from.shard.slow = nil
			r.shards.changes++
		}
		if from.shard != last {
			last = from.shard
			r.written[last] = struct{}{}
		}
	}
	r.rows += int64(len(done.changes))
	for _, failure := range in.Failures {
		from := done.origins[failure.Index]
		gtids := checkpoint.Transactions{}
		for i := failure.Index; i < len(done.origins); i++ {
			if done.origins[i].shard == from.shard {
				r.rows--
				gtids[done.changes[i].At.Start()] = done.changes[i].GTID
			}
		}
		from.shard.SetApplied(checkpoint.Union(from.shard.Applied, failure.Applied), gtids)
		r.rows += int64(len(failure.Applied))
		r.setBack(failure, from, done.changes[failure.Index], in.Targets)
	}
}

// setBack returns a shard, whatever its state, to the row that the target did not take.
func (r *rounds) setBack(failure apply.Failure, from *origin, change apply.Change, targets map[schema.Name]*schema.Table) {
	s, at := from.shard, from.place(change)
	kept := 0
	for i, other := range r.pending.origins {
		if other.shard != s {
			r.pending.changes[kept], r.pending.origins[kept] = r.pending.changes[i], other
			kept++
		}
	}
	r.pending.changes, r.pending.origins, s.unapplied = r.pending.changes[:kept], r.pending.origins[:kept], 0
	if failure.Unfinished {
		// The lane serves it from here, so that the other tables do not queue behind its rows.
		r.shards.rewind(s, at.cursor)
		s.slow = failure.Err
		return
	}
	r.facts.changed(s.target)
	// Another worker's DDL may have changed the target since it was read.
	if actual, read := targets[s.name]; read && r.shards.shapes.Of(actual) != from.actual {
		r.shards.rewind(s, at.cursor)
		return
	}
	if reason := apply.Miscomputes(failure.Err); reason != "" {
		r.shards.miscomputed(s, reason, at.at)
		r.shards.rewind(s, at.cursor)
		return
	}
	state := r.shards.block(s, stop{place: at}, failure.Err)
	if s.Stopped.OneRow = true; apply.Collides(failure.Err) && change.After != nil {
		state.collision = &Collision{Change: change, Table: s.Table}
		// A row that keeps its own key is in the target, only in an older form.
		if key := change.Plan.KeyOf(change.After); change.Before == nil || key != change.Plan.KeyOf(change.Before) {
			s.Stopped.Collides = key
		}
	}
}
