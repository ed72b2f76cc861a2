package httpapi

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/internal/front/httpapi/spec"
	"github.com/shardmerge/dm/dm/pb"
)

func sourceStatusJSON(status *control.SourceStatus) spec.SourceStatus {
	source := status.Source
	shown := spec.SourceStatus{SourceName: source.Source, WorkerName: source.Worker, ErrorMsg: errorText(status.Err, source.Result, source.RelayStatus.GetResult())}
	if relay := source.RelayStatus; relay != nil {
		shown.RelayStatus = &spec.RelayStatus{
			Stage: relay.Stage.String(), MasterBinlog: relay.MasterBinlog, MasterBinlogGTID: relay.MasterBinlogGtid,
			RelayBinlogGTID: relay.RelayBinlogGtid, RelayCatchUpMaster: relay.RelayCatchUpMaster, RelayDir: relay.RelaySubDir,
		}
	}
	return shown
}

// errorText gives the errors one to a line, or nil if there are none.
func errorText(err error, results ...*pb.ProcessResult) *string {
	var lines []string
	if err != nil {
		lines = append(lines, errorOf(err).Error())
	}
	for _, result := range results {
		for _, failure := range result.GetErrors() {
			e := dmerr.Kind{Code: failure.ErrCode, Class: failure.ErrClass, Scope: failure.ErrScope, Level: failure.ErrLevel}.New("%s", failure.Message)
			if e.Remedy = failure.Workaround; failure.RawCause != "" {
				e.Cause = errors.New(failure.RawCause)
			}
			lines = append(lines, e.Error())
		}
	}
	return optional(strings.Join(lines, "\n"))
}

// taskStatusJSON picks a task's entries out of the statuses of some sources.
func taskStatusJSON(task control.Task, statuses []*control.SourceStatus) []spec.SubtaskStatus {
	shown := []spec.SubtaskStatus{}
	for _, source := range statuses {
		wanted, reads := task.Stages[source.Source.Source]
		// A source's further entries are those of workers that only keep its relay log.
		if !reads || slices.ContainsFunc(shown, func(s spec.SubtaskStatus) bool { return s.SourceName == source.Source.Source }) {
			continue
		}
		subtask := &pb.SubTaskStatus{Name: task.Name}
		if i := slices.IndexFunc(source.Subtasks, func(s *pb.SubTaskStatus) bool { return s.Name == task.Name }); i >= 0 {
			subtask = source.Subtasks[i]
		}
		status := subtaskJSON(subtask)
		status.SourceName, status.WorkerName = source.Source.Source, source.Source.Worker
		status.ErrorMsg = errorText(cmp.Or(source.Err, source.Unserved), subtask.Result)
		// This API's word for a pause that was asked for.
		if subtask.Stage == pb.Stage_Paused && wanted != pb.Stage_Running {
			status.Stage = pb.Stage_Stopped.String()
		}
		shown = append(shown, status)
	}
	return shown
}

func subtaskJSON(s *pb.SubTaskStatus) spec.SubtaskStatus {
	sync := s.GetSync()
	shown := spec.SubtaskStatus{
		Name: s.Name, UnresolvedDDLLockID: s.UnresolvedDDLLockID, Retrying: optional(s.Retrying), Warnings: list(sync.GetWarnings()),
		HeldShards: each(sync.GetHeldShards(), func(h *pb.HeldShard) spec.HeldShard {
			return spec.HeldShard{
				Shard: h.Shard, LockID: h.LockID, Stage: h.Stage, Since: h.Since, Position: h.Position, Ddls: list(h.DDLs), Reason: h.Reason, Commands: list(h.Commands),
			}
		}),
		DivergedTables: each(sync.GetDivergedTables(), func(t *pb.DivergedTable) spec.DivergedTable {
			return spec.DivergedTable{Schema: t.Database, Table: t.Table, Target: t.Target, Since: t.Since, Reason: t.Reason, Commands: list(t.Commands)}
		}),
		Copies: each(s.Copies, func(c *pb.TableCopy) spec.TableCopy {
			return spec.TableCopy{Target: c.Target, Reason: c.Reason, State: c.State, Rows: c.Rows, EstimatedRows: c.EstimatedRows, Eta: c.Eta, Error: c.Error}
		}),
	}
	if s.Stage != pb.Stage_InvalidStage {
		shown.Stage, shown.Unit = s.Stage.String(), s.Unit.String()
	}
	if dump := s.GetDump(); dump != nil {
		shown.DumpStatus = &spec.DumpStatus{
			TotalTables: dump.TotalTables, CompletedTables: dump.CompletedTables,
			FinishedBytes: dump.FinishedBytes, FinishedRows: dump.FinishedRows, EstimateTotalRows: dump.EstimateTotalRows,
		}
	}
	if load := s.GetLoad(); load != nil {
		shown.LoadStatus = &spec.LoadStatus{
			FinishedBytes: load.FinishedBytes, TotalBytes: load.TotalBytes, Progress: load.Progress, MetaBinlog: load.MetaBinlog, MetaBinlogGTID: load.MetaBinlogGTID,
		}
	}
	if sync != nil {
		shown.SyncStatus = &spec.SyncStatus{
			Synced: sync.Synced, SecondsBehindMaster: sync.SecondsBehindMaster, BinlogType: sync.BinlogType, BlockingDdls: list(sync.BlockingDDLs),
			TotalEvents: sync.TotalEvents, TotalTps: sync.TotalTps, RecentTps: sync.RecentTps,
			MasterBinlog: sync.MasterBinlog, MasterBinlogGTID: sync.MasterBinlogGtid, SyncerBinlog: sync.SyncerBinlog, SyncerBinlogGTID: sync.SyncerBinlogGtid,
			UnresolvedGroups: each(sync.UnresolvedGroups, func(g *pb.ShardingGroup) spec.ShardingGroup {
				return spec.ShardingGroup{Target: g.Target, DDLList: list(g.DDLs), FirstLocation: g.FirstLocation, Synced: list(g.Synced), Unsynced: list(g.Unsynced)}
			}),
		}
	}
	return shown
}
