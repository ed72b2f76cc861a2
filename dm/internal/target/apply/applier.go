// Package apply writes row changes to the target, each exactly once and none altered.
//
// A round of changes is split into parts that share no key. Each part's transaction also records,
// in the marks table, the binlog points that it holds, so a successor knows what to pass over.
package apply

import (
	"context"
	"slices"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Options configures an Applier.
type Options struct {
	MetaSchema, Task, Source string
	// Writers is the most transactions that run at once.
	Writers int
	// Batch is the fewest changes that are worth a transaction of their own.
	Batch int
	// Owner fails unless the caller is still the one that should write for the source.
	Owner  func(context.Context) error
	Logger *zap.Logger
}

// Change is one row change of a shard.
type Change struct {
	Plan *Plan
	At   binlog.Point
	row.Change
	// Safe says that the change may have been applied already, with no mark to show it.
	Safe bool
}

// Failure is a shard that cannot go on until an operator acts.
type Failure struct {
	Shard schema.Name
	// Index is the shard's first change that is not applied. All its earlier ones are.
	Index int
	// Applied lists its later changes that are applied, in order.
	Applied []binlog.Point
	Err     error
}

// Applier is the one writer of a source's rows. Its methods must not be called concurrently.
// Once Apply or Commit has failed, only a new Open tells what the target holds, so both keep failing.
type Applier struct {
	db     *dbconn.TargetDB
	marks  marksTable
	slots  []*slot
	batch  int
	logger *zap.Logger
	broken error
}

// Open claims the source's marks, which fences off every earlier claimant along with its commits in
// flight. It returns the points applied since the last Commit, sorted, by shard.
func Open(ctx context.Context, db *dbconn.TargetDB, o Options) (*Applier, map[schema.Name][]binlog.Point, error) {
	a := &Applier{db: db, batch: max(o.Batch, 1), logger: o.Logger}
	if a.logger == nil {
		a.logger = zap.NewNop()
	}
	a.marks = newMarksTable(db, o.MetaSchema, o.Task, o.Source)
	writers := max(o.Writers, 1)
	if err := a.marks.claim(ctx, writers, o.Owner); err != nil {
		return nil, nil, a.marks.explain(err)
	}
	slots, points, err := a.marks.load(ctx)
	if err != nil {
		return nil, nil, a.marks.explain(err)
	}
	for _, s := range slots[writers:] {
		slots[0].bytes += s.bytes
	}
	a.slots = slots[:writers]
	return a, points, nil
}

// Apply writes one round of changes, which are in binlog order within each shard. It returns the
// shards that the target stopped, in the order of their failing changes; all others are applied.
func (a *Applier) Apply(ctx context.Context, changes []Change) ([]Failure, error) {
	if a.broken != nil {
		return nil, a.broken
	}
	r := newRound(changes)
	if err := a.apply(ctx, r); err != nil {
		a.broken = a.marks.explain(err)
		return nil, a.broken
	}
	return r.report(), nil
}

func (a *Applier) apply(ctx context.Context, r *round) error {
	pending := r.pending(r.admit())
	parts := split(schedule(pending), min(len(a.slots), max(len(pending)/a.batch, 1)))
	var writers errgroup.Group
	for i, part := range parts {
		writers.Go(func() error {
			_, err := a.write(ctx, a.slots[i], part)
			return err
		})
	}
	if err := writers.Wait(); err != nil {
		return err
	}
	return a.isolate(ctx, r, pending)
}

// isolate applies what the parallel writers left, in binlog order. It halves whatever the target
// refuses, down to the single changes at fault.
func (a *Applier) isolate(ctx context.Context, r *round, items []*item) error {
	if items = r.pending(items); len(items) == 0 {
		return nil
	}
	for _, part := range split(schedule(items), 1) {
		refusal, err := a.write(ctx, a.slots[0], part)
		switch {
		case err != nil || refusal == nil:
			return err
		case dbconn.Transient(refusal):
			return refusal
		case len(items) == 1:
			r.stop(items[0], items[0].refused(refusal))
			return nil
		}
	}
	half := len(items) / 2
	if err := a.isolate(ctx, r, items[:half]); err != nil {
		return err
	}
	return a.isolate(ctx, r, items[half:])
}

// write applies a part in transactions of bounded size, up to the first that is refused.
func (a *Applier) write(ctx context.Context, s *slot, part []*op) (refusal, err error) {
	for len(part) > 0 {
		ops := part[:fitting(part, min(maxTransactionBytes, a.db.MaxPacket/2))]
		part = part[len(ops):]
		statements, refusal := render(ops, a.db.TiDB)
		if refusal != nil {
			return refusal, nil
		}
		var items []*item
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

// Commit runs the caller's checkpoint statements in one fenced transaction, which also erases all
// marks of the source. The checkpoint must therefore account for every mark that still matters.
func (a *Applier) Commit(ctx context.Context, statements []string) error {
	if a.broken != nil {
		return a.broken
	}
	refusal, err := a.transact(ctx, a.slots[0], slotMarks{}, slices.Concat(a.marks.erase(), statements))
	if err != nil {
		a.broken = a.marks.explain(err)
	} else if refusal != nil {
		a.broken = dmerr.Target.Wrap(refusal, "cannot write the checkpoint of source %s", a.marks.source).Fix(metaRemedy)
	} else {
		for _, s := range a.slots {
			s.slotMarks = slotMarks{}
		}
	}
	return a.broken
}

// MarkBytes returns the size of the marks stored since the last Commit.
func (a *Applier) MarkBytes() int {
	total := 0
	for _, s := range a.slots {
		total += s.bytes
	}
	return total
}
