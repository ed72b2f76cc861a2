//go:build integration

package tasks_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

// A table that has its target to itself fares alike in every shard mode.
func TestDDLOfUnmergedTables(t *testing.T) {
	for name, l := range map[string]struct {
		layout
		mode string
	}{
		"no shard mode":      {},
		"optimistic":         {mode: "optimistic"},
		"to MySQL":           {layout: layout{mysqlTarget: true}},
		"pessimistic, MySQL": {layout{mysqlTarget: true}, "pessimistic"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, l.layout)
			for _, c := range []struct {
				title string
				body  func(*job)
			}{{"renames", renames}, {"removals", removals}, {"clauses", clauses}, {"partitions", partitions}} {
				s.run(c.title, func(j *job) {
					j.task.ShardMode = l.mode
					c.body(j)
				})
			}
		})
	}
}

func renames(j *job) {
	a, b, c := j.table("a", plain), j.table("b", "(id INT, n INT, m INT)"), j.named("c")
	j.start()
	harness.Churn(a.Table, b.Table)
	j.exec("RENAME TABLE $db.a TO $db.swap, $db.b TO $db.a, $db.swap TO $db.b")
	j.flows(a, b)
	require.Equal(j, "id n m", j.columns(a.to))

	j.exec("ALTER TABLE $db.a ADD x INT, RENAME TO $db.c", "CREATE TABLE $db.a LIKE $db.b")
	j.flows(a, c)

	moved := copied{j.up.Table(j.name+"_far", "b"), j.down.Table(j.name+"_far", "b")}
	j.exec("CREATE DATABASE $db_far", "RENAME TABLE $db.b TO $db_far.b")
	j.flows(moved)
	require.ElementsMatch(j, []string{"a", "c"}, j.targetTables("to_$db"))
}

func removals(j *job) {
	a, b, c := j.table("a", plain), j.table("b", plain), j.table("c", plain)
	j.start()
	harness.Churn(a.Table, b.Table, c.Table)
	j.exec("TRUNCATE $db.a", "DROP TABLE IF EXISTS $db.b, $db.never, $db.c")
	b.Create("(id INT PRIMARY KEY, born DATETIME)")
	j.exec("CREATE TABLE $db.selected AS SELECT * FROM $db.b")
	j.flows(a, b, j.named("selected"))
	j.awaitSynced()
	require.ElementsMatch(j, []string{"a", "b", "selected"}, j.targetTables("to_$db"))

	j.exec("DROP DATABASE $db")
	j.awaitSynced()
	require.NotContains(j, j.down.Column("SHOW DATABASES"), a.to.Database)
	j.flows(j.table("a", "(id INT PRIMARY KEY, n INT)"))
	require.Equal(j, []string{"a"}, j.targetTables("to_$db"))
}

func clauses(j *job) {
	tb := j.table("tb", "(id INT PRIMARY KEY, a INT, b INT, gone INT, v VARCHAR(20), KEY old (gone), CONSTRAINT u UNIQUE (v))")
	j.start()
	harness.Churn(tb.Table)
	tb.Alter("CHANGE a b INT, CHANGE b a BIGINT, DROP gone, ADD (x INT, y INT), ADD INDEX xy (x, y), COMMENT 'changed', ALGORITHM = COPY")
	j.flows(tb)
	require.Equal(j, "id b a v x y", j.columns(tb.to))
	j.exec("USE $db; CREATE INDEX i ON tb (a); DROP INDEX xy ON tb; ALTER TABLE tb DROP CONSTRAINT u, ADD z INT NOT NULL DEFAULT 7",
		"UPDATE $db.tb SET v = 'same'")
	j.flows(tb)
	require.ElementsMatch(j, []string{"PRIMARY", "i"}, j.indexes(tb.to))
}

func partitions(j *job) {
	tb := j.named("tb")
	tb.Create(plain + " PARTITION BY RANGE (id) (PARTITION p0 VALUES LESS THAN (-20), PARTITION p1 VALUES LESS THAN (-10))")
	j.exec("INSERT INTO $db.tb VALUES (-21, 'dropped'), (-11, 'truncated')")
	j.start()
	tb.Alter("ADD PARTITION (PARTITION p2 VALUES LESS THAN MAXVALUE)")
	j.exec("INSERT INTO $db.tb VALUES (-22, 'dropped'), (-1, 'stays')")
	tb.Alter("DROP PARTITION p0")
	tb.Alter("TRUNCATE PARTITION p1")
	j.exec("INSERT INTO $db.tb VALUES (-21, 'again'), (-11, 'again')")
	j.awaitSynced()
	j.requireRows(tb, "[[-21 again] [-11 again] [-1 stays]]")

	spare := j.empty("spare", plain)
	j.exec("INSERT INTO $db.spare VALUES (-3, 'comes in')", "INSERT INTO $db.tb VALUES (-2, 'goes out')",
		"ALTER TABLE $db.tb EXCHANGE PARTITION p2 WITH TABLE $db.spare", "UPDATE $db.spare SET v = 'went out'", "UPDATE $db.tb SET v = 'is in'")
	j.flows(tb, spare)
}

