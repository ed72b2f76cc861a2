package ctl

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/pb"
)

const (
	shopLock    = "shop-`m`.`t`"
	forceUnlock = "dmctl shard-ddl-lock unlock '" + shopLock + "' --force-remove"
)

// stuck is a cluster in which task shop has a number of held shards, and task all is well.
func stuck(shards int) script {
	since := time.Now().Add(-3*time.Hour - 30*time.Second).Format(time.RFC3339)
	held := make([]*pb.HeldShard, shards)
	for i := range held {
		held[i] = &pb.HeldShard{
			Shard: fmt.Sprintf("s0-`db%d`.`t`", i), LockID: shopLock, Stage: "skip and wait for redirect", Since: since,
			Differences: []string{"column `v`: shard int, target text"}, Commands: []string{"one shard", forceUnlock},
		}
	}
	subtask := func(name string, sync *pb.SyncStatus) *pb.SubTaskStatus {
		return &pb.SubTaskStatus{Name: name, Stage: pb.Stage_Running, Unit: pb.UnitType_Sync, Status: &pb.SubTaskStatus_Sync{Sync: sync}}
	}
	skip, exec := &pb.UnlockDDLLockRequest{Op: pb.UnlockDDLLockOp_SkipLock}, &pb.UnlockDDLLockRequest{Op: pb.UnlockDDLLockOp_ExecLock}
	return script{
		"QueryStatus": &pb.QueryStatusListResponse{Result: true, Sources: []*pb.QueryStatusResponse{{
			Result: true, SourceStatus: &pb.SourceStatus{Source: "s0", Worker: "w0"},
			SubTaskStatus: []*pb.SubTaskStatus{
				subtask("all", &pb.SyncStatus{Synced: true, RecentRps: 1200}), subtask("shop", &pb.SyncStatus{HeldShards: held, SecondsBehindMaster: 75}),
			},
		}}},
		"ShowDDLLocks": &pb.ShowDDLLocksResponse{Result: true, Locks: []*pb.DDLLock{
			{ID: shopLock, Task: "shop", Mode: "optimistic", Held: held, Synced: []string{"a"}, Unsynced: make([]string, shards)}, {ID: shopLock},
		}},
		"ExplainDDLLock": &pb.LockReportResponse{Result: true, Text: "In words.\n", Locks: []*pb.LockView{{
			ID: shopLock, Task: "shop", ShardCount: int32(shards + 1), HeldCount: int32(shards), GroupCount: 2,
			Force: &pb.WayOut{Request: skip, Command: forceUnlock, Released: int32(shards)},
			Groups: []*pb.SchemaGroup{{
				ShardCount: int32(shards), Shards: []*pb.GroupShard{{Shard: held[0].Shard, Since: since}}, Stage: held[0].Stage,
				DDLs: []string{"ALTER TABLE t MODIFY v INT"}, WaitingFor: "s0-`z`.`t`",
				Differences: []*pb.SchemaDifference{{Subject: "column `v`", Shard: "int", Target: "text", Kind: "conflict"}},
				Ways: []*pb.WayOut{
					{Request: skip, Obstacle: "no"},
					{Request: exec, Command: "dmctl exec it", Released: 1, TargetDDLs: []string{"ALTER"}, Risks: []string{"text is lost"}},
				},
			}, {ShardCount: 1, Shards: []*pb.GroupShard{{Shard: "s0-`z`.`t`"}}}},
		}}},
		"VerifyTask": []*pb.VerifyTaskResponse{{Result: true, Progress: "table 1 of 2"}, {
			Done: true, Msg: "1 of 2 tables differ from their shards.",
			Tables: []*pb.TableVerdict{{Target: "`m`.`a`", Equal: true, Rows: 5}, {Target: "`m`.`订单`", Rows: 1000, Missing: 1, Differences: []string{"id 7 is missing"}}},
		}},
		"Resync": &pb.ResyncResponse{Result: true, Done: true, Msg: "Mended.", Tables: []*pb.TableResync{{Target: "a"}, {Target: "b", Inserted: 1}}},
	}
}

