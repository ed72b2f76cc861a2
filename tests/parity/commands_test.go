//go:build integration

package parity_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

func TestMembersLeaveWhileRowsFlow(t *testing.T) {
	t.Parallel()
	s := newSite(t, mysql(t), mysql(t), harness.Options{Masters: 3, Workers: 2})
	s.start()
	stop := s.load(s.db1, s.db2)

	former := s.WorkerOf("s0")
	spare := s.Workers[1-slices.Index(s.Workers, former)]
	s.do("transfer-source s0 " + spare.Name)
	require.Same(t, spare, s.WorkerOf("s0"))
	offline := "offline-member --worker --name " + former.Name
	s.refused(offline)
	former.Stop()
	s.Await(former.Name+" to be taken out", func() error { return s.Try(strings.Fields(offline)...).Err() })
	require.NotContains(t, s.do("list-member --worker"), former.Addr)

	evicted := s.Leader()
	s.do("operate-leader evict")
	require.NotSame(t, evicted, s.Leader())
	s.do("operate-leader cancel-evict")
	stop()

	// Of the two that remain, only the one that was let back in can lead.
	gone := s.Leader()
	s.Masters = slices.DeleteFunc(s.Masters, func(n *harness.Node) bool { return n == gone })
	defer gone.Kill()
	s.do("offline-member --master --name " + gone.Name)
	require.NotContains(t, s.do("list-member --master"), gone.Addr)
	if s.Leader() != evicted {
		s.do("operate-leader evict")
	}
	require.Same(t, evicted, s.Leader())
	s.hold()
	s.unlock()
	s.flows()
}

func TestAnExportMovesTasksToAnotherCluster(t *testing.T) {
	t.Parallel()
	key := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(key, []byte(strings.Repeat("5a", 32)), 0o600))
	options := harness.Options{MasterArgs: []string{"--secret-key-path=" + key}}
	s := newSite(t, mysql(t), mysql(t), options)
	for _, db := range []*harness.DB{s.up, s.down} {
		db.Exec("CREATE USER IF NOT EXISTS exported@'%' IDENTIFIED BY 'hush-hush'", "GRANT ALL ON *.* TO exported@'%'")
		db.Access.User, db.Access.Password = "exported", "hush-hush"
		t.Cleanup(func() { _, _ = db.SQL.Exec("DROP USER exported@'%'") })
	}
	s.start()
	s.do("start-relay -s s0 w0")
	dir, shown := t.TempDir(), s.do("config task t")
	s.do("config export -p " + dir)
	for _, name := range []string{"sources/s0.yaml", "tasks/t.yaml"} {
		text, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		require.NotContains(t, string(text), "hush")
	}
	s.Workers[0].Stop()
	s.Masters[0].Stop()

	s.churn()
	s.Cluster = harness.NewCluster(t, options)
	require.Contains(t, s.do("config import -p "+dir), "start-relay -s s0 w0")
	s.flows()
	require.Equal(t, shown, s.do("config task t"))
	require.Contains(t, s.do("config import -p "+dir), "is left as it is")

	// The HTTP API stores a template under this key.
	require.Contains(t, s.refused("config task-template nightly"), "there is no task template")
	etcd, err := s.Etcd()
	require.NoError(t, err)
	defer etcd.Close()
	_, err = etcd.Put(t.Context(), "/dm-master/openapi-task-template/6e696768746c79", `{"name": "nightly", "task_mode": "all", "on_duplicate": "error",
		"target_config": {"host": "127.0.0.1", "port": 4000, "user": "root", "password": "hush-hush"},
		"source_config": {"source_conf": [{"source_name": "s0"}]}, "table_migrate_rule": []}`)
	require.NoError(t, err)
	template := s.do("config task-template nightly")
	require.Contains(t, template, "nightly")
	require.NotContains(t, template, "hush")
}
