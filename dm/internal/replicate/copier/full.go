package copier

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/guard"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/source/snapshot"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
	"github.com/shardmerge/dm/dm/pb"
)

// Full is the copy of task-mode full: all tables from one snapshot, with no binlog to follow. A run
// that finds another's rows compares the tables, and so writes only what is left.
type Full struct {
	mu      sync.Mutex
	tables  map[schema.Name]*Progress
	steps   map[schema.Name]checkpoint.CopyProgress
	outcome entry
}

// Run copies the tables, unless that has been done.
func (f *Full) Run(ctx context.Context, c *Copier) error {
	const attempts = 5
	for attempt := 1; ; attempt++ {
		if err := f.run(ctx, c); !errors.Is(err, snapshot.ErrChanged) || attempt == attempts {
			return err
		}
	}
}

func (f *Full) run(ctx context.Context, c *Copier) error {
	e, err := c.takeLedger(ctx)
	if err != nil {
		return err
	}
	if e.Phase == complete && e.Version == dumpFormat {
		dump, err := c.readCatalog(ctx)
		if e.At = dump.At; err != nil {
			return err
		}
	}
	if f.show(e, nil); e.Phase == complete {
		return nil
	}
	if err := c.Claim(ctx); err != nil {
		return err
	}
	tables, err := c.tables(ctx, new(shards.Catalog))
	if err != nil {
		return err
	}
	orders, err := c.ordersOf(ctx, tables, &e)
	if err != nil {
		return err
	}
	databases, err := c.Databases(ctx)
	if err != nil {
		return err
	}
	if err := firstFailure(c.Prepare(ctx, tables, slices.Collect(maps.Keys(databases)))); err != nil {
		return err
	}
	view, at, err := c.viewOfAll(ctx, tables)
	if err != nil {
		return err
	}
	defer view.Close()
	// Nothing is written before every table has passed its guard.
	for _, order := range orders {
		if order.Shards[0].Guarded {
			job, err := c.OpenWith(ctx, order, view)
			if err != nil {
				return err
			}
			job.Close()
		}
	}
	e.Phase, e.At = loading, at
	if err := c.record(ctx, e); err != nil {
		return err
	}
	f.show(e, orders)
	group, jobs := errgroup.WithContext(ctx)
	group.SetLimit(max(c.Subtask.Threads, 1))
	for _, order := range orders {
		group.Go(func() error { return guard.Call(c.Logger, func() error { return f.copy(jobs, c, order, view) }) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	e.Phase, e.Bytes = complete, f.Status().GetLoad().FinishedBytes
	for _, order := range orders {
		if extra := f.tables[order.Target].Extra; extra > 0 && order.Shards[0].Gap {
			e.Doubtful = append(e.Doubtful, doubt{order.Target, extra})
		}
	}
	if err := c.record(ctx, e); err != nil {
		return err
	}
	f.show(e, nil)
	return nil
}

// ordersOf returns an order for each target. Before the first row, it notes in the entry which have rows of others.
func (c *Copier) ordersOf(ctx context.Context, tables []Table, e *entry) ([]Order, error) {
	occupied, err := c.Occupied(ctx, tables)
	if err != nil {
		return nil, err
	}
	entries, err := c.entries(ctx)
	if err != nil {
		return nil, err
	}
	sizes, err := Measure(ctx, c.Upstream.DB, namesOf(tables))
	if err != nil {
		return nil, err
	}
	var orders []Order
	places := map[schema.Name]int{}
	for _, t := range tables {
		if _, known := places[t.Target]; !known {
			// A source that has begun on the table knows how it was before. A dump kept no such record.
			vouched := slices.ContainsFunc(slices.Collect(maps.Values(entries)), func(other entry) bool { return slices.Contains(other.Clean, t.Target) })
			if occupied[t.Target] && !vouched {
				e.Strays.Add(t.Target, schema.Name{})
			} else if !slices.Contains(e.Clean, t.Target) {
				e.Clean = append(e.Clean, t.Target)
			}
			places[t.Target] = len(orders)
			orders = append(orders, Order{Target: t.Target, Pure: e.Strays[t.Target.String()] == nil})
		}
		order := &orders[places[t.Target]]
		work := *checkpoint.AfterGap(checkpoint.FirstCopy, time.Now())
		if e.Phase == "" || !occupied[t.Target] {
			work.Gap, work.Blank, work.Guarded, work.Compare = false, true, occupied[t.Target] && !order.Pure, occupied[t.Target] && !order.Pure
		}
		work.Estimate = sizes[t.Name].Rows
		order.Shards = append(order.Shards, Shard{Name: t.Name, Table: t.Table, Copy: work})
	}
	return orders, nil
}

// viewOfAll returns a snapshot and, if it can be had exactly, its place in the binlog.
func (c *Copier) viewOfAll(ctx context.Context, tables []Table) (*snapshot.Snapshot, binlog.Location, error) {
	if len(tables) > 0 {
		view, err := snapshot.TakeExact(ctx, c.Upstream, namesOf(tables), true)
		if err == nil {
			at, err := c.Upstream.At(ctx, view.Low.File, view.Low.Offset)
			if err != nil {
				at = view.Low
			}
			return view, at, nil
		}
		c.Logger.Info("the copy has no binlog position", zap.Error(err))
	}
	view, err := snapshot.TakeUnplaced(ctx, c.Upstream)
	return view, binlog.Location{}, err
}

func (f *Full) copy(ctx context.Context, c *Copier, order Order, view *snapshot.Snapshot) error {
	for i := range order.Shards {
		order.Shards[i].Guarded = false
	}
	job, err := c.OpenWith(ctx, order, view)
	if err != nil {
		return err
	}
	defer job.Close()
	report := func(step Step) { f.note(order.Target, step) }
	outcome, err := job.Run(ctx, order, report)
	for _, step := range outcome.Steps {
		if report(step); err == nil {
			err = step.Refused
		}
	}
	return err
}

func (f *Full) show(e entry, orders []Order) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.outcome, f.tables, f.steps = e, map[schema.Name]*Progress{}, map[schema.Name]checkpoint.CopyProgress{}
	for _, order := range orders {
		shown := &Progress{Target: order.Target, Reason: checkpoint.FirstCopy, Since: time.Now(), State: Waiting}
		for _, s := range order.Shards {
			shown.Estimate += s.Estimate
		}
		f.tables[order.Target] = shown
	}
	for _, d := range e.Doubtful {
		f.tables[d.Target] = &Progress{Target: d.Target, Reason: checkpoint.FirstCopy, State: Finished, Tally: checkpoint.Tally{Extra: d.Rows},
			Cause: dmerr.FullCopy.New("the copy was interrupted, and %s has rows that no shard has; they may have been deleted upstream meanwhile", d.Target).
				Fix("`dmctl verify-task` lists them.")}
	}
}

func (f *Full) note(target schema.Name, step Step) {
	f.mu.Lock()
	defer f.mu.Unlock()
	shown, before := f.tables[target], f.steps[step.Name]
	f.steps[step.Name] = step.CopyProgress
	if shown.State = Copying; shown.Began.IsZero() {
		shown.Began = time.Now()
	}
	shown.Rows, shown.Bytes = shown.Rows+step.Rows-before.Rows, shown.Bytes+step.Bytes-before.Bytes
	if shown.Extra += step.Extra - before.Extra; step.Done {
		shown.State = Finished
	}
}

// Status reports the progress. It may be called while Run runs.
func (f *Full) Status() *pb.SubTaskStatus {
	f.mu.Lock()
	defer f.mu.Unlock()
	var tables []Progress
	for _, name := range slices.SortedFunc(maps.Keys(f.tables), shards.Compare) {
		tables = append(tables, *f.tables[name])
	}
	status := &pb.SubTaskStatus{Copies: Describe(tables)}
	ShowLoad(status, tables, f.outcome.At)
	if load := status.GetLoad(); f.outcome.Phase == complete {
		load.FinishedBytes, load.TotalBytes, load.Progress = f.outcome.Bytes, f.outcome.Bytes, percent(1)
	}
	return status
}
