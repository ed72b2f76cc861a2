package merge

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Difference is one facet in which a shard differs from the target, in words.
type Difference struct {
	Subject string
	Shard   string
	Target  string
	Waived  bool
}

func (d Difference) String() string {
	return fmt.Sprintf("%s: shard %s, target %s", d.Subject, d.Shard, d.Target)
}

// Differences lists what bears on the shard's rows and indexes; comments and the like are left out.
func (f *Form) Differences(t *Target) []Difference {
	var differences []Difference
	for _, facet := range f.view().differences(t.view()) {
		index, isIndex := f.view().indexes[facet.Index]
		if facet.Attr.soft() || f.implied(t, facet) || isIndex && !t.view().supports(index) {
			continue
		}
		differences = append(differences, f.describe(t, facet))
	}
	return differences
}

// implied reports whether a difference only follows from that of the column's type.
func (f *Form) implied(t *Target, facet Facet) bool {
	return facet.Attr == Collation && f.view().differs(t.view(), facet) && (f.view().value(facet) == "" || t.view().value(facet) == "")
}

// Describe puts the facets that stop a move into words.
func (t *Trial) Describe(move Move, facets []Facet) []Difference {
	var differences []Difference
	for _, f := range facets {
		switch {
		case move.Form.implied(t.target, f), t.successor(move, f.Column):
		case t.readded(move, f.Column):
			differences = append(differences, Difference{
				Subject: move.Form.describe(t.target, Facet{Attr: Presence, Column: f.Column}).Subject,
				Shard:   "dropped and added again", Target: "still holds the values from before the drop",
			})
		case f.Attr == Default && move.refills(f.Column):
			differences = append(differences, Difference{
				Subject: move.Form.describe(t.target, Facet{Attr: Presence, Column: f.Column}).Subject + " in existing rows",
				Shard:   fill(move.Form.view().columns[f.Column]), Target: move.Form.Filled[f.Column],
			})
		case move.Form.view().differs(t.target.view(), f):
			differences = append(differences, move.Form.describe(t.target, f))
		case f.Column != 0:
			// The move trips over this column as a whole, not over the one attribute.
			differences = append(differences, move.Form.describe(t.target, Facet{Attr: Presence, Column: f.Column}))
		}
	}
	return slices.Compact(differences)
}

// successor reports whether the column is one that a move adds again.
func (t *Trial) successor(move Move, id ColumnID) bool {
	column := move.Form.view().columns[id]
	return column != nil && t.readded(move, t.target.view().named(column.Name))
}

// Changes lists the facets in which a move leaves the target.
func (t *Trial) Changes(move Move) []Facet {
	return slices.DeleteFunc(slices.Clone(move.changed), func(f Facet) bool { return !move.Form.view().differs(t.target.view(), f) })
}

func (f *Form) describe(t *Target, facet Facet) Difference {
	d := Difference{Subject: string(facet.Attr), Shard: f.view().show(facet), Target: t.view().show(facet), Waived: f.waives(facet)}
	for _, v := range []*view{f.view(), t.view()} {
		if column := v.columns[facet.Column]; column != nil {
			d.Subject = "column " + schema.Quote(column.Name)
			if facet.Attr != Presence {
				d.Subject += " " + string(facet.Attr)
			}
		}
	}
	return d
}

func (v *view) show(f Facet) string {
	key := f.Index
	if f.Attr == PrimaryKey {
		key = primaryKey
	}
	if index, ok := v.indexes[key]; ok {
		return index.Definition()
	}
	column := v.columns[f.Column]
	switch {
	case f.Attr == ColumnOrder:
		names := make([]string, len(v.order))
		for i, id := range v.order {
			names[i] = v.columns[id].Name
		}
		return strings.Join(names, ", ")
	case column != nil && f.Attr == Presence:
		return column.Definition()
	case column != nil && f.Attr == Name:
		return schema.Quote(column.Name)
	case key != "" || v.value(f) == "":
		return "(none)"
	default:
		return v.value(f)
	}
}

// Risks says which of the shard's rows the target may refuse.
func (f *Form) Risks(t *Target) []string {
	var risks []string
	target := t.view()
	for i, id := range f.IDs {
		own, column := f.Table.Columns[i], target.columns[id]
		switch {
		case slices.Contains(f.Doomed, id), own.Generated != "" && column == nil:
		case column == nil:
			risks = append(risks, fmt.Sprintf("the target has no column %s, so a row with a value in it does not fit",
				schema.Quote(f.destination(t, id))))
		case !schema.Holds(*column, own), own.Nullable && !column.Nullable:
			risks = append(risks, fmt.Sprintf("a value of %s may not fit the target's %s", own.Definition(), column.Definition()))
		}
	}
	for _, id := range target.order {
		if column := target.columns[id]; f.view().columns[id] == nil && !omittable(column) && !column.AutoIncrement {
			risks = append(risks, fmt.Sprintf("the rows have no value for the target's %s, which has no default", column.Definition()))
		}
	}
	for _, key := range append(indexesOf([]*view{target}), primaryKey) {
		index := target.indexes[key]
		if (index.Kind == schema.PrimaryKey || index.Kind == schema.UniqueIndex) && f.view().indexes[key].covers != index.covers {
			risks = append(risks, fmt.Sprintf("rows may collide on the target's %s", index.Definition()))
		}
	}
	return risks
}

// Loses names the columns in which a change of the target parts from the values that the shard's rows
// have, or will get when the shard adds the column.
func (f *Form) Loses(before, after *Target) []string {
	var names []string
	for _, id := range before.IDs {
		old, now, own := before.view().columns[id], after.view().columns[id], f.view().columns[id]
		if own != nil && (now == nil || converts(*old, *now) && !schema.Holds(*now, *own)) || f.mayTake(id) && now != nil && fill(old) != fill(now) {
			names = append(names, old.Name)
		}
	}
	return names
}

// Lost names the columns whose values the next target no longer has.
func (t *Target) Lost(next *Target) []string {
	var names []string
	for i, id := range t.IDs {
		if !slices.Contains(next.IDs, id) {
			names = append(names, t.Table.Columns[i].Name)
		}
	}
	return names
}
