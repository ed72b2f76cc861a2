package copier

import (
	"context"
	"errors"
	"maps"

	"golang.org/x/sync/errgroup"

	"github.com/shardmerge/dm/dm/internal/base/guard"
	"github.com/shardmerge/dm/dm/internal/db/compare"
	"github.com/shardmerge/dm/dm/internal/source/snapshot"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/target/apply"
)

var (
	// errCompare ends a walk that has met something which only a comparison can put right.
	errCompare = errors.New("the table has to be compared")
	// errEnough ends a reading early.
	errEnough = errors.New("enough has been read")
)

// walker fills a target that has none of the members' rows yet, or only the first of them.
type walker struct{ *Job }

// walk inserts the members' rows, each member's in the order of its key.
func (j walker) walk(ctx context.Context) error {
	for _, m := range j.members {
		if err := j.walkOne(ctx, m); err != nil && !errors.Is(err, errEnough) {
			return err
		}
		if j.overdue() {
			break
		}
	}
	for _, m := range j.members {
		if !m.Done {
			continue
		}
		if sound, err := j.sound(ctx, m); err != nil {
			return err
		} else if !sound {
			return errCompare
		}
	}
	return nil
}

// walkOne reads the next chunk while the last is written.
func (j walker) walkOne(ctx context.Context, m *member) error {
	type keyed struct {
		snapshot.Chunk
		last snapshot.Key
	}
	chunks, stopped := make(chan keyed), make(chan struct{})
	var reader errgroup.Group
	after := m.After
	reader.Go(func() error {
		defer close(chunks)
		return guard.Call(j.Logger, func() error {
			// Cancelling a query would end the session, and with it the snapshot.
			return j.view.Walk(ctx, m.Name, m.table.Where, after, j.Sizes.Chunk, func(chunk snapshot.Chunk, last snapshot.Key) error {
				select {
				case chunks <- keyed{chunk, last}:
					return nil
				case <-stopped:
					return errEnough
				}
			})
		})
	})
	var err error
	crowded := m.Replayed
	for chunk := range chunks {
		if j.whole || chunk.last == nil {
			err = j.insertAll(ctx, m, chunk.Rows)
		} else {
			crowded, err = j.insert(ctx, m, chunk.Rows, crowded)
		}
		if err != nil {
			break
		}
		m.After, m.Rows, m.Bytes = chunk.last, m.Rows+int64(len(chunk.Rows)), m.Bytes+int64(chunk.Bytes)
		if j.report(m.step()); chunk.last != nil && j.overdue() {
			err = errEnough
			break
		}
	}
	close(stopped)
	if failure := reader.Wait(); err == nil {
		err = failure
	}
	m.Done = err == nil
	return err
}

// insert writes a chunk. If it is crowded, the target is likely to have some of its rows already, so
// it is asked first. The result says whether this one turned out to be.
func (j walker) insert(ctx context.Context, m *member, rows []row.Row, crowded bool) (bool, error) {
	if !crowded {
		if err := j.insertAll(ctx, m, rows); !errors.Is(err, errCompare) {
			return false, err
		}
		// The row that is in the way cannot be the shard's own.
		if m.Contested = m.Contested || m.Blank && !j.keepsFirst(); m.Contested {
			return true, errCompare
		}
	}
	if err := j.lineUp(ctx); err != nil {
		return true, err
	}
	if !j.comparison.Keyed() {
		return true, errCompare
	}
	present, ids, err := j.comparison.GroupsOf(m.table, rows)
	if err != nil {
		return true, errCompare
	}
	if present, err = j.comparison.Lookup(ctx, []*compare.Table{j.comparison.Target}, present); err != nil {
		return true, err
	}
	maps.DeleteFunc(present, func(_ uint64, g *compare.Group) bool { return len(g.Target) == 0 })
	var absent []row.Row
	for i, r := range rows {
		if present[ids[i]] == nil {
			absent = append(absent, r)
		}
	}
	switch err = j.mend(ctx, present); {
	case err != nil:
	case j.pass.deferred:
		err = errCompare
	case m.refused != nil:
		err = errEnough
	default:
		err = j.insertAll(ctx, m, absent)
	}
	return len(present) > 0, err
}

func (j walker) insertAll(ctx context.Context, m *member, rows []row.Row) error {
	changes := make([]apply.Change, len(rows))
	for i, r := range rows {
		changes[i] = m.change(row.Change{After: r})
	}
	switch taken, err := j.put(ctx, m, changes); {
	case err != nil:
		return err
	case m.refused != nil:
		return errEnough
	case taken != nil:
		return errCompare
	}
	return nil
}

// probeRows is how many of a shard's first rows are looked for afterwards. A few may have come back with the binlog.
const probeRows = 500

// sound reports whether a member that has been walked needs no comparison.
func (j walker) sound(ctx context.Context, m *member) (bool, error) {
	if m.Replayed {
		// A change that was repeated may have overwritten another shard's row with the same key.
		if merged, err := j.neighbours.merged(ctx); err != nil || merged {
			return false, err
		}
	}
	if m.Rows == 0 {
		return true, nil
	}
	// The target may have been emptied, or dropped and made anew, since the first rows went in.
	if j.whole {
		var rows, written int64
		for _, one := range j.members {
			written += one.Rows
		}
		err := j.Target.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+j.order.Target.String()).Scan(&rows)
		return rows >= written, err
	}
	alone, err := compare.New(j.targetTable(), []*compare.Table{new(*m.table)}, j.Sizes.Limits)
	if err != nil {
		return false, err
	}
	var first compare.Groups
	err = j.view.Walk(ctx, m.Name, m.table.Where, nil, snapshot.Size{Rows: probeRows, Bytes: j.Sizes.Chunk.Bytes}, func(chunk snapshot.Chunk, _ snapshot.Key) error {
		first, _, _ = alone.GroupsOf(alone.Shards[0], chunk.Rows) // A key that cannot be spelled leaves no probe.
		return errEnough
	})
	if err != nil && !errors.Is(err, errEnough) {
		return false, err
	}
	found, err := alone.Lookup(ctx, []*compare.Table{alone.Target}, first)
	for _, g := range found {
		if len(g.Target) == 0 {
			return false, err
		}
	}
	return true, err
}