func TestPassedOnDDLRunsOnceAcrossKills(t *testing.T) {
	var proxy *testdb.Proxy
	j := newSite(t, layout{prepare: func(s *site) { proxy = s.down.Proxy() }}).newJob()
	a, b := j.table("a", "(id INT, x INT, y INT)"), j.table("b", "(id INT, v VARCHAR(20))")
	j.start()
	for _, c := range []struct {
		sql, packet string
		nth         int
	}{
		{"ALTER TABLE $db.a CHANGE x y INT, CHANGE y x INT", "ALTER TABLE `to_$db`", 2},
		{"RENAME TABLE $db.a TO $db.c, $db.b TO $db.a, $db.c TO $db.b", "RENAME TABLE `to_$db`", 1},
		{"RENAME TABLE $db.a TO $db.c, $db.b TO $db.a, $db.c TO $db.b", "RENAME TABLE `to_$db`", 2},
		{"RENAME TABLE $db.a TO $db.c, $db.b TO $db.a, $db.c TO $db.b", "RENAME TABLE `to_$db`", 3},
		{"TRUNCATE $db.a", "TRUNCATE TABLE `to_$db`", 1},
		{"DROP TABLE $db.b; CREATE TABLE $db.b LIKE $db.a", "DROP TABLE `to_$db`", 1},
	} {
		// The journal's own statements quote the DDL, so only a packet that starts with it counts.
		trap := proxy.Trap(testdb.HangReply, j.nth(c.nth, `^\x03(/\*.*?\*/ ?)?`+c.packet))
		harness.Churn(a.Table, b.Table)
		j.exec(c.sql)
		harness.Churn(a.Table, b.Table)
		j.awaitSprung(c.sql, trap)
		j.Workers[0].Restart()
		trap.Release()
		j.flows(a, b)
	}
	require.ElementsMatch(t, []string{"a", "b"}, j.targetTables("to_$db"))
}

