package master_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	tc "github.com/shardmerge/dm/dm/internal/testcluster"
	"github.com/shardmerge/dm/dm/pb"
)

type answer interface {
	GetResult() bool
	GetMsg() string
}

// refused returns a check that a call is refused with that kind of error and a remedy.
func refused(t *testing.T, kind dmerr.Kind) func(answer, error) string {
	return func(reply answer, err error) string {
		t.Helper()
		require.NoError(t, err)
		require.False(t, reply.GetResult())
		require.Contains(t, reply.GetMsg(), fmt.Sprintf("[code=%d:", kind.Code))
		require.Contains(t, reply.GetMsg(), "Workaround: ")
		return reply.GetMsg()
	}
}

func taskFile(name, source, extra string) string {
	return fmt.Sprintf("name: %s\ntask-mode: incremental\n%s\ntarget-database: {host: 127.0.0.1, port: 1, user: u}\nmysql-instances: [{source-id: %s}]\n", name, extra, source)
}

func TestEmptyCluster(t *testing.T) {
	m := tc.StartMaster(t)
	statuses, err := m.QueryStatus(t.Context(), &pb.QueryStatusListRequest{})
	require.NoError(t, err)
	require.True(t, statuses.Result)
	locks, err := m.ShowDDLLocks(t.Context(), &pb.ShowDDLLocksRequest{})
	require.NoError(t, err)
	require.True(t, locks.Result)
	require.Equal(t, "no DDL lock exists", locks.Msg)
	require.Contains(t, m.Metrics(t), "dm_master_is_leader 1")

	keys := m.Keys(t, "/dm-")
	require.Len(t, keys["/dm-cluster/id"], 8)
	require.Regexp(t, `^\{"internal-no":4,"release-ver":"[^"]+"\}$`, keys["/dm-cluster/version"])
	require.Regexp(t, `^\{"format":1,`, keys["/dm-shardmerge/format"])
}

func TestRefusalsChangeNothing(t *testing.T) {
	m, ctx := tc.StartMaster(t), t.Context()
	m.PutSource(t, "s0")
	m.PutSubtask(t, "s0", "t", "")
	tc.Receive(t, m.StartWorker(t, "w1").Runs)
	m.PutSource(t, "idle")
	before := m.Keys(t, "/dm-master/")

	refused(t, dmerr.TaskMissing)(m.QueryStatus(ctx, &pb.QueryStatusListRequest{Name: "nope"}))
	refused(t, dmerr.SourceMissing)(m.QueryStatus(ctx, &pb.QueryStatusListRequest{Sources: []string{"nope"}}))
	refused(t, dmerr.TaskMissing)(m.OperateTask(ctx, &pb.OperateTaskRequest{Op: pb.TaskOp_Delete, Name: "t", Sources: []string{"s0", "idle"}}))
	refused(t, dmerr.BadRequest)(m.OperateTask(ctx, &pb.OperateTaskRequest{Op: pb.TaskOp_Delete}))
	refused(t, dmerr.BadRequest)(m.OperateTask(ctx, &pb.OperateTaskRequest{Op: pb.TaskOp_Update, Name: "t"}))
	refused(t, dmerr.TaskExists)(m.StartTask(ctx, &pb.StartTaskRequest{Task: taskFile("t", "s0", "")}))
	require.Contains(t, refused(t, dmerr.TaskExists)(m.StartTask(ctx, &pb.StartTaskRequest{Task: taskFile("t", "idle", ""), RemoveMeta: true})), "--remove-meta")
	refused(t, dmerr.SourceMissing)(m.StartTask(ctx, &pb.StartTaskRequest{Task: taskFile("u", "nope", "")}))
	refused(t, dmerr.WorkerDown)(m.StartTask(ctx, &pb.StartTaskRequest{Task: taskFile("u", "idle", "")}))
	refused(t, dmerr.BadRequest)(m.StartTask(ctx, &pb.StartTaskRequest{Task: taskFile("u", "s0", ""), Sources: []string{"idle"}}))
	refused(t, dmerr.BadRequest)(m.StartTask(ctx, &pb.StartTaskRequest{Task: taskFile("u", "s0", ""), StartTime: "noon"}))
	refused(t, dmerr.BadRequest)(m.CheckTask(ctx, &pb.CheckTaskRequest{Task: taskFile("u", "s0", ""), Sources: []string{"idle"}}))
	refused(t, dmerr.BadConfig)(m.StartTask(ctx, &pb.StartTaskRequest{Task: taskFile("u", "s0", "no-such-key: 1")}))
	refused(t, dmerr.BadRequest)(m.OperateSource(ctx, &pb.OperateSourceRequest{Op: pb.SourceOp_StopSource, SourceID: []string{"idle", "s0"}}))
	refused(t, dmerr.BadRequest)(m.OperateSource(ctx, &pb.OperateSourceRequest{Op: pb.SourceOp_StopSource}))
	refused(t, dmerr.TaskMissing)(m.GetSubTaskCfg(ctx, &pb.GetSubTaskCfgRequest{}))
	refused(t, dmerr.TaskMissing)(m.GetCfg(ctx, &pb.GetCfgRequest{Type: pb.CfgType_TaskTemplateType}))
	refused(t, dmerr.LockNotFound)(m.UnlockDDLLock(ctx, &pb.UnlockDDLLockRequest{ID: "t-`a`.`b`", Op: pb.UnlockDDLLockOp_SkipLock, ForceRemove: true}))

	_, err := m.StartTask(ctx, &pb.StartTaskRequest{Task: strings.Repeat("#", 3<<20)})
	require.Equal(t, codes.ResourceExhausted, status.Code(err))
	require.Equal(t, before, m.Keys(t, "/dm-master/"))
}

