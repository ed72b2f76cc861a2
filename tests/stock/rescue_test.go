//go:build integration && stock

package stock_test

import (
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

// TestRescue follows docs/rescue.md: our master on a stuck stock cluster's directory, and the way back.
func TestRescue(t *testing.T) {
	r := newRig(t, false)
	orders := r.merge("orders", 2, definition)
	r.merge("log", 1, definition)
	r.source.Settings = map[string]any{"purge": map[string]any{"expires": 72}}
	r.task.Syncer = map[string]any{"compact": true, "queue-size": 777}
	r.start(stock)
	legacyFrom, legacyTo := r.startLegacyFeatures()
	r.jam(orders)
	r.refuses(unlock(orders, "skip", orders.shards[0]), "38020")

	master, stuck := r.Masters[0], r.settledKeys()
	master.Stop()
	require.NoError(t, os.Remove(master.LogFile()))
	replace(master, ours.master)
	r.requireNamedBeforeLeading(`task "legacy" on source "s0" has shard-mode pessimistic`)

	r.says("shard-ddl-lock", orders.lock())
	r.awaitHeld(orders.shards...)
	for _, shard := range orders.shards {
		r.Ctl(unlock(orders, "skip", shard)...)
	}
	// Nothing is written upstream meanwhile, and each wait would fail if the worker had ended.
	r.awaitRows()
	require.Empty(t, orders.target.DDLJobs())
	r.rollOut(orders, "ADD COLUMN n INT")
	r.rollOut(orders, "ADD COLUMN s VARCHAR(10)")
	r.AwaitNoLock(taskName)
	harness.Churn(legacyFrom)
	r.AwaitEqual(legacyTo, legacyFrom)
	require.Equal(t, stuck, r.settledKeys())

	replace(master, stock.master)
	r.AwaitStage(taskName, "Running")
	r.flows()
	r.says("validation status legacy", `"stage": "Running"`)
	r.adoptTargetSchema(orders.shards...)
	r.rollOut(orders, "ADD COLUMN back INT")
	require.Equal(t, initialCollation, orders.target.Collation())
}

// startLegacyFeatures turns on what a rescue must not disturb: a relay log, and a pessimistic task with a validator.
func (r *rig) startLegacyFeatures() (from, to *harness.Table) {
	r.says("start-relay -s s0 w0")
	from, to = r.mysql.Table("legacy", "tb").Create(definition), r.tidb.Table("legacy", "tb").Create(definition)
	r.StartTask(&harness.Task{Name: "legacy", ShardMode: "pessimistic", Sources: r.task.Sources, Target: r.tidb, Databases: []string{"legacy"}})
	r.says("validation start --mode full legacy")
	harness.Churn(from)
	r.AwaitEqual(to, from)
	return from, to
}

// settledKeys returns the store, apart from the election, the shard DDL exchange and our own keys.
func (r *rig) settledKeys() map[string]string {
	keys, err := r.Keys("/")
	require.NoError(r.t, err)
	maps.DeleteFunc(keys, func(key, _ string) bool {
		return strings.HasPrefix(key, "/dm-master/leader/") || strings.HasPrefix(key, "/dm-master/shardddl-optimism/") ||
			strings.HasPrefix(key, "/dm-shardmerge/")
	})
	require.Contains(r.t, keys["/dm-master/upstream/subtask/7330/74"], "queue-size = 777")
	return keys
}

// requireNamedBeforeLeading reads the master's log up to its election, before which it cannot write.
func (r *rig) requireNamedBeforeLeading(features ...string) {
	log, err := os.ReadFile(r.Masters[0].LogFile())
	require.NoError(r.t, err)
	before, _, led := strings.Cut(string(log), "leading the cluster")
	require.True(r.t, led, "%s", log)
	for _, feature := range features {
		require.Contains(r.t, before, feature)
	}
}
