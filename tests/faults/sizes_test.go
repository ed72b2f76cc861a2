//go:build integration

package faults_test

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

var manyTables = flag.Int("tables", 200, "how many tables TestManyTables replicates")

// logCost reports what a test has cost the worker, for docs/performance.md.
func (r *rig) logCost(what string, since time.Time) {
	usage := r.Workers[0].Usage()
	r.t.Logf("%s: %s; the worker used %s of CPU and %d MiB", what, time.Since(since).Round(100*time.Millisecond), usage.CPU, usage.PeakMemory>>20)
}

func TestAHugeRow(t *testing.T) {
	r := newRig(t, setup{mysqlTarget: true})
	f := r.copied("big", "(id INT PRIMARY KEY, v LONGBLOB)")
	r.start()
	began := time.Now()
	r.up.Exec("INSERT INTO " + f.from().String() + " VALUES (1, ''), (2, REPEAT(UNHEX(SHA2('x', 256)), 2 << 20))")
	r.awaitSynced()
	r.logCost("a row of 64 MiB", began)
	const digest = "SELECT CONCAT(LENGTH(v), ' ', CRC32(v)) FROM %s ORDER BY id"
	require.Equal(t, r.up.Column(fmt.Sprintf(digest, f.from())), r.down.Column(fmt.Sprintf(digest, f.target)))
}

func TestAThousandColumns(t *testing.T) {
	r := newRig(t, setup{shardMode: "optimistic"})
	definition := "(id INT PRIMARY KEY"
	for i := range 999 {
		definition += fmt.Sprintf(", c%d INT", i)
	}
	f := r.add(r.down.Table("merged", "wide"), r.up.Table("db1", "wide").Create(definition+")"), r.up.Table("db2", "wide").Create(definition+")"))
	r.task.Mode = "all"
	r.churn()
	began := time.Now()
	r.start()
	for _, shard := range f.shards {
		shard.Alter("RENAME COLUMN c500 TO middle, ADD last INT")
		r.churn()
	}
	r.exact()
	r.Ctl("verify-task", taskName)
	r.logCost("two shards of 1,000 columns", began)
}

func TestManyTables(t *testing.T) {
	r := newRig(t, setup{shardMode: "optimistic", mysqlTarget: true})
	r.up.Spoil()
	r.down.Spoil()
	var rows []string
	for i := range *manyTables {
		name := fmt.Sprint("t", i)
		f := r.add(r.down.Table("other", name), r.up.Table("other", name).Create(keyed))
		f.from().Insert(1)
		rows = append(rows, "INSERT INTO "+f.from().String()+" VALUES (-1, 'new')")
	}
	r.task.Mode = "all"
	began := time.Now()
	r.start()
	r.up.Exec(rows...)
	r.awaitSynced()
	r.logCost(fmt.Sprint(*manyTables, " tables, copied and then written"), began)
	r.Workers[0].Restart()
	r.flows[0].churn()
	r.exact()
}

func TestX12_ASlowTableStallsNoOther(t *testing.T) {
	r := newRig(t, setup{mysqlTarget: true})
	bag, other := r.copied("bag", keyless), r.copied("tb", keyed)
	r.start()
	r.up.Exec("INSERT INTO " + bag.from().String() + " SELECT n, 'old' FROM " + numbers(4) + " WHERE n < 5000")
	r.exact()

	// Until the lock goes, the target cannot get through the update, however fast it is.
	locker, err := r.down.SQL.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	defer func() { _ = locker.Rollback() }()
	_, err = locker.ExecContext(t.Context(), "UPDATE "+bag.target.String()+" SET v = 'locked'")
	require.NoError(t, err)
	r.up.Exec("UPDATE " + bag.from().String() + " SET v = 'new'")
	r.flowsOn(other)
	r.awaitStatus("the slow table to be named", func(s harness.Subtask) bool {
		return !s.Sync.Synced && strings.Contains(strings.Join(s.Sync.Warnings, "\n"), bag.from().String()+" is behind")
	})
	require.NoError(t, locker.Rollback())
	r.exact()
}
