//go:build integration

package faults_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

func TestVerifyTask(t *testing.T) {
	r := newRig(t, setup{shardMode: "optimistic", twoSources: true})
	f, bag := r.merged("tb", keyed), r.copied("bag", keyless)
	r.start()
	for i, shard := range f.shards {
		shard.DB.Exec(fmt.Sprintf("INSERT INTO %s SELECT -(2 * n + %d), CONCAT('v', n) FROM %s", shard, i+1, numbers(3)))
	}
	r.up.Exec("INSERT INTO " + bag.from().String() + " VALUES (-1, 'twin'), (-1, 'twin')")
	stop := r.load("v", f.shards[0], f.shards[1], bag.from())
	equal := r.Ctl("verify-task", taskName)
	require.Contains(t, equal.Stdout, f.target.String())
	require.Contains(t, equal.Stdout, bag.target.String())

	r.down.Exec("DELETE FROM merged.tb WHERE id = -777", "UPDATE merged.tb SET v = UPPER(v) WHERE id = -888",
		"INSERT INTO merged.tb VALUES (-9999, 'stray')", "INSERT INTO other.bag VALUES (-1, 'twin')")
	differs := r.Try("verify-task", taskName)
	require.Positive(t, differs.Exit, differs)
	for _, finding := range []string{
		"(`id`=-777) of s0-`db1`.`tb` is missing", "(`id`=-888) of s1-`db2`.`tb` differs in `v`", "(`id`=-9999) is only in the target", "twin",
	} {
		require.Contains(t, differs.Stdout, finding)
	}
	require.NotRegexp(t, `=1\d{8}\b`, differs.Stdout, "a row of the load was only in flight")

	r.down.Exec("INSERT INTO merged.tb VALUES (-777, 'v388')", "UPDATE merged.tb SET v = LOWER(v) WHERE id = -888",
		"DELETE FROM merged.tb WHERE id = -9999", "DELETE FROM other.bag WHERE id = -1 LIMIT 1")
	stop()
	r.Ctl("verify-task", taskName)
	r.exact()
	require.Positive(t, r.Try("verify-task", "absent").Exit)
}

func TestCheckTask(t *testing.T) {
	r := newRig(t, setup{shardMode: "optimistic"})
	r.up.Spoil()
	r.task.Mode = "all"
	f := r.merged("tb", keyed)
	file := func() string { return r.WriteFile("checked.yaml", r.task.YAML()) }
	r.Ctl("check-task", file())

	r.up.Exec("SET GLOBAL binlog_row_image = MINIMAL")
	f.from().Alter("MODIFY v INT")
	r.task.Routes = append(r.task.Routes, harness.Route{Database: "typo*", TargetDatabase: "x"})
	for _, command := range []string{"check-task", "start-task"} {
		reply := r.Try(command, file())
		require.Positive(t, reply.Exit, reply)
		for _, finding := range []string{"error [binlog_row_image]", "error [table_schema]", "[schema_of_shard_tables]", "typo*", "remedy:"} {
			require.Contains(t, reply.String(), finding)
		}
	}
	require.Error(t, r.Try("pause-task", taskName).Err(), "the refused task was started")

	r.task.Settings = map[string]any{"ignore-checking-items": []string{"binlog_row_image"}}
	reply := r.Try("check-task", file())
	require.Positive(t, reply.Exit, reply)
	require.NotContains(t, reply.String(), "[binlog_row_image]")

	// A warning is shown, and lets the task start.
	r.up.Exec("SET GLOBAL binlog_row_image = FULL")
	f.from().Alter("MODIFY v VARCHAR(40)")
	r.task.Settings = nil
	require.Contains(t, r.Ctl("check-task", file()).Stdout, "typo*")
	r.churn()
	r.start()
	r.exact()
}
