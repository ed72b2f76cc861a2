package merge

import (
	"fmt"
	"slices"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Skip returns the form with which a move is made without the target following it.
func (t *Trial) Skip(move Move) *Form {
	form := *move.Form
	// A column added again while the target still has the old one goes back into that one.
	form.Dropped = slices.DeleteFunc(slices.Clone(form.Dropped), func(id ColumnID) bool { return t.readded(move, id) })
	return form.waive(move.changed...).relink(t.target).waiveColumns(t.target, move.added, move.Form)
}

// waiveColumns waives whatever differs in the given columns of an earlier form, as linked now.
func (f *Form) waiveColumns(t *Target, ids []ColumnID, earlier *Form) *Form {
	for _, id := range ids {
		f = f.waive(f.causes(t, facetsOfColumn(f.IDs[slices.Index(earlier.IDs, id)]))...)
	}
	return f
}

// readded reports whether the move adds a column under the name of one that it dropped earlier and
// that the target still has.
func (t *Trial) readded(move Move, id ColumnID) bool {
	stale := t.target.view().columns[id]
	return stale != nil && slices.Contains(move.Form.Dropped, id) && slices.Contains(move.added, move.Form.view().named(stale.Name))
}

// Stale names the columns that would show the shard's old values if the move were skipped.
func (t *Trial) Stale(move Move) []string {
	var names []string
	for _, id := range move.Form.Dropped {
		if t.readded(move, id) {
			names = append(names, t.target.view().columns[id].Name)
		}
	}
	return names
}

// Unfilled names the columns that a move adds with another value for the shard's existing rows than
// those rows have on the target.
func (t *Trial) Unfilled(move Move) []string {
	var names []string
	for _, id := range move.added {
		if given := t.target.view().columns[id]; given != nil && (fill(given) != fill(move.Form.view().columns[id]) || move.refills(id)) {
			names = append(names, given.Name)
		}
	}
	return names
}

// Force returns the target that follows a move whatever the other shards need.
func (t *Trial) Force(move Move) (*Target, error) {
	draft, moved := t.target.view().clone(), move.Form.view()
	for _, id := range move.Form.Dropped {
		if t.readded(move, id) || !move.entering && slices.Contains(move.changed, Facet{Attr: Presence, Column: id}) {
			draft.remove(id)
		}
	}
	for _, f := range move.changed {
		if f.Attr == Presence && moved.columns[f.Column] != nil && draft.columns[f.Column] == nil {
			draft.add(f.Column, move.Form)
		}
		draft.take(f, moved)
	}
	for _, id := range move.inherits {
		draft.inherit(id, move.Form)
	}
	if clashes := draft.clashes(); len(clashes) > 0 {
		return nil, fmt.Errorf("the target already has another column named %s", schema.Quote(draft.columns[clashes[0]].Name))
	}
	return draft.build(t.target, t.next), nil
}

// Contradicts reports whether two moves give one facet different new values.
func (m Move) Contradicts(other Move) bool {
	return slices.ContainsFunc(m.changed, func(f Facet) bool {
		return !f.Attr.soft() && slices.Contains(other.changed, f) && !m.Form.view().clone().widen(f, other.Form.view())
	})
}

// Forestalls reports whether a move, in taking the target from before to after, gives it a value that
// another move contradicts.
func (m Move) Forestalls(other Move, before, after *Target) bool {
	m.changed = slices.DeleteFunc(slices.Clone(m.changed), func(f Facet) bool {
		return before.view().has(f) == after.view().has(f) && !before.view().differs(after.view(), f)
	})
	return m.Contradicts(other)
}

// Agrees reports whether two moves ask the same of the target.
func (m Move) Agrees(other Move) bool {
	asks := func(a, b Move) bool {
		return !slices.ContainsFunc(a.changed, func(f Facet) bool { return a.Form.view().differs(b.Form.view(), f) })
	}
	return asks(m, other) && asks(other, m)
}

// Lacks reports whether a form has yet to follow a move in one of the given facets.
func (f *Form) Lacks(move Move, facets []Facet) bool {
	return slices.ContainsFunc(facets, func(facet Facet) bool {
		presence := Facet{Attr: Presence, Column: facet.Column}
		return f.view().differs(move.Form.view(), facet) || f.view().differs(move.Form.view(), presence)
	})
}

// Redefines reports whether another shard has already taken the target another way: by adding the
// same column with another definition, or by changing the same facet.
func (t *Trial) Redefines(move Move, contested []Facet) bool {
	return slices.ContainsFunc(contested, func(f Facet) bool {
		if slices.Contains(move.added, f.Column) {
			return t.target.view().columns[f.Column] != nil && move.Form.view().differs(t.target.view(), f)
		}
		return move.before != nil && slices.Contains(move.changed, f) && !move.before.waives(f) &&
			move.before.view().differs(t.target.view(), f) && move.Form.view().differs(t.target.view(), f)
	})
}

// Touches reports whether the move changes one of the facets, or another facet of its column.
func (m Move) Touches(facets []Facet) bool {
	return slices.ContainsFunc(m.changed, func(f Facet) bool { return f.among(facets) })
}
