//go:build integration

package healing_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
)

func TestAgreementInOptimisticMode(t *testing.T) {
	play(t, layout{sources: 2}, slices.Concat(migrations, partitionings, refusals)...)
}

func TestAgreementInStrictMode(t *testing.T) {
	play(t, layout{settings: map[string]any{"strict-optimistic-shard-mode": true}}, migrations...)
}

func TestAgreementInPessimisticMode(t *testing.T) {
	play(t, layout{settings: map[string]any{"shard-mode": "pessimistic"}}, append(slices.Clone(migrations), bareUnlock)...)
}

// migrate runs statements on a shard, with changes of every shard's rows after each.
func (r *rollout) migrate(s *shard, statements ...string) {
	r.t.Helper()
	for _, clauses := range statements {
		s.Alter(clauses)
		r.churn()
	}
}

// agreed checks that all rows arrive with no ruling, into a target of these columns.
func (r *rollout) agreed(columns ...string) {
	r.t.Helper()
	r.arrives()
	require.Empty(r.t, r.history())
	actual, err := r.target.Columns()
	require.NoError(r.t, err)
	var names []string
	for _, column := range actual {
		names = append(names, column.Name)
	}
	require.ElementsMatch(r.t, columns, names)
}

// migrations cannot be followed step by step, and end with all shards alike.
var migrations = []scenario{
	{name: "X1 a column is added, dropped and added again", run: func(r *rollout) {
		for _, s := range r.shards {
			r.migrate(s, "ADD n INT", "DROP n", "ADD n INT")
		}
		r.agreed("id", "v", "n")
	}},
	{name: "X4 one shard's mistake is corrected", shards: 8, columns: "(id INT PRIMARY KEY, note VARCHAR(40))", run: func(r *rollout) {
		const migration = "CHANGE note %s VARCHAR(40), ADD channel VARCHAR(8) NOT NULL DEFAULT '%s'"
		wrong := r.shards[2]
		for _, s := range r.shards {
			if s == wrong {
				s.Alter(fmt.Sprintf(migration, "mem", "wbe"))
			} else {
				s.Alter(fmt.Sprintf(migration, "memo", "web"))
			}
			s.Insert(1)
		}
		r.withheld(wrong)
		wrong.Alter("RENAME COLUMN mem TO memo, ALTER channel SET DEFAULT 'web'")
		r.agreed("id", "memo", "channel")
		require.NotContains(r.t, strings.Join(r.target.DDLJobs(), "\n"), "wbe")
	}},
	{name: "a shard is made anew ahead of a chain of renames", columns: "(id INT PRIMARY KEY, u VARCHAR(40), v VARCHAR(40))", run: func(r *rollout) {
		r.remove(r.db2, "DROP TABLE "+r.db2.String()).Supplies = map[string]string{"v": "`u`", "w": "`v`"}
		r.awaitGone(r.db2)
		r.awaitHeld(r.createIn(r.db2.Database, r.db2.source, "(id INT PRIMARY KEY, v VARCHAR(40), w VARCHAR(40))"+tableOptions))
		r.churn()
		r.migrate(r.db1, "RENAME COLUMN v TO w, RENAME COLUMN u TO v")
		r.agreed("id", "v", "w")
	}},
	{name: "a new shard has the new name first", run: func(r *rollout) {
		r.awaitHeld(r.create(r.db1.source, "(id INT PRIMARY KEY, w VARCHAR(40))"+tableOptions))
		r.migrate(r.db1, vToW)
		r.migrate(r.db2, vToW)
		r.agreed("id", "w")
	}},
}

var bareUnlock = scenario{name: "an unlock runs the owner's DDL unless it is told to skip", shards: 3, run: func(r *rollout) {
	r.migrate(r.db1, "ADD INDEX i (v)", "ADD INDEX j (id, v)")
	r.migrate(r.db2, "ADD INDEX i (v)")
	r.awaitHeld(r.db1, r.db2)
	r.Ctl("shard-ddl-lock", "unlock", r.lock)
	r.awaitHeld(r.db1)
	r.Ctl("shard-ddl-lock", "unlock", r.lock, "--action", "skip")
	r.arrives()
	require.Equal(r.t, []string{"i(v)"}, r.indexes())
}}

func (r *rollout) partitions() string {
	r.t.Helper()
	return strings.Join(r.target.DB.Column(`SELECT CONCAT(partition_name, '=', partition_description) FROM information_schema.partitions
		WHERE table_schema = ? AND table_name = ? ORDER BY partition_ordinal_position`, r.target.Database, r.target.Name), " ")
}

