//go:build integration

package tasks_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/shardmerge/dm/tests/harness"
)

// mended is what a resync says of one table.
type mended struct {
	Inserted, Updated, Deleted, Extra int64 `json:",string"`
}

// resync runs the command for one table.
func (j *job) resync(table *harness.Table, flags ...string) mended {
	j.Helper()
	var reply struct{ Tables []mended }
	require.NoError(j, j.Ctl(append([]string{"resync", j.name, table.Database, table.Name}, flags...)...).Decode(&reply))
	require.Len(j, reply.Tables, 1)
	return reply.Tables[0]
}

// fill gives a table more rows than one chunk or range holds. Their values are expressions in n.
func fill(table *harness.Table, values string, first, count int) {
	digits := "(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"
	table.DB.Exec(fmt.Sprintf("INSERT INTO %s SELECT %s FROM (SELECT %d + a.d + 10 * b.d + 100 * c.d + 1000 * e.d n FROM %[4]s a, %[4]s b, %[4]s c, %[4]s e) s WHERE n < %[5]d",
		table, values, first, digits, first+count))
}

// repeat runs statements on a table's server, with a counter for each $n, until the function that it returns is called.
func (j *job) repeat(table *harness.Table, statements string) (stop func()) {
	ctx := j.Context()
	stopped, cancel := context.WithCancel(ctx)
	var writer errgroup.Group
	writer.Go(func() (err error) {
		for n, pace := 1, time.Tick(20*time.Millisecond); stopped.Err() == nil && err == nil; n++ {
			_, err = table.DB.SQL.ExecContext(ctx, strings.NewReplacer("$t", table.String(), "$n", fmt.Sprint(n)).Replace(statements))
			<-pace
		}
		return err
	})
	return func() {
		cancel()
		require.NoError(j, writer.Wait())
	}
}

// purge makes a server forget all its binlog so far, which it does only once no stream reads that.
func (j *job) purge(db *harness.DB) {
	j.Helper()
	db.Exec("FLUSH BINARY LOGS")
	j.Await("the binlog to be purged", func() error {
		db.Exec("PURGE BINARY LOGS TO '" + db.Position().File + "'")
		if files := db.Column("SHOW BINARY LOGS"); len(files) > 1 {
			return fmt.Errorf("it has %v", files)
		}
		return nil
	})
}

// leastPrivileges has a source reached through an account that can only read.
func leastPrivileges(db *harness.DB) {
	db.Spoil()
	db.Exec("CREATE USER reader", "GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO reader")
	db.Access.User = "reader"
}

