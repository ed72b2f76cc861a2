package schema

import (
	"slices"
	"strings"
)

// liveIndex is an index with the wanted one that it becomes, if any.
type liveIndex struct {
	Index
	goal *Index
	// late marks an index that the target may need until its successor is there.
	late bool
}

// matchIndexes pairs indexes that differ in name and visibility at most, those of one name first.
func (d *differ) matchIndexes() {
	d.missing = sortedIndexes(d.want.After.Indexes)
	for _, ix := range sortedIndexes(d.before.Indexes) {
		d.indexes = append(d.indexes, liveIndex{Index: ix})
	}
	for _, sameName := range []bool{true, false} {
		for i := range d.indexes {
			live := &d.indexes[i]
			at := slices.IndexFunc(d.missing, func(wanted Index) bool {
				return live.goal == nil && (!sameName || live.Name == wanted.Name) && d.becomes(live.Index, wanted)
			})
			if at >= 0 {
				goal := d.missing[at]
				live.goal, d.missing = &goal, slices.Delete(d.missing, at, at+1)
			}
		}
	}
}

// becomes reports whether an index can stay through the changes to its columns and end up as wanted.
func (d *differ) becomes(ix, wanted Index) bool {
	return ix.Kind == wanted.Kind && ix.Comment == wanted.Comment && slices.EqualFunc(ix.Parts, wanted.Parts, func(p, q IndexPart) bool {
		// TiDB passes over DESC, so that alone is no reason to build a primary key or a renamed index anew.
		if p.Descending != q.Descending && ix.Kind != PrimaryKey && ix.Name == wanted.Name && ix.Invisible == wanted.Invisible {
			return false
		}
		if p.Expr != "" || q.Expr != "" {
			return p.Expr == q.Expr && !d.disturbs(p.Expr)
		}
		old, c, survives := d.fate(p.Column)
		// TiDB does not sort an index anew for a collation, and often cannot drop a primary key either.
		stable := ix.Kind == PrimaryKey || sameOrder(old.Collation, c.Collation)
		// A MySQL target would cut such an index by itself, whether or not the upstream has.
		cut := old.Type.Family() == MemberFamily && c.Type.Family() == StringFamily && old.packedPrefix() > 0
		return survives && stable && !cut && c.Name == q.Column && p.Prefix == q.Prefix
	})
}

func sameOrder(from, to string) bool {
	return from == to || from == "" || to == "" || strings.Replace(from, "utf8_", "utf8mb4_", 1) == to
}

// leads reports whether the index lets MySQL find the next AUTO_INCREMENT value of a column.
func (ix Index) leads(column string) bool { return strings.EqualFold(ix.Parts[0].Column, column) }

func (d *differ) staysIndexed(column string) bool {
	return slices.ContainsFunc(d.indexes, func(ix liveIndex) bool { return ix.goal != nil && ix.leads(column) })
}

// dropIndexes drops every index that is not to stay, without leaving an AUTO_INCREMENT column bare.
func (d *differ) dropIndexes() {
	if at := slices.IndexFunc(d.columns, func(c liveColumn) bool { return c.AutoIncrement }); at >= 0 {
		d.supportAutoIncrement(d.columns[at])
	}
	// Without a primary key MySQL takes a unique index for one, and refuses if that is invisible.
	hidden := func(ix liveIndex) bool { return ix.Kind == UniqueIndex && ix.Invisible }
	if d.primaryKeyCanWait() && slices.ContainsFunc(d.indexes, hidden) && !slices.ContainsFunc(d.want.After.Columns, d.becomesAutoIncrement) {
		d.indexes[0].late = true
	}
	for i := range d.indexes {
		if ix := &d.indexes[i]; ix.goal == nil && ix.Kind != PrimaryKey && !ix.late && d.succeeded(ix.Index) {
			// A new name frees the old one, and keeps MySQL from dropping an implied index unasked.
			name := d.spareIndexName("_dm_replaced")
			d.emit("RENAME INDEX " + Quote(ix.Name) + " TO " + Quote(name))
			ix.Name, ix.late = name, true
		}
	}
	d.indexes = slices.DeleteFunc(d.indexes, func(ix liveIndex) bool {
		gone := ix.goal == nil && !ix.late
		if gone {
			d.emit(ix.dropClause())
		}
		return gone
	})
}

