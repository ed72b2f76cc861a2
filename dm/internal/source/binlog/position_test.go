//go:build integration

package binlog

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/internal/testdb"
)

const foreignUUID = "aaaaaaaa-bbbb-cccc-dddd-0000000000ff"

// trace lists all that two readings of some events must agree on.
func trace(events []Event) []string {
	lines := []string{}
	for _, e := range events {
		line := fmt.Sprint(e.Point, e.Txn, e.Txn.GTID(), outline([]Event{e}))
		if e.Next != nil {
			line += fmt.Sprint(*e.Next, e.Next.GTID())
		}
		lines = append(lines, line)
	}
	return lines
}

func TestPositions(t *testing.T) {
	u := startUpstream(t, testdb.Options{GTID: true})
	ctx := t.Context()
	foreign := []string{"SET gtid_next = '" + foreignUUID + ":300'"}
	if u.mariaDB {
		foreign = []string{"SET gtid_domain_id = 5"}
	}
	from := u.head(t)
	u.run(t, "INSERT INTO d.t VALUES (1)", "INSERT INTO other.t VALUES (1)")
	u.run(t, append(foreign, "INSERT INTO d.t VALUES (2)")...)
	if strings.HasPrefix(u.version, "8.4") {
		u.run(t, "SET gtid_next = '"+foreignUUID+":tag:70000'", "INSERT INTO other.t VALUES (3)")
	}
	u.run(t, "FLUSH BINARY LOGS", "CREATE TABLE d.u (a INT)", "FLUSH BINARY LOGS", "SET GLOBAL binlog_checksum = NONE", "INSERT INTO d.t VALUES (4)")
	require.NoError(t, u.server.Restart(ctx))
	u.run(t, "DELETE FROM d.t WHERE id > 0")
	head := u.head(t)
	all, err := until(t, open(t, u.Source, from), head.Point())
	require.NoError(t, err)
	require.Equal(t, []string{"1 insert t", "1 insert t", "1 CREATE TABLE", "1 insert t", "1 delete t"}, outline(all))
	require.Equal(t, head.GTID(), all[len(all)-1].Next.GTID())

	t.Run("every boundary resumes the same reading and is found again", func(t *testing.T) {
		for i, e := range all[:len(all)-1] {
			require.True(t, e.Point.Before(all[i+1].Point) || e.Next != nil && e.Point == all[i+1].Point, "%v", trace(all[i:i+2]))
			if e.Next == nil {
				continue
			}
			rest, err := until(t, open(t, u.Source, *e.Next), head.Point())
			require.NoError(t, err)
			require.Equal(t, trace(all[i+1:]), trace(rest))

			at, err := u.At(ctx, e.Next.File, e.Next.Offset)
			require.NoError(t, err)
			require.Equal(t, fmt.Sprint(*e.Next, e.Next.GTID()), fmt.Sprint(at, at.GTID()))
		}
	})

	t.Run("Locate", func(t *testing.T) {
		for _, e := range append(all, Event{Txn: head, Rows: &Rows{}}) {
			if e.Next == nil {
				found, err := u.Locate(ctx, e.Txn.GTID())
				require.NoError(t, err)
				require.Equal(t, fmt.Sprint(e.Txn, e.Txn.GTID()), fmt.Sprint(found, found.GTID()))
			}
		}
	})

	t.Run("transactions of the set that lie further on are never sent", func(t *testing.T) {
		if u.mariaDB {
			_, err := u.Locate(ctx, fmt.Sprintf("%s,5-%d-1", from.GTID(), u.server.Port))
			require.ErrorContains(t, err, "no place")
			return
		}
		found, err := u.Locate(ctx, from.GTID()+","+foreignUUID+":300")
		require.NoError(t, err)
		events, err := until(t, open(t, u.Source, found), head.Point())
		require.NoError(t, err)
		require.Equal(t, []string{"1", "4", "", "", ""}, inserted(t, events, u.table(t, "t")))
	})

	t.Run("a position that is no boundary", func(t *testing.T) {
		for _, offset := range []uint64{all[0].Start, all[0].End, all[0].Start + 1} {
			_, err := u.At(ctx, from.File, offset)
			require.ErrorContains(t, err, fmt.Sprintf("binlog-pos to %d,", from.Offset))
			err = failure(t, open(t, u.Source, NewLocation(0, from.File, offset, from.GTID())))
			require.True(t, dmerr.Binlog.Has(err), "%v", err)
		}
		for _, file := range []string{from.File, head.File} {
			_, err := u.At(ctx, file, 1<<20)
			require.ErrorContains(t, err, "past the end")
		}
	})

	t.Run("AtTime", func(t *testing.T) {
		found, err := u.AtTime(ctx, time.Unix(1, 0))
		require.NoError(t, err)
		require.EqualValues(t, 1, found.Point().File)

		time.Sleep(time.Second) // the binlog's clock counts seconds
		since := time.Now()
		events := u.record(t, "INSERT INTO d.t VALUES (5)")
		found, err = u.AtTime(ctx, since)
		require.NoError(t, err)
		require.Equal(t, events[0].Txn.Point(), found.Point())
		_, err = u.AtTime(ctx, since.Add(time.Hour))
		require.ErrorContains(t, err, "future")
	})

	t.Run("a purged binlog", func(t *testing.T) {
		u.run(t, "PURGE BINARY LOGS TO '"+head.File+"'")
		require.ErrorContains(t, failure(t, open(t, u.Source, from)), "purged")
		_, err := u.Locate(ctx, from.GTID())
		require.ErrorContains(t, err, "purged")
		_, err = u.AtTime(ctx, time.Unix(1, 0))
		require.ErrorContains(t, err, "oldest")
	})

	t.Run("Expiry and Identity", func(t *testing.T) {
		u.run(t, "SET GLOBAL binlog_expire_logs_seconds = 7200")
		expiry, err := u.Expiry(ctx)
		require.NoError(t, err)
		require.Equal(t, 2*time.Hour, expiry)
		identity, err := u.Identity(ctx)
		require.NoError(t, err)
		require.True(t, identity == fmt.Sprint("mariadb-", u.server.Port) || strings.Contains(head.GTID(), identity+":"), identity)
	})

	t.Run("a file that was reset and has grown again", func(t *testing.T) {
		refill := func() Location {
			reset := "RESET MASTER"
			if strings.HasPrefix(u.version, "8.4") || strings.HasPrefix(u.version, "9") {
				reset = "RESET BINARY LOGS AND GTIDS"
			}
			u.run(t, "DELETE FROM d.t", reset, "INSERT INTO d.t VALUES (6)")
			stamped, err := u.Stamp(ctx, u.head(t))
			require.NoError(t, err)
			return stamped
		}
		old := refill()
		events := u.record(t, "INSERT INTO d.t VALUES (7)")
		require.Equal(t, old.Created, events[len(events)-1].Next.Created)
		// The binlog's clock counts seconds.
		for refill().Created == old.Created {
			time.Sleep(200 * time.Millisecond)
		}
		require.Equal(t, old.Point(), u.head(t).Point())
		stored, err := json.Marshal(old)
		require.NoError(t, err)
		var loaded Location
		require.NoError(t, json.Unmarshal(stored, &loaded))
		require.ErrorContains(t, failure(t, open(t, u.Source, loaded)), "was reset")
	})
}

