//go:build integration

package ddl_test

import (
	"database/sql"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/internal/testdb"
)

var histories = flag.Uint64("histories", 30, "how many random tables to alter; a third as many go to TiDB")

// server is one session with the databases d and copy.
type server struct {
	conn     *sql.Conn
	defaults schema.Defaults
}

func connect(t *testing.T, s *testdb.Server) server {
	t.Helper()
	conn, err := s.DB.Conn(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	db := server{conn: conn}
	for _, setup := range []string{"SET time_zone = '+00:00'", "CREATE DATABASE d COLLATE utf8mb4_bin", "CREATE DATABASE copy", "USE d"} {
		require.NoError(t, db.exec(t, setup))
	}
	var version string
	require.NoError(t, conn.QueryRowContext(t.Context(), "SELECT VERSION()").Scan(&version))
	db.defaults = schema.Defaults{Collation: "utf8mb4_bin", MariaDB: strings.Contains(version, "MariaDB")}
	return db
}

func (s server) exec(t *testing.T, statement string) error {
	_, err := s.conn.ExecContext(t.Context(), statement)
	return err
}

func (s server) show(t *testing.T, name schema.Name) string {
	t.Helper()
	var table, text string
	require.NoError(t, s.conn.QueryRowContext(t.Context(), "SHOW CREATE TABLE "+name.String()).Scan(&table, &text))
	return text
}

func (s server) requireTable(t *testing.T, name schema.Name, want *schema.Table, history []string) {
	t.Helper()
	text := s.show(t, name)
	got, err := schema.Parse(text)
	require.NoError(t, err, text)
	// The model keeps every digit of a FLOAT's default for the existing rows, and a server prints six.
	require.Equal(t, got.CreateSQL(name), strings.ReplaceAll(want.CreateSQL(name), "'3.14159265'", "'3.14159'"), "expected is the server's\n%s\n%s", strings.Join(history, "\n"), text)
	require.True(t, want.Equal(got), text)
}

var copied = schema.Name{Schema: "copy", Table: "t"}

// follow runs random DDL on the upstream and holds the model to it. The target's table gets there by Diff.
func follow(t *testing.T, g *generator, upstream, target server) (accepted int) {
	require.NoError(t, upstream.exec(t, "DROP TABLE IF EXISTS "+subject.String()))
	require.NoError(t, target.exec(t, "DROP TABLE IF EXISTS "+copied.String()))
	history := []string{g.create()}
	if upstream.exec(t, history[0]) != nil {
		return 0
	}
	table, err := parseOne(t, history[0]).Create(upstream.defaults)
	require.NoError(t, err)
	upstream.requireTable(t, subject, table, history)
	require.NoError(t, target.exec(t, table.CreateSQL(copied)), table.CreateSQL(copied))
	target.requireTable(t, copied, table, history)

	pending := schema.Unchanged(table)
	for range 16 {
		alter := g.alter(pending.After)
		if upstream.exec(t, alter) != nil {
			continue
		}
		accepted, history = accepted+1, append(history, alter)
		step, err := parseOne(t, alter).Alter(pending.After, upstream.defaults)
		require.NoError(t, err, strings.Join(history, "\n"))
		upstream.requireTable(t, subject, step.After, history)
		requireRoundTrip(t, step.After)
		if pending = pending.Then(step); g.IntN(3) == 0 {
			continue
		}
		for _, s := range schema.Diff(copied, table, pending) {
			shown := target.show(t, copied)
			history = append(history, "  "+s.SQL)
			require.NoError(t, target.exec(t, s.SQL), "%s\n%s", strings.Join(history, "\n"), shown)
			require.NotEqual(t, shown, target.show(t, copied), s.SQL)
		}
		table, pending = pending.After, schema.Unchanged(pending.After)
		target.requireTable(t, copied, table, history)
	}
	return accepted
}

func requireRoundTrip(t *testing.T, table *schema.Table) {
	t.Helper()
	got, err := schema.FromTableInfo(table.TableInfo("t"))
	require.NoError(t, err)
	want := table.Clone()
	for i := range want.Columns {
		want.Columns[i].Invisible, want.Columns[i].ExactDefault = false, ""
	}
	for _, ix := range want.Indexes {
		for i := range ix.Parts {
			ix.Parts[i].Descending = false
		}
	}
	want.Indexes = slices.DeleteFunc(want.Indexes, func(ix schema.Index) bool {
		return ix.Kind == schema.FulltextIndex || ix.Kind == schema.SpatialIndex
	})
	require.Equal(t, want.CreateSQL(subject), got.CreateSQL(subject))
}

func TestAgainstServers(t *testing.T) {
	mysql := connect(t, testdb.MySQL(t, testdb.Options{}))
	tidb := connect(t, testdb.TiDB(t))
	t.Run("table info", func(t *testing.T) { requireTiDBTableInfo(t, tidb) })
	t.Run("values", func(t *testing.T) {
		requireValuesKept(t, mysql)
		requireValuesKept(t, tidb)
	})
	for name, portable := range map[string]bool{"MySQL": false, "TiDB": true} {
		t.Run("to "+name, func(t *testing.T) {
			target, count := mysql, *histories
			if portable {
				target, count = tidb, count/3
			}
			accepted := 0
			for seed := range count {
				t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { accepted += follow(t, newGenerator(seed, portable), mysql, target) })
			}
			require.Greater(t, accepted, int(count))
			t.Logf("%d statements accepted", accepted)
		})
	}
	t.Run("definitions", func(t *testing.T) {
		for _, definition := range slices.Concat(portableTypes, mysqlTypes) {
			t.Run(definition, func(t *testing.T) { requireSameTable(t, mysql, "(first_column INT, c "+definition+")") })
		}
	})
	t.Run("tables", func(t *testing.T) {
		own := mysqlTables
		if mysql.defaults.MariaDB {
			own = mariaDBTables
		}
		for _, body := range slices.Concat(tables, own) {
			t.Run("table", func(t *testing.T) { requireSameTable(t, mysql, body) })
		}
	})
}

