package schema_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

func parse(t *testing.T, body string) *schema.Table {
	t.Helper()
	table, err := schema.Parse("CREATE TABLE " + strings.ReplaceAll(body, "~", "`"))
	require.NoError(t, err)
	return table
}

func column(t *testing.T, definition string) schema.Column {
	t.Helper()
	return parse(t, "t (c "+definition+")").Columns[0]
}

func TestEveryServerGivesOneTable(t *testing.T) {
	want := parse(t, "t (id SERIAL, ok BOOL NOT NULL DEFAULT 0, p DECIMAL(4,2) DEFAULT 1.5, at DATETIME DEFAULT NOW(), g INT AS (OK+1), KEY (at)) CHARSET utf8")
	for server, text := range map[string]string{
		"MySQL": `~t~ (~id~ bigint unsigned NOT NULL AUTO_INCREMENT, ~ok~ tinyint(1) NOT NULL DEFAULT '0',
			~p~ decimal(4,2) DEFAULT '1.50', ~at~ datetime DEFAULT CURRENT_TIMESTAMP, ~g~ int GENERATED ALWAYS AS ((~ok~ + 1)) VIRTUAL,
			UNIQUE KEY ~id~ (~id~), KEY ~at~ (~at~)) /*!50100 TABLESPACE ~s~ */ ENGINE=InnoDB AUTO_INCREMENT=9 DEFAULT CHARSET=utf8mb3`,
		"MariaDB": `"t" ("id" bigint(20) unsigned NOT NULL AUTO_INCREMENT, "ok" tinyint(1) NOT NULL DEFAULT 0, "p" decimal(4,2) DEFAULT 1.50,
			"at" datetime DEFAULT current_timestamp(), "g" int(11) GENERATED ALWAYS AS ("ok" + 1) VIRTUAL, UNIQUE KEY "id" ("id"), KEY "at" ("at"))
			ENGINE=InnoDB DEFAULT CHARSET=utf8mb3 COLLATE=utf8mb3_general_ci PAGE_CHECKSUM=1`,
		"TiDB": `~t~ (~id~ bigint(20) unsigned NOT NULL AUTO_INCREMENT, ~ok~ tinyint(1) NOT NULL DEFAULT '0', ~p~ decimal(4,2) DEFAULT '1.5',
			~at~ datetime DEFAULT CURRENT_TIMESTAMP, ~g~ int(11) GENERATED ALWAYS AS (~ok~ + 1) VIRTUAL, KEY ~at~ (~at~), UNIQUE KEY ~id~ (~id~))
			ENGINE=InnoDB DEFAULT CHARSET=utf8 COLLATE=utf8_general_ci /*T![auto_id_cache] AUTO_ID_CACHE=1 */`,
	} {
		require.Equal(t, want, parse(t, text), server)
	}
}

func TestEqualAndHash(t *testing.T) {
	table := parse(t, "t (a INT, e ENUM('x'), KEY k (a), UNIQUE u (e), PRIMARY KEY (a))")
	require.Equal(t, []string{"PRIMARY", "u"}, []string{table.Keys()[0].Name, table.Keys()[1].Name})
	require.Len(t, table.Keys(), 2)
	reordered := table.Clone()
	slices.Reverse(reordered.Indexes)
	require.True(t, table.Equal(reordered))
	require.Equal(t, table.Hash(), reordered.Hash())
	for i, change := range []func(*schema.Table){
		func(u *schema.Table) { slices.Reverse(u.Columns) },
		func(u *schema.Table) { u.Columns[1].Type.Elems[0] = "y" },
		func(u *schema.Table) { u.Indexes[0].Parts[0].Column = "e" },
		func(u *schema.Table) { u.Comment = "x" },
	} {
		changed := table.Clone()
		change(changed)
		require.False(t, table.Equal(changed), i)
		require.NotEqual(t, table.Hash(), changed.Hash(), i)
	}
}

func TestJoinTypes(t *testing.T) {
	for _, c := range [][3]string{
		{"SMALLINT", "MEDIUMINT", "MEDIUMINT"}, {"INT", "MEDIUMINT", "INT"}, {"INT", "INT UNSIGNED", "BIGINT"}, {"BIGINT UNSIGNED", "TINYINT", ""},
		{"DECIMAL(5,2)", "DECIMAL(4,0)", "DECIMAL(6,2)"}, {"DECIMAL(65,0)", "DECIMAL(5,2)", ""}, {"FLOAT(5,2)", "DOUBLE", "DOUBLE"},
		{"VARCHAR(10)", "VARCHAR(30)", "VARCHAR(30)"}, {"VARCHAR(3)", "VARBINARY(3)", ""}, {"VARCHAR(3)", "TEXT", ""},
		{"BINARY(2)", "BINARY(3)", ""}, {"TEXT", "MEDIUMTEXT", "MEDIUMTEXT"}, {"DATETIME", "DATETIME(3)", "DATETIME(3)"},
		{"DATETIME", "TIMESTAMP", ""}, {"ENUM('a')", "ENUM('a','b')", "ENUM('a','b')"}, {"ENUM('a')", "ENUM('b')", ""}, {"JSON", "YEAR", ""},
	} {
		a, b := column(t, c[0]).Type, column(t, c[1]).Type
		for _, pair := range [][2]schema.Type{{a, b}, {b, a}} {
			join, ok := schema.JoinTypes(pair[0], pair[1])
			require.Equal(t, c[2] != "", ok, c)
			if ok {
				require.Equal(t, column(t, c[2]).Type, join)
			}
		}
	}
}

