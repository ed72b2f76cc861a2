//go:build integration

package operations_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

func TestUpdateTaskChangesSourcesAndRules(t *testing.T) {
	second := mysql(t)
	s := newSite(t, mysql(t), harness.Options{Workers: 2})
	s.start()
	require.Empty(t, s.update())

	// A table and a shard that were left out have old rows, and take writes throughout.
	forgotten, shard := s.up.Table("late", "tb").Create(keyless), s.up.Table("extra", "tb").Create(keyed)
	harness.Churn(forgotten, shard)
	s.exact()
	s.task.Databases = append(s.task.Databases, "late", "extra")
	s.task.Routes = append(s.task.Routes, harness.Route{Database: "extra", TargetDatabase: "merged"})
	require.Subset(t, s.update(), []string{"s0 AddTable `extra`.`tb` `merged`.`tb`", "s0 AddTable `late`.`tb` `late`.`tb`"})
	harness.Churn(forgotten, shard)
	s.exact(shard)
	require.NoError(t, s.down.Table("late", "tb").Equals(forgotten))
	s.up.Exec("DELETE FROM extra.tb", "DROP DATABASE extra", "DROP DATABASE late")
	s.exact()

	far := second.Table("db3", "tb").Create(keyed)
	harness.Churn(far)
	s.task.Sources = append(s.task.Sources, &harness.Source{ID: "s1", DB: second})
	require.Contains(t, s.refused("update-task", s.taskFile()), `there is no source \"s1\"`)
	s.AddSource(s.task.Sources[1])
	added := []string{"s1 AddSource", "s1 AddTable `db3`.`tb` `merged`.`tb`"}
	require.Equal(t, added, s.update("--dry-run"))
	s.exact()
	require.Equal(t, added, s.update())
	harness.Churn(far)
	s.churn()
	s.exact(far)

	s.Ctl("pause-task", "t", "-s", "s0")
	s.task.Settings = map[string]any{"filters": map[string]any{"keep": map[string]any{"schema-pattern": "other", "events": []string{"delete"}, "action": "Ignore"}}}
	s.task.Instance = map[string]any{"filter-rules": []string{"keep"}}
	require.Equal(t, []string{"s0 SetKey filter-rules"}, s.update("-s", "s0"))
	subtasks, err := s.Status("t")
	require.NoError(t, err)
	require.Equal(t, []string{"Paused", "Running"}, []string{subtasks[0].Stage, subtasks[1].Stage})
	s.Ctl("resume-task", "t")
	s.up.Exec("DELETE FROM other.log")
	s.wait("t")
	require.NotEqual(t, "0", s.down.Value("SELECT COUNT(*) FROM other.log"))

	// Neither the source nor the table that leaves may hold up a DDL of the shard that stays.
	s.task.Sources, s.task.Databases = s.task.Sources[:1], []string{"db1", "other"}
	require.Equal(t, []string{"s0 SetKey block-allow-list", "s0 RemoveTable `db2`.`tb` `merged`.`tb`", "s1 RemoveSource"}, s.update())
	left := []int64{s.db2.Insert(1), far.Insert(1)}
	s.db1.Alter("RENAME COLUMN v TO w")
	stays := s.db1.Insert(1)
	s.wait("t")
	require.Equal(t, []bool{true, false, false}, []bool{s.merged.Has(stays), s.merged.Has(left[0]), s.merged.Has(left[1])})

	s.task.ShardMode = "pessimistic"
	require.Contains(t, s.refused("update-task", s.taskFile()), "shard-mode cannot change")
	s.task.Name = "nope"
	require.Contains(t, s.refused("update-task", s.taskFile()), "there is no task")
}
