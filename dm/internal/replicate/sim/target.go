package sim

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/apply"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

var (
	errRefused = errors.New("unsupported")
	errJammed  = errors.New("the target refuses the row")
)

// target is the target database, with the task's meta tables.
type target struct {
	w *World
	server
	ledgers map[*source]*ledger
	journal map[string]*entry
	// refuse makes it refuse the statements that contain it, and jam the rows whose id it divides.
	refuse string
	jam    int
}

// ledger is one source's checkpoint and marks.
type ledger struct {
	source []byte
	shards map[schema.Name][]byte
	marks  map[schema.Name][]binlog.Point
	// revoked is set from a master's fencing until the next claim.
	revoked bool
}

// entry is a row of the journal.
type entry struct {
	statements []string
	ran        int
}

func newTarget(w *World) *target {
	return &target{w: w, server: newServer(), ledgers: map[*source]*ledger{}, journal: map[string]*entry{}}
}

func encode(value any) []byte { return must(json.Marshal(value)) }

func decode[T any](encoded []byte) *T {
	value := new(T)
	return must(value, json.Unmarshal(encoded, value))
}

func (l *ledger) save(c checkpoint.Changes) {
	if l.source, l.marks = encode(c.Source), map[schema.Name][]binlog.Point{}; c.Clear {
		l.shards = map[schema.Name][]byte{}
	}
	for name, shard := range c.Shards {
		if delete(l.shards, name); shard != nil {
			l.shards[name] = encode(shard)
		}
	}
}

// claim returns the stored state, with the marks of the rows applied since.
func (l *ledger) claim() *checkpoint.State {
	state := &checkpoint.State{Source: *decode[checkpoint.Source](l.source), Shards: map[schema.Name]*checkpoint.Shard{}}
	for name, encoded := range l.shards {
		state.Shards[name] = decode[checkpoint.Shard](encoded)
	}
	for name, points := range l.marks {
		if state.Shards[name] == nil {
			state.Shards[name] = &checkpoint.Shard{}
		}
		state.Shards[name].Applied = checkpoint.Union(state.Shards[name].Applied, points)
	}
	l.revoked = false
	return state
}

// execute runs one statement of a worker or of the master.
func (t *target) execute(sql string, about schema.Name) error {
	err := errRefused
	if t.refuse == "" || !strings.Contains(sql, t.refuse) {
		err = t.run(must(parse(sql)))
	}
	if err == nil {
		t.w.logf("target: %s", oneLine(brief(sql)))
		t.w.audit.executed = append(t.w.audit.executed, sql)
		t.w.audit.version++
		return nil
	}
	t.w.logf("target refuses: %s: %v", oneLine(brief(sql)), err)
	if errors.Is(err, errRefused) || errors.As(err, new(*misfit)) {
		t.w.realm(about).refused = true
	}
	return err
}

// advance runs the next statement of a journal entry, whose first statements win over later ones. It
// reports whether the entry is through, and how many of its statements have run.
func (t *target) advance(id string, statements []string, about schema.Name) (through bool, ran int, refused error) {
	e := t.journal[id]
	if e == nil {
		if len(statements) == 0 {
			return true, 0, nil
		}
		if t.w.audit.forgotten[id] {
			t.w.violate(ddlOnce, "%s runs a second time", statements[0])
		}
		e = &entry{statements: statements}
		t.journal[id] = e
	}
	if e.ran == len(e.statements) {
		return true, e.ran, nil
	}
	if refused = t.execute(e.statements[e.ran], about); refused == nil {
		e.ran++
	} else if e.ran == 0 {
		delete(t.journal, id)
	}
	return refused != nil, e.ran, refused
}

func (t *target) forget(id string) {
	if e := t.journal[id]; e != nil && e.ran == len(e.statements) {
		t.w.audit.forgotten[id] = true
	}
	delete(t.journal, id)
}

func (t *target) look(asker *source, look flow.Look) flow.Found {
	switch name := look.Name; look.Subject {
	case flow.TargetTable:
		return flow.Found{Table: t.definition(name)}
	case flow.TargetRows:
		return flow.Found{Exists: t.tables[name] != nil && len(t.tables[name].rows) > 0}
	case flow.TargetDatabase:
		names := slices.DeleteFunc(sortedNames(t.tables), func(table schema.Name) bool { return table.Schema != name.Schema })
		return flow.Found{Exists: t.databases[name.Schema], Names: names}
	case flow.TargetShared:
		for s, l := range t.ledgers {
			for _, encoded := range l.shards {
				if s != asker && decode[checkpoint.Shard](encoded).Target == name {
					return flow.Found{Exists: true}
				}
			}
		}
	default:
	}
	return flow.Found{}
}

