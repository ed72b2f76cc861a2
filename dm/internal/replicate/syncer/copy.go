package syncer

import (
	"cmp"
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/replicate/copier"
	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/replicate/unit"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
	"github.com/shardmerge/dm/dm/pb"
)

// NewCopier returns a subtask's Copier.
func NewCopier(env unit.Env, links Links) *copier.Copier {
	return copier.New(copier.Options{
		Subtask: env.Subtask, Rules: links.Rules, Upstream: links.Upstream, Target: links.Target, Owner: env.Store.Check, Logger: env.Logger,
		Hurry: func(ctx context.Context, source string) error {
			_, err := env.Store.Commit(ctx, store.Resync{SaveOnly: true}.Put(env.Subtask.Name, source, "save"))
			return err
		},
		Peers: func(ctx context.Context) (peers []copier.Peer, err error) {
			subtasks, err := store.Subtasks(ctx, env.Store.Client, env.Subtask.Name)
			for _, subtask := range subtasks {
				if peer := (copier.Peer{Subtask: subtask}); subtask.SourceID != env.Subtask.SourceID && err == nil {
					peer.Source, err = store.Source(ctx, env.Store.Client, subtask.SourceID)
					peers = append(peers, peer)
				}
			}
			return peers, err
		},
	})
}

// copyRunner runs a Flow's copy jobs.
type copyRunner struct {
	*background
	copier *copier.Copier
	env    unit.Env
	// waiting holds, by target, where the order goes that a job waits for once it has its snapshot.
	waiting map[schema.Name]chan copier.Order
}

func (c *copyRunner) open(order copier.Order) {
	target, next := order.Target, make(chan copier.Order, 1)
	c.waiting[target] = next
	opened := false
	failed := func(err error) outcome {
		switch {
		case c.ctx.Err() != nil:
			return ready(nil, nil)
		case !opened:
			return ready(flow.CopyOpened{Target: target, Err: err}, nil)
		}
		return ready(flow.CopyEnded{Target: target, Err: err}, nil)
	}
	c.aside(func() outcome {
		job, err := c.copier.Open(c.ctx, order)
		if err != nil {
			return failed(err)
		}
		defer job.Close()
		opened = true
		c.deliver(ready(flow.CopyOpened{Target: target, Low: job.Window().Low.Point()}, nil))
		select {
		case order, goOn := <-next:
			if goOn {
				return c.work(job, order)
			}
		case <-c.ctx.Done():
		}
		return ready(nil, nil)
	}, failed)
}

func (c *copyRunner) run(order copier.Order) {
	c.waiting[order.Target] <- order
	delete(c.waiting, order.Target)
}

func (c *copyRunner) close(target schema.Name) {
	close(c.waiting[target])
	delete(c.waiting, target)
}

func (c *copyRunner) work(job *copier.Job, order copier.Order) outcome {
	done, err := job.Run(c.ctx, order, func(step copier.Step) { c.deliver(ready(flow.CopyStepped{Target: order.Target, Step: step}, nil)) })
	// Rows may still be on their way after a write that failed, so the gate must stay shut.
	if errors.Is(err, copier.ErrBroken) || c.ctx.Err() != nil {
		return fatal(err)
	}
	if err := c.ask(c.ctx, done.Lacking, store.Resync{Target: order.Target, Lacking: true}); err != nil {
		return fatal(err)
	}
	return ready(flow.CopyEnded{Target: order.Target, Outcome: done, Err: err}, nil)
}

func (c *copyRunner) ask(ctx context.Context, sources []string, request store.Resync) error {
	var batch store.Batch
	for _, source := range sources {
		batch.Put(store.Key(store.ResyncPrefix, c.env.Subtask.Name, source, fence.Token()), request)
	}
	return batch.Commit(ctx, c.env.Store)
}

// restitute sees to rows that shards have given up, before a checkpoint passes them.
func (c *copyRunner) restitute(ctx context.Context, tables []flow.GivenUp) (err error) {
	for _, t := range tables {
		var sources []string
		from := copier.Shard{Name: t.Shard, Table: t.Table, Columns: t.Columns, Copy: checkpoint.Copy{Since: t.PassedBy}}
		request := store.Resync{Target: t.Target, Lacking: true, Contested: true, Gap: !t.PassedBy.IsZero()}
		if !request.Gap {
			sources, err = c.copier.Robbed(ctx, t.Target, from, t.Rows)
		} else if failure := c.copier.Forsake(ctx, t.Target, from, t.Plan, t.Rows); failure != nil {
			c.log.Warn("cannot put deleted rows on record", zap.Stringer("shard", t.Shard), zap.Error(failure))
			sources = []string{c.env.Source.SourceID}
		}
		if err := cmp.Or(err, c.ask(ctx, sources, request)); err != nil {
			return err
		}
	}
	return nil
}

// showCopies adds the copies to a status. Until the first copy is through the unit is one of stock's
// for that, which scripts wait on; a shard that does not flow still needs the binlog's part shown.
func (p *progress) showCopies(status *pb.SubTaskStatus) {
	status.Copies = copier.Describe(p.Copies.Tables)
	for _, retirement := range p.Retiring {
		status.Copies = append(status.Copies, &pb.TableCopy{Target: retirement.Target.String(), Reason: string(checkpoint.Noting), State: string(copier.Copying)})
	}
	switch {
	case p.preparing:
		status.Unit, status.Status = pb.UnitType_Dump, &pb.SubTaskStatus_Dump{Dump: &pb.DumpStatus{Progress: "0.00 %"}}
	case !p.Copies.First:
	case p.Stopped > p.Copying || len(p.Copies.Refused) > 0 || p.awaiting != "":
		status.Unit = pb.UnitType_Load
	default:
		copier.ShowLoad(status, p.Copies.Tables, p.Applied)
	}
}
