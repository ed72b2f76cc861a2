//go:build integration

package verify

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/compare"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pb"
	"github.com/shardmerge/dm/internal/testdb"
)

const (
	behind = "binlog.000001"
	ahead  = "binlog.999999"
)

// fixture merges $up.tb* into $to.tb. The test plays the worker.
type fixture struct {
	*testing.T
	run      run
	subtask  *config.Subtask
	status   func() *pb.SubTaskStatus
	up, down *sql.DB
	names    *strings.Replacer
}

func syncing(file string, held ...*pb.HeldShard) *pb.SubTaskStatus {
	sync := &pb.SyncStatus{SyncerBinlog: "(" + file + ", 4)", SyncerPosition: &pb.BinlogPosition{File: file, Offset: 4}, HeldShards: held}
	return &pb.SubTaskStatus{Stage: pb.Stage_Running, Unit: pb.UnitType_Sync, Status: &pb.SubTaskStatus_Sync{Sync: sync}}
}

func (f *fixture) exec(db *sql.DB, statements ...string) {
	f.Helper()
	for _, statement := range statements {
		_, err := db.Exec(f.names.Replace(statement))
		require.NoError(f, err, statement)
	}
}

// insert puts the same rows in a shard and in the target.
func (f *fixture) insert(shard, columns string, count int, row func(n int) string) {
	f.Helper()
	rows := make([]string, count)
	for n := range rows {
		rows[n] = "(" + row(n) + ")"
	}
	values := " (" + columns + ") VALUES " + strings.Join(rows, ",")
	f.exec(f.up, "INSERT INTO $up."+shard+values)
	f.exec(f.down, "INSERT INTO $to.tb"+values)
}

func (f *fixture) plain() {
	const columns = " (id INT PRIMARY KEY, v VARCHAR(40))"
	f.exec(f.up, "CREATE TABLE $up.tb1"+columns, "CREATE TABLE $up.tb2"+columns)
	f.exec(f.down, "CREATE TABLE $to.tb"+columns)
	f.insert("tb1", "id, v", 150, func(n int) string { return fmt.Sprintf("%d, 'v%[1]d'", 2*n) })
	f.insert("tb2", "id, v", 150, func(n int) string { return fmt.Sprintf("%d, 'v%[1]d'", 2*n+1) })
}

// verify returns the last message, and all its text.
func (f *fixture) verify() (*pb.VerifyTaskResponse, string) {
	f.Helper()
	var messages []*pb.VerifyTaskResponse
	r := &run{Options: f.run.Options, limits: f.run.limits}
	require.NoError(f, r.do(f.Context(), func(m *pb.VerifyTaskResponse) error {
		messages = append(messages, m)
		return nil
	}))
	last := messages[len(messages)-1]
	require.NotEmpty(f, messages[0].Progress)
	require.False(f, messages[0].Done)
	require.True(f, last.Done)
	text := last.Msg
	for _, table := range last.Tables {
		text += "\n" + strings.Join(table.Differences, "\n")
	}
	return last, text
}

func (f *fixture) requireEqual(rows int64) {
	f.Helper()
	last, text := f.verify()
	require.True(f, last.Result, text)
	require.Len(f, last.Tables, 1)
	require.Equal(f, rows, last.Tables[0].Rows)
}

func (f *fixture) requireDifferences(want ...string) string {
	f.Helper()
	last, text := f.verify()
	require.False(f, last.Result, text)
	require.False(f, last.Tables[0].Equal)
	var keys []string
	for _, line := range last.Tables[0].Differences {
		if strings.HasPrefix(line, "(") {
			keys = append(keys, line)
		}
	}
	for i := range want {
		want[i] = f.names.Replace(want[i])
	}
	require.ElementsMatch(f, want, keys)
	return text
}

