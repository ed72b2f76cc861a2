package merge

import (
	"maps"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Stops lists the places at which shards might agree, earliest first. Each gives, for every shard,
// how many of its steps lead there. The last is the end of all that is known.
func Stops(shards []Outlook) [][]int {
	reached, ends := make([]map[string]int, len(shards)), make([]int, len(shards))
	var shapes []string
	for i, shard := range shards {
		reached[i], ends[i] = map[string]int{}, len(shard.Steps)
		for n, step := range shard.Steps {
			if key := shape(step.After); reached[i][key] == 0 {
				reached[i][key] = n + 1
				shapes = append(shapes, key)
			}
		}
		if shard.Form != nil && reached[i][shape(shard.Form.Table)] == 0 {
			reached[i][shape(shard.Form.Table)] = 0
		}
	}
	var stops [][]int
	for _, key := range slices.Compact(slices.Sorted(slices.Values(shapes))) {
		stop := slices.Clone(ends)
		for i, shard := range shards {
			if n, ok := reached[i][key]; ok {
				stop[i] = n
			} else if !shard.Ends {
				stop = nil
				break
			}
		}
		if stop != nil && !slices.Equal(stop, ends) {
			stops = append(stops, stop)
		}
	}
	slices.SortFunc(stops, slices.Compare)
	return append(stops, ends)
}

// shape is equal for tables whose columns, taken by name, hold the same values.
func shape(t *schema.Table) string {
	parts := []string{t.Collation}
	for _, column := range t.Columns {
		var part strings.Builder
		for _, attr := range columnAttrs {
			if !attr.soft() {
				part.WriteString(columnValue(&column, attr) + "\x00")
			}
		}
		parts = append(parts, part.String())
	}
	slices.Sort(parts)
	return strings.Join(parts, "\x01")
}

// Reworks names, in lower case, the columns that a step drops, renames or converts. A renamed one
// is listed under both its names.
func (s Step) Reworks(before *schema.Table) []string {
	var names []string
	for i, old := range before.Columns {
		at := slices.Index(s.Origin, i)
		if at < 0 {
			names = append(names, strings.ToLower(old.Name))
		} else if now := s.After.Columns[at]; !strings.EqualFold(old.Name, now.Name) || converts(old, now) {
			names = append(names, strings.ToLower(old.Name), strings.ToLower(now.Name))
		}
	}
	return names
}

// Adds names, in lower case, the columns that a step adds.
func (s Step) Adds() []string {
	var names []string
	for at, origin := range s.Origin {
		if origin == schema.NewColumn {
			names = append(names, strings.ToLower(s.After.Columns[at].Name))
		}
	}
	return names
}

func converts(from, to schema.Column) bool {
	return !from.Type.Equal(to.Type) || from.Collation != to.Collation
}

// journey is a shard's way from its present form through some of its steps.
type journey struct {
	Traveller
	// forms holds the present form, which is nil before the shard's creation, and then one for each step.
	forms []*Form
}

func (t *Trial) journey(shard Traveller) journey {
	if shard.Form != nil {
		return journey{shard, t.path(shard.Form, shard.Steps)}
	}
	return journey{shard, append([]*Form{nil}, t.path(t.Enter(shard.Steps[0].After).Form, shard.Steps[1:])...)}
}

func (j journey) end() *Form { return j.forms[len(j.Steps)] }

// lineage gives the position that a column of the last form has in each form, or NewColumn.
func (j journey) lineage(column int) []int {
	at := slices.Repeat([]int{schema.NewColumn}, len(j.forms))
	at[len(j.Steps)] = column
	for n := len(j.Steps); n > 0 && at[n] != schema.NewColumn && j.forms[n-1] != nil; n-- {
		at[n-1] = j.Steps[n-1].Origin[at[n]]
	}
	return at
}

// source returns the identity that a column of the last form has at present, or 0 if it is yet to come.
func (j journey) source(column int) ColumnID {
	if at := j.lineage(column)[0]; at != schema.NewColumn {
		return j.Form.IDs[at]
	}
	return 0
}

// used reports whether a column holds, or has held, values of the shard.
func (j journey) used(id ColumnID) bool { return j.Form != nil && !j.Form.mayTake(id) }

// arrive returns the last form with other identities for its columns.
func (j journey) arrive(ids []ColumnID, target *Target) *Form {
	end := j.end()
	renumber := func(facets []Facet) []Facet {
		facets = slices.Clone(facets)
		for i, facet := range facets {
			if at := slices.Index(end.IDs, facet.Column); at >= 0 {
				facets[i].Column = ids[at]
			}
		}
		return facets
	}
	form := &Form{Table: end.Table, IDs: ids, Lent: renumber(end.Lent), Filled: maps.Clone(end.Filled)}
	for _, id := range end.Doomed {
		if slices.Contains(ids, id) {
			form.Doomed = append(form.Doomed, id)
		}
	}
	for _, id := range slices.Sorted(slices.Values(target.IDs)) {
		if !slices.Contains(ids, id) && (j.used(id) || slices.Contains(end.Dropped, id)) {
			form.Dropped = append(form.Dropped, id)
		}
	}
	// A column that the shard now shares with the others is not one that it lacks on purpose.
	return form.waive(renumber(end.Waived)...).unwaive(func(f Facet) bool {
		return f.Attr == Presence && slices.Contains(ids, f.Column) && target.view().columns[f.Column] != nil
	})
}

// passage returns the forms between the first step and the last, with each column tied to the one
// that it ends as. The values of a column that ends nowhere are not written.
func (j journey) passage(end *Form, target *Target) []*Form {
	if len(j.Steps) < 2 {
		return nil
	}
	forms := make([]*Form, len(j.Steps)-1)
	for n := range forms {
		forms[n] = &Form{Table: j.Steps[n].After, IDs: make([]ColumnID, len(j.Steps[n].Origin))}
	}
	for column, id := range end.IDs {
		for n, at := range j.lineage(column)[1:len(j.Steps)] {
			if at != schema.NewColumn {
				forms[n].IDs[at] = id
			}
			if at != schema.NewColumn && slices.Contains(end.Doomed, id) {
				forms[n].Doomed = append(forms[n].Doomed, id)
			}
		}
	}
	for n, form := range forms {
		for at, id := range j.forms[n+1].IDs {
			switch {
			case form.IDs[at] != 0:
			case target.view().columns[id] != nil && j.used(id) && !slices.Contains(end.IDs, id):
				form.IDs[at] = id
			default:
				// No column of a target has a negative identity.
				form.IDs[at] = ColumnID(-1 - at)
				form.Doomed = append(form.Doomed, form.IDs[at])
			}
		}
	}
	return forms
}

// keeps reports whether the shard's rows have the upstream's values in a column of its last form,
// once that is the given column of a target which has gone straight from before to after.
func (j journey) keeps(column int, id ColumnID, before, after *Target) bool {
	old, now := before.view().columns[id], after.view().columns[id]
	if now == nil || now.Generated != "" {
		return true
	}
	var stages []schema.Column
	for n, at := range j.lineage(column) {
		if at != schema.NewColumn {
			stages = append(stages, j.forms[n].Table.Columns[at])
		}
	}
	source := j.source(column)
	stored := stages[0]
	for n := 1; n < len(stages); n++ {
		switch {
		case n == 1 && source != 0 && old != nil && !converts(stored, *old) && !converts(stages[1], *now):
			// The target converts the rows that it has in the same way.
			stored = stages[1]
		case source != 0 && !schema.Holds(stages[n], stored), !schema.Holds(stages[n], stages[n-1]) && !schema.Holds(stages[n-1], stages[n]):
			return false
		}
	}
	switch filled := fill(&stages[0]); {
	case source != 0:
		return source == id && old != nil
	case j.used(id):
		return false
	case j.Form == nil && len(stages) == len(j.Steps):
		return true
	case old == nil || j.Form == nil:
		return filled == fill(now)
	default:
		noted, ok := j.Form.Filled[id]
		return filled == fill(now) && filled == fill(old) && (!ok || filled == noted)
	}
}
