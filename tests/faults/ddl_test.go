//go:build integration

package faults_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

// A second run of this would put the values back in their old columns, or leave two indexes.
const (
	pair         = "(id INT PRIMARY KEY, a VARCHAR(40), b VARCHAR(40), c INT)"
	swapColumns  = "CHANGE a b VARCHAR(40), CHANGE b a VARCHAR(40)"
	unrepeatable = swapColumns + ", ADD INDEX (c)"
)

func (r *rig) indexes(f *flow) int {
	return len(r.down.Column("SELECT DISTINCT index_name FROM information_schema.statistics WHERE table_schema = ? AND table_name = ? AND index_name <> 'PRIMARY'",
		f.target.Database, f.target.Name))
}

func (f *flow) alter(clauses string) {
	f.from().Alter(clauses)
	f.churn()
}

func TestF2_WorkerKilledAtEachStepOfADDL(t *testing.T) {
	onBothTargets(t, func(t *testing.T, mysqlTarget bool) {
		r := newRig(t, setup{mysqlTarget: mysqlTarget})
		create := func(name string) *flow { return r.copied(name, pair) }
		together := points(create, journalEntry, firstLook, statement)
		// These stop the whole worker, so each takes a crash of its own.
		alone := points(create, readBack,
			step{"checkpoint", func(t *harness.Table) packet { return following(ddlOf(t), holding("_syncer_state", t.Name, "passed")) }},
			step{"clear", func(t *harness.Table) packet { return following(ddlOf(t), holding("DELETE", "_ddl_journal")) }})
		lostPacket, lostReply := create("lost_packet"), create("lost_reply")
		r.start()
		r.churn()

		crash := func(at ...*point) {
			for _, p := range at {
				r.in("%s", p.target.Name)
				r.arm(p)
				p.alter(unrepeatable)
				r.awaitSprung(p.target.Name, p.trap)
			}
			r.Workers[0].Restart()
			r.exact()
			for _, p := range at {
				p.trap.Deliver()
			}
			r.awaitCheckpoint()
		}
		crash(together...)
		for _, p := range alone {
			crash(p)
		}
		for f, fault := range map[*flow]testdb.Fault{lostPacket: testdb.Cut, lostReply: testdb.SwallowReply} {
			trap := r.downProxy.Trap(fault, ddlOf(f.target))
			f.alter(unrepeatable)
			r.awaitSprung(f.target.Name, trap)
		}

		r.churn()
		r.exact()
		for _, f := range r.flows {
			require.Equal(t, 1, r.indexes(f), f.target.Name)
		}
	})
}

func TestF2_WorkerKilledWhileTheDDLRuns(t *testing.T) {
	onBothTargets(t, func(t *testing.T, mysqlTarget bool) {
		r := newRig(t, setup{mysqlTarget: mysqlTarget})
		slow, log := r.copied("slow", pair), r.copied("log", keyed)
		r.start()
		r.churn()
		r.exact()

		// An open transaction keeps the target's DDL waiting for its metadata lock.
		reader, err := r.down.SQL.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		defer func() { _ = reader.Rollback() }()
		_, err = reader.Exec("SELECT * FROM " + slow.target.String())
		require.NoError(t, err)
		slow.alter(unrepeatable)
		r.Await("the DDL to start", func() error {
			if len(r.down.Column("SELECT 1 FROM information_schema.processlist WHERE info LIKE CONCAT('%ALTER ', 'TABLE `other`.`slow`%')")) == 0 {
				return errors.New("it is not in the process list")
			}
			return nil
		})
		r.Workers[0].Restart()
		r.awaitStatus("the status to name the wait", func(s harness.Subtask) bool {
			return len(s.Sync.HeldShards) == 1 && s.Sync.HeldShards[0].Shard == slow.name()
		})
		r.flowsOn(log)

		require.NoError(t, reader.Commit())
		r.churn()
		r.exact()
		require.Equal(t, 1, r.indexes(slow))
	})
}

// These statements leave the definitions as they were, so the definitions cannot tell whether they ran.
func TestF2_StatementsThatLeaveNoTrace(t *testing.T) {
	onBothTargets(t, func(t *testing.T, mysqlTarget bool) {
		r := newRig(t, setup{mysqlTarget: mysqlTarget})
		left, right := r.copied("l", keyed), r.copied("r", keyed)
		r.start()
		for first, text := range map[string]string{
			"RENAME":   fmt.Sprintf("RENAME TABLE %s TO other.spare, %s TO %[1]s, other.spare TO %[2]s", left.from(), right.from()),
			"TRUNCATE": "TRUNCATE TABLE " + left.from().String(),
		} {
			for _, side := range sides {
				for name, at := range map[string]packet{
					"the statement":  holding("dm-ddl", first),
					"the checkpoint": following(holding("dm-ddl", first), checkpoint()),
				} {
					r.in("%s: killed %s %s", first, side.name, name)
					r.churn()
					trap := r.downProxy.Trap(side.fault, at)
					r.up.Exec(text)
					r.churn()
					r.awaitSprung(name, trap)
					r.Workers[0].Restart()
					r.exact()
					trap.Deliver()
				}
			}
		}
		r.churn()
		r.exact()
	})
}

// The first statements of a DDL run, and the target refuses the last.
func TestF2_RefusedHalfway(t *testing.T) {
	r := newRig(t, setup{})
	repaired, replaced := r.copied("repaired", pair), r.copied("replaced", pair)
	r.start()
	r.churn()
	r.exact()
	for f, clauses := range map[*flow]string{repaired: swapColumns, replaced: "ADD COLUMN n INT"} {
		r.down.Exec("INSERT INTO " + f.target.String() + " (id, c) VALUES (-1, -1), (-2, -1)")
		f.alter(clauses + ", ADD UNIQUE (c)")
		require.Contains(t, r.blocked(f.from()), "Duplicate entry")
	}
	r.Workers[0].Restart()
	r.blocked(repaired.from())

	at := r.AwaitBlocked(taskName, replaced.name()).Position
	r.Ctl("binlog", "replace", taskName, "-s", sourceID, "-b", at, "ALTER TABLE other.replaced ADD COLUMN n INT, ADD INDEX (c)")
	later := replaced.from().Insert(1)
	r.Await("the rows behind the replaced DDL", func() error {
		if !replaced.target.Has(later) {
			return errors.New("they have not arrived")
		}
		return nil
	})

	for _, f := range r.flows {
		r.down.Exec("DELETE FROM " + f.target.String() + " WHERE id < 0")
	}
	r.Ctl("resume-task", taskName)
	r.exact()
	for _, f := range r.flows {
		require.Equal(t, 1, r.indexes(f), f.target.Name)
	}
}
