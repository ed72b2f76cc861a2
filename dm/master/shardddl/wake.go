package shardddl

import (
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/pb"
)

const (
	pausePoll = 20 * time.Millisecond
	// A worker that is away finds the task running when it returns, and replays just the same.
	pausePatience = 15 * time.Second
)

func wakeKey(task, source string) string { return store.Key(wakePrefix, task, source) }

// wake has a stock worker replay its parked tables, by pausing and resuming its subtask. A redirect
// would not do: the worker watches only the first table that it parked, and acts only when the
// binlog next moves.
func (c *coordinator) wake(t *task, s *source) {
	if s.waking {
		return
	}
	s.waking = true
	c.stored = append(c.stored, func() {
		c.spawn(c.ctx, func() func() error {
			var paused int64
			c.persist(c.ctx, "pausing a stock worker", func() (err error) {
				paused, err = c.pause(t.name, s.id)
				return err
			})
			return func() error {
				if s.waking = paused != 0; s.waking {
					c.awaitPause(t.name, s, paused)
				}
				return nil
			}
		})
	})
}

// pause records the wake-up and pauses the subtask, and returns the revision of both. It returns 0
// if the operator had paused it already, whose own resume will then do the waking.
func (c *coordinator) pause(task, source string) (int64, error) {
	key := store.StageKey(source, task)
	for {
		found, err := store.Read(c.ctx, c.Store.Client, clientv3.OpGet(key), clientv3.OpGet(wakeKey(task, source)))
		if err != nil || len(found[0]) == 0 {
			return 0, err
		}
		kv := found[0][0]
		stage, err := store.Decode[store.Stage](kv)
		if err != nil {
			return 0, err
		}
		if stage.Expect != pb.Stage_Running {
			if len(found[1]) == 0 {
				return 0, nil
			}
			// The operator may have set the stage since, and the record has to be cleared all the same.
			return found[1][0].ModRevision, nil
		}
		stage.Expect = pb.Stage_Paused
		unchanged := []clientv3.Cmp{clientv3.Compare(clientv3.ModRevision(key), "=", kv.ModRevision)}
		if _, err := c.Store.CommitIf(c.ctx, unchanged, stage.Put(), store.PutJSON(wakeKey(task, source), struct{}{})); err != nil {
			return 0, err
		}
	}
}

// awaitPause resumes the subtask once it has paused, unless the operator has set its stage since.
func (c *coordinator) awaitPause(task string, s *source, paused int64) {
	s.waking = true
	c.spawn(c.ctx, func() func() error {
		ctx, cancel := context.WithTimeout(c.ctx, pausePatience)
		defer cancel()
		for ctx.Err() == nil {
			if status, err := c.Status(ctx, s.id, task); err == nil && status.GetStage() == pb.Stage_Paused {
				break
			}
			time.Sleep(pausePoll)
		}
		return func() error {
			s.waking = false
			ours := []clientv3.Cmp{clientv3.Compare(clientv3.ModRevision(store.StageKey(s.id, task)), "=", paused)}
			running := store.Stage{Expect: pb.Stage_Running, Source: s.id, Task: task}
			_, err := c.Store.Commit(c.ctx, clientv3.OpTxn(ours, []clientv3.Op{running.Put()}, nil), clientv3.OpDelete(wakeKey(task, s.id)))
			c.Logger.Info("woke a stock worker", zap.String("task", task), zap.String("source", s.id), zap.Error(err))
			return err
		}
	})
}
