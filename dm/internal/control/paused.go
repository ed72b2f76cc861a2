package control

import (
	"context"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/check/precheck"
	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/pb"
)

// This file holds a task's life as stock's HTTP API has it: created at rest, run, and deleted with its progress.

// CreateTask checks a task, and stores it as paused.
func (s *Service) CreateTask(ctx context.Context, task *config.Task) (created Started, err error) {
	file, err := task.File()
	if err != nil {
		return created, err
	}
	d, err := s.draft(ctx, file, nil, "")
	if err != nil {
		return created, err
	}
	if err := s.admissible(ctx, d, false); err != nil {
		return created, err
	}
	if created.Report, err = d.check(ctx, precheck.Options{}); err != nil {
		return created, err
	}
	target, err := s.openTarget(ctx, d.subtasks[0], d.subtasks[0].To)
	if err != nil {
		return created, err
	}
	defer func() { _ = target.Close() }()
	for _, subtask := range d.subtasks {
		completeSession(subtask, target)
		if err := completeMeta(ctx, subtask, d.sources[subtask.SourceID]); err != nil {
			return created, err
		}
	}
	if err := s.checkProgressKept(ctx, d, target, false); err != nil {
		return created, err
	}
	s.starting.Lock()
	revision, err := s.scheduler.AddPaused(ctx, d.subtasks, (*scheduler.Cluster).CanStart)
	s.starting.Unlock()
	if err != nil {
		return created, err
	}
	s.logger.Info("task created", zap.String("task", d.name))
	created.Notices = d.notices
	created.Sources, err = s.awaitStage(ctx, revision, Selection{d.name, slices.Sorted(maps.Keys(d.sources))}, pb.Stage_Paused)
	return created, err
}

// RunRequest asks for a stored task to run.
type RunRequest struct {
	Selection
	StartTime string
	// RemoveMeta first forgets the checkpoints and rulings of the whole task, which has to be paused.
	RemoveMeta bool
}

// RunTask is ResumeTask with the options of start-task.
func (s *Service) RunTask(ctx context.Context, request RunRequest) ([]SourceResult, error) {
	cluster, selected, err := s.selectTask(ctx, request.Selection)
	if err != nil {
		return nil, err
	}
	subtasks, err := s.subtasksOf(ctx, request.Task)
	if err != nil {
		return nil, err
	}
	if err := checkStartTime(request.StartTime, subtasks[0].Mode); err != nil {
		return nil, err
	}
	if err := s.requireEnabled(ctx, selected...); err != nil {
		return nil, err
	}
	if request.RemoveMeta {
		if err := requirePaused(cluster, request.Task, "Stop it on every source first, or keep its progress."); err != nil {
			return nil, err
		}
		if err := s.forget(ctx, subtasks, true); err != nil {
			return nil, err
		}
	}
	if request.StartTime == "" {
		return s.ResumeTask(ctx, request.Selection)
	}
	revision, err := s.scheduler.ResumeAt(ctx, request.Task, selected, request.StartTime)
	if err != nil {
		return nil, err
	}
	s.record(ctx, request.Task, "an operator has moved the task to a time", request.StartTime)
	return s.awaitStage(ctx, revision, Selection{request.Task, selected}, pb.Stage_Running)
}

// DeleteTask removes a paused task with its checkpoints and rulings. With force the task may be
// running, and is removed even if the target keeps the checkpoints, which a notice then says.
func (s *Service) DeleteTask(ctx context.Context, task string, force bool) (notices []string, err error) {
	cluster, _, err := s.selectTask(ctx, Selection{Task: task})
	if err != nil {
		return nil, err
	}
	if err := requirePaused(cluster, task, "Stop it first, or delete it with force."); err != nil && !force {
		return nil, err
	}
	subtasks, err := s.subtasksOf(ctx, task)
	if err != nil {
		return nil, err
	}
	if err = s.forget(ctx, subtasks, false); !force || !dmerr.Target.Has(err) {
		return nil, err
	}
	notices = []string{"the task's checkpoints and rulings are kept: " + dmerr.From(err).Message}
	_, err = s.StopTask(ctx, Selection{Task: task})
	return notices, err
}

func requirePaused(cluster *scheduler.Cluster, task, remedy string) error {
	for _, source := range slices.Sorted(maps.Keys(cluster.Tasks[task])) {
		if cluster.Tasks[task][source] == pb.Stage_Running {
			return dmerr.BadRequest.New("task %q is running on source %q", task, source).Fix("%s", remedy)
		}
	}
	return nil
}

// FirstFailure returns the error of the first source on which an action has failed, or nil.
func FirstFailure(results []SourceResult) error {
	for _, result := range results {
		if result.Err != nil {
			return result.Err
		}
	}
	return nil
}

// SourcesIn returns the IDs of some subtasks' sources.
func SourcesIn(subtasks []*config.Subtask) []string {
	ids := make([]string, len(subtasks))
	for i, subtask := range subtasks {
		ids[i] = subtask.SourceID
	}
	return ids
}
