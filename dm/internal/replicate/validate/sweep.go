package validate

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/shardmerge/dm/dm/internal/db/compare"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pb"
)

// The sweep goes through all tables again and again, a slice in each round. It finds the rows that
// have gone wrong without a change in the binlog, and the reported rows that are right again.

const (
	// sweepShare divides validate-interval into the time that the sweep may work in a round.
	sweepShare = 10
	// layoutLife bounds how long DDL on another source, or on the target, goes unnoticed.
	layoutLife = time.Minute
)

// sweeper is where a run's sweep stands.
type sweeper struct {
	// queue holds the tables that are left of this pass.
	queue []schema.Name
}

// sweep is a pass through one table.
type sweep struct {
	after compare.Key
	// unseen holds the reported rows that have not differed in this pass. It is nil before the pass.
	unseen map[rowID]bool
}

// sweepOn does a round's slice, which ends with the pass at the latest.
func (r *run) sweepOn(ctx context.Context) {
	if len(r.queue) == 0 {
		r.queue = slices.SortedFunc(maps.Keys(r.own.byTarget), shards.Compare)
	}
	// The task's other sources sweep the tables that they share with this one.
	budget := time.Duration(r.env.Subtask.Validator.ValidateInterval) / sweepShare / time.Duration(1+len(r.peers))
	if r.behind {
		budget /= restWhileBehind
	}
	for budget > 0 && len(r.queue) > 0 && ctx.Err() == nil {
		began, done := time.Now(), true
		names := r.own.byTarget[r.queue[0]]
		if slices.ContainsFunc(names, r.own.level) && !slices.ContainsFunc(names, func(name schema.Name) bool { return r.own.state.Shards[name].Copy != nil }) {
			t := r.table(r.queue[0])
			if t.layout != nil && time.Since(t.prepared) > layoutLife {
				t.layout = nil
			}
			r.attempt(ctx, t, func() (err error) {
				done, err = r.sweepRange(ctx, t)
				return err
			})
			done = done || t.problem != nil
		}
		if budget -= time.Since(began); done {
			r.queue = r.queue[1:]
		}
		_ = r.rest(ctx) // The loop sees the end of ctx.
	}
}

// sweepRange compares the next range of a table, and reports whether that was its last.
func (r *run) sweepRange(ctx context.Context, t *table) (last bool, err error) {
	if t.sweep.unseen == nil {
		t.sweep.unseen = map[rowID]bool{}
		for id, state := range r.standing {
			if state == pb.ValidateErrorState_NewErr && id.target == t.name.String() {
				t.sweep.unseen[id] = true
			}
		}
	}
	// Strays have a limit of their own, since they wait for as long as any source is behind.
	found, waiting := map[uint64]suspect{}, map[bool]int{}
	for _, s := range t.suspects {
		waiting[s.stray()]++
	}
	done, err := t.Scan(t.sweep.after).Next(ctx, func(differing compare.Groups) error {
		for id, g := range differing {
			delete(t.sweep.unseen, idOf(t.name, g))
			s := suspect{Group: g}
			if _, known := t.suspects[id]; !known && waiting[s.stray()] < mostErrors && r.worthJudging(t, s) {
				found[id] = s
				waiting[s.stray()]++
			}
		}
		return nil
	})
	if err != nil {
		return false, err
	}
	if t.sweep.after = done.UpTo; done.UpTo == nil {
		for id := range t.sweep.unseen {
			if err := r.book.mended(ctx, id); err != nil {
				return false, err
			}
		}
		t.sweep = sweep{}
	}
	return done.UpTo == nil, r.suspect(ctx, t, found)
}
