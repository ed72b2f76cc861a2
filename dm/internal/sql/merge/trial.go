package merge

import (
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Step is one DDL of a shard.
type Step struct {
	schema.Alteration
	// Ignored is the outcome of just those clauses that must not reach the target.
	Ignored *schema.Alteration `json:"ignored,omitempty"`
	// Kept is the outcome of just the other clauses. It stands in where the ignored ones depend on them.
	Kept *schema.Alteration `json:"kept,omitempty"`
	// Session is what the statements that make the step on the target need.
	Session schema.Session `json:"session,omitzero"`
}

// WithTables returns the step with each of its outcomes passed through a change that keeps the columns.
func (s Step) WithTables(change func(*schema.Table) *schema.Table) Step {
	s.After = change(s.After)
	for _, part := range []**schema.Alteration{&s.Ignored, &s.Kept} {
		if *part != nil {
			*part = &schema.Alteration{After: change((*part).After), Origin: (*part).Origin}
		}
	}
	return s
}

// Move is a shard's form after a step that is yet to be judged.
type Move struct {
	Form *Form
	// changed lists the facets that the step asks the target to follow.
	changed []Facet
	// added lists the columns that the step filled in for the shard's existing rows.
	added []ColumnID
	// inherits lists the columns to which the step gave their table's character set, under a waiver on its collation.
	inherits []ColumnID
	// before is nil for a shard that has just been created.
	before *Form
	// entering is set for a shard that has just been created.
	entering bool
	// doubtful lists the columns that a new shard may have renamed from one of the target's.
	doubtful []Facet
}

// refills reports whether the move adds a column with another value than the shard's rows are noted to have.
func (m Move) refills(id ColumnID) bool {
	filled, noted := m.Form.Filled[id]
	return noted && slices.Contains(m.added, id) && filled != fill(m.Form.view().columns[id])
}

// Trial tries steps against a target. Shards that add a column of one name within a trial get the
// same identity for it.
type Trial struct {
	target *Target
	peers  []*Form
	next   ColumnID
	fresh  map[string]ColumnID
	// coming holds the names that held shards are about to give to the target's columns.
	coming map[string]ColumnID
}

// NewTrial starts a trial among the forms that the target serves now.
func NewTrial(target *Target, peers []*Form) *Trial {
	return &Trial{target: target, peers: peers, next: target.NextID, fresh: map[string]ColumnID{}, coming: map[string]ColumnID{}}
}

// Expect notes the names in a shard's held DDL. A shard that lacks one of those columns and adds it
// under such a name means the same column.
func (t *Trial) Expect(shard Outlook) {
	ids := shard.Form.IDs
	for _, step := range shard.Steps {
		after := make([]ColumnID, len(step.Origin))
		for i, origin := range step.Origin {
			if origin != schema.NewColumn && t.target.view().columns[ids[origin]] != nil {
				after[i] = ids[origin]
				t.coming[strings.ToLower(step.After.Columns[i].Name)] = after[i]
			}
		}
		ids = after
	}
}

// Target returns the target unchanged, but for the identities that the trial has used up.
func (t *Trial) Target() *Target { return t.target.spending(t.next) }

// identify finds the identity of a column that is new to a form.
func (t *Trial) identify(f *Form, name string) ColumnID {
	target := t.target.view()
	if id := target.named(name); id != 0 && f.mayTake(id) {
		return id
	}
	for _, peer := range t.peers {
		id := peer.view().named(name)
		if id != 0 && f.mayTake(id) && !slices.Contains(peer.Doomed, id) {
			return id
		}
	}
	lower := strings.ToLower(name)
	if id := t.coming[lower]; id != 0 && f.mayTake(id) {
		return id
	}
	if id := t.fresh[lower]; id == 0 || !f.mayTake(id) {
		t.fresh[lower] = t.newID()
	}
	return t.fresh[lower]
}

func (t *Trial) newID() ColumnID {
	t.next++
	return t.next - 1
}

// follow carries a form's identities through an alteration.
func (t *Trial) follow(f *Form, a schema.Alteration) (after *Form, added []ColumnID) {
	after = &Form{Table: a.After, IDs: make([]ColumnID, len(a.Origin)), Waived: f.Waived, Lent: f.Lent, Filled: f.Filled, Dropped: slices.Clone(f.Dropped)}
	for i, origin := range a.Origin {
		if origin != schema.NewColumn {
			after.IDs[i] = f.IDs[origin]
		}
	}
	for _, id := range f.IDs {
		if !slices.Contains(after.IDs, id) {
			after.Dropped = append(after.Dropped, id)
		} else if slices.Contains(f.Doomed, id) {
			after.Doomed = append(after.Doomed, id)
		}
	}
	slices.Sort(after.Dropped)
	for i, origin := range a.Origin {
		if origin == schema.NewColumn {
			after.IDs[i] = t.identify(after, a.After.Columns[i].Name)
			added = append(added, after.IDs[i])
		}
	}
	return after, added
}

func changes(before, after *Form, added []ColumnID) []Facet {
	changed := before.view().differences(after.view())
	for _, id := range added {
		changed = append(changed, facetsOfColumn(id)[1:]...)
	}
	return changed
}

// Advance takes a form through a step. Each facet that the step changes is a new question, so a
// waiver on it ends, unless it is one that the shard could not help.
func (t *Trial) Advance(f *Form, step Step) Move {
	after, added := t.follow(f, step.Alteration)
	changed := changes(f, after, added)
	target := t.target.view()
	after = after.unwaive(func(facet Facet) bool {
		if facet.Attr == Presence && slices.Contains(after.Dropped, facet.Column) && target.columns[facet.Column] != nil {
			// Adding the name again asks for the stale column to go. So does a rename, if only a
			// dropped shard has kept the column there.
			heir := after.view().named(target.columns[facet.Column].Name)
			return slices.Contains(added, heir) || heir != 0 && slices.Contains(t.target.Retired, facet.Column)
		}
		return slices.Contains(changed, facet) && !t.covers(after, facet)
	})
	recollated, ignored := slices.Contains(changed, Facet{Attr: TableCollation}), t.ignored(f, step, changed)
	var inherits []ColumnID
	for _, facet := range changed {
		// A new column's default is also what the shard's existing rows get, so no peer answers for it.
		// Nor for its name, which that peer may count on this shard to ask for.
		isNew := facet.Attr != Presence && facet.Attr != Default && facet.Attr != Name && slices.Contains(added, facet.Column)
		inherited := !recollated && t.inherited(after, facet)
		if inherited || isNew && (t.peerWaives(after, facet) || t.handMade(facet.Column) && t.covers(after, facet)) {
			after = after.waive(facet)
		}
		// Another collation alone is not worth asking for: every value still fits, and TiDB refuses it under an index.
		if inherited && !isNew && !slices.Contains(ignored, facet) && schema.Charset(f.view().value(facet)) != schema.Charset(after.Table.Collation) {
			inherits = append(inherits, facet.Column)
		}
	}
	after = after.waive(ignored...)
	return Move{Form: after, changed: slices.DeleteFunc(changed, after.waives), added: added, inherits: inherits, before: f}
}

// ignored lists the facets in which a step must not reach the target.
func (t *Trial) ignored(f *Form, step Step, changed []Facet) []Facet {
	var facets []Facet
	if step.Ignored != nil {
		ignored, added := t.follow(f, *step.Ignored)
		facets = changes(f, ignored, added)
	}
	if step.Kept != nil {
		kept, added := t.follow(f, *step.Kept)
		asked := changes(f, kept, added)
		facets = append(facets, slices.DeleteFunc(slices.Clone(changed), func(facet Facet) bool { return slices.Contains(asked, facet) })...)
	}
	return facets
}

// handMade reports whether no shard has the column, so that it is the operator's if the target has it.
func (t *Trial) handMade(id ColumnID) bool {
	return !slices.ContainsFunc(t.peers, func(peer *Form) bool { return peer.view().columns[id] != nil })
}

// covers reports whether the target's column is wider than the form's. Such a target was widened on
// purpose, and is not narrowed.
func (t *Trial) covers(f *Form, facet Facet) bool {
	if facet.Attr != Type || !f.view().differs(t.target.view(), facet) {
		return false
	}
	wide := t.target.view().columns[facet.Column].Type
	joined, ok := schema.JoinTypes(wide, f.view().columns[facet.Column].Type)
	return ok && joined.String() == wide.String()
}

// peerWaives reports whether the same difference is already accepted of another shard.
func (t *Trial) peerWaives(f *Form, facet Facet) bool {
	return slices.ContainsFunc(t.peers, func(peer *Form) bool {
		return peer.waives(facet) && !slices.Contains(peer.Lent, facet) && peer.view().has(facet) && !peer.view().differs(f.view(), facet)
	})
}

// inherited reports whether a column merely took its table's collation, while the shards' table
// collations differ on purpose.
func (t *Trial) inherited(f *Form, facet Facet) bool {
	if facet.Attr != Collation || f.view().value(facet) != f.Table.Collation {
		return false
	}
	return slices.ContainsFunc(append(slices.Clip(t.peers), f), func(peer *Form) bool {
		return peer.waives(Facet{Attr: TableCollation})
	})
}

// Enter relates a new, empty shard to the target.
func (t *Trial) Enter(table *schema.Table) Move {
	for _, peer := range t.peers {
		if peer.Table.Equal(table) && peer.Shareable() {
			return Move{Form: peer}
		}
	}
	target := t.target.view()
	f := &Form{Table: table, IDs: make([]ColumnID, len(table.Columns))}
	for i, column := range table.Columns {
		f.IDs[i] = target.named(column.Name)
	}
	var aliased []Facet
	for i, column := range table.Columns {
		if id := t.target.Former[strings.ToLower(column.Name)]; id != 0 && f.mayTake(id) {
			f.IDs[i] = id
			aliased = append(aliased, Facet{Attr: Name, Column: id})
		} else if f.IDs[i] == 0 {
			f.IDs[i] = t.identify(f, column.Name)
		}
	}
	for _, id := range target.order {
		if f.mayTake(id) && slices.ContainsFunc(t.peers, func(peer *Form) bool { return slices.Contains(peer.Dropped, id) }) {
			f.Dropped = append(f.Dropped, id)
		}
	}
	f = f.waive(aliased...)
	changed := f.view().differences(target)
	for _, facet := range changed {
		// With no shard to compare with, the target is taken to be as the operator wants it.
		if t.peerWaives(f, facet) || len(t.peers) == 0 && !t.outgrows(f, facet) {
			f = f.waive(facet)
		}
	}
	return Move{Form: f, changed: slices.DeleteFunc(changed, f.waives), entering: true, doubtful: t.lookalikes(f)}
}

// lookalikes lists a new shard's unknown columns if, where the others have a column that it lacks, it
// has one of that type. It may be ahead of a rename, and its values would then end in a second column.
func (t *Trial) lookalikes(f *Form) []Facet {
	renamed := slices.ContainsFunc(t.peers, func(peer *Form) bool {
		for at, id := range peer.IDs[:min(len(peer.IDs), len(f.IDs))] {
			_, alike := schema.JoinTypes(peer.Table.Columns[at].Type, f.Table.Columns[at].Type)
			if alike && f.mayTake(id) && !slices.ContainsFunc(t.peers, func(other *Form) bool { return other.mayTake(id) }) {
				return true
			}
		}
		return false
	})
	var unknown []Facet
	for _, id := range f.IDs {
		if facet := (Facet{Attr: Presence, Column: id}); renamed && t.target.view().columns[id] == nil && !f.waives(facet) {
			unknown = append(unknown, facet)
		}
	}
	return unknown
}

// outgrows reports whether the form's rows need more room in a facet, and the target can make it.
func (t *Trial) outgrows(f *Form, facet Facet) bool {
	own, target := f.view().columns[facet.Column], t.target.view()
	switch facet.Attr {
	case Presence:
		return own != nil
	case Type:
		joined, ok := schema.JoinTypes(own.Type, target.columns[facet.Column].Type)
		return ok && joined.Equal(own.Type)
	case Nullable:
		return own.Nullable && !slices.Contains(target.indexes[primaryKey].columns, facet.Column)
	default:
		return false
	}
}

// Adopt relates a shard that is already being replicated to the target, taking every difference as
// intended. Columns keep the identities that they have by name in the shard's earlier form, if any.
func (t *Trial) Adopt(table *schema.Table, earlier *Form) *Form {
	if earlier == nil {
		form := t.Enter(table).Form
		if slices.Contains(t.peers, form) {
			return form
		}
		return form.WaiveAll(t.target)
	}
	origin := make([]int, len(table.Columns))
	for i, column := range table.Columns {
		origin[i] = earlier.Table.Column(column.Name)
	}
	return t.mend(earlier, schema.Alteration{After: table, Origin: origin})
}

// Recall is Adopt for a shard whose values have been going to other columns than their namesakes, as
// Form.Columns gave them.
func (t *Trial) Recall(table *schema.Table, columns map[string]string) *Form {
	origin := make([]int, len(table.Columns))
	for i, column := range table.Columns {
		name, moved := columns[strings.ToLower(column.Name)]
		if !moved {
			name = column.Name
		}
		origin[i] = t.target.Table.Column(name)
	}
	return t.mend(t.Enter(t.target.Table).Form, schema.Alteration{After: table, Origin: origin})
}

// Retrace is Adopt for the table that a step with the given origins has turned into the later form.
func (t *Trial) Retrace(table *schema.Table, later *Form, origins []int) *Form {
	back := make([]int, len(table.Columns))
	for i := range back {
		back[i] = slices.Index(origins, i)
	}
	return t.mend(later, schema.Alteration{After: table, Origin: back})
}

func (t *Trial) mend(earlier *Form, a schema.Alteration) *Form {
	form, _ := t.follow(earlier, a)
	// What the earlier form had instead was a mistake, not data: a renamed column may take its place.
	form.Dropped = slices.Clone(earlier.Dropped)
	return form.WaiveAll(t.target)
}
