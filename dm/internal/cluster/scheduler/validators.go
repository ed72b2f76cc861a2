package scheduler

import (
	"cmp"
	"context"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/pb"
)

// ValidationRequest starts the validators of a task, or of all tasks if none is named.
type ValidationRequest struct {
	Task    string
	Sources []string
	// Mode and StartTime, where set, replace those that a validator has. A new one's mode is full.
	Mode, StartTime string
}

// StartValidators starts validators, and returns their subtasks.
func (s *Scheduler) StartValidators(ctx context.Context, r ValidationRequest) (int64, []*config.Subtask, error) {
	return s.changeValidators(ctx, r.Task, r.Sources, func(subtask *config.Subtask) ([]clientv3.Op, error) {
		if subtask.Mode == config.ModeFull {
			return nil, dmerr.BadRequest.New("task %q has task-mode full, and a validator follows the binlog", subtask.Name).Fix("Compare its rows with `verify-task`.")
		}
		validator := &subtask.Validator
		if !validator.On() {
			validator.Mode = config.ValidateFull
		}
		validator.Mode, validator.StartTime = cmp.Or(r.Mode, validator.Mode), cmp.Or(r.StartTime, validator.StartTime)
		text, err := subtask.TOML()
		return []clientv3.Op{clientv3.OpPut(store.SubtaskKey(subtask.SourceID, subtask.Name), text), validatorStage(subtask, pb.Stage_Running)}, err
	})
}

// StopValidators stops validators, which keep their places and their errors, and returns their subtasks.
func (s *Scheduler) StopValidators(ctx context.Context, task string, sources []string) (int64, []*config.Subtask, error) {
	return s.changeValidators(ctx, task, sources, func(subtask *config.Subtask) ([]clientv3.Op, error) {
		if !subtask.Validator.On() {
			return nil, NoValidator(subtask.Name)
		}
		return []clientv3.Op{validatorStage(subtask, pb.Stage_Stopped)}, nil
	})
}

// changeValidators passes over the subtasks that edit refuses, unless it refuses them all.
func (s *Scheduler) changeValidators(ctx context.Context, task string, named []string,
	edit func(*config.Subtask) ([]clientv3.Op, error),
) (revision int64, changed []*config.Subtask, err error) {
	revision, err = s.change(ctx, func(c *Cluster) (all []clientv3.Op, err error) {
		sources, err := c.Select(task, named)
		if err != nil {
			return nil, err
		}
		subtasks, err := store.Subtasks(ctx, s.store.Client, task)
		if err != nil {
			return nil, err
		}
		var refusal error = dmerr.TaskMissing.New("there is no task to validate").Fix("Start one with `start-task`.")
		for _, subtask := range subtasks {
			if !slices.Contains(sources, subtask.SourceID) {
				continue
			}
			if ops, err := edit(subtask); err != nil {
				refusal = err
			} else {
				all, changed = append(all, ops...), append(changed, subtask)
			}
		}
		if len(changed) == 0 {
			return nil, refusal
		}
		return all, nil
	})
	return revision, changed, err
}

func validatorStage(subtask *config.Subtask, stage pb.Stage) clientv3.Op {
	return store.Stage{Expect: stage, Source: subtask.SourceID, Task: subtask.Name}.PutValidator()
}

// followValidator starts or removes the validator of a subtask whose file has changed. before is nil for a new one.
func followValidator(before, after *config.Subtask) []clientv3.Op {
	switch {
	case !after.Validator.On() || after.Mode == config.ModeFull:
		return []clientv3.Op{clientv3.OpDelete(store.ValidatorStageKey(after.SourceID, after.Name))}
	case before == nil || !before.Validator.On():
		return []clientv3.Op{validatorStage(after, pb.Stage_Running)}
	}
	return nil
}

// NoValidator is the refusal for a task that has no validator.
func NoValidator(task string) error {
	return dmerr.BadRequest.New("task %q has no validator", task).Fix("Start one with `validation start %s`.", task)
}
