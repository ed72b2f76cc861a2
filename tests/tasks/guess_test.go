//go:build integration

package tasks_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

func TestCutOversOfTheRealTool(t *testing.T) {
	// The tool refuses drop_swap on later releases.
	s := newSite(t, layout{upstream: testdb.Options{Release: testdb.MySQL57}})
	for _, online := range []bool{true, false} {
		s.run(fmt.Sprint("each way to swap, with online-ddl ", online), func(j *job) {
			j.task.Settings["online-ddl"] = online
			tb := j.table("tb", plain)
			// The tool chooses among its ways by the foreign keys that refer to the table.
			j.exec("CREATE TABLE $db.child (id INT PRIMARY KEY, tb INT, CONSTRAINT fk FOREIGN KEY (tb) REFERENCES $db.tb (id))")
			j.start()
			const method = "--alter-foreign-keys-method="
			columns := "id v"
			for i, flags := range [][]string{
				{method + "drop_swap"},
				{method + "rebuild_constraints", "--no-drop-old-table"},
				{method + "auto"},
				{method + "none", "--force"},
			} {
				j.exec("DROP TABLE IF EXISTS $db._tb_old")
				j.ptOSC(tb.Table, fmt.Sprintf("ADD c%d INT DEFAULT %[1]d", i), flags...)
				j.flows(tb)
				columns += fmt.Sprint(" c", i)
				require.Equal(j, columns, j.columns(tb.to), "%v", flags)
			}
			j.awaitSynced()
		})
	}

	s.run("a name of the user's choice", func(j *job) {
		j.task.Settings["online-ddl"] = true
		tb := j.table("tb", plain)
		j.start()
		j.ptOSC(tb.Table, "CHANGE v w VARCHAR(60)", "--new-table-name=forced")
		j.flows(tb)
		require.Equal(j, "id w", j.columns(tb.to))
		j.awaitSynced()
		require.Equal(j, []string{"tb"}, j.targetTables("to_$db"))
	})

	s.run("merged shards without online-ddl", func(j *job) {
		j.task.Settings["online-ddl"] = false
		m := j.merge("optimistic", "tb", 2)
		j.start()
		for _, shard := range m.shards {
			j.ptOSC(shard, "ADD c INT")
			j.merges(m)
		}
		require.Equal(j, "id v c", j.columns(m.to))
		j.AwaitNoLock(j.name)
	})
}

func TestSharedTargetsOutliveADrop(t *testing.T) {
	s := newSite(t, layout{sources: 2})
	for _, shards := range []int{2, 3} {
		s.run(fmt.Sprint(shards, " tables on two sources, without a shard mode"), func(j *job) {
			m := j.merge("", "tb", shards)
			j.start()
			j.merges(m)
			rows := j.down.Value("SELECT COUNT(*) FROM " + m.to.String())
			for _, shard := range m.shards {
				shard.DB.Exec("TRUNCATE TABLE "+shard.String(), "DROP TABLE "+shard.String())
				j.awaitSynced()
			}
			require.Equal(j, rows, j.down.Value("SELECT COUNT(*) FROM "+m.to.String()))
		})
	}

	s.run("a dropped database's target keeps the tables that were never the upstream's", func(j *job) {
		j.table("tb", plain)
		j.start()
		j.named("theirs").to.Create(plain).Insert(1)
		j.exec("DROP DATABASE $db")
		j.awaitSynced()
		require.Equal(j, []string{"theirs"}, j.targetTables("to_$db"))
	})
}

func TestFirstSchemas(t *testing.T) {
	s := newSite(t, layout{})
	const upstream = "(id INT PRIMARY KEY, qty INT, price INT, state ENUM('open','paid'))"
	// replay starts the task before a row and a DDL that the upstream is past.
	replay := func(j *job, target string) (tb, other copied) {
		tb, other = j.named("tb"), j.named("other")
		tb.Create(upstream)
		tb.to.Create(target)
		other.Create(plain)
		j.task.Mode, j.task.From = "incremental", map[string]harness.Position{"s0": j.up.Position()}
		j.exec("INSERT INTO $db.tb VALUES (1, 2, 300, 'paid')", "ALTER TABLE $db.tb ADD note INT FIRST")
		j.StartTask(j.task)
		return tb, other
	}

	s.run("the target stands in for a table that has changed since", func(j *job) {
		tb, _ := replay(j, upstream)
		j.awaitSynced()
		j.AwaitEqual(tb.to, tb.Table)
	})

	for doubt, target := range map[string]string{
		"order":  "(id INT PRIMARY KEY, price INT, qty INT, state ENUM('open','paid'))",
		"labels": "(id INT PRIMARY KEY, qty INT, price INT, state ENUM('new','open','paid'))",
		"sign":   "(id INT PRIMARY KEY, qty INT UNSIGNED, price INT, state ENUM('open','paid'))",
	} {
		s.run("but not with another "+doubt, func(j *job) {
			tb, other := replay(j, target)
			require.Contains(j, j.awaitBlocked(tb.Table).Reason, "binlog-schema update")
			j.flows(other)
			require.Equal(j, "0", j.down.Value("SELECT COUNT(*) FROM "+tb.to.String()))
			j.Ctl("binlog-schema", "update", "-s", "s0", j.name, j.name, "tb", j.WriteFile("tb.sql", "CREATE TABLE tb "+upstream))
			j.awaitSynced()
			require.Equal(j, "2 300 paid", j.down.Value("SELECT CONCAT_WS(' ', qty, price, state) FROM "+tb.to.String()))
		})
	}

	s.run("a shard that is let in again keeps its own columns", func(j *job) {
		m := j.merge("optimistic", "tb", 2)
		j.start()
		j.Ctl("stop-task", j.name)
		all := j.task.Databases
		j.task.Databases = []string{m.shards[0].Database}
		j.start()
		m.shards[0].Alter("ADD w VARCHAR(40)")
		m.shards[0].Alter("DROP v")
		j.awaitSynced()
		require.Equal(j, "id w", j.columns(m.to))
		j.Ctl("stop-task", j.name)
		j.task.Databases = all
		j.StartTask(j.task)
		j.exec("INSERT INTO $db_2.tb VALUES (999999, 'stray')")
		j.awaitRow(m.to, 999999)
		require.Equal(j, "stray", j.down.Value("SELECT v FROM "+m.to.String()+" WHERE id = 999999"))
		require.Equal(j, "0", j.down.Value("SELECT COUNT(w) FROM "+m.to.String()))
	})
}
