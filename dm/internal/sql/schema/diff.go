package schema

import (
	"slices"
	"strings"
)

// Statement is one ALTER TABLE.
type Statement struct {
	SQL string
	// Renames lists the columns that the statement renames: from, to.
	Renames [][2]string
	// Session has the zone and the laxness that the statement is to run in.
	Session Session `json:",omitzero"`
	// OnTiDB, if it is set, holds statements with the same effect, for a TiDB that would refuse SQL.
	OnTiDB []string `json:",omitempty"`
}

// differ writes statements while it keeps a model of the table that they have made so far.
type differ struct {
	name       Name
	before     *Table
	want       Alteration
	session    Session
	statements []Statement

	// columns and indexes are those of the table so far.
	columns []liveColumn
	indexes []liveIndex
	// missing holds the wanted indexes that are still to be added.
	missing []Index
}

// liveColumn is a column with its position in the wanted table, or doomed.
type liveColumn struct {
	Column
	goal int
}

const doomed = -1

// Diff returns the statements that turn the table name from before into a.After and keep the
// values of every surviving column. Each changes the table's definition, and has one clause
// unless MySQL needs two together.
func Diff(name Name, before *Table, a Alteration) []Statement { return Session{}.Diff(name, before, a) }

// Diff is like the function Diff, for an alteration whose Effect has this session.
func (s Session) Diff(name Name, before *Table, a Alteration) []Statement {
	d := &differ{name: name, before: before, want: a, session: s}
	for i, c := range before.Columns {
		d.columns = append(d.columns, liveColumn{Column: c, goal: slices.Index(a.Origin, i)})
	}
	d.doomGeneratedColumns()
	d.matchIndexes()

	if before.Collation != a.After.Collation {
		d.emit(CollationSQL(a.After.Collation))
	}
	d.releaseAutoIncrement()
	d.dropIndexes()
	d.dropColumns()
	d.renameColumns()
	d.keepIndexes()
	d.defineColumns()
	d.addIndexes()
	d.dropColumns()
	if before.Comment != a.After.Comment {
		d.emit("COMMENT = " + Literal(a.After.Comment))
	}
	return d.statements
}

func (d *differ) emit(clauses ...string) {
	d.statements = append(d.statements, Statement{SQL: d.sql(strings.Join(clauses, ", "))})
}

func (d *differ) sql(clauses string) string { return "ALTER TABLE " + d.name.String() + " " + clauses }

// position returns where the column with this goal is now, or -1.
func (d *differ) position(goal int) int {
	return slices.IndexFunc(d.columns, func(c liveColumn) bool { return c.goal == goal })
}

// fate returns what a column of before becomes. It is meant for planning, before any statement.
func (d *differ) fate(name string) (old, wanted Column, survives bool) {
	at := d.before.Column(name)
	if at < 0 || d.columns[at].goal == doomed {
		return Column{}, Column{}, false
	}
	return d.before.Columns[at], d.want.After.Columns[d.columns[at].goal], true
}

// disturbs reports whether an expression uses a column that goes, or changes its name or type.
// The servers refuse such a change while the expression exists.
func (d *differ) disturbs(expr string) bool {
	return slices.ContainsFunc(columnsIn(expr), func(name string) bool {
		old, wanted, survives := d.fate(name)
		return !survives || old.Name != wanted.Name || !old.Type.Equal(wanted.Type) || old.Collation != wanted.Collation
	})
}

// doomGeneratedColumns has those generated columns made anew that cannot be changed in place. TiDB
// cannot add a stored one, so that is done only where MySQL too would refuse anything else.
func (d *differ) doomGeneratedColumns() {
	vanishes := func(name string) bool {
		old, wanted, survives := d.fate(name)
		return !survives || old.Name != wanted.Name
	}
	for i, c := range d.before.Columns {
		_, wanted, survives := d.fate(c.Name)
		if !survives || c.Generated == "" || wanted.Generated == "" {
			continue
		}
		changes := c.Generated != wanted.Generated || !c.Type.Equal(wanted.Type) || c.Collation != wanted.Collation
		if c.Stored != wanted.Stored || c.virtual() && (changes || d.disturbs(c.Generated)) || slices.ContainsFunc(columnsIn(c.Generated), vanishes) {
			d.columns[i].goal = doomed
		}
	}
}

// dropColumns drops generated columns before those they use. A table needs a column that is not
// generated, so the last such may have to stay until the new ones are there.
func (d *differ) dropColumns() {
	for _, generated := range []bool{true, false} {
		for i := len(d.columns) - 1; i >= 0; i-- {
			c := d.columns[i]
			if c.goal != doomed || generated != (c.Generated != "") {
				continue
			}
			if others := slices.Delete(slices.Clone(d.columns), i, i+1); slices.ContainsFunc(others, liveColumn.ordinary) {
				d.emit("DROP COLUMN " + Quote(c.Name))
				d.columns = others
			}
		}
	}
}

func (c liveColumn) ordinary() bool { return c.Generated == "" }

func (d *differ) renameColumns() {
	var have, want []string
	for _, c := range d.columns {
		name := c.Name
		if c.goal != doomed {
			name = d.want.After.Columns[c.goal].Name
		} else if d.want.After.Column(name) >= 0 {
			name = freeName("_dm_dropped", func(n string) bool { return d.before.Column(n) >= 0 || d.want.After.Column(n) >= 0 })
		}
		have, want = append(have, c.Name), append(want, name)
	}
	renameAll(have, want, func(i int, from, to string) {
		d.emit("RENAME COLUMN " + Quote(from) + " TO " + Quote(to))
		d.statements[len(d.statements)-1].Renames = [][2]string{{from, to}}
		d.columns[i].Name = to
	})
}

// renameAll leads from one list of names to another by renames that never take a name in use. A cycle
// goes through a temporary name, and so does a change of case alone, which TiDB would ignore.
func renameAll(have, want []string, rename func(i int, from, to string)) {
	among := func(names []string, name string) bool {
		return slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(n, name) })
	}
	for !slices.Equal(have, want) {
		next, to := -1, ""
		for i := range have {
			if have[i] != want[i] && !among(have, want[i]) {
				next, to = i, want[i]
				break
			}
			if have[i] != want[i] && among(want, have[i]) {
				next = i
			}
		}
		if next < 0 {
			return // want repeats a name, which no table does
		}
		if to == "" {
			to = freeName("_dm_renaming", func(n string) bool { return among(have, n) || among(want, n) })
		}
		rename(next, have[next], to)
		have[next] = to
	}
}
