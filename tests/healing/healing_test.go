//go:build integration

package healing_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	toBin     = "CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"
	toGeneral = "CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci"
	toInitial = "CHARACTER SET utf8mb4 COLLATE " + initialCollation
	vToW      = "RENAME COLUMN v TO w"
	wToV      = "RENAME COLUMN w TO v"

	twoTexts = "(id INT PRIMARY KEY, a VARCHAR(40), b VARCHAR(40))"
	swap     = "RENAME COLUMN a TO b, RENAME COLUMN b TO a"
)

func TestOneSource(t *testing.T) {
	play(t, layout{}, slices.Concat(agreements, departures, impostors, joins, newcomers, variants)...)
}

func TestTwoSources(t *testing.T) {
	play(t, layout{sources: 2, gtid: true}, slices.Concat(agreements, departures, impostors, joins, newcomers)...)
}

// agreements end a conflict with a later DDL.
var agreements = []scenario{
	{name: "H1 a collation is changed back", run: func(r *rollout) {
		for range 2 {
			r.waits(r.db1, toBin)
			r.rowArrives(r.db2)
			r.flows(r.db1, toInitial)
			r.healed(0)
		}
		require.Equal(r.t, initialCollation, r.target.Collation())
	}},
	{name: "H1 a column is renamed there and back", run: func(r *rollout) {
		r.waits(r.db1, vToW)
		r.flows(r.db1, wToV)
		r.healed(0)
	}},
	{name: "H2 the second collation is corrected", run: func(r *rollout) {
		r.waits(r.db1, toBin)
		r.conflicts(r.db2, toGeneral)
		r.flows(r.db2, toBin)
		r.healed(1)
		require.Equal(r.t, "utf8mb4_bin", r.target.Collation())
	}},
	{name: "H2 the second name is corrected", run: func(r *rollout) {
		r.waits(r.db1, vToW)
		r.conflicts(r.db2, "RENAME COLUMN v TO typo")
		r.flows(r.db2, "RENAME COLUMN typo TO w")
		r.healed(1)
	}},
	{name: "H3 the last of three shards renames", shards: 3, run: func(r *rollout) {
		r.waits(r.db1, vToW)
		r.waits(r.db2, "CHANGE v w VARCHAR(40)")
		r.rowArrives(r.shards[2])
		require.Empty(r.t, r.target.DDLJobs())
		r.flows(r.shards[2], vToW)
		r.healed(1)
	}},
}

// departures end a conflict by taking a shard away.
var departures = []scenario{
	{name: "H4 the awaited table is dropped", run: awaitedShardLeaves(func(s *shard) string { return "DROP TABLE " + s.String() })},
	{name: "H4 the awaited database is dropped", run: awaitedShardLeaves(func(s *shard) string { return "DROP DATABASE " + s.Database })},
	{name: "the held shard is dropped", run: func(r *rollout) {
		r.waits(r.db1, vToW)
		r.remove(r.db1, "DROP TABLE "+r.db1.String()).Supplies["v"] = "`w`"
		r.healed(0)
		r.awaitGone(r.db1)
		r.flows(r.db2, "ADD COLUMN n INT")
		r.healed(1)
	}},
}

func awaitedShardLeaves(statement func(*shard) string) func(*rollout) {
	return func(r *rollout) {
		r.waits(r.db1, vToW)
		r.remove(r.db2, statement(r.db2)).Supplies["w"] = "`v`"
		r.healed(1)
	}
}

// impostors bring a shard back to the names and types that it had, but not to its values.
var impostors = []scenario{
	{name: "H7 a column is dropped and added again", run: func(r *rollout) {
		regard := r.disregard("v")
		r.flows(r.db1, "DROP COLUMN v")
		regard()
		r.waits(r.db1, "ADD COLUMN v VARCHAR(40)")
		require.Contains(r.t, r.withheld(r.db1).WaitingFor, r.db2.name)
		r.flows(r.db2, "DROP COLUMN v")
		r.flows(r.db2, "ADD COLUMN v VARCHAR(40)")
		r.healed(2)
	}},
	{name: "H11 two columns swap names", columns: twoTexts, run: func(r *rollout) {
		r.waits(r.db1, swap)
		r.flows(r.db1, swap)
		r.healed(0)
		r.waits(r.db1, swap)
		r.flows(r.db2, swap)
		require.Empty(r.t, r.listed())
	}},
	{name: "H11 VARCHAR goes to INT and back", run: func(r *rollout) {
		// The conversion drops the zeros, so the target equals the shards only if it converts too.
		convert := func(s *shard) {
			s.DB.Exec(fmt.Sprintf("UPDATE %s SET v = CONCAT('00', id)", s.Table))
			for _, clauses := range []string{"MODIFY v INT", "MODIFY v VARCHAR(40)"} {
				s.Alter(clauses)
				s.Insert(2)
			}
		}
		convert(r.db1)
		r.withheld(r.db1)
		require.Empty(r.t, r.target.DDLJobs())
		convert(r.db2)
		r.healed(2)
	}},
}

