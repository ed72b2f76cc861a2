package sim

import (
	"errors"
	"slices"
	"strconv"

	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// source is an upstream server. Its first binlog file is "bin", and each event takes one offset.
type source struct {
	w  *World
	id string
	server
	// names lists the tables that it has ever had, in order, and last holds the latest of each name.
	names []schema.Name
	last  map[schema.Name]*table

	binlog []*event
	// end is the boundary after the last event. The files before kept are purged.
	end  binlog.Location
	kept uint32
	// changes lists the row changes of replicated tables, in order.
	changes []*change
	byRows  map[*binlog.Rows]*event
}

// event is a binlog event with what the models know of it.
type event struct {
	binlog.Event
	// parts is a statement's, and before holds the tables as they were until then.
	parts  []ddl.Statement
	before map[schema.Name]*table
	// def is the first table that it names, as it was until then. slots and life are that table's in a row event.
	def     *schema.Table
	slots   []*slot
	life    *table
	changes []*change
}

func (e *event) position() string { return e.Txn.File + ":" + strconv.FormatUint(e.Start, 10) }

// alters reports whether the event is an ALTER of a table.
func (e *event) alters(name schema.Name) bool {
	return e != nil && len(e.parts) == 1 && e.parts[0].Kind == ddl.AlterTable && e.parts[0].Table == name
}

// tables lists those that the event names.
func (e *event) tables() []schema.Name {
	if e.Rows != nil {
		return []schema.Name{e.Rows.Table}
	}
	var names []schema.Name
	for _, part := range e.parts {
		switch part.Kind {
		case ddl.DropDatabase:
			names = append(names, slices.DeleteFunc(sortedNames(e.before), func(name schema.Name) bool { return name.Schema != part.Table.Schema })...)
		case ddl.RenameTable:
			names = append(names, part.Table, part.To)
		case ddl.CreateDatabase:
		default:
			names = append(names, part.Table)
		}
	}
	return names
}

// change is one row's change.
type change struct {
	row.Change
	event *event
	at    binlog.Point
	id    int
	// applied is set once the target has it, and skipped once an operator has passed it over.
	applied, skipped bool
}

func (c *change) due() bool { return !c.applied && !c.skipped }

// ghost is what an online schema change has done to its copy, which gets the rows at the swap.
type ghost struct {
	of          *table
	base        *schema.Table
	alterations []schema.Alteration
	abandoned   bool
}

func newSource(w *World, id string) *source {
	return &source{
		w: w, id: id, server: newServer(), last: map[schema.Name]*table{},
		end: binlog.NewLocation(0, "bin", 1, ""), byRows: map[*binlog.Rows]*event{},
	}
}

func (s *source) shard(name schema.Name) optimism.Shard {
	return optimism.Shard{Source: s.id, Name: name}
}

func (s *source) notice(name schema.Name) {
	if at, known := slices.BinarySearchFunc(s.names, name, schema.Name.Compare); !known {
		s.names = slices.Insert(s.names, at, name)
	}
	if t := s.tables[name]; t != nil {
		s.last[name] = t
	}
}

// commit logs a transaction.
func (s *source) commit(events ...*event) {
	txn := s.end
	for i, e := range events {
		e.Point, e.Txn, e.Start, e.End, e.Time = txn.Point(), txn, s.end.Offset, s.end.Offset+1, uint32(s.w.now.Unix())
		e.Point.Event = uint32(i + 1)
		s.end.Offset++
		for j, c := range e.changes {
			c.event, c.at = e, e.Point
			c.at.Row = uint32(j)
		}
		if e.Rows == nil || s.w.replicates(e.Rows.Table) {
			s.binlog, s.changes, s.byRows[e.Rows] = append(s.binlog, e), append(s.changes, e.changes...), e
		}
	}
	s.boundary(txn)
}

func (s *source) boundary(before binlog.Location) {
	next := s.end
	s.binlog = append(s.binlog, &event{Event: binlog.Event{Point: next.Point(), Txn: before, Next: &next}})
	s.w.audit.version++
}

func (s *source) rotate() {
	before := s.end
	s.end = binlog.NewLocation(0, "bin."+strconv.Itoa(int(before.Point().File)+1), 1, "")
	s.boundary(before)
}

// index returns the first event that a stream gives which is opened at a location.
func (s *source) index(from binlog.Location) int {
	point := from.Point()
	if at := slices.IndexFunc(s.binlog, func(e *event) bool { return point.Before(e.Point) }); at >= 0 {
		return at
	}
	return len(s.binlog)
}

func (s *source) eventAt(position string) *event {
	if at := slices.IndexFunc(s.binlog, func(e *event) bool { return e.Next == nil && e.position() == position }); at >= 0 {
		return s.binlog[at]
	}
	return nil
}

// execute runs and logs a statement. A database needs no CREATE of its own.
func (s *source) execute(sql string, parts []ddl.Statement) error {
	e := &event{parts: parts, before: s.tables}
	e.Query = &binlog.Query{SQL: sql, ServerCollation: Defaults.Collation, UTF8MB4Collation: Defaults.UTF8MB4}
	e.def = s.definition(parts[0].Table)
	had := map[schema.Name][]*record{}
	for _, name := range e.tables() {
		if s.databases[name.Schema] = true; s.tables[name] != nil {
			had[name] = s.tables[name].rows
		}
	}
	err := s.run(parts)
	for _, part := range parts {
		if err == nil {
			err = s.followGhost(part)
		}
	}
	if err != nil {
		s.tables = e.before
		return err
	}
	for _, name := range e.tables() {
		s.notice(name)
	}
	s.w.auditStatement(s, e, had)
	s.commit(e)
	return nil
}

// followGhost makes a table that has a shadow's name a copy, and at the swap gives it the rows.
func (s *source) followGhost(st ddl.Statement) error {
	original, shadow := s.w.rules.Shadow(st.Table)
	switch t := s.tables[st.Table]; {
	case !shadow:
		// A tool gives up when the table takes another name than that of its trash.
		for _, other := range s.tables {
			if other.ghost != nil && st.Kind == ddl.RenameTable && s.w.original(st.To) == st.To && other.ghost.of == s.last[st.Table] {
				other.ghost.abandoned = true
			}
		}
	case st.Kind == ddl.CreateTable && t.ghost == nil:
		if !t.def.Equal(s.definition(original)) {
			return errors.New("a copy starts like its table")
		}
		t.ghost = &ghost{of: s.tables[original], base: t.def}
	case st.Kind == ddl.RenameTable:
		return s.swapIn(st.To, original)
	}
	return nil
}

// swapIn keeps the original's identity, so that its columns can be followed through the change.
func (s *source) swapIn(name, original schema.Name) error {
	copied := s.tables[name]
	if name != original || copied.ghost == nil || copied.ghost.abandoned || copied.ghost.of != s.last[name] || !copied.ghost.of.def.Equal(copied.ghost.base) {
		return errors.New("the table has changed since its copy was made")
	}
	life := copied.ghost.of
	trial := life.clone()
	for _, alteration := range copied.ghost.alterations {
		if err := trial.alter(alteration); err != nil {
			return err
		}
	}
	for other, t := range s.tables {
		if t == life && s.w.original(other) == other {
			return errors.New("the table lives on under another name")
		} else if t == life {
			s.tables[other] = newTable(life.def)
		}
	}
	*life, s.tables[name] = trial, life
	return nil
}

// recall says how a table was at a place. As with a real source, its definition is known only if no
// statement has named it since.
func (s *source) recall(name schema.Name, at checkpoint.Cursor) flow.Found {
	for _, e := range s.binlog {
		last := e.Point
		if last.Row = uint32(max(len(e.parts), 1) - 1); e.Query != nil && !last.Before(at.Next) && slices.Contains(e.tables(), name) {
			return flow.Found{Exists: e.before[name] != nil, Absent: e.before[name] == nil}
		}
	}
	return flow.Found{Table: s.definition(name), Exists: s.tables[name] != nil, Absent: s.tables[name] == nil}
}
