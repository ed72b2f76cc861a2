//go:build integration

// Package web_test uses the HTTP API as a script does, the console in a real browser, and the
// Grafana dashboard's queries in a real Prometheus.
package web_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/proc"
	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

const (
	definition = "(id INT PRIMARY KEY, v VARCHAR(40)) COLLATE utf8mb4_unicode_ci"
	// password is that of both databases, which no reply or page may hold.
	password = "Pa55-of-the-database"
	token    = "the-token-of-this-test"
)

// site is a cluster that asks for the token, between two databases. Task t would merge db1.tb and db2.tb into merged.tb.
type site struct {
	*harness.Cluster
	t                *testing.T
	up, down         *harness.DB
	db1, db2, merged *harness.Table
	task             *harness.Task
}

func newSite(t *testing.T, options harness.Options) *site {
	s := &site{t: t, up: database(t), down: database(t)}
	s.db1, s.db2 = s.up.Table("db1", "tb").Create(definition), s.up.Table("db2", "tb").Create(definition)
	s.merged = s.down.Table("merged", "tb")
	harness.Churn(s.db1, s.db2)
	s.task = &harness.Task{
		Name: "t", Mode: "all", ShardMode: "optimistic", Sources: []*harness.Source{{ID: "s0", DB: s.up}}, Target: s.down,
		Databases: []string{"db*"}, Routes: []harness.Route{{Database: "db*", TargetDatabase: "merged"}},
	}
	options.MasterArgs = []string{"--openapi", "--http-token-path=" + tokenFile(t)}
	s.Cluster = harness.NewCluster(t, options)
	return s
}

func database(t *testing.T) *harness.DB {
	db := harness.MySQL(t, testdb.Options{})
	// Every case here has the same user, so the server can go on to the next.
	db.Exec("CREATE USER IF NOT EXISTS dm IDENTIFIED BY '"+password+"'", "GRANT ALL ON *.* TO dm")
	db.Access.User, db.Access.Password = "dm", password
	return db
}

func tokenFile(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(path, []byte(token+"\n"), 0o600))
	return path
}

// follower returns a master that has to pass every request on.
func (s *site) follower() *harness.Node {
	if s.Leader() == s.Masters[0] {
		return s.Masters[1]
	}
	return s.Masters[0]
}

// flowing writes to both shards, and waits until the target has it all.
func (s *site) flowing() {
	s.t.Helper()
	harness.Churn(s.db1, s.db2)
	s.AwaitEqual(s.merged, s.db1, s.db2)
}

// tool returns the path of a program that scripts/setup.sh knows.
func tool(t *testing.T, name string) string {
	setup := exec.CommandContext(t.Context(), filepath.Join(checkout(t), "scripts", "setup.sh"), name)
	var log strings.Builder
	setup.Stderr = &log
	path, err := setup.Output()
	require.NoError(t, err, log.String())
	return strings.TrimSpace(string(path))
}

func checkout(t *testing.T) string {
	root, err := proc.Checkout()
	require.NoError(t, err)
	return root
}
