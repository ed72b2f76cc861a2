package flow

import (
	"slices"
	"time"

	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/apply"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// While two shards hold one key, the target has the row of the one that came first, and the other is
// blocked. So neither's changes can touch the other's row.

// Collision is the change that blocks a shard. The driver watches it until it is Cleared or no longer shown.
type Collision struct {
	apply.Change
	Table *schema.Table
}

func (c *copies) cleared(in Cleared) {
	s := c.f.shards.byName[in.Plan.Table().Shard]
	if s == nil || s.collision() != in.Collision {
		return
	}
	if in.Abandoned {
		// The shard's later changes of that key are not the target's row's, and only a snapshot has their outcome.
		c.begin(s, checkpoint.Collided)
		return
	}
	c.f.shards.release(s)
}

func (s *shard) collision() *Collision {
	if state, ok := s.state.(*blocked); ok {
		return state.collision
	}
	return nil
}

// withhold returns what is left of a change if its row was kept from the target, where the key is
// another shard's: nothing, or the insert of the row under its new key.
func (t *shardSet) withhold(s *shard, plan *apply.Plan, change row.Change, at binlog.Point) row.Change {
	if change.Before == nil {
		return change
	}
	key := plan.KeyOf(change.Before)
	i := slices.IndexFunc(s.Withheld, func(w checkpoint.Withheld) bool {
		return w.Key == key && (w.Until == binlog.Point{} || !w.Until.Before(at))
	})
	switch {
	case i < 0:
		return change
	case !plan.Vacates(change):
		return row.Change{}
	}
	s.Withheld[i].Until = at
	t.amend(s)
	return row.Change{After: change.After}
}

// GivenUp is rows that a shard may have deleted or given other keys, where that cannot simply be written.
// In safe mode and over a copy nothing collides, so the target's row may have become another shard's in the meantime.
type GivenUp struct {
	Shard, Target schema.Name
	Table         *schema.Table
	Columns       map[string]string
	Plan          *apply.Plan
	Rows          []row.Row
	// PassedBy is the Since of the shard's Copy if that has passed the changes over, and so has to delete the rows.
	PassedBy time.Time
}

// givenUp gathers such rows for the next checkpoint.
type givenUp struct {
	tables []GivenUp
	// from is the first of their transactions.
	from        binlog.Location
	rows, bytes int
}

func (g *givenUp) add(s *shard, change row.Change, txn binlog.Location, passedBy time.Time) {
	if g.rows == 0 || txn.Point().Before(g.from.Point()) {
		g.from = txn
	}
	i := slices.IndexFunc(g.tables, func(t GivenUp) bool {
		return t.Shard == s.name && t.Plan == s.writer.plan && t.PassedBy.Equal(passedBy)
	})
	if i < 0 {
		i, g.tables = len(g.tables), append(g.tables, GivenUp{Shard: s.name, Target: s.target, Table: s.Table, Columns: s.Columns, Plan: s.writer.plan, PassedBy: passedBy})
	}
	g.tables[i].Rows, g.rows, g.bytes = append(g.tables[i].Rows, change.Before), g.rows+1, g.bytes+change.Size()
}

func (g *givenUp) full() bool { return g.rows >= unitChanges || g.bytes >= unitBytes }
