package sqlscan

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/sql/syntax"
)

func TestClassify(t *testing.T) {
	for _, c := range []struct {
		sql    string
		mode   uint64
		verb   Verb
		tables string
	}{
		{"insert ignore into t select * from u", 0, Insert, "d.t"},
		{"/* a */ -- b\n# c\nREPLACE `x``y` . `z z` VALUES (1)", 0, Insert, "x`y.z z"},
		{`INSERT /*!40000 IGNORE */ "é" VALUES (1)`, syntax.ANSIQuotes, Insert, "d.é"},
		{`LOAD DATA INFILE 'a\' TABLE b' INTO TABLE t`, 0, Insert, "d.t"},
		{`LOAD DATA INFILE 'a\' INTO TABLE t`, syntax.NoBackslashEscapes, Insert, "d.t"},
		{"UPDATE (a, e.b) JOIN c x ON x.set = a.id, f SET v = 1, w = 2", 0, Update, "d.a e.b d.c d.f"},
		{"DELETE x FROM (SELECT 1 FROM a WHERE 1) s JOIN b x WHERE id IN (1, n)", 0, Delete, "d.x d.SELECT d.a d.b"},
		{"SET STATEMENT max_statement_time = 1 FOR DELETE FROM t LIMIT 1", 0, Delete, "d.t"},
		{"SELECT `d`.`f`()", 0, Routine, ""},
		{"CREATE TABLE IF NOT EXISTS t AS (SELECT 1)", 0, CreateSelect, "d.t"},
		{"CREATE TABLE t (`select` INT COMMENT 'SELECT')", 0, Definition, ""},
		{"CREATE VIEW v AS SELECT 1", 0, Definition, ""},
		{"SET PASSWORD FOR u = 'x'", 0, Other, ""},
		{"", 0, Other, ""},
	} {
		got := Classify(c.sql, "d", c.mode)
		var names []string
		for _, name := range got.Tables {
			names = append(names, name.Schema+"."+name.Table)
		}
		require.Equal(t, c.verb, got.Verb, c.sql)
		require.Equal(t, c.tables, strings.Join(names, " "), c.sql)
	}
}
