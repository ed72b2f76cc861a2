//go:build integration

package tasks_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

// filter gives the task event filters, by the table that each is for.
func (j *job) filter(byTable map[string]keys) {
	for table, rule := range byTable {
		rule["schema-pattern"], rule["table-pattern"] = j.name+"*", table
	}
	j.task.Settings["filters"], j.task.Instance["filter-rules"] = byTable, slices.Sorted(maps.Keys(byTable))
}

func ignore(events ...string) keys { return keys{"action": "Ignore", "events": events} }

// requireRows compares the target's rows, in the order of their first column, with a literal.
func (j *job) requireRows(c copied, want string) {
	j.Helper()
	rows, err := j.down.Query("SELECT * FROM " + c.to.String() + " ORDER BY 1")
	require.NoError(j, err)
	require.Equal(j, want, fmt.Sprint(rows), c.Name)
}

func (j *job) empty(name, definition string) copied {
	c := j.named(name)
	c.Create(definition)
	return c
}

// threeKinds inserts rows 1 to 3, updates 2 and deletes 3.
func threeKinds(tables ...copied) {
	for _, c := range tables {
		c.DB.Exec(fmt.Sprintf("INSERT INTO %[1]s VALUES (1, 'a'), (2, 'b'), (3, 'c'); UPDATE %[1]s SET v = 'new' WHERE id = 2; DELETE FROM %[1]s WHERE id = 3", c.Table))
	}
}

