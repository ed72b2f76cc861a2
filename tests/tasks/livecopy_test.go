//go:build integration

package tasks_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

// midCopy has a copy stand still after the first chunk that it writes to a table, until during has run.
func (j *job) midCopy(link *testdb.Proxy, target *harness.Table, begin, during func()) {
	j.Helper()
	trap := link.Trap(testdb.HangReply, j.nth(1, "(INSERT|REPLACE) INTO "+target.String()))
	begin()
	j.awaitSprung("a chunk of "+target.String(), trap)
	during()
	trap.Release()
}

func TestCopyOfALiveSource(t *testing.T) {
	var down *testdb.Proxy
	s := newSite(t, layout{prepare: func(s *site) {
		down = s.down.Proxy()
		leastPrivileges(s.up)
	}})
	big := func(j *job) merged {
		m := j.merge("optimistic", "tb", 2)
		for i, shard := range m.shards {
			fill(shard, fmt.Sprintf("2 * n + %d, n", i), 1_000_000, 3000)
		}
		j.task.Instance["loader-thread"], j.task.Instance["mydumper-thread"] = 1, 1
		return m
	}

	s.run("C4 a long query and an open transaction stop neither the copy nor a writer", func(j *job) {
		m := big(j)
		slow, end := context.WithCancel(j.Context())
		defer end()
		query := "SELECT SLEEP(3600) FROM " + m.shards[0].String() + " LIMIT 1"
		go func() { _, _ = j.up.SQL.ExecContext(slow, query) }()
		open, err := j.up.SQL.BeginTx(slow, nil)
		require.NoError(j, err)
		_, err = open.ExecContext(slow, "UPDATE "+m.shards[1].String()+" SET v = 'late' WHERE id = 2000001")
		require.NoError(j, err)
		j.midCopy(down, m.to, func() { j.StartTask(j.task) }, func() { harness.Churn(m.shards...) })
		j.awaitSynced()
		require.NoError(j, open.Commit())
		j.merges(m)
		j.up.Exec("KILL " + j.up.Value("SELECT id FROM information_schema.processlist WHERE info = ?", query))
	})

	s.run("C6 a DDL, a conflict and an unlock during the first copy", func(j *job) {
		m := big(j)
		j.midCopy(down, m.to, func() { j.StartTask(j.task) }, func() {
			for _, shard := range m.shards {
				j.up.Exec("UPDATE " + shard.String() + " SET id = 6000000 - id WHERE id < 2000010 AND id >= 2000000")
				j.up.Exec("UPDATE " + shard.String() + " SET id = -id WHERE id BETWEEN 2005990 AND 2006000")
				shard.Alter("ADD c INT DEFAULT 5")
			}
			m.shards[0].Alter("COLLATE utf8mb4_general_ci")
			m.shards[1].Alter("COLLATE utf8mb4_unicode_ci")
			harness.Churn(m.shards...)
		})
		j.AwaitHeld(j.name, m.names...)
		j.Ctl("shard-ddl-lock", "unlock", m.lock, "--force-remove")
		j.merges(m)
		j.awaitSynced()
	})

	s.run("C6 a rename during a resync of text and composite keys", func(j *job) {
		m := j.merge("optimistic", "tb", 2)
		for i, shard := range m.shards {
			shard.Alter("DROP PRIMARY KEY, ADD k VARCHAR(20) NOT NULL DEFAULT '', ADD PRIMARY KEY (k, id)")
			fill(shard, fmt.Sprintf("2 * n + %d, n, CONCAT(ELT(1 + n %% 3, 'a', 'Ä', 'B '), n %% 50)", i), 1_000_000, 3000)
		}
		j.start()
		j.down.Exec("DELETE FROM " + m.to.String() + " WHERE id % 7 = 0")
		j.midCopy(down, m.to, func() { j.Ctl("resync", j.name) }, func() {
			for _, shard := range m.shards {
				j.up.Exec("UPDATE " + shard.String() + " SET k = IF(k = 'a0', 'ÿ', '0') WHERE k IN ('a0', 'Ä49')")
				shard.Alter("RENAME COLUMN v TO w")
				harness.Churn(m.shards...)
			}
		})
		j.awaitSynced()
		require.NoError(j, m.to.Equals(m.shards...))
	})

	s.run("P6 XA transactions that are prepared before the copy", func(j *job) {
		tb := j.table("tb", plain)
		for i, name := range []string{"kept", "undone"} {
			j.up.InSession(fmt.Sprintf("XA START '%s'; INSERT INTO %s VALUES (%d, 'xa'); XA END '%[1]s'; XA PREPARE '%[1]s'", name, tb.Table, -1-i))
		}
		j.StartTask(j.task)
		j.awaitRow(tb.to, tb.Insert(1))
		j.exec("XA COMMIT 'kept'", "XA ROLLBACK 'undone'")
		j.awaitSynced()
		require.NoError(j, tb.to.Equals(tb.Table))
		require.True(j, tb.to.Has(-1))
	})

	s.run("C8 cascades are told of before the start, and a resync follows them", func(j *job) {
		parent, child := j.table("parent", plain), j.named("child")
		child.Create(j.expand(`(id INT PRIMARY KEY, owner INT, friend INT,
			FOREIGN KEY (owner) REFERENCES $db.parent (id) ON DELETE CASCADE, FOREIGN KEY (friend) REFERENCES $db.parent (id) ON DELETE SET NULL)`))
		j.exec("INSERT INTO $db.parent VALUES (-1, 'goes'), (-2, 'stays')", "INSERT INTO $db.child VALUES (1, -1, -2), (2, -2, -1)")
		require.Regexp(j, "foreign key of .*child.* cascades.*resync", j.Ctl("start-task", j.WriteFile("cascading.yaml", j.task.YAML())).Stdout)
		j.awaitSynced()
		j.exec("DELETE FROM $db.parent WHERE id = -1")
		j.Ctl("resync", j.name, "--wait", "--delete-extra")
		require.NoError(j, child.to.Equals(child.Table))
		j.flows(parent)
	})

	s.run("C5 another worker goes on from the last chunk", func(j *job) {
		m := big(j)
		fill(m.shards[0], "2 * n, n", 1_003_000, 9000)
		j.task.Syncer = keys{"checkpoint-flush-interval": 1}
		first, spare := j.WorkerOf("s0"), j.AddWorker()
		trap := down.Trap(testdb.HangReply, j.nth(3, "INSERT INTO "+m.to.String()))
		j.StartTask(j.task)
		j.awaitSprung("its third chunk", trap)
		j.Await("the checkpoint to have a chunk", func() error {
			if states := j.down.Column("SELECT 1 FROM dm_meta.`" + j.name + "_syncer_state` WHERE LOCATE('\"after\"', state)"); len(states) == 0 {
				return fmt.Errorf("the status is %+v", j.copyStatus())
			}
			return nil
		})
		// A row behind the last chunk stays as it is only if the copy does not begin again.
		j.down.Exec("UPDATE " + m.to.String() + " SET v = 'seen' WHERE id = 2000000")
		first.Kill()
		trap.Release()
		require.Same(j, spare, j.WorkerOf("s0"))
		j.awaitSynced()
		j.up.Exec("SET sql_log_bin = 0; UPDATE " + m.shards[0].String() + " SET v = 'seen' WHERE id = 2000000; SET sql_log_bin = 1")
		j.merges(m)
	})
}

