package compare

import (
	"context"
	"maps"
)

// looks bounds the readings of a key that keeps changing.
const looks = 6

// Settle decides which suspects truly differ while rows flow, and counts those that never rest.
//
// A look reads the shards, lets catchUp wait until the target has all that the reading could have
// seen, reads the target, and reads the shards again. If the shards did not change, the target must
// equal them. A row can also change and change back between two readings, so a key differs only
// after two looks running have found the very same difference.
func (c *Comparison) Settle(ctx context.Context, suspects Groups, catchUp func(context.Context) error) (differ Groups, restless int, err error) {
	differ, pending, steady := Groups{}, maps.Clone(suspects), Groups{}
	for look := 0; look < looks && len(pending) > 0; look++ {
		before, err := c.Lookup(ctx, c.Shards, pending)
		if err != nil {
			return nil, 0, err
		}
		if err := catchUp(ctx); err != nil {
			return nil, 0, err
		}
		target, err := c.Lookup(ctx, []*Table{c.Target}, before)
		if err != nil {
			return nil, 0, err
		}
		after, err := c.Lookup(ctx, c.Shards, pending)
		if err != nil {
			return nil, 0, err
		}
		for id, now := range target {
			now.Shards = before[id].Shards
			later, previous := &Group{Shards: after[id].Shards, Target: now.Target}, steady[id]
			switch {
			case now.agrees() || later.agrees():
				delete(pending, id)
			case !Same(now.Shards, later.Shards):
				delete(steady, id)
			case previous != nil && Same(previous.Shards, now.Shards) && Same(previous.Target, now.Target):
				differ[id] = now
				delete(pending, id)
			default:
				steady[id] = now
			}
		}
	}
	return differ, len(pending), nil
}
