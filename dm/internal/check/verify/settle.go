package verify

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
)

const (
	// rounds bounds the looks at a key that keeps changing.
	rounds = 6
	// valuesAtOnce bounds an IN list.
	valuesAtOnce = 2000
)

// settle decides which of the pending keys truly differ.
//
// A round reads the shards, waits until the workers have applied all that the reading could have
// seen, reads the target, and reads the shards again. If the shards did not change, the target must
// equal them. A row can also change and change back between two readings, so a key is reported only
// after two rounds running have found the very same difference.
func (c *comparison) settle(ctx context.Context) error {
	steady := map[uint64]group{}
	for round := 0; round < rounds && len(c.pending) > 0; round++ {
		before, err := c.reread(ctx, c.shards)
		if err != nil {
			return err
		}
		if err := c.catchUp(ctx, c.shards); err != nil {
			return err
		}
		target, err := c.reread(ctx, []*input{c.layout.target})
		if err != nil {
			return err
		}
		after, err := c.reread(ctx, c.shards)
		if err != nil {
			return err
		}

		ids := slices.SortedFunc(maps.Keys(c.pending), func(a, b uint64) int {
			x, y := c.pending[a].label, c.pending[b].label
			return cmp.Or(cmp.Compare(len(x), len(y)), strings.Compare(x, y))
		})
		for _, id := range ids {
			now := group{label: c.pending[id].label, source: before(id).source, target: target(id).target}
			previous, seen := steady[id]
			switch {
			case agree(now.source, now.target) || agree(after(id).source, now.target):
				delete(c.pending, id)
			case !same(now.source, after(id).source):
				delete(steady, id)
			case seen && same(previous.source, now.source) && same(previous.target, now.target):
				c.report(id, now)
				delete(c.pending, id)
			default:
				steady[id] = now
			}
		}
	}
	c.found.restless += len(c.pending)
	clear(c.pending)
	return nil
}

// reread reads the rows of the pending keys from some tables.
func (c *comparison) reread(ctx context.Context, inputs []*input) (func(id uint64) group, error) {
	groups := map[uint64]*group{}
	lookup := func(id uint64) group {
		if g := groups[id]; g != nil {
			return *g
		}
		return group{}
	}
	if !c.searchable {
		return lookup, c.collect(ctx, inputs, everything, func(id uint64) bool { return c.pending[id] != nil }, groups)
	}

	var leads []string
	for _, g := range c.pending {
		leads = append(leads, g.lead)
	}
	slices.Sort(leads)
	for some := range slices.Chunk(slices.Compact(leads), valuesAtOnce) {
		where := func(in *input) string {
			literals := make([]string, len(some))
			for i, lead := range some {
				literals[i] = c.literal(in, lead)
			}
			return " WHERE " + c.lead(in) + " IN (" + strings.Join(literals, ", ") + ")"
		}
		// A collation may also match a key of another list, whose rows must not count twice.
		keep := func(id uint64) bool {
			g := c.pending[id]
			return g != nil && some[0] <= g.lead && g.lead <= some[len(some)-1]
		}
		if err := c.collect(ctx, inputs, where, keep, groups); err != nil {
			return nil, err
		}
	}
	return lookup, nil
}
