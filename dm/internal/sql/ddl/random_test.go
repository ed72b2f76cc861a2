package ddl_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

var subject = schema.Name{Schema: "d", Table: "t"}

// portableTypes are column definitions that MySQL, MariaDB and TiDB all take.
var portableTypes = []string{
	"INT", "INT(5) NOT NULL DEFAULT 0", "BIGINT UNSIGNED DEFAULT '7'", "BOOL DEFAULT TRUE", "SMALLINT DEFAULT -3",
	"MEDIUMINT(4) ZEROFILL DEFAULT 12", "INT DEFAULT 0x10", "INT NULL DEFAULT NULL COMMENT 'it''s \\\\ 中'",
	"DECIMAL", "NUMERIC(8,2) DEFAULT 1.5", "DECIMAL(7) DEFAULT '-3'", "FLOAT DEFAULT '1.50'", "FLOAT(10)", "FLOAT(30) DEFAULT 1e3",
	"FLOAT(7,2) DEFAULT 2", "DOUBLE PRECISION DEFAULT 0.1", "REAL", "BIT", "BIT(9) DEFAULT 5", "BIT(8) DEFAULT b'00000000'",
	"BIT(16) DEFAULT x'ff01'", "CHAR", "CHAR(8) DEFAULT 'a'", "CHAR(6) BINARY", "VARCHAR(20) DEFAULT ''", "VARCHAR(4) NOT NULL DEFAULT 12",
	"VARCHAR(30) COLLATE utf8mb4_bin DEFAULT 'a''b\\\\c\\n%'", "VARCHAR(12) CHARACTER SET utf8 COLLATE utf8_bin",
	"VARCHAR(12) CHARACTER SET latin1 COLLATE latin1_bin", "VARCHAR(9) CHARACTER SET binary", "BINARY(4) DEFAULT 'ab'",
	"VARBINARY(8) DEFAULT 0x6162", "TEXT", "TEXT(50)", "TEXT(20000)", "TINYBLOB", "BLOB(70000)", "LONG VARCHAR", "TEXT CHARACTER SET binary",
	"ENUM('a','b c','it''s') DEFAULT 'b c'", "SET('x','y','z') DEFAULT 'x,z'", "DATE DEFAULT '2020-1-2'",
	"DATETIME DEFAULT NOW()", "DATETIME(3) DEFAULT '2020-01-02'", "DATETIME(0) DEFAULT '2020-01-02 03:04:05'", "TIMESTAMP NULL",
	"TIMESTAMP(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE NOW(6)", "TIME(2) DEFAULT '-1:2:3'", "YEAR DEFAULT 1999", "JSON",
}

// mysqlTypes are those that TiDB lacks, or reads otherwise.
var mysqlTypes = []string{
	"SERIAL", "INT AUTO_INCREMENT UNIQUE", "INT AUTO_INCREMENT PRIMARY KEY", "INT PRIMARY KEY", "VARCHAR(7) UNIQUE KEY", "INT INVISIBLE",
	"INT DEFAULT 1.5", "INT DEFAULT (1 + 2 * 3)", "VARCHAR(40) DEFAULT (UUID())", "VARCHAR(40) DEFAULT (CONCAT('a', \"b\"))", "TEXT DEFAULT ('x')",
	"DATE DEFAULT (CURRENT_DATE)", "DATETIME DEFAULT (NOW())", "DATETIME DEFAULT (NOW() + INTERVAL 1 DAY)", "JSON DEFAULT (JSON_ARRAY())",
	"VARCHAR(9) CHARACTER SET latin1", "TEXT CHARACTER SET gbk", "CHAR(3) CHARACTER SET utf16", "NATIONAL VARCHAR(5)", "CHAR(4) DEFAULT 'a  '",
	"VARCHAR(5) COLLATE utf8mb3_spanish_ci", "VARCHAR(5) CHARACTER SET utf8mb4", "VARBINARY(4) DEFAULT x'ff00'", "ENUM('A','b') COLLATE utf8mb4_general_ci DEFAULT 'a'",
	"SET('x','y') DEFAULT 'y,x'", "ENUM('a') CHARACTER SET binary", "POINT", "GEOMETRY NOT NULL", "YEAR DEFAULT '5'", "FLOAT DEFAULT 3.14159265",
	"ENUM('a\\\\b','c')",
}

