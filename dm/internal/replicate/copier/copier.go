// Package copier makes a target table hold the rows of some of its shards. It serves the first copy,
// tables that are added later, and resyncs.
//
// A job reads one snapshot, while its shards stand still at that place of the binlog. It fills the
// target by walking each shard's key, or compares the two and writes only what differs. A long copy
// is many jobs, between which the shards catch up.
package copier

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/config/rules"
	"github.com/shardmerge/dm/dm/internal/db/compare"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/source/snapshot"
	"github.com/shardmerge/dm/dm/internal/target/apply"
)

// ErrBroken marks an error after which the Copier can write no more.
var ErrBroken = errors.New("the copy cannot write to the target")

// Options is what a Copier works with.
type Options struct {
	Subtask  *config.Subtask
	Rules    *rules.Rules
	Upstream binlog.Source
	Target   *dbconn.TargetDB
	// Owner fails unless this worker still owns the source.
	Owner func(context.Context) error
	// Peers returns the task's other sources.
	Peers func(context.Context) ([]Peer, error)
	// Hurry has a source's worker save its checkpoint now.
	Hurry  func(ctx context.Context, source string) error
	Logger *zap.Logger
	// Sizes is zero for the defaults.
	Sizes Sizes
}

// Peer is another source of the task.
type Peer struct {
	Subtask *config.Subtask
	Source  *config.Source
}

// Sizes are the units of work.
type Sizes struct {
	Chunk snapshot.Size
	compare.Limits
	// Job is how long a job goes on if it can be left for the next.
	Job time.Duration
}

var defaultSizes = Sizes{Chunk: snapshot.Size{Rows: 16000, Bytes: 4 << 20}, Limits: compare.DefaultLimits, Job: 30 * time.Second}

const (
	// transactionRows is the fewest rows that are worth a transaction of their own.
	transactionRows = 500
	// Nothing reads the marks of copied rows, so they are erased whenever there are so many.
	markLimit = 256 << 10
)

// Copier runs the jobs of one source. It is safe for concurrent use.
type Copier struct {
	Options
	mu      sync.Mutex
	applier *apply.Applier
}

// New returns a Copier that has not touched any database yet.
func New(options Options) *Copier {
	if options.Sizes == (Sizes{}) {
		options.Sizes = defaultSizes
	}
	return &Copier{Options: options}
}

// Claim fences off the source's earlier Copiers, along with their rows in flight.
func (c *Copier) Claim(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.claim(ctx)
}

func (c *Copier) claim(ctx context.Context) error {
	if c.applier != nil {
		return nil
	}
	zone, err := c.Subtask.Location()
	if err == nil {
		// Slots of its own let the binlog's rows be written meanwhile.
		c.applier, _, err = apply.Open(ctx, c.Target, apply.Options{
			MetaSchema: c.Subtask.MetaSchema, Task: c.Subtask.Name, Source: c.Subtask.SourceID + " (copy)",
			Writers: c.Subtask.PoolSize, Batch: transactionRows, Zone: zone, Owner: c.Owner, Logger: c.Logger,
		})
	}
	return err
}

// write applies changes of one shard, and returns the failure that stopped it, if any.
func (c *Copier) write(ctx context.Context, changes []apply.Change) (*apply.Failure, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range changes {
		changes[i].At.Row = uint32(i)
	}
	var failures []apply.Failure
	err := c.claim(ctx)
	if err == nil {
		failures, err = c.applier.Apply(ctx, changes)
	}
	if err == nil && c.applier.MarkBytes() > markLimit {
		err = c.applier.Commit(ctx, nil)
	}
	switch {
	case err != nil:
		return nil, errors.Join(err, ErrBroken)
	case len(failures) > 0:
		return &failures[0], nil
	}
	return nil, nil
}
