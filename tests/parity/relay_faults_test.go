//go:build integration

package parity_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

func TestRelayLogSurvivesKillsInMidWrite(t *testing.T) {
	t.Parallel()
	s := newSite(t, mysql(t), mysql(t), harness.Options{})
	s.source.Settings["enable-relay"] = true
	s.up.Exec("FLUSH BINARY LOGS")
	s.start()
	s.hold()
	stop := s.load(s.db1, s.db2)
	// What a kill, or a loss of power, can leave at the end of a file.
	for _, tear := range []func([]byte) []byte{
		func(file []byte) []byte { return file },
		func(file []byte) []byte { return file[:len(file)-7] },
		func(file []byte) []byte { return append(file, make([]byte, 4096)...) },
		func(file []byte) []byte { file[len(file)-6] ^= 0xff; return file },
		func(file []byte) []byte { return file[:2] },
	} {
		path := s.relayFile(s.awaitLevelRelay(), s.up.Position().File)
		s.Workers[0].Kill()
		file, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, tear(file), 0o600))
		s.Workers[0].Restart()
	}
	stop()
	s.requireExactCopy()
	s.purgeUpstream(s.up)
	s.unlock()
	s.exact()
}

func TestADamagedRelayFileIsReadFromTheUpstream(t *testing.T) {
	t.Parallel()
	s := newSite(t, mysql(t), mysql(t), harness.Options{})
	s.source.Settings["enable-relay"] = true
	s.start()
	s.do("pause-task t")
	s.db1.Insert(200)
	paths := s.requireExactCopy()
	path := paths[len(paths)-1]
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	file[len(file)-500] ^= 0xff // within those rows
	require.NoError(t, os.WriteFile(path, file, 0o600))
	s.do("resume-task t")
	s.flows()
}

func TestRelayLogFollowsASwitchOfPrimary(t *testing.T) {
	t.Parallel()
	old, next := harness.MySQL(t, testdb.Options{GTID: true, Release: testdb.MySQL8033}), harness.MySQL(t, testdb.Options{GTID: true, Release: testdb.MySQL8033})
	next.Follow(old)
	address := old.Proxy()
	s := newSite(t, old, mysql(t), harness.Options{})
	s.source.GTID, s.source.Settings["enable-relay"] = true, true
	s.start()
	s.hold()
	s.churn()
	s.awaitRow(s.merged, s.db2.Insert(1))
	before := s.awaitLevelRelay()

	// The new primary has the held shard's rows, but no binlog of them.
	next.Detach(old)
	next.Exec("FLUSH BINARY LOGS")
	s.purgeUpstream(next)
	address.Redirect(next.Server.Addr())
	old.Server.Kill()
	s.up, s.db1.DB, s.db2.DB = next, next, next

	s.churn()
	s.awaitRow(s.merged, s.db2.Insert(1))
	require.NotEqual(t, before.RelaySubDir, s.awaitLevelRelay().RelaySubDir)
	s.do("purge-relay -s s0 --inactive")
	s.Workers[0].Restart()
	s.churn()
	s.unlock()
	s.exact()
	s.Workers[0].Restart()
	s.flows()
	s.awaitDumps(1)
}

func (s *site) awaitRow(table *harness.Table, id int64) {
	s.t.Helper()
	s.Await(fmt.Sprint("row ", id, " of ", table), func() error {
		if !table.Has(id) {
			return os.ErrNotExist
		}
		return nil
	})
}
