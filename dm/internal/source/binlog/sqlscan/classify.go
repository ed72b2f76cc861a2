// Package sqlscan tells the statements that write rows from those that do not, and finds their
// tables. It goes by keywords alone, so it works on syntax that the SQL parser lacks.
package sqlscan

import (
	"slices"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/syntax"
)

// Verb is what a statement does.
type Verb uint8

// The verbs.
const (
	// Other is any statement not listed below.
	Other Verb = iota
	// Definition is a CREATE, ALTER, DROP, RENAME or TRUNCATE that adds no rows.
	Definition
	// CreateSelect is a CREATE TABLE that also fills the table.
	CreateSelect
	// Insert includes REPLACE and LOAD DATA.
	Insert
	Update
	Delete
	// Routine is a statement that writes through a stored function, or whose tables are not found.
	Routine
)

// Statement is the outcome of Classify.
type Statement struct {
	Verb Verb
	// Tables may list more than are written: all that an UPDATE or DELETE joins, and their aliases.
	Tables []schema.Name
}

// Classify looks at a statement, given its session's default database and sql_mode.
func Classify(sql, database string, mode uint64) Statement {
	s := newScanner(sql, mode)
	if s.Is("SET") { // MariaDB's SET STATEMENT variable = value FOR statement
		if s.next(); !s.Is("STATEMENT") {
			return Statement{}
		}
		s.seek("FOR")
	}
	first := s.Token
	s.next()
	switch {
	case first.Is("INSERT", "REPLACE"):
		s.skip("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "IGNORE", "INTO")
		return Statement{Insert, s.appendName(nil, database)}
	case first.Is("LOAD"):
		s.seek("TABLE")
		return Statement{Insert, s.appendName(nil, database)}
	case first.Is("UPDATE"):
		s.skip("LOW_PRIORITY", "IGNORE")
		return Statement{Update, s.references(database, "SET")}
	case first.Is("DELETE"):
		s.skip("LOW_PRIORITY", "QUICK", "IGNORE", "FROM")
		return Statement{Delete, s.references(database, "WHERE", "ORDER", "LIMIT", "RETURNING")}
	case first.Is("SELECT", "DO", "CALL", "WITH"):
		return Statement{Verb: Routine}
	case first.Is("CREATE"):
		if s.skip("OR", "REPLACE"); s.Is("TABLE") {
			s.skip("TABLE", "IF", "NOT", "EXISTS")
			if tables := s.appendName(nil, database); s.seek("SELECT") {
				return Statement{CreateSelect, tables}
			}
		}
		return Statement{Verb: Definition}
	case first.Is("ALTER", "DROP", "RENAME", "TRUNCATE"):
		return Statement{Verb: Definition}
	}
	return Statement{}
}

// LastName returns the identifier that ends a statement that the server wrote.
func LastName(sql string) (name string) {
	for s := newScanner(sql, syntax.ANSIQuotes); !s.ended; s.next() {
		name = s.Value
	}
	return name
}

// seek moves past the next occurrence of a keyword, and reports whether there is one.
func (s *scanner) seek(keyword string) bool {
	for qualified := false; !s.ended; s.next() {
		if s.Is(keyword) && !qualified {
			s.next()
			return true
		}
		qualified = s.Is(".")
	}
	return false
}

func (s *scanner) appendName(names []schema.Name, database string) []schema.Name {
	if !s.isName() {
		return names
	}
	name := schema.Name{Schema: database, Table: s.Value}
	if s.next(); s.Is(".") {
		if s.next(); s.isName() {
			name = schema.Name{Schema: name.Table, Table: s.Value}
			s.next()
		}
	}
	if slices.Contains(names, name) {
		return names
	}
	return append(names, name)
}

// references collects every name that stands where a table can, up to one of some keywords.
func (s *scanner) references(database string, until ...string) []schema.Name {
	var names []schema.Name
	for expected, depth := true, 0; !s.ended && (depth > 0 || !s.Is(until...)); {
		if expected && s.isName() {
			names, expected = s.appendName(names, database), false
			continue
		}
		switch {
		case s.Is("("):
			depth++
		case s.Is(")"):
			depth--
		case s.Is("."): // what follows is a name, even if it is spelled like a keyword
			s.next()
		default:
			expected = s.Is(",", "JOIN", "STRAIGHT_JOIN", "FROM", "USING")
		}
		s.next()
	}
	return names
}
