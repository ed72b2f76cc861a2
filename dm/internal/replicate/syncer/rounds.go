package syncer

import (
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/apply"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// The bounds of a round. With one being written and one gathered, they bound the memory for rows.
const (
	roundChanges = 8000
	roundBytes   = 4 << 20
)

// rounds gathers changes while the last round is being written. So a round is one row when the
// source is quiet, and large when the target is the bottleneck.
type rounds struct {
	pending round
	// applying is nil unless a round is being written.
	applying chan result
	// Flowing shards have nothing to write before applied, nor before launched once the round that
	// is being written has landed.
	applied, launched checkpoint.Cursor
	// oldest is the time of that round's first change.
	oldest uint32
	// markBytes is the size of the marks stored since the last checkpoint.
	markBytes int
	// broken is the applier's error, after which nothing in memory says what the target holds.
	broken error
}

type round struct {
	changes []apply.Change
	origins []*origin
	bytes   int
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

type result struct {
	round
	failures []apply.Failure
	err      error
}

func (r *run) add(change apply.Change, from *origin) {
	r.pending.changes, r.pending.origins = append(r.pending.changes, change), append(r.pending.origins, from)
	from.shard.unapplied++
}

func (r *run) full() bool {
	return len(r.pending.changes) >= roundChanges || r.pending.bytes >= roundBytes
}

// launch starts writing what has been gathered, unless a round is being written.
func (r *run) launch() {
	if len(r.pending.changes) == 0 {
		r.pending.bytes = 0
		return
	}
	if r.applying != nil {
		return
	}
	launched, done := r.pending, make(chan result, 1)
	r.launched = r.flowingFloor()
	r.pending, r.applying, r.oldest = round{}, done, launched.origins[0].time
	r.jobs.Go(func() {
		failures, err := r.applier.Apply(r.writing, launched.changes)
		done <- result{launched, failures, err}
	})
}

// land takes in the outcome of a round.
func (r *run) land(done result) error {
	r.applying, r.applied = nil, r.launched
	if r.broken = done.err; r.broken != nil {
		return r.broken
	}
	r.markBytes = r.applier.MarkBytes()
	var last *shard
	for _, from := range done.origins {
		from.shard.unapplied--
		if from.shard != last {
			last = from.shard
			r.written[last] = struct{}{}
		}
	}
	applied := len(done.changes)
	for _, failure := range done.failures {
		s := done.origins[failure.Index].shard
		for _, from := range done.origins[failure.Index:] {
			if from.shard == s {
				applied--
			}
		}
		applied += len(failure.Applied)
		r.setBack(failure, done.origins[failure.Index], done.changes[failure.Index].At)
	}
	r.counter.add(applied)
	return nil
}

// setBack returns a shard to the row that the target refused.
func (r *run) setBack(failure apply.Failure, from *origin, at binlog.Point) {
	s := from.shard
	s.Applied = union(s.Applied, failure.Applied)
	s.setbacks++
	kept := 0
	for i, other := range r.pending.origins {
		if other.shard != s {
			r.pending.changes[kept], r.pending.origins[kept] = r.pending.changes[i], other
			kept++
		}
	}
	r.pending.changes, r.pending.origins, s.unapplied = r.pending.changes[:kept], r.pending.origins[:kept], 0
	// Another worker's DDL may have changed the target since it was read.
	delete(r.targets, s.target)
	if actual, err := r.actual(r.writing, s.target); err == nil && actual != from.actual {
		r.rewind(s, from.place(at).cursor)
		return
	}
	r.block(s, from.place(at), nil, failure.Err)
	s.Stopped.OneRow = true
}

// drain writes everything that has been read.
func (r *run) drain() error {
	for r.broken == nil {
		if r.launch(); r.applying == nil {
			return nil
		}
		if err := r.land(<-r.applying); err != nil {
			return err
		}
	}
	return r.broken
}

// flowingFloor returns the lowest cursor of the shards that are not stopped.
func (r *run) flowingFloor() checkpoint.Cursor {
	floor := r.head.cursor
	if r.lane != nil && !r.laneStale {
		return earlier(floor, r.lane.cursor)
	}
	for s := range r.behind {
		floor = earlier(floor, *r.cursorOf(s))
	}
	return floor
}

func earlier(a, b checkpoint.Cursor) checkpoint.Cursor {
	if b.Next.Before(a.Next) {
		return b
	}
	return a
}
