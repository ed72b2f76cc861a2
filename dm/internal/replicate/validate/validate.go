// Package validate is the continuous validator: it finds rows in which the target differs from a
// source's shards, while the task runs.
//
// It follows the binlog behind the task's checkpoint and compares the rows that have changed, and in
// between it sweeps whole tables. Both compare what the two servers hold now, so a row that differs is
// only a suspect. It is reported once it has stood still and the task has caught up with the reading.
//
// It shares no memory with the code that it checks, and learns of it only from the checkpoint.
package validate

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/guard"
	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/replicate/unit"
	"github.com/shardmerge/dm/dm/pb"
)

const firstRetryPause, longestRetryPause = 200 * time.Millisecond, 10 * time.Second

// Validator checks one task on one source. It is safe for concurrent use.
type Validator struct {
	env unit.Env
	// nudge ends the pause between two rounds.
	nudge chan struct{}

	mu    sync.Mutex
	shown view
	// cutover is nil unless an operator waits for the validator to reach it.
	cutover *cutover
}

// view is what a validator shows of itself.
type view struct {
	record
	pending  counts
	errors   tally
	tables   []*pb.ValidationTableStatus
	warnings []string
	failure  error
}

// counts holds a number of row changes for each binlog.Kind.
type counts [3]int64

func (c *counts) add(other counts) {
	for kind := range c {
		c[kind] += other[kind]
	}
}

func (c counts) String() string {
	return fmt.Sprintf("insert/update/delete: %d/%d/%d", c[0], c[1], c[2])
}

// New returns a Validator. It does no I/O.
func New(env unit.Env) *Validator {
	return &Validator{env: env, nudge: make(chan struct{}, 1)}
}

// Run validates until ctx ends. It tries again after every failure, which the status shows meanwhile.
func (v *Validator) Run(ctx context.Context) {
	for pause := firstRetryPause; ; pause = min(2*pause, longestRetryPause) {
		began := time.Now()
		err := guard.Call(v.env.Logger, func() error { return v.withBook(ctx, func(b book) error { return v.run(ctx, b) }) })
		if ctx.Err() != nil {
			return
		}
		v.env.Logger.Warn("the validator has failed; trying again", zap.Error(err))
		v.show(func(shown *view) { shown.failure = err })
		if time.Since(began) > longestRetryPause {
			pause = firstRetryPause
		}
		if !rpc.Pause(ctx, pause) {
			return
		}
	}
}

func (v *Validator) withBook(ctx context.Context, work func(book) error) error {
	target, err := dbconn.Target(ctx, v.env.Subtask.To)
	if err != nil {
		return err
	}
	defer func() { _ = target.Close() }()
	return work(book{target, v.env.Subtask})
}

func (v *Validator) show(change func(*view)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	change(&v.shown)
}

// Refresh reads what the target has stored: the errors, and the place of a validator that does not run.
func (v *Validator) Refresh(ctx context.Context) error {
	return v.withBook(ctx, func(b book) error { return v.refresh(ctx, b) })
}

func (v *Validator) refresh(ctx context.Context, b book) error {
	stored, err := b.record(ctx)
	if err != nil {
		return err
	}
	errors, err := b.tally(ctx)
	if err == nil {
		v.show(func(shown *view) { shown.record, shown.errors = stored, errors })
	}
	return err
}

// Status fills in all but the stage.
func (v *Validator) Status() *pb.ValidationStatus {
	v.mu.Lock()
	defer v.mu.Unlock()
	shown, errors := v.shown, v.shown.errors
	status := &pb.ValidationStatus{
		Task: v.env.Subtask.Name, Source: v.env.Subtask.SourceID, Mode: v.env.Subtask.Validator.Mode, Warnings: slices.Clone(shown.warnings),
		ProcessedRowsStatus: shown.Processed.String(), PendingRowsStatus: shown.pending.String(),
		ErrorRowsStatus: fmt.Sprintf("new/ignored/resolved: %d/%d/%d",
			errors[pb.ValidateErrorState_NewErr], errors[pb.ValidateErrorState_IgnoredErr], errors[pb.ValidateErrorState_ResolvedErr]),
	}
	if shown.At.File != "" {
		status.ValidatorBinlog, status.ValidatorBinlogGtid = shown.At.String(), shown.At.GTID()
	}
	if v.cutover != nil {
		status.CutoverBinlogPos, status.CutoverBinlogGtid = v.cutover.position(), v.cutover.gtids
	}
	if shown.failure != nil {
		status.Result = unit.Failure(shown.failure)
	}
	return status
}

// Tables says of each shard whether it is checked, and why not.
func (v *Validator) Tables() []*pb.ValidationTableStatus {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.shown.tables
}

// Wrong counts the rows that are reported, and neither mended nor ignored.
func (v *Validator) Wrong() int64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.shown.errors[pb.ValidateErrorState_NewErr]
}

// Errors lists the reported rows in one state, or with InvalidErr in any.
func (v *Validator) Errors(ctx context.Context, state pb.ValidateErrorState) (found []*pb.ValidationError, err error) {
	err = v.withBook(ctx, func(b book) error {
		found, err = b.list(ctx, state)
		return err
	})
	return found, err
}

// Operate ignores, resolves or clears errors. It reports whether the one that is named is this source's.
func (v *Validator) Operate(ctx context.Context, request *pb.OperateValidationErrorRequest) (known bool, err error) {
	err = v.withBook(ctx, func(b book) error {
		if known, err = b.operate(ctx, request); err != nil {
			return err
		}
		return v.refresh(ctx, b)
	})
	return known, err
}
