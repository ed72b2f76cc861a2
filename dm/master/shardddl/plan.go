package shardddl

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/guard"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/journal"
)

// errSuperseded ends an attempt to read a roster whose worker has since begun another.
var errSuperseded = errors.New("the worker has begun a newer roster")

// runner is the goroutine that runs a lock's plan on the target.
type runner struct {
	plan   string
	cancel context.CancelFunc
	// failing is nil until an attempt has failed.
	failing atomic.Pointer[failures]
}

// failures is why a plan is being tried again.
type failures struct {
	since time.Time
	last  error
}

func (f *failures) String() string {
	return fmt.Sprintf("tried again since %s; the last error: %v", f.since.Format(time.RFC3339), f.last)
}

func (r *runner) failed(err error) {
	next := &failures{since: now(), last: err}
	if earlier := r.failing.Load(); earlier != nil {
		next.since = earlier.since
	}
	r.failing.Store(next)
}

// retrying returns nil unless the lock has a plan of which an attempt has failed.
func (l *lock) retrying() *failures {
	if l.runner == nil {
		return nil
	}
	return l.runner.failing.Load()
}

// replaceRunner ends the lock's runner, and makes a new one that remembers the plan's failures.
func (c *coordinator) replaceRunner(l *lock) (context.Context, *runner) {
	ctx, cancel := context.WithCancel(c.ctx)
	r := &runner{plan: l.Plan().ID, cancel: cancel}
	if l.runner != nil && l.runner.plan == r.plan {
		r.failing.Store(l.retrying())
	}
	l.stopPlan()
	l.runner = r
	return ctx, r
}

// startPlan sees to it that a lock's stored plan is running.
func (c *coordinator) startPlan(l *lock) {
	if plan := l.Plan(); plan != nil && l.task.target != nil && l.fault == nil && (l.runner == nil || l.runner.plan != plan.ID) {
		c.runPlan(l)
	}
}

// runPlan runs a lock's plan on the target, and reports the outcome to the lock.
func (c *coordinator) runPlan(l *lock) {
	plan, database, table := l.Plan(), l.task.target, l.Head().Table
	ctx, r := c.replaceRunner(l)
	for _, s := range l.task.sources {
		s.revoked = s.revoked || plan.Revokes
	}
	log, statements := c.Logger.With(zap.String("lock", l.ID())), journal.Altering(table, plan.Statements)
	var refusal *journal.Refusal
	var actual *schema.Table
	attempt := func() (err error) {
		if plan.Revokes {
			if err := database.Revoke(ctx); err != nil {
				return err
			}
		}
		if refusal == nil {
			if err := database.Run(ctx, table, plan.ID, statements, r.failed); err != nil && !errors.As(err, &refusal) {
				return err
			}
		}
		actual, err = database.Table(ctx, table)
		return err
	}
	c.spawn(ctx, func() func() error {
		c.persist(ctx, "changing "+table.String(), attempt, r.failed)
		return func() error {
			c.endPlan(l, func() {
				if refusal == nil {
					l.Finish(orElse(actual, plan.Target.Table))
					return
				}
				log.Warn("the target refused DDL", zap.String("sql", refusal.SQL), zap.Error(refusal.Err))
				l.Fail(refusal.Index, refusal.SQL+": "+refusal.Err.Error(), orElse(actual, l.Head().Target.Table))
			})
			return nil
		}
	})
}

// endPlan lets the lock take a plan's outcome, and then clears the plan out of the journal.
func (c *coordinator) endPlan(l *lock, report func()) {
	plan, database, table := l.Plan(), l.task.target, l.Head().Table
	if l.stopPlan(); !c.change(l, report) {
		return
	}
	if len(plan.Relinks) > 0 {
		c.briefDiverged(l)
	}
	c.stored = append(c.stored, func() {
		c.jobs.Go(func() {
			if err := database.Forget(c.ctx, table, plan.ID); err != nil && c.ctx.Err() == nil {
				c.Logger.Warn("a finished entry stays in the DDL journal", zap.Stringer("table", table), zap.Error(err))
			}
		})
	})
}

// abandonPatience bounds the time for which an unlock asks the target how far a plan has got.
const abandonPatience = 3 * time.Second

// abandonPlan stops trying a lock's plan again, and hands on how far it has got. If the target does
// not say, the plan goes on. The channel yields the outcome once it is stored, and is closed without
// one if something else has ended the plan first.
func (c *coordinator) abandonPlan(l *lock, then func(done int, actual *schema.Table) error) <-chan error {
	plan, database, table := l.Plan(), l.task.target, l.Head().Table
	ctx, r := c.replaceRunner(l)
	outcome := make(chan error, 1)
	dropped := context.AfterFunc(ctx, func() { close(outcome) })
	c.spawn(ctx, func() func() error {
		asking, cancel := context.WithTimeout(ctx, abandonPatience)
		defer cancel()
		var actual *schema.Table
		done, err := database.Abandon(asking, table, plan.ID)
		if err == nil {
			actual, err = database.Table(asking, table)
		}
		return func() error {
			if !dropped() {
				return nil
			}
			if err != nil {
				err = dmerr.UnlockRefused.Wrap(err, "%s is being %s; no ruling can be made while it is unknown whether that has run",
					plan.Statements[0].SQL, r.failing.Load()).
					Fix("Bring the target back, or cancel the statement there; then unlock again if a shard is still held.")
				c.runPlan(l)
			} else {
				c.endPlan(l, func() { err = then(done, orElse(actual, l.Head().Target.Table)) })
			}
			stored := c.flush()
			outcome <- errors.Join(err, l.faultError(), stored)
			return stored
		}
	})
	return outcome
}

func orElse(table, fallback *schema.Table) *schema.Table {
	if table == nil {
		return fallback
	}
	return table
}

// stopPlan stops waiting for the target. The plan stays stored, and the journal knows how far it got.
func (l *lock) stopPlan() {
	if l.runner != nil {
		l.runner.cancel()
	}
	l.runner = nil
}

// persist tries until the work succeeds or ctx ends, and tells the observers of each failure.
func (c *coordinator) persist(ctx context.Context, what string, work func() error, observers ...func(error)) {
	pause := backoff.NewExponentialBackOff()
	pause.InitialInterval, pause.MaxInterval, pause.MaxElapsedTime = 100*time.Millisecond, 3*time.Second, 0
	guarded := func() error { return guard.Call(c.Logger, work) }
	// The only error left is that of ctx, which the caller's own result is dropped for.
	_ = backoff.RetryNotify(guarded, backoff.WithContext(pause, ctx), func(err error, _ time.Duration) {
		if !errors.Is(err, errSuperseded) {
			c.Logger.Warn("trying again: "+what, zap.Error(err))
		}
		for _, observe := range observers {
			observe(err)
		}
	})
}
