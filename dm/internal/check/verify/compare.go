package verify

import (
	"context"
	"errors"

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
		c.found.rows += done.TargetRows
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
		if len(c.found.keys) >= c.differences {
			return errGivenUp
		}
	}
	return nil
}

// settle reports those of the pending keys that truly differ.
func (c *comparison) settle(ctx context.Context) error {
	if err := c.setRetiredAside(ctx); err != nil {
		return err
	}
	differ, restless, err := c.Settle(ctx, c.pending, func(ctx context.Context) error { return c.catchUp(ctx, c.Shards) })
	for _, id := range differ.Sorted() {
		c.report(id, differ[id])
	}
	c.found.restless += restless
	clear(c.pending)
	return err
}

// setRetiredAside takes from the pending keys those whose rows a dropped or truncated shard has left.
func (c *comparison) setRetiredAside(ctx context.Context) error {
	groups, err := c.Lookup(ctx, c.Tables(), c.pending)
	if err != nil {
		return err
	}
	surplus := c.Surplus(groups)
	record := checkpoint.Retired{MetaSchema: c.Subtasks[0].MetaSchema, Task: c.Subtasks[0].Name, Target: c.Comparison.Target.Name}
	retired, err := record.Among(ctx, c.target, surplus)
	for id, g := range groups {
		if missing, extra := g.Unmatched(); len(missing) == 0 && retired[c.Name(g)] {
			c.found.retired += compare.Rows(extra)
			delete(c.pending, id)
		}
	}
	return err
}
