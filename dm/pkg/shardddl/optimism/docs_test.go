package optimism_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/replicate/sim"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

var verdicts = map[optimism.ConflictStage]string{
	optimism.ConflictNone: "flow", optimism.ConflictSkipWaitRedirect: "wait", optimism.ConflictDetected: "conflict",
}

// TestDocumentedVerdicts runs every row of the manual's table of DDL kinds.
func TestDocumentedVerdicts(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/shard-ddl.md")
	require.NoError(t, err)
	_, section, _ := strings.Cut(string(page), "\n## Flow, wait or conflict\n")
	section, _, _ = strings.Cut(section, "\n## ")
	_, definition, _ := strings.Cut(section, "CREATE TABLE tb ")
	definition, _, _ = strings.Cut(definition, "```")
	rows := 0
	for line := range strings.Lines(section) {
		cells := strings.Split(strings.ReplaceAll(line, "`", ""), "|")
		if len(cells) != 7 || !strings.Contains(line, "`") {
			continue
		}
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		rows++
		t.Run(cells[1], func(t *testing.T) {
			require.Equal(t, cells[4:6], judgeClause(t, definition, cells[2], cells[3]))
		})
	}
	require.Greater(t, rows, 20)
}

// judgeClause returns the verdict on db1's clause after db2's, if any, and at which shard the target
// changes. It also checks that the forecast behind `shard-ddl-lock check` agrees.
func judgeClause(t *testing.T, definition, other, clause string) []string {
	w, err := sim.Start("", definition)
	require.NoError(t, err)
	db1 := w.Shard("db1")
	run := func(database, clause string) (changed bool) {
		before := w.Target()
		require.NoError(t, w.Do("ALTER TABLE "+database+".tb "+clause, "drain"))
		return !w.Target().Equal(before)
	}
	if other != "" {
		run("db2", other)
	}
	statements, err := ddl.Parse("ALTER TABLE db1.tb "+clause, ddl.Session{})
	require.NoError(t, err)
	alteration, err := statements[0].Alter(w.Lock().Latest(db1), sim.Defaults)
	require.NoError(t, err)
	forecast := w.Lock().Forecast(db1, merge.Step{Alteration: alteration})
	first := run("db1", clause)
	stage := w.Lock().Stage(db1)
	require.Equal(t, stage, forecast.Stage)
	last := other == "" && run("db2", clause)
	require.Equal(t, stage == optimism.ConflictDetected, w.Lock().Holds())
	when := map[[2]bool]string{{true, false}: "at once", {false, true}: "at the last shard", {true, true}: "at both"}[[2]bool{first, last}]
	switch {
	case when != "":
	case w.Lock().Holds():
		when = "by a ruling"
	default:
		when = "never"
	}
	return []string{verdicts[stage], when}
}