// zeroInDate marks the one kind of invalid date that the model knows.
const zeroInDate = "-00"

func (t *target) probe(probe flow.Probe) flow.Probed {
	table := t.tables[probe.Target]
	return flow.Probed{Target: probe.Target, Found: table == nil || slices.ContainsFunc(table.rows, func(r *record) bool {
		return slices.ContainsFunc(table.def.DateColumns(), func(name string) bool { return strings.Contains(r.cells[table.slot(name)], zeroInDate) })
	})}
}

// destination names the target's column for one of a shard's, or is empty for values not written.
func destination(columns map[string]string, name string) string {
	if to, excepted := columns[strings.ToLower(name)]; excepted {
		return to
	}
	return name
}

// routes returns, for each of a shard's columns, the target's that is written. As in package apply,
// that is worked out from the target as the plan knows it, which may be out of date.
func (t *table) routes(plan apply.Table, after row.Row) ([]*slot, error) {
	claimed := map[string]bool{}
	for from, to := range plan.Columns {
		claimed[strings.ToLower(to)] = claimed[strings.ToLower(to)] || plan.Source.Column(from) >= 0
	}
	routes := make([]*slot, len(plan.Source.Columns))
	for i, column := range plan.Source.Columns {
		name := destination(plan.Columns, column.Name)
		_, excepted := plan.Columns[strings.ToLower(column.Name)]
		at := plan.Actual.Column(name)
		switch {
		case name == "":
		case at < 0 || !excepted && claimed[strings.ToLower(name)]:
			if after != nil && (after[i].Kind != row.Null || column.Default != "") {
				return nil, &misfit{column: name, missing: true}
			}
		case after != nil && after[i].Kind != row.Null && !fits(plan.Actual.Columns[at].Type, after[i].Text):
			return nil, &misfit{column: name}
		case t.slot(name) == nil && after != nil:
			return nil, &misfit{column: name, missing: true}
		default:
			routes[i] = t.slot(name)
		}
	}
	return routes, nil
}

// write applies one row change. Like the real writer, it takes a row that it cannot find for no error.
func (t *target) write(s *source, plan apply.Table, c *change, safe bool) error {
	to := t.tables[plan.Target]
	switch {
	case t.jam > 0 && c.id%t.jam == 0:
		t.w.realm(plan.Target).refused = true
		return errJammed
	case to == nil || plan.Actual == nil:
		return errors.New("the target has no such table")
	}
	routes, err := to.routes(plan, c.After)
	if err != nil {
		return err
	}
	old := to.match(c, routes, keyed(plan.Source))
	if safe && keyed(plan.Source) {
		old = to.find(c.id)
	}
	switch {
	case c.Before == nil && old == nil && keyed(to.def) && to.find(c.id) != nil:
		return errors.New("duplicate key")
	case c.After == nil:
		to.remove(old)
	case c.Before == nil || old != nil || keyed(plan.Source):
		next, err := to.edited(old, valuesOf(c.After, routes))
		if err != nil {
			return err
		}
		if old == nil {
			old = &record{id: c.id, from: s}
			to.rows = append(to.rows, old)
		}
		old.cells = next
	}
	t.w.auditWrite(s, plan, c, routes)
	return nil
}

func valuesOf(image row.Row, routes []*slot) map[*slot]*string {
	values := map[*slot]*string{}
	for i, column := range routes {
		if values[column] = nil; image[i].Kind != row.Null {
			values[column] = &image[i].Text
		}
	}
	return values
}

// match finds the row that a change is about: by its key, or else by all its values.
func (t *table) match(c *change, routes []*slot, byKey bool) *record {
	if c.Before == nil {
		return nil
	}
rows:
	for _, r := range t.rows {
		for i, column := range routes {
			if value, given := r.cells[column]; !byKey && column != nil && (given != (c.Before[i].Kind != row.Null) || value != c.Before[i].Text) {
				continue rows
			}
		}
		if r.id == c.id {
			return r
		}
	}
	return nil
}