// succeeded reports whether an index that is to go can wait for a new one with the same first column.
// The target may have a foreign key on that, and then refuses to be without either.
func (d *differ) succeeded(ix Index) bool {
	first := ix.Parts[0]
	return first.Expr == "" && first.Prefix == 0 && (ix.Kind == PlainIndex || ix.Kind == UniqueIndex) && d.unchanged(ix) &&
		slices.ContainsFunc(d.missing, func(wanted Index) bool { return wanted.leads(first.Column) })
}

// unchanged reports whether every column of an index stays as it is.
func (d *differ) unchanged(ix Index) bool {
	return !slices.ContainsFunc(ix.Parts, func(p IndexPart) bool {
		old, wanted, survives := d.fate(p.Column)
		return !survives || !old.Equal(wanted)
	})
}

func (d *differ) spareIndexName(base string) string {
	return freeName(base, func(name string) bool {
		return d.want.After.Index(name) >= 0 || slices.ContainsFunc(d.indexes, func(ix liveIndex) bool { return strings.EqualFold(ix.Name, name) })
	})
}

// supportAutoIncrement keeps the primary key until the statement that replaces it, if it is in
// nobody's way. Otherwise a temporary index stands in.
func (d *differ) supportAutoIncrement(c liveColumn) {
	if d.staysIndexed(c.Name) || !slices.ContainsFunc(d.indexes, func(ix liveIndex) bool { return ix.leads(c.Name) }) {
		return
	}
	if d.primaryKeyCanWait() && d.indexes[0].leads(c.Name) {
		d.indexes[0].late = true
		return
	}
	standIn := Index{Name: d.spareIndexName("_dm_auto_increment"), Kind: PlainIndex, Parts: []IndexPart{{Column: c.Name}}}
	d.emit("ADD " + standIn.Definition())
	d.indexes = append(d.indexes, liveIndex{Index: standIn, late: true})
}

// primaryKeyCanWait reports whether a primary key that is to go covers no column that changes.
func (d *differ) primaryKeyCanWait() bool {
	return len(d.indexes) > 0 && d.indexes[0].Kind == PrimaryKey && d.indexes[0].goal == nil && d.unchanged(d.indexes[0].Index)
}

func (ix Index) dropClause() string {
	if ix.Kind == PrimaryKey {
		return "DROP PRIMARY KEY"
	}
	return "DROP INDEX " + Quote(ix.Name)
}

// keepIndexes gives the indexes that stay their names and visibility.
func (d *differ) keepIndexes() {
	var have, want []string
	for _, ix := range d.indexes {
		if ix.goal != nil {
			have, want = append(have, ix.Name), append(want, ix.goal.Name)
		}
	}
	renameAll(have, want, func(_ int, from, to string) { d.emit("RENAME INDEX " + Quote(from) + " TO " + Quote(to)) })
	for _, ix := range d.indexes {
		switch {
		case ix.goal == nil || ix.Invisible == ix.goal.Invisible:
		case ix.Invisible:
			d.emit("ALTER INDEX " + Quote(ix.goal.Name) + " VISIBLE")
		default:
			d.emit("ALTER INDEX " + Quote(ix.goal.Name) + " INVISIBLE")
		}
	}
}

// takeIndexOn returns the clause that adds the index which a column needs to become
// AUTO_INCREMENT, unless the column has one.
func (d *differ) takeIndexOn(column string) []string {
	at := slices.IndexFunc(d.missing, func(ix Index) bool { return ix.leads(column) })
	if at < 0 || slices.ContainsFunc(d.indexes, func(ix liveIndex) bool { return ix.goal != nil && ix.goal.leads(column) }) {
		return nil
	}
	clause := "ADD " + d.missing[at].Definition()
	d.missing = slices.Delete(d.missing, at, at+1)
	return []string{clause}
}

// addIndexes adds the missing indexes and drops the late ones. The primary key comes first, unless
// it replaces a late one, whose column may be waiting for one of the others.
func (d *differ) addIndexes() {
	var last []string
	for _, ix := range d.indexes {
		if ix.late {
			last = append(last, ix.dropClause())
		}
	}
	for _, ix := range d.missing {
		if ix.Kind == PrimaryKey && len(last) > 0 && last[0] == ix.dropClause() {
			last = append(last, "ADD "+ix.Definition())
		} else {
			d.emit("ADD " + ix.Definition())
		}
	}
	if len(last) > 0 {
		d.emit(last...)
	}
}

func (d *differ) becomesAutoIncrement(wanted Column) bool {
	old := d.want.Origin[d.want.After.Column(wanted.Name)]
	return wanted.AutoIncrement && (old == NewColumn || !d.before.Columns[old].AutoIncrement)
}
