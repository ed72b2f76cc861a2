//go:build integration && stock

package stock_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

// TestPatchedMaster follows patches/README.md: the master that PATCHED_DM_MASTER names, on a stuck stock
// cluster's directory, and the way back. The steps share one cluster.
func TestPatchedMaster(t *testing.T) {
	var patched harness.Program
	require.NoError(t, findStock(&patched, "PATCHED_DM_MASTER"))
	r := newRig(t, false)
	orders, retyped, clashing := r.merge("orders", 2, definition), r.merge("retyped", 2, definition), r.merge("clashing", 2, definition)
	r.start(stock)
	r.jam(orders)
	r.refuses(unlock(orders, "skip", orders.shards[0]), "38020")

	replace(r.Masters[0], patched)
	r.AwaitStage(taskName, "Running")
	r.awaitHeld(orders.shards...)
	for _, shard := range orders.shards {
		r.Ctl(unlock(orders, "skip", shard)...)
	}
	r.awaitRows()
	r.rollOut(orders, "ADD COLUMN s VARCHAR(10)")
	r.execWhilePausedAndFollowUp(retyped)
	r.skipDetectedWithoutPause(clashing)

	replace(r.Masters[0], stock.master)
	r.AwaitStage(taskName, "Running")
	r.adoptTargetSchema(orders.shards...)
	r.rollOut(orders, "ADD COLUMN back INT")
	require.Equal(t, initialCollation, orders.target.Collation())
}

func (r *rig) execWhilePausedAndFollowUp(m *merge) {
	m.shards[0].Alter("MODIFY COLUMN v TEXT")
	r.churn()
	r.awaitHeld(m.shards[0])
	r.Ctl("pause-task", taskName)
	r.Ctl(unlock(m, "exec", m.shards[0])...)
	r.AwaitStage(taskName, "Paused")
	require.Error(r.t, m.arrived(), "a paused task went on")

	r.Ctl("resume-task", taskName)
	r.awaitRows()
	require.Len(r.t, m.target.DDLJobs(), 1)
	r.adoptTargetSchema(m.shards[1])
	r.rollOut(m, "ADD COLUMN n INT")
}

// A worker waits for the answer to a detected conflict, so the master has no cause to touch its stage.
func (r *rig) skipDetectedWithoutPause(m *merge) {
	stageRevision := func() int64 {
		etcd, err := r.Etcd()
		require.NoError(r.t, err)
		defer etcd.Close()
		stage, err := etcd.Get(r.t.Context(), "/dm-master/stage/subtask/7330/74")
		require.NoError(r.t, err)
		require.Len(r.t, stage.Kvs, 1)
		return stage.Kvs[0].ModRevision
	}
	// The second shard's old rows keep the first one's default, which is what the skip accepts.
	for _, table := range append([]*harness.Table{m.target}, m.shards...) {
		table.Supplies = map[string]string{"c": "NULL /* `c` */"}
	}
	m.shards[0].Alter("ADD COLUMN c INT DEFAULT 1")
	r.flows()
	m.shards[1].Alter("ADD COLUMN c INT DEFAULT 2")
	row := m.shards[1].Insert(1)
	r.awaitHeld(m.shards[1])

	before := stageRevision()
	r.Ctl(unlock(m, "skip", m.shards[1])...)
	r.awaitRow(m.target, row)
	require.Equal(r.t, before, stageRevision())
	require.Len(r.t, m.target.DDLJobs(), 1)
}
