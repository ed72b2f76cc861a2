package apply

import (
	"cmp"
	"hash/maphash"
	"slices"

	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// maxTransactionBytes keeps a transaction far below TiDB's limit, and its statements cheap to parse.
const maxTransactionBytes = 2 << 20

// op is the net effect of one or more changes to a row. It has none if a row came and went.
type op struct {
	plan          *Plan
	before, after row.Row
	safe          bool
	items         []*item
	// table is the number of its target.
	table int
	// level exceeds that of every op that must run earlier, but for inserts, which may share one.
	level int
	// parent leads to the root of the ops that must share a writer. The root counts their changes.
	parent       *op
	weight, part int
}

func (o *op) root() *op {
	for o.parent != o {
		o.parent, o = o.parent.parent, o.parent.parent
	}
	return o
}

func (o *op) join(other *op) { other.root().parent = o.root() }

// inserts reports whether the op only adds a row. Two of those collide in either order or in none.
func (o *op) inserts() bool { return o.before == nil && o.after != nil && !o.safe }

// absorbs reports whether the item changes the very row that the op leaves.
func (o *op) absorbs(it *item) bool {
	return o.plan == it.Plan && !o.safe && !it.Safe && o.after != nil && it.before != nil && same(o.plan.shardKey(), o.after, it.before)
}

func same(columns []*column, a, b row.Row) bool {
	return !slices.ContainsFunc(columns, func(c *column) bool { return a[c.position] != b[c.position] })
}

// target is what a round's changes to one target table have in common.
type target struct {
	signature string
	// mixed says that the plans' keys cannot be compared, so that all changes keep their order.
	mixed bool
	// opaque holds the columns with a value whose equals are unknown.
	opaque map[string]bool
	// number counts the round's targets.
	number int
}

func survey(items []*item) map[*Plan]*target {
	byName, byPlan := map[schema.Name]*target{}, map[*Plan]*target{}
	for _, it := range items {
		p := it.Plan
		t := byPlan[p]
		if t == nil {
			if t = byName[p.table.Target]; t == nil {
				t = &target{signature: p.signature, opaque: map[string]bool{}, number: len(byName)}
				byName[p.table.Target] = t
			}
			t.mixed = t.mixed || t.signature != p.signature
			byPlan[p] = t
		}
		for _, k := range p.keys {
			for _, part := range k.parts {
				for _, r := range [...]row.Row{it.before, it.after} {
					if r == nil || r[part.position].Kind != row.Text {
						continue
					}
					if _, known := part.normalText(r[part.position].Text); !known {
						t.opaque[part.quoted] = true
					}
				}
			}
		}
	}
	return byPlan
}

// hashes appends the hash of each key that the item's rows have.
func (t *target) hashes(dst []uint64, it *item) []uint64 {
	if t.mixed {
		return append(dst, maphash.Comparable(seed, it.Plan.table.Target))
	}
	for i := range it.Plan.keys {
		for _, r := range [...]row.Row{it.before, it.after} {
			if r == nil {
				continue
			}
			if hash, ok := it.Plan.keys[i].hash(r, t.opaque); ok {
				dst = append(dst, hash)
			}
		}
	}
	return dst
}

// schedule turns changes in binlog order into ops, and works out which must follow which.
func schedule(items []*item) []*op {
	targets := survey(items)
	storage, ops := make([]op, len(items)), make([]*op, 0, len(items))
	last := make(map[uint64]*op, len(items))
	var hashes []uint64
	var earlier []*op
	for i, it := range items {
		t := targets[it.Plan]
		hashes, earlier = t.hashes(hashes[:0], it), earlier[:0]
		for _, hash := range hashes {
			if o := last[hash]; o != nil && !slices.Contains(earlier, o) {
				earlier = append(earlier, o)
			}
		}
		var o *op
		if len(earlier) == 1 && earlier[0].absorbs(it) {
			// Nothing since that op has touched the item's keys, so the item can move back to it.
			o = earlier[0]
			o.after, o.items = it.after, append(o.items, it)
		} else {
			o = &storage[i]
			*o = op{plan: it.Plan, before: it.before, after: it.after, safe: it.Safe && it.Plan.find != nil, items: items[i : i+1 : i+1], parent: o, table: t.number}
			o.follow(earlier)
			ops = append(ops, o)
		}
		for _, hash := range hashes {
			last[hash] = o
		}
	}
	return ops
}

func (o *op) follow(earlier []*op) {
	for _, e := range earlier {
		e.join(o)
		if e.inserts() && o.inserts() {
			o.level = max(o.level, e.level)
		} else {
			o.level = max(o.level, e.level+1)
		}
	}
}

// split deals the ops into at most count parts that share no key. Any leading run of a part's ops
// can commit without the rest.
func split(ops []*op, count int) [][]*op {
	total := 0
	for _, o := range ops {
		o.root().weight += len(o.items)
		total += len(o.items)
	}
	// Parts are filled in turn, table by table: a statement then takes many rows, and neighbours in
	// the binlog tend to be neighbours in the table.
	if count > 1 && slices.ContainsFunc(ops, func(o *op) bool { return o.table > 0 }) {
		ops = slices.Concat(groupBy(ops, func(o *op) int { return o.table })...)
	}
	var parts [][]*op
	room := 0
	for _, o := range ops {
		root := o.root()
		if root.weight > 0 {
			if room <= 0 {
				room = (total + count - len(parts) - 1) / (count - len(parts))
				parts = append(parts, nil)
			}
			room, total = room-root.weight, total-root.weight
			root.part, root.weight = len(parts)-1, 0
		}
		parts[root.part] = append(parts[root.part], o)
	}
	for _, part := range parts {
		sortByLevel(part)
	}
	return parts
}

func sortByLevel(ops []*op) {
	slices.SortStableFunc(ops, func(a, b *op) int { return cmp.Compare(a.level, b.level) })
}

// fitting returns how many of the ops, one at least, make about limit bytes of SQL.
func fitting(ops []*op, limit int) int {
	for i, o := range ops {
		for _, r := range [...]row.Row{o.before, o.after} {
			for _, v := range r {
				limit -= 2*len(v.Text) + 8
			}
		}
		if limit < 0 {
			return max(i, 1)
		}
	}
	return len(ops)
}
