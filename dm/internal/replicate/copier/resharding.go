package copier

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/db/compare"
	"github.com/shardmerge/dm/dm/internal/source/snapshot"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/apply"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// reading is a job that takes no snapshot and writes no row. The order's own shards are not to be read.
func (c *Copier) reading(order Order) *Job {
	j := &Job{Copier: c, order: order}
	j.neighbours = &neighbours{Copier: c, order: &j.order}
	return j
}

// lineUpToRead lines the target up with its live shards. The comparison stays nil if the target or all shards are gone.
func (j *Job) lineUpToRead(ctx context.Context) error {
	if err := j.readTarget(ctx); err != nil || j.actual == nil {
		return err
	}
	for _, s := range j.order.Shards {
		j.members = append(j.members, j.newMember(s, s.Table))
	}
	others, err := j.neighbours.otherShards(ctx, false)
	if err != nil || len(others)+len(j.members) == 0 {
		return err
	}
	return j.lineUpWith(others)
}

// Robbed returns the sources whose shards have the keys of some rows of another, while the target lacks
// what they hold there. If that cannot be found out, it returns all sources.
func (c *Copier) Robbed(ctx context.Context, target schema.Name, from Shard, rows []row.Row) ([]string, error) {
	sources, err := c.robbed(ctx, Order{Target: target, Shards: []Shard{from}}, rows)
	if err == nil || ctx.Err() != nil {
		return sources, err
	}
	c.Logger.Warn("cannot tell whether deleted rows had moved to another shard", zap.Stringer("shard", from.Name), zap.Error(err))
	peers, err := c.Peers(ctx)
	sources = []string{c.Subtask.SourceID}
	for _, peer := range peers {
		sources = append(sources, peer.Source.SourceID)
	}
	return sources, err
}

func (c *Copier) robbed(ctx context.Context, order Order, rows []row.Row) (sources []string, err error) {
	j := c.reading(order)
	defer j.Close()
	if err := j.lineUpToRead(ctx); err != nil || j.comparison == nil || !j.comparison.Keyed() {
		return nil, err
	}
	groups, _, err := j.comparison.GroupsOf(j.members[0].table, rows)
	if err != nil {
		return nil, err
	}
	groups, err = j.comparison.Lookup(ctx, append(slices.Clone(j.neighbours.others), j.comparison.Target), groups)
	for _, g := range groups {
		missing, _ := g.Unmatched()
		for _, v := range missing {
			sources = append(sources, v.Table.Source)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(sources))), err
}

// ErrDoubtful says that a target may have missed deletes, whose rows would pass for a retired shard's.
var ErrDoubtful = errors.New("the table is diverged, so they cannot be told from other extra rows")

// Retire puts on record the rows of a target that no live shard has.
func (c *Copier) Retire(ctx context.Context, target schema.Name) error {
	j := c.reading(Order{Target: target})
	defer j.Close()
	if err := j.lineUpToRead(ctx); err != nil || j.comparison == nil {
		return err
	}
	for _, s := range j.neighbours.sources {
		state, err := c.stateOf(ctx, s.id)
		if err != nil {
			return err
		}
		for _, shard := range state.Shards {
			if shard.Target == target && (shard.Diverged != nil || shard.Copy != nil && shard.Copy.Gap) {
				return ErrDoubtful
			}
		}
	}
	for scanner := j.comparison.Scan(nil); ; {
		done, err := scanner.Next(ctx, func(suspects compare.Groups) error {
			groups, err := j.comparison.Lookup(ctx, j.comparison.Tables(), suspects)
			if err != nil {
				return err
			}
			return c.records().Retired(target).Add(ctx, c.Target, j.comparison.Surplus(groups))
		})
		if err != nil || done.UpTo == nil {
			return err
		}
	}
}

// spareRetired takes from some groups those that retired shards have left, and counts their rows.
func (j remover) spareRetired(ctx context.Context, groups compare.Groups) (int64, error) {
	// A shard that is gone upstream has its rows on record only once its worker has come to that.
	if err := j.neighbours.catchUp(ctx); err != nil {
		return 0, err
	}
	for _, s := range j.neighbours.sources {
		state, err := j.stateOf(ctx, s.id)
		if err != nil {
			return 0, err
		}
		if slices.ContainsFunc(state.Source.Retiring, func(r checkpoint.Retirement) bool { return r.Target == j.order.Target }) {
			return 0, fmt.Errorf("%w: source %s is noting the rows of a retired shard of %s", snapshot.ErrChanged, s.id, j.order.Target)
		}
	}
	retired, err := j.records().Retired(j.order.Target).Among(ctx, j.Target, j.comparison.Surplus(groups))
	_, rows := j.comparison.SetAside(groups, retired)
	return int64(rows), err
}

// Forsake puts on record those of a shard's former rows that the target has, for its copy to delete unless a
// shard still has their keys. Another row under such a key is not the shard's to take away.
func (c *Copier) Forsake(ctx context.Context, target schema.Name, from Shard, plan *apply.Plan, rows []row.Row) error {
	rows, err := apply.Unaltered(ctx, c.Target, plan, rows)
	if err != nil || len(rows) == 0 {
		return err
	}
	j := c.reading(Order{Target: target, Shards: []Shard{from}})
	defer j.Close()
	if err := j.lineUpToRead(ctx); err != nil || j.comparison == nil {
		return err
	}
	groups, _, err := j.comparison.GroupsOf(j.members[0].table, rows)
	if err != nil {
		return err
	}
	if groups, err = j.comparison.Lookup(ctx, []*compare.Table{j.comparison.Target}, groups); err != nil {
		return err
	}
	return c.records().Forsaken(from.Name, from.Since).Add(ctx, c.Target, j.comparison.Surplus(groups))
}

// removeForsaken deletes those of some extra groups that a member has given up, and takes them out.
func (j remover) removeForsaken(ctx context.Context, groups compare.Groups) error {
	for _, m := range j.members {
		if !m.Contested {
			continue
		}
		names, err := j.records().Forsaken(m.Name, m.Since).Among(ctx, j.Target, j.comparison.Surplus(groups))
		if err != nil {
			return err
		}
		forsaken, _ := j.comparison.SetAside(groups, names)
		if err := j.removeAll(ctx, forsaken, &m.Tally); err != nil {
			return err
		}
	}
	return nil
}

func (c *Copier) records() checkpoint.Tables {
	return checkpoint.Tables{MetaSchema: c.Subtask.MetaSchema, Task: c.Subtask.Name, Source: c.Subtask.SourceID}
}