func TestVerify(t *testing.T) {
	mysql, tidb := testdb.MySQL(t, testdb.Options{}), testdb.TiDB(t)
	var n int
	check := func(name string, test func(f *fixture)) {
		t.Run(name, func(t *testing.T) {
			n++
			up, to := fmt.Sprint("up", n), fmt.Sprint("to", n)
			f := &fixture{T: t, up: mysql.DB, down: tidb.DB, names: strings.NewReplacer("$up", up, "$to", to)}
			f.status = func() *pb.SubTaskStatus { return syncing(ahead) }
			f.subtask = &config.Subtask{
				Name: "t", SourceID: "s1", Mode: config.ModeAll, MetaSchema: "dm_meta", To: config.DB{Host: tidb.Host, Port: tidb.Port, User: "root"},
				BlockAllowList: &config.BlockAllowList{DoDBs: []string{up}},
				RouteRules:     []config.RouteRule{{SchemaPattern: up, TablePattern: "tb*", TargetSchema: to, TargetTable: "tb"}},
			}
			f.run.Options = Options{
				Subtasks: []*config.Subtask{f.subtask},
				Sources:  map[string]*config.Source{"s1": {SourceID: "s1", From: config.DB{Host: mysql.Host, Port: mysql.Port, User: "root"}}},
				Status: func(context.Context, string) (*pb.SubTaskStatus, error) {
					if status := f.status(); status != nil {
						return status, nil
					}
					return nil, errors.New("offline")
				},
			}
			f.run.limits = limits{Limits: compare.Limits{RangeRows: 40, DetailBytes: 16 << 10, Keys: 10}, suspects: 25, differences: 1000, stall: time.Minute}
			f.exec(f.up, "CREATE DATABASE $up")
			f.exec(f.down, "CREATE DATABASE $to")
			test(f)
		})
	}

	check("each kind of difference", func(f *fixture) {
		f.plain()
		f.requireEqual(300)
		f.exec(f.down, "DELETE FROM $to.tb WHERE id IN (0, 39)", "UPDATE $to.tb SET v = 'V40' WHERE id = 40",
			"UPDATE $to.tb SET v = NULL WHERE id = 299", "INSERT INTO $to.tb VALUES (1000, '')")
		f.subtask.FilterRules = []config.FilterRule{{SchemaPattern: "*", Events: []string{"delete"}, Action: config.Ignore}}
		text := f.requireDifferences(
			"(`id`=0) of s1-`$up`.`tb1` is missing from the target", "(`id`=39) of s1-`$up`.`tb2` is missing from the target",
			"(`id`=40) of s1-`$up`.`tb1` differs in `v`", "(`id`=299) of s1-`$up`.`tb2` differs in `v`", "(`id`=1000) is only in the target")
		require.Contains(f, text, "older than the task")
		require.Contains(f, text, "event filters")
	})

	check("equal ranges stay on their servers", func(f *fixture) {
		const columns = ` (id INT, k VARCHAR(9) CHARSET utf8mb4 COLLATE utf8mb4_bin, n BIGINT UNSIGNED, d DECIMAL(7,2), f DOUBLE, t TIMESTAMP(3) NULL,
			e ENUM('é'), l VARCHAR(9) CHARSET latin1, b BLOB, s BIT(9), PRIMARY KEY (k, id))`
		f.exec(f.up, "CREATE TABLE $up.tb1"+columns, "CREATE TABLE $up.tb2"+columns, "ALTER TABLE $up.tb2 ADD c INT DEFAULT 7")
		f.exec(f.down, "CREATE TABLE $to.tb"+columns, "ALTER TABLE $to.tb ADD c INT DEFAULT 7")
		for i, shard := range []string{"tb1", "tb2"} {
			f.insert(shard, "id, k, n, d, f, t, e, l, b, s", 400, func(n int) string {
				return fmt.Sprintf("%d, 'ü%d', NULL, %[1]d.5, 0.1, '2020-01-02 03:04:05.6', 'é', 'é', x'ff00', 300", 2*n+i, n%3)
			})
		}
		proxy, err := testdb.StartProxy(mysql.Addr())
		require.NoError(f, err)
		defer proxy.Close()
		f.run.Sources["s1"].From.Port = proxy.Port
		var readings atomic.Int32
		proxy.Trap(testdb.Cut, func(packet []byte) bool {
			if bytes.Contains(packet, []byte("SELECT `id`, `k`")) && !bytes.Contains(packet, []byte("SHA2")) {
				readings.Add(1)
			}
			return false
		})
		f.requireEqual(800)
		require.Zero(f, readings.Load())

		// Two rows that have swapped a value leave the sum of every column as it was.
		f.exec(f.down, "UPDATE $to.tb SET d = IF(id = 6, 12.5, 6.5) WHERE id IN (6, 12)")
		f.requireDifferences("(`k`=\"ü0\", `id`=6) of s1-`$up`.`tb1` differs in `d`", "(`k`=\"ü0\", `id`=12) of s1-`$up`.`tb1` differs in `d`")
		require.InDelta(f, 3, readings.Load(), 1, "one range of each shard, in one or two passes")
	})

	check("the list is bounded", func(f *fixture) {
		f.plain()
		f.exec(f.down, "DELETE FROM $to.tb")
		last, text := f.verify()
		require.Len(f, last.Tables[0].Differences, listedPerKind+1)
		require.Contains(f, text, "300 keys in all: 300 missing")
		f.run.differences = 50
		_, text = f.verify()
		require.Contains(f, text, "the rest of the table was not compared")
		f.exec(f.down, "DROP TABLE $to.tb")
		require.Contains(f, f.requireDifferences(), "no such table")
	})

	check("keyless", func(f *fixture) {
		f.exec(f.up, "CREATE TABLE $up.tb1 (n INT, v TEXT)", "CREATE TABLE $up.tb2 (n INT, v TEXT, c INT)")
		f.exec(f.down, "CREATE TABLE $to.tb (n INT, v TEXT, c INT)")
		f.insert("tb1", "n, v", 60, func(n int) string { return fmt.Sprint(n%3, ", NULL") })
		f.insert("tb2", "n, v, c", 60, func(n int) string { return fmt.Sprint(n%3, ", NULL, ", n%2) })
		f.requireEqual(120)
		f.exec(f.down, "DELETE FROM $to.tb WHERE n = 1 AND c IS NULL LIMIT 2", "INSERT INTO $to.tb VALUES (2, NULL, 0)")
		f.requireDifferences("(`n`=1, `v`=NULL) of s1-`$up`.`tb1` is missing from the target (2 rows)",
			"(`n`=2, `v`=NULL) has more rows in the target than in the shards")
	})

	check("text keys under other collations", func(f *fixture) {
		f.exec(f.up, "CREATE TABLE $up.tb1 (k VARCHAR(9), n INT, v INT, PRIMARY KEY (k, n)) CHARSET latin1",
			"CREATE TABLE $up.tb2 (k VARCHAR(9), n INT, v INT, PRIMARY KEY (k, n)) COLLATE utf8mb4_0900_ai_ci")
		f.exec(f.down, "CREATE TABLE $to.tb (k VARCHAR(20), n INT, v INT, PRIMARY KEY (k, n)) COLLATE utf8mb4_bin")
		f.insert("tb1", "k, n, v", 200, func(n int) string { return fmt.Sprintf("'%s%d', %d, 0", []string{"a", "A", "é", "Z"}[n%4], n%9, n) })
		f.insert("tb2", "k, n, v", 200, func(n int) string {
			return fmt.Sprintf("'%s%d', -%d, 0", []string{"B", "b", "😀", "''"}[n%4], n%9, n)
		})
		f.requireEqual(400)
		f.exec(f.down, "UPDATE $to.tb SET v = 1 WHERE n = 2")
		f.requireDifferences("(`k`=\"é2\", `n`=2) of s1-`$up`.`tb1` differs in `v`")
	})

	check("generated columns and the type of a JSON number", func(f *fixture) {
		f.exec(f.up, "CREATE TABLE $up.tb1 (id INT PRIMARY KEY, j JSON, g INT AS (id + 1))")
		f.exec(f.down, "CREATE TABLE $to.tb (id INT PRIMARY KEY, j JSON, g INT AS (id + IF(id < 100, 1, 2)))")
		f.insert("tb1", "id, j", 100, func(n int) string { return fmt.Sprintf("%d, '%[1]d.0'", n) })
		f.requireEqual(100)
		f.insert("tb1", "id", 1, func(int) string { return "100" })
		require.Contains(f, f.requireDifferences(), "other values than the upstream for the generated column `g`")
		f.exec(f.down, "DELETE FROM $to.tb WHERE id = 7", "INSERT INTO $to.tb (id, j) VALUES (7, '7')")
		f.requireDifferences("(`id`=7) of s1-`$up`.`tb1` differs in `j`")
	})

	check("wider types", func(f *fixture) {
		f.exec(f.up, "CREATE TABLE $up.tb1 (id INT(6) ZEROFILL PRIMARY KEY, d DECIMAL(5,1), f FLOAT, g DOUBLE, t DATETIME, j JSON, b BIT(9), s SET('a','b'), c CHAR(3) CHARSET gbk, y YEAR, x INT AS (id + 1))")
		f.exec(f.down, "CREATE TABLE $to.tb (own INT, id BIGINT PRIMARY KEY, d DECIMAL(9,4), f FLOAT, g DOUBLE, t DATETIME(6), j JSON, b BIT(64), s SET('b','a'), c TEXT, y YEAR)")
		f.insert("tb1", "id, d, f, g, t, j, b, s, c, y", 50, func(n int) string {
			return fmt.Sprintf(`%d, %[1]d.5, 1.2345678e%d, 1.1e%d, '2020-01-01', '{"bb": 3.0, "c": 1e20, "a": "<é>"}', %[1]d, 'a,b', '中', 0`, n, n-25, 6*n-150)
		})
		f.requireEqual(50)
		f.exec(f.down, "UPDATE $to.tb SET f = 1.2345679, t = '2020-01-01 00:00:00.000001' WHERE id = 25")
		f.requireDifferences("(`id`=25) of s1-`$up`.`tb1` differs in `f`, `t`")
	})

	check("columns of some shards, and column maps", func(f *fixture) {
		f.plain()
		f.exec(f.up, "ALTER TABLE $up.tb1 ADD c INT DEFAULT 5, ADD junk INT DEFAULT 1", "ALTER TABLE $up.tb2 RENAME COLUMN v TO W, ADD skipped INT")
		f.exec(f.down, "ALTER TABLE $to.tb ADD c INT DEFAULT 5", "UPDATE $to.tb SET c = id WHERE id % 4 = 1")
		up := f.names.Replace("$up")
		f.run.ColumnMaps = map[string]map[schema.Name]map[string]string{"s1": {{Schema: up, Table: "tb1"}: {"junk": ""}, {Schema: up, Table: "tb2"}: {"w": "v"}}}
		f.requireEqual(300)
		f.exec(f.up, "UPDATE $up.tb2 SET skipped = 1 WHERE id = 3")
		f.exec(f.down, "UPDATE $to.tb SET c = NULL WHERE id = 2")
		f.requireDifferences("(`id`=2) of s1-`$up`.`tb1` differs in `c`", "(`id`=3) of s1-`$up`.`tb2` differs in `skipped`")
	})

	check("rows in flight", func(f *fixture) {
		f.plain()
		f.exec(f.up, "UPDATE $up.tb1 SET v = 'new' WHERE id = 2", "DELETE FROM $up.tb2 WHERE id = 3", "INSERT INTO $up.tb2 VALUES (500, '')")
		polls := 0
		f.status = func() *pb.SubTaskStatus {
			if polls++; polls < 5 {
				return syncing(behind)
			}
			f.exec(f.down, "REPLACE INTO $to.tb VALUES (2, 'new'), (500, '')", "DELETE FROM $to.tb WHERE id = 3")
			return syncing(ahead)
		}
		f.requireEqual(300)
	})

	check("a row that never rests", func(f *fixture) {
		f.plain()
		const touch = "UPDATE $up.tb1 SET v = CONCAT(v, 'x') WHERE id = 2"
		f.exec(f.up, touch)
		f.status = func() *pb.SubTaskStatus {
			f.exec(f.up, touch)
			return syncing(ahead)
		}
		last, text := f.verify()
		require.True(f, last.Result)
		require.Contains(f, text, "1 rows changed too often")
	})

	check("workers that will not catch up", func(f *fixture) {
		f.plain()
		f.run.stall = 200 * time.Millisecond
		f.exec(f.up, "DELETE FROM $up.tb1 WHERE id = 2")
		for reason, status := range map[string]*pb.SubTaskStatus{
			"shard s1-`$up`.`tb1` is held":                   syncing(behind, &pb.HeldShard{Database: f.names.Replace("$up"), Table: "tb1"}),
			"source s1 is paused":                            {Stage: pb.Stage_Paused},
			"source s1 stands still":                         syncing(behind),
			"source s1 has no worker that answers (offline)": nil,
		} {
			f.status = func() *pb.SubTaskStatus { return status }
			f.requireDifferences("(`id`=2) is only in the target; it may only be waiting, since " + reason)
		}
	})

	check("one source of several", func(f *fixture) {
		f.plain()
		f.exec(f.up, "CREATE TABLE $up.uncopied (id INT)")
		up, other := f.names.Replace("$up"), *f.subtask
		other.SourceID, other.BlockAllowList = "s2", &config.BlockAllowList{IgnoreTables: []config.TablePattern{{Schema: up, Table: "tb1"}}, DoDBs: []string{up}}
		f.subtask.BlockAllowList = &config.BlockAllowList{DoTables: []config.TablePattern{{Schema: up, Table: "tb1"}}}
		f.run.Subtasks, f.run.Sources["s2"], f.run.Only = append(f.run.Subtasks, &other), f.run.Sources["s1"], []string{"s1"}
		f.requireEqual(300)
	})
}
