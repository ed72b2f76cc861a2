// Package shardddl coordinates the DDL of merged shards while its master leads.
package shardddl

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/guard"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/pb"
)

const reloadPause = 200 * time.Millisecond

// Options is what an Optimist is given for one term of leadership.
type Options struct {
	Store   store.Fenced
	Logger  *zap.Logger
	Metrics prometheus.Registerer
	// Status asks a source's worker about a task.
	Status func(ctx context.Context, source, task string) (*pb.SubTaskStatus, error)
}

// Optimist keeps the locks of all tasks. One watch brings in what workers announce, the locks decide,
// and fenced transactions store the decisions and answer. It also runs the locks' DDL on the target.
type Optimist struct {
	options    Options
	openTarget func(*config.Subtask) target
	calls      chan call
	stopped    chan struct{}
}

// call is work for the goroutine that owns the locks. It is answered once its effects are stored.
type call struct {
	work func(*coordinator) error
	done chan error
}

// NewOptimist returns an Optimist, which serves calls while Run runs.
func NewOptimist(options Options) *Optimist {
	o := &Optimist{options: options, calls: make(chan call), stopped: make(chan struct{})}
	o.openTarget = func(subtask *config.Subtask) target { return newDatabase(subtask, options) }
	return o
}

// Run coordinates until ctx ends or the master is deposed.
func (o *Optimist) Run(ctx context.Context) error {
	defer close(o.stopped)
	if o.options.Metrics != nil {
		if err := o.options.Metrics.Register(holdMetrics{o}); err != nil {
			return fmt.Errorf("registering the lock metrics: %w", err)
		}
	}
	for {
		// After a failed write memory may be ahead of etcd, so everything is read again.
		err := guard.Call(o.options.Logger, func() error { return o.serve(ctx) })
		if ctx.Err() != nil {
			return nil
		}
		if dmerr.Fenced.Has(err) || dmerr.StoredState.Has(err) {
			return err
		}
		o.options.Logger.Warn("reloading the shard DDL locks", zap.Error(err))
		select {
		case <-ctx.Done():
		case <-time.After(reloadPause):
		}
	}
}

func (o *Optimist) do(ctx context.Context, work func(*coordinator) error) error {
	c := call{work: work, done: make(chan error, 1)}
	select {
	case o.calls <- c:
		return <-c.done
	case <-o.stopped:
	case <-ctx.Done():
	}
	return dmerr.CoordinatorDown.Wrap(ctx.Err(), "this master is not coordinating shard DDL").
		Fix("Run the command again; list-member shows which master leads.")
}

// UnlockLock rules on the DDL that a lock holds, in stage ConflictSkipWaitRedirect or
// ConflictDetected, and returns what was done. With ForceRemove it rules on every held shard.
func (o *Optimist) UnlockLock(ctx context.Context, req *pb.UnlockDDLLockRequest) (string, error) {
	outcome, owners, err := o.unlock(ctx, req)
	if err != nil {
		return "", err
	}
	if req.DryRun || outcome.Repeated || len(outcome.Statements) == 0 {
		return describeOutcome(outcome, req.DryRun), nil
	}
	// The ruling is stored. If its end cannot be awaited, the reply says that it is still running.
	trouble := ""
	_ = o.whenIdle(ctx, req.ID, func(_ *coordinator, l *lock) error {
		for _, ruling := range l.Head().History {
			if ruling.Time.Equal(outcome.Ruling.Time) {
				outcome.Ruling = ruling
			}
		}
		if failing := l.retrying(); failing != nil && outcome.Ruling.Running() {
			trouble = "\nIt is being " + failing.String()
		}
		return nil
	})
	refusal, void := outcome.Ruling.Void()
	switch {
	case !void:
		return describeOutcome(outcome, false) + trouble, nil
	case owners && req.ForceRemove:
		outcome, _, err = o.unlock(ctx, &pb.UnlockDDLLockRequest{
			ID: req.ID, ForceRemove: true, Op: pb.UnlockDDLLockOp_SkipLock, ActionGiven: true, Operator: req.Operator,
		})
		return "The target refused the DDL: " + refusal + "\n" + describeOutcome(outcome, false), err
	default:
		return "", dmerr.DDLRefused.Wrap(errors.New(refusal), "the target refused the DDL, so the ruling is void and the shard is still held").
			Fix("Repair the target and unlock again, or unlock with --action skip.")
	}
}