// generator writes random DDL. Much of it is wrong for the table at hand; a server decides.
type generator struct {
	*rand.Rand
	types      []string
	collations []string
	// portable leaves out the clauses that TiDB has no way to carry out.
	portable bool
}

func newGenerator(seed uint64, portable bool) *generator {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), types: portableTypes, portable: portable}
	g.collations = []string{"utf8mb4 COLLATE utf8mb4_bin", "utf8mb4 COLLATE utf8mb4_general_ci", "utf8mb4 COLLATE utf8mb4_unicode_ci"}
	if !portable {
		g.types = slices.Concat(portableTypes, mysqlTypes)
		g.collations = append(g.collations, "utf8mb4", "latin1", "utf8", "gbk")
	}
	return g
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g *generator) name() string {
	return schema.Quote(g.pick("a", "b", "c", "d", "e", "f", "A", "g h", "x`y", "列", "100%", "p.q"))
}

func (g *generator) indexName() string { return g.pick("", "", "i", "j", "k", "I") }

func (g *generator) create() string {
	key := g.pick("id INT PRIMARY KEY", "id BIGINT NOT NULL AUTO_INCREMENT, PRIMARY KEY (id)", "id INT")
	return fmt.Sprintf("CREATE TABLE %s (%s, a %s, b %s, c %s) CHARACTER SET %s", subject, key,
		g.pick(g.types...), g.pick(g.types...), g.pick("INT", "VARCHAR(10)"), g.pick(g.collations...))
}

func (g *generator) alter(t *schema.Table) string {
	clauses := make([]string, 1+g.IntN(3))
	for i := range clauses {
		clauses[i] = g.clause(t)
	}
	return "ALTER TABLE " + subject.String() + " " + strings.Join(clauses, ", ")
}

func (g *generator) clause(t *schema.Table) string {
	columns := t.Columns
	if g.portable {
		columns = slices.DeleteFunc(slices.Clone(columns), func(c schema.Column) bool { return c.Name == "id" && len(t.Columns) > 1 })
	}
	c := columns[g.IntN(len(columns))]
	one, other := schema.Quote(c.Name), schema.Quote(columns[g.IntN(len(columns))].Name)
	index, otherIndex := "`i`", "`j`"
	if n := len(t.Indexes); n > 0 {
		index, otherIndex = schema.Quote(t.Indexes[g.IntN(n)].Name), schema.Quote(t.Indexes[g.IntN(n)].Name)
	}
	if g.portable && index == "`PRIMARY`" {
		index = "`i`"
	}
	position := g.pick("", "", " FIRST", " AFTER "+other)
	definition := g.pick(g.types...)
	redefinition := definition
	if g.portable || g.IntN(3) == 0 {
		// TiDB converts between few types, so a column keeps its own or widens it.
		if c.Type.Length > 0 && strings.HasPrefix(c.Type.String(), "VAR") {
			c.Type.Length += g.IntN(3)
		}
		c.Comment, c.Nullable = g.pick("", "note"), c.Nullable || c.Default != ""
		if strings.HasPrefix(c.Collation, "utf8mb4") {
			c.Collation = g.pick(c.Collation, "utf8mb4_bin")
		}
		redefinition = strings.TrimPrefix(c.Definition(), one+" ")
	}
	parts := g.pick(one, one, one+", "+other, one+"(3)", other+", "+one+"(4)")
	choices := []string{
		"ADD " + g.name() + " " + definition + position,
		"ADD COLUMN " + g.name() + " " + definition + position,
		"ADD (" + g.name() + " " + definition + ", " + g.name() + " INT)",
		"DROP " + one,
		"DROP " + one + ", ADD " + one + " " + definition,
		"MODIFY " + one + " " + redefinition + position,
		"CHANGE " + one + " " + g.name() + " " + redefinition + position,
		"RENAME COLUMN " + one + " TO " + g.name(),
		"RENAME COLUMN " + one + " TO " + other + ", RENAME COLUMN " + other + " TO " + g.pick(one, g.name()),
		"ALTER " + one + " " + g.pick("DROP DEFAULT", "SET DEFAULT 1", "SET DEFAULT NULL"),
		"ADD INDEX " + g.indexName() + " (" + parts + ")" + g.pick("", "", " COMMENT 'why'"),
		"ADD UNIQUE " + g.indexName() + " (" + parts + ")",
		"DROP INDEX " + index,
		"RENAME INDEX " + index + " TO " + g.pick("i", "j", "k", otherIndex+", RENAME INDEX "+otherIndex+" TO "+index),
		"ALTER INDEX " + index + g.pick(" VISIBLE", " INVISIBLE"),
		"CHARACTER SET " + g.pick(g.collations...),
		g.pick("COMMENT ''", "COMMENT 'a''b'", "ENGINE=InnoDB", "ALGORITHM=COPY", "COLLATE utf8mb4_bin"),
	}
	if !g.portable {
		choices = append(choices,
			"CONVERT TO CHARACTER SET "+g.pick(g.collations...),
			g.pick("DROP PRIMARY KEY", "ADD PRIMARY KEY ("+parts+")", "DROP PRIMARY KEY, ADD PRIMARY KEY ("+parts+")"),
			g.pick("ADD FULLTEXT ("+one+")", "ADD SPATIAL KEY ("+one+")", "ADD INDEX ((LOWER("+one+")))", "ADD UNIQUE (("+one+" + 1), "+other+")"),
			"ADD "+g.name()+" CHAR(30) AS (CONCAT("+one+", 'x')) "+g.pick("VIRTUAL", "STORED")+position,
		)
	}
	return g.pick(choices...)
}

