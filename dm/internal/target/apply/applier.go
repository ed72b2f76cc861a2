// Package apply writes row changes to the target, each exactly once and none altered.
//
// A round of changes is split into parts that share no key. Each part's transaction also records,
// in the marks table, the binlog points that it holds, so a successor knows what to pass over.
package apply

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/pingcap/tidb/pkg/parser/mysql"
	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/source/binlog/gtid"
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
	// Patience is how long Apply goes on with tables that must be searched. Zero is to the end.
	Patience time.Duration
	// Zone is the time zone in which the target computes generated columns and its own defaults. Nil is UTC.
	Zone *time.Location
	// Owner fails unless the caller is still the one that should write for the source.
	Owner  func(context.Context) error
	Logger *zap.Logger
}

// Change is one row change of a shard.
type Change struct {
	Plan *Plan
	At   binlog.Point
	// GTID is that of its transaction, if it has one.
	GTID gtid.ID
	row.Change
	// Safe says that the change may have been applied already, with no mark to show it.
	Safe bool
}

// Failure is a shard whose changes are not all applied. Unless it is unfinished, it cannot go on
// until an operator acts, or until it has a plan for the target as that is now.
type Failure struct {
	Shard schema.Name
	// Unfinished says that Options.Patience ran out, and Err why the table is slow. The changes can
	// be offered again as they are: each Apply gets further.
	Unfinished bool
	// Index is the shard's first change that is not applied. All its earlier ones are.
	Index int
	// Applied lists its later changes that are applied, in order.
	Applied []binlog.Point
	Err     error
}

// Marks is what has been applied since the last Commit.
type Marks struct {
	// Rows holds the points by shard, sorted.
	Rows map[schema.Name][]binlog.Point
	// GTIDs names their transactions, by the points at which those start.
	GTIDs map[binlog.Point]gtid.ID
}

// Applier is the one writer of a source's rows. Its methods must not be called concurrently.
// Once Apply or Commit has failed, only a new Open tells what the target holds, so both keep failing.
type Applier struct {
	db       *dbconn.TargetDB
	marks    marksTable
	slots    []*slot
	batch    int
	patience time.Duration
	zone     *time.Location
	logger   *zap.Logger
	broken   error
}

// Open claims the source's marks, which fences off every earlier claimant along with its commits in
// flight.
func Open(ctx context.Context, db *dbconn.TargetDB, o Options) (*Applier, Marks, error) {
	a := &Applier{db: db, batch: max(o.Batch, 1), patience: o.Patience, zone: o.Zone, logger: o.Logger}
	if a.logger == nil {
		a.logger = zap.NewNop()
	}
	a.marks = newMarksTable(db, o.MetaSchema, o.Task, o.Source)
	writers := max(o.Writers, 1)
	if err := a.marks.claim(ctx, writers, o.Owner); err != nil {
		return nil, Marks{}, a.marks.explain(err)
	}
	slots, points, err := a.marks.load(ctx)
	if err != nil {
		return nil, Marks{}, a.marks.explain(err)
	}
	for _, s := range slots[writers:] {
		slots[0].bytes += s.bytes
	}
	a.slots = slots[:writers]
	return a, sortMarks(points), nil
}

// Apply writes one round of changes, which are in binlog order within each shard. It returns the
// shards that are not done, in the order of their first changes left; all others are applied. An
// error that dbconn.Transient accepts has lasted a second or two: the caller shows it and opens anew.
func (a *Applier) Apply(ctx context.Context, changes []Change) ([]Failure, error) {
	if a.broken != nil {
		return nil, a.broken
	}
	r := newRound(changes)
	if err := a.apply(ctx, r); err != nil {
		if fence.HasCode(err, mysql.ErrLockWaitTimeout) {
			err = dmerr.Target.Wrap(err, "another session holds a lock on the target that the rows of source %s need", a.marks.source).Fix(lockRemedy)
		}
		a.broken = a.marks.explain(err)
		return nil, a.broken
	}
	return r.report(), nil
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
