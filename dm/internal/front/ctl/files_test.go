package ctl

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/config"
)

func TestFilesAreReadWithinTheLimitsAndNeverQuoted(t *testing.T) {
	const password = "hunter2"
	laughs := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := range 9 {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 10))
	}
	master := startMaster(t, agreeing, nil)
	for name, file := range map[string]struct{ rest, mention string }{
		"a password that reads as an alias": {"from: {password: *" + password + "}", "Put the value in quotes"},
		"deep nesting":                      {"a: " + strings.Repeat("[", config.MaxDepth) + strings.Repeat("]", config.MaxDepth), "nested deeper"},
		"an alias inside its anchor":        {"from: &a {security: *a}", "nested deeper"},
		"aliases that multiply":             {laughs, "aliases expanded"},
		"a large file":                      {strings.Repeat("#", config.MaxFileSize), "1 MiB"},
		"two documents":                     {"---\nname: other", "second YAML document"},
	} {
		t.Run(name, func(t *testing.T) {
			inDirWith(t, map[string]string{"f.yaml": taskText + file.rest})
			for _, line := range []string{"start-task f.yaml", "check-task f.yaml", "query-status f.yaml", "operate-source create f.yaml"} {
				got := master.run(t, line)
				require.NotContains(t, got.stdout+got.stderr, password, line)
				require.Contains(t, got.stderr, file.mention, line)
				require.Equal(t, 1, got.exit, line)
			}
		})
	}
	require.Empty(t, master.received())
}
