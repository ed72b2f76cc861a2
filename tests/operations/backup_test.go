//go:build integration

package operations_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

// skipRename has db2 rename a column, and rules that the target keeps the old name.
func (s *site) skipRename(from, to string) {
	s.t.Helper()
	s.db2.Alter("RENAME COLUMN " + from + " TO " + to)
	s.AwaitHeld("t", harness.ShardName("s0", s.db2))
	s.unlock("skip")
	s.db2.Supplies["v"] = harness.Quote(to)
	s.churn()
	s.exact()
	s.Ctl("resume-task", "t") // This saves a checkpoint.
}

// loseMasters starts a master without its directory, and waits until the worker, which runs on, has found it.
func (s *site) loseMasters() {
	s.t.Helper()
	s.Masters[0].LoseData()
	s.churn()
	s.Masters[0].Restart()
	s.Await("the worker to join", func() error {
		if reply := s.Try("list-member", "--worker"); !strings.Contains(reply.Stdout, `"free"`) {
			return errors.New(reply.String())
		}
		return nil
	})
}

// whole checks that rows flow, and that the target's column was not split in two.
func (s *site) whole() {
	s.t.Helper()
	s.churn()
	s.exact()
	columns, err := s.merged.Columns()
	require.NoError(s.t, err)
	require.Len(s.t, columns, 2)
	s.Ctl("verify-task", "t")
}

func (s *site) usePasswords() {
	for _, db := range []*harness.DB{s.up, s.down} {
		db.Spoil()
		db.Exec("CREATE USER dm@'%'", "GRANT ALL ON *.* TO dm@'%'")
		db.Access.User = "dm"
		setPassword(db, "first-hush")
	}
}

func (s *site) backUp() {
	s.t.Helper()
	s.Ctl("backup", "dm.backup")
	require.NotContains(s.t, s.Shell("gzip -dc dm.backup"), "hush")
}

func TestP9_BackupAndRestore(t *testing.T) {
	key := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(key, []byte(strings.Repeat("1f", 32)), 0o600))
	s := newSite(t, mysql(t), harness.Options{MasterArgs: []string{"--secret-key-path=" + key}})
	s.usePasswords()
	s.start()
	s.skipRename("v", "w")
	s.hold()
	s.backUp()
	s.loseMasters()
	s.Ctl("restore", "dm.backup")
	s.AwaitHeld("t", harness.ShardName("s0", s.db1))
	require.Contains(t, s.Ctl("shard-ddl-lock", "history", "t").Stdout, "RENAME COLUMN")
	require.Contains(t, s.Ctl("restore", "dm.backup").Stdout, `Task \"t\" exists`)
	s.unlock("skip")
	s.whole()

	// The same backup, now out of date by two rulings.
	s.skipRename("w", "x")
	s.loseMasters()
	s.Ctl("restore", "dm.backup")
	s.whole()

	// And by a change of the target.
	s.db1.Alter("RENAME COLUMN v TO y")
	s.AwaitHeld("t", harness.ShardName("s0", s.db1))
	s.unlock("exec")
	s.db2.Supplies = map[string]string{"y": "`x`"}
	s.whole()
	s.Ctl("resume-task", "t")
	s.loseMasters()
	s.Ctl("restore", "dm.backup")
	s.whole()

	s.Shell("head -c 200 dm.backup > cut.backup")
	require.Contains(t, s.refused("restore", "cut.backup"), "not a whole backup")
	require.Contains(t, s.refused("restore", s.taskFile()), "not a whole backup")
	require.NoError(t, os.WriteFile(key, []byte(strings.Repeat("2e", 32)), 0o600))
	s.Masters[0].Restart()
	require.Contains(t, s.refused("restore", "dm.backup"), "a key that this master lacks")
}

func TestP9_BackupWithoutAKeyLeavesPasswordsOut(t *testing.T) {
	s := newSite(t, mysql(t), harness.Options{})
	s.usePasswords()
	s.start()
	s.skipRename("v", "w")
	s.backUp()
	s.loseMasters()
	restored := s.Ctl("restore", "dm.backup").Stdout
	require.Contains(t, restored, "operate-source update")
	require.Contains(t, restored, "update-task")
	s.WorkerOf("s0")
	s.Ctl("operate-source", "update", "source-s0.yaml")
	s.update()
	s.whole()
}

func TestP9_NoBackup(t *testing.T) {
	s := newSite(t, mysql(t), harness.Options{})
	s.start()
	s.skipRename("v", "w")
	s.hold()
	s.loseMasters()
	s.AddSource(s.task.Sources[0])
	s.StartTask(s.task)
	s.AwaitHeld("t", harness.ShardName("s0", s.db1))
	s.unlock("skip")
	s.whole()
	// The lock knows again which column is which.
	s.db1.Alter("RENAME COLUMN v TO w")
	s.db2.Supplies = nil
	s.whole()
}

func TestP9_TheMetaSchemaIsDropped(t *testing.T) {
	for _, mode := range []string{"incremental", "all"} {
		t.Run(mode, func(t *testing.T) {
			s := newSite(t, mysql(t), harness.Options{})
			s.task.Mode, s.task.From = mode, map[string]harness.Position{"s0": s.up.Position()}
			s.start()
			s.skipRename("v", "w")
			s.Ctl("stop-task", "t")
			s.down.Exec("DROP DATABASE dm_meta")
			s.db2.Insert(3)
			s.log.Insert(3)
			require.Contains(t, s.refused("start-task", s.taskFile()), "start-task --resync")
			s.StartTask(s.task, "--resync")
			s.wait("t")
			s.whole()

			// Under a running task.
			s.Ctl("pause-task", "t")
			s.down.Exec("DROP DATABASE dm_meta")
			s.log.Insert(3)
			s.Try("resume-task", "t")
			require.Contains(t, s.AwaitStage("t", "Paused")[0].Result.Errors[0].Workaround, "dmctl resync t")
			s.Ctl("resync", "t", "--wait")
			s.whole()
		})
	}
}

func TestAnEmptiedTargetNeedsNoRemoveMeta(t *testing.T) {
	s := newSite(t, mysql(t), harness.Options{})
	s.start()
	s.Ctl("stop-task", "t")
	s.down.Exec("DROP DATABASE dm_meta", "DROP DATABASE merged", "TRUNCATE other.log")
	s.StartTask(s.task)
	s.exact()
}
