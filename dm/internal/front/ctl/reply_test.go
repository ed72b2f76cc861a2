package ctl

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/security"
	"github.com/shardmerge/dm/dm/pb"
	"github.com/shardmerge/dm/internal/proc"
	"github.com/shardmerge/dm/internal/testcert"
)

func statusOf(subtasks ...*pb.SubTaskStatus) *pb.QueryStatusListResponse {
	list := &pb.QueryStatusListResponse{Result: true}
	for i, s := range subtasks {
		list.Sources = append(list.Sources, &pb.QueryStatusResponse{
			Result: true, SourceStatus: &pb.SourceStatus{Source: fmt.Sprint("s", i)}, SubTaskStatus: []*pb.SubTaskStatus{s},
		})
	}
	return list
}

func syncing(sync *pb.SyncStatus) *pb.SubTaskStatus {
	return &pb.SubTaskStatus{Name: "t", Stage: pb.Stage_Running, Unit: pb.UnitType_Sync, Status: &pb.SubTaskStatus_Sync{Sync: sync}}
}

func TestStockFieldsAlwaysAppearAndOursOnlyWhenSet(t *testing.T) {
	const layout = `{"result": true, "msg": "", "sources": [{"result": true, "msg": "",
		"sourceStatus": {"source": "s0", "worker": "", "result": null, "relayStatus": null},
		"subTaskStatus": [{"name": "t", "stage": "Running", "unit": "Sync", "result": null, "unresolvedDDLLockID": "", "validation": null,
			"sync": {"totalEvents": "7", "totalTps": "0", "recentTps": "0", "masterBinlog": "", "masterBinlogGtid": "", "syncerBinlog": "",
				"syncerBinlogGtid": "", "blockingDDLs": [], "unresolvedGroups": [], "synced": false, "binlogType": "", "secondsBehindMaster": "0",
				"blockDDLOwner": "", "conflictMsg": "", "totalRows": "0", "totalRps": "0", "recentRps": "0" %s}}]}]}`
	show := func(sync *pb.SyncStatus) string {
		return startMaster(t, script{"QueryStatus": statusOf(syncing(sync))}, nil).run(t, "query-status t").stdout
	}
	require.JSONEq(t, fmt.Sprintf(layout, ""), show(&pb.SyncStatus{TotalEvents: 7}))

	held := show(&pb.SyncStatus{TotalEvents: 7, HeldShards: []*pb.HeldShard{{Shard: "a<b"}}})
	require.JSONEq(t, fmt.Sprintf(layout, `, "heldShards": [{"shard": "a<b"}]`), held)
	require.Regexp(t, `^{\n    "result": true,\n    "msg": "",\n(?s:.*)"a<b"`, held)
}

func TestSummary(t *testing.T) {
	at := func(stage pb.Stage) *pb.SubTaskStatus { return &pb.SubTaskStatus{Name: "t", Stage: stage} }
	failed := at(pb.Stage_Paused)
	failed.Result = &pb.ProcessResult{Errors: []*pb.ProcessError{{}}}
	for want, subtasks := range map[string][]*pb.SubTaskStatus{
		"^Finished$":         {at(pb.Stage_Finished), at(pb.Stage_Finished)},
		"^Running$":          {at(pb.Stage_Finished), at(pb.Stage_New)},
		"^Paused$":           {at(pb.Stage_Running), at(pb.Stage_Paused)},
		"^Error - source s1": {at(pb.Stage_Paused), failed},
	} {
		require.Regexp(t, want, summarise(statusOf(subtasks...))[0].Status)
	}

	healthy := startMaster(t, script{"QueryStatus": statusOf(syncing(&pb.SyncStatus{}))}, nil)
	require.JSONEq(t, `{"result": true, "msg": "", "tasks": [{"taskName": "t", "taskStatus": "Running", "sources": ["s0"]}]}`,
		healthy.run(t, "query-status").stdout)
	require.Contains(t, healthy.run(t, "query-status --more").stdout, "subTaskStatus")

	troubled := syncing(&pb.SyncStatus{Warnings: []string{"the binlog expires"}})
	troubled.Retrying, troubled.RetryingSince = "the target is down", "noon"
	require.Equal(t, []taskSummary{{
		Name: "t", Status: "Running", Sources: []string{"s0"},
		Retrying: []string{"s0: since noon: the target is down"}, Warnings: []string{"s0: the binlog expires"},
	}}, summarise(statusOf(troubled)))

	sync := &pb.SyncStatus{}
	for i := range 1000 {
		sync.HeldShards = append(sync.HeldShards, &pb.HeldShard{Shard: fmt.Sprint("shard", i), Stage: "detected"})
	}
	summary := summarise(statusOf(syncing(sync)))[0]
	require.Equal(t, []string{"shard9: detected", "and 990 more"}, summary.HeldShards[9:])
	require.Contains(t, summary.Hint, "explain")

	diverged := &pb.DivergedTable{Source: "s0", Database: "d", Table: "tb", Reason: "rows were converted"}
	summary = summarise(statusOf(syncing(&pb.SyncStatus{DivergedTables: []*pb.DivergedTable{diverged}})))[0]
	require.Equal(t, []string{"s0-`d`.`tb`: rows were converted"}, summary.DivergedTables)
	require.Contains(t, summary.Hint, "may hold wrong rows")
}

