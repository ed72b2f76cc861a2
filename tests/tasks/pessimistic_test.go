//go:build integration

package tasks_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

func TestPessimisticMode(t *testing.T) {
	s := newSite(t, layout{sources: 2})

	s.run("every shard waits, and the DDL runs once", func(j *job) {
		m, other := j.merge("", "tb", 3), j.table("other", plain)
		j.task.Settings["is-sharding"] = true
		j.start()
		j.merges(m)
		for _, shard := range m.shards[:2] {
			shard.Alter("ADD c INT NOT NULL")
		}
		j.AwaitHeld(j.name, m.names[:2]...)
		held := m.shards[0].Insert(1)
		j.awaitRow(m.to, m.shards[2].Insert(1))
		j.flows(other)
		require.False(j, m.to.Has(held))
		require.Equal(j, "id v", j.columns(m.to))
		locks, err := j.Locks(j.name)
		require.NoError(j, err)
		require.Equal(j, "pessimistic", locks[0].Mode)
		require.Contains(j, []string{"s0", "s1"}, locks[0].Owner)

		j.Leader().Restart()
		j.WorkerOf("s1").Restart()
		m.shards[2].Alter("ADD c INT NOT NULL")
		j.merges(m)
		j.AwaitNoLock(j.name)
		require.Len(j, m.to.DDLJobs(), 1)

		// One shard is two DDLs ahead of the others.
		for _, shard := range m.shards {
			shard.Alter("CHANGE v w VARCHAR(40)")
			harness.Churn(shard)
			shard.Alter("DROP c")
			harness.Churn(shard)
		}
		j.merges(m)
		require.Equal(j, "id w", j.columns(m.to))
		require.Len(j, m.to.DDLJobs(), 3)
	})

	s.run("unlock runs the owner's DDL", func(j *job) {
		m := j.merge("pessimistic", "tb", 2)
		j.start()
		m.shards[0].Alter("ADD c INT")
		harness.Churn(m.shards...)
		j.AwaitHeld(j.name, m.names[0])
		require.Contains(j, j.refused("shard-ddl-lock", "unlock", m.lock, "--owner", "nobody"), "nobody")
		j.Ctl("unlock-ddl-lock", m.lock)
		j.merges(m)
		m.shards[1].Alter("ADD c INT")
		j.merges(m)
		j.AwaitNoLock(j.name)
		require.Len(j, m.to.DDLJobs(), 1)
	})

	s.run("--owner chooses between DDLs that differ", func(j *job) {
		m := j.merge("pessimistic", "tb", 2)
		j.start()
		m.shards[0].Alter("ADD c INT")
		j.AwaitHeld(j.name, m.names[0])
		m.shards[1].Alter("ADD d INT")
		j.AwaitHeld(j.name, m.names...)
		j.Ctl("shard-ddl-lock", "unlock", m.lock, "--owner", "s1")
		j.awaitRow(m.to, m.shards[1].Insert(1))
		require.Equal(j, "id v d", j.columns(m.to))
		j.AwaitHeld(j.name, m.names[0])
		j.Ctl("shard-ddl-lock", "unlock", m.lock, "--owner", "s0")
		j.merges(m)
		j.AwaitNoLock(j.name)
	})

	s.run("--force-remove outlasts a refusal, and needs no worker", func(j *job) {
		m := j.merge("pessimistic", "tb", 2)
		j.start()
		for i, shard := range m.shards {
			shard.DB.Exec(fmt.Sprintf("INSERT INTO %s VALUES (%d, 'twin')", shard, -1-i))
		}
		j.AwaitEqual(m.to, m.shards...)
		m.shards[0].Alter("ADD UNIQUE u (v)")
		m.shards[0].Insert(2)
		j.AwaitHeld(j.name, m.names[0])
		require.Contains(j, j.refused("shard-ddl-lock", "unlock", m.lock), "Duplicate")
		j.AwaitHeld(j.name, m.names[0])

		worker := j.WorkerOf("s0")
		worker.Kill()
		j.Ctl("shard-ddl-lock", "unlock", m.lock, "--force-remove")
		j.AwaitNoLock(j.name)
		worker.Restart()
		j.merges(m)
		require.NotContains(j, j.indexes(m.to), "u")
	})
}
