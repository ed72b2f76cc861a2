//go:build integration

package fullcopy

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/pb"
	"github.com/shardmerge/dm/internal/testdb"
)

const logBatch = "INSERT INTO `$to`.`log`"

// interrupt cancels a copy once a packet to the target has been answered.
func (f *fixture) interrupt(match func([]byte) bool) *Copy {
	direct := f.subtask.To
	trap := f.proxy(&f.subtask.To).Trap(testdb.HangReply, match)
	c := f.copy()
	f.subtask.To = direct
	cancel, done := f.start(c)
	f.await(trap, done)
	cancel()
	require.ErrorIs(f, <-done, context.Canceled)
	return c
}

func TestLostReplyAndLostRequest(t *testing.T) {
	onBothTargets(t, func(f *fixture) {
		f.shards()
		proxy := f.proxy(&f.subtask.To)
		traps := []*testdb.Trap{proxy.Trap(testdb.SwallowReply, f.nth(2, logBatch)), proxy.Trap(testdb.Cut, f.nth(6, logBatch))}
		f.run()
		for _, trap := range traps {
			f.await(trap, nil)
		}
		f.requireShardsCopied()
	})
}

func TestFrozenPredecessorIsFenced(t *testing.T) {
	for name, packet := range map[string]string{"batch": logBatch, "claim": "SET token =", "register": "DELETE FROM `dm_meta`"} {
		t.Run(name, func(t *testing.T) {
			onBothTargets(t, func(f *fixture) {
				f.shards()
				direct := f.subtask.To
				trap := f.proxy(&f.subtask.To).Trap(testdb.Hang, f.nth(1, packet))
				_, done := f.start(f.copy())
				f.await(trap, done)

				f.subtask.To = direct
				want := f.run()
				trap.Release()
				err := <-done
				require.True(f, dmerr.Fenced.Has(err), "%v", err)
				f.requireShardsCopied()
				require.Equal(f, want, f.run())
			})
		})
	}
}

func TestResumeKeepsItsSnapshotAndReportsProgress(t *testing.T) {
	f := newFixture(t, tidbServer)
	f.shards()
	require.Equal(t, pb.UnitType_Dump, f.copy().Status().Unit)
	f.subtask.PoolSize = 1
	status := f.interrupt(f.nth(3, logBatch)).Status()
	require.Equal(t, pb.UnitType_Load, status.Unit)
	require.Positive(t, status.GetLoad().FinishedBytes)
	require.Less(t, status.GetLoad().FinishedBytes, status.GetLoad().TotalBytes)
	require.NotEmpty(t, status.Eta)

	// The upstream is not needed any more.
	f.subtask.PoolSize, f.subtask.CleanDumpFile = 8, false
	f.proxy(&f.from).SetDown(true)
	c := f.copy()
	result, err := c.Run(t.Context())
	require.NoError(t, err)
	f.requireShardsCopied()
	require.Equal(t, status.GetLoad().MetaBinlog, result.At.String())
	require.Equal(t, "100.00 %", c.Status().GetLoad().Progress)
	require.Len(t, c.dumps(), 1)

	f.subtask.CleanDumpFile = true
	require.Equal(t, result, f.run())
	require.NoDirExists(t, c.home())
}

func TestLostDumpStartsAgain(t *testing.T) {
	onBothTargets(t, func(f *fixture) {
		f.shards()
		f.interrupt(f.nth(3, logBatch))
		f.exec(f.up, "UPDATE $up.tb1 SET v = 'later'", "DELETE FROM $up.log WHERE n = 3")
		f.subtask.Dir = f.TempDir()
		f.interrupt(f.nth(1, "DELETE FROM `$to`.`log`"))
		f.run()
		f.requireShardsCopied()
	})
}

func TestLostDumpNeverDeletesOtherRows(t *testing.T) {
	for name, intrude := range map[string]func(f *fixture){
		"a stranger's row": func(f *fixture) { f.exec(f.down, "INSERT INTO $to.log VALUES (99, 'other')") },
		"another source": func(f *fixture) {
			f.exec(f.down, "INSERT INTO "+newLedger(nil, &f.subtask).name.String()+" (source, part, token, target) VALUES ('s2', 1, 1, '`$to`.`log`')")
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, tidbServer)
			f.shards()
			home, dir := f.interrupt(f.nth(3, logBatch)).home(), f.subtask.Dir
			intrude(f)
			before := f.rows(f.down, "SELECT * FROM $to.log")

			f.subtask.Dir = t.TempDir()
			_, err := f.copy().Run(t.Context())
			require.ErrorContains(t, err, "copy "+home)
			require.ErrorContains(t, err, "--remove-meta")
			require.Subset(t, f.rows(f.down, "SELECT * FROM $to.log"), before)

			// The remedy works.
			require.NoError(t, os.CopyFS(f.subtask.Dir, os.DirFS(dir)))
			f.run()
			f.exec(f.down, "DELETE FROM $to.log WHERE n = 99")
			f.requireShardsCopied()
		})
	}
}

func TestDamagedDumpIsNotLoaded(t *testing.T) {
	f := newFixture(t, tidbServer)
	f.shards()
	f.subtask.Threads = 1
	c := f.interrupt(f.nth(1, "CREATE DATABASE IF NOT EXISTS `$to`"))
	path := filepath.Join(c.dumpDir(c.dumps()[0]), "rows-0")
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	data[len(data)-5] ^= 1
	require.NoError(t, os.WriteFile(path, data, 0o600))

	_, err = f.copy().Run(t.Context())
	require.ErrorIs(t, err, errDamaged)
	f.run()
	f.requireShardsCopied()
}

func TestCollidingKey(t *testing.T) {
	onBothTargets(t, func(f *fixture) {
		f.shards()
		f.exec(f.up, "INSERT INTO $up.tb2 VALUES (77, 'second')")
		_, err := f.copy().Run(f.Context())
		require.True(f, dmerr.RowDoesNotFit.Has(err), "%v", err)
		require.Regexp(f, "shard s1-`up\\d+`.`tb[12]`.*'77'.*on-duplicate-logical: ignore", err.Error())

		f.subtask.OnDuplicateLogical = "ignore"
		f.run()
		require.Equal(f, []string{"900"}, f.rows(f.down, "SELECT COUNT(*) FROM $to.tb"))
	})
}
