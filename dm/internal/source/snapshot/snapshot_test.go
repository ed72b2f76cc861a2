//go:build integration

package snapshot

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/internal/proc"
	"github.com/shardmerge/dm/internal/testdb"
)

// fixture reads the database db through an account that has no more than it needs.
type fixture struct {
	*testing.T
	server *testdb.Server
	source binlog.Source
}

func TestSnapshots(t *testing.T) {
	root, err := proc.Checkout()
	require.NoError(t, err)
	const semiSync = "--plugin-load-add=semisync_master.so"
	for name, options := range map[string]testdb.Options{
		"8.0 with GTIDs": {Release: testdb.MySQL8033, GTID: true, Args: []string{semiSync}},
		"5.7":            {Release: testdb.MySQL57, Args: []string{semiSync, "--plugin-dir=" + filepath.Join(root, ".tools", "mysql57", "lib", "plugin")}},
		"MariaDB":        {Release: testdb.MariaDB, Args: []string{"--rpl-semi-sync-master-wait-point=AFTER_SYNC"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := fixture{T: t, server: testdb.MySQL(t, options)}
			f.exec("CREATE DATABASE db", "CREATE USER reader@'127.0.0.1'", "GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO reader@'127.0.0.1'")
			f.source.Config = config.DB{Host: f.server.Host, Port: f.server.Port, User: "reader"}
			var err error
			f.source.DB, err = dbconn.Upstream(f.source.Config)
			require.NoError(t, err)
			defer f.source.DB.Close()
			for _, c := range []struct {
				name string
				test func(fixture)
			}{
				{"values are the binlog's", fixture.values}, {"a walk follows the server's order", fixture.order}, {"DDL", fixture.ddl},
				{"an exact snapshot under writes", fixture.exact}, {"a logged transaction is waited for", fixture.gap},
			} {
				t.Run(c.name, func(t *testing.T) { c.test(fixture{t, f.server, f.source}) })
			}
		})
	}
}

func (f fixture) exec(statements ...string) {
	f.Helper()
	for _, statement := range statements {
		_, err := f.server.DB.Exec(statement)
		require.NoError(f, err, statement)
	}
}

func (f fixture) take() *Snapshot {
	s, err := Take(f.Context(), f.source)
	require.NoError(f, err)
	f.Cleanup(s.Close)
	return s
}

func table(name string) schema.Name { return schema.Name{Schema: "db", Table: name} }

func (f fixture) walk(s *Snapshot, name string, after Key, size Size) (rows []row.Row, keys []Key) {
	require.NoError(f, s.Walk(f.Context(), table(name), "", after, size, func(chunk Chunk, last Key) error {
		require.LessOrEqual(f, len(chunk.Rows), size.Rows)
		rows, keys = append(rows, chunk.Rows...), append(keys, last)
		return nil
	}))
	return rows, keys
}

// logged returns the rows that the binlog inserts into a table between two places.
func (f fixture) logged(s *Snapshot, name string, w Window) (rows []row.Row) {
	definition, err := s.Define(f.Context(), table(name))
	require.NoError(f, err)
	stream, err := f.source.Open(f.Context(), w.Low, func(n schema.Name) bool { return n == table(name) })
	require.NoError(f, err)
	defer stream.Close()
	for event := range stream.Events() {
		if !event.Point.Before(w.High.Point()) {
			break
		}
		if event.Rows != nil {
			changes, err := event.Rows.Decode(definition.Table)
			require.NoError(f, err)
			for _, change := range changes {
				rows = append(rows, change.After)
			}
		}
	}
	return rows
}

var roomy = Size{Rows: 1000, Bytes: 1 << 20}

func (f fixture) values() {
	f.exec(`CREATE TABLE db.v (id INT(5) ZEROFILL PRIMARY KEY, u BIGINT UNSIGNED, d DECIMAL(6,2) ZEROFILL, f FLOAT, b BIT(9), y YEAR, x BINARY(3),
		l VARCHAR(5) CHARSET latin1, w TEXT CHARSET utf16, e ENUM('é') CHARSET latin1, s SET('a','b'), t TIME(2), at TIMESTAMP NULL, j JSON, g INT AS (id + 1))`)
	before := f.take().Low
	f.exec(`INSERT INTO db.v VALUES (7, 18446744073709551615, 0.5, 1.2345678, 300, 0, 'a', 'é', '😀', 'é', 'a,b', '-01:00:00.5', '2020-01-02', '3.5', DEFAULT)`,
		"INSERT INTO db.v (id, l) VALUES (8, '')",
		`INSERT INTO db.v (id, j) VALUES (9, JSON_OBJECT('d', DATE '2020-01-02', 's', '2020-01-02', 'it''s', JSON_ARRAY(TIME '01:02:03', 1.50, -7, TRUE, NULL /*!80000 , X'ff' */)))`)
	s := f.take()
	rows, _ := f.walk(s, "v", nil, roomy)
	require.Len(f, rows, 3)
	require.Equal(f, f.logged(s, "v", Window{before, s.Low}), rows)
}

