package sim

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"
)

// RunScenarios runs the scripts in a directory, and returns the changes of state that shards made in
// them. -rewrite updates their output. README.md describes the commands.
func RunScenarios(t *testing.T, directory string) []Transition {
	seen := map[Transition]int{}
	datadriven.Walk(t, directory, func(t *testing.T, path string) {
		var w *World
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			var options []string
			for _, arg := range d.CmdArgs {
				options = append(options, strings.ReplaceAll(arg.String(), " ", ""))
			}
			var err error
			if lines := strings.Split(d.Input, "\n"); d.Cmd == "start" {
				w, err = Start(strings.Join(options, " "), lines...)
			} else {
				w.log = nil
				err = w.Do(expand(d.Cmd, options, lines)...)
			}
			require.NoError(t, err, "%s\n%s", d.Pos, strings.Join(w.log, "\n"))
			maps.Copy(seen, w.audit.transitions)
			return strings.Join(w.log, "\n")
		})
	})
	return slices.Collect(maps.Keys(seen))
}

// expand returns the lines that a scenario's command stands for.
func expand(command string, options words, input []string) []string {
	lines := []string{strings.TrimSpace(command + " " + strings.Join(options, " ") + " " + input[0])}
	switch command {
	case "upstream":
		lines = input
		for i, line := range lines {
			if source := options.value("source"); source != "" && strings.HasPrefix(line, "CREATE") {
				lines[i] = source + ": " + line
			}
		}
	case "history":
		return input
	case "repair":
		return []string{command + " " + input[0]}
	case "refuse":
		lines = []string{command + " " + input[0]}
	}
	if options.has("unread") || slices.Contains([]string{"begin", "read", "step"}, command) {
		return lines
	}
	return append(lines, "drain", "failover", "drain")
}
