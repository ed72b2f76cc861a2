//go:build integration

package recovery_test

import (
	"errors"
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

// pulse is a table whose only use is to keep a source from being silent.
func pulse(source *harness.Source) *harness.Table {
	return source.DB.Table("other", "pulse_"+source.ID)
}

// awaitOnBusySources waits while writes go on upstream. A stock worker needs them to act on an
// unlock and to flush its checkpoint; R4 is the case that does without.
func (m *merge) awaitOnBusySources(what string, check func() error) {
	m.t.Helper()
	m.Await(what, func() error {
		for _, source := range m.task.Sources {
			pulse(source).Insert(1)
		}
		return check()
	})
}

func (m *merge) rowsArrived() error {
	if err := m.target.Equals(m.db1.Table, m.db2.Table); err != nil {
		return err
	}
	return m.log.to.Equals(m.log.from)
}

func (m *merge) awaitRows() {
	m.t.Helper()
	m.awaitOnBusySources("the target to equal the sources", m.rowsArrived)
}

// checkpoint returns a source's checkpoint, which must exist and must never move back.
func (m *merge) checkpoint(source string) harness.Position {
	m.t.Helper()
	at, err := m.task.Target.Checkpoint(taskName, source)
	require.NoError(m.t, err)
	require.False(m.t, at.Before(m.flushed[source]), "the checkpoint of %s fell from %s to %s", source, m.flushed[source], at)
	m.flushed[source] = at
	return at
}

// awaitCheckpoint waits until the checkpoints have passed everything that has happened upstream so far.
func (m *merge) awaitCheckpoint() {
	m.t.Helper()
	for _, source := range m.task.Sources {
		end := source.DB.Position()
		m.awaitOnBusySources("the checkpoint of "+source.ID+" to reach "+end.String(), func() error {
			if _, seen := m.flushed[source.ID]; !seen {
				if _, err := m.task.Target.Checkpoint(taskName, source.ID); err != nil {
					return err
				}
			}
			if at := m.checkpoint(source.ID); at.Before(end) {
				return fmt.Errorf("it is at %s", at)
			}
			return nil
		})
	}
}

// released checks, after the last unlock, that the held rows and new ones arrive, that the
// checkpoint has survived and now passes the DDLs, and that the target ran this many DDLs.
func (m *merge) released(targetDDLs int) {
	m.t.Helper()
	m.churn()
	m.awaitRows()
	m.awaitCheckpoint()
	require.NoError(m.t, m.canary.to.Equals(), "the task started over from its meta")
	require.Len(m.t, m.target.DDLJobs(), targetDDLs)
	m.followUp("DM_AFTER_RELEASE")
}

// flows adds each column to one shard after the other. That must need no operator, and take one DDL on the target.
func (m *merge) flows(columns ...string) {
	m.t.Helper()
	before := len(m.target.DDLJobs())
	for _, column := range columns {
		for _, s := range m.shards() {
			m.alter(s, "ADD COLUMN "+column)
			m.awaitRows()
		}
	}
	m.awaitCheckpoint()
	require.Len(m.t, m.target.DDLJobs(), before+len(columns))
	require.NoError(m.t, m.canary.to.Equals(), "the task started over from its meta")
	m.AwaitStage(taskName, "Running")
	if !m.Masters[0].Program.Stock() {
		m.AwaitNoLock(taskName)
	}
}

// recovered is how every case ends.
func (m *merge) recovered(targetDDLs int) {
	m.t.Helper()
	m.released(targetDDLs)
	m.flows("later INT")
}

// column returns a column of the target.
func (m *merge) column(name string) harness.Column {
	m.t.Helper()
	columns, err := m.target.Columns()
	require.NoError(m.t, err)
	i := slices.IndexFunc(columns, func(c harness.Column) bool { return c.Name == name })
	require.NotEqual(m.t, -1, i, "the target has no column %s, only %v", name, columns)
	return columns[i]
}

func (m *merge) awaitRow(id int64) {
	m.t.Helper()
	m.Await(fmt.Sprint("row ", id), func() error {
		if !m.target.Has(id) {
			return errors.New("it is not in the target")
		}
		return nil
	})
}

// requireWithheld checks that a row is not in the target, although a later one of another table is.
func (m *merge) requireWithheld(id int64) {
	m.t.Helper()
	m.log.from.Insert(1)
	m.AwaitEqual(m.log.to, m.log.from)
	require.False(m.t, m.target.Has(id), "row %d went through", id)
}
