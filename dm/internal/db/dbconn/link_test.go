//go:build integration

package dbconn

import (
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/internal/testdb"
)

func init() { quietWait = 400 * time.Millisecond }

// CheckSilence lets the other tests' servers be used for this one.
func CheckSilence(t *testing.T, server *testdb.Server) {
	ctx, proxy := t.Context(), server.Proxy(t)
	_, err := server.DB.ExecContext(ctx, "CREATE USER humble")
	require.NoError(t, err)
	db, err := Upstream(config.DB{Host: proxy.Host, Port: proxy.Port, User: "humble"})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })

	slow := make(chan error)
	go func() {
		_, err := db.ExecContext(ctx, "DO SLEEP(?)", (2 * quietWaits * quietWait).Seconds())
		slow <- err
	}()
	// The server is well, and one connection loses its request while another loses its answer.
	lost := make(chan error)
	for fault, query := range map[testdb.Fault]string{testdb.Hang: "SELECT 'request'", testdb.HangReply: "SELECT 'answer'"} {
		proxy.Trap(fault, testdb.Containing(query))
		go func() { lost <- db.QueryRowContext(ctx, query).Scan(new(string)) }()
	}
	require.ErrorIs(t, <-lost, ErrSilent)
	require.ErrorIs(t, <-lost, ErrSilent)
	require.NoError(t, <-slow)

	server.Process().Freeze()
	// The signal takes a moment to reach all of the server's threads.
	require.Eventually(t, func() bool {
		_, err = db.ExecContext(ctx, "DO 1")
		return err != nil
	}, time.Minute, time.Millisecond)
	require.ErrorIs(t, err, ErrSilent)
	require.True(t, Transient(err))
	require.ErrorIs(t, db.PingContext(ctx), ErrSilent)
	server.Process().Thaw()
	require.Eventually(t, func() bool { return db.PingContext(ctx) == nil }, time.Minute, quietWait/4)
}

func TestPeerThatDoesNotRead(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	conn, err := Dial(t.Context(), listener.Addr().String())
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.Write(make([]byte, 64<<20))
	require.ErrorIs(t, err, ErrSilent)
}
