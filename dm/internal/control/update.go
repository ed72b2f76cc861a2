package control

import (
	"context"
	"fmt"
	"maps"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/check/precheck"
	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pb"
)

// UpdateRequest asks for a task to be brought in line with a file.
type UpdateRequest struct {
	// File is the task file's text.
	File string
	// Sources limits the update to those sources. Without any, one that the file lacks is removed.
	Sources []string
	DryRun  bool
}

// Updated is the result of update-task.
type Updated struct {
	Started
	Changes []*pb.TaskChange
}

// UpdateTask changes a task that exists. A subtask that changes goes on from its checkpoint at the
// stage that it had, and the others are not touched.
func (s *Service) UpdateTask(ctx context.Context, request UpdateRequest) (updated Updated, err error) {
	d, err := s.draft(ctx, request.File, request.Sources, "")
	if err != nil {
		return updated, err
	}
	stored, err := s.subtasksOf(ctx, d.name)
	if err != nil {
		return updated, err
	}
	revision, err := s.revise(ctx, d, stored, len(request.Sources) > 0)
	if err != nil {
		return updated, err
	}
	cluster, err := s.scheduler.Load(ctx)
	if err != nil {
		return updated, err
	}
	if err := cluster.CanRevise(revision); err != nil {
		return updated, err
	}
	// New connection settings must go in even while a source is away, so only new rules are checked.
	if slices.ContainsFunc(revision.Put, func(subtask *config.Subtask) bool { return !sameTables(revision.Before[subtask.SourceID], subtask) }) {
		if updated.Report, err = d.check(ctx, precheck.Options{}); err != nil {
			return updated, err
		}
	}
	if updated.Changes, err = describe(ctx, revision, d.sources); err != nil {
		return updated, err
	}
	if err := s.checkCopies(ctx, d, revision, updated.Changes); err != nil {
		return updated, err
	}
	if updated.Notices = d.notices; request.DryRun || len(revision.Put)+len(revision.Remove) == 0 {
		return updated, nil
	}
	at, wanted, err := s.scheduler.ReviseTask(ctx, revision)
	if err != nil {
		return updated, err
	}
	s.logger.Info("task updated", zap.String("task", d.name), zap.Strings("sources", slices.Sorted(maps.Keys(wanted))), zap.Strings("removed", revision.Remove))
	s.recordRemovals(ctx, d.name, updated.Changes)
	updated.Sources, err = s.awaitStages(ctx, at, d.name, wanted)
	return updated, err
}

// revise completes a draft as start-task would, and returns how it differs from what is stored.
func (s *Service) revise(ctx context.Context, d *draft, stored []*config.Subtask, partial bool) (scheduler.Revision, error) {
	revision := scheduler.Revision{Task: d.name, Before: map[string]*config.Subtask{}}
	for _, subtask := range stored {
		revision.Before[subtask.SourceID] = subtask
		if d.sources[subtask.SourceID] == nil && !partial {
			revision.Remove = append(revision.Remove, subtask.SourceID)
		}
	}
	if err := checkFixedKeys(stored[0], d.subtasks[0]); err != nil {
		return revision, err
	}
	for _, subtask := range d.subtasks {
		if subtask.To.Password == config.Mask { // as `config task` prints it
			subtask.To.Password = stored[0].To.Password
		}
	}
	target, err := s.openTarget(ctx, stored[0], d.subtasks[0].To)
	if err != nil {
		return revision, err
	}
	defer func() { _ = target.Close() }()
	for _, subtask := range d.subtasks {
		completeSession(subtask, target)
		before := revision.Before[subtask.SourceID]
		if before == nil {
			if err := completeMeta(ctx, subtask, d.sources[subtask.SourceID]); err != nil {
				return revision, err
			}
			revision.Put = append(revision.Put, subtask)
			continue
		}
		if subtask.Meta != nil && (before.Meta == nil || *subtask.Meta != *before.Meta) {
			d.notices = append(d.notices, fmt.Sprintf("meta has no effect on source %q, which goes on from its checkpoint", subtask.SourceID))
		}
		subtask.Meta = before.Meta
		if keepValidator(before, subtask) {
			d.notices = append(d.notices, fmt.Sprintf("the file names no validator for source %q, which keeps the one that it has; `validation stop` stops it", subtask.SourceID))
		}
		changed := before.ChangedKeys(subtask)
		if partial && len(d.subtasks) < len(stored) && slices.Contains(changed, config.TargetKey) {
			return revision, dmerr.BadRequest.New("%s changes, which all sources of the task share", config.TargetKey).Fix("Leave -s out.")
		}
		if len(changed) > 0 {
			revision.Put = append(revision.Put, subtask)
		}
	}
	return revision, nil
}

