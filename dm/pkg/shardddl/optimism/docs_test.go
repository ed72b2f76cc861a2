package optimism_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/target/alter"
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
	w := newWorld(t, setup{table: definition, shards: []string{"db1", "db2"}})
	db1 := w.sources[0].shard("db1")
	run := func(database, clause string) (changed bool) {
		before := w.target.def
		require.NoError(t, w.runDDL(nil, "ALTER TABLE "+database+".tb "+clause))
		w.drain()
		return !w.target.def.Equal(before)
	}
	if other != "" {
		run("db2", other)
	}
	change, err := alter.Reader{Rules: w.rules, Defaults: defaults, Shard: db1.Name, Target: merged}.Read(w.lock.Latest(db1), parse("ALTER TABLE db1.tb "+clause))
	require.NoError(t, err)
	forecast := w.lock.Forecast(db1, change.Step)
	first := run("db1", clause)
	stage := w.lock.Stage(db1)
	require.Equal(t, stage, forecast.Stage)
	last := other == "" && run("db2", clause)
	require.Equal(t, stage == optimism.ConflictDetected, w.lock.Holds())
	when := map[[2]bool]string{{true, false}: "at once", {false, true}: "at the last shard", {true, true}: "at both"}[[2]bool{first, last}]
	switch {
	case when != "":
	case w.lock.Holds():
		when = "by a ruling"
	default:
		when = "never"
	}
	return []string{verdicts[stage], when}
}
