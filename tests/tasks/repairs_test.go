//go:build integration

package tasks_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

// unreadable is a clause that the upstream takes, with a longer expression than we read.
var unreadable = "ADD CHECK (id <> -1" + strings.Repeat(" OR id <> -1", 600) + ")"

func TestRepairs(t *testing.T) {
	s := newSite(t, layout{})

	s.run("an unreadable DDL holds only its table, and is replaced", func(j *job) {
		tb, other := j.table("tb", plain), j.table("other", plain)
		j.start()
		tb.Alter("ADD c INT, " + unreadable)
		behind := tb.Insert(1)
		blocked := j.awaitBlocked(tb.Table)
		require.Contains(j, blocked.Reason, "binlog replace")
		require.Contains(j, blocked.DDLs[0], "ADD CHECK")
		j.Workers[0].Restart()
		j.flows(other)
		require.False(j, tb.to.Has(behind))
		require.Equal(j, blocked.Position, j.awaitBlocked(tb.Table).Position)

		require.Contains(j, j.refused("binlog", "replace", j.name, j.expand("ALTER TABLE to_$db.tb ADD c INT")), "upstream")
		j.Ctl("binlog", "replace", j.name, j.expand("ALTER TABLE $db.tb ADD c INT; ALTER TABLE $db.tb ADD INDEX i (c)"))
		j.flows(tb)
		require.Contains(j, j.indexes(tb.to), "i")

		tb.Alter(unreadable)
		j.awaitBlocked(tb.Table)
		j.Ctl("handle-error", j.name, "skip")
		j.flows(tb, other)

		// Scripts written for stock quote the statement once more.
		for i, quote := range []string{`"`, "'"} {
			tb.Alter(fmt.Sprintf("ADD q%d INT, %s", i, unreadable))
			j.awaitBlocked(tb.Table)
			j.Ctl("binlog", "replace", j.name, fmt.Sprintf("%sALTER TABLE %s ADD q%d INT;%[1]s", quote, tb.Table, i))
			j.flows(tb)
		}
	})

	s.run("a refused DDL holds only its table", func(j *job) {
		repaired, skipped, other := j.table("repaired", plain), j.table("skipped", plain), j.table("other", plain)
		j.start()
		j.down.Exec("INSERT INTO " + repaired.to.String() + " VALUES (-1, 'twin'), (-2, 'twin')")
		repaired.Alter("ADD c INT, ADD UNIQUE u (v)")
		skipped.Alter("ADD spot POINT FIRST")
		j.exec("INSERT INTO $db.skipped (id, v) VALUES (-1, 'behind')")
		require.Contains(j, j.awaitBlocked(repaired.Table).Reason, "Duplicate")
		blocked := j.awaitBlocked(skipped.Table)
		j.flows(other)
		require.False(j, skipped.to.Has(-1))
		require.Contains(j, j.refused("binlog", "skip", j.name), "-b")

		j.Shell(blocked.Commands[1])
		j.AwaitEqual(skipped.to, skipped.Table)
		j.down.Exec("DELETE FROM " + repaired.to.String() + " WHERE id < 0")
		j.Ctl("resume-task", j.name)
		j.flows(repaired)
		require.Contains(j, j.indexes(repaired.to), "u")
	})

	s.run("a later part of a statement is repaired", func(j *job) {
		tb, renamed := j.table("tb", plain), j.named("renamed")
		j.start()
		renamed.to.Create("(theirs INT)")
		tb.Alter(j.expand("ADD c INT, RENAME TO $db.renamed"))
		renamed.Insert(1)
		require.Contains(j, j.awaitBlocked(tb.Table).Reason, "exists")
		j.Ctl("pause-task", j.name)
		j.down.Exec("DROP TABLE " + renamed.to.String())
		j.Ctl("binlog", "inject", j.name, j.expand("ALTER TABLE $db.tb ADD INDEX injected (c)"))
		j.Ctl("resume-task", j.name)
		j.flows(renamed)
		require.Contains(j, j.indexes(renamed.to), "injected")
	})

	s.run("repairs ahead of time are listed, kept and reverted", func(j *job) {
		tb := j.table("tb", plain)
		j.start()
		j.Ctl("pause-task", j.name)
		var at []string
		for _, clause := range []string{"ADD INDEX skipped (v)", "ADD INDEX reverted (v, id)", "ADD c INT"} {
			at = append(at, j.up.Position().String())
			tb.Alter(clause)
		}
		j.Ctl("binlog", "skip", j.name, "-b", at[0])
		j.Ctl("binlog", "skip", j.name, "-b", at[1])
		j.Ctl("binlog", "inject", j.name, "-b", at[2], j.expand("ALTER TABLE $db.tb ADD INDEX injected (id, v)"))
		j.Ctl("binlog", "revert", j.name, "-b", at[1])
		j.refused("binlog", "revert", j.name, "-b", at[1])
		j.Workers[0].Restart()
		j.AwaitStage(j.name, "Paused")
		listed := j.Ctl("binlog", "list", j.name).Stdout
		require.Contains(j, listed, at[0])
		require.NotContains(j, listed, at[1])
		require.Contains(j, listed, "injected")
		j.Ctl("resume-task", j.name)
		j.flows(tb)
		require.ElementsMatch(j, []string{"PRIMARY", "reverted", "injected"}, j.indexes(tb.to))
	})

	s.run("a row that does not fit is skipped alone", func(j *job) {
		tb := j.empty("tb", plain)
		tb.to.Create(plain)
		j.start()
		j.down.Exec("INSERT INTO " + tb.to.String() + " VALUES (2, 'theirs')")
		j.exec("INSERT INTO $db.tb VALUES (1, 'a'), (2, 'b'), (3, 'c')")
		j.awaitBlocked(tb.Table)
		j.Ctl("binlog", "skip", j.name)
		j.awaitSynced()
		j.requireRows(tb, "[[1 a] [2 theirs] [3 c]]")
	})

	s.run("a row is skipped alone after a restart too", func(j *job) {
		tb := j.empty("tb", plain)
		tb.to.Create(plain)
		j.start()
		j.down.Exec("INSERT INTO " + tb.to.String() + " VALUES (2, 'theirs')")
		j.exec("INSERT INTO $db.tb VALUES (1, 'a'), (2, 'b'), (3, 'c')")
		at := j.awaitBlocked(tb.Table).Position
		j.Ctl("pause-task", j.name)
		// The new worker has read nothing, so only the checkpoint says that one row is the cause.
		j.Workers[0].Restart()
		j.AwaitStage(j.name, "Paused")
		j.Ctl("binlog", "skip", j.name, "-b", at)
		j.Ctl("resume-task", j.name)
		j.awaitSynced()
		j.requireRows(tb, "[[1 a] [2 theirs] [3 c]]")
	})

	s.run("binlog-schema", func(j *job) {
		tb := j.table("tb", plain)
		j.start()
		schema := func(action string, more ...string) string {
			return j.Ctl(append([]string{"binlog-schema", action, "-s", "s0", j.name, j.name, "tb"}, more...)...).Stdout
		}
		unlogged := func(clause string) {
			j.exec("SET sql_log_bin = 0; ALTER TABLE $db.tb " + clause + "; SET sql_log_bin = 1")
			tb.to.Alter(clause)
			tb.Insert(1)
			require.Contains(j, j.awaitBlocked(tb.Table).Reason, "binlog-schema")
		}
		require.Contains(j, schema("list"), "`v` VARCHAR(40)")

		unlogged("ADD a INT")
		schema("update", j.WriteFile("tb.sql", "CREATE TABLE tb (id INT PRIMARY KEY, v VARCHAR(40), a INT) COLLATE utf8mb4_bin"))
		j.flows(tb)
		unlogged("ADD b INT")
		schema("update", "--from-source")
		j.flows(tb)
		unlogged("ADD c INT")
		schema("delete")
		j.flows(tb)
		unlogged("ADD d INT")
		j.Ctl("operate-schema", "remove", "-s", "s0", j.name, "-d", j.name, "-t", "tb")
		j.flows(tb)
		unlogged("ADD e INT")
		schema("update", "--from-target")
		j.flows(tb)
		require.Contains(j, j.Ctl("operate-schema", "get", "-s", "s0", j.name, "-d", j.name, "-t", "tb").Stdout, "`e` INT")
		unlogged("ADD f INT")
		schema("update", "--from-source", "--flush=false", "--sync=false")
		j.flows(tb)
		unlogged("ADD g INT")
		schema("update", "--from-source", "--flush", "--sync")
		j.Workers[0].Restart()
		j.flows(tb)
		require.Contains(j, j.refused("binlog-schema", "list", "-s", "s0", j.name, j.name, "absent"), "absent")
	})

	s.run("on a held shard", func(j *job) {
		m := j.merge("optimistic", "tb", 2)
		j.start()
		hold := func(clause string) {
			m.shards[0].Alter(clause)
			harness.Churn(m.shards...)
			j.AwaitHeld(j.name, m.names[0])
		}
		hold("CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci")
		require.Contains(j, j.Ctl("binlog-schema", "list", "-s", "s0", j.name, m.shards[0].Database, "tb").Stdout, "utf8mb4_bin")
		j.Ctl("binlog", "skip", j.name)
		j.merges(m)
		j.AwaitNoLock(j.name)
		require.Equal(j, "utf8mb4_bin", m.to.Collation())

		hold("ADD c INT, RENAME COLUMN v TO w")
		j.Ctl("binlog", "replace", j.name, "ALTER TABLE "+m.shards[0].String()+" ADD c INT")
		m.shards[0].Supplies["v"] = "`w`"
		j.merges(m)
		require.Equal(j, "id v c", j.columns(m.to))
		j.AwaitHeld(j.name)
	})

	s.run("binlog-schema update on a held shard", func(j *job) {
		m := j.merge("optimistic", "tb", 2)
		j.start()
		m.shards[0].Alter("MODIFY v VARCHAR(40) COLLATE utf8mb4_general_ci")
		j.AwaitHeld(j.name, m.names[0])
		harness.Churn(m.shards...)
		// Against the schema that it leads to, the held DDL changes nothing.
		j.Ctl("binlog-schema", "update", "-s", "s0", j.name, m.shards[0].Database, "tb", "--from-source")
		j.merges(m)
		j.AwaitHeld(j.name)
	})

	s.run("config gives a file that starts the same task", func(j *job) {
		tb := j.empty("tb", plain)
		j.filter(map[string]keys{"tb": ignore("delete")})
		j.start()
		saved := j.WriteFile("saved.yaml", "")
		j.Ctl("config", "task", j.name, "-p", saved)
		require.Contains(j, j.Ctl("get-config", "source", "s0").Stdout, "source-id: s0")
		require.Contains(j, j.Ctl("config", "worker", "w0").Stdout, j.Workers[0].Addr)
		require.Contains(j, j.Ctl("config", "master", "m0").Stdout, j.Masters[0].Addr)
		j.Ctl("stop-task", j.name)
		// The password is masked, and the target's is empty.
		j.Shell(`sed 's/password: .*/password: ""/' saved.yaml > again.yaml; dmctl start-task again.yaml`)
		threeKinds(tb)
		j.awaitSynced()
		j.requireRows(tb, "[[1 a] [2 new] [3 c]]")
	})
}
