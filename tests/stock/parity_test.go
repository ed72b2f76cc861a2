//go:build integration && stock

package stock_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

// TestStockDmctlManagesOurCluster runs the commands for relay logs, validators, members and exports.
func TestStockDmctlManagesOurCluster(t *testing.T) {
	r := newRig(t, false)
	r.task.Mode = "all"
	r.task.Settings = map[string]any{"validators": map[string]any{"v": map[string]any{"validate-interval": "200ms"}}}
	r.task.Instance = map[string]any{"validator-config-name": "v"}
	orders := r.merge("orders", 2, definition)
	r.startCluster(programs{ours.master, ours.worker, stock.dmctl}, harness.Options{Masters: 3, Workers: 2})
	r.AddSource(r.source, "--worker", "w0")
	r.StartTask(r.task)
	r.flows()

	r.checkRelayCommands()
	r.checkValidationCommands(orders)

	r.says("config export -p saved")
	require.FileExists(t, filepath.Join(r.Dir, "saved", "tasks", "t.yaml"))
	r.says("stop-task t")
	r.says("operate-source stop s0")
	r.says("config import -p saved")
	r.flows()

	r.says("transfer-source s0 w1")
	require.Same(t, r.Workers[1], r.WorkerOf(sourceID))
	r.Workers[0].Stop()
	r.Await("w0 to be taken out", func() error { return r.Try("offline-member", "--worker", "--name", "w0").Err() })
	require.NotContains(t, r.says("list-member --worker"), "w0")

	evicted := r.Leader()
	r.says("--master-addr=" + evicted.Addr + " operate-leader evict")
	require.NotSame(t, evicted, r.Leader())
	r.says("--master-addr=" + evicted.Addr + " operate-leader cancel-evict")
	evicted.Stop()
	r.says("offline-member --master --name " + evicted.Name)
	require.NotContains(t, r.says("list-member --master"), evicted.Addr)
	r.flows()
}

func (r *rig) checkRelayCommands() {
	r.says("start-relay -s s0")
	r.awaitStatus(taskName, `"relayCatchUpMaster": true`, `"binlogType": "local"`)
	r.says("pause-relay -s s0")
	r.says("query-status t", `"stage": "Paused"`)
	r.says("resume-relay -s s0")
	r.mysql.Exec("FLUSH BINARY LOGS")
	r.flows()
	r.Await("the checkpoint to free a file", func() error { return r.Try("purge-relay", "-s", sourceID, "-f", r.mysql.Position().File).Err() })
	r.says("stop-relay -s s0")
	r.says("query-status t", `"relayStatus": null`)
}

func (r *rig) checkValidationCommands(orders *merge) {
	r.says("validation start --mode full t")
	r.tidb.Exec(fmt.Sprintf("UPDATE %s SET v = 'spoilt' ORDER BY id LIMIT 1", orders.target))
	r.awaitStatus(taskName, "new/ignored/resolved: 1/0/0")
	r.says("validation show-error t", "spoilt", "dmctl resync t merged orders")
	end := r.mysql.Position()
	cutover := fmt.Sprintf("(%s, %d)", end.File, end.Offset+1)
	r.Ctl("validation", "update", taskName, "--cutover-binlog-pos", cutover)
	r.says("validation status t", cutover, "`db1`.`orders`")
	r.says("validation stop t")
	for _, step := range [][2]string{{"ignore-error", "0/1/0"}, {"resolve-error", "0/0/1"}, {"clear-error", "0/0/0"}} {
		r.says("validation " + step[0] + " t --all")
		r.says("validation status t", step[1], `"stage": "Stopped"`)
	}
	for _, shard := range orders.shards {
		r.mysql.Exec(fmt.Sprintf("UPDATE %s SET v = 'mended'", shard))
	}
	r.awaitRows()
}