func TestFilters(t *testing.T) {
	s := newSite(t, layout{prepare: func(s *site) {
		s.sources[0].Settings = keys{"filters": []keys{{"schema-pattern": "j*", "table-pattern": "archive", "action": "Ignore", "events": []string{"delete"}}}}
	}})

	s.run("rows", func(j *job) {
		kept, inserts, silent := j.empty("kept", plain), j.empty("inserts", plain), j.empty("silent", plain)
		archive, valued, all := j.empty("archive", plain), j.empty("valued", plain), j.empty("everything", plain)
		j.filter(map[string]keys{"kept": ignore("delete"), "inserts": {"action": "Do", "events": []string{"insert"}}, "silent": ignore("all dml")})
		j.task.Settings["expression-filter"] = keys{
			"i": keys{"schema": j.name, "table": "valued", "insert-value-expr": "id % 2 = 1 AND v <> 'c'"},
			"u": keys{"schema": j.name, "table": "valued", "update-old-value-expr": "v = 'b'", "update-new-value-expr": "v LIKE 'n%'"},
			"d": keys{"schema": j.name, "table": "valued", "delete-value-expr": "id = 3"},
		}
		j.task.Instance["expression-filters"] = []string{"i", "u", "d"}
		j.start()
		threeKinds(kept, inserts, silent, archive, valued, all)
		inserts.Alter("ADD c INT")
		silent.Alter("ADD c INT")
		// An expression follows its columns through DDL.
		valued.Alter("ADD c INT FIRST")
		j.exec("INSERT INTO $db.valued VALUES (8, 5, 'x'), (9, 6, 'y')", "INSERT INTO $db.inserts (id, v) VALUES (4, 'd')")
		j.awaitSynced()
		j.requireRows(all, "[[1 a] [2 new]]")
		j.requireRows(kept, "[[1 a] [2 new] [3 c]]")
		j.requireRows(archive, "[[1 a] [2 new] [3 c]]")
		j.requireRows(inserts, "[[1 a] [2 b] [3 c] [4 d]]")
		j.requireRows(silent, "[]")
		require.Equal(j, "id v c", j.columns(silent.to))
		require.ElementsMatch(j, []string{"2b", "3c", "6y"}, j.down.Column("SELECT CONCAT(id, v) FROM "+valued.to.String()))
	})

	s.run("statements", func(j *job) {
		safe, frozen, text := j.empty("safe", plain), j.table("frozen", plain), j.table("text", plain)
		j.filter(map[string]keys{
			"safe": ignore("truncate table", "drop table"), "frozen": ignore("all ddl"),
			"text": {"action": "Ignore", "sql-pattern": []string{`ADD\s+(INDEX|KEY)\s+.?report_`}},
		})
		j.start()
		j.exec("INSERT INTO $db.safe VALUES (1, 'a')", "TRUNCATE $db.safe", "INSERT INTO $db.safe VALUES (2, 'b')", "DROP TABLE $db.safe")
		text.Alter("add index report_v (v), add index lookup (v, id), add c int")
		// The tracked schema follows a filtered DDL, or these rows would be read into the wrong columns.
		frozen.Alter("ADD c INT FIRST, MODIFY id INT AFTER v")
		j.exec("INSERT INTO $db.frozen (id, v) VALUES (-1, 'moved')")
		j.flows(text)
		j.Workers[0].Restart()
		j.exec("UPDATE $db.frozen SET v = 'again' WHERE id = -1")
		j.awaitSynced()
		require.NoError(j, frozen.to.Equals(frozen.Table))
		require.Equal(j, "id v", j.columns(frozen.to))
		j.requireRows(safe, "[[1 a] [2 b]]")
		require.ElementsMatch(j, []string{"PRIMARY", "lookup"}, j.indexes(text.to))
	})

	for _, mode := range []string{"", "optimistic"} {
		s.run("kinds of ALTER, with shard-mode "+mode, func(j *job) {
			const wide = "(id INT PRIMARY KEY, v VARCHAR(40), n BIGINT, KEY i (n))"
			dropped, narrowed, guarded := j.table("dropped", wide), j.table("narrowed", wide), j.table("guarded", wide)
			j.filter(map[string]keys{
				"dropped": ignore("drop column"), "narrowed": ignore("value range decrease"), "guarded": ignore("incompatible ddl changes"),
			})
			j.task.ShardMode = mode
			j.start()
			j.exec("UPDATE $db.dropped SET v = NULL")
			dropped.Alter("DROP v, ADD c INT")
			narrowed.Alter("MODIFY n INT, MODIFY v VARCHAR(80)")
			guarded.Alter("DROP INDEX i, ADD c INT")
			j.flows(dropped, narrowed, guarded)
			require.Equal(j, "id v n c", j.columns(dropped.to))
			columns, err := narrowed.to.Columns()
			require.NoError(j, err)
			require.Equal(j, "varchar(80)", columns[1].Type)
			require.Contains(j, columns[2].Type, "bigint")
			require.Contains(j, j.indexes(guarded.to), "i")

			// The next DDL brings none of what was filtered along.
			dropped.Alter("ADD d INT")
			j.flows(dropped)
			require.Equal(j, "id v n c d", j.columns(dropped.to))
		})
	}

	for sensitive, want := range map[bool]string{false: "[]", true: "[[1 a] [2 new]]"} {
		s.run(fmt.Sprint("case-sensitive ", sensitive), func(j *job) {
			upper, lower := j.empty("UP_a", plain), j.empty("up_b", plain)
			j.filter(map[string]keys{"up_*": ignore("all dml")})
			j.task.Settings["case-sensitive"] = sensitive
			j.start()
			threeKinds(upper, lower)
			j.awaitSynced()
			j.requireRows(upper, want)
			j.requireRows(lower, "[]")
		})
	}

	s.run("block-allow-list", func(j *job) {
		tb := j.table("tb", plain)
		scratch := j.table("tmp_1", plain)
		j.task.Settings["block-allow-list"] = keys{"wanted": keys{
			"do-dbs": []string{j.name}, "ignore-tables": []keys{{"db-name": j.name, "tbl-name": "~^tmp_"}},
		}}
		j.start()
		scratch.Alter("ADD c GEOMETRY")
		harness.Churn(j.table("tmp_2", plain).Table, j.up.Table(j.name+"_other", "tb").Create(plain))
		j.flows(tb)
		require.Equal(j, []string{"tb"}, j.targetTables("to_$db"))
		require.Empty(j, j.targetTables("$db_other"))
	})
}
