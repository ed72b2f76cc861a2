package syncer

import (
	"context"
	"errors"
	"sync"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/journal"
)

// ddlRunner runs the Flow's DDL on the target. Its methods are for the run's loop.
type ddlRunner struct {
	*background
	target  *dbconn.TargetDB
	journal *journal.Journal
	// turns keeps two tables that are routed to one target from changing it at the same time.
	turns map[schema.Name]*sync.Mutex
	// slots has an element for each job that is running.
	slots   chan struct{}
	cancels map[int]context.CancelFunc
}

func newDDLRunner(b *background, target *dbconn.TargetDB, j *journal.Journal) *ddlRunner {
	return &ddlRunner{
		background: b, target: target, journal: j, turns: map[schema.Name]*sync.Mutex{},
		slots: make(chan struct{}, flow.DDLConcurrency), cancels: map[int]context.CancelFunc{},
	}
}

func (d *ddlRunner) start(job flow.Execute, upstream dbconn.Querier) {
	if d.turns[job.Target] == nil {
		d.turns[job.Target] = &sync.Mutex{}
	}
	turn := d.turns[job.Target]
	ctx, cancel := context.WithCancel(d.ctx)
	d.cancels[job.Job] = cancel
	ended := func(refused, err error) outcome {
		return func() (flow.Input, error) {
			defer d.cancel(job.Job)
			if ctx.Err() != nil {
				return nil, nil
			}
			return flow.Executed{Job: job.Job, Refused: refused}, err
		}
	}
	d.aside(func() outcome {
		turn.Lock()
		defer turn.Unlock()
		d.slots <- struct{}{}
		defer func() { <-d.slots }()
		return ended(d.run(ctx, job, upstream))
	}, func(err error) outcome { return ended(err, nil) })
}

// run returns what blocks the job's table as refused, and what ends the run as err.
func (d *ddlRunner) run(ctx context.Context, job flow.Execute, upstream dbconn.Querier) (refused, err error) {
	statements := job.Statements
	if job.Plan != nil {
		actual, err := dbconn.ReadTable(ctx, d.target, job.Target)
		if dbconn.Transient(err) {
			return nil, err
		}
		if err == nil {
			statements, err = job.Plan(actual)
		}
		if err != nil {
			return err, nil
		}
	}
	if job.Partitions != nil {
		err = d.extend(ctx, job, upstream)
	} else {
		err = d.journal.Run(ctx, job.ID, statements)
	}
	if refusal := (*journal.Refusal)(nil); errors.As(err, &refusal) {
		return dmerr.DDLRefused.Wrap(refusal.Err, "the target refused %s", refusal.SQL).
			Fix("Repair the target and run resume-task; or pass the DDL over with `binlog skip`, or put another in its place with `binlog replace`."), nil
	}
	if dmerr.DDLRefused.Has(err) {
		return err, nil
	}
	return nil, err
}

func (d *ddlRunner) cancel(job int) {
	if cancel := d.cancels[job]; cancel != nil {
		cancel()
		delete(d.cancels, job)
	}
}

func (d *ddlRunner) forget(ids []string) {
	d.tidying.Go(func() {
		if err := d.journal.Forget(d.writing, ids...); err != nil {
			d.log.Warn("finished entries stay in the DDL journal", zap.Error(err))
		}
	})
}
