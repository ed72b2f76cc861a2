package shardddl

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pb"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

const (
	// An unlock waits this long for DDL on the target, first for any under way and then for its own.
	// It does not wait for DDL that keeps failing.
	planPatience = 20 * time.Second
	planPoll     = 10 * time.Millisecond
)

// unlock makes a ruling, and reports whether it is on the DDL of a pessimistic lock's owner.
func (o *Optimist) unlock(ctx context.Context, req *pb.UnlockDDLLockRequest) (outcome optimism.Outcome, owners bool, err error) {
	var overruled <-chan error
	err = o.whenIdle(ctx, req.ID, func(c *coordinator, l *lock) error {
		request, err := requestFor(l.ruleable(), req)
		if err != nil {
			return err
		}
		if owners = runsOwners(l.Lock, req); l.retrying() == nil {
			outcome, err = l.Unlock(request)
			return err
		}
		// A request that is refused, or only a question, leaves the plan running.
		trial := request
		trial.DryRun = true
		if outcome, err = l.ruleable().Unlock(trial); err != nil || request.DryRun || outcome.Repeated {
			return err
		}
		overruled = c.abandonPlan(l, func(done int, actual *schema.Table) (err error) {
			outcome, err = l.Overrule(done, actual, request)
			return err
		})
		return nil
	})
	if err != nil || overruled == nil {
		return outcome, owners, err
	}
	err, reported := <-overruled
	if !reported {
		err = dmerr.UnlockRefused.New("another command has overtaken the unlock of %s, which has changed nothing", req.ID).
			Fix("Unlock again if `dmctl shard-ddl-lock` still lists a held shard.")
	}
	return outcome, owners, err
}

// ruleable returns the lock as a ruling would find it: without a plan that keeps failing.
func (l *lock) ruleable() *optimism.Lock {
	if l.retrying() == nil {
		return l.Lock
	}
	return l.WithoutPlan()
}

// whenIdle works on a lock once no DDL of it runs on the target, that DDL has failed, or patience is out.
func (o *Optimist) whenIdle(ctx context.Context, id string, work func(*coordinator, *lock) error) error {
	deadline := time.Now().Add(planPatience)
	for {
		busy := false
		err := o.do(ctx, func(c *coordinator) error {
			l, err := c.findLock(id)
			// A lock that a stock master left is rebuilt only once its target has been read.
			running := err == nil && l.Plan() != nil && l.retrying() == nil && l.fault == nil
			if busy = (running || c.enrolling(id)) && time.Now().Before(deadline); busy {
				return nil
			}
			if err != nil {
				return err
			}
			c.change(l, func() { err = work(c, l) })
			return errors.Join(err, l.faultError())
		})
		if err != nil || !busy {
			return err
		}
		time.Sleep(planPoll)
	}
}

// runsOwners reports whether a request is stock's unlock of a pessimistic lock as a whole, which
// runs the owner's DDL. dmctl sends skip then, as the default of its flag.
func runsOwners(l *optimism.Lock, req *pb.UnlockDDLLockRequest) bool {
	chosen := req.ActionGiven && req.Op == pb.UnlockDDLLockOp_SkipLock
	return l.Head().Pessimistic && req.Database == "" && req.Table == "" && !chosen
}

func requestFor(l *optimism.Lock, req *pb.UnlockDDLLockRequest) (optimism.Request, error) {
	request := optimism.Request{ForceRemove: req.ForceRemove, At: req.At, Operator: req.Operator, DryRun: req.DryRun, Time: now()}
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
		// A client of stock's pessimistic mode need not know the field.
		if req.Op != pb.UnlockDDLLockOp_InvalidLockOp || !runsOwners(l, req) {
			return request, dmerr.BadRequest.New("%s is not an action of unlock", req.Op).Fix("Use --action skip or --action exec.")
		}
	}
	switch {
	case req.ReplaceOwner == "":
	case !l.Head().Pessimistic:
		return request, dmerr.BadRequest.New("--owner is for pessimistic locks, and %s is optimistic", l.ID()).
			Fix("Name the shard with -s, -d and -t.")
	case request.Shard.Source != "" && request.Shard.Source != req.ReplaceOwner:
		return request, dmerr.BadRequest.New("--owner names source %s, and --source names %s", req.ReplaceOwner, request.Shard.Source).
			Fix("Give one of the two.")
	default:
		request.Shard.Source = req.ReplaceOwner
	}
	if runsOwners(l, req) {
		request.Action = optimism.Exec
		if shard, ok := owner(l, request.Shard.Source, req.At); ok {
			request.Shard = shard
		}
	}
	return request, nil
}

// owner returns the shard that has been held longest, on the given source and at the given position
// if there are any.
func owner(l *optimism.Lock, source, at string) (first optimism.Shard, ok bool) {
	for _, shard := range l.HeldShards() {
		member := l.Member(shard)
		if (source == "" || shard.Source == source) && (at == "" || member.At == at) && (!ok || member.Since.Before(l.Member(first).Since)) {
			first, ok = shard, true
		}
	}
	return first, ok
}
