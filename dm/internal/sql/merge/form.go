package merge

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Form is a shard's schema as it relates to the target. It is immutable, and shards share it.
type Form struct {
	Table *schema.Table `json:"table"`
	// IDs identifies each column. The target need not have them all.
	IDs []ColumnID `json:"ids"`
	// Waived lists, in order, the facets in which the shard differs from the target on purpose. In
	// those it counts as having the target's value.
	Waived []Facet `json:"waived,omitempty"`
	// Dropped lists the target's columns that the shard has dropped: they hold its stale values.
	Dropped []ColumnID `json:"dropped,omitempty"`
	// Doomed lists columns that the shard is known to drop again. Their values are not written.
	Doomed []ColumnID `json:"doomed,omitempty"`
	// Lent lists the waivers on a type or collation that rest on what the shard is known to do next.
	Lent []Facet `json:"lent,omitempty"`
	// Filled holds what the shard's rows first got in the target's columns that it lacks on purpose.
	// The target's default may change before the shard adds such a column after all.
	Filled map[ColumnID]string `json:"filled,omitempty"`

	cached *view
}

func (f *Form) view() *view {
	if f.cached == nil {
		f.cached = newView(f.Table, f.IDs)
	}
	return f.cached
}

func (f *Form) waives(facet Facet) bool {
	_, found := slices.BinarySearchFunc(f.Waived, facet, Facet.compare)
	return found
}

// waive returns the form with more waivers.
func (f *Form) waive(facets ...Facet) *Form {
	if !slices.ContainsFunc(facets, func(facet Facet) bool { return !f.waives(facet) }) {
		return f
	}
	waived := *f
	waived.Waived = slices.Concat(f.Waived, facets)
	slices.SortFunc(waived.Waived, Facet.compare)
	waived.Waived = slices.Compact(waived.Waived)
	return &waived
}

// unwaive returns the form without the waivers that are over.
func (f *Form) unwaive(over func(Facet) bool) *Form {
	if !slices.ContainsFunc(f.Waived, over) {
		return f
	}
	rest := *f
	rest.Waived = slices.DeleteFunc(slices.Clone(f.Waived), over)
	rest.Lent = slices.DeleteFunc(slices.Clone(f.Lent), over)
	return &rest
}

// Shareable reports whether a new shard of the same schema may take the form. It may not where the
// form counts on later DDL, which the new shard need never run.
func (f *Form) Shareable() bool { return len(f.Doomed)+len(f.Lent) == 0 }

// WaiveAll accepts every difference between the form and the target.
func (f *Form) WaiveAll(t *Target) *Form {
	return f.waive(f.view().differences(t.view())...)
}

// WaiveChange accepts the differences from a target that arose when it was changed from another.
func (f *Form) WaiveChange(before, after *Target) *Form {
	return f.waive(slices.DeleteFunc(f.view().differences(after.view()), func(facet Facet) bool {
		return !before.view().differs(after.view(), facet)
	})...)
}

// Columns says where the shard's values go, for the columns that do not go by their own name: from
// the lower-case name to the target's, or to "" for values that are not written.
func (f *Form) Columns(t *Target) map[string]string {
	var moved map[string]string
	for i, id := range f.IDs {
		name := f.Table.Columns[i].Name
		if to := f.destination(t, id); !strings.EqualFold(to, name) {
			if moved == nil {
				moved = map[string]string{}
			}
			moved[strings.ToLower(name)] = to
		}
	}
	return moved
}

func (f *Form) destination(t *Target, id ColumnID) string {
	if column := t.view().columns[id]; column != nil {
		return column.Name
	}
	if slices.Contains(f.Doomed, id) {
		return ""
	}
	return f.freeName(t, f.view().columns[id].Name)
}

// freeName says where the values of a column go that the target lacks by identity: never to a column
// that holds other values of the shard. If the target has none of that name, the rows are blocked until
// the operator adds it.
func (f *Form) freeName(t *Target, name string) string {
	for id := t.view().named(name); id != 0 && !f.mayTake(id); id = t.view().named(name) {
		name += "_2"
	}
	return name
}

// relink ties each column that the target lacks by identity to a free one of the same name.
func (f *Form) relink(t *Target) *Form {
	linked := f
	for i, id := range f.IDs {
		if t.view().columns[id] != nil || slices.Contains(f.Doomed, id) {
			continue
		}
		if to := t.view().named(linked.freeName(t, f.Table.Columns[i].Name)); to != 0 {
			changed := *linked
			changed.IDs, changed.cached = slices.Clone(linked.IDs), nil
			changed.IDs[i] = to
			linked = &changed
		}
	}
	return linked
}

func (f *Form) mayTake(id ColumnID) bool {
	return !slices.Contains(f.IDs, id) && !slices.Contains(f.Dropped, id)
}

// tidy forgets what no longer applies to the target.
func (f *Form) tidy(t *Target) *Form {
	f = f.relink(t)
	gone := func(id ColumnID) bool { return t.view().columns[id] == nil }
	if slices.ContainsFunc(f.Dropped, gone) {
		rest := *f
		rest.Dropped = slices.DeleteFunc(slices.Clone(f.Dropped), gone)
		f = &rest
	}
	return f.unwaive(func(facet Facet) bool { return !f.view().differs(t.view(), facet) })
}

// noteFills brings Filled up to date with the form's waivers.
func (f *Form) noteFills(t *Target) *Form {
	filled := map[ColumnID]string{}
	for _, facet := range f.Waived {
		if column := t.view().columns[facet.Column]; facet.Attr == Presence && column != nil && f.mayTake(facet.Column) {
			filled[facet.Column] = cmp.Or(f.Filled[facet.Column], fill(column))
		}
	}
	if maps.Equal(filled, f.Filled) {
		return f
	}
	noted := *f
	noted.Filled = filled
	return &noted
}

// WithDropped marks target columns that the shard lacks as ones that it has dropped.
func (f *Form) WithDropped(t *Target, names []string) *Form {
	marked := *f
	for _, name := range names {
		if id := t.view().named(name); id != 0 && marked.mayTake(id) {
			marked.Dropped = append(slices.Clone(marked.Dropped), id)
		}
	}
	return &marked
}