func TestTablesLeadWithWhatIsWrong(t *testing.T) {
	const hold = `HELD for 3h 00m: ´m´.´t´, in task shop
  2,560 shards held. column ´v´: shard int, target text
    dmctl shard-ddl-lock explain 'shop-´m´.´t´'
    dmctl shard-ddl-lock unlock 'shop-´m´.´t´' --force-remove

`
	master := startMaster(t, stuck(2560), nil)
	for line, want := range map[string]string{
		"query-status": hold + `TASK  STATE    SOURCES  LAG     ROWS/S  COPIED
shop  held     1        1m 15s  0       -
all   in sync  1        0s      1,200   -
`,
		"shard-ddl-lock": hold + `LOCK          MODE        SYNCED  UNSYNCED  WAIVERS  RUNNING
shop-´m´.´t´  optimistic  1       2560      0        -
`,
		"shard-ddl-lock explain": `Lock shop-´m´.´t´: 2560 of 2,561 shards held

WHAT DIFFERS  TARGET  SCHEMA
column ´v´    text    A: int  after the held DDL

Schema A, held for 3h 00m: s0-´db0´.´t´ and 2559 more
  ALTER TABLE t MODIFY v INT
  Waiting for s0-´z´.´t´.
  Skip is not possible: no
  Exec releases 1 shard and runs ALTER:
    dmctl exec it
    Risk: text is lost.

Schema B, not held: s0-´z´.´t´

All shards at once
  Skip releases 2,560 shards and leaves the target as it is:
    dmctl shard-ddl-lock unlock 'shop-´m´.´t´' --force-remove
`,
		"verify-task shop": `1 of 2 tables differ from their shards.
    dmctl resync shop --wait

TABLE       VERDICT  ROWS   MISSING  CHANGED  EXTRA
´m´.´订单´  differs  1,000  1        0        0
´m´.´a´     equal    5      0        0        0

´m´.´订单´: id 7 is missing
`,
		"resync shop": `Mended.

TABLE  INSERTED  UPDATED  DELETED  EXTRA, KEPT
b      1         0        0        0
a      0         0        0        0
`,
	} {
		table, piped := master.run(t, line+" --output table"), master.run(t, line)
		assert.Equal(t, strings.ReplaceAll(want, "´", "`"), table.stdout, line)
		assert.Equal(t, piped.exit, table.exit, line)
	}
}

func TestTablesShowRefusalsAndNoEscapes(t *testing.T) {
	refusal := dmerr.TaskMissing.New("no task \x1b[2J\u202e").Fix("List them.").Error()
	master := startMaster(t, script{
		"QueryStatus": &pb.QueryStatusListResponse{Msg: refusal}, "ShowDDLLocks": &pb.ShowDDLLocksResponse{Msg: refusal},
		"ExplainDDLLock": &pb.LockReportResponse{Msg: refusal}, "ListMember": &pb.ListMemberResponse{Result: true},
		"VerifyTask": []*pb.VerifyTaskResponse{{Done: true, Msg: refusal}}, "Resync": &pb.ResyncResponse{Done: true, Msg: refusal},
	}, nil)
	for _, line := range []string{"query-status", "shard-ddl-lock", "shard-ddl-lock explain", "verify-task", "resync"} {
		require.Equal(t, outcome{1, `Error: no task \x1b[2J\u202e` + "\nList them.\n", ""}, master.run(t, line+" x --output=table"), line)
	}
	require.Contains(t, master.run(t, "list-member --output=table").stderr, "--output table has no effect")
	require.Contains(t, master.run(t, "list-member --output=yaml").stderr, "it takes json or table")
}

// terminal is a real one, with all that has been written to it.
type terminal struct {
	*os.File
	mu    sync.Mutex
	shown strings.Builder
}

func openTerminal(t *testing.T, rows uint16) *terminal {
	t.Setenv("TERM", "xterm")
	t.Setenv("NO_COLOR", "")
	outer, inner, err := pty.Open()
	require.NoError(t, err)
	require.NoError(t, pty.Setsize(outer, &pty.Winsize{Rows: rows, Cols: 100}))
	term := &terminal{File: inner}
	t.Cleanup(func() { _, _ = inner.Close(), outer.Close() })
	go func() {
		for chunk := make([]byte, 4096); ; {
			n, err := outer.Read(chunk)
			if err != nil {
				return
			}
			term.mu.Lock()
			term.shown.WriteString(strings.ReplaceAll(string(chunk[:n]), "\r", ""))
			term.mu.Unlock()
		}
	}()
	return term
}

// await returns what is shown once a text is in it so many times.
func (term *terminal) await(t *testing.T, text string, times int) (shown string) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		term.mu.Lock()
		defer term.mu.Unlock()
		shown = term.shown.String()
		assert.GreaterOrEqual(t, strings.Count(shown, text), times, shown)
	}, time.Minute, 5*time.Millisecond)
	return shown
}

