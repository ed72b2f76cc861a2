package shardddl

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/journal"
)

// errSuperseded ends an attempt to read a roster whose worker has since begun another.
var errSuperseded = errors.New("the worker has begun a newer roster")

// startPlan runs a lock's stored plan on the target, and reports the outcome to the lock.
func (c *coordinator) startPlan(l *lock) {
	plan, database, table := l.Plan(), l.task.target, l.Head().Table
	if plan == nil || plan.ID == l.running || database == nil {
		return
	}
	ctx, cancel := context.WithCancel(c.ctx)
	l.running, l.cancelPlan = plan.ID, cancel
	for _, s := range l.task.sources {
		s.revoked = s.revoked || plan.Revokes
	}
	log := c.Logger.With(zap.String("lock", l.ID()))
	statements := journal.Altering(table, plan.Statements)
	c.spawn(ctx, func() func() error {
		var refusal *journal.Refusal
		var actual *schema.Table
		c.persist(ctx, "changing "+table.String(), func() (err error) {
			if plan.Revokes {
				if err := database.Revoke(ctx); err != nil {
					return err
				}
			}
			if refusal == nil {
				if err := database.Run(ctx, table, plan.ID, statements); err != nil && !errors.As(err, &refusal) {
					return err
				}
			}
			actual, err = database.Table(ctx, table)
			return err
		})
		return func() error {
			l.stopPlan()
			if refusal == nil {
				c.touch(l).Finish(orElse(actual, plan.Target.Table))
			} else {
				log.Warn("the target refused DDL", zap.String("sql", refusal.SQL), zap.Error(refusal.Err))
				c.touch(l).Fail(refusal.Index, refusal.SQL+": "+refusal.Err.Error(), orElse(actual, l.Head().Target.Table))
			}
			c.stored = append(c.stored, func() {
				c.jobs.Go(func() {
					if err := database.Forget(c.ctx, table, plan.ID); err != nil && c.ctx.Err() == nil {
						log.Warn("a finished entry stays in the DDL journal", zap.Error(err))
					}
				})
			})
			return nil
		}
	})
}

func orElse(table, fallback *schema.Table) *schema.Table {
	if table == nil {
		return fallback
	}
	return table
}

// stopPlan stops waiting for the target. The plan stays stored, and the journal knows how far it got.
func (l *lock) stopPlan() {
	if l.cancelPlan != nil {
		l.cancelPlan()
	}
	l.running, l.cancelPlan = "", nil
}

// persist tries until the work succeeds or ctx ends.
func (c *coordinator) persist(ctx context.Context, what string, work func() error) {
	pause := backoff.NewExponentialBackOff()
	pause.InitialInterval, pause.MaxInterval, pause.MaxElapsedTime = 100*time.Millisecond, 3*time.Second, 0
	// The only error left is that of ctx, which the caller's own result is dropped for.
	_ = backoff.RetryNotify(work, backoff.WithContext(pause, ctx), func(err error, _ time.Duration) {
		if !errors.Is(err, errSuperseded) {
			c.Logger.Warn("trying again: "+what, zap.Error(err))
		}
	})
}
