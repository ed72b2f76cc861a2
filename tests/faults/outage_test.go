//go:build integration

package faults_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

func (r *rig) awaitRetrying(db *harness.DB) {
	r.t.Helper()
	r.awaitStatus("the status to name the database that is down", func(s harness.Subtask) bool {
		return s.Stage == "Running" && strings.Contains(s.Retrying, fmt.Sprint(":", db.Access.Port))
	})
}

func TestF9_DatabasesRestart(t *testing.T) {
	r := newRig(t, setup{shardMode: "optimistic"})
	bag, f := r.copied("bag", keyless), r.merged("tb", keyed)
	r.up.Spoil()
	r.down.Spoil()
	// The test servers do not sync, and a source that loses commits is another story.
	r.up.Exec("SET GLOBAL innodb_flush_log_at_trx_commit = 1, GLOBAL sync_binlog = 1")
	r.start()
	r.churn()
	f.alter("RENAME COLUMN v TO w")
	r.AwaitHeld(taskName, f.name())

	r.in("the source is killed")
	r.up.Server.Kill()
	r.awaitRetrying(r.up)
	require.NoError(t, r.up.Server.Restart(t.Context()))
	r.flowsOn(bag)

	r.in("the target is killed")
	r.down.Server.Kill()
	bag.churn()
	r.awaitRetrying(r.down)
	// Both the lock's DDL and the rows have to wait for the target.
	f.shards[1].Alter("RENAME COLUMN v TO w")
	r.churn()
	require.NoError(t, r.down.Server.Restart(t.Context()))
	r.exact()
	require.Len(t, f.target.DDLJobs(), 1)

	r.in("a worker starts while neither can be reached")
	r.upProxy.SetDown(true)
	r.downProxy.SetDown(true)
	r.Workers[0].Restart()
	r.churn()
	r.awaitStatus("retries", func(s harness.Subtask) bool { return s.Stage == "Running" && s.Retrying != "" })
	r.upProxy.SetDown(false)
	r.downProxy.SetDown(false)
	r.exact()
	r.awaitStatus("the retries to end", func(s harness.Subtask) bool { return s.Retrying == "" })
}

// purge removes all of the source's binlog but a new file.
func (r *rig) purge(readerAtEnd bool) {
	r.up.Exec("FLUSH BINARY LOGS")
	if readerAtEnd {
		// A file that is being sent cannot be purged.
		r.flowsOn(r.flows[0])
	}
	r.Await("the purge", func() error {
		r.up.Exec("PURGE BINARY LOGS TO '" + r.up.Position().File + "'")
		if files := r.up.Column("SHOW BINARY LOGS"); len(files) > 1 {
			return fmt.Errorf("%v are left", files)
		}
		return nil
	})
}

func TestF9_BinlogPurged(t *testing.T) {
	r := newRig(t, setup{shardMode: "optimistic"})
	log, f := r.copied("log", keyed), r.merged("tb", keyed)
	r.up.Spoil()
	r.start()
	f.from().Alter("COLLATE utf8mb4_unicode_ci")
	lost, file := f.from().Insert(1), r.up.Position().File
	r.AwaitHeld(taskName, f.name())
	r.purge(true)
	later := f.from().Insert(1)
	r.Ctl(f.unlock("skip")...)

	for _, retry := range []func(){func() {}, func() { r.Ctl("resume-task", taskName) }, r.Workers[0].Restart} {
		retry()
		said := r.blocked(f.from())
		require.Contains(t, said, file)
		require.Contains(t, said, "purged")
		r.flowsOn(log)
		f.shards[1].Insert(1)
		r.AwaitEqual(f.target, f.shards[1])
		require.False(t, f.target.Has(lost) || f.target.Has(later), "the shard went on past a gap")
	}

	r.in("purged under the whole source")
	r.Ctl("pause-task", taskName)
	log.from().Insert(1)
	r.purge(false)
	later = log.from().Insert(1)
	r.Try("resume-task", taskName)
	require.Contains(t, r.awaitPaused(), "purged")
	require.False(t, log.target.Has(later), "the task went on past a gap")
}

