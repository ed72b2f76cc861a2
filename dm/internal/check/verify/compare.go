package verify

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/compare"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

var errGivenUp = errors.New("too many differences")

// comparison is the work on one target table.
type comparison struct {
	*run
	*compare.Comparison
	found findings
	// pending holds the keys that differed when their range was read.
	pending compare.Groups
}

func (r *run) compare(ctx context.Context, name schema.Name, members []*compare.Table) (*findings, error) {
	definition, err := r.catalog.Read(ctx, r.target, name)
	if err != nil {
		return nil, dbconn.Explain(dmerr.Target, r.Subtasks[0].To, err)
	}
	if definition.Table == nil {
		return &findings{noTable: true}, nil
	}
	c := &comparison{run: r, pending: compare.Groups{}, found: findings{keys: map[uint64]bool{}}}
	target := &compare.Table{Name: name, Definition: definition.Table, TiDB: r.target.TiDB, Read: compare.Live(r.target)}
	if c.Comparison, err = compare.New(target, members, r.Limits); err != nil {
		return nil, err
	}
	err = c.scan(ctx)
	if c.found.givenUp = errors.Is(err, errGivenUp); c.found.givenUp {
		err = nil
	}
	return &c.found, err
}

func (c *comparison) scan(ctx context.Context) error {
	for scanner := c.Scan(nil); ; {
		done, err := scanner.Next(ctx, func(suspects compare.Groups) error { return c.suspect(ctx, suspects) })
		c.found.rows, c.found.miscomputed = c.found.rows+done.TargetRows, slices.Compact(slices.Sorted(maps.Values(scanner.Miscomputed)))
		c.rowsRead.Add(done.TargetRows)
		if err != nil {
			return err
		}
		if done.UpTo == nil {
			return c.settle(ctx)
		}
	}
}

func (c *comparison) suspect(ctx context.Context, suspects compare.Groups) error {
	for id, g := range suspects {
		if c.found.keys[id] {
			continue
		}
		if c.pending[id] = g; len(c.pending) < c.suspects {
			continue
		}
		if err := c.settle(ctx); err != nil {
			return err
		}
		if c.found.missing+c.found.changed >= c.differences || !c.AllExtra && len(c.found.keys) >= c.differences {
			return errGivenUp
		}
	}
	return nil
}

// settle reports those of the pending keys that truly differ.
func (c *comparison) settle(ctx context.Context) error {
	suspects, err := c.Lookup(ctx, c.Tables(), c.pending)
	if clear(c.pending); err != nil {
		return err
	}
	if err := c.setRetiredAside(ctx, suspects); err != nil {
		return err
	}
	differ, restless, err := c.Settle(ctx, suspects, func(ctx context.Context) error { return c.catchUp(ctx, c.Shards) })
	if err == nil {
		// The workers may have come to a shard's end only now.
		err = c.setRetiredAside(ctx, differ)
	}
	for _, id := range differ.Sorted() {
		c.report(id, differ[id])
	}
	c.found.restless += restless
	return err
}

// setRetiredAside takes from some groups those that a dropped or truncated shard has left.
func (c *comparison) setRetiredAside(ctx context.Context, groups compare.Groups) error {
	record := checkpoint.Tables{MetaSchema: c.Subtasks[0].MetaSchema, Task: c.Subtasks[0].Name}.Retired(c.Comparison.Target.Name)
	retired, err := record.Among(ctx, c.target, c.Surplus(groups))
	_, rows := c.SetAside(groups, retired)
	c.found.retired += rows
	return err
}