// put adds a row far above the ids that the harness uses.
func (r *rollout) put(s *shard, millions int) {
	r.t.Helper()
	r.misfits++
	s.DB.Exec(fmt.Sprintf("INSERT INTO %s VALUES (%d, 'far')", s.Table, int64(millions)*1_000_000+r.misfits))
}

var partitionings = []scenario{
	{name: "ranges are added", partitions: " PARTITION BY RANGE (id) (PARTITION p1 VALUES LESS THAN (1000000))", run: func(r *rollout) {
		for _, s := range r.shards {
			s.Alter("ADD PARTITION (PARTITION p2 VALUES LESS THAN (2000000))")
			r.put(s, 1)
		}
		r.arrives()
		require.Equal(r.t, "p1=1000000 p2=2000000", r.partitions())

		r.db1.Alter("REORGANIZE PARTITION p2 INTO (PARTITION p2 VALUES LESS THAN (3000000))")
		r.put(r.db1, 2)
		r.arrives()
		r.put(r.create(r.db2.source, usualColumns+tableOptions+" PARTITION BY RANGE (id) (PARTITION p4 VALUES LESS THAN (4000000))"), 3)
		r.arrives()
		r.db2.Alter("REMOVE PARTITIONING")
		r.put(r.db2, 9)
		r.arrives()
		require.Equal(r.t, "p1=1000000 p2=2000000 p2_2=3000000 p4=4000000 p_rest=MAXVALUE", r.partitions())

		// The dropped partition has rows of both shards on the target.
		kept := r.db1.DB.Table("kept", r.name).Create("AS SELECT * FROM " + r.db1.String() + " PARTITION (p2)")
		r.departed = append(r.departed, kept)
		r.db1.Alter("DROP PARTITION p2")
	}},
}

// refusals are about a target that does not take a DDL.
var refusals = []scenario{
	{name: "every command printed for a refused DDL frees the shard", run: func(r *rollout) {
		for i := range 2 {
			column := fmt.Sprint("c", i)
			r.db1.Alter("ADD " + column + " VARCHAR(5) CHARACTER SET utf16")
			r.awaitRefusal(r.db1, "1115")
			r.db1.DB.Exec(fmt.Sprintf("INSERT INTO %s (id) VALUES (%d)", r.db1.Table, -1-i))
			commands := r.listed().Held[0].Commands
			require.Len(r.t, commands, 2)
			require.Contains(r.t, r.explain(), "exec is not possible")
			r.Shell(commands[i])
			r.db1.Alter("DROP " + column)
			r.arrives()
		}
	}},
	{name: "binlog skip frees each source from a refused DDL", run: func(r *rollout) {
		for _, s := range r.shards {
			s.Alter("MODIFY id VARCHAR(20)")
		}
		for _, s := range r.shards {
			r.awaitRefusal(s, "nsupported")
		}
		for _, held := range r.listed().Held {
			source, _, _ := strings.Cut(held.Shard, "-")
			r.Ctl("binlog", "skip", taskName, "-s", source, "-b", held.Position)
		}
	}},
	{name: "a DDL that keeps failing is shown, and gives way to an unlock", run: func(r *rollout) {
		for range 1000 {
			r.link.Trap(testdb.Cut, testdb.Containing("ADD KEY `doomed`"))
		}
		r.db1.Alter("ADD INDEX doomed (v)")
		var commands []string
		r.Await("the retry to show", func() error {
			lock, err := r.tryListed()
			if len(lock.Held) != 1 || !strings.Contains(lock.Held[0].WaitingFor, "tried again since") {
				return fmt.Errorf("the lock is %+v (error: %w)", lock, err)
			}
			commands = lock.Held[0].Commands
			return nil
		})
		r.Shell(commands[0])
		r.arrives()
		require.Empty(r.t, r.indexes())
	}},
	{name: "the target waits with a drop for a stopped source", run: func(r *rollout) {
		r.Ctl("stop-task", taskName, "-s", r.db2.source.ID)
		r.churn()
		r.db1.Alter("DROP v")
		r.rowArrives(r.db1)
		require.Contains(r.t, r.explain(), "The task is stopped for "+r.db2.name)
		require.Empty(r.t, r.target.DDLJobs())
		r.db2.Alter("DROP v")
		r.StartTask(r.task, "-s", r.db2.source.ID)
		r.agreed("id")
	}},
}

func (r *rollout) awaitRefusal(s *shard, mention string) {
	r.t.Helper()
	r.Await("the refusal of "+s.name, func() error {
		lock, err := r.tryListed()
		for _, held := range lock.Held {
			if held.Shard == s.name && strings.Contains(held.Reason, "the target refused") && strings.Contains(held.Reason, mention) {
				return nil
			}
		}
		return fmt.Errorf("the lock is %+v (error: %w)", lock, err)
	})
}
