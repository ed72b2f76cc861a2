//go:build integration

package testdb

import (
	"context"
	"database/sql"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func run(t *testing.T, db *sql.DB, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		_, err := db.ExecContext(t.Context(), statement)
		require.NoError(t, err, statement)
	}
}

func count(t *testing.T, db *sql.DB, from string) (n int) {
	t.Helper()
	require.NoError(t, db.QueryRowContext(t.Context(), "SELECT COUNT(*) FROM "+from).Scan(&n))
	return n
}

func TestDataSurvivesAKill(t *testing.T) {
	for _, s := range []*Server{MySQL(t, Options{GTID: true}), TiDB(t)} {
		run(t, s.DB, "CREATE DATABASE d", "CREATE TABLE d.t (id INT PRIMARY KEY)", "INSERT INTO d.t VALUES (1), (2)")
		s.Kill()
		require.Error(t, s.DB.PingContext(t.Context()))
		require.NoError(t, s.Restart(t.Context()))
		require.Equal(t, 2, count(t, s.DB, "d.t"))
		run(t, s.DB, "ALTER TABLE d.t ADD c INT")
	}
}

func TestProxyFaults(t *testing.T) {
	s := MySQL(t, Options{})
	run(t, s.DB, "CREATE DATABASE d", "CREATE TABLE d.t (id INT PRIMARY KEY)")
	proxy := s.Proxy(t)
	client, err := sql.Open("mysql", "root@tcp("+proxy.Addr()+")/?multiStatements=true")
	require.NoError(t, err)
	defer client.Close()

	for fault, want := range map[Fault]struct{ deliveredAtOnce, answered bool }{
		Cut: {false, false}, Hang: {false, true}, SwallowReply: {true, false}, HangReply: {true, true},
	} {
		row := fmt.Sprintf("d.t WHERE id = %d", fault)
		trap := proxy.Trap(fault, Containing("insert into"))
		run(t, client, "SELECT 1")
		outcome := make(chan error)
		go func() {
			// The pause would let a fault that struck at the answer to BEGIN come before the commit.
			_, err := client.ExecContext(t.Context(), fmt.Sprintf("BEGIN; INSERT INTO d.t VALUES (%d); DO SLEEP(0.2); COMMIT", fault))
			outcome <- err
		}()
		select {
		case <-trap.Sprung():
		case <-time.After(time.Minute):
			t.Fatalf("fault %d did not strike", fault)
		}
		require.Equal(t, want.deliveredAtOnce, count(t, s.DB, row) == 1, "fault %d", fault)
		trap.Release()
		require.Equal(t, want.answered, <-outcome == nil, "fault %d", fault)
		require.Equal(t, fault != Cut, count(t, s.DB, row) == 1, "fault %d", fault)
	}

	// A withheld packet runs to its end though its sender has gone.
	trap := proxy.Trap(Hang, Containing("insert into"))
	sender, leave := context.WithCancel(t.Context())
	go func() {
		<-trap.Sprung()
		leave()
	}()
	_, err = client.ExecContext(sender, "BEGIN; INSERT INTO d.t VALUES (-1); DO SLEEP(0.2); DO 1; COMMIT")
	require.ErrorIs(t, err, context.Canceled)
	trap.Deliver()
	require.Equal(t, 1, count(t, s.DB, "d.t WHERE id = -1"))

	proxy.SetDown(true)
	require.Error(t, client.PingContext(t.Context()))
	proxy.SetDown(false)
	require.NoError(t, client.PingContext(t.Context()))
}
