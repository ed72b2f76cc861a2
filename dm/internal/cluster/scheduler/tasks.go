package scheduler

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/pb"
)

// CanStart returns the reason, if any, for which the subtasks cannot be added.
func (c *Cluster) CanStart(subtasks []*config.Subtask) error {
	for _, subtask := range subtasks {
		task, source := subtask.Name, subtask.SourceID
		if !c.HasSource(source) {
			return store.NoSource(source)
		}
		if _, exists := c.Tasks[task][source]; exists {
			return dmerr.TaskExists.New("task %q exists already on source %q", task, source).
				Fix("Change it with `update-task`, or continue it with `resume-task`.")
		}
		worker := c.WorkerOf(source)
		if worker == nil {
			return NoWorker(source)
		}
		if err := worker.Serves(subtask); err != nil {
			return err
		}
	}
	return nil
}

// Serves returns an error if this master cannot coordinate the subtask on the worker.
func (w *Worker) Serves(subtask *config.Subtask) error {
	if w.Native || subtask.ShardMode != config.ShardPessimistic {
		return nil
	}
	return dmerr.Unsupported.New("task %q has shard-mode pessimistic, which is not served on a stock worker, and %q is one", subtask.Name, w.Name).
		Fix("Replace that worker with this project's dm-worker, or use shard-mode optimistic.")
}

// StartTask stores all the subtasks of a task, or none, as running.
func (s *Scheduler) StartTask(ctx context.Context, subtasks []*config.Subtask, startTime string) (int64, error) {
	return s.change(ctx, func(c *Cluster) ([]clientv3.Op, error) {
		if err := c.CanStart(subtasks); err != nil {
			return nil, err
		}
		var ops []clientv3.Op
		for _, subtask := range subtasks {
			task, source := subtask.Name, subtask.SourceID
			puts, err := putSubtask(subtask, pb.Stage_Running)
			if err != nil {
				return nil, err
			}
			args := clientv3.OpDelete(store.TaskArgsKey(source, task))
			if startTime != "" {
				args = store.PutJSON(store.TaskArgsKey(source, task), store.TaskArgs{StartTime: startTime})
			}
			ops = append(append(ops, args), puts...)
			ops = append(ops, followValidator(nil, subtask)...)
		}
		return ops, nil
	})
}

func putSubtask(subtask *config.Subtask, stage pb.Stage) ([]clientv3.Op, error) {
	task, source := subtask.Name, subtask.SourceID
	text, err := subtask.TOML()
	return []clientv3.Op{clientv3.OpPut(store.SubtaskKey(source, task), text), store.Stage{Expect: stage, Source: source, Task: task}.Put()}, err
}

func deleteSubtask(source, task string) []clientv3.Op {
	return []clientv3.Op{
		clientv3.OpDelete(store.SubtaskKey(source, task)),
		clientv3.OpDelete(store.StageKey(source, task)),
		clientv3.OpDelete(store.TaskArgsKey(source, task)),
		clientv3.OpDelete(store.ValidatorStageKey(source, task)),
	}
}

// SetStage pauses or resumes a task on the sources.
func (s *Scheduler) SetStage(ctx context.Context, task string, sources []string, stage pb.Stage) (int64, error) {
	return s.onSubtasks(ctx, task, sources, func(source string) []clientv3.Op {
		return []clientv3.Op{store.Stage{Expect: stage, Source: source, Task: task}.Put()}
	})
}

// StopTask deletes a task from the sources.
func (s *Scheduler) StopTask(ctx context.Context, task string, sources []string) (int64, error) {
	return s.onSubtasks(ctx, task, sources, func(source string) []clientv3.Op { return deleteSubtask(source, task) })
}

func (s *Scheduler) onSubtasks(ctx context.Context, task string, named []string, each func(source string) []clientv3.Op) (int64, error) {
	return s.change(ctx, func(c *Cluster) ([]clientv3.Op, error) {
		sources, err := c.Select(task, named)
		var ops []clientv3.Op
		for _, source := range sources {
			ops = append(ops, each(source)...)
		}
		return ops, err
	})
}
