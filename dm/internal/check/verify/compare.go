package verify

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// comparison is the work on one target table.
type comparison struct {
	*run
	*layout
	found   findings
	buckets []bucket
	// pending holds the keys that differed when their range was read.
	pending map[uint64]*group
}

// bucket sums the rows whose keys hash to it. The target's are subtracted.
type bucket struct {
	sum  atomic.Uint64
	rows atomic.Int64
}

func (r *run) compare(ctx context.Context, name schema.Name, members []shard) (*findings, error) {
	definition, err := r.catalog.Read(ctx, r.target, name)
	if err != nil {
		return nil, dbconn.Explain(dmerr.Target, r.Subtasks[0].To, err)
	}
	if definition.Table == nil {
		return &findings{noTable: true}, nil
	}
	c := &comparison{run: r, layout: r.layout(name, definition.Table, members), pending: map[uint64]*group{}}
	if len(c.columns) == 0 {
		return nil, dmerr.SchemaMismatch.New("%s stores no column of its shards", name).Fix("check the task's routes")
	}
	c.buckets = make([]bucket, 1<<18)
	if c.ranged {
		c.buckets = c.buckets[:1<<14]
	}

	// Where collations order the keys differently, a row may lie in different ranges on the two
	// sides. That only makes it a suspect, and the second look is by key.
	var after *string
	for !c.givenUp() {
		upTo, err := c.boundary(ctx, after)
		if err != nil {
			return nil, c.layout.target.failed(err)
		}
		if err := c.compareRange(ctx, c.between(after, upTo)); err != nil {
			return nil, err
		}
		if after = upTo; after == nil {
			break
		}
	}
	return &c.found, c.settle(ctx)
}

func (c *comparison) givenUp() bool {
	c.found.givenUp = len(c.found.keys) >= c.differences
	return c.found.givenUp
}

// boundary returns where the range that follows after ends, or nil if it is the last.
func (c *comparison) boundary(ctx context.Context, after *string) (*string, error) {
	if !c.ranged {
		return nil, nil
	}
	// Each range asks every shard, so with many shards the ranges are longer.
	rows := max(c.rangeRows, c.rangeRows*len(c.shards)/32)
	in := c.layout.target
	var value string
	err := in.db.QueryRowContext(ctx, fmt.Sprintf("SELECT %s FROM %s%s ORDER BY %[1]s LIMIT 1 OFFSET %[4]d",
		c.lead(in), in.name, c.between(after, nil)(in), rows-1)).Scan(&value)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	return &value, err
}

func (l *layout) between(after, upTo *string) filter {
	return func(in *input) (where string) {
		joint := " WHERE "
		if after != nil {
			where, joint = joint+l.lead(in)+" > "+l.literal(in, *after), " AND "
		}
		if upTo != nil {
			where += joint + l.lead(in) + " <= " + l.literal(in, *upTo)
		}
		return where
	}
}

func (c *comparison) bucketOf(id uint64) int { return int(id % uint64(len(c.buckets))) }

func (c *comparison) compareRange(ctx context.Context, where filter) error {
	clear(c.buckets)
	before := c.rowsRead.Load()
	err := c.scan(ctx, c.inputs(), where, func(row *scanned) {
		b, sum := &c.buckets[c.bucketOf(row.id)], c.checksum(row)
		if row.in.from == nil {
			sum = -sum
			c.rowsRead.Add(1)
		}
		b.sum.Add(sum)
		b.rows.Add(1)
	})
	if err != nil {
		return err
	}
	c.found.rows += c.rowsRead.Load() - before

	rowsAtOnce := int64(c.detailBytes / (8*len(c.columns) + 200))
	chosen, rows := map[int]bool{}, int64(0)
	for i := range c.buckets {
		if b := &c.buckets[i]; b.sum.Load() != 0 {
			chosen[i], rows = true, rows+b.rows.Load()
		}
		if rows >= rowsAtOnce || rows > 0 && i == len(c.buckets)-1 {
			if err := c.inspect(ctx, where, chosen); err != nil || c.givenUp() {
				return err
			}
			chosen, rows = map[int]bool{}, 0
		}
	}
	return nil
}

// inspect reads some buckets of a range again, to find the keys that differ.
func (c *comparison) inspect(ctx context.Context, where filter, buckets map[int]bool) error {
	groups := map[uint64]*group{}
	if err := c.collect(ctx, c.inputs(), where, func(id uint64) bool { return buckets[c.bucketOf(id)] }, groups); err != nil {
		return err
	}
	for id, g := range groups {
		if agree(g.source, g.target) || c.found.keys[id] {
			continue
		}
		if c.pending[id] = (&group{label: g.label, lead: g.lead}); len(c.pending) >= c.suspects {
			if err := c.settle(ctx); err != nil || c.givenUp() {
				return err
			}
		}
	}
	return nil
}
