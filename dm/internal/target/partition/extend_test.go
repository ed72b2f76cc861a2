//go:build integration

package partition_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/partition"
	"github.com/shardmerge/dm/internal/testdb"
)

const (
	byYear = "PARTITION BY RANGE (YEAR(d)) (PARTITION a VALUES LESS THAN (2020))"
	byDay  = "PARTITION BY RANGE COLUMNS (d) (PARTITION a VALUES LESS THAN ('2020-01-01'))"
	byList = "PARTITION BY LIST (n) (PARTITION a VALUES IN (1, 2))"
)

// Each case runs a statement on a MySQL shard, and extends a TiDB and a MySQL target twice.
func TestExtend(t *testing.T) {
	connect := func(server *testdb.Server) *dbconn.TargetDB {
		db, err := dbconn.Target(t.Context(), config.DB{Host: server.Host, Port: server.Port, User: "root"})
		require.NoError(t, err)
		t.Cleanup(func() { _ = db.Close() })
		_, err = db.Exec("CREATE DATABASE p")
		require.NoError(t, err)
		return db
	}
	upstream, tidb := connect(testdb.MySQL(t, testdb.Options{})), connect(testdb.TiDB(t))
	for i, c := range []struct{ name, shard, target, clause, names, row string }{
		{"two ranges", byYear, byYear, "ADD PARTITION (PARTITION b VALUES LESS THAN (2021) COMMENT 'x', PARTITION c VALUES LESS THAN (2020 + 2))", "a b c", "1, '2021-06-01'"},
		{"a range of columns", byDay, byDay, "ADD PARTITION (PARTITION b VALUES LESS THAN ('2021-1-1'))", "a b", "1, '2020-06-01'"},
		{"a name in use", byYear, byYear, "REORGANIZE PARTITION a INTO (PARTITION a VALUES LESS THAN (2025))", "a a_2", "1, '2024-06-01'"},
		{"a range that is covered", byYear, strings.Replace(byYear, "2020", "2030", 1), "ADD PARTITION (PARTITION b VALUES LESS THAN (2021))", "a", "1, '2020-06-01'"},
		{"a list that is covered in part", byList, strings.Replace(byList, "2", "3", 1), "ADD PARTITION (PARTITION b VALUES IN (3, 4, NULL))", "a b b_2", "4, '2020-06-01'"},
		{"no partitions any more", byDay, byDay, "REMOVE PARTITIONING", "a p_rest", "1, '2099-06-01'"},
		{"other partitions", byYear, byYear, "PARTITION BY HASH (n) PARTITIONS 2", "a p_rest", "1, '2099-06-01'"},
		{"the same way anew", byYear, byYear, "PARTITION BY RANGE (year(`d`)) (PARTITION z VALUES LESS THAN (2040))", "a z", "1, '2039-06-01'"},
		{"a target with a way of its own", byYear, "PARTITION BY RANGE (n) (PARTITION a VALUES LESS THAN (9))", "ADD PARTITION (PARTITION b VALUES LESS THAN (2021))", "a", "1, '2020-06-01'"},
		{"a target without partitions", byYear, "", "ADD PARTITION (PARTITION b VALUES LESS THAN (2021))", "", "1, '2020-06-01'"},
	} {
		t.Run(c.name, func(t *testing.T) {
			exec := func(db *dbconn.TargetDB, format string, args ...any) {
				_, err := db.Exec(fmt.Sprintf(format, args...))
				require.NoError(t, err)
			}
			shard, name := schema.Name{Schema: "p", Table: fmt.Sprint("shard", i)}, schema.Name{Schema: "p", Table: fmt.Sprint("target", i)}
			statement := fmt.Sprintf("ALTER TABLE %s %s", shard, c.clause)
			exec(upstream, "CREATE TABLE %s (n INT, d DATE) %s; %s", shard, c.shard, statement)
			layout, err := partition.Read(statement)
			require.NoError(t, err)
			for _, db := range []*dbconn.TargetDB{tidb, upstream} {
				exec(db, "CREATE TABLE %s (n INT, d DATE) %s", name, c.target)
				target := partition.Target{DB: db, Name: name, Run: func(sql string) error { _, err := db.Exec(sql); return err }}
				for range 2 {
					require.NoError(t, target.Extend(t.Context(), upstream, shard, layout))
				}
				exec(db, "INSERT INTO %s VALUES (%s)", name, c.row)
				var names string
				require.NoError(t, db.QueryRow(`SELECT COALESCE(GROUP_CONCAT(partition_name ORDER BY partition_ordinal_position SEPARATOR ' '), '')
					FROM information_schema.partitions WHERE table_schema = 'p' AND table_name = ?`, name.Table).Scan(&names))
				require.Equal(t, c.names, names)
			}
		})
	}
}