func (m *scriptedMaster) runOn(ctx context.Context, term *terminal, line string) int {
	return Run(ctx, append(strings.Fields(line), "--master-addr", m.addr), term.File, term.File, term.File)
}

func TestOnlyATerminalGetsTables(t *testing.T) {
	master := startMaster(t, stuck(2), nil)
	for _, line := range []string{"query-status", "query-status shop", "shard-ddl-lock", "verify-task shop", "resync shop"} {
		term, piped := openTerminal(t, 24), master.run(t, line)
		require.True(t, strings.HasPrefix(piped.stdout, "{\n"), piped)
		require.Equal(t, piped.exit, master.runOn(t.Context(), term, line))
		require.NotContains(t, term.await(t, "\x1b[1;3", 1), "{", line)
		master.runOn(t.Context(), term, line+" --output json")
		term.await(t, piped.stdout, 1)
	}
	require.Equal(t, "In words.\n", master.run(t, "shard-ddl-lock explain").stdout)
	require.Contains(t, master.run(t, "shard-ddl-lock explain --output json").stdout, `"heldCount": 2`)

	term := openTerminal(t, 24)
	t.Setenv("NO_COLOR", "1")
	master.runOn(t.Context(), term, "verify-task shop")
	require.Contains(t, term.await(t, "is missing", 1), "\x1b[Ktable 1 of 2\x1b[K1 of 2 tables differ", "the verdict replaces the progress")
}

func TestWatchRedrawsUntilInterrupted(t *testing.T) {
	master, away := startMaster(t, stuck(2), nil), startMaster(t, script{"QueryStatus": fmt.Errorf("no leader")}, nil)
	ctx, interrupt := context.WithCancel(t.Context())
	var watches sync.WaitGroup
	defer watches.Wait()
	defer interrupt()
	watch := func(m *scriptedMaster, line string, rows uint16) *terminal {
		term := openTerminal(t, rows)
		watches.Go(func() { assert.Zero(t, m.runOn(ctx, term, line+" --watch")) })
		return term
	}
	for text, term := range map[string]*terminal{
		"in sync": watch(master, "query-status", 24), "UNSYNCED": watch(master, "shard-ddl-lock", 24), "differs": watch(master, "verify-task shop", 24),
		"more than fits": watch(master, "shard-ddl-lock explain", 8), "no leader": watch(away, "query-status", 24),
	} {
		require.GreaterOrEqual(t, strings.Count(term.await(t, text, 2), "\x1b[H\x1b[J"), 2)
	}
	require.Equal(t, 1, master.run(t, "query-status --watch --rpc-timeout=soon").exit, "a mistake ends it")
}

func TestTablesShowRelayLogsAndExtraRows(t *testing.T) {
	full := &pb.RelayStatus{
		Stage: pb.Stage_Running, FirstBinlog: "b.1", RelayBinlog: "(b.2, 4)", Bytes: 2048,
		Result: &pb.ProcessResult{Errors: []*pb.ProcessError{{Message: "the disk is full", Workaround: "Make room."}}},
	}
	replies := stuck(1)
	status := replies["QueryStatus"].(*pb.QueryStatusListResponse)
	status.Sources[0].SourceStatus.RelayStatus = full
	status.Sources = append(status.Sources, &pb.QueryStatusResponse{Result: true, SourceStatus: &pb.SourceStatus{Source: "s0", Worker: "spare", RelayStatus: full}})
	replies["VerifyTask"] = []*pb.VerifyTaskResponse{{Done: true, Msg: "It differs.", Tables: []*pb.TableVerdict{{Target: "a", Extra: 1}}}}
	master := startMaster(t, replies, nil)

	shown := master.run(t, "query-status -s s0 --output table").stdout
	require.Regexp(t, `shop +held .*\nall +warning `, shown)
	require.Contains(t, shown, "WARNING: the relay log of source s0 on spare\n  the disk is full\n  Make room.")
	require.Regexp(t, `s0 +spare +Running +b.1 +\(b.2, 4\) +2.0 KiB`, shown)
	require.NotContains(t, shown, "resume-task")

	shown = master.run(t, "verify-task shop --output table").stdout
	require.Contains(t, shown, "dmctl resync shop --delete-extra --keep-retired --wait")
	require.Equal(t, 1, strings.Count(shown, "dmctl resync"))
}
