//go:build integration

package healing_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

// fill stores a value of this length. Its row is in the middle of the shard, where churn leaves it be.
func fill(s *shard, column string, length int) {
	s.Insert(4)
	id := s.Insert(1)
	s.Insert(1)
	s.DB.Exec(fmt.Sprintf("UPDATE %s SET %s = '%s' WHERE id = %d", s.Table, column, strings.Repeat("é", length), id))
}

// joins are DDLs that flow at once, because the target can serve the shards before and after.
var joins = []scenario{
	{name: "H5 a lesser widening follows", run: func(r *rollout) {
		r.flows(r.db1, "MODIFY v VARCHAR(90)")
		fill(r.db1, "v", 90)
		r.arrives()
		r.flows(r.db2, "MODIFY v VARCHAR(60)")
		require.Equal(r.t, "varchar(90)", r.typeOf("v"))

		// The wide shard's rows outlast it.
		r.remove(r.db1, "DROP TABLE "+r.db1.String())
		r.awaitGone(r.db1)
		r.flows(r.db2, "ADD COLUMN n INT")
		require.Equal(r.t, "varchar(90)", r.typeOf("v"))
	}},
	{name: "H6 a column is added with two lengths", run: func(r *rollout) {
		r.flows(r.db1, "ADD COLUMN c VARCHAR(10), ADD COLUMN d VARCHAR(30)")
		fill(r.db1, "d", 30)
		r.flows(r.db2, "ADD COLUMN c VARCHAR(30), ADD COLUMN d VARCHAR(10)")
		fill(r.db2, "c", 30)
		require.Equal(r.t, []string{"varchar(30)", "varchar(30)"}, []string{r.typeOf("c"), r.typeOf("d")})
	}},
	{name: "H9 columns are added in other orders and places", run: func(r *rollout) {
		r.flows(r.db1, "ADD COLUMN a INT")
		r.flows(r.db2, "ADD COLUMN b INT FIRST")
		r.flows(r.db1, "ADD COLUMN b INT")
		r.flows(r.db2, "ADD COLUMN a INT AFTER id")
		r.healed(2)
		r.flows(r.db1, "MODIFY v VARCHAR(40) AFTER b")
	}},
	{name: "H10 an index is added first, and renamed and dropped last", run: func(r *rollout) {
		for _, step := range []struct{ clauses, first, last string }{
			{"ADD INDEX i (v)", "i(v)", "i(v)"},
			{"RENAME INDEX i TO j", "i(v)", "j(v)"},
			{"DROP INDEX j", "j(v)", ""},
		} {
			r.flows(r.db1, step.clauses)
			require.Equal(r.t, step.first, strings.Join(r.indexes(), " "))
			r.flows(r.db2, step.clauses)
			require.Equal(r.t, step.last, strings.Join(r.indexes(), " "))
		}
		r.healed(3)
	}},
	{name: "H10 a unique index is added last and dropped first", run: func(r *rollout) {
		duplicate := func(s *shard) {
			last := s.Insert(3)
			s.DB.Exec(fmt.Sprintf("UPDATE %s SET v = 'twin' WHERE id <= %d ORDER BY id DESC LIMIT 3", s.Table, last))
			r.arrives()
		}
		r.flows(r.db1, "ADD UNIQUE u (v)")
		duplicate(r.db2)
		r.db2.DB.Exec(fmt.Sprintf("DELETE FROM %s WHERE v = 'twin'", r.db2.Table))
		r.flows(r.db2, "ADD UNIQUE u (v)")
		require.Equal(r.t, []string{"unique u(v)"}, r.indexes())
		r.flows(r.db1, "DROP INDEX u")
		duplicate(r.db1)
		r.flows(r.db2, "DROP INDEX u")
		r.healed(2)
	}},
	{name: "H10 one statement makes several changes", run: func(r *rollout) {
		const compatible = "ADD COLUMN c INT, ADD UNIQUE u (c), ADD INDEX i (v), MODIFY v VARCHAR(50)"
		r.flows(r.db1, compatible)
		require.Equal(r.t, []string{"i(v)"}, r.indexes())
		r.flows(r.db2, compatible)
		require.Equal(r.t, []string{"i(v)", "unique u(c)"}, r.indexes())

		const mixed = "ADD COLUMN d INT, RENAME COLUMN v TO w, DROP COLUMN c"
		r.waits(r.db1, mixed)
		require.Empty(r.t, r.typeOf("d"))
		r.flows(r.db2, mixed)
		require.Equal(r.t, []string{"i(w)"}, r.indexes())
		require.Empty(r.t, r.listed())
	}},
	{name: "a column goes after the last shard", columns: "(id INT PRIMARY KEY, v VARCHAR(40) NOT NULL, n INT)", shards: 3, run: func(r *rollout) {
		regard := r.disregard("v")
		r.flows(r.db1, "DROP COLUMN v")
		r.flows(r.db2, "DROP COLUMN v")
		last := r.shards[2]
		ids := strings.Join(last.DB.Column("SELECT id FROM "+last.String()), ", ")
		values := func(table *harness.Table) []string {
			return table.DB.Column(fmt.Sprintf("SELECT v FROM %s WHERE id IN (%s) ORDER BY id", table, ids))
		}
		require.Equal(r.t, values(last.Table), values(r.target))
		regard()
		r.flows(last, "DROP COLUMN v")
		require.Empty(r.t, r.typeOf("v"))
		require.Empty(r.t, r.listed())
	}},
	{name: "a column narrows after the last shard", run: func(r *rollout) {
		r.flows(r.db1, "MODIFY v VARCHAR(10)")
		fill(r.db2, "v", 40)
		r.arrives()
		r.db2.DB.Exec(fmt.Sprintf("UPDATE %s SET v = LEFT(v, 10)", r.db2.Table))
		r.flows(r.db2, "MODIFY v VARCHAR(10)")
		r.healed(1)
		require.Equal(r.t, "varchar(10)", r.typeOf("v"))
	}},
}

