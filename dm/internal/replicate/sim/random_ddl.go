package sim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// chooseWords gives some histories few kinds of clause and few names, so that one column has a long story.
func (a *author) chooseWords() {
	a.kinds = []string{"add", "drop", "modify", "rename", "add", "modify", "swap", "collate", "index", "unindex", "move"}
	a.columns = []string{"c", "d", "a", "b"}
	if a.chance(4) {
		a.kinds, a.columns = []string{"add", "drop", pick(a, a.kinds...)}, a.columns[:pick(a, 1, 2, 4)]
	}
}

// clause draws a change of a table. The names are few, so that shards often meet on them.
func (a *author) clause(def *schema.Table) string {
	var own []string
	for _, column := range def.Columns {
		if slices.Contains(a.columns, column.Name) {
			own = append(own, column.Name)
		}
	}
	name := pick(a, a.columns...)
	definition := pick(a, "INT", "BIGINT", "VARCHAR(10)", "VARCHAR(20)", "TEXT", "VARCHAR(10) COLLATE utf8mb4_bin") +
		pick(a, "", "", "", " DEFAULT 1", " DEFAULT 2", " NOT NULL", " NOT NULL DEFAULT 1")
	kind := pick(a, a.kinds...)
	if len(own) == 0 || kind == "add" {
		return "ADD " + name + " " + definition + pick(a, "", "", " FIRST", " AFTER id")
	}
	switch column := pick(a, own...); kind {
	case "drop":
		return "DROP " + column
	case "modify":
		return "MODIFY " + column + " " + definition
	case "move":
		return "MODIFY " + def.Columns[def.Column(column)].Definition() + " FIRST"
	case "rename":
		return "RENAME COLUMN " + column + " TO " + name
	case "swap":
		if other := pick(a, own...); other != column {
			return fmt.Sprintf("RENAME COLUMN %s TO %s, RENAME COLUMN %[2]s TO %[1]s", column, other)
		}
		return "COMMENT 'changed'"
	case "collate":
		return "COLLATE " + pick(a, "utf8mb4_bin", "utf8mb4_general_ci", "utf8mb4_unicode_ci")
	case "index":
		return "ADD " + pick(a, "INDEX ", "UNIQUE ") + pick(a, "i", "j") + " (" + column + ")"
	default:
		return "DROP INDEX " + pick(a, "i", "j")
	}
}

// alteration draws the clauses of one statement.
func (a *author) alteration(def *schema.Table) string {
	first := a.clause(def)
	if a.chance(4) {
		// MySQL does not let one statement redefine a column twice.
		if second := a.clause(def); !strings.HasPrefix(first, "MODIFY") || !strings.HasPrefix(second, "MODIFY") {
			return first + ", " + second
		}
	}
	return first
}

func (a *author) alter() {
	if s, name, found := a.existing(); found {
		a.alterTable(s, name)
	}
}

func (a *author) alterTable(s *source, name schema.Name) {
	clause := a.alteration(s.tables[name].def)
	if len(a.clauses) > 0 && a.chance(2) {
		clause = a.clauses[max(a.IntN(len(a.clauses)), a.IntN(len(a.clauses)))]
	}
	if a.run(s, "ALTER TABLE %s %s", name, clause) && !slices.Contains(a.clauses, clause) {
		a.clauses = append(a.clauses, clause)
	}
}

func (a *author) createOrDrop() {
	s, name, found := a.existing()
	if !found {
		name = Merged
	}
	switch other := a.name(s, name); pick(a, "create", "create", "like", "like", "like", "drop", "drop", "drop two", "truncate", "truncate", "database") {
	case "create":
		a.run(s, "CREATE TABLE %s%s %s", pick(a, "", "", "IF NOT EXISTS "), other, a.table)
	case "like":
		a.run(s, "CREATE TABLE %s%s LIKE %s", pick(a, "", "", "IF NOT EXISTS "), other, name)
	case "drop":
		a.run(s, "DROP TABLE %s", name)
	case "drop two":
		if other != name {
			a.run(s, "DROP TABLE IF EXISTS %s, %s", other, name)
		}
	case "truncate":
		a.run(s, "TRUNCATE TABLE %s", name)
	default:
		if found && name.Schema != "both" && a.run(s, "DROP DATABASE `%s`", name.Schema) && a.chance(2) {
			a.run(s, "CREATE DATABASE `%s`", name.Schema)
		}
	}
}

func (a *author) rename() {
	s, name, found := a.existing()
	if !found || name.Schema == "both" {
		return
	}
	if other, third := a.name(s, name), a.name(s, name); s.tables[other] == nil {
		a.run(s, "RENAME TABLE %s TO %s", name, other)
	} else if a.chance(2) {
		a.run(s, "RENAME TABLE %s TO %s, %s TO %[1]s", name, third, other)
	} else {
		a.run(s, "RENAME TABLE %s TO %s, %s TO %[1]s, %[2]s TO %[3]s", name, third, other)
	}
}

// changeOnline takes a table's online schema change one step on, as one of the tools would.
func (a *author) changeOnline() {
	s, name, found := a.existing()
	for _, other := range s.names {
		if s.tables[other] != nil && s.tables[other].ghost != nil {
			name, found = a.w.original(other), true
		}
	}
	if !found || !a.w.replicates(name) {
		return
	}
	copied, old := schema.Name{Schema: name.Schema, Table: "_" + name.Table + "_gho"}, schema.Name{Schema: name.Schema, Table: "_" + name.Table + "_del"}
	switch ghost := s.tables[copied]; {
	case ghost == nil:
		if a.run(s, "CREATE TABLE %s LIKE %s", copied, name) {
			a.alterTable(s, copied)
		}
	case a.chance(5):
		a.alterTable(s, copied)
	case s.tables[name] != nil && a.chance(4):
		if !a.run(s, "RENAME TABLE %s TO %s", name, old) {
			a.run(s, "DROP TABLE %s", name)
		}
	case !a.chance(6) && (a.run(s, "RENAME TABLE %s TO %s, %s TO %[1]s", name, old, copied) || a.run(s, "RENAME TABLE %s TO %s", copied, name)):
		a.run(s, "DROP TABLE IF EXISTS %s", old)
	default:
		a.run(s, "DROP TABLE %s", copied)
	}
}
