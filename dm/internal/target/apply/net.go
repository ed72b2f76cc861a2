package apply

import (
	"slices"

	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// A transaction is atomic, so only the net effect of its changes to a table matters: some rows go,
// and then some come. That takes a few statements where the changes would take one each, because
// each must search for its row, or must wait for the one before, as when a unique key is shifted.

// minNet is the fewest such statements that are worth replacing.
const minNet = 8

// nets reports whether a change can be written as a delete and an insert with no loss.
func (p *Plan) nets(before, after row.Row, safe bool) bool {
	return !safe && !p.zone.used && (p.unique || p.fingerprint != "") && (before == nil || after == nil || p.remakes) &&
		p.unlabelled(before)+p.unlabelled(after) == 0
}

// worthNetting takes the ops of one table, sorted by level.
func worthNetting(ops []*op) bool {
	plans, searches := map[schema.Name]*Plan{}, 0
	for _, o := range ops {
		p := o.plan
		// Rows are told apart by plan, which must therefore stand for the shard.
		if known := plans[p.table.Shard]; known != nil && known != p || !p.nets(o.before, o.after, o.safe) {
			return false
		}
		if plans[p.table.Shard] = p; !p.unique && o.before != nil {
			searches++
		}
	}
	return max(searches, ops[len(ops)-1].level-ops[0].level) >= minNet
}

// netEffect returns a delete for each row that the ops take from the table, and an insert for each
// that they leave in it.
func netEffect(ops []*op) (gone, come []*op) {
	type identity struct {
		plan   *Plan
		values string
	}
	var t text
	identify := func(p *Plan, r row.Row) identity {
		t.sql = t.sql[:0]
		t.tuple(p.identity(), r)
		return identity{p, string(t.sql)}
	}
	added := map[identity][]*op{}
	for _, o := range ops {
		if o.before != nil {
			if id := identify(o.plan, o.before); len(added[id]) > 0 {
				added[id][0].after, added[id] = nil, added[id][1:]
			} else {
				gone = append(gone, &op{plan: o.plan, before: o.before})
			}
		}
		if o.after != nil {
			id, insert := identify(o.plan, o.after), &op{plan: o.plan, after: o.after}
			added[id], come = append(added[id], insert), append(come, insert)
		}
	}
	return gone, slices.DeleteFunc(come, func(o *op) bool { return o.after == nil })
}

// net writes the tables that gain by it, and returns the ops of the others.
func (l *level) net(ops []*op) []*op {
	if ops[len(ops)-1].level-ops[0].level < minNet && !slices.ContainsFunc(ops, func(o *op) bool { return !o.plan.unique && o.before != nil }) {
		return ops
	}
	var rest []*op
	for _, table := range groupBy(ops, func(o *op) int { return o.table }) {
		if !worthNetting(table) {
			rest = append(rest, table...)
			continue
		}
		gone, come := netEffect(table)
		for _, alike := range groupBy(gone, func(o *op) string { return o.plan.fingerprint }) {
			if alike[0].plan.unique {
				come = append(come, alike...)
			} else {
				l.sweep(alike)
			}
		}
		for _, o := range come {
			l.write(o)
		}
		l.flush()
	}
	sortByLevel(rest)
	return rest
}

// groupBy keeps the order of each group's members, and orders the groups by their first.
func groupBy[T any, K comparable](all []T, key func(T) K) [][]T {
	var groups [][]T
	places := map[K]int{}
	for _, member := range all {
		k := key(member)
		at, known := places[k]
		if !known {
			at, places[k], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[at] = append(groups[at], member)
	}
	return groups
}
