package verify

import (
	"cmp"
	"slices"
)

// group holds the rows that have one key, on both sides.
type group struct {
	label string
	// lead is the value of the key's first column.
	lead           string
	source, target []version
}

// version is one row, or several that are equal.
type version struct {
	hashes []uint64
	count  int
	in     *input // the first table that has it
}

func (g *group) add(row *scanned) {
	side := &g.source
	if row.in.from == nil {
		side = &g.target
	}
	if i := slices.IndexFunc(*side, func(v version) bool { return slices.Equal(v.hashes, row.hashes) }); i >= 0 {
		(*side)[i].count++
		return
	}
	*side = append(*side, version{hashes: slices.Clone(row.hashes), count: 1, in: row.in})
}

// same reports whether two readings of one side found the same rows.
func same(a, b []version) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(v version) bool {
		return !slices.ContainsFunc(b, func(w version) bool { return v.count == w.count && slices.Equal(v.hashes, w.hashes) })
	})
}

// unmatched pairs each of the shards' rows with one of the target's, and returns those left over.
func unmatched(source, target []version) (missing, extra []version) {
	missing, extra = slices.Clone(source), slices.Clone(target)
	// A row with more columns has fewer partners, so it chooses first.
	slices.SortStableFunc(missing, func(a, b version) int { return cmp.Compare(a.lacking(), b.lacking()) })
	for i := range missing {
		for j := range extra {
			if len(differing(missing[i], extra[j])) == 0 {
				paired := min(missing[i].count, extra[j].count)
				missing[i].count -= paired
				extra[j].count -= paired
			}
		}
	}
	spent := func(v version) bool { return v.count == 0 }
	return slices.DeleteFunc(missing, spent), slices.DeleteFunc(extra, spent)
}

func agree(source, target []version) bool {
	missing, extra := unmatched(source, target)
	return len(missing)+len(extra) == 0
}

func (v version) lacking() (columns int) {
	for _, hash := range v.hashes {
		if hash == absent {
			columns++
		}
	}
	return columns
}

// differing returns the columns of a shard's row in which the target's row has another value.
func differing(source, target version) (columns []int) {
	for i, hash := range source.hashes {
		if hash != absent && hash != target.hashes[i] {
			columns = append(columns, i)
		}
	}
	return columns
}
