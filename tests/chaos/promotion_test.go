//go:build integration

package chaos_test

import (
	"database/sql"
	"fmt"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

// standby is the replica of the source that is followed by GTID. The two servers take turns as the primary.
type standby struct {
	source           *source
	primary, replica *harness.DB
	// front is the address by which the load reaches whichever is the primary.
	front *testdb.Proxy
}

// addStandby must come before anything is written to the source.
func (w *world) addStandby(s *source) *standby {
	b := &standby{source: s, primary: s.DB, replica: harness.MySQL(w.t, testdb.Options{GTID: true}), front: s.DB.Server.Proxy(w.t)}
	b.replica.Follow(b.primary)
	pool, err := sql.Open("mysql", fmt.Sprintf("root@tcp(127.0.0.1:%d)/?multiStatements=true&interpolateParams=true&time_zone=%%27%%2B00%%3A00%%27", b.front.Port))
	require.NoError(w.t, err)
	w.t.Cleanup(func() { _ = pool.Close() })
	s.DB = new(*b.primary)
	s.DB.SQL = pool
	return b
}

// promotion kills the primary and the source's worker. The replica is promoted once it has what the primary had logged.
func (w *world) promotion() harm {
	b := w.standby
	link, worker := w.links[b.source.DB], w.cluster.WorkerOf(b.source.ID)
	return harm{"promoted", func() {
		b.primary.Server.Kill()
		worker.Kill()
		b.front.SetDown(true)
		link.SetDown(true)
	}, func() {
		require.NoError(w.t, b.primary.Server.Restart(w.t.Context()))
		for _, db := range []*harness.DB{b.primary, b.replica} {
			harness.Eventually(w.t, "a server to answer", db.SQL.Ping)
		}
		b.replica.Detach(b.primary)
		b.primary, b.replica = b.replica, b.primary
		b.replica.Follow(b.primary)
		b.source.DB.Server = b.primary.Server
		for _, proxy := range []*testdb.Proxy{b.front, link} {
			proxy.Redirect(b.primary.Server.Addr())
			proxy.SetDown(false)
		}
		worker.Start()
	}}
}
