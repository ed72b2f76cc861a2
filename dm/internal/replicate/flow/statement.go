package flow

import (
	"cmp"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// statement is the part of a binlog statement that concerns one table or database.
type statement struct {
	ddl.Statement
	place
	occasion *occasion
}

func (st statement) stop() stop {
	if st.occasion.Query == nil {
		return stop{place: st.place, text: st.repair.SQL}
	}
	return stop{place: st.place, text: []string{st.occasion.Query.SQL}}
}

// failed reports whether the source logged the statement although it ended in an error, so that
// it may have done any part of its work. What the operator has put in its place did not fail.
func (st statement) failed() bool {
	return st.occasion.Query != nil && st.occasion.Query.ErrorCode != 0 && !st.repair.Replaces()
}

// parse reads a statement as its own session would, with the operator's repair of it.
func parse(query *binlog.Query, repair checkpoint.Repair) ([]ddl.Statement, error) {
	original, err := ddl.Parse(query.SQL, query.Session())
	if err != nil && !repair.Replaces() {
		return nil, err
	}
	added, err := parseRepair(repair.SQL, query.MariaDB)
	if err != nil {
		return nil, err
	}
	from := min(int(repair.From), len(original))
	if repair.Replaces() {
		return slices.Concat(original[:from], added), nil
	}
	return slices.Concat(original[:from], added, original[from:]), nil
}

func parseRepair(texts []string, mariaDB bool) ([]ddl.Statement, error) {
	var statements []ddl.Statement
	for _, text := range texts {
		some, err := ddl.Parse(text, ddl.Session{MariaDB: mariaDB})
		if err != nil {
			return nil, err
		}
		for _, one := range some {
			if one.Kind == ddl.Other || one.Kind == ddl.View || one.Table.Schema == "" {
				return nil, dmerr.BadRequest.New("%q is not table or database DDL that names its database", text).
					Fix("Write it with the upstream's names, as in ALTER TABLE db.table ….")
			}
		}
		statements = append(statements, some...)
	}
	return statements, nil
}

// Fold returns a name as the upstream stores it, which is how row events give it.
func (s *Settings) Fold(name schema.Name) schema.Name {
	if !s.SourceFolds {
		return name
	}
	return schema.Name{Schema: strings.ToLower(name.Schema), Table: strings.ToLower(name.Table)}
}

// route is for the names within a statement. One that no rule can route stays, for the target to judge.
func (s *Settings) route(name schema.Name) schema.Name {
	if routed, err := s.Rules.Route(s.Fold(name)); err == nil {
		return routed
	}
	return name
}

// sameOnTarget reports whether the target takes two names for one.
func (s *Settings) sameOnTarget(a, b schema.Name) bool {
	return a == b || s.TargetFolds && strings.EqualFold(a.Table, b.Table) && strings.EqualFold(a.Schema, b.Schema)
}

// filtered reports whether a whole statement is kept from the target.
func (s *Settings) filtered(name schema.Name, st statement) bool {
	text, err := st.SQL(nil, nil)
	if err != nil {
		text = st.occasion.Query.SQL
	}
	return st.skipped() || s.Rules.Ignores(name, st.Events(), text, st.Typed())
}

// strict returns the defaults to write out in a statement for the target, or nil to leave them implied.
func (s *Settings) strict(d schema.Defaults) *schema.Defaults {
	if s.Subtask.CollationCompatible == "strict" {
		return &d
	}
	return nil
}

// defaults returns what a statement leaves to its session and its table's database.
func (f *Flow) defaults(table schema.Name, st statement) (schema.Defaults, error) {
	source, server := &f.saver.source, ""
	d := schema.Defaults{MariaDB: f.MariaDB}
	if query := st.occasion.Query; query != nil {
		d, server = query.Defaults(), query.ServerCollation
	}
	former := slices.IndexFunc(source.Former, func(c checkpoint.FormerCollation) bool {
		return c.Database == table.Schema && st.cursor.Next.Before(c.Until)
	})
	if d.Collation = source.Databases[table.Schema]; former >= 0 {
		d.Collation = source.Former[former].Collation
	}
	if d.Collation != "" {
		return d, nil
	}
	after := st.cursor
	after.Next.Row++
	found, err := f.facts.look(Look{Subject: SourceCollation, Name: table, At: after})
	if d.Collation = cmp.Or(found.Collation, server); found.Exists && former < 0 {
		source.Databases[table.Schema] = found.Collation
	}
	return d, err
}