func TestAnyRefusalFails(t *testing.T) {
	oneRefuses := []*pb.CommonWorkerResponse{{Result: true}, {Msg: "no"}}
	master := startMaster(t, script{
		"UnlockDDLLock":  &pb.UnlockDDLLockResponse{Msg: "no"},
		"HandleError":    &pb.HandleErrorResponse{Result: true, Sources: oneRefuses},
		"OperateTask":    &pb.OperateTaskResponse{Result: true, Sources: oneRefuses},
		"QueryStatus":    &pb.QueryStatusListResponse{Result: true, Sources: []*pb.QueryStatusResponse{{Msg: "no"}}},
		"ExplainDDLLock": &pb.LockReportResponse{Msg: `"no"`},
		"Encrypt":        &pb.EncryptResponse{Msg: `"no"`},
	}, nil)
	for _, line := range []string{"unlock-ddl-lock L", "binlog skip t", "pause-task t", "query-status", "shard-ddl-lock explain", "encrypt x"} {
		got := master.run(t, line)
		require.Equal(t, 1, got.exit, line)
		require.Contains(t, got.stdout+got.stderr, `"no"`, line)
	}
}

func TestEveryTaskOfASource(t *testing.T) {
	master := startMaster(t, script{
		"QueryStatus": statusOf(&pb.SubTaskStatus{Name: "b"}, &pb.SubTaskStatus{Name: "a"}),
		"OperateTask": &pb.OperateTaskResponse{Op: pb.TaskOp_Pause, Result: true},
	}, nil)
	require.JSONEq(t, `{"result": true, "msg": "", "tasks": [
		{"task": "a", "op": "Pause", "result": true, "msg": "", "sources": []},
		{"task": "b", "op": "Pause", "result": true, "msg": "", "sources": []}]}`, master.run(t, "pause-task -s s0").stdout)
	require.Len(t, master.received(), 3)
}

func TestVerify(t *testing.T) {
	verify := func(messages ...*pb.VerifyTaskResponse) outcome {
		return startMaster(t, script{"VerifyTask": messages}, nil).run(t, "verify-task t")
	}
	progress := &pb.VerifyTaskResponse{Result: true, Progress: "half way"}
	verdict := func(equal bool) *pb.VerifyTaskResponse {
		return &pb.VerifyTaskResponse{Result: true, Done: true, Tables: []*pb.TableVerdict{{Target: "tb", Equal: equal}}}
	}
	got := verify(progress, verdict(true))
	require.Zero(t, got.exit)
	require.Equal(t, "half way\n", got.stderr)
	require.True(t, json.Valid([]byte(got.stdout)))
	require.Equal(t, 1, verify(progress, verdict(false)).exit)
	require.Equal(t, 1, verify(progress).exit, "a stream that breaks off is no verdict")
}

func TestStockMasterNeverGetsADryRun(t *testing.T) {
	master := startMaster(t, script{"UnlockDDLLock": &pb.UnlockDDLLockResponse{Result: true}}, nil)
	for _, line := range []string{"unlock-ddl-lock L --dry-run", "unlock-ddl-lock L --at b:4", "shard-ddl-lock explain", "verify-task t"} {
		got := master.run(t, line)
		require.Equal(t, 1, got.exit, line)
		require.Contains(t, got.stderr, "stock dm-master", line)
	}
	require.Empty(t, master.received())
}

func TestSeveralMasters(t *testing.T) {
	port, err := proc.FreePort()
	require.NoError(t, err)
	down := proc.Loopback(port)
	noLeader := dmerr.NoLeader.New("no leader").Fix("Wait.")
	leaderless := startMaster(t, script{"ListMember": noLeader, "OperateTask": noLeader}, nil)
	dying := startMaster(t, script{"ListMember": agreeing["ListMember"], "OperateTask": status.Error(codes.Unavailable, "connection reset")}, nil)
	leader := startMaster(t, agreeing, nil)

	got := dmctl(t, "stop-task", "t", "--master-addr", dying.addr+","+leader.addr)
	require.Contains(t, got.stderr, "may have taken effect")
	require.Empty(t, leader.received())

	require.Equal(t, "Error: "+noLeader.Error()+"\n", leaderless.run(t, "stop-task t").stderr)

	got = dmctl(t, "stop-task", "t", "--master-addr", leaderless.addr+","+down)
	require.Equal(t, 1, got.exit)
	require.Contains(t, got.stderr, down)
	require.Contains(t, got.stderr, leaderless.addr)

	t.Setenv("DM_MASTER_ADDR", down+","+leaderless.addr+",http://"+leader.addr)
	require.Zero(t, dmctl(t, "stop-task", "t").exit)
	require.Len(t, leader.received(), 1)
}

func TestTLSFromAConfigFile(t *testing.T) {
	authority, err := testcert.NewAuthority(t.TempDir())
	require.NoError(t, err)
	files, err := authority.Issue("member")
	require.NoError(t, err)
	secure, err := security.Config{SSLCA: files.CA, SSLCert: files.Cert, SSLKey: files.Key}.Server()
	require.NoError(t, err)
	master := startMaster(t, agreeing, secure)

	inDirWith(t, map[string]string{
		"ctl.toml": fmt.Sprintf("master-addr = %q\nssl-ca = %q\nssl-cert = %q\nssl-key = 'overridden'", master.addr, files.CA, files.Cert),
	})
	got := dmctl(t, "list-member", "--config", "ctl.toml", "--ssl-key", files.Key)
	require.Zero(t, got.exit, got.stderr)

	got = master.run(t, "list-member --rpc-timeout 500ms")
	require.Equal(t, 1, got.exit)
	require.Contains(t, got.stderr, "--ssl-ca")
}
