// Package fullcopy copies a source's tables to the target, as they were at one point of its binlog.
//
// The dump reads one snapshot into files and leaves the target's tables alone, so an interrupted
// dump simply starts again. The load writes each batch in one transaction with its progress mark,
// so an interrupted load goes on exactly where it was.
package fullcopy

import (
	"context"
	"errors"
	"os"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/config/rules"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/pb"
)

// Options is what a copy works with.
type Options struct {
	Subtask  *config.Subtask
	Source   *config.Source
	Rules    *rules.Rules
	Upstream binlog.Source
	Target   *dbconn.TargetDB
	// Owner fails unless this worker still owns the source.
	Owner  func(context.Context) error
	Logger *zap.Logger
}

// Copy is the full copy of one source.
type Copy struct {
	Options
	sizes    sizes
	progress progress
}

// sizes are the units of work.
type sizes struct {
	rangeRows  int   // rows that one SELECT reads
	batchBytes int   // text that one transaction inserts
	partBytes  int64 // the least text that one writer loads in sequence
}

// New returns a copy that has not touched any database yet.
func New(options Options) *Copy {
	if options.Logger == nil {
		options.Logger = zap.NewNop()
	}
	return &Copy{Options: options, sizes: sizes{rangeRows: 100_000, batchBytes: 256 << 10, partBytes: 2 << 20}}
}

// Status reports the unit, Dump or Load, and its progress. It may be called while Run runs.
func (c *Copy) Status() *pb.SubTaskStatus {
	status := c.progress.status()
	status.Name = c.Subtask.Name
	return status
}

// Run takes the copy from wherever it stands to its end. Once it is complete, Run returns the
// stored result without reading the upstream.
func (c *Copy) Run(ctx context.Context) (*Result, error) {
	result, err := c.run(ctx)
	if err != nil && ctx.Err() != nil {
		return nil, ctx.Err()
	}
	// The dump explains its own errors, so a bare one is the target's.
	return result, dbconn.Explain(dmerr.Target, c.Subtask.To, err)
}

func (c *Copy) run(ctx context.Context) (*Result, error) {
	ledger := newLedger(c.Target, c.Subtask)
	// Listed before the claim, these cannot include a successor's dump.
	earlier := c.dumps()
	state, err := ledger.state(ctx)
	if err != nil {
		return nil, err
	}
	if state.Phase != complete {
		if state, err = ledger.claim(ctx, c.Owner); err != nil {
			return nil, err
		}
		c.remove(earlier, state.Dump)
		if state, err = c.copy(ctx, ledger, state); err != nil {
			return nil, err
		}
	}
	result, err := ledger.result(ctx)
	if err != nil {
		return nil, err
	}
	c.progress.startLoad(result.At, state.Bytes, state.Bytes)
	if c.Subtask.CleanDumpFile {
		c.remove([]string{state.Dump}, "")
	}
	return result, nil
}

func (c *Copy) copy(ctx context.Context, ledger *ledger, s state) (state, error) {
	var m *manifest
	if s.Phase == loading {
		loaded, err := ledger.loaded(ctx)
		if err != nil {
			return s, err
		}
		if sum(loaded) == s.Bytes && s.Bytes > 0 {
			s.Phase = complete
			return s, ledger.save(ctx, s)
		}
		if m, err = readManifest(c.dumpDir(s.Dump)); err != nil {
			c.Logger.Warn("the dump that was being loaded cannot be read here", zap.Error(err))
			if s, err = c.abandon(ctx, ledger, s, err); err != nil {
				return s, err
			}
		}
	}
	if s.Phase == clearing {
		if err := c.clear(ctx, ledger, s); err != nil {
			return s, err
		}
		c.remove([]string{s.Dump}, "")
	}
	if m == nil {
		var err error
		if m, err = c.dump(ctx); err != nil {
			return s, err
		}
		host, _ := os.Hostname()
		s = state{Phase: loading, Dump: m.ID, Host: host, Dir: m.dir, Bytes: m.bytes()}
		if err := ledger.register(ctx, s, m); err != nil {
			return s, err
		}
	}

	err := c.load(ctx, ledger, m)
	if errors.Is(err, errDamaged) {
		// Without its manifest, the next run takes the dump for lost.
		_ = os.Remove(m.path())
		return s, dmerr.FullCopy.Wrap(err, "cannot read the dump in %s", m.dir).
			Fix("check the worker's disk, then resume-task, which starts the copy again if that is safe")
	}
	if err != nil {
		return s, err
	}
	c.Logger.Info("the full copy is complete", zap.Int64("bytes", s.Bytes), zap.Stringer("at", m.At))
	s.Phase = complete
	return s, ledger.save(ctx, s)
}

func sum(numbers []int64) (total int64) {
	for _, n := range numbers {
		total += n
	}
	return total
}
