package ctl

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"gopkg.in/yaml.v3"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/pb"
)

const (
	taskText   = "name: shop # kept as written\n"
	sourceText = "source-id: s0\n"
	tableText  = "CREATE TABLE tb (id INT)"
)

var agreeing = script{
	"FinishTask": &pb.FinishTaskResponse{Result: true, Done: true}, "RemoveTask": &pb.OperateTaskResponse{Result: true},
	"BackUp": &pb.BackUpResponse{Result: true}, "Restore": &pb.RestoreResponse{Result: true}, "ReviveTask": &pb.StartTaskResponse{Result: true},
	"ReviseTask": &pb.ReviseTaskResponse{Result: true}, "WaitTask": &pb.WaitTaskResponse{Result: true},
	"Resync":     &pb.ResyncResponse{Result: true, Done: true},
	"VerifyTask": []*pb.VerifyTaskResponse{{Result: true, Done: true}},
	"StartTask":  &pb.StartTaskResponse{Result: true}, "CheckTask": &pb.CheckTaskResponse{Result: true},
	"OperateTask": &pb.OperateTaskResponse{Result: true}, "QueryStatus": &pb.QueryStatusListResponse{Result: true},
	"ShowDDLLocks": &pb.ShowDDLLocksResponse{Result: true}, "UnlockDDLLock": &pb.UnlockDDLLockResponse{Result: true},
	"RuleDDLLock": &pb.UnlockDDLLockResponse{Result: true}, "ExplainDDLLock": &pb.LockReportResponse{Result: true},
	"DDLLockHistory": &pb.DDLLockHistoryResponse{Result: true}, "CheckDDL": &pb.CheckDDLResponse{Result: true},
	"OperateSource": &pb.OperateSourceResponse{Result: true}, "ListMember": &pb.ListMemberResponse{Result: true},
	"GetCfg": &pb.GetCfgResponse{Result: true}, "HandleError": &pb.HandleErrorResponse{Result: true},
	"OperateSchema": &pb.OperateSchemaResponse{Result: true}, "Encrypt": &pb.EncryptResponse{Result: true},
	"ListSourceConfigs": &pb.ListSourceConfigsResponse{Result: true}, "ListTaskConfigs": &pb.ListTaskConfigsResponse{Result: true},
	"OfflineMember": &pb.OfflineMemberResponse{Result: true}, "OperateWorkerRelayTask": &pb.OperateWorkerRelayResponse{Result: true},
	"PurgeWorkerRelay": &pb.PurgeWorkerRelayResponse{Result: true}, "StartValidation": &pb.StartValidationResponse{Result: true},
	"StopValidation": &pb.StopValidationResponse{Result: true}, "UpdateValidation": &pb.UpdateValidationResponse{Result: true},
}

