//go:build integration

package faults_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

func TestX7_X8_TheTargetTakesNoWrites(t *testing.T) {
	r := newRig(t, setup{mysqlTarget: true})
	bag := r.copied("bag", keyless)
	r.start()
	retries := func(cause string) {
		r.t.Helper()
		bag.churn()
		r.awaitStatus("a retry after "+cause, func(s harness.Subtask) bool {
			return s.Stage == "Running" && !s.Sync.Synced && strings.Contains(s.Retrying, cause)
		})
	}

	r.in("read-only")
	r.down.Spoil()
	r.down.Exec("SET GLOBAL super_read_only = ON")
	retries("read-only")
	r.down.Exec("SET GLOBAL read_only = OFF")
	r.exact()

	r.in("silent")
	r.downProxy.SetSilent(true)
	retries("the link is silent")
	r.Ctl("pause-task", taskName)
	r.downProxy.SetSilent(false)
	r.Ctl("resume-task", taskName)
	r.exact()
}

func TestS8_AnotherSourceDropsTheKey(t *testing.T) {
	r := newRig(t, setup{shardMode: "optimistic", twoSources: true, mysqlTarget: true})
	f := r.merged("tb", "(id INT NOT NULL, v INT, UNIQUE u (id))")
	r.start()
	other := f.shards[1]
	other.DB.Exec("INSERT INTO " + other.String() + " VALUES (1, 0)")
	r.exact()
	f.from().Alter("DROP INDEX u")
	r.awaitSynced()
	require.Empty(t, r.down.Column("SHOW INDEX FROM "+f.target.String()))
	other.DB.Exec("UPDATE " + other.String() + " SET v = 1")
	r.exact()
}

func TestAHugeRow(t *testing.T) {
	r := newRig(t, setup{mysqlTarget: true})
	f := r.copied("big", "(id INT PRIMARY KEY, v LONGBLOB)")
	r.start()
	r.up.Exec("INSERT INTO " + f.from().String() + " VALUES (1, ''), (2, REPEAT(UNHEX(SHA2('x', 256)), 2 << 20))")
	r.awaitSynced()
	const digest = "SELECT CONCAT(LENGTH(v), ' ', CRC32(v)) FROM %s ORDER BY id"
	require.Equal(t, r.up.Column(fmt.Sprintf(digest, f.from())), r.down.Column(fmt.Sprintf(digest, f.target)))
	t.Logf("a row of 64 MiB took the worker to %d MiB", r.Workers[0].Usage().PeakMemory>>20)
}
