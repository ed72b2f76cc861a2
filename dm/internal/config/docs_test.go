package config

import (
	"flag"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const reference = "../../../docs/configuration.md"

var (
	quoted = regexp.MustCompile("`([^`]+)`")
	// blockOfHeading names the blocks whose heading does not begin with their key.
	blockOfHeading = map[string]string{"Top level of a task": "task", "Top level of a source": "source"}
)

// documentedKeys returns the status and the whole row of each key in the reference's tables.
func documentedKeys(t *testing.T) (statuses, rows map[string]string) {
	statuses, rows = map[string]string{}, map[string]string{}
	var block string
	for line := range strings.Lines(load(t, reference)) {
		if heading, ok := strings.CutPrefix(strings.TrimSpace(line), "### "); ok {
			block = blockOfHeading[heading]
			if key := quoted.FindStringSubmatch(heading); key != nil {
				block = key[1]
			}
		}
		cells := strings.Split(line, " | ")
		if len(cells) < 3 || !slices.Contains([]string{"supported", "no effect", "refused"}, cells[1]) {
			continue
		}
		for _, key := range quoted.FindAllStringSubmatch(cells[0], -1) {
			statuses[block+"."+key[1]], rows[block+"."+key[1]] = cells[1], line
		}
	}
	return statuses, rows
}

func TestReferenceGivesEveryKeyItsStatus(t *testing.T) {
	actual := map[string]string{}
	var visit func(reflect.Type)
	visit = func(ty reflect.Type) {
		switch ty.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Map:
			visit(ty.Elem())
		case reflect.Struct:
			for key, field := range keysOf(ty, "yaml") {
				id := blocks[ty] + "." + key
				actual[id] = "supported"
				if _, ok := inert[id]; ok {
					actual[id] = "no effect"
				}
				if _, ok := refusals[id]; ok {
					actual[id] = "refused"
				}
				visit(field.Type)
			}
		default:
		}
	}
	visit(reflect.TypeFor[Task]())
	visit(reflect.TypeFor[Source]())
	documented, rows := documentedKeys(t)
	require.Equal(t, actual, documented)

	for _, entry := range slices.Concat(sortedKeys(inert), sortedKeys(refusals), sortedKeys(choices), sortedKeys(ceilings)) {
		id, value, isValue := strings.Cut(entry, "=")
		require.Contains(t, actual, id, "keys.go names a key that does not exist")
		if isValue {
			require.Regexp(t, "(?i)refused: .*`"+value+"`", rows[id])
		}
	}
}

func TestReferenceNamesEveryValueFlagAndLimit(t *testing.T) {
	text := load(t, reference)
	for _, value := range slices.Concat(choices["filters.events"], checkingItems) {
		require.Contains(t, text, "`"+value+"`")
	}
	for _, flags := range []*flag.FlagSet{new(Master).flags(), new(Worker).flags()} {
		flags.VisitAll(func(f *flag.Flag) { require.Regexp(t, "`--?"+f.Name+"`", text) })
	}
	for _, program := range []any{Master{}, Worker{}, Ctl{}} {
		for key := range maps.Keys(keysOf(reflect.TypeOf(program), "toml")) {
			require.Regexp(t, "`(--)?"+key+"`", text)
		}
	}
	for _, limit := range []string{
		fmt.Sprintf("| %d MiB", MaxFileSize>>20), fmt.Sprintf("| %d levels", MaxDepth),
		fmt.Sprintf("| %d,000 keys and values, %d MiB", MaxValues/1000, MaxExpandedSize>>20),
		fmt.Sprintf("| %d characters", MaxTaskName), fmt.Sprintf("| %d characters", MaxSourceID),
	} {
		require.Contains(t, text, limit)
	}
}
