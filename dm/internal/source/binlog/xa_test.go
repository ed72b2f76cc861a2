//go:build integration

package binlog

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
)

func TestLeftoversOfASession(t *testing.T) {
	for _, release := range []testdb.Release{testdb.MySQL57, testdb.MySQL8033, testdb.MariaDB} {
		t.Run(string(release), func(t *testing.T) {
			u := startUpstream(t, testdb.Options{Release: release, GTID: release == testdb.MySQL8033})
			u.checkXA(t)

			u.run(t, "CREATE TABLE d.`m``x` (id INT) ENGINE=MEMORY", "INSERT INTO d.`m``x` VALUES (1)")
			u.server.Process().Terminate(patience)
			require.NoError(t, u.server.Restart(t.Context()))
			events := u.record(t, "INSERT INTO d.`m``x` VALUES (2)")
			require.Len(t, outline(events), 2)
			require.Contains(t, queries(events)[0].SQL, "TRUNCATE TABLE `d`.`m``x`")
			require.Equal(t, []string{"2"}, inserted(t, events, u.table(t, "t")))
		})
	}
}

func (u *upstream) checkXA(t *testing.T) {
	u.run(t, "CREATE TABLE d.x (v LONGTEXT)")
	table := u.table(t, "x")
	work := func(xid, value string) []string {
		return []string{"XA START " + xid, "INSERT INTO other.t VALUES (1)", "INSERT INTO d.x VALUES (" + value + ")", "INSERT INTO d.x VALUES ('end')", "XA END " + xid}
	}
	prepare := func(xid, value string) []Event { return u.record(t, append(work(xid, value), "XA PREPARE "+xid)...) }
	// The session that prepared it must have gone first.
	decide := func(statement string) {
		require.Eventually(t, func() bool { _, err := u.server.DB.Exec(statement); return err == nil }, patience, patience/1000)
	}
	since := func(from Location) []Event {
		st := open(t, u.Source, from)
		defer st.Close()
		events, err := until(t, st, u.head(t).Point())
		require.NoError(t, err)
		return slices.DeleteFunc(events, func(e Event) bool { return e.Rows == nil })
	}
	for _, size := range []int{1, holdBytes + 1} {
		value, want := fmt.Sprintf("REPEAT('x', %d)", size), []string{strings.Repeat("x", size), "end"}
		require.Equal(t, want, inserted(t, u.record(t, append(work("'one'", value), "XA COMMIT 'one' ONE PHASE")...), table))

		first := u.head(t)
		require.Empty(t, outline(prepare("'a'", "'undone'")))
		decide("XA ROLLBACK 'a'")
		require.Empty(t, outline(prepare("'a'", value)))
		u.run(t, "FLUSH BINARY LOGS")
		prepare("'b', 'branch', 7", "'b'")
		between := u.head(t)
		decide("XA COMMIT 'b', 'branch', 7")
		decide("XA COMMIT 'a'")

		whole, rest := since(first), since(between)
		require.Equal(t, append([]string{"b", "end"}, want...), inserted(t, whole, table))
		require.Equal(t, inserted(t, whole, table), inserted(t, rest, table))
		require.Equal(t, trace(whole), trace(rest))
	}

	prepare("'lost'", "'lost'")
	u.run(t, "FLUSH BINARY LOGS")
	from := u.head(t)
	require.Eventually(t, func() bool {
		_, err := u.server.DB.Exec("PURGE BINARY LOGS TO '" + from.File + "'")
		files, _ := u.files(t.Context())
		return err == nil && len(files) == 1
	}, patience, patience/1000)
	decide("XA COMMIT 'lost'")
	events := since(from)
	require.Len(t, outline(events), 2)
	_, err := decodeAll(events, table)
	require.ErrorContains(t, err, "was purged")
}
