//go:build integration

package binlog

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"database/sql"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/internal/testdb"
)

// patience bounds a wait that only a bug makes long.
const patience = time.Minute

// upstream is a server of any release, with the wanted database `d` and the unwanted `other`.
type upstream struct {
	Source
	server  *testdb.Server
	version string
	mariaDB bool
}

func startUpstream(t *testing.T, options testdb.Options) *upstream {
	u := &upstream{server: testdb.MySQL(t, options)}
	u.Source = connect(t, config.DB{Host: u.server.Host, Port: u.server.Port, User: "root"})
	u.GTID, u.ServerID = options.GTID, 77
	require.NoError(t, u.DB.QueryRow("SELECT VERSION()").Scan(&u.version))
	u.mariaDB = strings.Contains(u.version, "MariaDB")
	u.run(t, "CREATE DATABASE d", "CREATE DATABASE other", "CREATE TABLE d.t (id INT PRIMARY KEY)", "CREATE TABLE other.t (id INT)")
	return u
}

func connect(t *testing.T, cfg config.DB) Source {
	db, err := dbconn.Upstream(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return Source{DB: db, Config: cfg}
}

// run runs statements in a session of their own.
func (u *upstream) run(t *testing.T, statements ...string) {
	t.Helper()
	db, err := sql.Open("mysql", u.server.DSN())
	require.NoError(t, err)
	defer db.Close()
	db.SetMaxOpenConns(1)
	for _, statement := range statements {
		_, err := db.ExecContext(t.Context(), statement)
		require.NoError(t, err, "%.200s", statement)
	}
}

func (u *upstream) head(t *testing.T) Location {
	t.Helper()
	head, err := u.Head(t.Context())
	require.NoError(t, err)
	return head
}

func (u *upstream) table(t *testing.T, name string) *schema.Table {
	t.Helper()
	text, found, err := dbconn.ShowCreate(t.Context(), u.DB, schema.Name{Schema: "d", Table: name})
	require.NoError(t, err)
	require.True(t, found)
	table, err := schema.Parse(text)
	require.NoError(t, err)
	return table
}

func inD(name schema.Name) bool { return name.Schema == "d" }

func open(t *testing.T, s Source, from Location) *Stream {
	t.Helper()
	st, err := s.Open(t.Context(), from, inD)
	require.NoError(t, err)
	t.Cleanup(st.Close)
	return st
}

// until returns a stream's events up to a boundary, or all of them and the stream's error.
func until(t *testing.T, st *Stream, end Point) ([]Event, error) {
	t.Helper()
	var events []Event
	for timeout := time.After(patience); ; {
		select {
		case e, ok := <-st.Events():
			if !ok {
				return events, st.Err()
			}
			if events = append(events, e); e.Next != nil && !e.Point.Before(end) {
				require.Equal(t, end, e.Point)
				return events, nil
			}
		case <-timeout:
			require.FailNow(t, "the stream stalled", "before %+v, after %q", end, outline(events))
		}
	}
}

// failure returns the error that ends a stream.
func failure(t *testing.T, st *Stream) error {
	t.Helper()
	_, err := until(t, st, Point{Era: 1 << 31})
	return err
}

// record runs statements and returns what they logged.
func (u *upstream) record(t *testing.T, statements ...string) []Event {
	t.Helper()
	from := u.head(t)
	u.run(t, statements...)
	st := open(t, u.Source, from)
	defer st.Close()
	events, err := until(t, st, u.head(t).Point())
	require.NoError(t, err)
	return events
}

// outline lists the rows and statements among events, each with its number in its transaction.
func outline(events []Event) []string {
	var lines []string
	for _, e := range events {
		if e.Rows != nil {
			lines = append(lines, fmt.Sprintf("%d %s %s", e.Point.Event, e.Rows.Kind, e.Rows.Table.Table))
		} else if e.Query != nil {
			lines = append(lines, fmt.Sprintf("%d %s", e.Point.Event, strings.Join(strings.Fields(e.Query.SQL)[:2], " ")))
		}
	}
	return lines
}

func decodeAll(events []Event, table *schema.Table) ([]row.Change, error) {
	var all []row.Change
	for _, e := range events {
		if e.Rows != nil {
			changes, err := e.Rows.Decode(table)
			if err != nil {
				return nil, err
			}
			all = append(all, changes...)
		}
	}
	return all, nil
}

// inserted returns the rows that events insert, each as its values joined by spaces.
func inserted(t *testing.T, events []Event, table *schema.Table) []string {
	t.Helper()
	changes, err := decodeAll(events, table)
	require.NoError(t, err)
	var rows []string
	for _, change := range changes {
		var texts []string
		for _, v := range change.After {
			texts = append(texts, v.Text)
		}
		rows = append(rows, strings.Join(texts, " "))
	}
	return rows
}

func queries(events []Event) []*Query {
	var all []*Query
	for _, e := range events {
		if e.Query != nil {
			all = append(all, e.Query)
		}
	}
	return all
}

// selfSigned writes a certificate for the loopback address and its key, and returns their paths.
func selfSigned(t *testing.T) (certificate, key string) {
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "upstream"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, &private.PublicKey, private)
	require.NoError(t, err)
	write := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	return write("CERTIFICATE", signed), write("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(private))
}
