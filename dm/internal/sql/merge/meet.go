package merge

import (
	"cmp"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Traveller is some shards of one form, with the steps that take them to a meeting.
type Traveller struct {
	Outlook
	// Weight is their say where shards disagree on which of the target's columns a name stands for.
	Weight int
}

// Meeting is a target for shards that have come to one schema by ways that cannot be followed step
// by step.
type Meeting struct {
	Target *Target
	// Arrivals has an entry for each traveller.
	Arrivals []Arrival
	// Disputed is set if the travellers' weights had a say, even in there being no meeting.
	Disputed bool
}

// Arrival is what a meeting makes of one traveller.
type Arrival struct {
	Form *Form
	// Passage holds the forms after each step but the last.
	Passage []*Form
	// Moved is set if a column that the shard has now is to be another of the target's.
	Moved bool
	// Diverged names the columns in which the shard's rows on the target may differ from the upstream's.
	Diverged []string
	// Undone names, in lower case, the columns whose values the shard has replaced or converted on
	// its way, or takes with it when it is dropped. The others may be about to go the same way.
	Undone []string
	// Swapped lists those of Undone that the shard has given to another column, whose own name is still in use.
	Swapped []string
}

// Meet takes shards that end with the same columns, and have each made every change that one of them
// makes on the way, to that end at once. There a name stands for one column, whatever the lock took
// it for until now. With everything set, the changes include those to indexes and comments.
//
// A shard that is dropped after its steps need not agree.
func (t *Trial) Meet(shards []Traveller, everything bool) (Meeting, bool) {
	journeys := make([]journey, len(shards))
	var staying []journey
	for i, shard := range shards {
		if journeys[i] = t.journey(shard); !shard.Ends {
			staying = append(staying, journeys[i])
		}
	}
	if len(staying) == 0 || slices.ContainsFunc(staying, func(j journey) bool { return !sameNames(j.end().Table, staying[0].end().Table) }) {
		return Meeting{}, false
	}
	named, disputed := t.elect(staying)
	meeting := Meeting{Arrivals: make([]Arrival, len(shards)), Disputed: disputed}
	start, aside := t.setAside(named, staying)
	ends := make([]*Form, len(staying))
	for i, j := range staying {
		ids := make([]ColumnID, len(j.end().IDs))
		for at, column := range j.end().Table.Columns {
			ids[at] = cmp.Or(named[strings.ToLower(column.Name)], j.end().IDs[at])
		}
		ends[i] = j.arrive(ids, t.target).waive(aside...)
	}
	for i, j := range staying {
		if !t.followed(j, ends[i], ends, everything) {
			return meeting, false
		}
	}
	target, contested := (&Trial{target: start, next: t.next}).Resolve(ends)
	if slices.ContainsFunc(contested, func(f Facet) bool { return f.Attr == Name }) {
		// A name that the target has kept under a waiver may be in the way of one that all now want.
		for i := range ends {
			ends[i] = ends[i].unwaive(func(f Facet) bool { return f.Attr == Name })
		}
		target, contested = (&Trial{target: start, next: t.next}).Resolve(ends)
	}
	if len(contested) > 0 {
		return meeting, false
	}
	draft := target.view().clone()
	for i, j := range journeys {
		arrival := &meeting.Arrivals[i]
		if j.Ends {
			arrival.Form = t.leave(j, target)
			draft.admit(arrival.Form)
		} else {
			arrival.Form, ends = ends[0], ends[1:]
		}
		arrival.Passage = j.passage(arrival.Form, target)
		for _, form := range arrival.Passage {
			draft.admit(form)
		}
	}
	meeting.Target = draft.build(t.target, t.next)
	for i, j := range journeys {
		meeting.Arrivals[i].assess(j, t.target, meeting.Target)
	}
	return meeting, true
}

func sameNames(a, b *schema.Table) bool {
	return len(a.Columns) == len(b.Columns) && !slices.ContainsFunc(a.Columns, func(c schema.Column) bool { return b.Column(c.Name) < 0 })
}

// elect gives each name the column that most shards keep its values in. A name is left out if every
// shard keeps it from the target on purpose.
func (t *Trial) elect(journeys []journey) (named map[string]ColumnID, disputed bool) {
	type claim struct {
		name string
		id   ColumnID
	}
	votes := map[claim]int{}
	var claims []claim
	var wanted []string
	for _, j := range journeys {
		for at, column := range j.end().Table.Columns {
			c := claim{strings.ToLower(column.Name), j.source(at)}
			if t.target.view().columns[c.id] != nil {
				claims, votes[c] = append(claims, c), votes[c]+j.Weight
			}
			if !j.end().waives(Facet{Attr: Presence, Column: j.end().IDs[at]}) {
				wanted = append(wanted, c.name)
			}
		}
	}
	slices.SortStableFunc(claims, func(a, b claim) int { return cmp.Or(votes[b]-votes[a], cmp.Compare(a.id, b.id)) })
	named, taken := map[string]ColumnID{}, map[ColumnID]bool{}
	for _, c := range claims {
		if named[c.name] == 0 && !taken[c.id] {
			named[c.name], taken[c.id] = c.id, true
		}
		disputed = disputed || named[c.name] != c.id
	}
	for _, name := range wanted {
		if named[name] != 0 {
			continue
		}
		id := t.target.view().named(name)
		if id == 0 || taken[id] || slices.ContainsFunc(journeys, func(j journey) bool { return j.used(id) }) {
			id = t.newID()
		}
		named[name], taken[id] = id, true
	}
	return named, disputed
}

// setAside keeps the columns that have lost their name to another, if they hold values of a shard
// that is gone and so cannot be read again. It returns the target with them renamed, and their waivers.
func (t *Trial) setAside(named map[string]ColumnID, journeys []journey) (*Target, []Facet) {
	draft := t.target.view().clone()
	var waivers []Facet
	for _, id := range t.target.Retired {
		column := draft.columns[id]
		if column == nil || named[strings.ToLower(column.Name)] == 0 || !t.outvoted(id, named, journeys) {
			continue
		}
		name := column.Name
		for draft.named(name) != 0 || named[strings.ToLower(name)] != 0 {
			name += "_2"
		}
		column.Name = name
		waivers = append(waivers, Facet{Attr: Presence, Column: id})
	}
	if len(waivers) == 0 {
		return t.target, nil
	}
	return draft.build(t.target, t.next), waivers
}

// outvoted reports whether no name is to stand for a column, although the shards have not dropped it.
func (t *Trial) outvoted(id ColumnID, named map[string]ColumnID, journeys []journey) bool {
	for _, elected := range named {
		if elected == id {
			return false
		}
	}
	return !slices.ContainsFunc(journeys, func(j journey) bool { return j.used(id) && !slices.Contains(j.end().IDs, id) })
}

// followed reports whether all forms have the values that a journey gives to the facets it changes,
// and to the columns that are new to the shard.
func (t *Trial) followed(j journey, end *Form, forms []*Form, everything bool) bool {
	start := t.target.view()
	if j.Form != nil {
		start = j.Form.view()
	}
	var changed []Facet
	if len(j.Steps) > 0 {
		changed = start.differences(end.view())
	}
	for at, id := range end.IDs {
		if j.source(at) != id && (j.Form != nil || start.columns[id] == nil) {
			changed = append(changed, facetsOfColumn(id)...)
		}
	}
	return !slices.ContainsFunc(changed, func(f Facet) bool {
		return (everything || !f.Attr.soft() && f.Attr != IndexPresence) && !end.waives(f) &&
			slices.ContainsFunc(forms, func(form *Form) bool { return !form.waives(f) && form.view().differs(end.view(), f) })
	})
}

// leave returns the last form of a shard that is about to be dropped. It asks nothing of the target,
// so the values of a column that the target lacks go with the shard.
func (t *Trial) leave(j journey, target *Target) *Form {
	end := j.end()
	ids := make([]ColumnID, len(end.IDs))
	for at := range ids {
		if id := j.source(at); target.view().columns[id] != nil {
			ids[at] = id
		}
	}
	var doomed []ColumnID
	for at, column := range end.Table.Columns {
		if ids[at] != 0 {
			continue
		}
		if ids[at] = target.view().named(column.Name); ids[at] == 0 || j.used(ids[at]) ||
			slices.Contains(ids[:at], ids[at]) || slices.Contains(ids[at+1:], ids[at]) {
			ids[at] = t.newID()
			doomed = append(doomed, ids[at])
		}
	}
	form := j.arrive(ids, target)
	form.Doomed = doomed
	return form
}

// admit makes room in a draft for the rows that a shard writes on its way.
func (v *view) admit(form *Form) {
	for id, column := range v.columns {
		own := form.view().columns[id]
		if own != nil {
			widenColumnAttr(column, own, Type)
		}
		v.allowNull(id, own)
	}
}

func (a *Arrival) assess(j journey, before, after *Target) {
	for at, id := range a.Form.IDs {
		name, source := a.Form.Table.Columns[at].Name, j.source(at)
		a.Moved = a.Moved || source != 0 && source != id
		kept, namesake := j.keeps(at, id, before, after), before.view().named(name)
		if !kept && !j.Ends {
			a.Diverged = append(a.Diverged, name)
		}
		roundTrip := !kept && j.used(id) || namesake != id && j.used(namesake)
		if len(j.Steps) > 0 && (roundTrip || j.Ends && slices.Contains(a.Form.Doomed, id)) {
			a.Undone = append(a.Undone, strings.ToLower(name))
			if old := before.view().columns[source]; old != nil && source != namesake && a.Form.Table.Column(old.Name) >= 0 {
				a.Swapped = append(a.Swapped, strings.ToLower(name))
			}
		}
	}
	if j.Ends {
		a.Form = a.Form.WaiveAll(after)
	}
}

// Stranded returns a form of a passage as one that the shard stays with, and whether values of its
// columns have been left out meanwhile.
func (f *Form) Stranded(t *Target) (*Form, *Target, bool) {
	trial := NewTrial(t, nil)
	form := &Form{Table: f.Table, IDs: slices.Clone(f.IDs)}
	for at, id := range form.IDs {
		if id < 0 {
			form.IDs[at] = trial.newID()
		}
	}
	return form.relink(t).WaiveAll(t), trial.Target(), len(f.Doomed) > 0
}
