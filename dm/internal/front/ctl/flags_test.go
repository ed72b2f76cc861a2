package ctl

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// examples holds, for each command, the arguments of each of its forms.
var examples = map[string][]string{
	"operate-source": {"create source.yaml", "update source.yaml", "stop s0", "show"},
	"check-task":     {"task.yaml"}, "start-task": {"task.yaml"},
	"update-task": {"task.yaml"}, "wait-task": {"shop"}, "finish-task": {"shop"}, "backup": {"saved"}, "restore": {"tb.sql"},
	"pause-task": {"shop"}, "resume-task": {"shop"}, "stop-task": {"shop"},
	"query-status": {""}, "verify-task": {"shop"}, "resync": {"shop"},
	"shard-ddl-lock": {""}, "show-ddl-locks": {""}, "shard-ddl-lock unlock": {"L"}, "unlock-ddl-lock": {"L"},
	"shard-ddl-lock explain": {""}, "shard-ddl-lock history": {""}, "shard-ddl-lock check": {"shop SQL"},
	"binlog skip": {"shop"}, "binlog revert": {"shop"}, "binlog list": {"shop"},
	"binlog replace": {"shop SQL"}, "binlog inject": {"shop SQL"}, "handle-error": {"shop skip"},
	"binlog-schema list": {"shop d t -s s0"}, "binlog-schema delete": {"shop d t -s s0"}, "binlog-schema update": {"shop d t -s s0 tb.sql"},
	"operate-schema": {"get shop -s s0 -d d -t t", "set shop -s s0 -d d -t t tb.sql"},
	"list-member":    {""}, "encrypt": {"x"}, "get-config": {"task shop"},
	"config task": {"shop"}, "config source": {"s0"}, "config master": {"m"}, "config worker": {"w"},
	"config task-template": {"shop"}, "config export": {""}, "config import": {""},
	"transfer-source": {"s0 w"}, "operate-leader": {"evict", "cancel-evict"}, "offline-member": {"-w -n w"},
	"start-relay": {"-s s0"}, "stop-relay": {"-s s0"}, "pause-relay": {"-s s0"}, "resume-relay": {"-s s0"}, "purge-relay": {"-s s0 -f b.000002"},
	"validation start": {"shop"}, "validation stop": {"shop"}, "validation status": {"shop"}, "validation show-error": {"shop"},
	"validation ignore-error": {"shop 1"}, "validation resolve-error": {"shop 1"}, "validation clear-error": {"shop 1"},
	"validation update": {"shop --cutover-binlog-pos b.000002:4"},
}

// other returns a value of a flag that is not its default.
func other(flag *pflag.Flag) string {
	switch flag.Value.Type() {
	case "bool":
		return fmt.Sprint(flag.DefValue != "true")
	case "duration":
		return "7s"
	}
	return "7"
}

// A flag counts if it changes the request or the output, be it by a refusal or a warning.
func TestNoFlagIsIgnored(t *testing.T) {
	inDirWith(t, map[string]string{"task.yaml": taskText, "source.yaml": sourceText, "tb.sql": tableText})
	master := startMaster(t, agreeing, nil)
	observe := func(line string) string {
		before := len(master.received())
		return fmt.Sprint(master.run(t, line), master.received()[before:])
	}
	root := new(app).root()
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		for _, child := range cmd.Commands() {
			visit(child)
		}
		name := strings.TrimPrefix(cmd.CommandPath(), "dmctl ")
		if examples[name] == nil {
			assert.True(t, cmd.HasSubCommands(), "%s needs an example", name)
		}
		for _, args := range examples[name] {
			line := name + " " + args
			plain := observe(line)
			require.NotContains(t, plain, "Usage:", line)
			check := func(flag *pflag.Flag) {
				// The root's other flags say how to reach the master, the same for every command.
				if flag.Name == "watch" && name != "resync" {
					return // It never ends by itself, and has a test of its own.
				}
				if flag.Name == "source" || root.PersistentFlags().Lookup(flag.Name) == nil {
					value := other(flag)
					if flag.Value.Type() == "bool" && slices.Contains(strings.Fields(args), "-"+flag.Shorthand) {
						value = flag.DefValue
					}
					assert.NotEqual(t, plain, observe(line+" --"+flag.Name+"="+value), "%s ignores --%s", line, flag.Name)
				}
			}
			cmd.LocalFlags().VisitAll(check)
			cmd.InheritedFlags().VisitAll(check)
		}
	}
	visit(root)
}
