package copier

import (
	"context"
	"maps"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/db/compare"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/source/snapshot"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/target/apply"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

const (
	// digestsAtOnce keeps a query well below the smallest max_allowed_packet in use.
	digestsAtOnce = 20_000
	// extraAtOnce bounds the rows that no shard has and that are gathered, since each batch of them waits for the other shards.
	extraAtOnce = 50_000
)

// want is what the target needs of one member's rows.
type want struct {
	groups compare.Groups
	// inserts counts them by digest, and updates holds those that have a stale row to replace.
	inserts map[string]int
	updates map[string]bool
	// collides says that another shard has one of the keys too.
	collides bool
}

// keepsFirst reports whether a row whose key is taken is left out, as on-duplicate-logical allows a copy.
func (j *Job) keepsFirst() bool {
	reason := j.order.Shards[0].Reason
	return j.Subtask.KeepsDuplicates() && (reason == checkpoint.FirstCopy || reason == checkpoint.Added)
}

// changed returns the member whose row the target has in another form, if that is all that a key's rows say.
func (j *Job) changed(g *compare.Group) *member {
	if !j.comparison.Keyed() || compare.Rows(g.Shards) != 1 || compare.Rows(g.Target) != 1 {
		return nil
	}
	if missing, _ := g.Unmatched(); len(missing) == 0 {
		return nil
	}
	return j.memberOf(g.Shards[0].Table)
}

// mend looks at some keys again, and makes the target's rows under them the members'.
func (j *Job) mend(ctx context.Context, suspects compare.Groups) error {
	for some := range j.comparison.Batches(suspects) {
		groups, err := j.lookUp(ctx, some)
		if err != nil {
			return err
		}
		wants, stale, extra := j.sort(groups)
		if maps.Copy(j.extra, extra); len(j.extra) >= extraAtOnce || j.whole {
			if err := (remover{j}).dealWithExtra(ctx); err != nil {
				return err
			}
		}
		if j.whole {
			// Without a key that the target enforces, an update could meet another row.
			if _, err := (remover{j}).remove(ctx, stale); err != nil {
				return err
			}
		}
		for _, m := range j.members {
			if w := wants[m]; w != nil {
				if err := j.supply(ctx, m, w); err != nil {
					return err
				}
			}
		}
		if !j.whole {
			if err := j.evict(ctx, stale); err != nil {
				return err
			}
		}
	}
	return nil
}

// evict deletes the rows that should have been updated and have not, for the last pass to insert anew.
func (j *Job) evict(ctx context.Context, stale compare.Groups) error {
	if j.pass.last {
		return nil
	}
	left, err := j.comparison.Lookup(ctx, []*compare.Table{j.comparison.Target}, stale)
	if err != nil {
		return err
	}
	maps.DeleteFunc(left, func(id uint64, g *compare.Group) bool {
		g.Shards = stale[id].Shards
		return j.changed(g) == nil
	})
	j.pass.deferred = j.pass.deferred || len(left) > 0
	_, err = (remover{j}).remove(ctx, left)
	return err
}

// lookUp reads the rows under some keys. Equal rows without a key can be any shard's, so where others
// may be writing them, a difference counts only once it has stood still.
func (j *Job) lookUp(ctx context.Context, suspects compare.Groups) (compare.Groups, error) {
	groups, err := j.comparison.Lookup(ctx, j.comparison.Tables(), suspects)
	if err != nil || !j.whole || len(j.comparison.Shards) == len(j.members) {
		return groups, err
	}
	shared := maps.Clone(groups)
	maps.DeleteFunc(shared, func(_ uint64, g *compare.Group) bool {
		missing, extra := g.Unmatched()
		others := slices.ContainsFunc(g.Shards, func(v compare.Version) bool { return j.memberOf(v.Table) == nil })
		ours := slices.ContainsFunc(missing, func(v compare.Version) bool { return j.memberOf(v.Table) != nil })
		return len(extra) == 0 && !(ours && others)
	})
	settled, err := j.neighbours.settle(ctx, j.comparison, shared, j.whole)
	maps.DeleteFunc(groups, func(id uint64, _ *compare.Group) bool { return shared[id] != nil })
	maps.Copy(groups, settled)
	return groups, err
}

// sort divides the differences into rows to write, rows that those replace, and rows that no shard has.
func (j *Job) sort(groups compare.Groups) (wants map[*member]*want, stale, extra compare.Groups) {
	wants, stale, extra = map[*member]*want{}, compare.Groups{}, compare.Groups{}
	missed := slices.ContainsFunc(j.members, func(m *member) bool { return m.Gap || m.Requested })
	for id, g := range groups {
		missing, surplus := g.Unmatched()
		replaced := j.changed(g) != nil
		switch {
		// After missed changes, a row that one shard alone has is that shard's own, in an older form.
		case j.keepsFirst() && !j.whole && len(g.Target) > 0 && len(g.Shards) > 0 && (len(g.Shards) > 1 || !missed):
			continue
		case replaced:
			stale[id] = g
		case len(surplus) > 0 && (j.whole || len(g.Shards) == 0):
			extra[id] = g
		}
		for _, v := range missing {
			m := j.memberOf(v.Table)
			if m == nil {
				j.lacks(v.Table, g)
				continue
			}
			if wants[m] == nil {
				wants[m] = &want{groups: compare.Groups{}, inserts: map[string]int{}, updates: map[string]bool{}}
			}
			w := wants[m]
			if w.groups[id], w.collides = g, w.collides || !j.whole && len(g.Shards) > 1; replaced && !j.whole {
				w.updates[v.Digest] = true
			}
			w.inserts[v.Digest] += v.Count
		}
	}
	return wants, stale, extra
}

// lacks notes that a copy has found another shard's row missing. A resync is asked of all sources anyway.
func (j *Job) lacks(table *compare.Table, g *compare.Group) {
	reason := j.order.Shards[0].Reason
	if len(g.Target) == 0 && (reason == checkpoint.FirstCopy || reason == checkpoint.Added) && !slices.Contains(j.lacking, table.Source) &&
		slices.Index(j.comparison.Shards, table) < len(j.comparison.Shards)-len(j.members) {
		j.lacking = append(j.lacking, table.Source)
	}
}

// supply reads the wanted rows from the snapshot, and writes them.
func (j *Job) supply(ctx context.Context, m *member, w *want) error {
	var taken error
	digest, among := j.comparison.Digest(m.table), j.comparison.Among(m.table, w.groups)
	for digests := range slices.Chunk(slices.Collect(maps.Keys(w.inserts)), digestsAtOnce) {
		condition := conjunction(among, digest+" IN ('"+strings.Join(digests, "', '")+"')")
		err := j.view.Select(ctx, m.Name, condition, digest, j.Sizes.Chunk, func(chunk snapshot.Chunk) (err error) {
			if taken == nil && m.refused == nil {
				taken, err = j.put(ctx, m, w.changes(m, chunk.Rows))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	switch {
	case taken == nil:
	case j.pass.last || w.collides:
		j.refuse(m, taken)
	default:
		j.pass.deferred = true
	}
	return nil
}

// changes picks the wanted rows from some that have their digest as the last value.
func (w *want) changes(m *member, rows []row.Row) (changes []apply.Change) {
	for _, tagged := range rows {
		r, digest := tagged[:len(tagged)-1], tagged[len(tagged)-1].Text
		if w.inserts[digest]--; w.inserts[digest] < 0 {
			continue
		}
		change := m.change(row.Change{After: r})
		if w.updates[digest] {
			change.Change = m.plan.Overwrite(change.After)
		}
		changes = append(changes, change)
	}
	return changes
}

// put writes and counts a member's changes. It stops at a key that is taken, and returns that refusal;
// any other makes the member refused.
func (j *Job) put(ctx context.Context, m *member, changes []apply.Change) (taken, err error) {
	for len(changes) > 0 {
		failure, err := j.write(ctx, changes)
		if err != nil {
			return nil, err
		}
		var left []apply.Change
		for i, change := range changes {
			switch {
			case failure != nil && i >= failure.Index && !applied(failure, change):
				left = append(left, change)
			case change.Before == nil:
				m.Inserted++
			default:
				m.Updated++
			}
		}
		switch {
		case failure == nil:
			return nil, nil
		case apply.Miscomputes(failure.Err) != "":
			j.miscomputes(m, apply.Miscomputes(failure.Err))
			for i := range left {
				left[i].Plan = m.plan
			}
			changes = left
			continue
		case !apply.Collides(failure.Err):
			j.refuse(m, failure.Err)
			return nil, nil
		case !j.keepsFirst() || j.comparison == nil:
			return failure.Err, nil
		}
		changes = left[1:]
	}
	return nil, nil
}

// miscomputes notes that the target computes other values for a member's rows, which go on without that check.
func (j *Job) miscomputes(m *member, reason string) {
	if m.Miscomputed == "" {
		j.Logger.Warn("a table differs from its target", zap.Stringer("table", m.Name), zap.String("reason", reason))
	}
	m.Miscomputed = reason
	m.plan = j.newMember(m.Shard, m.table.Definition).plan
}

func applied(failure *apply.Failure, change apply.Change) bool {
	_, found := slices.BinarySearchFunc(failure.Applied, change.At, binlog.Point.Compare)
	return found
}

func conjunction(conditions ...string) string {
	return strings.TrimPrefix(shards.Where(conditions...), " WHERE ")
}
