//go:build integration

package parity_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

func (s *site) ids(table *harness.Table) string {
	return s.down.Value("SELECT IFNULL(GROUP_CONCAT(id ORDER BY id), '') FROM " + table.String())
}

func TestTheMydumperChoosesWhatIsCopied(t *testing.T) {
	t.Parallel()
	s := newSite(t, mysql(t), mysql(t), harness.Options{})
	s.up.Table("db1", "bag").Create("(id INT)")
	s.up.Table("db1", "log").Create(keyed)
	s.up.Exec("INSERT INTO db1.tb VALUES (1, 'a'), (2, 'a b')", "INSERT INTO db2.tb VALUES (3, 'a'), (4, 'a b')",
		"INSERT INTO db1.bag VALUES (1), (2), (2)", "INSERT INTO db1.log VALUES (2, 'a')")
	s.AddSource(s.source)
	for args, mention := range map[string]string{"--snapshot 1": "--snapshot", "--compress gz": "--compress", `--where "v = 'a b'"`: "`db1`.`bag`"} {
		s.task.Instance["mydumper"] = keys{"extra-args": args}
		require.Contains(t, s.refused("start-task "+s.WriteFile("task.yaml", s.task.YAML())), mention)
	}

	s.task.Instance = keys{"mydumper": keys{"where": "id % 2 = 0", "extra-args": "--consistency lock -f '*.*' -f '!*.log'"}, "loader": keys{"import-mode": "physical"}}
	reply := s.do("start-task " + s.WriteFile("task.yaml", s.task.YAML()))
	require.Contains(t, reply, "--consistency in extra-args has no effect")
	require.Contains(t, reply, "the rows are copied logically")
	s.wait("t")
	// The binlog is not narrowed.
	s.up.Exec("INSERT INTO db1.tb VALUES (5, 'a')", "INSERT INTO db1.log VALUES (3, 'a')")
	s.wait("t")
	require.Equal(t, []string{"2,4,5", "2,2", "3"}, []string{s.ids(s.merged), s.ids(s.down.Table("merged", "bag")), s.ids(s.down.Table("merged", "log"))})
	s.do("verify-task t")

	s.down.Exec("DELETE FROM merged.tb WHERE id = 4")
	s.refused("verify-task t")
	s.do("resync t --wait")
	require.Equal(t, "2,4,5", s.ids(s.merged))
}

func TestReplaceOverwritesOnlyWhenTheFileSaysSo(t *testing.T) {
	t.Parallel()
	s := newSite(t, mysql(t), mysql(t), harness.Options{})
	s.merged.Create(keyed)
	s.down.Exec("INSERT INTO merged.tb VALUES (1, 'stale')")
	s.up.Exec("INSERT INTO db1.tb VALUES (1, 'fresh'), (2, 'twice')")
	s.AddSource(s.source)
	s.StartTask(s.task)
	require.Contains(t, s.AwaitBlocked("t", harness.ShardName("s0", s.db1)).Reason, "nothing was overwritten")
	s.do("stop-task t")

	s.up.Exec("INSERT INTO db2.tb VALUES (2, 'twice'), (3, 'c')")
	s.task.Instance["loader"] = keys{"on-duplicate-logical": "replace"}
	s.StartTask(s.task, "--remove-meta")
	s.wait("t")
	require.Equal(t, []string{"fresh", "twice", "c"}, s.down.Column("SELECT v FROM merged.tb ORDER BY id"))
}

func TestFiltersOnAnIncrementalTaskWithAnEmptyMeta(t *testing.T) {
	t.Parallel()
	s := newSite(t, mysql(t), mysql(t), harness.Options{})
	const definition = "(id INT PRIMARY KEY, at DATETIME, doc JSON)"
	from, to := s.up.Table("db1", "events").Create(definition), s.down.Table("merged", "events").Create(definition)
	s.merged.Create(keyed)
	s.up.Exec("INSERT INTO db1.events (id) VALUES (1)")
	s.task.Mode, s.task.ShardMode, s.task.Databases = "incremental", "", []string{"db1"}
	s.task.Settings = keys{
		"filters": keys{"guard": keys{"schema-pattern": "db1", "events": []string{"truncate table", "drop column", "delete"}, "action": "Error"}},
		"expression-filter": keys{"old": keys{
			"schema": "db1", "table": "events", "insert-value-expr": "at < NOW() - INTERVAL 1 DAY OR doc->>'$.user.kind' = 'test'",
		}},
	}
	s.task.Instance = keys{"meta": keys{}, "filter-rules": []string{"guard"}, "expression-filters": []string{"old"}}
	s.AddSource(s.source)
	s.StartTask(s.task)
	s.up.Exec(`INSERT INTO db1.events VALUES (2, NOW(), '{"user": {"kind": "real"}}'), (3, NOW() - INTERVAL 2 DAY, NULL), (4, NOW(), '{"user": {"kind": "test"}}')`,
		// NOW() is the time of the change, however late it is read.
		"SET timestamp = 1700000000; INSERT INTO db1.events VALUES (5, NOW(), NULL); SET timestamp = DEFAULT")
	s.wait("t")
	require.Equal(t, "2,5", s.ids(to))

	want := "2,5"
	for i, c := range []struct{ statement, event string }{
		{"DELETE FROM db1.events WHERE id = 2", "delete"}, {"TRUNCATE db1.events", "truncate table"}, {"ALTER TABLE db1.events DROP doc", "drop column"},
	} {
		s.up.Exec(c.statement, fmt.Sprintf("INSERT INTO db1.events (id) VALUES (%d)", 6+i))
		require.Regexp(t, "action Error.*"+c.event, s.AwaitBlocked("t", harness.ShardName("s0", from)).Reason)
		s.awaitRow(s.merged, s.db1.Insert(1))
		require.Equal(t, want, s.ids(to))
		s.do("binlog skip t")
		s.awaitRow(to, int64(6+i))
		want += fmt.Sprint(",", 6+i)
	}
	require.Equal(t, want, s.ids(to))
	require.Len(t, s.down.Column("SHOW COLUMNS FROM merged.events"), 3)
}

func TestADisabledSourceReplicatesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, mysql(t), mysql(t), harness.Options{})
	s.start()
	enable := func(on bool) {
		s.source.Settings["enable"] = on
		s.Try("operate-source", "update", s.WriteFile("source.yaml", s.source.YAML()))
	}
	enable(false)
	s.AwaitStage("t", "Paused")
	require.Contains(t, s.refused("resume-task t"), "is disabled")
	s.churn()
	enable(true)
	s.exact()
}
