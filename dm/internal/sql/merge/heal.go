package merge

import (
	"slices"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Outlook is a shard's present form and the DDL that is known to follow.
type Outlook struct {
	Form  *Form
	Steps []Step
	// Ends is set when the shard is dropped after the steps.
	Ends bool
}

// Heal looks past a shard's first step, which is stopped by the given facets. If what follows makes
// it harmless to leave the target as it is in those facets, Heal returns the step with them waived.
// The later steps are not decided here: each is judged when the shard's rows have reached it.
//
// A facet is harmless when no value is lost on the way and the shard later returns to what the
// target has or can serve, or reaches what every other shard is heading for, or is dropped. With
// exact set, only a return to the target's very value counts.
func (t *Trial) Heal(shard Outlook, stopped []Facet, others []Outlook, exact bool) (Move, bool) {
	move := t.Advance(shard.Form, shard.Steps[0])
	h := healer{Trial: t, start: shard.Form, path: t.path(move.Form, shard.Steps[1:]), ends: shard.Ends, exact: exact}
	for _, other := range others {
		path := t.path(other.Form, other.Steps)
		h.steady = append(h.steady, other.Form)
		if !other.Ends {
			h.tips = append(h.tips, path[len(path)-1])
		}
	}
	var waived []Facet
	var doomed []ColumnID
	for _, f := range move.changed {
		if !f.among(stopped) {
			continue
		}
		switch {
		case slices.Contains(move.added, f.Column):
			if !h.dropsColumn(f.Column) {
				return Move{}, false
			}
			doomed = append(doomed, f.Column)
		case !slices.Contains(stopped, f) && (f.Attr.soft() || f.Attr == Type || f.Attr == Nullable):
			// The target can follow this part at once, and the rows may need it to.
		case h.harmless(f):
			waived = append(waived, f)
		default:
			return Move{}, false
		}
	}
	if len(waived)+len(doomed) == 0 {
		return Move{}, false
	}
	healed := *move.Form.waive(waived...)
	healed.Lent = slices.Concat(healed.Lent, slices.DeleteFunc(waived, func(f Facet) bool { return f.Attr != Type && f.Attr != Collation }))
	move.Form = &healed
	for _, id := range slices.Compact(slices.Sorted(slices.Values(doomed))) {
		move.Form = t.doom(move.Form, id)
	}
	move.added = slices.DeleteFunc(move.added, func(id ColumnID) bool { return slices.Contains(doomed, id) })
	move.changed = slices.DeleteFunc(move.changed, move.Form.waives)
	return move, true
}

// Wants reports whether a shard, at some point of its known steps, has every column that one target
// has and another lacks.
func (o Outlook) Wants(before, after *Target) bool {
	for at, id := range after.IDs {
		name := after.Table.Columns[at].Name
		if before.view().columns[id] == nil && !slices.ContainsFunc(o.Steps, func(step Step) bool { return step.After.Column(name) >= 0 }) {
			return false
		}
	}
	return true
}

// Retracts reports whether a shard's first step gives the next target a value that its later steps take
// back, and that none of the other shards has or is heading for. More room for rows does not count.
func (t *Trial) Retracts(shard Outlook, move Move, next *Target, others []Outlook) bool {
	path := t.path(move.Form, shard.Steps[1:])
	before, after, tip := t.target.view(), next.view(), path[len(path)-1].view()
	return slices.ContainsFunc(move.changed, func(f Facet) bool {
		given := after.has(f) && !after.differs(move.Form.view(), f) && (!before.has(f) || before.differs(after, f))
		if !given || !tip.differs(after, f) || !slices.Contains([]Attr{TableCollation, Name, Collation, Default, Generated}, f.Attr) {
			return false
		}
		return len(others) > 0 && !slices.ContainsFunc(others, func(other Outlook) bool {
			return slices.ContainsFunc(t.path(other.Form, other.Steps), func(form *Form) bool {
				return form.view().has(f) && !form.view().differs(after, f)
			})
		})
	})
}

// path lists a form and those that its steps lead to.
func (t *Trial) path(form *Form, steps []Step) []*Form {
	path := []*Form{form}
	for _, step := range steps {
		path = append(path, t.Advance(path[len(path)-1], step).Form)
	}
	return path
}

// doom gives a column an identity of its own, which never reaches the target.
func (t *Trial) doom(f *Form, id ColumnID) *Form {
	own := t.newID()
	doomed := *f
	doomed.IDs, doomed.cached = slices.Clone(f.IDs), nil
	doomed.IDs[slices.Index(f.IDs, id)] = own
	doomed.Doomed = append(slices.Clone(f.Doomed), own)
	return doomed.waive(Facet{Attr: Presence, Column: own})
}

type healer struct {
	*Trial
	start        *Form
	path         []*Form
	steady, tips []*Form
	ends, exact  bool
}

func (h *healer) dropsColumn(id ColumnID) bool {
	return slices.ContainsFunc(h.path, func(form *Form) bool { return form.view().columns[id] == nil })
}

func (h *healer) harmless(f Facet) bool {
	if f.Attr == Generated || f.Attr == Presence {
		return false
	}
	for i, form := range h.path {
		if i > 0 && h.returned(form, f) {
			return true
		}
		if !h.lossless(form, f) {
			return false
		}
		if !h.exact && h.agreed(form, f) {
			return true
		}
	}
	return h.ends
}

func (h *healer) returned(form *Form, f Facet) bool {
	if !form.view().differs(h.target.view(), f) {
		return true
	}
	if h.exact {
		return false
	}
	_, contested := h.Resolve(h.steady, Move{Form: form})
	return !f.among(contested)
}

// lossless reports whether the column, as this form has it, still holds every value that it had.
func (h *healer) lossless(form *Form, f Facet) bool {
	if f.Attr != Type && f.Attr != Collation {
		return true
	}
	return schema.Holds(*form.view().columns[f.Column], *h.start.view().columns[f.Column])
}

// agreed reports whether every other shard ends up with this form's value. One of them must do so
// without a waiver, or none would ever ask the target to follow.
func (h *healer) agreed(form *Form, f Facet) bool {
	asked := slices.ContainsFunc(h.tips, func(tip *Form) bool { return !tip.waives(f) })
	return asked && !slices.ContainsFunc(h.tips, func(tip *Form) bool {
		return !tip.view().has(f) || tip.view().differs(form.view(), f)
	})
}
