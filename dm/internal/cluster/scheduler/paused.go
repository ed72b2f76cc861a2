package scheduler

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/pb"
)

// AddPaused stores all the subtasks of a task, or none, as paused. admit says whether the cluster can take them.
func (s *Scheduler) AddPaused(ctx context.Context, subtasks []*config.Subtask, admit func(*Cluster, []*config.Subtask) error) (int64, error) {
	return s.change(ctx, func(c *Cluster) ([]clientv3.Op, error) {
		if err := admit(c, subtasks); err != nil {
			return nil, err
		}
		var ops []clientv3.Op
		for _, subtask := range subtasks {
			puts, err := putSubtask(subtask, pb.Stage_Paused)
			if err != nil {
				return nil, err
			}
			ops = append(append(ops, clientv3.OpDelete(store.TaskArgsKey(subtask.SourceID, subtask.Name))), puts...)
		}
		return ops, nil
	})
}

// ResumeAt resumes a task on the sources, from a time in their binlogs.
func (s *Scheduler) ResumeAt(ctx context.Context, task string, sources []string, startTime string) (int64, error) {
	return s.onSubtasks(ctx, task, sources, func(source string) []clientv3.Op {
		return []clientv3.Op{
			store.PutJSON(store.TaskArgsKey(source, task), store.TaskArgs{StartTime: startTime}),
			store.Stage{Expect: pb.Stage_Running, Source: source, Task: task}.Put(),
		}
	})
}
