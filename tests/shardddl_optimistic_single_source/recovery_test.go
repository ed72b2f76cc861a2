//go:build integration

package recovery_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

// rescue is one way into a conflict and out of it again.
type rescue struct {
	name   string
	layout layout
	run    func(*merge) // ends with the last unlock and its follow-up

	collation  string // of the target, afterwards
	targetDDLs int
}

func (r rescue) check(t *testing.T, laterColumns ...string) {
	t.Run(r.name, func(t *testing.T) {
		m := newMerge(t, r.layout)
		r.run(m)
		m.released(r.targetDDLs)
		m.flows(laterColumns...)
		require.Equal(t, r.collation, m.target.Collation())
	})
}

var (
	skipInOrder = rescue{name: "skip db1 then db2", collation: initialCollation, run: func(m *merge) {
		m.conflictOnCollation()
		m.skip(m.db1, m.db2)
		m.followUp("DM_AFTER_UNLOCK")
	}}
	skipInReverse = rescue{name: "skip db2 then db1", collation: initialCollation, run: func(m *merge) {
		m.conflictOnCollation()
		m.skip(m.db2, m.db1)
		m.followUp("DM_AFTER_UNLOCK")
	}}
	forceRemove = rescue{name: "force-remove", collation: initialCollation, run: func(m *merge) {
		m.conflictOnCollation()
		m.forceRemove()
		m.followUp("DM_AFTER_UNLOCK")
		m.awaitRows()
		m.AwaitNoLock(taskName)
	}}
	execAndSkip = rescue{name: "exec db1 skip db2", collation: "utf8mb4_bin", targetDDLs: 1, run: func(m *merge) {
		m.conflictOnCollation()
		m.exec(m.db1)
		m.skip(m.db2)
		m.followUp("DM_AFTER_UNLOCK")
	}}
	silentByPosition = rescue{name: "silent by position", collation: initialCollation, run: skipOnSilentSource}
	silentByGTID     = rescue{name: "silent by GTID", layout: layout{gtid: true}, collation: initialCollation, run: skipOnSilentSource}
)

func skipOnSilentSource(m *merge) {
	m.alter(m.db1, collate("utf8mb4_bin"))
	m.awaitHeld(m.db1)
	// Once the last of the writes has arrived, the worker has nothing more to read.
	m.AwaitEqual(m.log.to, m.log.from)
	require.Error(m.t, m.rowsArrived(), "the held shard's rows went through")
	silentSince := m.db1.DB.Position()

	m.skip(m.db1)
	m.followUp("DM_AFTER_UNLOCK")
	m.Await("the held rows to arrive from a silent source", m.rowsArrived)
	require.Equal(m.t, silentSince, m.db1.DB.Position(), "the source was not silent")
}

func TestR1_SkipEach(t *testing.T) {
	t.Parallel()
	skipInOrder.check(t, "later INT")
	skipInReverse.check(t, "later INT")
}

func TestR2_ForceRemove(t *testing.T) {
	t.Parallel()
	forceRemove.check(t, "later INT")
}

func TestR3_ExecOneSkipTheOther(t *testing.T) {
	t.Parallel()
	execAndSkip.check(t, "later INT")
}

func TestR4_SilentSource(t *testing.T) {
	t.Parallel()
	silentByPosition.check(t, "later INT")
	silentByGTID.check(t, "later INT")
}

// A new VARCHAR column inherits its table's collation, and so the difference that was ruled on.
func TestR5_LaterColumnsFlow(t *testing.T) {
	t.Parallel()
	for _, r := range []rescue{skipInOrder, skipInReverse, forceRemove, execAndSkip, silentByPosition, silentByGTID} {
		r.check(t, "n INT", "s VARCHAR(10)")
	}
}

