package copier

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/compare"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// pass is one way through the key.
//
// A row cannot be written while a stale one holds one of its unique values. The first pass leaves such
// rows out, but gets rid of all stale ones. So a key that is taken in the last pass is a real collision.
type pass struct {
	last, deferred bool
}

func (j *Job) targetTable() *compare.Table {
	return &compare.Table{Name: j.order.Target, Definition: j.actual, TiDB: j.Target.TiDB, Read: compare.Live(j.Target)}
}

// lineUp prepares the comparison of the target with all its shards. The members come last, so that
// of equal rows it is theirs that count as missing.
func (j *Job) lineUp(ctx context.Context) error {
	if j.comparison != nil {
		return nil
	}
	tables, err := j.neighbours.otherShards(ctx, j.whole)
	if err != nil {
		return err
	}
	return j.lineUpWith(tables)
}

func (j *Job) lineUpWith(tables []*compare.Table) (err error) {
	for _, m := range j.members {
		tables = append(tables, m.table)
	}
	j.comparison, err = compare.New(j.targetTable(), tables, j.Sizes.Limits)
	return err
}

// memberOf returns nil for a table that the job does not write for.
func (j *Job) memberOf(table *compare.Table) *member {
	at := slices.Index(j.comparison.Shards, table) - (len(j.comparison.Shards) - len(j.members))
	if at < 0 || j.members[at].refused != nil {
		return nil
	}
	return j.members[at]
}

// compare goes through the key, and mends what differs.
func (j *Job) compare(ctx context.Context) error {
	if err := j.lineUp(ctx); err != nil {
		return err
	}
	if !slices.ContainsFunc(j.members, func(m *member) bool { return m.Contested }) || len(j.neighbours.sources)+len(j.order.Others) == 1 {
		return j.passes(ctx, j.resumeAt())
	}
	// The first round shows that no other shard has the keys any more. Once all that those shards did until
	// then is in the target, none of their changes can undo what the second finds or writes.
	j.deadline = time.Time{}
	if err := j.passes(ctx, nil); err != nil || !slices.ContainsFunc(j.members, func(m *member) bool { return m.refused == nil }) {
		return err
	}
	if err := j.neighbours.catchUp(ctx); err != nil {
		return err
	}
	return j.passes(ctx, nil)
}

func (j *Job) resumeAt() compare.Key {
	after := j.members[0].After
	if slices.ContainsFunc(j.members, func(m *member) bool { return !m.Compare || !slices.EqualFunc(m.After, after, bytes.Equal) }) {
		return nil
	}
	return after
}

func (j *Job) passes(ctx context.Context, after compare.Key) error {
	j.pass = pass{}
	if err := j.scan(ctx, after); err != nil || !j.pass.deferred {
		return err
	}
	j.pass = pass{last: true}
	return j.scan(ctx, nil)
}

func (j *Job) scan(ctx context.Context, after compare.Key) error {
	if after == nil {
		for _, m := range j.members {
			m.Restart()
		}
	}
	const reportEvery = 500 * time.Millisecond
	for scanner, reported := j.comparison.Scan(after), time.Now(); ; {
		done, err := scanner.Next(ctx, func(suspects compare.Groups) error { return j.mend(ctx, suspects) })
		if err != nil {
			return err
		}
		// Rows that were left out lie behind, so such a pass cannot be taken up where it stopped.
		resumable, due := j.pass == pass{}, time.Since(reported) > reportEvery
		over := done.UpTo == nil || resumable && j.overdue() || !slices.ContainsFunc(j.members, func(m *member) bool { return m.refused == nil })
		if over {
			if err := (remover{j}).dealWithExtra(ctx); err != nil {
				return err
			}
		}
		for i, m := range j.members {
			if m.refused != nil {
				continue
			}
			if column := scanner.Miscomputed[m.table]; column != "" && m.Miscomputed == "" {
				j.miscomputes(m, schema.Miscomputed(column))
			}
			m.Rows += done.Rows[len(done.Rows)-len(j.members)+i]
			if m.Done = done.UpTo == nil && !j.pass.deferred; !resumable {
				m.After = nil
			} else if len(j.extra) == 0 {
				m.After = done.UpTo
			}
			if due && !m.Done {
				j.report(m.step())
				reported = time.Now()
			}
		}
		if over {
			return nil
		}
	}
}

// guard fails if the target has another row under the key of a member's row, and no other shard
// accounts for it. Such a row was there before the task.
func (j *Job) guard(ctx context.Context) error {
	if err := j.lineUp(ctx); err != nil || j.keepsFirst() || j.Subtask.Replace {
		return err
	}
	for scanner := j.comparison.Scan(nil); ; {
		done, err := scanner.Next(ctx, func(suspects compare.Groups) error {
			groups, err := j.comparison.Lookup(ctx, j.comparison.Tables(), suspects)
			for _, id := range groups.Sorted() {
				if g := groups[id]; j.changed(g) != nil {
					return dmerr.RowDoesNotFit.New("the row %s of shard %s has a key that is taken in %s; nothing was overwritten", g.Label, g.Shards[0].Table, j.order.Target).
						Fix("Delete the row that is in the way from the target; or let `dmctl resync` overwrite such rows; " +
							"or set `on-duplicate-logical` to ignore, which keeps them, or to replace.")
				}
			}
			return err
		})
		if err != nil || done.UpTo == nil {
			return err
		}
	}
}