func TestConnections(t *testing.T) {
	certificate, key := selfSigned(t)
	u := startUpstream(t, testdb.Options{Args: []string{"--ssl-cert=" + certificate, "--ssl-key=" + key}})
	account := func(name, options string) config.DB {
		u.run(t, "CREATE USER "+name+"@'127.0.0.1' IDENTIFIED BY 'pw' "+options)
		return config.DB{Host: u.server.Host, Port: u.server.Port, User: name, Password: "pw"}
	}

	t.Run("streams do not evict one another", func(t *testing.T) {
		var streams []*Stream
		for i := range 3 {
			streams = append(streams, open(t, u.Source, u.head(t)))
			u.run(t, fmt.Sprintf("INSERT INTO d.t VALUES (%d)", i))
			for _, st := range streams {
				_, err := until(t, st, u.head(t).Point())
				require.NoError(t, err)
			}
		}
		replicas, err := u.query(t.Context(), "SHOW REPLICAS")
		if dbconn.Code(err) == codeSyntax {
			replicas, err = u.query(t.Context(), "SHOW SLAVE HOSTS")
		}
		require.NoError(t, err)
		require.True(t, slices.ContainsFunc(replicas, func(r []string) bool { return r[0] == fmt.Sprint(u.ServerID) }), "%v", replicas)
		streams[0].Close()
		require.ErrorIs(t, failure(t, streams[0]), context.Canceled)
	})

	t.Run("a missing privilege", func(t *testing.T) {
		err := failure(t, open(t, connect(t, account("nobody", "")), u.head(t)))
		require.Contains(t, dmerr.From(err).Remedy, "GRANT REPLICATION SLAVE")
		require.False(t, dbconn.Transient(err))
	})

	t.Run("TLS", func(t *testing.T) {
		cfg, from := account("secure", "REQUIRE SSL"), u.head(t)
		cfg.Security = &config.Security{SSLCA: certificate}
		u.run(t, "GRANT REPLICATION SLAVE ON *.* TO secure@'127.0.0.1'", "INSERT INTO d.t VALUES (10)")
		events, err := until(t, open(t, connect(t, cfg), from), u.head(t).Point())
		require.NoError(t, err)
		require.Contains(t, outline(events), "1 insert t")
	})

	t.Run("an idle server sends heartbeats and a frozen one loses its stream", func(t *testing.T) {
		st := open(t, u.Source, u.head(t))
		d, err := u.startDump(t.Context(), u.head(t), 0, 0)
		require.NoError(t, err)
		defer d.close()
		for kind := byte(0); kind != typeHeartbeat && kind != typeHeartbeatV2; {
			event, err := d.next()
			require.NoError(t, err)
			kind = parseHeader(event).kind
		}
		u.run(t, "INSERT INTO d.t VALUES (20)")
		_, err = until(t, st, u.head(t).Point())
		require.NoError(t, err)

		u.server.Process().Freeze()
		defer u.server.Process().Thaw()
		err = failure(t, st)
		require.ErrorIs(t, err, dbconn.ErrSilent)
		require.True(t, dbconn.Transient(err), "%v", err)
	})

	t.Run("a shutdown and a crash are transient, and reading resumes", func(t *testing.T) {
		for _, end := range []func(){func() { u.server.Process().Terminate(patience) }, u.server.Kill} {
			from := u.head(t)
			st := open(t, u.Source, from)
			end()
			err := failure(t, st)
			require.True(t, dbconn.Transient(err), "%v", err)
			_, err = u.Open(t.Context(), from, inD)
			require.True(t, dbconn.Transient(err), "%v", err)

			require.NoError(t, u.server.Restart(t.Context()))
			_, err = until(t, open(t, u.Source, from), u.head(t).Point())
			require.NoError(t, err)
		}
	})
}
