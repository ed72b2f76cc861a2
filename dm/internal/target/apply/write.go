package apply

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pingcap/tidb/pkg/parser/mysql"
	"golang.org/x/sync/errgroup"

	"github.com/shardmerge/dm/dm/internal/base/guard"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// maxSearches is the most statements of one transaction that may each read a whole table.
const maxSearches = 16

var (
	errKeysChanged = errors.New("the target's keys have changed since its definition was read")
	errLockedOut   = errors.New("the table is locked")
)

// apply first writes the tables whose rows are found by key, so that they never wait for a search.
func (a *Applier) apply(ctx context.Context, r *round) error {
	keyed, searched := bySearch(r.pending(r.admit(a.logger)))
	parts := split(schedule(keyed), min(len(a.slots), max(len(keyed)/a.batch, 1)))
	var writers errgroup.Group
	var locked atomic.Bool
	for i, part := range parts {
		a.spawn(&writers, func() error {
			refusal, err := a.write(ctx, a.slots[i], &r.attempt, part)
			if a.lockedOut(refusal) {
				locked.Store(true)
			} else if mayPass(refusal) {
				return refusal
			}
			return err
		})
	}
	if err := writers.Wait(); err != nil {
		return err
	}
	if locked.Load() {
		return a.search(ctx, r, append(groupBy(r.pending(keyed), (*item).target), searched...))
	}
	if err := a.isolate(ctx, a.slots[0], &r.attempt, keyed); err != nil {
		return err
	}
	return a.search(ctx, r, searched)
}

func (a *Applier) spawn(writers *errgroup.Group, work func() error) {
	writers.Go(func() error { return guard.Call(a.logger, work) })
}

// bySearch sets apart, table by table, the items of the targets in which one must search for its row.
func bySearch(items []*item) (keyed []*item, searched [][]*item) {
	targets := map[schema.Name]bool{}
	for _, it := range items {
		if it.searches() {
			targets[it.Plan.table.Target] = true
		}
	}
	if len(targets) == 0 {
		return items, nil
	}
	for _, table := range groupBy(items, (*item).target) {
		if targets[table[0].Plan.table.Target] {
			searched = append(searched, table)
		} else {
			keyed = append(keyed, table...)
		}
	}
	return keyed, searched
}

// search gives each table one writer, since a search would lock or miss another's rows. A table that
// takes too long, or is locked, is left unfinished.
func (a *Applier) search(ctx context.Context, r *round, tables [][]*item) error {
	if len(tables) == 0 {
		return nil
	}
	var deadline time.Time
	if a.patience > 0 {
		deadline = time.Now().Add(a.patience)
	}
	free := make(chan *slot, len(a.slots))
	for _, s := range a.slots {
		free <- s
	}
	var writers errgroup.Group
	attempts := make([]*attempt, len(tables))
	for i, items := range tables {
		s, own := <-free, &attempt{failures: map[schema.Name]*Failure{}, deadline: deadline}
		attempts[i] = own
		a.spawn(&writers, func() error {
			defer func() { free <- s }()
			err := a.isolate(ctx, s, own, items)
			if errors.Is(err, errLockedOut) {
				own.postpone(items, lockedOut)
				return nil
			}
			own.postpone(items, unkeyed)
			return err
		})
	}
	err := writers.Wait()
	for _, own := range attempts {
		maps.Copy(r.failures, own.failures)
	}
	return err
}

// lockedOut reports whether a table can be left for later because someone holds a lock on it.
func (a *Applier) lockedOut(refusal error) bool {
	return a.patience > 0 && fence.HasCode(refusal, mysql.ErrLockWaitTimeout)
}

// mayPass reports whether a refusal is no fault of the changes. A statement that takes too much
// memory is first tried in halves.
func mayPass(refusal error) bool {
	return dbconn.Transient(refusal) && !fence.HasCode(refusal, errQueryMemory)
}

// isolate applies the items in binlog order. It halves whatever the target refuses, down to the
// single changes at fault, and whatever would take too many searches.
func (a *Applier) isolate(ctx context.Context, s *slot, t *attempt, items []*item) error {
	if items = t.pending(items); len(items) == 0 || t.overdue() {
		return nil
	}
	if ops := split(schedule(items), 1)[0]; countSearches(items) <= maxSearches || worthNetting(ops) {
		refusal, err := a.write(ctx, s, t, ops)
		switch {
		case err != nil || refusal == nil:
			t.advanced = true
			return err
		case a.lockedOut(refusal):
			return fmt.Errorf("%w: %w", errLockedOut, refusal)
		case mayPass(refusal), dbconn.Transient(refusal) && len(items) == 1:
			return refusal
		case fence.Tripped(refusal) && !t.trusting && slices.ContainsFunc(items, func(it *item) bool { return it.Plan.unique }):
			if err := a.recheck(ctx, t, t.pending(items)); err != nil {
				return err
			}
			t.trusting = true
			defer func() { t.trusting = false }()
			return a.isolate(ctx, s, t, items)
		case len(items) == 1:
			t.stop(items[0], items[0].refused(refusal))
			t.advanced = true
			return nil
		}
	}
	half := len(items) / 2
	if err := a.isolate(ctx, s, t, items[:half]); err != nil {
		return err
	}
	return a.isolate(ctx, s, t, items[half:])
}

func countSearches(items []*item) (count int) {
	for _, it := range items {
		if it.searches() {
			count++
		}
	}
	return count
}

// recheck stops the shards whose plans rely on keys that the target no longer has.
func (a *Applier) recheck(ctx context.Context, t *attempt, items []*item) error {
	tables := map[schema.Name]*schema.Table{}
	for _, own := range groupBy(items, func(it *item) *Plan { return it.Plan }) {
		first, known := own[0], own[0].Plan.table
		if tables[known.Target] == nil {
			actual, err := dbconn.ReadTable(ctx, a.db, known.Target)
			if err != nil {
				return err
			}
			tables[known.Target] = actual
		}
		sameParts := func(x, y schema.Index) bool { return slices.Equal(x.Parts, y.Parts) }
		if now := tables[known.Target]; now != nil && !slices.EqualFunc(now.Keys(), known.Actual.Keys(), sameParts) && !t.stopped(first) {
			t.stop(first, first.refused(errKeysChanged))
		}
	}
	return nil
}

// write applies a part in transactions of bounded size, up to the first that is refused.
func (a *Applier) write(ctx context.Context, s *slot, t *attempt, part []*op) (refusal, err error) {
	for len(part) > 0 {
		ops := part[:fitting(part, min(maxTransactionBytes, a.db.MaxPacket/2))]
		part = part[len(ops):]
		// A panic over a value is a refusal, and so is narrowed down to its row.
		var statements []string
		if refusal = guard.Call(a.logger, func() (err error) {
			statements, err = render(ops, style{tidb: a.db.TiDB, zone: a.zone, trusting: t.trusting})
			return err
		}); refusal != nil {
			return refusal, nil
		}
		items := make([]*item, 0, len(ops))
		for _, o := range ops {
			items = append(items, o.items...)
		}
		next, spill := s.adding(encodeMarks(items), &a.marks)
		if refusal, err = a.transact(ctx, s, next, append(statements, spill...)); refusal != nil || err != nil {
			return refusal, err
		}
		for _, it := range items {
			it.applied = true
		}
	}
	return nil, nil
}
