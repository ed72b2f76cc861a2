package shardddl

import (
	"context"
	"encoding/json"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/shardwire"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// RemoveMeta forgets a task's locks, with their rulings and waivers, and all that was said about them.
func (o *Optimist) RemoveMeta(ctx context.Context, task string) error {
	return o.do(ctx, func(c *coordinator) error { return c.removeMeta(task) })
}

func (c *coordinator) removeMeta(task string) error {
	var deletes []clientv3.Op
	for _, prefix := range slices.Concat(lockPrefixes, []string{
		shardwire.SourceTablesPrefix, shardwire.InfoPrefix, shardwire.OperationPrefix,
		shardwire.RosterPrefix, shardwire.RosterPagePrefix, shardwire.ReceiptPrefix, wakePrefix,
	}) {
		deletes = append(deletes, clientv3.OpDelete(store.Prefix(prefix, task), clientv3.WithPrefix()))
	}
	if _, err := c.Store.Commit(c.ctx, deletes...); err != nil {
		return err
	}
	if t := c.tasks[task]; t != nil {
		for _, l := range t.locks {
			l.stopPlan()
		}
		clear(t.locks)
	}
	return nil
}

// BackUp returns the locks of each task, stopped ones included, in the form that Restore takes.
func (o *Optimist) BackUp(ctx context.Context) (map[string]json.RawMessage, error) {
	all := map[string]json.RawMessage{}
	return all, o.do(ctx, func(c *coordinator) (err error) {
		for name, t := range c.tasks {
			var locks []optimism.Backup
			for _, l := range t.locks {
				locks = append(locks, l.Backup())
			}
			if len(locks) > 0 && err == nil {
				all[name], err = json.Marshal(locks)
			}
		}
		return err
	})
}

// Restore replaces the locks of a task that is not running.
func (o *Optimist) Restore(ctx context.Context, task string, saved json.RawMessage) error {
	var backups []optimism.Backup
	if err := json.Unmarshal(saved, &backups); err != nil {
		return dmerr.BadRequest.Wrap(err, "the locks of task %q in the backup are damaged", task).Fix("Restore another backup.")
	}
	return o.do(ctx, func(c *coordinator) error {
		if err := c.removeMeta(task); err != nil {
			return err
		}
		for _, backup := range backups {
			c.change(c.task(task).add(backup.Lock(newEpoch())), func() {})
		}
		return nil
	})
}
