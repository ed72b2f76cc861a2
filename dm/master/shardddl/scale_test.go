package shardddl

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
	"github.com/shardmerge/dm/internal/testetcd"
)

func startShards(t testing.TB, cli *clientv3.Client, count int) (*cluster, *worker) {
	k := newCluster(t, cli)
	k.elect()
	k.startTask(config.ShardOptimistic, "s0")
	return k, k.worker("s0", false, databases(count)...)
}

var phases = []string{"add-column", "rename-column", "reload", "force-remove"}

// runPhases takes shards through each of the phases, one shard at a time as a worker does, and has
// measure run each. The last two start with all shards but one held.
func runPhases(t testing.TB, cli *clientv3.Client, count int, measure func(k *cluster, phase string, run func())) {
	k, w := startShards(t, cli, count)
	defer k.close()
	all := databases(count)
	held := all[:count-1]
	each := func(databases []string, want optimism.ConflictStage, step func(string) optimism.ConflictStage) {
		for _, database := range databases {
			require.Equal(t, want, step(database), database)
		}
	}
	alter := func(clause string) func(string) optimism.ConflictStage {
		return func(database string) optimism.ConflictStage { return w.alter(database, clause) }
	}
	measure(k, "add-column", func() { each(all, optimism.ConflictNone, alter("ADD COLUMN `n` INT")) })
	measure(k, "rename-column", func() {
		each(all, optimism.ConflictSkipWaitRedirect, alter(renameV))
		each(all, optimism.ConflictNone, w.replay)
	})
	each(held, optimism.ConflictSkipWaitRedirect, alter(toBin))
	k.stopMaster()
	measure(k, "reload", func() {
		k.elect()
		require.Len(t, k.locks()[0].Held, len(held))
	})
	measure(k, "force-remove", func() {
		k.unlock(skip, "", true)
		each(held, optimism.ConflictUnlocked, w.replay)
	})
	require.Empty(t, k.locks())
	require.Len(t, k.target.statements(), 2)
}

// BenchmarkCoordinator reports the processor time per shard of each phase, etcd and the test's worker
// included. It should be within a factor of two for both sizes.
func BenchmarkCoordinator(b *testing.B) {
	for _, count := range []int{100, 10_000} {
		b.Run(fmt.Sprintf("shards=%d", count), func(b *testing.B) {
			cli, spent := testetcd.Start(b), map[string]time.Duration{}
			for b.Loop() {
				runPhases(b, cli, count, func(_ *cluster, phase string, run func()) {
					start := processorTime(b)
					run()
					spent[phase] += processorTime(b) - start
				})
			}
			for _, phase := range phases {
				b.ReportMetric(float64(spent[phase].Microseconds())/float64(b.N*count), phase+"-µs/shard")
			}
		})
	}
}

func processorTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func TestWritesPerShardDoNotGrow(t *testing.T) {
	cli := testetcd.Start(t)
	written := func(count int) (perShard int64) {
		runPhases(t, cli, count, func(k *cluster, _ string, run func()) {
			meter, before := k.meter, k.meter.bytes.Load()
			if run(); k.meter != meter {
				before = 0
			}
			perShard += (k.meter.bytes.Load() - before) / int64(count)
			require.LessOrEqual(t, k.meter.largest.Load(), int64(128), "etcd's default limit of operations in a transaction")
		})
		return perShard
	}
	require.Less(t, written(300), written(30)*3/2)
}

func TestExplainStaysShort(t *testing.T) {
	const count = 1000
	k, w := startShards(t, testetcd.Start(t), count)
	defer k.close()
	for i, database := range databases(count - 1) {
		clause := toBin
		if i%50 == 0 {
			clause = fmt.Sprintf("RENAME COLUMN `v` TO `w%d`", i)
		}
		require.True(t, w.alter(database, clause).Held())
	}
	text, err := k.Explain(k.ctx, lockID)
	require.NoError(t, err)
	require.Contains(t, text, "999 of 1000 shards held")
	require.Contains(t, text, "Held, 979 shards")
	require.Contains(t, text, "--force-remove")
	require.Less(t, strings.Count(text, "\n"), 120, text)
	for line := range strings.Lines(text) {
		require.Less(t, len(line), 250, line)
	}
}
