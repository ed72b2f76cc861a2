package ddl_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// FuzzParse takes a statement all the way to the target's text. Any step may fail, but none may panic.
func FuzzParse(f *testing.F) {
	for sql := range rewrites {
		f.Add(strings.ReplaceAll(sql, "~", "`"), uint64(0), false)
	}
	created, err := ddl.Parse(plainTable, ddl.Session{Schema: "d"})
	require.NoError(f, err)
	before, err := created[0].Create(schema.Defaults{})
	require.NoError(f, err)
	for seed := range uint64(10) {
		f.Add(newGenerator(seed, false).create(), seed, seed%2 == 0)
		f.Add(newGenerator(seed, false).alter(before), seed, seed%2 == 0)
	}
	f.Fuzz(func(t *testing.T, sql string, mode uint64, mariaDB bool) {
		statements, err := ddl.Parse(sql, ddl.Session{
			Schema: "d", SQLMode: mode, MariaDB: mariaDB, ImplicitTimestamps: mariaDB, Zone: schema.FindZone("+08:00"), Time: time.Unix(1, 0),
		})
		require.True(t, dmerr.BadDDL.Has(err) || err == nil && len(statements) > 0)
		for _, s := range statements {
			_, _ = s.SQL(route, &schema.Defaults{})
			_, _ = s.Create(schema.Defaults{})
			s.Doubt(before)
			for _, clause := range s.Clauses {
				require.NotEmpty(t, clause.Events(before))
			}
			if a, err := s.Alter(before, schema.Defaults{}); err == nil {
				require.Len(t, a.Origin, len(a.After.Columns))
				schema.EffectOf(before, a, s.Defaults(schema.Defaults{})).Session.Diff(subject, before, a)
			}
		}
	})
}