// newcomers are shards that are created halfway through a rollout.
var newcomers = []scenario{
	{name: "H8 shards are created while a column is added", run: func(r *rollout) {
		const add = "ADD COLUMN c INT"
		r.flows(r.db1, add)
		r.create(r.db2.source, "(id INT PRIMARY KEY, v VARCHAR(40), c INT)"+tableOptions)
		r.create(r.db1.source, "LIKE "+r.db1.String())
		old := []*shard{r.db2, r.create(r.db1.source, r.definition), r.create(r.db2.source, "LIKE "+r.db2.String())}
		r.arrives()
		for _, s := range old {
			require.Contains(r.t, r.listed().Unsynced, s.name)
			r.flows(s, add)
		}
		r.healed(1)
	}},
	{name: "H8 shards are created and dropped while a rename waits", run: func(r *rollout) {
		r.waits(r.db1, vToW)
		like := r.create(r.db1.source, "LIKE "+r.db1.String())
		renamed := r.create(r.db2.source, "(id INT PRIMARY KEY, w VARCHAR(40))"+tableOptions)
		old, brief := r.create(r.db2.source, "LIKE "+r.db2.String()), r.create(r.db1.source, r.definition)
		r.churn()
		r.rowArrives(old)
		r.rowArrives(brief)
		r.awaitHeld(r.db1, like, renamed)

		r.waits(r.db2, vToW)
		r.waits(old, vToW)
		require.Contains(r.t, r.withheld(r.db1).WaitingFor, brief.name)
		r.remove(brief, "DROP TABLE "+brief.String()).Supplies["w"] = "`v`"
		r.healed(1)
	}},
}

// paused waits until strict mode has paused the task, and returns a row that the pause keeps back.
func (r *rollout) paused(held *shard) (row int64) {
	r.t.Helper()
	subtask := r.AwaitStage(taskName, "Paused")[0]
	require.Len(r.t, subtask.Result.Errors, 1)
	problem := subtask.Result.Errors[0]
	require.Equal(r.t, 36062, problem.ErrCode)
	require.Contains(r.t, problem.Message, held.String())
	require.Contains(r.t, problem.Workaround, "shard-ddl-lock")
	row = r.logs[0].Insert(1)
	r.churn()
	r.awaitHeld(held)
	return row
}

func TestStrictMode(t *testing.T) {
	ruled := func(action string, targetDDLs int) func(*rollout) {
		return func(r *rollout) {
			r.db1.Alter(toBin)
			row := r.paused(r.db1)
			require.False(r.t, r.copyOf(r.logs[0]).Has(row), "a paused task wrote a row")
			r.unlock(action, r.db1)
			r.AwaitStage(taskName, "Running")
			r.arrives()
			r.othersFlow()
			require.Len(r.t, r.target.DDLJobs(), targetDDLs)
		}
	}
	play(t, layout{settings: map[string]any{"strict-optimistic-shard-mode": true}},
		scenario{name: "compatible DDL flows", run: func(r *rollout) {
			r.flows(r.db1, "ADD COLUMN c INT")
			r.flows(r.db2, "ADD COLUMN c INT")
			r.healed(1)
		}},
		scenario{name: "a conflict pauses until it is skipped", run: ruled("skip", 0)},
		scenario{name: "a conflict pauses until it is executed", run: ruled("exec", 1)},
		scenario{name: "a pause outlasts the worker", run: func(r *rollout) {
			r.foretells("conflict", r.db1, vToW)
			r.db1.Alter(vToW)
			r.paused(r.db1)
			r.Workers[0].Restart()
			r.paused(r.db1)
			r.Ctl("shard-ddl-lock", "unlock", r.lock, "--force-remove")
			r.db1.Supplies["v"] = "`w`"
			r.AwaitStage(taskName, "Running")
		}},
	)
}
