//go:build integration

package faults_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// messages returns what the worker has told the master through etcd, to be replayed.
func (r *rig) messages() map[string]string {
	all := map[string]string{}
	for _, prefix := range []string{"/dm-master/shardddl-optimism/info/", "/dm-master/shardddl-optimism/source-tables/"} {
		some, err := r.Keys(prefix)
		require.NoError(r.t, err)
		require.NotEmpty(r.t, some, prefix)
		maps.Copy(all, some)
	}
	return all
}

func (r *rig) replay(messages map[string]string) {
	client, err := r.Etcd()
	require.NoError(r.t, err)
	defer client.Close()
	for _, key := range slices.Sorted(maps.Keys(messages)) {
		_, err := client.Put(r.t.Context(), key, messages[key])
		require.NoError(r.t, err)
	}
}

func TestF3_LateMessagesCreateNothing(t *testing.T) {
	r := newRig(t, setup{shardMode: "optimistic"})
	goes := map[*flow]string{
		r.merged("dropped", pair): "DROP TABLE db1.dropped",
		r.merged("renamed", pair): "CREATE DATABASE attic; RENAME TABLE db1.renamed TO attic.renamed",
	}
	r.start()
	var held []string
	for f := range goes {
		f.from().Alter("RENAME COLUMN a TO w")
		held = append(held, f.name())
	}
	r.AwaitHeld(taskName, held...)
	late := r.messages()
	for f, statement := range goes {
		r.Ctl(f.unlock("skip")...)
		r.up.Exec(statement)
		f.shards = f.shards[1:]
	}
	r.awaitCheckpoint()

	// The master reads its messages in order, and drops a column only when no shard has it.
	noGhost := func(column string) {
		for f := range goes {
			f.alter("DROP COLUMN " + column)
		}
		r.exact()
		for f := range goes {
			r.Await("the target to lose the column", func() error {
				columns, err := f.target.Columns()
				if text := fmt.Sprint(columns); err == nil && strings.Contains(text, "{"+column+" ") {
					return fmt.Errorf("it has %s", text)
				}
				return err
			})
		}
		r.AwaitNoLock(taskName)
		r.awaitCheckpoint()
		require.Empty(t, r.down.Column("SELECT cp_table FROM dm_meta.t_syncer_checkpoint WHERE cp_schema = 'db1'"))
	}
	r.replay(late)
	noGhost("b")
	r.Masters[0].Restart()
	noGhost("c")

	for _, end := range [][]string{{"stop-task", taskName}, {"operate-source", "stop", sourceID}} {
		r.in("%s", end[0])
		r.Ctl(end...)
		r.replay(late)
		r.Masters[0].Restart()
		locks, err := r.Locks("")
		require.NoError(t, err)
		require.Empty(t, locks)
	}
	r.AddSource(r.task.Sources[0])
	r.WorkerOf(sourceID)
	r.start()
	noGhost("a")
}
