//go:build integration

package dbconn_test

import (
	"database/sql"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/internal/testdb"
)

func root(server *testdb.Server) config.DB {
	return config.DB{Host: server.Host, Port: server.Port, User: "root"}
}

func scalar(t *testing.T, db *sql.DB, query string) (value string) {
	require.NoError(t, db.QueryRowContext(t.Context(), query).Scan(&value))
	return value
}

func TestMySQL(t *testing.T) {
	server := testdb.MySQL(t, testdb.Options{Args: []string{"--sql-mode=ANSI_QUOTES,NO_BACKSLASH_ESCAPES", "--default-time-zone=+05:00"}})
	checkTarget(t, server, false)

	upstream, err := dbconn.Upstream(root(server))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, upstream.Close()) })
	require.Equal(t, "+00:00 utf8mb4 ", scalar(t, upstream, "SELECT CONCAT_WS(' ', @@time_zone, @@character_set_results, @@sql_mode)"))

	server.Stop()
	_, err = dbconn.Target(t.Context(), root(server))
	require.ErrorContains(t, err, "cannot reach the database at "+server.Addr())
	require.True(t, dbconn.Transient(err))
}

func TestTiDB(t *testing.T) { checkTarget(t, testdb.TiDB(t), true) }

func checkTarget(t *testing.T, server *testdb.Server, tidb bool) {
	cfg := root(server)
	cfg.Session = map[string]string{"lock_wait_timeout": "77", "SQL_MODE": "", "time_zone": "+01:00"}
	db, err := dbconn.Target(t.Context(), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	require.Equal(t, tidb, db.TiDB)
	require.Positive(t, db.MaxPacket)
	require.Equal(t, "+00:00 77", scalar(t, db.DB, "SELECT CONCAT_WS(' ', @@time_zone, @@lock_wait_timeout)"))

	name := schema.Name{Schema: "d", Table: "a`b"}
	_, err = db.ExecContext(t.Context(), "CREATE DATABASE d; CREATE VIEW d.v AS SELECT 1;"+
		"CREATE TABLE d.`a``b` (id INT AUTO_INCREMENT PRIMARY KEY, day DATE, s CHAR(1));"+
		"INSERT INTO d.`a``b` VALUES (0, '0000-00-00', '😀'), (1, '2023-02-30', 'a')")
	require.NoError(t, err)
	require.Equal(t, "0 0000-00-00 😀", scalar(t, db.DB, "SELECT CONCAT_WS(' ', id, day, s) FROM d.`a``b` ORDER BY id LIMIT 1"))
	_, err = db.ExecContext(t.Context(), "INSERT INTO d.`a``b` (id, s) VALUES (2, 'too long')")
	require.EqualValues(t, 1406, dbconn.Code(err))

	names, err := dbconn.ListTables(t.Context(), db.DB)
	require.NoError(t, err)
	require.Equal(t, []schema.Name{name}, names)
	table, err := dbconn.ReadTable(t.Context(), db, name)
	require.NoError(t, err)
	require.Len(t, table.Columns, 3)
	for name, want := range map[schema.Name]bool{
		{Schema: "d"}: true, {Schema: "d", Table: "v"}: true,
		{Schema: "no"}: false, {Schema: "d", Table: "no"}: false, {Schema: "no", Table: "no"}: false,
	} {
		text, found, err := dbconn.ShowCreate(t.Context(), db, name)
		require.NoError(t, err)
		require.Equal(t, []bool{want, want}, []bool{found, text != ""}, name)
	}

	dbconn.CheckSilence(t, server)

	cfg.Password = "wrong-secret"
	_, err = dbconn.Target(t.Context(), cfg)
	require.ErrorContains(t, err, "refused the credentials")
	require.NotContains(t, err.Error(), cfg.Password)
	require.False(t, dbconn.Transient(err))

	cfg.Password, cfg.Session = "", map[string]string{"no_such_variable": "it's"}
	_, err = dbconn.Target(t.Context(), cfg)
	require.ErrorContains(t, err, "refused a session variable")
}

func TestTLS(t *testing.T) {
	// These are all that MySQL 5.7 and Go have in common.
	server := testdb.MySQL(t, testdb.Options{Args: []string{"--tls-version=TLSv1.2", "--ssl-cipher=AES128-GCM-SHA256:AES256-SHA"}})
	// MySQL makes a CA and certificates of its own, which name no host.
	data := scalar(t, server.DB, "SELECT @@datadir")
	_, err := server.DB.ExecContext(t.Context(), "CREATE USER secure IDENTIFIED BY 'pw' REQUIRE X509")
	require.NoError(t, err)
	cfg := config.DB{Host: server.Host, Port: server.Port, User: "secure", Password: "pw"}
	_, err = dbconn.Target(t.Context(), cfg)
	require.ErrorContains(t, err, "requires TLS")

	cfg.Security = &config.Security{
		SSLCA: filepath.Join(data, "ca.pem"), SSLCert: filepath.Join(data, "client-cert.pem"), SSLKey: filepath.Join(data, "client-key.pem"),
	}
	db, err := dbconn.Target(t.Context(), cfg)
	require.NoError(t, err)
	require.NoError(t, db.Close())

	cfg.Security.CertAllowedCN = []string{"someone else"}
	_, err = dbconn.Target(t.Context(), cfg)
	require.ErrorContains(t, err, "cannot agree on TLS")
	require.False(t, dbconn.Transient(err))
}