// tables hold what the generator does not write. The rest of one after a semicolon is an ALTER.
var tables = []string{
	"(a INT, b INT, KEY (a), KEY (a, b), UNIQUE (a), `primary` INT UNIQUE, CONSTRAINT u UNIQUE (b))",
	"(id INT KEY, a INT, b INT, c INT, FOREIGN KEY (a) REFERENCES t (id), CONSTRAINT fk FOREIGN KEY (b) REFERENCES t (id)," +
		" FOREIGN KEY (c) REFERENCES t (id), KEY cb (c, b))",
	"(id INT KEY, a INT); ADD FOREIGN KEY named (a) REFERENCES t (id) ON DELETE CASCADE, ADD CHECK (id > 0)",
	"(a INT, b INT, CONSTRAINT u UNIQUE (a), CONSTRAINT k CHECK (b > 0)); DROP CONSTRAINT u, DROP CONSTRAINT k",
	"(a INT, B INT, c INT AS (a + b * 2 - (a - 1)), d INT AS (-a MOD 3) STORED, e INT AS (IF(a > 1 AND b IS NOT NULL, 1, 0)), KEY (c))",
	"(s CHAR(9), d DATETIME, u CHAR(9) AS (UCASE(SUBSTRING(s, 1, 2))), v DATE AS (DATE(d)), w CHAR(9) AS (CAST(d AS CHAR(9)))," +
		" x INT AS (CASE WHEN s LIKE 'a%' THEN 1 WHEN s IN ('b', 'it''s') THEN 2 ELSE 3 END))",
	"(j JSON, k CHAR(9) AS (JSON_UNQUOTE(JSON_EXTRACT(j, '$.k'))))",
	"(id INT, v TEXT) /*!50100 PARTITION BY RANGE (id) (PARTITION p VALUES LESS THAN (5)) */; ALGORITHM=COPY REMOVE PARTITIONING",
	"(id INT, v TEXT) ROW_FORMAT=DYNAMIC COMMENT='x'; ADD w INT, LOCK=SHARED PARTITION BY HASH (id) PARTITIONS 2",
	"(v VARCHAR(9), x TEXT) CHARSET binary; ADD y CHAR(2)",
	"(v VARCHAR(9), x TEXT, e ENUM('a')); CONVERT TO CHARACTER SET binary",
	"(v VARCHAR(9)) CHARSET latin1; ADD w CHAR(2), COLLATE utf8mb4_bin, CHARACTER SET utf8mb4",
	"(g POINT NOT NULL, SPATIAL KEY (g)); ADD h POLYGON NOT NULL, ADD SPATIAL INDEX s (h)",
	"(a INT, b INT); ALTER a SET DEFAULT (1 + 1), ALTER b SET DEFAULT -2",
}