// With semi-sync a transaction is in the binlog for a while before any snapshot sees it.
func TestCopyOfASemiSyncSource(t *testing.T) {
	j := newSite(t, layout{mysqlTarget: true}).newJob()
	tb := j.table("tb", plain)
	j.up.Spoil()
	j.exec("INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'", "SET GLOBAL rpl_semi_sync_source_timeout = 3600000")
	for round, begin := range []func(){
		func() { j.StartTask(j.task) },
		func() { j.Ctl("resync", j.name, "--delete-extra") },
	} {
		j.exec("SET GLOBAL rpl_semi_sync_source_enabled = ON")
		committed := make(chan error, 1)
		go func() {
			_, err := j.up.SQL.ExecContext(j.Context(), fmt.Sprintf("INSERT INTO %s VALUES (%d, 'unacknowledged')", tb.Table, -1-round))
			committed <- err
		}()
		j.Await("the commit to wait for a replica", func() error {
			if len(j.up.Column("SELECT 1 FROM information_schema.processlist WHERE state LIKE '%semi-sync ACK%'")) == 0 {
				return errors.New("none does")
			}
			return nil
		})
		begin()
		j.Await("the copy to have begun", func() error {
			status := j.copyStatus()
			// The target's table may not exist yet.
			arrived, _ := j.down.Query("SELECT 1 FROM "+tb.to.String()+" WHERE id = ?", -1-round)
			if len(status.Copies) == 0 && status.Unit != "Dump" && len(arrived) == 0 {
				return fmt.Errorf("the status is %+v", status)
			}
			return nil
		})
		j.exec("SET GLOBAL rpl_semi_sync_source_enabled = OFF")
		require.NoError(j, <-committed)
		j.awaitSynced()
		require.NoError(j, tb.to.Equals(tb.Table))
	}
}
