package copier

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/db/compare"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// remover deletes rows from the target.
type remover struct{ *Job }

// dealWithExtra deletes or counts rows that no shard has. They may be a dropped shard's, or older than
// the task, so they go only on the operator's word, or after a gap in a target that holds nothing else.
func (j remover) dealWithExtra(ctx context.Context) (err error) {
	extra := j.extra
	if j.extra = (compare.Groups{}); len(extra) == 0 {
		return nil
	}
	if !j.whole && len(j.neighbours.others) > 0 {
		// Another shard may have changed such a row's key, and needs the row until that change is written.
		if extra, err = j.neighbours.settle(ctx, j.comparison, extra, j.whole); err != nil {
			return err
		}
		maps.DeleteFunc(extra, func(_ uint64, g *compare.Group) bool { return len(g.Shards) > 0 })
	}
	if err := j.removeForsaken(ctx, extra); err != nil || len(extra) == 0 {
		return err
	}
	allowed := slices.ContainsFunc(j.members, func(m *member) bool { return m.DeleteExtra })
	gap := slices.IndexFunc(j.members, func(m *member) bool { return m.Gap })
	if !allowed && gap >= 0 {
		if allowed, err = j.neighbours.pure(ctx); err != nil {
			return err
		}
	}
	tally := &j.members[max(gap, 0)].Tally
	if !slices.ContainsFunc(j.members, func(m *member) bool { return m.DeleteExtra && !m.KeepRetired }) && (allowed || gap >= 0) {
		retired, err := j.spareRetired(ctx, extra)
		if tally.Extra, tally.Retired = tally.Extra+retired, tally.Retired+retired; err != nil {
			return err
		}
	}
	if allowed {
		return j.removeAll(ctx, extra, tally)
	}
	for _, g := range extra {
		_, surplus := g.Unmatched()
		tally.Extra += int64(compare.Rows(surplus))
	}
	return nil
}

func (j remover) removeAll(ctx context.Context, groups compare.Groups, tally *checkpoint.Tally) error {
	for some := range j.comparison.Batches(groups) {
		deleted, err := j.remove(ctx, some)
		if tally.Deleted += deleted; err != nil {
			return err
		}
	}
	return nil
}

// remove deletes the target's rows in some groups that match no shard's, and counts them.
//
// Another source may be writing one of the keys again. So the rows are deleted first, which locks
// them, and that is committed only if the shards then still are as they were.
func (j remover) remove(ctx context.Context, groups compare.Groups) (int64, error) {
	if len(groups) == 0 {
		return 0, nil
	}
	conn, err := j.Target.Conn(ctx)
	if err != nil {
		return 0, err
	}
	defer dbconn.Discard(conn)
	// The server frees the locks of a worker that freezes.
	if _, err := conn.ExecContext(ctx, "SET SESSION wait_timeout = 60"); err != nil {
		return 0, err
	}
	for groups = maps.Clone(groups); len(groups) > 0; {
		deleted, err := j.delete(ctx, conn, groups)
		if err != nil {
			return 0, err
		}
		now, err := j.neighbours.othersNow(ctx, j.comparison, groups)
		if err != nil {
			return 0, err
		}
		before := len(groups)
		maps.DeleteFunc(groups, func(id uint64, g *compare.Group) bool {
			others := slices.DeleteFunc(slices.Clone(g.Shards), func(v compare.Version) bool { return !slices.Contains(j.neighbours.others, v.Table) })
			return !compare.Same(others, now[id].Shards)
		})
		// A successor may have written the members' later changes.
		if err := j.Owner(ctx); err != nil {
			return 0, err
		}
		if len(groups) == before {
			_, err := conn.ExecContext(ctx, "COMMIT")
			return deleted, err
		}
		if _, err := conn.ExecContext(ctx, "ROLLBACK"); err != nil {
			return 0, err
		}
	}
	return 0, nil
}

func (j remover) delete(ctx context.Context, conn *sql.Conn, groups compare.Groups) (deleted int64, err error) {
	target := j.comparison.Target
	among, digest := j.comparison.Among(target, groups), j.comparison.Digest(target)
	from := "DELETE FROM " + target.Name.String()
	statements := []string{"BEGIN /*T! PESSIMISTIC */"}
	var wholly []string
	for id, g := range groups {
		_, surplus := g.Unmatched()
		for _, v := range surplus {
			if slices.ContainsFunc(g.Target, func(all compare.Version) bool { return all.Digest == v.Digest && all.Count == v.Count }) {
				wholly = append(wholly, v.Digest)
				continue
			}
			one := j.comparison.Among(target, compare.Groups{id: g})
			statements = append(statements, fmt.Sprintf("%s%s LIMIT %d", from, shards.Where(one, digest+" = '"+v.Digest+"'"), v.Count))
		}
	}
	for digests := range slices.Chunk(wholly, digestsAtOnce) {
		statements = append(statements, from+shards.Where(among, digest+" IN ('"+strings.Join(digests, "', '")+"')"))
	}
	for _, statement := range statements {
		result, err := conn.ExecContext(ctx, statement)
		if err != nil {
			return 0, err
		}
		rows, err := result.RowsAffected()
		if err != nil {
			return 0, err
		}
		deleted += rows
	}
	return deleted, nil
}
