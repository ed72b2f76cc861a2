package merge

import (
	"slices"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Resolve returns the narrowest target that serves the steady forms and the moves together. If some
// facets admit no such value it lists them, and the target is not to be used.
func (t *Trial) Resolve(steady []*Form, moves ...Move) (*Target, []Facet) {
	r := resolver{retired: t.target.Retired, target: t.target.view(), draft: t.target.view().clone(), forms: slices.Clone(steady), moves: moves}
	views := []*view{r.target}
	for _, move := range moves {
		r.forms, r.contested = append(r.forms, move.Form), append(r.contested, move.doubtful...)
	}
	for _, form := range r.forms {
		views = append(views, form.view())
	}
	r.facet(Facet{Attr: TableCollation})
	r.facet(Facet{Attr: TableComment})
	for _, id := range columnsOf(views) {
		r.column(id)
	}
	r.order()
	r.facet(Facet{Attr: PrimaryKey})
	for _, key := range indexesOf(views) {
		r.facet(Facet{Attr: IndexPresence, Index: key})
		r.facet(Facet{Attr: IndexLabel, Index: key})
	}
	for _, id := range r.draft.clashes() {
		r.contested = append(r.contested, Facet{Attr: Name, Column: id})
	}
	if primary, ok := r.draft.indexes[primaryKey]; ok && !r.draft.supports(primary) {
		r.contested = append(r.contested, Facet{Attr: PrimaryKey})
	}
	slices.SortFunc(r.contested, Facet.compare)
	return r.draft.build(t.target, t.next), slices.Compact(r.contested)
}

// Unanimous lists the facets in which a move leaves the target while some form does not go along.
func (t *Trial) Unanimous(forms []*Form, move Move) []Facet {
	moved := move.Form.view()
	return slices.DeleteFunc(slices.Clone(move.changed), func(f Facet) bool {
		// An index on a column that the target lacks shares that column's fate.
		return !moved.differs(t.target.view(), f) || !t.target.view().supports(moved.indexes[f.Index]) ||
			!slices.ContainsFunc(forms, func(form *Form) bool { return form.view().differs(moved, f) })
	})
}

type resolver struct {
	target, draft *view
	forms         []*Form
	moves         []Move
	contested     []Facet
	// retired is Target.Retired: such a column is no operator's own.
	retired []ColumnID
}

// waives also holds for the attributes of a column whose addition was skipped.
func (r *resolver) waives(form *Form, f Facet) bool {
	return form.waives(f) ||
		f.Column != 0 && r.target.columns[f.Column] == nil && form.waives(Facet{Attr: Presence, Column: f.Column})
}

// facet settles one facet. A form that waives it stands for the target's value, unless the others
// have come round to its own.
func (r *resolver) facet(f Facet) {
	if !r.draft.has(f) {
		return
	}
	var waiving []*Form
	taken, ok := false, true
	for _, form := range r.forms {
		switch {
		case !form.view().has(f):
		case r.waives(form, f):
			waiving = append(waiving, form)
		case !taken:
			r.draft.take(f, form.view())
			taken = true
		default:
			ok = ok && r.draft.widen(f, form.view())
		}
	}
	if slices.ContainsFunc(waiving, func(form *Form) bool { return r.draft.differs(form.view(), f) }) {
		ok = ok && r.draft.widen(f, r.target)
	}
	if !ok {
		r.draft.take(f, r.target)
		if !f.Attr.soft() {
			r.contested = append(r.contested, f)
		}
	}
}

// column keeps a column while any shard has it, and then settles its attributes.
func (r *resolver) column(id ColumnID) {
	presence := Facet{Attr: Presence, Column: id}
	var asking *Form
	var held, dropped, lagging, excused bool
	for _, form := range r.forms {
		has := form.view().columns[id] != nil
		held = held || has
		switch {
		case form.waives(presence):
			excused = excused || !has
		case has && asking == nil:
			asking = form
		case has:
		case slices.Contains(form.Dropped, id):
			dropped = true
		default:
			lagging = true
		}
	}
	before := r.target.columns[id]
	switch {
	case before == nil && asking == nil:
		return
	case before == nil:
		r.draft.add(id, asking)
	case !held && (dropped || lagging):
		r.draft.remove(id)
		return
	}
	for _, attr := range columnAttrs {
		r.facet(Facet{Attr: attr, Column: id})
	}
	r.inherit(id)
	// The values of a shard that drops the column stay, and so does the room for them.
	if before != nil && held && slices.ContainsFunc(r.moves, func(m Move) bool {
		return m.before != nil && m.before.view().columns[id] != nil && m.Form.view().columns[id] == nil
	}) {
		r.draft.widen(Facet{Attr: Type, Column: id}, r.target)
	}
	after := r.draft.columns[id]
	if lagging && before != nil {
		r.awaitAddition(id)
	}
	switch {
	case lagging && !omittable(after):
		r.contested = append(r.contested, presence)
	case r.fillsDiffer(id):
		r.contested = append(r.contested, Facet{Attr: Default, Column: id})
	case !omittable(after) && (dropped || excused && before != nil && (omittable(before) || !held && slices.Contains(r.retired, id))):
		after.Nullable = true
	}
}

// inherit lets a column follow its table's character set, once the last shard that has it does.
func (r *resolver) inherit(id ColumnID) {
	at := slices.IndexFunc(r.moves, func(move Move) bool { return slices.Contains(move.inherits, id) })
	if at < 0 {
		return
	}
	last := r.moves[at].Form
	if !slices.ContainsFunc(r.forms, func(form *Form) bool {
		own := form.view().columns[id]
		return own != nil && schema.Charset(own.Collation) != schema.Charset(last.Table.Collation)
	}) {
		r.draft.inherit(id, last)
	}
}

// awaitAddition contests the changes to a column after which a shard that has yet to add it could no
// longer add it as it is now, or would fill in another value than its rows have on the target.
func (r *resolver) awaitAddition(id ColumnID) {
	for _, attr := range []Attr{Name, Type, Collation, Default, Generated} {
		f, after := Facet{Attr: attr, Column: id}, *r.draft.columns[id]
		if r.draft.differs(r.target, f) && (attr != Type || !widenColumnAttr(&after, r.target.columns[id], Type)) {
			r.contested = append(r.contested, f)
		}
	}
}

// fillsDiffer reports whether a shard adds the column with another value for its existing rows than
// those rows have, or will get, on the target.
func (r *resolver) fillsDiffer(id ColumnID) bool {
	given := r.target.columns[id]
	if given == nil {
		given = r.draft.columns[id]
	}
	return slices.ContainsFunc(r.moves, func(move Move) bool {
		if !slices.Contains(move.added, id) || fill(move.Form.view().columns[id]) == fill(given) {
			return move.refills(id) && !r.waives(move.Form, Facet{Attr: Default, Column: id})
		}
		if move.Form.view().columns[id].Default == given.Default {
			return !r.waives(move.Form, Facet{Attr: Nullable, Column: id})
		}
		return !r.waives(move.Form, Facet{Attr: Default, Column: id})
	})
}

// order follows the shards once they all have the same columns in the same order.
func (r *resolver) order() {
	f := Facet{Attr: ColumnOrder}
	if len(r.forms) == 0 || !slices.ContainsFunc(r.forms, func(form *Form) bool { return !form.waives(f) }) {
		return
	}
	first := r.forms[0]
	if !slices.ContainsFunc(r.forms, func(form *Form) bool { return !slices.Equal(form.IDs, first.IDs) }) {
		r.draft.take(f, first.view())
	}
}

// Reconcile makes the forms rest with a target that is given: it ends the waivers that have nothing
// left to cover, and grants those without which the forms would ask for another target.
func Reconcile(t *Target, forms []*Form) []*Form {
	forms = slices.Clone(forms)
	for i, form := range forms {
		forms[i] = form.tidy(t)
	}
	for granted := true; granted; {
		wanted, unsettled := NewTrial(t, forms).Resolve(forms)
		unsettled = append(unsettled, wanted.view().differences(t.view())...)
		granted = false
		for i, form := range forms {
			forms[i] = form.waive(form.causes(t, unsettled)...)
			granted = granted || forms[i] != form
		}
	}
	for i, form := range forms {
		forms[i] = form.noteFills(t)
	}
	return forms
}

// causes lists the form's differences from the target that bear on the given facets.
func (f *Form) causes(t *Target, facets []Facet) []Facet {
	var causes []Facet
	for _, facet := range facets {
		for _, cause := range []Facet{facet, {Attr: Presence, Column: facet.Column}} {
			if f.view().differs(t.view(), cause) {
				causes = append(causes, cause)
			}
		}
	}
	return causes
}