func TestHoldsOneWay(t *testing.T) {
	for _, c := range [][2]string{
		{"TEXT", "VARCHAR(40)"}, {"VARCHAR(300)", "TINYTEXT"}, {"VARCHAR(100)", "CHAR(100)"}, {"VARBINARY(4)", "BINARY(4)"},
		{"TEXT", "TEXT CHARSET utf8"}, {"MEDIUMTEXT", "TEXT CHARSET latin1"}, {"CHAR(2) CHARSET gbk", "CHAR(2) CHARSET ascii"},
		{"DECIMAL(10,0)", "INT"}, {"INT", "MEDIUMINT UNSIGNED"}, {"DOUBLE", "FLOAT"}, {"DATETIME", "DATE"}, {"ENUM('b','a')", "ENUM('a')"},
	} {
		require.True(t, schema.Holds(column(t, c[0]), column(t, c[1])), c)
		require.False(t, schema.Holds(column(t, c[1]), column(t, c[0])), c)
	}
	for _, c := range [][2]string{
		{"TEXT", "TEXT CHARSET latin1"}, {"TINYTEXT", "VARCHAR(64)"}, {"DECIMAL(9,0)", "INT"}, {"TEXT", "INT"}, {"SET('b','a')", "SET('a','b')"},
	} {
		require.False(t, schema.Holds(column(t, c[0]), column(t, c[1])), c)
	}
}

func TestDiff(t *testing.T) {
	const fresh = schema.NewColumn
	for _, c := range []struct {
		before, after string
		origin        []int
		want          string
	}{
		{"(a INT, b INT, c INT)", "(b INT, c INT, a INT)", []int{1, 2, 0}, "MODIFY COLUMN a INT AFTER c"},
		{"(a INT, KEY i (a))", "(b INT, KEY j (b))", []int{0}, "RENAME COLUMN a TO b; RENAME INDEX i TO j"},
		{"(a INT, b INT, KEY i (a, b))", "(a INT, KEY i (a))", []int{0}, "DROP INDEX i; DROP COLUMN b; ADD KEY i (a)"},
		{"(a INT)", "(a INT)", []int{fresh}, "RENAME COLUMN a TO _dm_dropped; ADD COLUMN a INT FIRST; DROP COLUMN _dm_dropped"},
		{
			"(a INT)", "(a INT, s TEXT, l TEXT CHARSET latin1)", []int{0, fresh, fresh},
			"ADD COLUMN s TEXT; ADD COLUMN l TEXT CHARACTER SET latin1",
		},
		{
			"(a INT)", "(id INT AUTO_INCREMENT KEY, a INT)", []int{fresh, 0},
			"ADD COLUMN id INT NOT NULL AUTO_INCREMENT FIRST, ADD PRIMARY KEY (id)",
		},
		{
			"(id INT AUTO_INCREMENT KEY, a INT NOT NULL)", "(id INT AUTO_INCREMENT, a INT, PRIMARY KEY (id, a))", []int{0, 1},
			"DROP PRIMARY KEY, ADD PRIMARY KEY (id, a)",
		},
		{
			"(a INT KEY, b INT NOT NULL, UNIQUE (b) INVISIBLE)", "(a INT, b INT, PRIMARY KEY (a, b), UNIQUE (b) INVISIBLE)", []int{0, 1},
			"DROP PRIMARY KEY, ADD PRIMARY KEY (a, b)",
		},
	} {
		var got []string
		for _, s := range schema.Diff(schema.Name{Schema: "d", Table: "t"}, parse(t, "t "+c.before), schema.Alteration{After: parse(t, "t "+c.after), Origin: c.origin}) {
			got = append(got, strings.TrimPrefix(strings.ReplaceAll(s.SQL, "`", ""), "ALTER TABLE d.t "))
		}
		require.Equal(t, c.want, strings.Join(got, "; "))
	}
}

func TestDamagedTableInfoIsRefused(t *testing.T) {
	for _, text := range []string{"", "null", "{}", `{"cols":[null]}`, `{"cols":[{"name":{"O":"a"}}],"index_info":[{"idx_cols":[{"name":{"O":"b"}}]}]}`} {
		_, err := schema.FromTableInfo([]byte(text))
		require.True(t, dmerr.StoredState.Has(err), text)
	}
}
