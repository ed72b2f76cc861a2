package recall

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// story is what has happened to a table since the place in question, and how it has ended.
type story struct {
	name    schema.Name
	entries []entry
	live    definition
}

func (s story) judge(target func() (*schema.Table, error)) (Finding, error) {
	var f Finding
	if f.Exists, f.Absent = s.presence(); f.Absent {
		return f, nil
	}
	s.entries = slices.DeleteFunc(s.entries, func(e entry) bool {
		return e.Kind == ddl.TruncateTable || e.Kind == ddl.CreateTable && e.IfExists
	})
	if len(s.entries) == 0 {
		f.Table, f.Doubt = s.live.table, s.live.unreadable
		return f, nil
	}
	table, err := target()
	if dbconn.Transient(err) {
		return f, err
	}
	if err == nil {
		err = s.contradicts(table)
	}
	if err != nil {
		f.Doubt = dmerr.SchemaMismatch.Wrap(err, "%s has been changed upstream since this position, and its target does not show how it was here", s.name).
			Fix("Give its CREATE TABLE as of this position with `dmctl binlog-schema update -s <source> <task> <database> <table> <file>`.")
		return f, nil
	}
	f.Table = table
	return f, nil
}

// presence goes by the first statement, which can have run only if the table did, or did not, exist.
func (s story) presence() (exists, absent bool) {
	if len(s.entries) == 0 {
		exists = s.live != definition{}
		return exists, !exists
	}
	switch first := s.entries[0]; {
	case first.query.ErrorCode != 0, first.IfExists, first.Kind == ddl.DropDatabase, first.Kind == ddl.Other:
		// A table that failed to be dropped twice, and still exists, has existed all along.
		made := slices.ContainsFunc(s.entries, func(e entry) bool { return e.arrives || e.Kind == ddl.CreateTable || e.Kind == ddl.Other })
		return !made && s.live != definition{}, false
	case first.arrives, first.Kind == ddl.CreateTable:
		return false, true
	default:
		return true, false
	}
}

// contradicts says why the table cannot have been as given, if anything does.
func (s story) contradicts(table *schema.Table) error {
	if table == nil {
		return errors.New("the target has no such table")
	}
	followed := true
	for _, e := range s.entries {
		if followed = e.Kind == ddl.AlterTable && e.query.ErrorCode == 0; !followed {
			break
		}
		defaults := e.query.Defaults()
		defaults.Collation = table.Collation
		altered, err := e.Alter(table, defaults)
		if err != nil {
			return fmt.Errorf("the later statement %q does not fit the target's table", e.query.SQL)
		}
		table = altered.After
	}
	switch {
	case s.live.table == nil:
		return s.live.unreadable
	case followed:
		return differ(table.Columns, s.live.table.Columns)
	default:
		// The table has been replaced. Its successor speaks for the columns that it still has.
		return differ(common(table, s.live.table), common(s.live.table, table))
	}
}

func common(table, other *schema.Table) []schema.Column {
	return slices.DeleteFunc(slices.Clone(table.Columns), func(c schema.Column) bool { return other.Column(c.Name) < 0 })
}

// differ compares what decides how a row is read, and is not in every table map.
func differ(target, upstream []schema.Column) error {
	if len(target) != len(upstream) {
		return fmt.Errorf("the target's table would have %d columns by now, and the upstream's has %d", len(target), len(upstream))
	}
	for i, ours := range target {
		switch theirs := upstream[i]; {
		case !strings.EqualFold(ours.Name, theirs.Name):
			return fmt.Errorf("the target has %s where the upstream has %s", schema.Quote(ours.Name), schema.Quote(theirs.Name))
		case ours.Type.Code != theirs.Type.Code, ours.Type.Unsigned != theirs.Type.Unsigned, ours.Type.Binary != theirs.Type.Binary,
			!slices.Equal(ours.Type.Elems, theirs.Type.Elems), schema.Charset(ours.Collation) != schema.Charset(theirs.Collation):
			return fmt.Errorf("the type, labels or character set of %s differ between target and upstream", schema.Quote(ours.Name))
		}
	}
	return nil
}
