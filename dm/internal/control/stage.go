package control

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/pb"
)

const (
	// errorGrace is how long an error may linger in a status after a resume before it counts as new.
	errorGrace = time.Second
	// removed is the stage that the scheduler has for a subtask that it does not have.
	removed = pb.Stage_InvalidStage
)

// stages holds, for each stage that a subtask can be asked for, who asks and what shows it to be reached.
var stages = map[pb.Stage]struct {
	command string
	judge   func(*pb.QueryStatusResponse, time.Duration) (bool, error)
}{
	pb.Stage_Running: {"`resume-task` or `start-task`", isRunning},
	pb.Stage_Paused:  {"`pause-task`", hasPaused},
	removed:          {"`stop-task`", hasStopped},
}

// PauseTask pauses a task, which keeps its place.
func (s *Service) PauseTask(ctx context.Context, selection Selection) ([]SourceResult, error) {
	return s.setStage(ctx, selection, pb.Stage_Paused)
}

// ResumeTask resumes a task, and has it try its blocked shards again.
func (s *Service) ResumeTask(ctx context.Context, selection Selection) ([]SourceResult, error) {
	return s.setStage(ctx, selection, pb.Stage_Running)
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
	s.logger.Info("task changed", zap.String("by", stages[stage].command), zap.String("task", selection.Task), zap.Strings("sources", sources))
	return s.awaitStage(ctx, revision, Selection{selection.Task, sources}, stage)
}

func (s *Service) awaitStage(ctx context.Context, revision int64, selection Selection, stage pb.Stage) ([]SourceResult, error) {
	task := selection.Task
	return s.await(ctx, change{
		revision: revision, task: task, sources: selection.Sources, judge: stages[stage].judge,
		overtaken: func(cluster *scheduler.Cluster, source string) error {
			now := cluster.Tasks[task][source]
			if now == stage {
				return nil
			}
			return dmerr.Overtaken.New("this command was overtaken on source %q by a later %s", source, stages[now].command).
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
