package apply

import (
	"cmp"
	"slices"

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

// round tracks which changes of one Apply are applied and which shards are stopped.
type round struct {
	items    []item
	failures map[schema.Name]*Failure
}

func newRound(changes []Change) *round {
	r := &round{items: make([]item, len(changes)), failures: map[schema.Name]*Failure{}}
	for i := range changes {
		r.items[i] = item{Change: &changes[i], index: i}
	}
	return r
}

// admit stops each shard at its first change that the target would alter, and returns all items.
func (r *round) admit() []*item {
	items := make([]*item, len(r.items))
	for i := range r.items {
		it := &r.items[i]
		items[i] = it
		if r.stopped(it) {
			continue
		}
		if err := it.fit(); err != nil {
			r.stop(it, err)
		}
	}
	return items
}

// pending returns those of the items that are yet to be applied, and may be.
func (r *round) pending(items []*item) []*item {
	var left []*item
	for _, it := range items {
		if !it.applied && !r.stopped(it) {
			left = append(left, it)
		}
	}
	return left
}

func (r *round) stopped(it *item) bool {
	f := r.failures[it.Plan.table.Shard]
	return f != nil && f.Index <= it.index
}

func (r *round) stop(it *item, err error) {
	shard := it.Plan.table.Shard
	r.failures[shard] = &Failure{Shard: shard, Index: it.index, Err: err}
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
