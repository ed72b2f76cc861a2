//go:build integration

package recovery_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// repair checks that a row blocks its shard and no other table, and that the status names the row,
// the column and the remedy. It then alters the target and resumes the task, as that remedy says.
func (m *merge) repair(s *shard, row int64, column, clauses string) {
	m.t.Helper()
	blocked := m.AwaitBlocked(taskName, s.name)
	said := fmt.Sprint(blocked.Reason, blocked.Differences, blocked.WaitingFor, blocked.Commands)
	require.Regexp(m.t, fmt.Sprintf(`\b%d\b`, row), said)
	require.Regexp(m.t, "[`'\"]"+column+"[`'\"]|column "+column+`\b`, said)
	require.Contains(m.t, said, "resume-task")
	m.requireWithheld(row)
	for _, other := range m.shards() {
		if other != s {
			m.awaitRow(other.Insert(1))
		}
	}

	m.target.Alter(clauses)
	m.Ctl("resume-task", taskName)
	m.awaitRow(row)
}

// conflictOnType has db1 make v a TEXT, and db2 an INT.
func (m *merge) conflictOnType() {
	m.t.Helper()
	m.alter(m.db1, "MODIFY v TEXT")
	m.awaitHeld(m.db1)
	m.db2.DB.Exec("UPDATE db2.tb SET v = id")
	m.alter(m.db2, "MODIFY v INT")
	m.awaitHeld(m.db1, m.db2)
}

// insertLongText stores a value that VARCHAR(40) cannot hold.
func insertLongText(s *shard) (row int64) {
	row = 1_000_000_007
	s.DB.Exec(fmt.Sprintf("INSERT INTO %s (id, v) VALUES (%d, '%s')", s.Table, row, strings.Repeat("long ", 30)+"text"))
	return row
}

// addColumn adds a column to a shard, and returns the first row with a value in it.
func addColumn(s *shard, column string) (row int64) {
	s.alter("ADD COLUMN " + column)
	return s.Insert(1)
}

func TestR8_OtherConflicts(t *testing.T) {
	t.Parallel()
	for name, run := range map[string]func(*merge){
		"TEXT against INT, both skipped": func(m *merge) {
			m.conflictOnType()
			m.skip(m.db1, m.db2)
			m.awaitRows()
			require.Equal(m.t, "varchar(40)", m.column("v").Type)
			m.repair(m.db1, insertLongText(m.db1), "v", "MODIFY v TEXT")
			m.recovered(1)
		},
		"TEXT against INT, TEXT run": func(m *merge) {
			m.conflictOnType()
			insertLongText(m.db1)
			m.exec(m.db1)
			m.skip(m.db2)
			m.recovered(1)
			require.Equal(m.t, "text", m.column("v").Type)
		},
		"NOT NULL column skipped": func(m *merge) {
			row := addColumn(m.db1, "c INT NOT NULL")
			m.churn()
			m.awaitHeld(m.db1)
			m.skip(m.db1)
			m.repair(m.db1, row, "c", "ADD COLUMN c INT NOT NULL DEFAULT 0")
			m.db2.Supplies["c"] = "0"
			m.recovered(1)
		},
		"NOT NULL column run": func(m *merge) {
			row := addColumn(m.db1, "c INT NOT NULL")
			m.awaitHeld(m.db1)
			m.exec(m.db1)
			m.awaitRow(row)
			// db2's rows have no value for c, and the target no default.
			m.repair(m.db2, m.db2.Insert(1), "c", "ALTER COLUMN c SET DEFAULT 0")
			m.db2.Supplies["c"] = "0"
			m.recovered(2)
		},
		"one column of two types": func(m *merge) {
			m.alter(m.db1, "ADD COLUMN c INT")
			m.awaitRows()
			row := addColumn(m.db2, "c DATETIME")
			m.churn()
			m.awaitHeld(m.db2)
			m.skip(m.db2)
			m.repair(m.db2, row, "c", "MODIFY c VARCHAR(30)")
			m.recovered(2)
		},
		"two defaults": func(m *merge) {
			// The first default contradicts nothing.
			m.alter(m.db1, "ALTER COLUMN v SET DEFAULT 'one'")
			m.awaitRows()
			m.alter(m.db2, "ALTER COLUMN v SET DEFAULT 'two'")
			m.awaitHeld(m.db2)
			m.db1.DB.Exec("INSERT INTO db1.tb (id) VALUES (1000000001)", "INSERT INTO db2.tb (id) VALUES (1000000002)")
			m.skip(m.db2)
			m.awaitRows()
			require.Equal(m.t, []string{"one", "two"}, m.target.DB.Column("SELECT v FROM merged.tb WHERE id > 1000000000 ORDER BY id"))
			m.recovered(1)
			require.Equal(m.t, "one", m.column("v").Default)
		},
		"two renames, both skipped": func(m *merge) {
			m.conflict("RENAME COLUMN v TO w", "RENAME COLUMN v TO x")
			m.skip(m.db1, m.db2)
			m.db1.Supplies["v"], m.db2.Supplies["v"] = "w", "x"
			m.recovered(0)
			m.column("v")
		},
		"two renames, one run": func(m *merge) {
			m.conflict("RENAME COLUMN v TO w", "RENAME COLUMN v TO x")
			m.exec(m.db1)
			m.skip(m.db2)
			m.db2.Supplies["w"] = "x"
			m.recovered(1)
			m.column("w")
		},
		"one rename run, the old name kept": func(m *merge) {
			m.alter(m.db1, "RENAME COLUMN v TO w")
			m.awaitHeld(m.db1)
			m.exec(m.db1)
			m.db2.Supplies["w"] = "v"
			m.recovered(1)

			// When db2 catches up, there is nothing left to run.
			m.alter(m.db2, "RENAME COLUMN v TO w")
			delete(m.db2.Supplies, "w")
			m.released(2)
			m.AwaitNoLock(taskName)
		},
	} {
		t.Run(name, func(t *testing.T) { run(newMerge(t, layout{})) })
	}
}
