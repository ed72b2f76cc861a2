package sim

import (
	"fmt"
	"maps"
	"slices"

	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/apply"
)

// rowAudit is what is remembered about rows and their values.
type rowAudit struct {
	// tags counts the writes of made-up values.
	tags   int
	owners map[int]*table
	// excused holds the rows of which an operator has passed a change over.
	excused map[int]bool
	// left holds the rows that a table has left behind in a shared target.
	left map[leftRow]*source
	// vacated holds the targets that an online schema change may have kept.
	vacated map[schema.Name]bool
	// unfollowable holds the statements whose effect the binlog does not hold.
	unfollowable map[*event]bool
	// brought holds the rows that only a copy takes to a target, which a table may leave before that.
	brought map[leftRow]bool

	// home is the target's column that an upstream column's values have gone to.
	home map[*slot]*slot
	// tenant is the upstream column whose values a table has put in a target's column.
	tenant map[tenancy]*slot
	// misplaced says how a table's values have come into a wrong column, until it is copied again.
	misplaced map[*table]string
}

type leftRow struct {
	target schema.Name
	id     int
}

type tenancy struct {
	life   *table
	column *slot
}

func newRowAudit() rowAudit {
	return rowAudit{
		owners: map[int]*table{}, excused: map[int]bool{}, left: map[leftRow]*source{}, brought: map[leftRow]bool{}, vacated: map[schema.Name]bool{},
		unfollowable: map[*event]bool{}, home: map[*slot]*slot{}, tenant: map[tenancy]*slot{}, misplaced: map[*table]string{},
	}
}

// auditStatement notes what an upstream statement lets the target do. had holds the rows before it.
func (w *World) auditStatement(s *source, e *event, had map[schema.Name][]*record) {
	for _, name := range e.tables() {
		target, r := w.route(name), w.realmOf(name)
		if name != w.original(name) {
			w.audit.vacated[w.route(w.original(name))] = true
		}
		if now := s.tables[name]; r.shared && w.replicates(name) && (now != e.before[name] || now != nil && len(now.rows) == 0) {
			r.departed = r.departed || e.before[name] != nil
			for _, record := range had[name] {
				w.audit.left[leftRow{target, record.id}] = s
			}
		}
	}
	for _, part := range e.parts {
		r := w.realmOf(part.Table)
		// Without a lock, what one shard does to a shared target is at the others' expense.
		if !w.inLocks() && r.shared && (part.Kind == ddl.AlterTable || part.Kind == ddl.CreateTable && part.Like == nil) {
			r.intervened, r.stale = true, true
		}
		if len(w.ignore) > 0 && w.rules.Ignores(part.Table, nil, e.Query.SQL) {
			r.intervened = true
		}
		if part.Like != nil && !w.replicates(*part.Like) || part.Kind == ddl.RenameTable && w.replicates(part.To) &&
			w.original(part.Table) != part.To && (!w.replicates(part.Table) || w.realmOf(part.To).shared && w.realmOf(part.To) != r) {
			w.audit.unfollowable[e] = true
		}
		if part.Kind == ddl.RenameTable && w.route(part.Table) != w.route(part.To) {
			for _, name := range e.tables() {
				for _, record := range had[name] {
					if w.route(name) != w.route(part.To) {
						w.audit.brought[leftRow{w.route(part.To), record.id}] = true
					}
				}
			}
		}
		if part.Kind == ddl.RenameTable && w.original(part.Table) == part.Table && w.replicates(part.To) && !w.replicates(part.Table) {
			w.auditLapse(s, w.route(part.To))
		}
		// The target may still have what went by a name outside the task before.
		if part.Kind == ddl.RenameTable && part.To.Schema == "out" {
			w.audit.unfollowable[e] = true
		}
	}
}

func (w *World) auditLapse(s *source, target schema.Name) {
	w.audit.lapses[s], w.realm(target).lapsed = true, true
}

func (w *World) auditDelete(name schema.Name, up *table, id int) {
	if up.find(id) == nil {
		delete(w.audit.left, leftRow{w.route(name), id})
	}
}

// auditWrite checks that a row's changes keep their order, and that values land in the right column:
// always the same one, and no other's.
func (w *World) auditWrite(s *source, plan apply.Table, c *change, routes []*slot) {
	a, e, to := &w.audit, c.event, w.target.tables[plan.Target]
	a.version++
	if at := slices.IndexFunc(s.changes, func(other *change) bool { return other.id == c.id && other.due() }); at >= 0 &&
		s.changes[at].at.Before(c.at) && w.route(s.changes[at].event.Rows.Table) == plan.Target && !w.realm(plan.Target).spoilt && !a.lapses[s] {
		w.violate(rowsOnce, "row %d is changed at %s before its change at %s", c.id, e.position(), s.changes[at].event.position())
	}
	if c.After == nil || w.realm(plan.Target).stale {
		return
	}
	for i, from := range e.slots {
		column := routes[i]
		if destination(plan.Columns, e.def.Columns[i].Name) == "" && slices.Contains(e.life.slots, from) {
			a.misplaced[e.life] = fmt.Sprintf("values of its column %s are discarded, though it is never dropped", from.born)
		}
		if column == nil {
			continue
		}
		if home := a.home[from]; home != nil && home != column && slices.Contains(to.slots, home) {
			a.misplaced[e.life] = fmt.Sprintf("values of its column %s went to %s, and then to %s", from.born, home.born, column.born)
		}
		if other := a.tenant[tenancy{e.life, column}]; other != nil && other != from {
			a.misplaced[e.life] = fmt.Sprintf("the target's column %s holds values of its %s and of its %s", column.born, other.born, from.born)
		}
		a.home[from], a.tenant[tenancy{e.life, column}] = column, from
	}
}

