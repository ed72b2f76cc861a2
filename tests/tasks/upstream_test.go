//go:build integration

package tasks_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

// TestUpstreams takes a task through its life on $MYSQLD, and on each server in the list $OTHER_MYSQLDS.
func TestUpstreams(t *testing.T) {
	for i, binary := range append([]string{""}, filepath.SplitList(os.Getenv("OTHER_MYSQLDS"))...) {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			j := newSite(t, layout{upstream: testdb.Options{Binary: binary, GTID: true}}).newJob()
			t.Log(j.up.Value("SELECT VERSION()"))
			lifeOfATask(j)
		})
	}
}

func lifeOfATask(j *job) {
	m := j.merge("optimistic", "tb", 2)
	typed := j.empty("typed", `(id INT PRIMARY KEY, u BIGINT UNSIGNED, d DECIMAL(20, 6), f DOUBLE, ts TIMESTAMP(3) NULL, dt DATETIME(6),
		tm TIME(2), y YEAR, e ENUM('a', 'b'), st SET('a', 'b'), bits BIT(9), bin VARBINARY(9), body TEXT, twice INT AS (id * 2) STORED)`)
	insert := func(id int) {
		j.exec(fmt.Sprintf(`INSERT INTO $db.typed (id, u, d, f, ts, dt, tm, y, e, st, bits, bin, body) VALUES (%d, 18446744073709551615,
			-12345678901234.000001, 1e-300, '2024-03-31 01:30:00.123', '1000-01-01 00:00:00.000001', '-838:59:58.99', 2155, 'b', 'a,b',
			b'100000001', x'00ff27', '😀\\')`, id))
	}
	insert(1)
	j.task.Settings["online-ddl"] = true
	j.start()
	insert(2)
	j.exec("UPDATE $db.typed SET id = 3, e = 'a' WHERE id = 1")
	j.AwaitEqual(typed.to, typed.Table)

	j.exec("FLUSH BINARY LOGS")
	born := j.table("born", "(id INT, v VARCHAR(20))")
	born.Alter("ADD c DATETIME FIRST, ADD INDEX i (v)")
	j.exec("RENAME TABLE $db.born TO $db.grown")
	j.migrate(m.shards[0], "ADD c INT").cutOver()
	j.flows(j.named("grown"))
	j.merges(m)

	m.shards[1].Alter("CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_ci")
	j.AwaitHeld(j.name, m.names[1])
	harness.Churn(m.shards...)
	j.Workers[0].Restart()
	j.Ctl("shard-ddl-lock", "unlock", m.lock, "--action", "skip")
	j.merges(m)
	j.flows(j.named("grown"))
	j.awaitSynced()
	j.down.Exec("UPDATE "+typed.to.String()+" SET e = 'a', f = 0", "DELETE FROM "+m.to.String()+" LIMIT 2")
	j.Ctl("resync", j.name, "--wait")
	require.NoError(j, errors.Join(typed.to.Equals(typed.Table), m.to.Equals(m.shards...)))
	require.NoError(j, j.Try("verify-task", j.name).Err())
}