func parseOne(t *testing.T, sql string) ddl.Statement {
	t.Helper()
	statements, err := ddl.Parse(sql, ddl.Session{Schema: "d"})
	require.NoError(t, err)
	require.Len(t, statements, 1, sql)
	return statements[0]
}

// TestDiffReplays runs each diff through the model: it must reach the table, change it at every
// step and keep every column that is not generated.
func TestDiffReplays(t *testing.T) {
	replayed := 0
	for seed := range uint64(150) {
		g := newGenerator(seed, false)
		before, err := parseOne(t, g.create()).Create(schema.Defaults{})
		if err != nil {
			continue
		}
		want := schema.Unchanged(before)
		for range 8 {
			if step, err := parseOne(t, g.alter(want.After)).Alter(want.After, schema.Defaults{}); err == nil {
				want = want.Then(step)
			}
		}
		if !plausible(before) || !plausible(want.After) {
			continue
		}
		got := schema.Unchanged(before)
		for _, s := range schema.Diff(subject, before, want) {
			step, err := parseOne(t, s.SQL).Alter(got.After, schema.Defaults{})
			require.NoError(t, err, "seed %d: %s", seed, s.SQL)
			require.False(t, step.After.Equal(got.After), "seed %d: %s", seed, s.SQL)
			var renames [][2]string
			for i, old := range step.Origin {
				if old != schema.NewColumn && got.After.Columns[old].Name != step.After.Columns[i].Name {
					renames = append(renames, [2]string{got.After.Columns[old].Name, step.After.Columns[i].Name})
				}
			}
			require.Equal(t, renames, s.Renames, s.SQL)
			got = got.Then(step)
		}
		require.Equal(t, want.After.CreateSQL(subject), got.After.CreateSQL(subject), "seed %d", seed)
		for i, c := range want.After.Columns {
			if c.Generated == "" {
				require.Equal(t, want.Origin[i], got.Origin[i], "seed %d, column %s", seed, c.Name)
			}
		}
		replayed++
	}
	require.Greater(t, replayed, 100)
}

// plausible rules out the tables that no server has and that Diff has no plan for.
func plausible(t *schema.Table) bool {
	auto, ordinary := 0, 0
	for _, c := range t.Columns {
		if c.AutoIncrement {
			auto++
		}
		if c.Generated == "" {
			ordinary++
		}
	}
	return auto <= 1 && ordinary > 0
}