func TestRequests(t *testing.T) {
	inDirWith(t, map[string]string{"task.yaml": taskText, "sources/a.yml": sourceText, "sources/notes.txt": "", "tb.sql": tableText})
	s0 := []string{"s0"}
	skip, exec := pb.UnlockDDLLockOp_SkipLock, pb.UnlockDDLLockOp_ExecLock
	for line, want := range map[string]proto.Message{
		"start-task task.yaml -s a,b -s c --remove-meta --start-time 2024-05-01·13:00:00": &pb.StartTaskRequest{
			Task: taskText, Sources: []string{"a", "b", "c"}, RemoveMeta: true, StartTime: "2024-05-01 13:00:00",
		},
		"check-task task.yaml -e 3":                  &pb.CheckTaskRequest{Task: taskText, ErrCnt: 3, WarnCnt: 10},
		"update-task task.yaml --dry-run":            &pb.ReviseTaskRequest{Task: taskText, DryRun: true},
		"wait-task task.yaml":                        &pb.WaitTaskRequest{Task: "shop", TimeoutMilliseconds: 60_000},
		"operate-source update sources":              &pb.OperateSourceRequest{Op: pb.SourceOp_UpdateSource, Config: []string{sourceText}},
		"pause-task task.yaml":                       &pb.OperateTaskRequest{Op: pb.TaskOp_Pause, Name: "shop"},
		"resume-task shop -s s0":                     &pb.OperateTaskRequest{Op: pb.TaskOp_Resume, Name: "shop", Sources: s0},
		"stop-task shop":                             &pb.OperateTaskRequest{Op: pb.TaskOp_Delete, Name: "shop"},
		"query-status":                               &pb.QueryStatusListRequest{},
		"shard-ddl-lock task.yaml":                   &pb.ShowDDLLocksRequest{Task: "shop"},
		"show-ddl-locks -s s0":                       &pb.ShowDDLLocksRequest{Sources: s0},
		"shard-ddl-lock unlock L -f":                 &pb.UnlockDDLLockRequest{ID: "L", Op: skip, ForceRemove: true, Operator: operator()},
		"shard-ddl-lock unlock L --at b:4 --dry-run": &pb.UnlockDDLLockRequest{ID: "L", Op: skip, At: "b:4", DryRun: true, Operator: operator()},
		"unlock-ddl-lock L -a exec -s s0 -d db -t tb -o s1": &pb.UnlockDDLLockRequest{
			ID: "L", Op: exec, Sources: s0, Database: "db", Table: "tb", ReplaceOwner: "s1", ActionGiven: true, Operator: operator(),
		},
		"shard-ddl-lock explain L":                 &pb.LockReportRequest{ID: "L"},
		"shard-ddl-lock history":                   &pb.LockReportRequest{},
		"shard-ddl-lock check shop DROP·TABLE a.b": &pb.CheckDDLRequest{Task: "shop", Sql: "DROP TABLE a.b"},
		"operate-source create sources -w w1":      &pb.OperateSourceRequest{Op: pb.SourceOp_StartSource, Config: []string{sourceText}, WorkerName: "w1"},
		"operate-source stop s0 sources/a.yml":     &pb.OperateSourceRequest{Op: pb.SourceOp_StopSource, Config: []string{sourceText}, SourceID: s0},
		"operate-source show":                      &pb.OperateSourceRequest{Op: pb.SourceOp_ShowSource},
		"list-member -l -w -n a,b":                 &pb.ListMemberRequest{Leader: true, Worker: true, Names: []string{"a", "b"}},
		"config source s0":                         &pb.GetCfgRequest{Type: pb.CfgType_SourceType, Name: "s0"},
		"get-config worker w0":                     &pb.GetCfgRequest{Type: pb.CfgType_WorkerType, Name: "w0"},
		"encrypt secret":                           &pb.EncryptRequest{Plaintext: "secret"},
		"binlog skip shop -b b.1:4 -s s0":          &pb.HandleErrorRequest{Op: pb.ErrorOp_Skip, Task: "shop", Sources: s0, BinlogPos: "b.1:4"},
		"binlog inject shop A·1; B 2;":             &pb.HandleErrorRequest{Op: pb.ErrorOp_Inject, Task: "shop", Sqls: []string{"A 1", "B 2"}},
		`binlog replace shop "A "x"; B;"`:          &pb.HandleErrorRequest{Op: pb.ErrorOp_Replace, Task: "shop", Sqls: []string{`A "x"`, "B"}},
		"binlog inject shop 'A·1'":                 &pb.HandleErrorRequest{Op: pb.ErrorOp_Inject, Task: "shop", Sqls: []string{"A 1"}},
		"check-task task.yaml -w 0 -s s0":          &pb.CheckTaskRequest{Task: taskText, ErrCnt: 10, WarnCnt: -1, Sources: s0},
		"operate-source show -s s0":                &pb.OperateSourceRequest{Op: pb.SourceOp_ShowSource, SourceID: s0},
		"handle-error task.yaml replace A":         &pb.HandleErrorRequest{Op: pb.ErrorOp_Replace, Task: "shop", Sqls: []string{"A"}},
		"binlog-schema list shop db tb -s s0":      &pb.OperateSchemaRequest{Op: pb.SchemaOp_GetSchema, Task: "shop", Sources: s0, Database: "db", Table: "tb"},
		"binlog-schema update shop db tb -s s0 --from-target --sync=false": &pb.OperateSchemaRequest{
			Op: pb.SchemaOp_SetSchema, Task: "shop", Sources: s0, Database: "db", Table: "tb", FromTarget: true, Flush: true,
		},
		"operate-schema set shop -s s0 -d db -t tb tb.sql": &pb.OperateSchemaRequest{
			Op: pb.SchemaOp_SetSchema, Task: "shop", Sources: s0, Database: "db", Table: "tb", Schema: tableText, Flush: true, Sync: true,
		},
		"operate-schema remove shop -s s0 -d db -t tb": &pb.OperateSchemaRequest{
			Op: pb.SchemaOp_RemoveSchema, Task: "shop", Sources: s0, Database: "db", Table: "tb",
		},
	} {
		master := startMaster(t, agreeing, nil)
		got := master.run(t, line)
		require.Zero(t, got.exit, "%s: %s", line, got.stderr)
		require.Len(t, master.received(), 1, line)
		require.True(t, proto.Equal(want, master.received()[0]), "%s sent %v", line, master.received()[0])
	}
	require.Regexp(t, `^.+@.+$`, operator())
}