func TestR6_RestartsAroundTheUnlock(t *testing.T) {
	t.Parallel()
	disturbances := map[string]func(*merge){
		"stop-task": func(m *merge) {
			m.Ctl("stop-task", taskName)
			m.StartTask(m.task)
		},
		"kill master": func(m *merge) { m.Masters[0].Restart() },
		"kill worker": func(m *merge) { m.Workers[0].Restart() },
	}
	unlocks := map[string]func(*merge){
		"skip each":    func(m *merge) { m.skip(m.db1, m.db2) },
		"force-remove": (*merge).forceRemove,
	}
	for disturbance, disturb := range disturbances {
		for command, unlock := range unlocks {
			rescue{name: disturbance + " and " + command, collation: initialCollation, run: func(m *merge) {
				m.conflictOnCollation()
				disturb(m)
				m.AwaitStage(taskName, "Running")
				m.churn()
				m.awaitHeld(m.db1, m.db2)

				unlock(m)
				disturb(m)
				m.AwaitStage(taskName, "Running")
				m.followUp("DM_AFTER_UNLOCK")
			}}.check(t, "later INT")
		}
	}
}

func TestR7_OtherTablesFlowMeanwhile(t *testing.T) {
	m := newMerge(t, layout{})
	m.alter(m.db1, collate("utf8mb4_bin"))
	m.awaitHeld(m.db1)
	heldRow, siblingRow := m.db1.Insert(1), m.db2.Insert(1)
	m.awaitRow(siblingRow)

	m.alter(m.db2, collate("utf8mb4_general_ci"))
	m.awaitHeld(m.db1, m.db2)
	for range 3 {
		harness.Churn(m.log.from)
		m.AwaitEqual(m.log.to, m.log.from)
	}
	// So does the DDL of a table outside the merge.
	m.log.from.Alter("ADD COLUMN note VARCHAR(20)")
	harness.Churn(m.log.from)
	m.AwaitEqual(m.log.to, m.log.from)
	m.requireWithheld(heldRow)

	// The status must not pass for a healthy one.
	status := m.AwaitStage(taskName, "Running")[0].Sync
	require.False(t, status.Synced)
	require.Len(t, status.HeldShards, 2)
	for _, held := range status.HeldShards {
		require.NotEmpty(t, held.DDLs)
		require.NotEmpty(t, held.Since)
		require.NotEmpty(t, held.Commands)
	}
	summary := m.Ctl("query-status").Stdout
	require.Contains(t, summary, m.db1.name)
	require.Contains(t, summary, m.db2.name)

	m.skip(m.db1, m.db2)
	m.recovered(0)
	require.Len(t, m.log.to.DDLJobs(), 1, "the replay ran the other table's DDL again")
}

func TestR9_QueuedDDLsAreJudgedInOrder(t *testing.T) {
	m := newMerge(t, layout{})
	m.alter(m.db1, collate("utf8mb4_bin"))
	m.awaitHeld(m.db1)
	m.alter(m.db1, "ADD COLUMN n INT")
	beforeRename := m.db1.Insert(1)
	m.alter(m.db1, "RENAME COLUMN v TO w")
	renameEnd := m.db1.ddlEnd
	afterRename := m.db1.Insert(1)
	m.alter(m.db1, "ADD COLUMN o INT")
	m.db1.ddlEnd = renameEnd
	m.requireWithheld(beforeRename)
	require.Empty(t, m.target.DDLJobs(), "a DDL overtook the held one")

	// The first ruling lets the harmless DDL through, and does not answer the rename.
	m.skip(m.db1)
	m.awaitRow(beforeRename)
	m.awaitHeld(m.db1)
	m.requireWithheld(afterRename)
	require.Len(t, m.target.DDLJobs(), 1)
	m.column("n")

	m.exec(m.db1)
	m.db2.Supplies["w"] = "v"
	m.awaitRow(afterRename)
	m.db2.Alter("ADD COLUMN n INT, ADD COLUMN o INT")
	m.recovered(3)
	m.column("w")
	m.column("o")
}

func TestR10_TwoSources(t *testing.T) {
	t.Parallel()
	for _, r := range []rescue{skipInOrder, skipInReverse, forceRemove, execAndSkip} {
		r.layout.twoSources = true
		r.check(t, "n INT", "s VARCHAR(10)")
	}
}
