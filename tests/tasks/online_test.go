//go:build integration

package tasks_test

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

// ptOSC runs pt-online-schema-change on a table.
func (j *job) ptOSC(table *harness.Table, clauses string, flags ...string) {
	j.Helper()
	program, err := exec.LookPath(cmp.Or(os.Getenv("PT_OSC"), "pt-online-schema-change"))
	require.NoError(j, err, "install percona-toolkit, or set PT_OSC to the program's path")
	ctx, cancel := context.WithTimeout(j.Context(), harness.Patience)
	defer cancel()
	server := table.DB.Server
	args := append([]string{"--execute", "--no-version-check", "--recursion-method=none", "--no-check-alter", "--alter", clauses}, flags...)
	dsn := fmt.Sprintf("h=%s,P=%d,u=root,A=utf8mb4,D=%s,t=%s", server.Host, server.Port, table.Database, table.Name)
	output, err := exec.CommandContext(ctx, program, append(args, dsn)...).CombinedOutput()
	require.NoError(j, err, "%s", output)
}

// migration sends the statements that gh-ost sends, in two halves, so that a case can act in between.
type migration struct {
	*job
	table, ghost, changelog, old *harness.Table
}

func (j *job) migrate(table *harness.Table, clauses string) migration {
	j.Helper()
	beside := func(suffix string) *harness.Table { return table.DB.Table(table.Database, "_"+table.Name+suffix) }
	m := migration{j, table, beside("_gho"), beside("_ghc"), beside("_del")}
	m.send("drop /* gh-ost */ table if exists $ghost", "drop /* gh-ost */ table if exists $old", "drop /* gh-ost */ table if exists $log",
		`create /* gh-ost */ table $log (id bigint unsigned auto_increment,
			last_update timestamp not null DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
			hint varchar(64) charset ascii not null, value varchar(4096) charset ascii not null,
			primary key(id), unique key hint_uidx(hint)) auto_increment=256 comment='gh-ost changelog'`,
		"create /* gh-ost */ table $ghost like $table", "alter /* gh-ost */ table $ghost "+clauses,
		"alter /* gh-ost */ table $ghost AUTO_INCREMENT=1000",
		"insert /* gh-ost */ into $log (id, hint, value) values (2, 'state', 'GhostTableMigrated')")
	m.fill()
	return m
}

func (m migration) send(statements ...string) {
	m.Helper()
	names := strings.NewReplacer("$table", m.table.String(), "$ghost", m.ghost.String(), "$log", m.changelog.String(), "$old", m.old.String())
	for _, statement := range statements {
		m.table.DB.Exec(names.Replace(statement))
	}
}

// fill brings the ghost's rows up to date.
func (m migration) fill() {
	m.Helper()
	shared := strings.Join(m.table.DB.Column(`SELECT column_name FROM information_schema.columns
		WHERE table_schema = ? AND table_name IN (?, ?) GROUP BY column_name HAVING COUNT(*) = 2`, m.table.Database, m.table.Name, m.ghost.Name), ", ")
	m.send("delete /* gh-ost */ from $ghost",
		"insert /* gh-ost */ ignore into $ghost ("+shared+") (select "+shared+" from $table force index (`PRIMARY`) lock in share mode)")
}

func (m migration) cutOver() {
	m.Helper()
	m.fill()
	m.send("create /* gh-ost */ table $old (id int auto_increment primary key) engine=InnoDB comment='ghost-cut-over-sentry'",
		"drop /* gh-ost */ table if exists $old", "rename /* gh-ost */ table $table to $old, $ghost to $table",
		"drop /* gh-ost */ table if exists $log", "drop /* gh-ost */ table if exists $old")
}

