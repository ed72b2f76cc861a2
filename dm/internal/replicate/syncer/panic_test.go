//go:build integration

package syncer_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/replicate/subtask"
	"github.com/shardmerge/dm/dm/internal/replicate/syncer"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/testcluster"
	"github.com/shardmerge/dm/dm/pb"
	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

func TestX9_APanicCostsOneTable(t *testing.T) {
	decode := *syncer.DecodeRows
	t.Cleanup(func() { *syncer.DecodeRows = decode })
	*syncer.DecodeRows = func(rows *binlog.Rows, table *schema.Table) ([]row.Change, error) {
		if rows.Table.Table == "cursed" && rows.Kind == binlog.Delete {
			panic("planted")
		}
		return decode(rows, table)
	}
	up, down := harness.MySQL(t, testdb.Options{}), harness.TiDB(t)
	cursed, other := up.Table("app", "cursed").Create("(id INT PRIMARY KEY)"), up.Table("app", "other").Create("(id INT PRIMARY KEY)")
	cursed.Insert(1)
	source := &harness.Source{ID: "s0", DB: up}
	task := &harness.Task{Name: "t", Mode: "all", Sources: []*harness.Source{source}, Target: down, Databases: []string{"app"}}
	master := testcluster.StartMaster(t)
	worker := master.StartWorkerWith(t, subtask.New, "w")
	created, err := master.OperateSource(t.Context(), &pb.OperateSourceRequest{Op: pb.SourceOp_StartSource, Config: []string{source.YAML()}})
	require.True(t, created.GetResult(), "%v %v", created, err)
	testcluster.Eventually(t, func(c *assert.CollectT) { assert.NotZero(c, worker.Logs.FilterMessage("source changed").Len()) })
	started, err := master.StartTask(t.Context(), &pb.StartTaskRequest{Task: task.YAML()})
	require.True(t, started.GetResult(), "%v %v", started, err)
	testcluster.Eventually(t, func(c *assert.CollectT) { assert.True(c, master.Status(t, "s0", "t").GetSync().GetSynced()) })

	up.Exec("DELETE FROM " + cursed.String())
	behind := cursed.Insert(1)
	harness.Churn(other)
	harness.Eventually(t, "the other table's rows", func() error { return down.Table("app", "other").Equals(other) })
	var held []*pb.HeldShard
	testcluster.Eventually(t, func(c *assert.CollectT) {
		held = master.Status(t, "s0", "t").GetSync().GetHeldShards()
		assert.Len(c, held, 1)
	})
	require.Equal(t, [2]string{"cursed", "blocked"}, [2]string{held[0].Table, held[0].Stage})
	require.Contains(t, held[0].Reason, "planted")
	require.Contains(t, fmt.Sprint(worker.Logs.FilterMessageSnippet("panic").All()), "panic_test.go")
	require.False(t, down.Table("app", "cursed").Has(behind))

	skipped, err := master.HandleError(t.Context(), &pb.HandleErrorRequest{Op: pb.ErrorOp_Skip, Task: "t"})
	require.True(t, skipped.GetResult(), "%v %v", skipped, err)
	testcluster.Eventually(t, func(c *assert.CollectT) { assert.True(c, down.Table("app", "cursed").Has(behind)) })
}