// variants are the rarer members of the kinds above, which one source is enough to show.
var variants = []scenario{
	{name: "H1 a name goes round in a circle", run: func(r *rollout) {
		r.waits(r.db1, vToW)
		r.waits(r.db1, "CHANGE w x VARCHAR(40)")
		r.flows(r.db1, "RENAME COLUMN x TO v")
		r.healed(0)
	}},
	{name: "H1 a required column is taken out again", run: func(r *rollout) {
		r.waits(r.db1, "ADD COLUMN c INT NOT NULL FIRST")
		r.flows(r.db1, "DROP COLUMN c")
		r.healed(0)
	}},
	{name: "H1 both shards go back", run: func(r *rollout) {
		r.waits(r.db1, toBin)
		r.conflicts(r.db2, toGeneral)
		r.passes(r.db1, toInitial)
		r.flows(r.db2, toInitial)
		r.healed(0)
	}},
	{name: "H2 the first collation is corrected", run: func(r *rollout) {
		r.waits(r.db1, toBin)
		r.conflicts(r.db2, toGeneral)
		r.flows(r.db1, toGeneral)
		r.healed(1)
		require.Equal(r.t, "utf8mb4_general_ci", r.target.Collation())
	}},
	{name: "H2 a column of the wrong type is made again", run: func(r *rollout) {
		r.flows(r.db1, "ADD COLUMN c INT")
		r.conflicts(r.db2, "ADD COLUMN c DATETIME")
		r.flows(r.db2, "DROP COLUMN c")
		r.flows(r.db2, "ADD COLUMN c INT")
		r.healed(1)
	}},
	{name: "H3 one shard runs a whole migration before the next", run: func(r *rollout) {
		migration := []string{vToW, "ADD COLUMN c INT", "RENAME COLUMN c TO d", "MODIFY d BIGINT"}
		for _, s := range r.shards {
			for _, clauses := range migration {
				s.Alter(clauses)
				r.churn()
			}
		}
		r.arrives()
		require.Empty(r.t, r.listed())
		require.Contains(r.t, r.typeOf("d"), "bigint")
	}},
	{name: "H4 the awaited table is renamed out of the task", run: awaitedShardLeaves(func(s *shard) string {
		return fmt.Sprintf("RENAME TABLE %s TO kept.archive_%s", s.Table, s.Database)
	})},
	{name: "H4 the contradicting shard is dropped", run: func(r *rollout) {
		r.waits(r.db1, vToW)
		r.conflicts(r.db2, "RENAME COLUMN v TO x")
		r.remove(r.db2, "DROP DATABASE "+r.db2.Database).Supplies["w"] = "`x`"
		r.healed(1)
	}},
	{name: "H7 the wait is ended by a ruling", run: func(r *rollout) {
		r.db1.Alter("DROP COLUMN v")
		r.db1.Alter("ADD COLUMN v VARCHAR(40)")
		r.withheld(r.db1)
		require.Contains(r.t, r.unlock("skip", r.db1).Stdout, "keeps the values from before the drop")
		// Writing every row is what the reply says will put them right.
		r.db1.DB.Exec(fmt.Sprintf("UPDATE %s SET v = CONCAT('new', id)", r.db1.Table))
	}},
	{name: "H11 names are swapped by way of a third", columns: twoTexts, run: func(r *rollout) {
		steps := []string{"RENAME COLUMN a TO t", "RENAME COLUMN b TO a", "RENAME COLUMN t TO b"}
		for _, clauses := range steps {
			r.waits(r.db1, clauses)
		}
		require.Empty(r.t, r.target.DDLJobs())
		for _, clauses := range steps {
			r.db2.Alter(clauses)
			r.churn()
		}
		r.healed(3)
	}},
	{name: "H11 a skipped swap keeps each value in its column", columns: twoTexts, run: func(r *rollout) {
		r.waits(r.db1, swap)
		r.unlock("skip", r.db1)
		r.db1.Supplies = map[string]string{"a": "`b`", "b": "`a`"}
		r.arrives()
		require.Empty(r.t, r.target.DDLJobs())
	}},
	{name: "H11 a column is replaced within one statement", run: func(r *rollout) {
		const replace = "DROP COLUMN v, ADD COLUMN v VARCHAR(40)"
		r.waits(r.db1, replace)
		r.flows(r.db2, replace)
		r.healed(2)
	}},
}