// auditCopy notes that a table's rows have been written anew.
func (w *World) auditCopy(up *table) {
	delete(w.audit.misplaced, up)
	maps.DeleteFunc(w.audit.tenant, func(t tenancy, _ *slot) bool { return t.life == up })
	for _, from := range up.slots {
		delete(w.audit.home, from)
	}
	w.audit.version++
}

// auditExact checks that the target holds a source's rows and no more of them.
func (w *World) auditExact(s *source) {
	matched, live, excepted := map[*record]bool{}, map[schema.Name]bool{}, map[schema.Name]bool{}
	for _, name := range s.names {
		if up := s.tables[name]; up != nil && w.replicates(name) {
			if live[w.route(name)] = true; w.comparable(up.def, w.realmOf(name)) {
				w.auditTable(s, name, matched)
			} else {
				excepted[w.route(name)] = true
			}
		}
	}
	for _, name := range sortedNames(w.target.tables) {
		t, r := w.target.tables[name], w.realm(name)
		if !w.replicates(name) || !w.comparable(t.def, r) || excepted[name] || !live[name] && w.audit.vacated[name] {
			continue
		}
		if !r.shared && !live[name] && s.last[name] != nil {
			w.violate(syncedTrue, "the target still has %s", name)
		}
		for _, record := range t.rows {
			if record.from == s && !matched[record] && !w.audit.excused[record.id] && w.audit.left[leftRow{name, record.id}] == nil &&
				!(r.lapsed && r.departed) {
				w.violate(syncedTrue, "%s has the extra row %s", name, t.show(record))
			}
		}
	}
	for left, from := range w.audit.left {
		if t := w.target.tables[left.target]; from == s && !w.realm(left.target).spoilt && !w.realm(left.target).lapsed && !w.audit.excused[left.id] && !w.audit.brought[left] &&
			(t == nil || t.find(left.id) == nil) {
			w.violate(rowsOnce, "a row that its shard left in %s is gone", left.target)
		}
	}
}

// comparable is false if the operator has accepted that rows differ. Without a key, a row that differs is not found again.
func (w *World) comparable(def *schema.Table, r *realm) bool {
	return !r.spoilt && (keyed(def) || !r.intervened)
}

func (w *World) auditTable(s *source, name schema.Name, matched map[*record]bool) {
	shard, up, to, r := s.shard(name), s.tables[name], w.target.tables[w.route(name)], w.realmOf(name)
	if to == nil {
		w.violate(syncedTrue, "%s has no target", shard)
		return
	}
	if how := w.audit.misplaced[up]; how != "" && !r.stale {
		w.violate(rowsOnce, "%s is not diverged, and %s", shard, how)
	}
	var columns map[string]string
	byValue := !r.intervened
	if l := w.master.locks[w.route(name)]; l != nil {
		// Between a plan's statements the columns have neither their old names nor their new ones.
		columns, byValue = l.Columns(shard), byValue && l.Plan() == nil
	}
	if why := shortfall(to.def, up.def, columns); why != "" && byValue && !r.refused && !r.departed {
		w.violate(syncedTrue, "the target does not serve %s: %s", shard, why)
	}
	same := func(a, b *record) bool {
		for i, from := range up.slots {
			ours, given := a.cells[from]
			if theirs, has := b.cells[to.slot(destination(columns, up.def.Columns[i].Name))]; byValue && (given != has || ours != theirs) {
				return false
			}
		}
		return true
	}
	for _, own := range up.rows {
		at := slices.IndexFunc(to.rows, func(other *record) bool { return other.id == own.id && !matched[other] && same(own, other) })
		switch near := to.find(own.id); {
		case at >= 0:
			matched[to.rows[at]] = true
		case w.audit.excused[own.id]:
		case near == nil:
			w.violate(syncedTrue, "the target lacks %s's row %s", shard, up.show(own))
		default:
			w.violate(syncedTrue, "%s has the row %s, and the target %s", shard, up.show(own), to.show(near))
		}
	}
}

// shortfall says why a target may refuse a row of a shard, or is empty.
func shortfall(target, def *schema.Table, columns map[string]string) string {
	own := map[string]string{}
	for _, column := range def.Columns {
		name := destination(columns, column.Name)
		at := target.Column(name)
		if name != "" && (at < 0 || !schema.Holds(target.Columns[at], column) || column.Nullable && !target.Columns[at].Nullable) {
			return "it does not hold " + column.Definition()
		}
		own[name] = column.Name
	}
	for _, column := range target.Columns {
		if own[column.Name] == "" && !column.Nullable && column.Default == "" {
			return "it demands a value for " + column.Definition()
		}
	}
	for _, key := range target.Keys() {
		if !slices.ContainsFunc(def.Keys(), func(ix schema.Index) bool {
			return slices.EqualFunc(ix.Parts, key.Parts, func(p, q schema.IndexPart) bool { return p.Column == own[q.Column] })
		}) {
			return "it enforces " + key.Definition()
		}
	}
	return ""
}