var mysqlTables = []string{
	"(g GEOMETRY NOT NULL, KEY (g)); ADD f CHAR(6) BINARY, CONVERT TO CHARACTER SET gbk",
	"(v VARCHAR(9), x TEXT) CHARSET latin1; CONVERT TO CHARACTER SET DEFAULT",
	"(j JSON, k CHAR(9) AS (j->>'$.k'), KEY ((CAST(j->>'$.n' AS CHAR(5)))), KEY ((k = 'a')), KEY m ((CAST(j->'$.a' AS UNSIGNED ARRAY))))",
	"(g POINT NOT NULL SRID 4326, a INT, b INT INVISIBLE); ALTER a SET INVISIBLE, ALTER COLUMN b SET VISIBLE",
	"(a INT, b INT, KEY (a DESC) INVISIBLE); ALTER INDEX a VISIBLE, ADD c VARCHAR(5) COLLATE utf8mb4_0900_as_cs",
}

var mariaDBTables = []string{
	"(a INT, b INT, KEY (a) IGNORED); ADD IF NOT EXISTS a TEXT, ADD COLUMN IF NOT EXISTS c INT, DROP IF EXISTS z, MODIFY IF EXISTS y INT",
	"(a INT, b INT, KEY (a)); ADD KEY IF NOT EXISTS (a), ADD UNIQUE KEY IF NOT EXISTS u (b), DROP KEY IF EXISTS z, ALTER INDEX a IGNORED",
	"(a INT, b INT AS (a + 1) PERSISTENT, c INT DEFAULT (a * 2)); NOWAIT RENAME COLUMN a TO z, RENAME COLUMN IF EXISTS y TO x",
	"(a CHAR(36) DEFAULT UUID(), b TEXT DEFAULT 'x', c CHAR(2) COLLATE utf8mb4_uca1400_ai_ci); ALTER COLUMN IF EXISTS z DROP DEFAULT",
}

// requireSameTable runs DDL as written, and again as Statement.SQL writes it. Both must give the model's table.
func requireSameTable(t *testing.T, s server, body string) {
	body, clauses, _ := strings.Cut(body, ";")
	written := []string{"CREATE TABLE t " + body, "ALTER TABLE t " + clauses}
	table, err := parseOne(t, written[0]).Create(s.defaults)
	require.NoError(t, err)
	altered, err := parseOne(t, written[1]).Alter(table, s.defaults)
	require.NoError(t, err)
	requireRoundTrip(t, altered.After)
	canonical := slices.Clone(written)
	for i := range written {
		canonical[i], err = parseOne(t, written[i]).SQL(nil, &s.defaults)
		require.NoError(t, err)
	}
	forms := [][]string{written}
	if !s.defaults.MariaDB { // which is an upstream only
		forms = append(forms, canonical, []string{altered.After.CreateSQL(subject)})
	}
	for _, statements := range forms {
		require.NoError(t, s.exec(t, "DROP TABLE IF EXISTS t"))
		for _, statement := range statements {
			require.NoError(t, s.exec(t, statement), statement)
		}
		s.requireTable(t, subject, altered.After, statements)
	}
}