func TestCommandsOnSomeSourcesOfATask(t *testing.T) {
	m := tc.StartMaster(t)
	for _, source := range []string{"s0", "s1"} {
		m.PutSource(t, source)
		m.PutSubtask(t, source, "t", "")
		tc.Receive(t, m.StartWorker(t, "w-"+source).Runs)
	}
	paused := m.Operate(t, pb.TaskOp_Pause, "t", "s1")
	require.Len(t, paused, 1)
	require.Equal(t, "w-s1", paused[0].Worker)
	require.Equal(t, pb.Stage_Running, m.Status(t, "s0", "t").Stage)
	require.Equal(t, pb.Stage_Paused, m.Status(t, "s1", "t").Stage)

	schemas, err := m.OperateSchema(t.Context(), &pb.OperateSchemaRequest{Op: pb.SchemaOp_GetSchema, Task: "t", Table: "tb"})
	require.NoError(t, err)
	require.Equal(t, []string{"s0 tb", "s1 tb"}, []string{schemas.Sources[0].Msg, schemas.Sources[1].Msg})

	m.Operate(t, pb.TaskOp_Delete, "t", "s0")
	require.Equal(t, map[string]string{"/dm-master/stage/subtask/7331/74": `{"expect":3,"source":"s1","task":"t"}`}, m.Keys(t, store.StagePrefix))
}

func TestTaskWithoutAWorker(t *testing.T) {
	m := tc.StartMaster(t)
	m.PutSource(t, "s0")
	m.PutSubtask(t, "s0", "t", "")
	statuses, err := m.QueryStatus(t.Context(), &pb.QueryStatusListRequest{})
	require.NoError(t, err)
	require.True(t, statuses.Result)
	refused(t, dmerr.WorkerDown)(statuses.Sources[0], nil)
	require.Equal(t, "t", statuses.Sources[0].SubTaskStatus[0].Name)

	require.Contains(t, m.Operate(t, pb.TaskOp_Delete, "t")[0].Msg, "has no worker")
	require.Empty(t, m.Keys(t, store.SubtaskPrefix))
}

func TestConfigsAreShownWithoutSecrets(t *testing.T) {
	m := tc.StartMaster(t)
	m.PutSource(t, "s0")
	m.PutSubtask(t, "s0", "t", "[from]\npassword = 'source-secret'\n[from.security]\nssl-key-base64 = 'key-secret'")
	tc.Receive(t, m.StartWorker(t, "w1").Runs)
	for kind, want := range map[pb.CfgType][2]string{
		pb.CfgType_TaskType: {"t", "writer"}, pb.CfgType_SourceType: {"s0", "reader"},
		pb.CfgType_MasterType: {"m1", m.Addr}, pb.CfgType_WorkerType: {"w1", "keepalive-ttl"},
	} {
		reply, err := m.GetCfg(t.Context(), &pb.GetCfgRequest{Type: kind, Name: want[0]})
		require.NoError(t, err)
		require.Contains(t, reply.Cfg, want[1], reply.Msg)
		require.NotContains(t, reply.Cfg, "-secret")
	}
	reply, err := m.GetSubTaskCfg(t.Context(), &pb.GetSubTaskCfgRequest{Name: "t"})
	require.NoError(t, err)
	require.Contains(t, reply.Cfgs[0], "writer")
	require.NotContains(t, reply.Cfgs[0], "-secret")
}

func TestStockDataIsKeptAndWhatIsNotServedIsNamed(t *testing.T) {
	m := tc.StartMaster(t)
	m.Put(t, clientv3.OpPut(store.SourceKey("s0"), "source-id = 's0'\nenable-relay = true\nlater-key = 7\n"),
		clientv3.OpPut(store.Key(store.ValidatorStagePrefix, "s0", "load"), `{"expect":2}`),
		clientv3.OpPut(store.ClusterVersionKey, `{"internal-no":4,"release-ver":"v8.1.0"}`))
	m.PutSubtask(t, "s0", "load", "mode = 'dump'")
	m.PutSubtask(t, "s0", "merge", "shard-mode = 'pessimistic'")
	before := m.Keys(t, "/dm-")
	m.Stop(t)
	m.Start(t)
	m.Leader(t)

	var early strings.Builder
	for _, line := range m.Logs.All() {
		if line.Message == "master started" {
			break
		}
		early.WriteString(line.Message + "\n")
	}
	for _, feature := range []string{"task-mode dump", "pessimistic"} {
		require.Contains(t, early.String(), feature)
	}
	after := m.Keys(t, "/dm-")
	for key, value := range before {
		if !strings.HasPrefix(key, store.LeaderPrefix) {
			require.Equal(t, value, after[key], key)
		}
	}
}

func TestLaterFormatIsRefused(t *testing.T) {
	m := tc.StartMaster(t)
	m.Put(t, clientv3.OpPut(store.FormatKey, `{"format":2,"release":"v9"}`))
	m.Stop(t)
	m.Start(t)
	err := m.Wait(t)
	require.True(t, dmerr.Unsupported.Has(err), err)
	require.ErrorContains(t, err, "v9")
}

func TestDataDirectoryInUseIsRefused(t *testing.T) {
	first, second := tc.StartMaster(t), tc.NewMaster(t, "m1", nil)
	second.Dir = first.Dir
	second.Start(t)
	require.ErrorContains(t, second.Wait(t), "another master is running")
}
