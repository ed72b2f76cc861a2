//go:build integration

// Package takeover_test has our worker go on from a checkpoint table in stock DM's format, which the
// test writes itself, so that it needs no stock program.
package takeover_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

const (
	options = " CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_ci"
	keyed   = "(id INT PRIMARY KEY, v VARCHAR(40))" + options
	keyless = "(id INT, v VARCHAR(40))" + options

	checkpointTable = `(id VARCHAR(32) NOT NULL, cp_schema VARCHAR(128) NOT NULL, cp_table VARCHAR(128) NOT NULL,
		binlog_name VARCHAR(128), binlog_pos INT UNSIGNED, binlog_gtid TEXT,
		exit_safe_binlog_name VARCHAR(128) DEFAULT '', exit_safe_binlog_pos INT UNSIGNED DEFAULT 0, exit_safe_binlog_gtid TEXT,
		table_info JSON NOT NULL, is_global BOOLEAN, create_time TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP,
		update_time TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
		UNIQUE KEY uk_id_schema_table (id, cp_schema, cp_table))`
)

// tableInfo is the keyed or the keyless definition in TiDB's table model.
func tableInfo(name string, primaryKey bool) string {
	flag := 0
	if primaryKey {
		flag = 4099 // not null, primary key, no default
	}
	return fmt.Sprintf(`{"name": {"O": %[1]q, "L": %[1]q}, "charset": "utf8mb4", "collate": "utf8mb4_unicode_ci",
		"pk_is_handle": %[2]t, "index_info": null, "max_col_id": 2, "version": 5, "cols": [
		{"id": 1, "offset": 0, "state": 5, "name": {"O": "id", "L": "id"},
			"type": {"Tp": 3, "Flag": %[3]d, "Flen": 11, "Decimal": 0, "Charset": "binary", "Collate": "binary"}},
		{"id": 2, "offset": 1, "state": 5, "name": {"O": "v", "L": "v"},
			"type": {"Tp": 15, "Flag": 0, "Flen": 40, "Decimal": 0, "Charset": "utf8mb4", "Collate": "utf8mb4_unicode_ci"}}]}`,
		name, primaryKey, flag)
}

// eventStart runs a statement, and returns where the first of its events with this text starts.
func eventStart(t *testing.T, db *harness.DB, statement, text string) harness.Position {
	at := db.Position()
	db.Exec(statement)
	events, err := db.Query("SHOW BINLOG EVENTS IN ? FROM ?", at.File, at.Offset)
	require.NoError(t, err)
	i := slices.IndexFunc(events, func(event []string) bool { return strings.Contains(event[5], text) })
	require.NotEqual(t, -1, i, "no %s in %v", text, events)
	at.Offset, err = strconv.ParseUint(events[i][1], 10, 64)
	require.NoError(t, err)
	return at
}

// The stock worker was killed while db1.tb was parked, with rows applied past its last checkpoint.
func TestTakeoverFromStockCheckpoint(t *testing.T) {
	mysql, tidb := harness.MySQL(t, testdb.Options{}), harness.TiDB(t)
	db1, db2 := mysql.Table("db1", "tb").Create(keyed), mysql.Table("db2", "tb").Create(keyed)
	// Only the checkpoint can tell that the shards lack this column.
	target := tidb.Table("merged", "tb").Create("(id INT PRIMARY KEY, v VARCHAR(40), note INT)" + options)
	logFrom, logTo := mysql.Table("other", "log").Create(keyless), tidb.Table("other", "log").Create(keyless)
	quietFrom, quietTo := mysql.Table("other", "quiet").Create(keyed), tidb.Table("other", "quiet").Create(keyed)
	tidb.Table("dm_meta", "t_syncer_checkpoint").Create(checkpointTable)
	checkpoint := func(database, table string, at harness.Position, info string) {
		_, err := tidb.SQL.ExecContext(t.Context(), `INSERT INTO dm_meta.t_syncer_checkpoint
			(id, cp_schema, cp_table, binlog_name, binlog_pos, binlog_gtid, table_info, is_global) VALUES ('s0', ?, ?, ?, ?, '', ?, ?)`,
			database, table, at.File, at.Offset, info, database == "")
		require.NoError(t, err)
	}

	// A run from the task's meta would bring this row, which the target has since lost.
	meta := mysql.Position()
	mysql.Exec("INSERT INTO other.quiet VALUES (-1, 'canary')", "SET sql_log_bin = 0; DELETE FROM other.quiet; SET sql_log_bin = 1")

	// A table's row can point inside a transaction, and the global one at a DDL's own event.
	checkpoint("db1", "tb", eventStart(t, mysql, "INSERT INTO db1.tb VALUES (-1, 'applied')", "COMMIT"), tableInfo("tb", true))
	checkpoint("", "", eventStart(t, mysql, "ALTER TABLE db1.tb COLLATE utf8mb4_bin", "ALTER"), "null")
	mysql.Exec("INSERT INTO db1.tb VALUES (-2, 'parked')")
	checkpoint("other", "log", eventStart(t, mysql, "INSERT INTO other.log VALUES (-1, 'once')", "COMMIT"), tableInfo("log", false))
	checkpoint("db2", "tb", eventStart(t, mysql, "INSERT INTO db2.tb VALUES (-3, 'applied')", "COMMIT"), tableInfo("tb", true))
	mysql.Exec("UPDATE db2.tb SET id = -4 WHERE id = -3", "INSERT INTO db2.tb VALUES (-3, 'unrecorded')", "INSERT INTO other.quiet VALUES (-2, 'unrecorded')")
	tidb.Exec("INSERT INTO merged.tb (id, v) VALUES (-1, 'applied'), (-4, 'applied'), (-3, 'unrecorded')",
		"INSERT INTO other.log VALUES (-1, 'once')", "INSERT INTO other.quiet VALUES (-2, 'unrecorded')")
	last := db2.Insert(1)
	logFrom.Insert(1)
	quietFrom.Insert(1)

	c := harness.NewCluster(t, harness.Options{})
	source := &harness.Source{ID: "s0", DB: mysql}
	c.AddSource(source)
	c.StartTask(&harness.Task{
		Name: "t", ShardMode: "optimistic", Sources: []*harness.Source{source}, Target: tidb, Databases: []string{"db*", "other"},
		Routes: []harness.Route{{Database: "db*", TargetDatabase: "merged"}}, From: map[string]harness.Position{"s0": meta},
	})
	c.AwaitHeld("t", harness.ShardName("s0", db1))
	c.AwaitEqual(logTo, logFrom)
	c.AwaitEqual(quietTo, quietFrom)
	c.Await("db2's last row", func() error {
		if !target.Has(last) {
			return fmt.Errorf("row %d is missing", last)
		}
		return nil
	})
	require.False(t, target.Has(-2), "the parked row went through")

	c.Ctl("shard-ddl-lock", "unlock", harness.LockID("t", target), "--action", "skip")
	harness.Churn(db1, db2)
	c.AwaitEqual(target, db1, db2)
	require.NoError(t, logTo.Equals(logFrom))

	// The table stays current, for a stock worker to go on from.
	end := mysql.Position()
	c.Await("stock's checkpoint to reach "+end.String(), func() error {
		at, err := tidb.Checkpoint("t", "s0")
		if err == nil && at.Before(end) {
			return fmt.Errorf("it is at %s", at)
		}
		return err
	})
	require.Equal(t, "utf8mb4_bin", tidb.Value("SELECT table_info->>'$.collate' FROM dm_meta.t_syncer_checkpoint WHERE cp_schema = 'db1'"))
}
