package scheduler

import (
	"context"
	"maps"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/pb"
)

// Revision is a change to the subtasks of a task that exists.
type Revision struct {
	Task string
	// Before holds, by source, the subtasks from which the change was worked out.
	Before map[string]*config.Subtask
	// Put holds the new and the changed subtasks, and Remove the sources that leave.
	Put    []*config.Subtask
	Remove []string
}

// CanRevise returns the reason, if any, for which the workers cannot follow a revision.
func (c *Cluster) CanRevise(r Revision) error {
	for _, subtask := range r.Put {
		if r.Before[subtask.SourceID] == nil {
			if err := c.CanStart([]*config.Subtask{subtask}); err != nil {
				return err
			}
		} else if w := c.WorkerOf(subtask.SourceID); w != nil && !w.Native {
			return dmerr.Unsupported.New("worker %q is a stock one, which cannot change a task in place", w.Name).
				Fix("Run `stop-task`, then `start-task` with the new file; the checkpoint is kept.")
		}
	}
	return nil
}

// ReviseTask stores all of a revision or nothing. It returns the stage that each source in it is
// to reach, which is zero for one that leaves. A new source is paused only if all others are.
func (s *Scheduler) ReviseTask(ctx context.Context, r Revision) (int64, map[string]pb.Stage, error) {
	wanted := map[string]pb.Stage{}
	revision, err := s.change(ctx, func(c *Cluster) ([]clientv3.Op, error) {
		if err := s.checkUnchanged(ctx, r); err != nil {
			return nil, err
		}
		var ops []clientv3.Op
		stages := c.Tasks[r.Task]
		for _, subtask := range r.Put {
			source := subtask.SourceID
			stage, exists := stages[source]
			if !exists {
				ops, stage = append(ops, clientv3.OpDelete(store.TaskArgsKey(source, r.Task))), pb.Stage_Paused
				if slices.Contains(slices.Collect(maps.Values(stages)), pb.Stage_Running) {
					stage = pb.Stage_Running
				}
			}
			puts, err := putSubtask(subtask, stage)
			if err != nil {
				return nil, err
			}
			ops, wanted[source] = slices.Concat(ops, puts, followValidator(r.Before[source], subtask)), stage
		}
		for _, source := range r.Remove {
			ops, wanted[source] = append(ops, deleteSubtask(source, r.Task)...), pb.Stage_InvalidStage
		}
		return ops, c.CanRevise(r)
	})
	return revision, wanted, err
}

func (s *Scheduler) checkUnchanged(ctx context.Context, r Revision) error {
	stored, err := store.Subtasks(ctx, s.store.Client, r.Task)
	if err != nil {
		return err
	}
	changed := slices.ContainsFunc(stored, func(now *config.Subtask) bool {
		before := r.Before[now.SourceID]
		return before == nil || len(before.ChangedKeys(now)) > 0
	})
	if changed || len(stored) != len(r.Before) {
		return dmerr.Overtaken.New("another command changed task %q while this one was being checked, so nothing is stored", r.Task).
			Fix("Look at `config task %s`, and repeat the command if it is still wanted.", r.Task)
	}
	return nil
}
