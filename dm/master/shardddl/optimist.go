// Package shardddl coordinates the DDL of merged shards while its master leads.
package shardddl

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/pb"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

const (
	reloadPause = 200 * time.Millisecond
	// An unlock waits this long for DDL on the target, first for any under way and then for its own.
	planPatience = 20 * time.Second
	planPoll     = 10 * time.Millisecond
)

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
		err := o.serve(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if dmerr.Fenced.Has(err) || dmerr.StoredState.Has(err) {
			return err
		}
		if errors.Is(err, rpctypes.ErrRequestTooLarge) {
			o.options.Logger.Error("a lock's state exceeds etcd's request limit; start the masters with a larger --max-request-bytes")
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
	var outcome optimism.Outcome
	var pessimistic bool
	unlock := func(adjust func(*optimism.Request)) error {
		return o.whenIdle(ctx, req.ID, func(l *lock) error {
			request, err := requestFor(l.Lock, req)
			if err != nil {
				return err
			}
			adjust(&request)
			pessimistic = l.Head().Pessimistic
			outcome, err = l.Unlock(request)
			return err
		})
	}
	if err := unlock(func(*optimism.Request) {}); err != nil {
		return "", err
	}
	if req.DryRun || outcome.Repeated || len(outcome.Statements) == 0 {
		return describeOutcome(outcome, req.DryRun), nil
	}
	// The ruling is stored. If its end cannot be awaited, the reply says that it is still running.
	_ = o.whenIdle(ctx, req.ID, func(l *lock) error {
		for _, ruling := range l.Head().History {
			if ruling.Time.Equal(outcome.Ruling.Time) {
				outcome.Ruling = ruling
			}
		}
		return nil
	})
	refusal, void := outcome.Ruling.Void()
	switch {
	case !void:
		return describeOutcome(outcome, false), nil
	case pessimistic && req.ForceRemove:
		err := unlock(func(request *optimism.Request) { request.Action = optimism.Skip })
		return "The target refused the DDL: " + refusal + "\n" + describeOutcome(outcome, false), err
	default:
		return "", dmerr.DDLRefused.Wrap(errors.New(refusal), "the target refused the DDL, so the ruling is void and the shard is still held").
			Fix("Repair the target and unlock again, or unlock with --action skip.")
	}
}

// whenIdle works on a lock once no DDL of it runs on the target, or once patience is out.
func (o *Optimist) whenIdle(ctx context.Context, id string, work func(*lock) error) error {
	deadline := time.Now().Add(planPatience)
	for {
		busy := false
		err := o.do(ctx, func(c *coordinator) error {
			l, err := c.findLock(id)
			// A lock that a stock master left is rebuilt only once its target has been read.
			if busy = (c.enrolling(id) || err == nil && l.Plan() != nil) && time.Now().Before(deadline); busy {
				return nil
			}
			if err != nil {
				return err
			}
			return work(c.touch(l))
		})
		if err != nil || !busy {
			return err
		}
		time.Sleep(planPoll)
	}
}

func requestFor(l *optimism.Lock, req *pb.UnlockDDLLockRequest) (optimism.Request, error) {
	request := optimism.Request{ForceRemove: req.ForceRemove, At: req.At, Operator: req.Operator, DryRun: req.DryRun, Time: time.Now().UTC()}
	request.Shard.Schema, request.Shard.Table = req.Database, req.Table
	if len(req.Sources) > 1 {
		return request, dmerr.BadRequest.New("an unlock names at most one source, not %s", strings.Join(req.Sources, " and ")).
			Fix("Unlock one shard at a time, or all of them with --force-remove.")
	}
	if len(req.Sources) == 1 {
		request.Shard.Source = req.Sources[0]
	}
	switch req.Op {
	case pb.UnlockDDLLockOp_SkipLock:
		request.Action = optimism.Skip
	case pb.UnlockDDLLockOp_ExecLock:
		request.Action = optimism.Exec
	default:
		return request, dmerr.BadRequest.New("%s is not an action of unlock", req.Op).Fix("Use --action skip or --action exec.")
	}
	if !l.Head().Pessimistic {
		if req.ReplaceOwner != "" {
			return request, dmerr.BadRequest.New("--owner is for pessimistic locks, and %s is optimistic", l.ID()).
				Fix("Name the shard with -s, -d and -t.")
		}
		return request, nil
	}
	if req.Table != "" {
		return request, nil
	}
	// Unlocking a pessimistic lock as a whole means running its owner's DDL. dmctl sends skip then.
	request.Action = optimism.Exec
	if req.ReplaceOwner != "" {
		request.Shard.Source = req.ReplaceOwner
	}
	if shard, ok := owner(l, request.Shard.Source); ok {
		request.Shard = shard
	}
	return request, nil
}

// owner returns the shard that has been held longest, on the given source if there is one.
func owner(l *optimism.Lock, source string) (first optimism.Shard, ok bool) {
	for _, shard := range l.HeldShards() {
		if (source == "" || shard.Source == source) && (!ok || l.Member(shard).Since.Before(l.Member(first).Since)) {
			first, ok = shard, true
		}
	}
	return first, ok
}