func (f fixture) order() {
	f.exec("CREATE TABLE db.o (k VARCHAR(9) CHARSET latin1, at DATETIME, n INT, PRIMARY KEY (k, at, n))")
	var values []string
	for n := range 60 {
		values = append(values, fmt.Sprintf("('%s', '2020-01-0%d', %d)", []string{"a", "Z", "é", "B", "''", "A"}[n%6], 1+n%4, n-30))
	}
	f.exec("INSERT INTO db.o VALUES " + strings.Join(values, ","))
	s := f.take()
	if !s.Drifts {
		f.exec("DELETE FROM db.o")
	}
	all, _ := f.walk(s, "o", nil, roomy)
	require.Len(f, all, 60)
	rows, keys := f.walk(s, "o", nil, Size{Rows: 7, Bytes: 1 << 20})
	require.Equal(f, all, rows)
	rows, _ = f.walk(s, "o", keys[2], roomy)
	require.Equal(f, all[21:], rows)
	rows, keys = f.walk(s, "o", nil, Size{Rows: 1000, Bytes: 1})
	require.Equal(f, all, rows)
	require.Len(f, keys, 60)
}

func (f fixture) ddl() {
	for _, statement := range []string{"ALTER TABLE db.d ADD c INT", "ALTER TABLE db.d CHANGE v w INT", "DROP TABLE db.d"} {
		f.exec("DROP TABLE IF EXISTS db.d", "CREATE TABLE db.d (id INT PRIMARY KEY, v INT)", "INSERT INTO db.d VALUES (1, 1), (2, 2)")
		s := f.take()
		err := s.Walk(f.Context(), table("d"), "", nil, Size{Rows: 1, Bytes: 1 << 20}, func(Chunk, Key) error {
			f.exec(statement)
			return nil
		})
		require.ErrorIs(f, err, ErrChanged, statement)
	}
}

func (f fixture) exact() {
	f.exec("CREATE TABLE db.e (n INT)", "CREATE TABLE db.noise (n INT)", "GRANT LOCK TABLES ON db.* TO reader@'127.0.0.1'")
	f.source.DB.SetMaxIdleConns(0) // Open sessions do not get the privilege.
	before := f.take().Low
	stopped, stop := context.WithCancel(f.Context())
	var writers errgroup.Group
	for _, name := range []string{"e", "noise"} {
		writers.Go(func() (err error) {
			for pace := time.Tick(2 * time.Millisecond); stopped.Err() == nil && err == nil; <-pace {
				_, err = f.server.DB.Exec("INSERT INTO db." + name + " VALUES (1)")
			}
			return err
		})
	}
	for range 3 {
		s, err := TakeExact(f.Context(), f.source, []schema.Name{table("e")}, true)
		require.NoError(f, err)
		rows, _ := f.walk(s, "e", nil, roomy)
		require.Len(f, rows, len(f.logged(s, "e", Window{before, s.Low})))
		s.Close()
	}
	stop()
	require.NoError(f, writers.Wait())
}

func (f fixture) gap() {
	f.exec("CREATE TABLE db.g (id INT PRIMARY KEY)")
	before := f.take().Low
	// No replica ever answers.
	f.exec("SET GLOBAL rpl_semi_sync_master_timeout = 3600000", "SET GLOBAL rpl_semi_sync_master_enabled = ON")
	var commit errgroup.Group
	commit.Go(func() error {
		_, err := f.server.DB.Exec("INSERT INTO db.g VALUES (1)")
		return err
	})
	require.Eventually(f, func() bool {
		head, err := f.source.Head(f.Context())
		return err == nil && head.Point() != before.Point()
	}, time.Minute, 5*time.Millisecond)
	require.ErrorIs(f, f.server.DB.QueryRow("SELECT id FROM db.g").Scan(new(int)), sql.ErrNoRows, "logged, and not to be seen")

	head, err := f.source.Head(f.Context())
	require.NoError(f, err)
	wait := &commitWait{source: f.source, head: head}
	for range 3 {
		done, err := wait.poll(f.Context())
		require.NoError(f, err)
		require.False(f, done)
	}
	commit.Go(func() error {
		_, err := f.server.DB.Exec("SET GLOBAL rpl_semi_sync_master_enabled = OFF")
		return err
	})
	rows, _ := f.walk(f.take(), "g", nil, roomy)
	require.Len(f, rows, 1)
	require.NoError(f, commit.Wait())
}
