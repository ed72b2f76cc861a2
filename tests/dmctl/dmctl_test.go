//go:build integration

// Package dmctl_test runs dmctl's everyday commands on a real cluster of three masters that uses TLS.
package dmctl_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testcert"
	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

const password = "correct horse"

// secureMySQL returns a server whose user dm needs a password and a client certificate, and that certificate.
func secureMySQL(t *testing.T) (*harness.DB, testcert.Files) {
	authority, err := testcert.NewAuthority(t.TempDir())
	require.NoError(t, err)
	server, err := authority.Issue("mysql")
	require.NoError(t, err)
	client, err := authority.Issue("dm")
	require.NoError(t, err)

	db := harness.MySQL(t, testdb.Options{Args: server.Flags()})
	db.Spoil()
	db.Exec("CREATE USER dm@localhost IDENTIFIED BY '"+password+"' REQUIRE X509", "GRANT ALL ON *.* TO dm@localhost")
	db.Access.User = "dm"
	return db, client
}

func TestEverydayCommands(t *testing.T) {
	mysql, certificate := secureMySQL(t)
	tidb := harness.TiDB(t)
	const definition = "(id INT PRIMARY KEY, v VARCHAR(40))"
	from, to := mysql.Table("shop", "tb").Create(definition), tidb.Table("shop", "tb").Create(definition)

	key := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(key, []byte(strings.Repeat("5a", 32)), 0o600))
	c := harness.NewCluster(t, harness.Options{Masters: 3, TLS: true, MasterArgs: []string{"--secret-key-path=" + key}})

	mysql.Access.Password = strings.TrimSpace(c.Ctl("encrypt", password).Stdout)
	require.NotContains(t, mysql.Access.Password, password)
	mysql.Access.Settings = map[string]any{
		"security": map[string]string{"ssl-ca": certificate.CA, "ssl-cert": certificate.Cert, "ssl-key": certificate.Key},
	}
	source := &harness.Source{ID: "s0", DB: mysql}
	c.AddSource(source)
	// Only dmctl needed the files.
	require.NoError(t, os.Remove(certificate.Key))

	c.StartTask(&harness.Task{Name: "t", Sources: []*harness.Source{source}, Target: tidb, Databases: []string{"shop"}})
	harness.Churn(from)
	c.AwaitEqual(to, from)

	for command, mention := range map[string]string{
		"operate-source show":              "s0",
		"list-member --master":             "m2",
		"query-status":                     `"taskStatus": "Running"`,
		"query-status task-t.yaml":         `"unit": "Sync"`,
		"show-ddl-locks":                   `"locks": []`,
		"check-task task-t.yaml":           `"result": true`,
		"config source s0":                 "******",
		"config worker w0":                 c.Workers[0].Addr,
		"get-config task t":                "task-mode: incremental",
		"binlog list t -b binlog.000001:4": `"source": "s0"`,
	} {
		output := c.Ctl(strings.Fields(command)...).Stdout
		require.Contains(t, output, mention, command)
		require.NotContains(t, output, password, command)
	}

	c.Ctl("pause-task", "-s", "s0")
	c.AwaitStage("t", "Paused")
	require.Contains(t, c.Ctl("binlog-schema", "list", "t", "shop", "tb", "-s", "s0").Stdout, "CREATE TABLE")
	harness.Churn(from)

	// dmctl finds the cluster without its first master.
	c.Masters[0].Stop()
	c.Leader()
	c.Ctl("resume-task", "t")
	c.AwaitEqual(to, from)

	c.Ctl("stop-task", "t")
	c.Ctl("operate-source", "stop", "s0")
	require.NotContains(t, c.Ctl("operate-source", "show").Stdout, "s0")
}
