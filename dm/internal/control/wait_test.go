package control

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/pb"
)

func TestWhatIsMissing(t *testing.T) {
	head := binlog.NewLocation(0, "b.999999", 500, "")
	at := func(file string, offset uint64) *pb.BinlogPosition {
		return &pb.BinlogPosition{File: file, Offset: offset}
	}
	for name, c := range map[string]struct {
		change func(*pb.SubTaskStatus, *pb.SyncStatus)
		want   string
	}{
		"at the goal, with more written since": {func(*pb.SubTaskStatus, *pb.SyncStatus) {}, ""},
		"in a file with a longer number":       {func(_ *pb.SubTaskStatus, s *pb.SyncStatus) { s.SyncerPosition = at("b.1000000", 4) }, ""},
		"paused by the operator afterwards":    {func(s *pb.SubTaskStatus, _ *pb.SyncStatus) { s.Stage = pb.Stage_Paused }, ""},
		"resynced earlier":                     {func(s *pb.SubTaskStatus, _ *pb.SyncStatus) { s.Copies = []*pb.TableCopy{{State: "finished"}} }, ""},
		"short, but synced as stock says it":   {func(_ *pb.SubTaskStatus, s *pb.SyncStatus) { s.SyncerPosition.Offset, s.Synced = 4, true }, ""},

		"short":              {func(_ *pb.SubTaskStatus, s *pb.SyncStatus) { s.SyncerPosition.Offset-- }, "short of (b.999999, 500)"},
		"a reset binlog":     {func(_ *pb.SubTaskStatus, s *pb.SyncStatus) { s.MasterPosition = at("b.1", 4) }, "not in the source's present binlog"},
		"an unseen source":   {func(_ *pb.SubTaskStatus, s *pb.SyncStatus) { s.MasterPosition = nil }, "cannot read the end"},
		"no details":         {func(s *pb.SubTaskStatus, _ *pb.SyncStatus) { s.Status = nil }, "has not said"},
		"a stock copy":       {func(s *pb.SubTaskStatus, _ *pb.SyncStatus) { s.Unit = pb.UnitType_Load }, "copy is not finished"},
		"retrying":           {func(s *pb.SubTaskStatus, _ *pb.SyncStatus) { s.Retrying = "down" }, "retrying: down"},
		"held past the goal": {func(_ *pb.SubTaskStatus, s *pb.SyncStatus) { s.HeldShards = []*pb.HeldShard{{Shard: "x"}} }, "shard x is held"},
		"being resynced": {func(s *pb.SubTaskStatus, _ *pb.SyncStatus) {
			s.Copies = []*pb.TableCopy{{Target: "x", State: "finished"}, {Target: "y", State: "copying"}}
		}, "the copy into y is not finished"},
		"diverged": {func(_ *pb.SubTaskStatus, s *pb.SyncStatus) {
			s.DivergedTables = []*pb.DivergedTable{{Database: "d", Table: "t"}}
		}, "`d`.`t` is diverged"},
		"failed": {func(s *pb.SubTaskStatus, _ *pb.SyncStatus) {
			s.Result = &pb.ProcessResult{Errors: []*pb.ProcessError{{Message: "purged"}}}
		}, "error: purged"},
	} {
		sync := &pb.SyncStatus{SyncerPosition: at("b.999999", 500), MasterPosition: at("b.1000000", 900)}
		status := &pb.SubTaskStatus{Stage: pb.Stage_Running, Unit: pb.UnitType_Sync, Status: &pb.SubTaskStatus_Sync{Sync: sync}}
		c.change(status, sync)
		got := strings.Join(missing(status, head), "; ")
		require.Contains(t, got, c.want, name)
		require.Equal(t, c.want == "", got == "", "%s: %s", name, got)
	}
}