func TestMisuseSendsNothing(t *testing.T) {
	inDirWith(t, map[string]string{
		"broken.yaml": "a: [", "empty.yaml": "", "list.yaml": "- a", "source.yaml": sourceText, "ctl.toml": `master-adr = "x"`,
		"tls.yaml": "from: {security: {ssl-ca: absent.pem}}",
	})
	master := startMaster(t, agreeing, nil)
	for line, mention := range map[string]string{
		"":                                        "needs a command",
		"start-tsak":                              "start-task",
		"start-task":                              "argument is missing",
		"start-task absent.yaml":                  "absent.yaml",
		"start-task broken.yaml":                  "not valid YAML",
		"start-task empty.yaml":                   "is empty",
		"start-task list.yaml":                    "no settings",
		"stop-task source.yaml":                   "names no task",
		"stop-task":                               "exactly one --source",
		"stop-task -s s0 --batch-size 0":          "--batch-size",
		"query-status --nope":                     "--nope",
		"query-status --rpc-timeout soon":         "soon",
		"query-status --config ctl.toml":          "master-adr",
		"query-status --master-addr nowhere":      "nowhere",
		"shard-ddl-lock unlock L -a shrug":        "shrug",
		"operate-source update s0":                "cannot read s0",
		"wait-task shop --timeout -1s":            "negative",
		"operate-source create":                   "name the sources",
		"operate-source create tls.yaml":          "absent.pem",
		"operate-source stop s0 -w w0":            "--worker",
		"binlog replace shop":                     "needs SQL",
		"binlog skip shop DROP":                   "takes no SQL",
		"binlog skip shop -b 4":                   "--binlog-pos",
		"handle-error shop shrug":                 "shrug",
		"binlog-schema list shop db tb":           "--source",
		"binlog-schema update shop db tb -s s0":   "exactly one way",
		"binlog-schema delete shop db tb f -s s":  "only an update",
		"get-config nonsense x":                   "nonsense",
		"start-relay w0":                          "exactly one --source",
		"pause-relay":                             "--source",
		"purge-relay -s s0":                       "--filename",
		"offline-member -m -w -n x":               "exactly one of",
		"operate-leader shrug":                    "shrug",
		"validation ignore-error shop":            "--all",
		"validation clear-error shop x":           "not an id",
		"validation show-error shop --error some": "some",
		"validation update shop":                  "--cutover-binlog-pos",
		"validation start shop --all-task":        "either a task",
		"config import -p dir":                    "has no files",
	} {
		got := master.run(t, line)
		require.Equal(t, 1, got.exit, line)
		require.Empty(t, got.stdout, line)
		require.Contains(t, got.stderr, mention, line)
		require.Contains(t, got.stderr, "Workaround: ", line)
	}
	require.Empty(t, master.received())
}

func TestCertificatesTravelWithTheirFile(t *testing.T) {
	inDirWith(t, map[string]string{
		"ca.pem": "the CA", "key.pem": "the key",
		"plain.yaml":  "from:\n  password: 0123\n  security: {ssl-ca: ca.pem, ssl-key: key.pem, ssl-ca-bytes: []}",
		"shared.yaml": "x: &tls {ssl-ca: ca.pem, ssl-key: key.pem}\ny: &db {password: 0123, security: *tls}\nfrom: {<<: [*db]}",
	})
	for _, file := range []string{"plain.yaml", "shared.yaml"} {
		text, err := readForMaster(file, sourceDatabase)
		require.NoError(t, err)
		var sent struct{ From config.DB }
		require.NoError(t, yaml.Unmarshal([]byte(text), &sent), text)
		require.Equal(t, "0123", sent.From.Password)
		require.Equal(t, &config.Security{
			SSLCA: "ca.pem", SSLCABytes: []byte("the CA"), SSLKey: "key.pem", SSLKeyBytes: []byte("the key"),
		}, sent.From.Security)
	}
}

func TestSampleSourceIsValid(t *testing.T) {
	_, err := config.ParseSource(dmctl(t, "operate-source", "-p").stdout)
	require.NoError(t, err)
}

func TestConfigIsSaved(t *testing.T) {
	inDirWith(t, nil)
	master := startMaster(t, script{"GetCfg": &pb.GetCfgResponse{Result: true, Cfg: taskText}}, nil)
	require.Zero(t, master.run(t, "config task shop -p saved.yaml").exit)
	saved, err := os.ReadFile("saved.yaml")
	require.NoError(t, err)
	require.Equal(t, taskText, string(saved))
}

func TestSplitStatements(t *testing.T) {
	for _, whole := range []string{
		`A DEFAULT ';'`, `A ';\';'`, `A 'it''s;'`, `A ";"`, "A `;``;`", "A /* ; ' */ B", "A -- ;'\nB", "A # ;\nB", "A 1--1",
	} {
		require.Equal(t, []string{whole, "Z"}, splitStatements(" "+whole+" ;; Z;"))
	}
}
