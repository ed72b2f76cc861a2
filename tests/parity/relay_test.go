//go:build integration

package parity_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/proc"
	"github.com/shardmerge/dm/tests/harness"
)

type relayStatus struct {
	Stage, RelaySubDir, RelayBinlog, FirstBinlog string
	RelayCatchUpMaster                           bool
	Result                                       struct {
		Errors []struct{ Message, RawCause string }
	}
}

// awaitRelay waits until the relay log of s0 is accepted on each worker that reports on the source.
func (s *site) awaitRelay(what string, accept func(relayStatus) bool) relayStatus {
	s.t.Helper()
	type source struct {
		SourceStatus struct{ RelayStatus relayStatus }
	}
	type status struct{ Sources []source }
	return await(s, "the relay log to be "+what, "query-status -s s0", func(printed status) bool {
		return !slices.ContainsFunc(printed.Sources, func(one source) bool { return !accept(one.SourceStatus.RelayStatus) })
	}).Sources[0].SourceStatus.RelayStatus
}

func (s *site) awaitLevelRelay() relayStatus {
	s.t.Helper()
	return s.awaitRelay("level", func(r relayStatus) bool { return r.RelayCatchUpMaster && len(r.Result.Errors) == 0 })
}

func (s *site) relayFile(status relayStatus, name string) string {
	return filepath.Join(s.Dir, "relay-dir", "s0", status.RelaySubDir, name)
}

func binlogFiles(db *harness.DB) []string { return db.Column("SHOW BINARY LOGS") }

// purgeUpstream leaves a server only the file that it writes, and returns its name.
func (s *site) purgeUpstream(db *harness.DB) string {
	s.t.Helper()
	last := db.Position().File
	// A server keeps a file for as long as a dump that has ended seems to read it.
	s.Await("the upstream to purge", func() error {
		if db.Exec("PURGE BINARY LOGS TO '" + last + "'"); len(binlogFiles(db)) > 1 {
			return fmt.Errorf("it has %v", binlogFiles(db))
		}
		return nil
	})
	return last
}

// requireExactCopy ends the upstream's file, and compares each whole relay file with its original.
func (s *site) requireExactCopy() (paths []string) {
	s.t.Helper()
	s.up.Exec("FLUSH BINARY LOGS")
	status, files := s.awaitLevelRelay(), binlogFiles(s.up)
	for _, name := range files[slices.Index(files, status.FirstBinlog) : len(files)-1] {
		original, err := os.ReadFile(filepath.Join(filepath.Dir(s.up.Value("SELECT @@log_bin_basename")), name))
		require.NoError(s.t, err)
		copied, err := os.ReadFile(s.relayFile(status, name))
		require.NoError(s.t, err)
		require.True(s.t, bytes.Equal(original, copied), "%s has %d bytes, and its copy %d that differ", name, len(original), len(copied))
		paths = append(paths, s.relayFile(status, name))
	}
	require.NotEmpty(s.t, paths)
	return paths
}

func (s *site) awaitDumps(count int) {
	s.t.Helper()
	s.Await(fmt.Sprint(count, " binlog connections"), func() error {
		// The server notices a connection that is gone when it has something to send.
		s.db2.Insert(1)
		if ids := s.up.Column("SELECT id FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'"); len(ids) != count {
			return fmt.Errorf("there are %v", ids)
		}
		return nil
	})
}