func TestResync(t *testing.T) {
	s := newSite(t, layout{sources: 2, mysqlTarget: true, prepare: func(s *site) { leastPrivileges(s.sources[1].DB) }})

	s.run("rows that were changed by hand, under writes", func(j *job) {
		m := j.merge("optimistic", "tb", 3)
		for i, shard := range m.shards {
			shard.Alter("ADD UNIQUE (v)")
			fill(shard, fmt.Sprintf("3 * n + %d, CONCAT('v', 3 * n + %[1]d)", i), 1_000_000, 1500)
		}
		j.start()
		to := m.to.String()
		j.down.Exec("DELETE FROM "+to+" WHERE id IN (3000000, 3000001, 3004499)", "UPDATE "+to+" SET v = 'wrong' WHERE id = 3002000",
			"INSERT INTO "+to+" VALUES (-1, 'extra'), (9000000, 'more')")
		require.Equal(j, mended{Inserted: 3, Updated: 1, Extra: 2}, j.resync(m.to, "--dry-run"))
		require.False(j, m.to.Has(3000000))
		require.Equal(j, mended{Inserted: 3, Updated: 1, Extra: 2}, j.resync(m.to, "--wait"))
		require.True(j, m.to.Has(-1))

		// Two rows of one shard, in ranges far apart, have swapped their unique values.
		j.down.Exec("UPDATE "+to+" SET v = 'x' WHERE id = 3000003", "UPDATE "+to+" SET v = 'v3000003' WHERE id = 3004401", "UPDATE "+to+" SET v = 'v3004401' WHERE id = 3000003")
		stop := j.repeat(m.shards[1], "DELETE FROM $t WHERE id = 3000004; INSERT INTO $t VALUES (3000004, 'same'); UPDATE $t SET id = -id WHERE id = 3000100 + 3 * $n")
		require.EqualValues(j, 0, j.resync(m.to, "--wait", "--delete-extra").Extra)
		stop()
		j.merges(m)
		j.awaitSynced()
		require.Contains(j, j.refused("resync", j.name, m.shards[0].Database, "tb"), "sends no table")
	})

	s.run("rows without a key", func(j *job) {
		m := j.merge("optimistic", "tb", 2)
		for _, shard := range m.shards {
			shard.Alter("DROP PRIMARY KEY")
			fill(shard, "-(n % 5), 'same'", 0, 100)
		}
		j.start()
		require.NoError(j, m.to.Equals(m.shards...))
		j.down.Exec("DELETE FROM "+m.to.String()+" WHERE id = -1 LIMIT 30", "INSERT INTO "+m.to.String()+" VALUES (-2, 'same'), (-9, NULL)")
		require.Equal(j, mended{Inserted: 30, Deleted: 2}, j.resync(m.to, "--wait", "--delete-extra"))
		require.NoError(j, m.to.Equals(m.shards...))
	})

	s.run("a real collision stays blocked, and a stale row does not", func(j *job) {
		m := j.merge("optimistic", "tb", 2)
		j.start()
		taken := m.shards[0].Insert(1)
		j.awaitRow(m.to, taken)
		row := fmt.Sprint(" WHERE id = ", taken)
		want := j.down.Value("SELECT v FROM " + m.to.String() + row)
		m.shards[1].DB.Exec(fmt.Sprintf("INSERT INTO %s VALUES (%d, 'second')", m.shards[1], taken))
		j.AwaitBlocked(j.name, m.names[1])
		require.Contains(j, j.refused("resync", j.name, "--wait"), "Duplicate entry")
		require.Equal(j, want, j.down.Value("SELECT v FROM "+m.to.String()+row))

		m.shards[1].DB.Exec("DELETE FROM " + m.shards[1].String() + row)
		j.merges(m)
		j.awaitSynced()

		j.down.Exec("INSERT INTO " + m.to.String() + " VALUES (-5, 'stale')")
		m.shards[1].DB.Exec("INSERT INTO " + m.shards[1].String() + " VALUES (-5, 'fresh')")
		j.AwaitBlocked(j.name, m.names[1])
		require.Equal(j, mended{Updated: 1}, j.resync(m.to, "--wait"))
		j.merges(m)
	})

	s.run("the binlog under a held shard is purged", func(j *job) {
		m, other := j.merge("optimistic", "tb", 2), j.table("other", plain)
		j.start()
		for _, unlocks := range []bool{true, false} {
			collation := map[bool]string{true: "utf8mb4_general_ci", false: "utf8mb4_unicode_ci"}[unlocks]
			m.shards[0].Alter("COLLATE " + collation)
			j.AwaitHeld(j.name, m.names[0])
			harness.Churn(m.shards...)
			j.flows(other)
			j.purge(j.up)
			if unlocks {
				j.Ctl("shard-ddl-lock", "unlock", m.lock, "--force-remove")
				require.Contains(j, strings.Join(j.awaitBlocked(m.shards[0]).Commands, "\n"), "dmctl resync "+j.name)
			}
			j.Ctl("resync", j.name, "--wait")
			require.NoError(j, m.to.Equals(m.shards...))
			j.merges(m)
			j.awaitSynced()
		}
	})

	s.run("all of the binlog is reset, and with it DDL", func(j *job) {
		m, own, gone := j.merge("optimistic", "tb", 3), j.table("own", plain), j.table("gone", plain)
		j.start()
		j.Ctl("pause-task", j.name)
		own.Alter("ADD c INT DEFAULT 4")
		born := j.table("born", plain)
		j.exec("DROP TABLE $db.gone")
		harness.Churn(m.shards[0], own.Table)
		j.up.Exec("RESET MASTER")
		j.Try("resume-task", j.name)
		j.Await("the status to name the exit", func() error {
			if status := j.Try("query-status", j.name).Stdout; !strings.Contains(status, "dmctl resync "+j.name) {
				return errors.New(status)
			}
			return nil
		})
		j.Ctl("resync", j.name, "--wait")
		require.NoError(j, errors.Join(m.to.Equals(m.shards...), own.to.Equals(own.Table), born.to.Equals(born.Table)))
		require.Equal(j, "3", j.down.Value("SELECT COUNT(*) FROM "+gone.to.String()))
		own.Alter("DROP v")
		j.flows(own, born)
		j.awaitSynced()
	})

	s.run("a dropped shard's rows outlast a gap", func(j *job) {
		m := j.merge("optimistic", "tb", 3)
		retired := m.shards[2].Insert(1)
		j.start()
		j.up.Exec("DROP TABLE " + m.shards[2].String())
		j.Ctl("wait-task", j.name)
		j.Ctl("pause-task", j.name)
		m.shards[0].Insert(2)
		j.up.Exec("DELETE FROM " + m.shards[0].String() + " ORDER BY id LIMIT 1")
		j.purge(j.up)
		j.Try("resume-task", j.name)
		j.Await("the resync", func() error { return j.Try("resync", j.name, "--wait").Err() })
		require.True(j, m.to.Has(retired))
		require.Contains(j, j.Ctl("query-status", j.name).Stdout, "--delete-extra --keep-retired")
		require.Equal(j, mended{Deleted: 1, Extra: 4}, j.resync(m.to, "--wait", "--delete-extra", "--keep-retired"))
		j.awaitSynced()
		require.Equal(j, mended{Deleted: 4}, j.resync(m.to, "--wait", "--delete-extra"))
		j.awaitSynced()
		require.NoError(j, m.to.Equals(m.shards[:2]...))
	})

	s.run("a table that has diverged mends itself", func(j *job) {
		tb, parts := j.named("tb"), j.named("parts")
		fill(tb.Create("(id INT PRIMARY KEY, v DOUBLE)"), "-n, 1e20", 1, 60)
		fill(parts.Create("(id INT PRIMARY KEY) PARTITION BY KEY (id) PARTITIONS 6"), "-n", 1, 60)
		j.start()
		parts.Alter("TRUNCATE PARTITION p1")
		tb.Alter("MODIFY v VARCHAR(40)")
		j.awaitSynced()
		require.NoError(j, errors.Join(tb.to.Equals(tb.Table), parts.to.Equals(parts.Table)))
		j.requireLogged("a copy is complete.*diverged")
	})

	s.run("a changed task file", func(j *job) {
		m, first, late := j.merge("optimistic", "tb", 4), j.table("first", plain), j.table("late", plain)
		altered := j.table("altered", plain)
		leaveOut := func(tables ...*harness.Table) {
			ignored := []keys{}
			for _, table := range tables {
				ignored = append(ignored, keys{"db-name": table.Database, "tbl-name": table.Name})
			}
			j.Try("stop-task", j.name)
			j.task.Settings["block-allow-list"] = keys{"wanted": keys{"do-dbs": j.task.Databases, "ignore-tables": ignored}}
		}
		j.task.Sources = j.sources[:1]
		leaveOut(late.Table, altered.Table, m.shards[2])
		j.start()
		require.NoError(j, m.to.Equals(m.shards[0]))

		leaveOut(first.Table)
		altered.Alter("ADD c INT DEFAULT 3")
		harness.Churn(late.Table, altered.Table)
		j.task.Sources = j.sources
		j.start()
		require.NoError(j, errors.Join(m.to.Equals(m.shards...), late.to.Equals(late.Table), altered.to.Equals(altered.Table)))

		// One table comes back after changes that were not followed, and another is sent elsewhere.
		harness.Churn(first.Table)
		j.awaitSynced()
		leaveOut()
		j.task.Routes = append(j.task.Routes, harness.Route{Database: j.name, Table: "late", TargetDatabase: late.to.Database, TargetTable: "moved"})
		late.to = j.down.Table(late.to.Database, "moved")
		j.start()
		require.NoError(j, errors.Join(first.to.Equals(first.Table), late.to.Equals(late.Table)))

		outside := j.up.Table("outside_"+j.name, "tb").Create(plain)
		outside.Insert(3)
		j.exec("RENAME TABLE " + outside.String() + " TO $db.arrived")
		j.flows(j.named("arrived"), first, late, altered)
		j.merges(m)
	})

	s.run("the target is made anew after a collision", func(j *job) {
		m := j.merge("optimistic", "tb", 2)
		j.task.Sources = j.sources[:1]
		j.start()
		m.shards[1].DB.Exec(fmt.Sprintf("INSERT INTO %s VALUES (%d, 'second')", m.shards[1], m.shards[0].Insert(1)))
		j.awaitSynced()
		j.Ctl("stop-task", j.name)
		j.task.Sources = j.sources
		j.StartTask(j.task)
		require.Contains(j, j.AwaitBlocked(j.name, m.names[1]).Reason, "Duplicate entry")
		j.down.Exec("DROP TABLE "+m.to.String(), "CREATE TABLE "+m.to.String()+" (id INT NOT NULL, v VARCHAR(40), KEY (id))")
		j.Ctl("resume-task", j.name)
		j.merges(m)
	})

	s.run("colliding ids are told apart by their shards", func(j *job) {
		m := j.merge("optimistic", "tb", 3)
		for _, shard := range m.shards {
			shard.Alter("MODIFY id INT AUTO_INCREMENT")
			fill(shard, "-n, 'old'", 1, 20)
		}
		refusal := j.refused("start-task", j.WriteFile("colliding.yaml", j.task.YAML()))
		require.Regexp(j, "both have a row with `id`.*extract-schema.*extract-source.*PRIMARY KEY \\(`id`, ?`c_schema`, ?`c_source`\\)", refusal)

		j.task.Settings["routes"] = keys{j.name + ".": j.task.Routes[0], j.name + "_*.tb": keys{
			"schema-pattern": j.name + "_*", "table-pattern": "tb", "target-schema": m.to.Database, "target-table": "tb",
			"extract-schema": keys{"schema-regexp": "_(.*)", "target-column": "db"}, "extract-table": keys{"table-regexp": "(t)(b)", "target-column": "tbl"},
			"extract-source": keys{"source-regexp": "s(.*)", "target-column": "src"},
		}}
		m.to.Create("(db INT NOT NULL, id INT NOT NULL, v VARCHAR(40), tbl VARCHAR(4) NOT NULL, src CHAR(1) NOT NULL, PRIMARY KEY (src, db, id))")
		j.start()
		born := j.up.Table(j.name+"_04", "tb").Create(plain)
		for i, shard := range append(m.shards, born) {
			shard.Supplies = map[string]string{"db": fmt.Sprint(i + 1), "tbl": "'tb'", "src": []string{"'0'", "'1'", "'0'", "'0'"}[i]}
			shard.Alter("ADD c INT")
			shard.DB.Exec(strings.ReplaceAll("INSERT INTO $t (id) VALUES (-50); UPDATE $t SET id = -51, v = 'new' WHERE id = -2", "$t", shard.String()))
		}
		j.up.Exec("DELETE FROM " + m.shards[0].String() + " WHERE id = -1")
		j.awaitSynced()
		require.NoError(j, m.to.Equals(append(m.shards, born)...))
		j.Ctl("verify-task", j.name)
		j.down.Exec("UPDATE " + m.to.String() + " SET db = 9 WHERE id = -3 AND db = 2")
		require.Equal(j, mended{Inserted: 1, Deleted: 1}, j.resync(m.to, "--wait", "--delete-extra"))
		j.Ctl("verify-task", j.name)
	})
}