func TestStatements(t *testing.T) {
	s := newSite(t, layout{})

	s.run("the session's SQL mode and character set", func(j *job) {
		tb := j.table("tb", plain)
		j.start()
		j.exec(`SET @mode = @@sql_mode; SET sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES,REAL_AS_FLOAT';
			ALTER TABLE "$db"."tb" ADD "two words" VARCHAR(20) DEFAULT 'c:\new\', ADD r REAL; SET sql_mode = @mode`,
			"SET NAMES latin1; ALTER TABLE $db.tb ADD `caf\xe9` VARCHAR(20) DEFAULT 'cr\xe8me'; SET NAMES utf8mb4",
			"SET NAMES gbk; ALTER TABLE $db.tb ADD g VARCHAR(20) DEFAULT '\xd6\xd0\x95\x5c'; SET NAMES utf8mb4")
		// The old rows take each server's own reading of the defaults.
		j.flows(tb)
		require.Equal(j, "id v two words r café g", j.columns(tb.to))
		columns, err := tb.to.Columns()
		require.NoError(j, err)
		require.Equal(j, []string{`c:\new\`, "float", "crème"}, []string{columns[2].Default, columns[3].Type, columns[4].Default})
	})

	s.run("collation_compatible strict", func(j *job) {
		j.exec("CREATE DATABASE $db COLLATE utf8mb4_unicode_ci")
		early := j.table("early", "(id INT PRIMARY KEY, v VARCHAR(20))")
		j.task.Settings["collation_compatible"] = "strict"
		j.start()
		j.exec("ALTER DATABASE $db COLLATE utf8mb4_general_ci")
		inherits := j.table("inherits", "(id INT PRIMARY KEY, v VARCHAR(20))")
		implies := j.table("implies", "(id INT PRIMARY KEY, v VARCHAR(20), w VARCHAR(20) CHARACTER SET utf8) CHARACTER SET utf8mb4")
		early.Alter("ADD w VARCHAR(20) CHARACTER SET utf8mb4")
		j.flows(early, inherits, implies)
		const collations = `SELECT CONCAT(table_name, '.', column_name, ' ', REPLACE(collation_name, 'utf8mb3', 'utf8'))
			FROM information_schema.columns WHERE table_schema = ? AND collation_name IS NOT NULL`
		require.ElementsMatch(j, j.up.Column(collations, j.name), j.down.Column(collations, early.to.Database))
	})

	s.run("collation_compatible loose", func(j *job) {
		j.start()
		j.exec("CREATE DATABASE $db CHARACTER SET latin1")
		tb := j.table("tb", "(id INT PRIMARY KEY, v VARCHAR(20), w VARCHAR(20) CHARACTER SET utf8mb4)")
		tb.Alter("ADD x VARCHAR(20), ADD y VARCHAR(20) CHARACTER SET utf8mb4, MODIFY v VARCHAR(30)")
		wide := j.table("wide", "(id INT PRIMARY KEY, v VARCHAR(20)) CHARACTER SET utf8mb4")
		wide.Alter("ADD x VARCHAR(20), MODIFY v VARCHAR(30), ADD INDEX i (v)")
		j.flows(tb, wide)
		require.Equal(j, "utf8mb4_bin", wide.to.Collation())
		require.Equal(j, []string{"utf8mb4_bin", "utf8mb4_bin"}, j.down.Column(`SELECT collation_name FROM information_schema.columns
			WHERE table_schema = ? AND table_name = 'wide' AND column_name <> 'id'`, wide.to.Database))
	})

	s.run("foreign keys", func(j *job) {
		parent, child := j.table("parent", plain), j.table("child", "(id INT PRIMARY KEY, up INT)")
		j.start()
		j.exec("UPDATE $db.child SET up = NULL", "ALTER TABLE $db.child ADD CONSTRAINT fk FOREIGN KEY (up) REFERENCES $db.parent (id)",
			"UPDATE $db.child SET up = (SELECT MAX(id) FROM $db.parent)")
		j.AwaitEqual(child.to, child.Table)
		const referred = "SELECT referenced_table_schema FROM information_schema.key_column_usage WHERE table_schema = ? AND constraint_name = 'fk'"
		require.Equal(j, []string{parent.to.Database}, j.down.Column(referred, child.to.Database))
		child.Alter("DROP FOREIGN KEY fk, DROP up")
		j.flows(parent, child)
		require.Equal(j, "id", j.columns(child.to))
	})

	s.run("triggers, routines, views and grants are passed over", func(j *job) {
		tb, audit := j.table("tb", plain), j.empty("audit", "(id INT)")
		j.start()
		j.exec("CREATE TRIGGER $db.note AFTER INSERT ON $db.tb FOR EACH ROW BEGIN INSERT INTO $db.audit VALUES (NEW.id); END",
			"CREATE PROCEDURE $db.clear() BEGIN DROP TABLE IF EXISTS $db.tb; END", "CREATE VIEW $db.seen AS SELECT id FROM $db.tb",
			"CREATE USER $db IDENTIFIED BY 'never-logged'", "GRANT SELECT ON $db.* TO $db", "DROP USER $db", "ANALYZE TABLE $db.tb")
		j.flows(tb, audit)
		require.ElementsMatch(j, []string{"tb", "audit"}, j.targetTables("to_$db"))
		j.requireLogged("passing over.*GRANT SELECT")
		require.NotContains(j, j.workerLog(), "never-logged")
	})

	s.run("a merged shard's removal leaves its rows", func(j *job) {
		m := j.merge("optimistic", "tb", 4)
		j.start()
		j.exec("CREATE DATABASE before_$db", "CREATE TABLE before_$db.tb AS "+
			"SELECT * FROM $db_2.tb UNION ALL SELECT * FROM $db_3.tb UNION ALL SELECT * FROM $db_4.tb",
			"TRUNCATE $db_2.tb", "DROP DATABASE $db_3", "RENAME TABLE $db_4.tb TO before_$db.away")
		for _, shard := range m.shards[:2] {
			shard.Alter("ADD c INT, MODIFY v VARCHAR(20)")
			harness.Churn(shard)
		}
		j.AwaitEqual(m.to, m.shards[0], m.shards[1], j.up.Table("before_"+j.name, "tb"))
		j.AwaitNoLock(j.name)
	})

	s.run("a table that is renamed in from outside is blocked, where nothing is copied", func(j *job) {
		tb, arrived := j.table("tb", plain), j.named("arrived")
		j.up.Exec("DELETE FROM " + tb.String())
		tb.to.Create(plain)
		j.task.Mode, j.task.From = "incremental", map[string]harness.Position{"s0": j.up.Position()}
		j.start()
		j.up.Table("out_"+j.name, "tb").Create(plain)
		j.exec("INSERT INTO out_$db.tb VALUES (-1, 'unseen')", "RENAME TABLE out_$db.tb TO $db.arrived")
		require.Contains(j, j.awaitBlocked(arrived.Table).Reason, "not replicated")
		arrived.Insert(2)
		j.flows(tb)
		arrived.to.Create(plain)
		j.down.Exec("INSERT INTO " + arrived.to.String() + " VALUES (-1, 'unseen')")
		j.Ctl("binlog", "skip", j.name)
		j.flows(arrived)
	})
}
