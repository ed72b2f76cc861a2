package control

import (
	"cmp"
	"context"
	"errors"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// metaTables end the names of the tables in which workers, ours and stock's, keep a task's progress.
var metaTables = []string{
	"_syncer_marks", "_syncer_checkpoint", "_syncer_state", "_ddl_journal", "_loader_checkpoint", "_onlineddl",
	"_lightning_checkpoint_list", "_syncer_sharding_meta", "_validation_state", "_validation_error", checkpoint.RetiredSuffix,
}

// RemoveTask stops a task, and removes all that it has left in the meta schema and in etcd. For a
// task that is stopped already, file has to say where the target is.
func (s *Service) RemoveTask(ctx context.Context, task, file string) error {
	subtasks, err := s.subtasksOf(ctx, task)
	switch {
	case err == nil:
		return s.forget(ctx, subtasks, false)
	case !dmerr.TaskMissing.Has(err):
		return err
	case file == "":
		return dmerr.TaskMissing.New("there is no task %q", task).Fix("To remove what a stopped task has left, name its file.")
	}
	d, err := s.draft(ctx, file, nil, "")
	if err != nil {
		return err
	}
	target, err := s.openTarget(ctx, d.subtasks[0], d.subtasks[0].To)
	if err != nil {
		return err
	}
	defer func() { _ = target.Close() }()
	s.starting.Lock()
	defer s.starting.Unlock()
	if cluster, err := s.scheduler.Load(ctx); err != nil || len(cluster.Tasks[d.name]) > 0 {
		return cmp.Or[error](err, dmerr.Overtaken.New("another command has started task %q meanwhile", d.name).Fix("Repeat this one if it is still wanted."))
	}
	return s.dropProgress(ctx, d, target)
}

// forget drops a task's progress. Workers and locks let go of it only when the task is removed, so
// it is removed first, and stored again as paused if it is to be kept or if anything fails.
func (s *Service) forget(ctx context.Context, subtasks []*config.Subtask, keep bool) error {
	d := &draft{name: subtasks[0].Name, subtasks: subtasks}
	target, err := s.openTarget(ctx, subtasks[0], subtasks[0].To)
	if err != nil {
		return err
	}
	defer func() { _ = target.Close() }()
	s.starting.Lock()
	defer s.starting.Unlock()
	// A caller that hangs up must not leave the task half removed.
	ctx = context.WithoutCancel(ctx)
	results, err := s.StopTask(ctx, Selection{Task: d.name})
	if err != nil {
		return err
	}
	if err = FirstFailure(results); err == nil {
		err = s.dropProgress(ctx, d, target)
	}
	if err == nil && !keep {
		return nil
	}
	_, lost := s.scheduler.AddPaused(ctx, subtasks, func(c *scheduler.Cluster, _ []*config.Subtask) error {
		_, err := c.Select("", SourcesIn(subtasks))
		return err
	})
	return errors.Join(lost, err)
}

// dropProgress begins with the target, which may refuse: a checkpoint is of no use without the rulings.
func (s *Service) dropProgress(ctx context.Context, d *draft, target *dbconn.TargetDB) error {
	ctx, cancel := context.WithTimeout(ctx, 4*s.patience())
	defer cancel()
	if err := s.dropMeta(ctx, d, target); err != nil {
		return err
	}
	s.logger.Warn("task's checkpoints, rulings and history dropped", zap.String("task", d.name))
	var deletes []clientv3.Op
	for _, prefix := range []string{store.HistoryPrefix, store.BeganPrefix, store.ResyncPrefix, store.LoadTaskPrefix} {
		deletes = append(deletes, clientv3.OpDelete(store.Prefix(prefix, d.name), clientv3.WithPrefix()))
	}
	if _, err := s.store.Commit(ctx, deletes...); err != nil {
		return err
	}
	return s.optimist.RemoveMeta(ctx, d.name)
}

func (s *Service) dropMeta(ctx context.Context, d *draft, target *dbconn.TargetDB) error {
	const longestName = 64
	for _, suffix := range metaTables {
		table := schema.Name{Schema: d.subtasks[0].MetaSchema, Table: d.name + suffix}
		if len([]rune(table.Table)) > longestName {
			continue // No worker can have created it.
		}
		if err := s.store.Check(ctx); err != nil {
			return err
		}
		if _, err := target.ExecContext(ctx, "DROP TABLE IF EXISTS "+table.String()); err != nil {
			return dmerr.Target.Wrap(err, "cannot drop %s", table).
				Fix("Grant the target's user DROP on %s, then repeat the command.", schema.Quote(table.Schema))
		}
	}
	return nil
}

// checkProgressKept refuses a source that has had a checkpoint, has none now, and would write to tables
// with rows: its file's position lies before changes that they have. With placed the operator has named another.
func (s *Service) checkProgressKept(ctx context.Context, d *draft, target *dbconn.TargetDB, placed bool) error {
	var marks []clientv3.Op
	for _, subtask := range d.subtasks {
		source, key := subtask.SourceID, store.BeganKey(d.name, subtask.SourceID)
		kept, err := checkpoint.Tables{MetaSchema: subtask.MetaSchema, Task: d.name, Source: source}.Exists(ctx, target)
		if err != nil {
			return dbconn.Explain(dmerr.Target, subtask.To, err)
		}
		if kept {
			// The masters may have lost the key, and a worker puts it only with its next checkpoint.
			marks = append(marks, clientv3.OpPut(key, ""))
			continue
		}
		began, err := store.Read(ctx, s.etcd, clientv3.OpGet(key))
		if err != nil {
			return err
		}
		if len(began[0]) == 0 {
			continue
		}
		if filled, err := firstFilled(ctx, subtask, d.sources[source], target); err != nil {
			return err
		} else if filled != (schema.Name{}) && !placed {
			return dmerr.StoredState.New("task %q has run on source %q before, but its checkpoint is gone from %s, and %s has rows; starting would apply changes twice",
				d.name, source, schema.Quote(subtask.MetaSchema), filled).
				Fix("Run `start-task --resync`, which goes on from the present and mends the tables. If this is a new task of an old name, run `start-task --remove-meta`.")
		}
		marks = append(marks, clientv3.OpDelete(key))
	}
	_, err := s.store.Commit(ctx, marks...)
	return err
}

// firstFilled returns a target table of a subtask that has rows, or the zero name.
func firstFilled(ctx context.Context, subtask *config.Subtask, source *config.Source, target *dbconn.TargetDB) (schema.Name, error) {
	listed, err := listShards(ctx, subtask, source)
	empty := map[schema.Name]bool{}
	for _, shard := range listed {
		if empty[shard.Target] {
			continue
		}
		rows, err := dbconn.Column[int](ctx, target, "SELECT 1 FROM "+shard.Target.String()+" LIMIT 1")
		if len(rows) > 0 || err != nil && !fence.NoTable(err) {
			return shard.Target, dbconn.Explain(dmerr.Target, subtask.To, err)
		}
		empty[shard.Target] = true
	}
	return schema.Name{}, err
}