// checkCopies says so if a change adds tables whose old rows will not come by themselves.
func (s *Service) checkCopies(ctx context.Context, d *draft, revision scheduler.Revision, changes []*pb.TaskChange) error {
	mode, told := d.subtasks[0].Mode, map[string]bool{}
	for _, change := range changes {
		known := revision.Before[change.Source] != nil
		if change.Kind != pb.TaskChange_AddTable && change.Kind != pb.TaskChange_RerouteTable || told[change.Source] {
			continue
		}
		if told[change.Source] = true; mode == config.ModeFull && known {
			return dmerr.Unsupported.New("task-mode full would not copy %s on source %q to %s", change.Table, change.Source, change.Target).
				Fix("Run `stop-task`, and `start-task` with this file and task-mode all: that copies what differs.")
		}
		args, err := store.Read(ctx, s.etcd, clientv3.OpGet(store.TaskArgsKey(change.Source, d.name)))
		if err != nil {
			return err
		}
		if mode == config.ModeIncremental || len(args[0]) > 0 {
			d.notices = append(d.notices, fmt.Sprintf("The task follows only the binlog of source %q. `dmctl resync` copies the old rows of the tables that are added.", change.Source))
		}
	}
	return nil
}

// checkFixedKeys refuses a change that running subtasks cannot make one by one.
func checkFixedKeys(before, after *config.Subtask) error {
	const restart = "Run `stop-task`, then `start-task` with this file; the checkpoint is kept."
	for _, key := range []struct{ name, before, after, remedy string }{
		{"meta-schema", before.MetaSchema, after.MetaSchema, "Keep it: the task's checkpoints are there."},
		{"task-mode", string(before.Mode), string(after.Mode), restart},
		{"shard-mode", string(before.ShardMode), string(after.ShardMode), restart},
	} {
		if key.before != key.after {
			return dmerr.BadRequest.New("%s cannot change from %q to %q on a task that exists", key.name, key.before, key.after).Fix("%s", key.remedy)
		}
	}
	return nil
}

// openTarget connects with a task's new settings. At a new address, it has to find the task's progress.
func (s *Service) openTarget(ctx context.Context, before *config.Subtask, to config.DB) (*dbconn.TargetDB, error) {
	ctx, cancel := context.WithTimeout(ctx, s.patience())
	defer cancel()
	target, err := dbconn.Target(ctx, to)
	if err != nil || to.Addr() == before.To.Addr() {
		return target, dbconn.Explain(dmerr.Target, to, err)
	}
	for _, suffix := range metaTables {
		_, found, err := dbconn.ShowCreate(ctx, target, schema.Name{Schema: before.MetaSchema, Table: before.Name + suffix})
		if found {
			return target, nil
		}
		if err != nil {
			_ = target.Close()
			return nil, dbconn.Explain(dmerr.Target, to, err)
		}
	}
	_ = target.Close()
	return nil, dmerr.BadRequest.New("the database at %s has no checkpoint of task %q, so it is not the task's target", to.Addr(), before.Name).
		Fix("Give an address of the same target. To fill another database, start a task of another name.")
}