func TestF9_WhatTheBinlogLacks(t *testing.T) {
	r := newRig(t, setup{})
	const definition = "(id INT PRIMARY KEY, v VARCHAR(40), j JSON)"
	cases := []struct {
		cause      string
		statements string
		*flow
	}{
		{cause: "binlog_row_image", statements: "SET binlog_row_image = MINIMAL; UPDATE %s SET v = 'new'"},
		{cause: "binlog_row_value_options", statements: "SET binlog_row_value_options = PARTIAL_JSON; UPDATE %s SET j = JSON_SET(j, '$.n', 2)"},
		{cause: "logged as a statement", statements: "SET binlog_format = STATEMENT; UPDATE %s SET v = 'new'"},
	}
	for i := range cases {
		cases[i].flow = r.copied(fmt.Sprint("tb", i), definition)
	}
	log := r.copied("log", keyed)
	r.start()
	for _, c := range cases {
		r.in("%s", c.cause)
		r.up.Exec("INSERT INTO " + c.from().String() + " VALUES (1, 'old', JSON_OBJECT('n', 1, 'pad', REPEAT('x', 200)))")
		r.up.InSession(fmt.Sprintf(c.statements, c.from()))
		r.up.Exec("INSERT INTO " + c.from().String() + " (id) VALUES (2)")
		require.Contains(t, r.blocked(c.from()), c.cause)
		r.flowsOn(log)
		require.Equal(t, []string{"old"}, r.down.Column("SELECT v FROM "+c.target.String()))
	}
}

func TestF9_CompressedTransactions(t *testing.T) {
	r := newRig(t, setup{})
	bag, plain := r.copied("bag", keyless), r.copied("plain", keyed)
	r.start()
	trap := r.downProxy.Trap(testdb.HangReply, rowsOf(bag.target))
	from := r.up.Position()
	r.up.InSession("SET binlog_transaction_compression = ON", "BEGIN",
		fmt.Sprintf("INSERT INTO %s SELECT n DIV 2, 'twin' FROM %s", bag.from(), numbers(4)),
		fmt.Sprintf("INSERT INTO %s SELECT n, 'one' FROM %s", plain.from(), numbers(3)),
		"UPDATE "+plain.from().String()+" SET v = 'two' WHERE id % 2", "DELETE FROM "+bag.from().String()+" LIMIT 3", "COMMIT")
	events, err := r.up.Query(fmt.Sprintf("SHOW BINLOG EVENTS IN '%s' FROM %d LIMIT 2", from.File, from.Offset))
	require.NoError(t, err)
	require.Contains(t, fmt.Sprint(events), "Transaction_payload")
	r.awaitSprung("the first commit", trap)
	r.Workers[0].Restart()
	r.exact()
}

func TestUpstreamFailoverByGTID(t *testing.T) {
	r := newRig(t, setup{shardMode: "optimistic", gtid: true})
	replica := harness.MySQL(t, testdb.Options{GTID: true})
	// The replica starts level with the source, and with other file names and offsets.
	replica.Exec("FLUSH BINARY LOGS", "FLUSH BINARY LOGS", fmt.Sprintf("SET GLOBAL gtid_purged = '+%s'", r.up.Position().GTID))
	replica.Follow(r.up)
	bag, f := r.copied("bag", keyless), r.merged("tb", keyed)
	r.start()
	r.churn()
	f.alter("RENAME COLUMN v TO w")
	r.AwaitHeld(taskName, f.name())
	r.flowsOn(bag)

	// These rows reach only the replica.
	r.upProxy.SetDown(true)
	r.awaitRetrying(r.up)
	r.churn()
	replica.Detach(r.up)
	r.up.Server.Kill()
	r.up = replica
	for _, f := range r.flows {
		for _, shard := range f.shards {
			shard.DB = replica
		}
	}
	r.upProxy.Redirect(replica.Server.Addr())
	r.upProxy.SetDown(false)

	r.flowsOn(bag)
	r.AwaitHeld(taskName, f.name())
	f.shards[1].Alter("RENAME COLUMN v TO w")
	r.churn()
	r.exact()
	require.Len(t, f.target.DDLJobs(), 1)
	r.Workers[0].Restart()
	r.churn()
	r.exact()
}
