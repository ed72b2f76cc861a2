//go:build integration

package ddl_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/pingcap/tidb/pkg/parser/model"
	"github.com/pingcap/tidb/pkg/parser/mysql"
	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// requireTiDBTableInfo holds both directions to the table model that TiDB itself builds, which is
// what a stock worker stores and loads.
func requireTiDBTableInfo(t *testing.T, tidb server) {
	var columns []string
	for i, definition := range portableTypes {
		// TiDB sizes TEXT(n) otherwise than MySQL.
		if !strings.HasPrefix(definition, "TEXT(") {
			columns = append(columns, fmt.Sprintf("c%d %s", i, definition))
		}
	}
	for _, body := range []string{
		"id INT PRIMARY KEY AUTO_INCREMENT, " + strings.Join(columns, ", "),
		"a INT, b VARCHAR(9), c INT UNIQUE, d INT AS (a+c) VIRTUAL, PRIMARY KEY (a, b), KEY k (b(3)) COMMENT 'x', KEY e ((LOWER(b)))",
	} {
		create := "CREATE TABLE t (" + body + ") COLLATE utf8mb4_bin"
		require.NoError(t, tidb.exec(t, "DROP TABLE IF EXISTS t"))
		require.NoError(t, tidb.exec(t, create))
		want, err := parseOne(t, create).Create(tidb.defaults)
		require.NoError(t, err)
		tidb.requireTable(t, subject, want, nil)

		var meta []byte
		row := tidb.conn.QueryRowContext(t.Context(), "SELECT job_meta FROM mysql.tidb_ddl_history ORDER BY job_id DESC LIMIT 1")
		require.NoError(t, row.Scan(&meta))
		var job struct {
			Binlog struct{ TableInfo json.RawMessage }
		}
		require.NoError(t, json.Unmarshal(meta, &job))
		got, err := schema.FromTableInfo(job.Binlog.TableInfo)
		require.NoError(t, err)
		require.Equal(t, want.CreateSQL(subject), got.CreateSQL(subject))
		require.Equal(t, essentials(t, job.Binlog.TableInfo), essentials(t, want.TableInfo("t")))
	}
}

// essentials lists what a worker relies on in a table model.
func essentials(t *testing.T, encoded []byte) string {
	var info model.TableInfo
	require.NoError(t, json.Unmarshal(encoded, &info))
	var text strings.Builder
	fmt.Fprintln(&text, info.Name, info.State, info.PKIsHandle, info.MaxColumnID, info.MaxIndexID, info.Collate)
	for _, c := range info.Columns {
		fmt.Fprintln(&text, c.ID, c.Offset, c.Name, c.State, c.Hidden, c.Dependences)
		if !c.Hidden {
			fmt.Fprintln(&text, c.GetType(), c.GetCollate(), c.GetFlag()&^(mysql.ZerofillFlag|mysql.BinaryFlag|mysql.TimestampFlag))
		}
	}
	for _, name := range []string{"primary", "c", "k", "e"} {
		if ix := info.FindIndexByName(name); ix != nil {
			fmt.Fprintln(&text, ix.Name, ix.State, ix.Primary, ix.Unique, *ix.Columns[0])
		}
	}
	return text.String()
}

// requireValuesKept rotates names, changes one's case, drops and adds a column and retypes what a virtual one uses.
func requireValuesKept(t *testing.T, s server) {
	create := "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, c INT, d INT, e VARCHAR(5), f INT, v INT AS (f + 1)," +
		" KEY (a, d), KEY (e), KEY (v)) COLLATE utf8mb4_bin"
	for _, statement := range []string{"DROP TABLE IF EXISTS t", create, "INSERT INTO t VALUES (0, 1, 2, 3, 4, '5', 6, DEFAULT)"} {
		require.NoError(t, s.exec(t, statement))
	}
	before, err := parseOne(t, create).Create(s.defaults)
	require.NoError(t, err)
	want, err := parseOne(t, "ALTER TABLE t CHANGE a b INT, CHANGE b c BIGINT FIRST, CHANGE c a INT, DROP d, ADD d INT DEFAULT 9,"+
		" CHANGE e E VARCHAR(9) COLLATE utf8mb4_general_ci, CHANGE f g BIGINT").Alter(before, s.defaults)
	require.NoError(t, err)
	for _, statement := range schema.Diff(subject, before, want) {
		require.NoError(t, s.exec(t, statement.SQL), statement.SQL)
	}
	s.requireTable(t, subject, want.After, nil)
	var values string
	require.NoError(t, s.conn.QueryRowContext(t.Context(), "SELECT CONCAT_WS(' ', a, b, c, d, e, g, v) FROM t").Scan(&values))
	require.Equal(t, "3 1 2 9 5 6 7", values)
}
