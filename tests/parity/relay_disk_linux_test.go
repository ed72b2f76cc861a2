//go:build integration

package parity_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/shardmerge/dm/tests/harness"
)

func TestAFullDiskStopsOnlyTheRelayLog(t *testing.T) {
	t.Parallel()
	s := newSite(t, mysql(t), mysql(t), harness.Options{})
	s.source.Settings["enable-relay"] = true
	s.up.Exec("FLUSH BINARY LOGS")
	s.start()
	standsStill := func(cause error) {
		t.Helper()
		s.awaitRelay("failing", func(r relayStatus) bool { return strings.Contains(fmt.Sprint(r.Result.Errors), cause.Error()) })
		s.flows()
		require.Contains(t, s.do("query-status t"), "the relay log stands still")
		require.EqualValues(t, 1, s.metric("dm_worker_relay_failing"))
	}
	goesOn := func() {
		t.Helper()
		s.awaitLevelRelay()
		s.flows()
		s.awaitDumps(1)
		require.Zero(t, s.metric("dm_worker_relay_failing"))
	}

	// A limit on the size of files ends a write within an event, as a disk that fills does.
	var usual unix.Rlimit
	require.NoError(t, unix.Prlimit(s.Workers[0].Pid(), unix.RLIMIT_FSIZE, nil, &usual))
	require.NoError(t, unix.Prlimit(s.Workers[0].Pid(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: s.up.Position().Offset + 50_000, Max: usual.Max}, nil))
	s.db1.Insert(5000)
	standsStill(unix.EFBIG)
	require.NoError(t, unix.Prlimit(s.Workers[0].Pid(), unix.RLIMIT_FSIZE, &usual, nil))
	goesOn()

	// The next file has no room for its first byte.
	base, digits, _ := strings.Cut(s.up.Position().File, ".")
	number, err := strconv.Atoi(digits)
	require.NoError(t, err)
	next := s.relayFile(s.awaitLevelRelay(), fmt.Sprintf("%s.%06d", base, number+1))
	require.NoError(t, os.Symlink("/dev/full", next))
	s.up.Exec("FLUSH BINARY LOGS")
	standsStill(unix.ENOSPC)
	require.NoError(t, os.Remove(next))
	goesOn()
	require.Len(t, s.requireExactCopy(), 2)
}