func TestOnlineSchemaChanges(t *testing.T) {
	s := newSite(t, layout{})
	online := func(title string, body func(*job)) {
		s.run(title, func(j *job) {
			j.task.Settings["online-ddl"] = true
			body(j)
		})
	}

	online("pt-online-schema-change", func(j *job) {
		tb, m := j.table("own", plain), j.merge("optimistic", "tb", 2)
		j.start()
		j.ptOSC(tb.Table, "ADD c INT AFTER id, CHANGE v w VARCHAR(60), ADD INDEX i (c)")
		j.flows(tb)
		require.Equal(j, "id c w", j.columns(tb.to))
		require.Contains(j, j.indexes(tb.to), "i")
		for _, shard := range m.shards {
			j.ptOSC(shard, "ADD c INT")
			j.merges(m)
		}
		require.Len(j, m.to.DDLJobs(), 1)
		require.Equal(j, []string{"own"}, j.targetTables("to_$db"))
		require.Empty(j, j.targetTables("$db_1"))
	})

	online("pt-online-schema-change across a kill, and abandoned", func(j *job) {
		tb := j.table("tb", plain)
		j.start()
		// With these flags the tool leaves its triggers to keep the copy current.
		halfway := []string{"--no-swap-tables", "--no-drop-new-table", "--no-drop-triggers"}
		dropTriggers := func() {
			for _, trigger := range j.up.Column("SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = ?", j.name) {
				j.exec("DROP TRIGGER $db." + trigger)
			}
		}
		j.ptOSC(tb.Table, "ADD abandoned INT", halfway...)
		j.flows(tb)
		dropTriggers()
		j.exec("DROP TABLE $db._tb_new")

		j.ptOSC(tb.Table, "ADD c INT FIRST", halfway...)
		j.flows(tb)
		j.Workers[0].Restart()
		j.flows(tb)
		require.Equal(j, "id v", j.columns(tb.to))
		j.exec("RENAME TABLE $db.tb TO $db._tb_old, $db._tb_new TO $db.tb")
		dropTriggers()
		j.exec("DROP TABLE $db._tb_old")
		j.flows(tb)
		require.Equal(j, "c id v", j.columns(tb.to))
	})

	online("gh-ost across a stop, and abandoned", func(j *job) {
		tb := j.table("tb", plain)
		j.migrate(tb.Table, "ADD before_the_copy INT")
		j.start()
		j.migrate(tb.Table, "DROP v")
		j.flows(tb)
		migration := j.migrate(tb.Table, "ADD c INT")
		j.flows(tb)
		j.Ctl("stop-task", j.name)
		j.start()
		migration.cutOver()
		j.flows(tb)
		require.Equal(j, "id v c", j.columns(tb.to))
		require.Equal(j, []string{"tb"}, j.targetTables("to_$db"))
	})

	online("a migration that began before the task", func(j *job) {
		tb := j.table("tb", plain)
		migration := j.migrate(tb.Table, "ADD c INT")
		j.start()
		migration.cutOver()
		require.Contains(j, j.awaitBlocked(tb.Table).Reason, "binlog replace")
		j.Ctl("binlog", "replace", j.name, j.expand("ALTER TABLE $db.tb ADD c INT"))
		j.flows(tb)
	})

	online("a cut-over that conflicts is unlocked", func(j *job) {
		m := j.merge("optimistic", "tb", 2)
		j.start()
		j.migrate(m.shards[0], "ADD c INT").cutOver()
		j.merges(m)
		j.migrate(m.shards[1], "ADD c DATETIME").cutOver()
		j.AwaitHeld(j.name, m.names[1])
		held := j.up.Value("SELECT MAX(id) + 1000000 FROM " + m.shards[1].String())
		j.exec("INSERT INTO $db_2.tb (id, v) VALUES (" + held + ", 'held')")
		j.awaitRow(m.to, m.shards[0].Insert(1))
		require.Empty(j, j.down.Column("SELECT id FROM "+m.to.String()+" WHERE id = "+held))
		j.Ctl("shard-ddl-lock", "unlock", m.lock, "--action", "skip")
		j.AwaitEqual(m.to, m.shards...)
		j.AwaitNoLock(j.name)
	})

	online("a cut-over while the shard is held", func(j *job) {
		m := j.merge("optimistic", "tb", 2)
		j.start()
		m.shards[0].Alter("RENAME COLUMN v TO w")
		j.AwaitHeld(j.name, m.names[0])
		harness.Churn(m.shards...)
		j.migrate(m.shards[0], "ADD c INT").cutOver()
		harness.Churn(m.shards...)
		j.Workers[0].Restart()
		j.ptOSC(m.shards[1], "CHANGE v w VARCHAR(40)")
		j.merges(m)
		require.Equal(j, "id w c", j.columns(m.to))
	})

	online("pessimistic", func(j *job) {
		m := j.merge("pessimistic", "tb", 2)
		j.start()
		first, second := j.migrate(m.shards[0], "ADD c INT"), j.migrate(m.shards[1], "ADD c INT")
		j.merges(m)
		first.cutOver()
		j.AwaitHeld(j.name, m.names[0])
		second.cutOver()
		j.merges(m)
		require.Len(j, m.to.DDLJobs(), 1)
	})

	online("a cut-over is filtered as the table's own DDL", func(j *job) {
		tb := j.table("tb", plain)
		j.exec("UPDATE $db.tb SET v = NULL")
		j.filter(map[string]keys{"tb": ignore("drop column", "rename table", "drop table")})
		j.start()
		j.ptOSC(tb.Table, "DROP v, ADD c INT")
		j.flows(tb)
		require.Equal(j, "id v c", j.columns(tb.to))
	})

	online("names of one's own", func(j *job) {
		tb := j.table("tb", plain)
		j.task.Settings["shadow-table-rules"], j.task.Settings["trash-table-rules"] = []string{"^next_(.+)$"}, []string{"^prior_(.+)$"}
		j.start()
		j.exec("CREATE TABLE $db.next_tb LIKE $db.tb", "ALTER TABLE $db.next_tb ADD c INT", "CREATE INDEX i ON $db.next_tb (c)",
			"INSERT INTO $db.next_tb (id, v) SELECT * FROM $db.tb",
			// gh-ost's --cut-over=two-step does the same.
			"ALTER TABLE $db.tb RENAME $db.prior_tb", "ALTER TABLE $db.next_tb RENAME $db.tb")
		j.flows(tb)
		require.Contains(j, j.indexes(tb.to), "i")
		require.Equal(j, []string{"tb"}, j.targetTables("to_$db"))
	})
}
