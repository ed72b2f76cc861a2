package scheduler

import (
	"context"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/pb"
)

// AddSources stores all the sources or none. If worker is named, it gets the one source.
func (s *Scheduler) AddSources(ctx context.Context, sources []*config.Source, worker string) (int64, error) {
	return s.change(ctx, func(c *Cluster) ([]clientv3.Op, error) {
		for _, source := range sources {
			if c.HasSource(source.SourceID) {
				return nil, dmerr.SourceExists.New("source %q exists already", source.SourceID).
					Fix("Give it another source-id, or remove the old one with `operate-source stop`.")
			}
		}
		ops, err := putSources(sources)
		for _, source := range sources {
			if source.EnableRelay {
				ops = append(ops, store.Stage{Expect: pb.Stage_Running, Source: source.SourceID}.PutRelay())
			}
		}
		if err != nil || worker == "" {
			return ops, err
		}
		if len(sources) != 1 {
			return nil, dmerr.BadRequest.New("a worker takes one source, and %d are given", len(sources)).Fix("Create them one by one.")
		}
		if w := c.Worker(worker); w == nil || !w.takes(sources[0].SourceID) {
			return nil, notFree(worker)
		}
		return append(ops, bind(store.Binding{Source: sources[0].SourceID, Worker: worker})...), nil
	})
}

// UpdateSources replaces the configuration of sources. It puts their subtasks' stages again, at which
// a worker reads the configuration anew. A stock worker does so only when it resumes a paused subtask.
func (s *Scheduler) UpdateSources(ctx context.Context, sources []*config.Source) (int64, error) {
	return s.change(ctx, func(c *Cluster) ([]clientv3.Op, error) {
		ops, err := putSources(sources)
		if err != nil {
			return nil, err
		}
		for _, source := range sources {
			id := source.SourceID
			if !c.HasSource(id) {
				return nil, store.NoSource(id)
			}
			worker := c.WorkerOf(id)
			for _, task := range c.TasksOn(id) {
				switch stage := c.Tasks[task][id]; {
				case worker == nil || worker.Native:
					ops = append(ops, store.Stage{Expect: stage, Source: id, Task: task}.Put())
				case stage == pb.Stage_Running:
					return nil, dmerr.BadRequest.New("task %q is running on source %q, whose worker %q is a stock one", task, id, worker.Name).
						Fix("Pause the source's tasks with `pause-task -s %s`, update the source, then resume them.", id)
				}
			}
		}
		return ops, nil
	})
}

func putSources(sources []*config.Source) ([]clientv3.Op, error) {
	var ops []clientv3.Op
	seen := map[string]bool{}
	for _, source := range sources {
		if seen[source.SourceID] {
			return nil, dmerr.BadRequest.New("source %q is given twice", source.SourceID).Fix("Give each source file its own source-id.")
		}
		seen[source.SourceID] = true
		text, err := source.TOML()
		if err != nil {
			return nil, err
		}
		ops = append(ops, clientv3.OpPut(store.SourceKey(source.SourceID), text))
	}
	return ops, nil
}

// RemoveSources deletes sources that no task reads, and frees their workers.
func (s *Scheduler) RemoveSources(ctx context.Context, ids []string) (int64, error) {
	return s.change(ctx, func(c *Cluster) ([]clientv3.Op, error) {
		var ops []clientv3.Op
		for _, id := range ids {
			if !c.HasSource(id) {
				return nil, store.NoSource(id)
			}
			if tasks := c.TasksOn(id); len(tasks) > 0 {
				return nil, dmerr.BadRequest.New("tasks %q read source %q", tasks, id).Fix("Stop them first with `stop-task -s %s`.", id)
			}
			ops = append(ops, clientv3.OpDelete(store.SourceKey(id)), clientv3.OpDelete(store.RelayStageKey(id)))
		}
		for _, w := range c.Workers {
			if slices.Contains(ids, w.Source) {
				ops = append(ops, clientv3.OpDelete(store.BoundKey(w.Name)))
			}
			if slices.Contains(ids, w.lastSource) {
				ops = append(ops, clientv3.OpDelete(store.LastBoundKey(w.Name)))
			}
			// A stock worker that is left relaying a source without a configuration cannot start.
			if slices.Contains(ids, w.Relay) {
				ops = append(ops, clientv3.OpDelete(store.RelayWorkerKey(w.Name)))
			}
		}
		return ops, nil
	})
}

// TransferSource gives a source to a free worker. Its subtasks go on there from their checkpoints.
func (s *Scheduler) TransferSource(ctx context.Context, source, worker string) (int64, error) {
	return s.change(ctx, func(c *Cluster) ([]clientv3.Op, error) {
		from, to := c.WorkerOf(source), c.Worker(worker)
		switch {
		case !c.HasSource(source):
			return nil, store.NoSource(source)
		case to != nil && to == from:
			return nil, nil
		case to == nil || !to.takes(source):
			return nil, notFree(worker)
		}
		for _, task := range c.TasksOn(source) {
			// Between two of ours, the newcomer fences its predecessor off the target.
			if from != nil && (!from.Native || !to.Native) && c.Tasks[task][source] == pb.Stage_Running {
				return nil, dmerr.BadRequest.New("task %q is running on source %q, and with a stock worker on either side both could write at once", task, source).
					Fix("Pause the source's tasks with `pause-task -s %s`, transfer it, then resume them.", source)
			}
		}
		ops := bind(store.Binding{Source: source, Worker: worker})
		for _, w := range c.Workers {
			if w.Source == source {
				ops = append(ops, clientv3.OpDelete(store.BoundKey(w.Name)))
			}
		}
		return ops, nil
	})
}

func notFree(worker string) error {
	return dmerr.BadRequest.New("there is no free worker %q", worker).Fix("Choose one that `list-member --worker` shows as free.")
}
