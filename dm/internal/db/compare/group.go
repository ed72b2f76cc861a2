package compare

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
)

// Key holds the values of the key's searchable columns.
type Key [][]byte

// Groups holds groups by the hash of their key, which is only valid within one process.
type Groups map[uint64]*Group

// Group holds the rows that have one key, on both sides.
type Group struct {
	// Label names the key for people.
	Label          string
	Shards, Target []Version
	key            Key
}

// Version is one row of a table, or several that are equal.
type Version struct {
	Table *Table
	Count int
	// Digest is the value of the table's Digest expression for the row.
	Digest string
	// hashes are those of the stored columns, and computed those of the rest, which do not tell rows apart.
	hashes, computed []uint64
	// optional says that it fails its table's Where.
	optional bool
}

func (v Version) is(w Version) bool {
	return v.Table == w.Table && v.Digest == w.Digest && slices.Equal(v.hashes, w.hashes)
}

func (g *Group) add(r *scanned, stored int) {
	side := &g.Shards
	if r.table.Source == "" {
		side = &g.Target
	}
	v := Version{Table: r.table, Count: 1, Digest: string(r.digest), hashes: r.hashes[:stored], optional: r.optional}
	if i := slices.IndexFunc(*side, v.is); i >= 0 {
		(*side)[i].Count++
		return
	}
	v.hashes, v.computed = slices.Clone(v.hashes), slices.Clone(r.hashes[stored:])
	*side = append(*side, v)
}

// Same reports whether two readings of one side found the same rows.
func Same(a, b []Version) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(v Version) bool {
		return !slices.ContainsFunc(b, func(w Version) bool { return v.Count == w.Count && v.is(w) })
	})
}

// Unmatched pairs each of the shards' rows with one of the target's, and returns those left over.
func (g *Group) Unmatched() (missing, extra []Version) {
	missing, extra = slices.Clone(g.Shards), slices.Clone(g.Target)
	// A row with more columns has fewer partners, so it chooses first.
	slices.SortFunc(missing, func(a, b Version) int {
		if a.optional != b.optional {
			return map[bool]int{false: -1, true: 1}[a.optional]
		}
		return cmp.Or(cmp.Compare(a.lacking(), b.lacking()), cmp.Compare(a.Table.rank, b.Table.rank))
	})
	for i := range missing {
		for j := range extra {
			if len(differing(missing[i], extra[j])) == 0 {
				paired := min(missing[i].Count, extra[j].Count)
				missing[i].Count -= paired
				extra[j].Count -= paired
			}
		}
	}
	extra = slices.DeleteFunc(extra, func(v Version) bool { return v.Count == 0 })
	// An optional row may be absent, but not be there in another form.
	return slices.DeleteFunc(missing, func(v Version) bool { return v.Count == 0 || v.optional && len(extra) == 0 }), extra
}

func (g *Group) agrees() bool {
	missing, extra := g.Unmatched()
	return len(missing)+len(extra) == 0
}

// Rows counts the rows of some versions.
func Rows(versions []Version) (total int) {
	for _, v := range versions {
		total += v.Count
	}
	return total
}

func (v Version) lacking() (columns int) {
	for _, hash := range v.hashes {
		if hash == absent {
			columns++
		}
	}
	return columns
}

func differing(shard, target Version) (columns []int) {
	for i, hash := range shard.hashes {
		if hash != absent && hash != target.hashes[i] {
			columns = append(columns, i)
		}
	}
	return columns
}

// Differing names the columns of a shard's row in which the target's row has another value.
func (c *Comparison) Differing(shard, target Version) (names []string) {
	for _, i := range differing(shard, target) {
		names = append(names, c.columns[i].name)
	}
	return names
}

// noteMiscomputed looks for a generated column in which the target's row differs from a shard's although they
// are otherwise equal. No change on its way can explain that, and no write can mend it.
func (s *Scanner) noteMiscomputed(g *Group) {
	for _, shard := range g.Shards {
		for _, target := range g.Target {
			for i, hash := range shard.computed {
				if hash != absent && hash != target.computed[i] && len(differing(shard, target)) == 0 {
					s.Miscomputed[shard.Table] = s.columns[s.stored+i].name
				}
			}
		}
	}
}

// Sorted returns the groups' hashes in the order in which people expect their labels.
func (groups Groups) Sorted() []uint64 {
	return slices.SortedFunc(maps.Keys(groups), func(a, b uint64) int {
		x, y := groups[a].Label, groups[b].Label
		return cmp.Or(cmp.Compare(len(x), len(y)), strings.Compare(x, y))
	})
}

// Batches splits groups into as many as one query takes. Without a key to search by, each query
// reads the whole table, so there is one batch.
func (c *Comparison) Batches(groups Groups) iter.Seq[Groups] {
	return func(yield func(Groups) bool) {
		batch := Groups{}
		for id, g := range groups {
			if batch[id] = g; len(c.searchable) > 0 && len(batch) == c.limits.Keys {
				if !yield(batch) {
					return
				}
				batch = Groups{}
			}
		}
		if len(batch) > 0 {
			yield(batch)
		}
	}
}

// Name identifies a group's key beyond one process. It is a stored format.
func (c *Comparison) Name(g *Group) string {
	key := g.Label
	if c.keyed && len(c.searchable) == len(c.key) {
		key = fmt.Sprintf("%q", g.key)
	}
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(key)))
}

// Surplus counts, by Name, the target's rows in the groups that lack none of the shards'.
func (c *Comparison) Surplus(groups Groups) map[string]int {
	rows := map[string]int{}
	for _, g := range groups {
		if missing, extra := g.Unmatched(); len(missing) == 0 && len(extra) > 0 {
			rows[c.Name(g)] += Rows(extra)
		}
	}
	return rows
}

// SetAside takes out the groups of some Names that lack none of the shards' rows, and counts their surplus.
func (c *Comparison) SetAside(groups Groups, names map[string]bool) (taken Groups, rows int) {
	taken = Groups{}
	for id, g := range groups {
		if missing, extra := g.Unmatched(); len(names) > 0 && len(missing) == 0 && names[c.Name(g)] {
			taken[id], rows = g, rows+Rows(extra)
			delete(groups, id)
		}
	}
	return taken, rows
}
