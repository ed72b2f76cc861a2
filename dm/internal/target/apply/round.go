package apply

import (
	"cmp"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/guard"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// item is a change on its way to the target.
type item struct {
	*Change
	index int
	// before and after hold the values in the form in which the target takes them.
	before, after row.Row
	applied       bool
}

func (it *item) target() schema.Name { return it.Plan.table.Target }

// searches reports whether the item's row must be looked for without a unique key.
func (it *item) searches() bool {
	return !it.Plan.unique && (it.before != nil || it.Safe && it.Plan.find != nil)
}

// round tracks which changes of one Apply are applied and which shards are stopped.
type round struct {
	items []item
	attempt
}

// attempt is the progress of one goroutine with some of a round's items.
type attempt struct {
	failures map[schema.Name]*Failure
	// deadline, unless it is zero, ends the attempt once it has advanced.
	deadline time.Time
	advanced bool
	// trusting is set while the target's keys are known to be as the plans say.
	trusting bool
}

func newRound(changes []Change) *round {
	r := &round{items: make([]item, len(changes)), attempt: attempt{failures: map[schema.Name]*Failure{}}}
	for i := range changes {
		r.items[i] = item{Change: &changes[i], index: i}
	}
	return r
}

// admit stops each shard at its first change that the target would alter, and returns all items.
func (r *round) admit(logger *zap.Logger) []*item {
	items := make([]*item, len(r.items))
	for i := range r.items {
		it := &r.items[i]
		items[i] = it
		if r.stopped(it) {
			continue
		}
		if err := guard.Call(logger, it.fit); err != nil {
			r.stop(it, err)
		}
	}
	return items
}

// pending returns those of the items that are yet to be applied, and may be.
func (t *attempt) pending(items []*item) []*item {
	var left []*item
	for i, it := range items {
		if !it.applied && !t.stopped(it) {
			left = append(slices.Grow(left, len(items)-i), it)
		}
	}
	return left
}

func (t *attempt) stopped(it *item) bool {
	f := t.failures[it.Plan.table.Shard]
	return f != nil && f.Index <= it.index
}

func (t *attempt) stop(it *item, err error) {
	shard := it.Plan.table.Shard
	t.failures[shard] = &Failure{Shard: shard, Index: it.index, Err: err}
}

func (t *attempt) overdue() bool {
	return t.advanced && !t.deadline.IsZero() && time.Now().After(t.deadline)
}

// postpone reports the shards that have items left as unfinished.
func (t *attempt) postpone(items []*item, why func(Table) error) {
	for _, it := range items {
		if it.applied || t.stopped(it) {
			continue
		}
		table := it.Plan.table
		t.stop(it, why(table))
		t.failures[table.Shard].Unfinished = true
	}
}

func unkeyed(table Table) error {
	return dmerr.Target.New("target %s has no unique key by which to find the rows of %s, so updates and deletes search it", table.Target, table.Shard).
		Fix("None is needed. An index on the target that tells rows apart makes it faster.")
}

const lockRemedy = "End it; SHOW PROCESSLIST there lists it."

func lockedOut(table Table) error {
	return dmerr.Target.New("another session holds a lock on target %s", table.Target).Fix(lockRemedy)
}

func (r *round) report() []Failure {
	if len(r.failures) == 0 {
		return nil
	}
	for i := range r.items {
		if it := &r.items[i]; it.applied && r.stopped(it) {
			f := r.failures[it.Plan.table.Shard]
			f.Applied = append(f.Applied, it.At)
		}
	}
	failures := make([]Failure, 0, len(r.failures))
	for _, f := range r.failures {
		failures = append(failures, *f)
	}
	slices.SortFunc(failures, func(f, g Failure) int { return cmp.Compare(f.Index, g.Index) })
	return failures
}
