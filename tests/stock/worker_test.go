//go:build integration && stock

package stock_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

// TestStockWorkersWays has our master make up for a stock worker. The steps share one cluster.
func TestStockWorkersWays(t *testing.T) {
	r := newRig(t, true)
	three, two, log := r.merge("three", 3, definition), r.merge("two", 2, definition), r.merge("log", 1, definition)
	renamed, paused := r.merge("renamed", 3, definition), r.merge("paused", 2, definition)
	r.start(programs{ours.master, stock.worker, ours.dmctl})

	r.releaseParkedTablesLastFirst(three, two, log)
	r.rollOutRename(renamed)
	r.unlockWhilePaused(paused)
	r.rollOut(three, "ADD COLUMN s VARCHAR(10)")
	r.flows()
	r.AwaitNoLock(taskName)
	r.says("verify-task t", `"equal": true`)
}

// The worker watches only the first table that it parked.
func (r *rig) releaseParkedTablesLastFirst(three, two, log *merge) {
	type parked struct {
		*merge
		shard *harness.Table
		row   int64
	}
	var all []parked
	var held []*harness.Table
	park := func(m *merge, shard int, collation string) {
		m.shards[shard].Alter(collate(collation))
		all, held = append(all, parked{m, m.shards[shard], m.shards[shard].Insert(1)}), append(held, m.shards[shard])
		r.awaitHeld(held...)
	}
	park(three, 0, "utf8mb4_bin")
	park(two, 0, "utf8mb4_bin")
	park(three, 1, "utf8mb4_general_ci")
	park(three, 2, "utf8mb4_0900_ai_ci")
	r.says("shard-ddl-lock explain t", "`db3`.`three`", "`db1`.`two`")
	r.says("query-status t", `"heldShards"`, "utf8mb4_general_ci")
	r.Ctl(unlock(two, "exec", two.shards[0], "--dry-run")...)

	for last := len(all) - 1; last >= 0; last-- {
		// Other tables flow, and show that the worker has read past the waiting rows.
		r.awaitRow(log.target, log.shards[0].Insert(1))
		for _, p := range all[:last+1] {
			require.False(r.t, p.target.Has(p.row), "a row of %s went through", p.shard)
		}
		p := all[last]
		r.Ctl(unlock(p.merge, "skip", p.shard)...)
		r.awaitRow(p.target, p.row)
		r.awaitHeld(held[:last]...)
	}
	r.flows()
	require.Empty(r.t, append(three.target.DDLJobs(), two.target.DDLJobs()...))
	r.says("shard-ddl-lock history t", "`db3`.`three`", "skip")
}

func (r *rig) rollOutRename(m *merge) {
	const rename = "RENAME COLUMN v TO w"
	require.Contains(r.t, r.Ctl("shard-ddl-lock", "check", taskName, "ALTER TABLE db1.renamed "+rename).Stdout, "wait")
	for i, shard := range m.shards[:2] {
		shard.Alter(rename)
		harness.Churn(m.shards...)
		r.awaitHeld(m.shards[:i+1]...)
	}
	for _, action := range []string{"skip", "exec"} {
		r.refuses(unlock(m, action, m.shards[0]), "cannot map columns")
	}
	require.Empty(r.t, m.target.DDLJobs())

	m.shards[2].Alter(rename)
	r.flows()
	require.Len(r.t, m.target.DDLJobs(), 1)
	r.rollOut(m, "ADD COLUMN n INT")
}

// The master wakes a worker by a pause and a resume, but never resumes what the operator paused.
func (r *rig) unlockWhilePaused(m *merge) {
	r.jam(m)
	r.Ctl("pause-task", taskName)
	r.Ctl(unlock(m, "exec", m.shards[1], "--force-remove")...)
	r.AwaitNoLock(taskName)
	r.AwaitStage(taskName, "Paused")
	require.Error(r.t, m.arrived(), "a paused task went on")

	r.Ctl("resume-task", taskName)
	r.awaitRows()
	require.Equal(r.t, "utf8mb4_general_ci", m.target.Collation())
	require.Len(r.t, m.target.DDLJobs(), 1)
}
