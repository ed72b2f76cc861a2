//go:build integration

package master_test

import (
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/security"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	tc "github.com/shardmerge/dm/dm/internal/testcluster"
	"github.com/shardmerge/dm/dm/pb"
	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/internal/testetcd"
)

func TestSourcesAndTasksAreCompletedFromTheServers(t *testing.T) {
	ctx, upstream, target := t.Context(), testdb.MySQL(t, testdb.Options{}), testdb.TiDB(t)
	exec := func(server *testdb.Server, statements ...string) {
		for _, statement := range statements {
			_, err := server.DB.ExecContext(ctx, statement)
			require.NoError(t, err)
		}
	}
	for _, server := range []*testdb.Server{upstream, target} {
		exec(server, "CREATE USER u IDENTIFIED BY 'hush'", "GRANT ALL ON *.* TO u", "CREATE DATABASE d", "CREATE TABLE d.t (id INT PRIMARY KEY)")
	}
	key, keyFile := []byte(strings.Repeat("k", 32)), filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(keyFile, []byte(hex.EncodeToString(key)), 0o600))
	sealed, err := security.Encrypt(key, "hush")
	require.NoError(t, err)
	account := func(addr, password string) string {
		host, port, _ := strings.Cut(addr, ":")
		return fmt.Sprintf("{host: %s, port: %s, user: u, password: %q}", host, port, password)
	}
	source := func(op pb.SourceOp, from, extra string) *pb.OperateSourceRequest {
		return &pb.OperateSourceRequest{Op: op, Config: []string{"source-id: s0\nfrom: " + from + "\n" + extra}}
	}
	task := func(to string) string {
		return "name: t\ntask-mode: incremental\ntarget-database: " + to + "\nmysql-instances: [{source-id: s0}]\n"
	}
	accepted := func(reply answer, err error) {
		t.Helper()
		require.NoError(t, err)
		require.True(t, reply.GetResult(), "%v", reply)
	}
	m := tc.StartMaster(t, "--secret-key-path", keyFile)
	w := m.StartWorker(t, "w1")
	tc.Eventually(t, func(c *assert.CollectT) { assert.NotZero(c, w.Logs.FilterMessage("joined the cluster").Len()) })
	from, to := account(upstream.Addr(), sealed), account(target.Addr(), sealed)

	refused(t, dmerr.Upstream)(m.OperateSource(ctx, source(pb.SourceOp_StartSource, account(testetcd.FreeAddr(t), sealed), "")))
	require.NotContains(t, refused(t, dmerr.Upstream)(m.OperateSource(ctx, source(pb.SourceOp_StartSource, account(upstream.Addr(), "mistyped"), ""))), "mistyped")
	require.Contains(t, refused(t, dmerr.BadConfig)(m.OperateSource(ctx, source(pb.SourceOp_StartSource, from, "enable-gtid: true"))), "gtid_mode")
	require.Empty(t, m.Keys(t, store.SourcePrefix))
	accepted(m.OperateSource(ctx, source(pb.SourceOp_StartSource, from, "")))
	created, err := store.Source(ctx, m.Etcd, "s0")
	require.NoError(t, err)
	require.Equal(t, []string{"mysql", "hush"}, []string{created.Flavor, created.From.Password})
	require.GreaterOrEqual(t, created.ServerID, uint32(429496729))

	failed, err := m.StartTask(ctx, &pb.StartTaskRequest{Task: task(account(target.Addr(), "mistyped"))})
	refused(t, dmerr.CheckFailed)(failed, err)
	require.Contains(t, failed.CheckResult, "credentials")
	require.Empty(t, m.Keys(t, store.SubtaskPrefix))

	var (
		file     string
		position uint32
	)
	logs, err := upstream.DB.QueryContext(ctx, "SHOW BINARY LOGS")
	require.NoError(t, err)
	defer logs.Close()
	for logs.Next() {
		require.NoError(t, logs.Scan(&file, &position, new(any)))
	}
	require.NoError(t, logs.Err())
	accepted(m.CheckTask(ctx, &pb.CheckTaskRequest{Task: task(to)}))
	accepted(m.StartTask(ctx, &pb.StartTaskRequest{Task: task(to)}))
	started := tc.Receive(t, w.Runs).Unit.Subtask
	require.Equal(t, []any{file, position, "hush", "optimistic"},
		[]any{started.Meta.BinlogName, started.Meta.BinlogPos, started.To.Password, started.To.Session["tidb_txn_mode"]})

	m.Operate(t, pb.TaskOp_Pause, "t")
	accepted(m.OperateSource(ctx, source(pb.SourceOp_UpdateSource, from, "case-sensitive: true")))
	m.Operate(t, pb.TaskOp_Resume, "t")
	updated := tc.Receive(t, w.Runs).Unit.Source
	require.True(t, updated.CaseSensitive)
	require.Equal(t, created.ServerID, updated.ServerID)

	exec(target, "CREATE DATABASE IF NOT EXISTS dm_meta", "CREATE TABLE IF NOT EXISTS dm_meta.t_syncer_marks (i INT)", "CREATE TABLE dm_meta.t2_syncer_marks (i INT)")
	marks := func() (tables string) {
		require.NoError(t, target.DB.QueryRowContext(ctx,
			"SELECT GROUP_CONCAT(table_name ORDER BY table_name) FROM information_schema.tables WHERE table_name LIKE '%syncer_marks'").Scan(&tables))
		return tables
	}
	again := &pb.StartTaskRequest{Task: task(to), RemoveMeta: true, StartTime: time.Now().Format(time.RFC3339)}
	refused(t, dmerr.TaskExists)(m.StartTask(ctx, again))
	m.Operate(t, pb.TaskOp_Delete, "t")
	require.Equal(t, "t2_syncer_marks,t_syncer_marks", marks())
	accepted(m.StartTask(ctx, again))
	require.Equal(t, "t2_syncer_marks", marks())
	restarted := tc.Receive(t, w.Runs).Unit
	require.Equal(t, again.StartTime, restarted.StartTime)
	require.Nil(t, restarted.Subtask.Meta)
}
