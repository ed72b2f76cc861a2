package control

import (
	"context"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/pb"
)

const (
	// errorGrace is how long an error may linger in a status after a resume before it counts as new.
	errorGrace = time.Second
	// removed is the stage that the scheduler has for a subtask that it does not have.
	removed = pb.Stage_InvalidStage
)

// wantedStage says who asks for a stage, and what shows it to be reached.
type wantedStage struct {
	command string
	judge   func(*pb.QueryStatusResponse, time.Duration) (bool, error)
}

func stageOf(stage pb.Stage) wantedStage {
	switch stage {
	case pb.Stage_Running:
		return wantedStage{"`resume-task` or `start-task`", isRunning}
	case removed:
		return wantedStage{"`stop-task`", hasStopped}
	default:
		return wantedStage{"`pause-task`", hasPaused}
	}
}

// PauseTask pauses a task, which keeps its place.
func (s *Service) PauseTask(ctx context.Context, selection Selection) ([]SourceResult, error) {
	return s.setStage(ctx, selection, pb.Stage_Paused)
}

// ResumeTask resumes a task, and has it try its blocked shards again.
func (s *Service) ResumeTask(ctx context.Context, selection Selection) ([]SourceResult, error) {
	results, err := s.setStage(ctx, selection, pb.Stage_Running)
	for i := range results {
		// A worker shows the task as running for a moment before it refuses.
		if refusal := s.requireEnabled(ctx, results[i].Source); dmerr.BadConfig.Has(refusal) {
			results[i].Text, results[i].Err = "", refusal
		}
	}
	return results, err
}

// StopTask removes a task from the cluster. Its checkpoints and rulings stay.
func (s *Service) StopTask(ctx context.Context, selection Selection) ([]SourceResult, error) {
	return s.setStage(ctx, selection, removed)
}

func (s *Service) setStage(ctx context.Context, selection Selection, stage pb.Stage) ([]SourceResult, error) {
	_, sources, err := s.selectTask(ctx, selection)
	if err != nil {
		return nil, err
	}
	var revision int64
	if stage == removed {
		revision, err = s.scheduler.StopTask(ctx, selection.Task, sources)
	} else {
		revision, err = s.scheduler.SetStage(ctx, selection.Task, sources, stage)
	}
	if err != nil {
		return nil, err
	}
	s.logger.Info("task changed", zap.String("by", stageOf(stage).command), zap.String("task", selection.Task), zap.Strings("sources", sources))
	return s.awaitStage(ctx, revision, Selection{selection.Task, sources}, stage)
}

func (s *Service) requireEnabled(ctx context.Context, sources ...string) error {
	for _, id := range sources {
		source, err := store.Source(ctx, s.etcd, id)
		if err != nil {
			return err
		}
		if err := source.CheckEnabled(); err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) awaitStage(ctx context.Context, revision int64, selection Selection, stage pb.Stage) ([]SourceResult, error) {
	wanted := map[string]pb.Stage{}
	for _, source := range selection.Sources {
		wanted[source] = stage
	}
	return s.awaitStages(ctx, revision, selection.Task, wanted)
}

// awaitStages waits for a task to reach, on each of some sources, the stage that is wanted there.
func (s *Service) awaitStages(ctx context.Context, revision int64, task string, wanted map[string]pb.Stage) ([]SourceResult, error) {
	return s.await(ctx, change{
		revision: revision, task: task, sources: slices.Sorted(maps.Keys(wanted)),
		judge: func(source string, status *pb.QueryStatusResponse, waited time.Duration) (bool, error) {
			return stageOf(wanted[source]).judge(status, waited)
		},
		overtaken: func(cluster *scheduler.Cluster, source string) error {
			now := cluster.Tasks[task][source]
			if now == wanted[source] {
				return nil
			}
			return dmerr.Overtaken.New("this command was overtaken on source %q by a later %s", source, stageOf(now).command).
				Fix("See where task %q stands with `query-status`, and repeat the command if it is still wanted.", task)
		},
	})
}

func isRunning(status *pb.QueryStatusResponse, waited time.Duration) (bool, error) {
	if stage := running(status).GetStage(); stage == pb.Stage_Running || stage == pb.Stage_Finished {
		return true, nil
	}
	if err := failureIn(status); err != nil {
		return waited > errorGrace, err
	}
	return false, notYet(status)
}

func hasPaused(status *pb.QueryStatusResponse, _ time.Duration) (bool, error) {
	switch running(status).GetStage() {
	case pb.Stage_Paused, pb.Stage_Stopped, pb.Stage_Finished:
		return true, nil
	default:
		return false, notYet(status)
	}
}

func hasStopped(status *pb.QueryStatusResponse, _ time.Duration) (bool, error) {
	if status.Result && running(status) == nil {
		return true, nil
	}
	return false, notYet(status)
}