func TestAHeldShardOutlivesTheUpstreamsBinlog(t *testing.T) {
	t.Parallel()
	s := newSite(t, mysql(t), mysql(t), harness.Options{})
	s.up.Spoil()
	s.start()
	s.up.Exec("SET GLOBAL binlog_expire_logs_seconds = 864000", "FLUSH BINARY LOGS")
	needed := s.up.Position().File
	s.up.Exec(fmt.Sprintf("SET timestamp = %d; ALTER TABLE db1.tb COLLATE utf8mb4_bin; SET timestamp = DEFAULT", time.Now().Add(-9*24*time.Hour).Unix()))
	s.AwaitHeld("t", harness.ShardName("s0", s.db1))
	s.churn()
	s.up.Exec("FLUSH BINARY LOGS")
	s.Await("the warning", func() error {
		if status := s.do("query-status t"); !strings.Contains(status, "dmctl start-relay") {
			return fmt.Errorf("the status is %s", status)
		}
		return nil
	})
	require.InDelta(t, 0.9, s.metric("dm_worker_binlog_expiry_ratio"), 0.01)

	// A relay log that is started late reaches back to the hold.
	s.do("start-relay -s s0")
	require.LessOrEqual(t, s.awaitLevelRelay().FirstBinlog, needed)
	// The subtask starts anew for it, and warns of nothing until it has come to the hold again.
	var subtask harness.Subtask
	s.Await("the hold to be read from the relay log", func() error {
		subtasks, err := s.Status("t")
		if err != nil {
			return err
		}
		if subtask = subtasks[0]; subtask.Sync.BinlogType != "local" || subtask.Sync.SecondsBehindMaster < 9*24*3600 {
			return fmt.Errorf("the status is %+v", subtask)
		}
		return nil
	})
	require.Empty(t, subtask.Sync.Warnings)
	require.Zero(t, s.metric("dm_worker_binlog_expiry_ratio"))
	last := s.db1.Insert(1)
	s.churn()

	root, err := proc.Checkout()
	require.NoError(t, err)
	mysqlbinlog := filepath.Join(root, ".tools", "mysql57", "bin", "mysqlbinlog") // from `make mysqlds`
	text, err := exec.CommandContext(t.Context(), mysqlbinlog, append([]string{"--no-defaults", "--verify-binlog-checksum", "--force-read", "-v"}, s.requireExactCopy()...)...).CombinedOutput()
	require.NoError(t, err, "%.2000s", text)
	require.Contains(t, string(text), fmt.Sprintf("###   @1=%d\n", last))

	// The source's file does not know of start-relay.
	require.Contains(t, s.Ctl("operate-source", "update", s.WriteFile("source.yaml", s.source.YAML())).String(), "keeps its relay log")
	s.awaitLevelRelay()

	newest := s.purgeUpstream(s.up)
	require.Contains(t, s.refused("purge-relay -s s0 -f "+newest), "needs the relay log from")
	s.do("purge-relay -s s0 --inactive")
	s.Workers[0].Restart()
	s.churn()
	s.unlock()
	s.exact()

	s.Await("the checkpoint to free the files", func() error { return s.Try("purge-relay", "-s", "s0", "-f", newest).Err() })
	status := s.awaitLevelRelay()
	require.Equal(t, newest, status.FirstBinlog)
	require.NoFileExists(t, s.relayFile(status, needed))
	s.flows()
}

func TestTenTasksShareOneConnection(t *testing.T) {
	t.Parallel()
	s := newSite(t, mysql(t), mysql(t), harness.Options{})
	// No disk has this much room, so whatever no task needs is purged.
	s.source.Settings = keys{"enable-relay": true, "purge": keys{"interval": 1, "remain-space": 1 << 30}}
	s.start()
	var tables []*harness.Table
	for i := range 9 {
		name := fmt.Sprint("shop", i)
		tables = append(tables, s.up.Table(name, "tb").Create(keyed))
		s.StartTask(&harness.Task{Name: name, Mode: "all", Sources: s.task.Sources, Target: s.down, Databases: []string{name}})
	}
	flowOver := func(dumps int) {
		t.Helper()
		harness.Churn(tables...)
		for _, table := range tables {
			s.AwaitEqual(s.down.Table(table.Database, "tb"), table)
		}
		s.awaitDumps(dumps)
		s.flows()
	}
	flowOver(1)

	s.do("pause-relay -s s0")
	paused := s.awaitRelay("paused", func(r relayStatus) bool { return r.Stage == "Paused" })
	flowOver(10)
	s.awaitRelay("where it was", func(r relayStatus) bool { return r.RelayBinlog == paused.RelayBinlog })
	s.do("resume-relay -s s0")
	flowOver(1)

	s.do("pause-task shop0")
	needed := s.up.Position().File
	s.up.Exec("FLUSH BINARY LOGS")
	s.flows()
	s.do("purge-relay -s s0 --inactive")
	require.FileExists(t, s.relayFile(paused, needed))
	s.do("resume-task shop0")
	flowOver(1)
	s.awaitRelay("purged on schedule", func(r relayStatus) bool { return r.FirstBinlog > needed })

	s.do("stop-relay -s s0")
	s.awaitRelay("gone", func(r relayStatus) bool { return r.Stage == "" })
	flowOver(10)
	require.Contains(t, s.refused("pause-relay -s s0"), "start-relay")
}

func TestASpareWorkersRelayLogServesAfterAMove(t *testing.T) {
	t.Parallel()
	s := newSite(t, mysql(t), mysql(t), harness.Options{})
	s.start()
	spare := s.AddWorker()
	s.do("start-relay -s s0 " + spare.Name)
	s.hold()
	s.churn()
	s.up.Exec("FLUSH BINARY LOGS")
	s.Await("the spare's relay log to be level", func() error {
		if status := s.do("query-status -s s0"); !strings.Contains(status, `"relayCatchUpMaster": true`) {
			return fmt.Errorf("the status is %s", status)
		}
		return nil
	})
	s.purgeUpstream(s.up)

	require.Contains(t, s.refused("transfer-source s0 nobody"), "nobody")
	s.do("transfer-source s0 " + spare.Name)
	require.Same(t, spare, s.WorkerOf("s0"))
	s.churn()
	s.unlock()
	s.exact()
	s.awaitDumps(1)
}
