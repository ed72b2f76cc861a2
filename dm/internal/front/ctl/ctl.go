// Package ctl implements dmctl. Each command makes its request of a master, ours or a stock one,
// and prints the reply in the JSON that stock dmctl prints or, on a terminal, as a table.
package ctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/version"
)

// errRefused ends a command whose reply, already printed, says why it failed.
var errRefused = errors.New("refused")

// app is what the commands of one invocation share.
type app struct {
	args []string
	// stdin is nil for a line of the prompt, which starts no other.
	stdin          io.Reader
	stdout, stderr io.Writer
	settings       settings
	sources        []string
	screen         screen
}

// Run runs one dmctl command or, without any, those that it reads from stdin. It returns the exit
// status: 0 for success, 1 for anything else.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{args: args, stdin: stdin, stdout: stdout, stderr: stderr}
	root := a.root()
	root.SetArgs(append([]string{}, args...)) // On nil, cobra would read os.Args.
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if !errors.Is(err, errRefused) {
		a.note("Error: %v", err)
	}
	return 1
}

func (a *app) root() *cobra.Command {
	root := group("dmctl", "Control a DM cluster",
		a.operateSource(), a.checkTask(), a.startTask(), a.pauseTask(), a.resumeTask(), a.stopTask(),
		a.updateTask(), a.waitTask(), a.finishTask(), a.backUp(), a.restore(),
		a.queryStatus(), a.verifyTask(), a.resync(), a.shardDDLLock(), a.binlog(), a.binlogSchema(),
		a.validation(), a.listMember(), a.transferSource(), a.operateLeader(), a.offlineMember(), a.config(), a.encrypt(),
		// The old spellings.
		hidden(a.showLocks("show-ddl-locks")), hidden(a.unlock("unlock-ddl-lock")),
		hidden(a.handleError()), hidden(a.operateSchema()), hidden(a.getConfig()))
	root.AddCommand(a.relayCommands()...)
	lacksCommand := root.RunE
	root.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 && a.stdin != nil {
			return a.interact(cmd)
		}
		return lacksCommand(cmd, args)
	}
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return misuse(cmd, "%v", err) })

	root.Version = version.String("dmctl")
	root.SetVersionTemplate("{{.Version}}\n")
	root.Flags().BoolP("version", "V", false, "print the version")
	a.settings.declare(root.PersistentFlags())
	root.PersistentFlags().StringSliceVarP(&a.sources, "source", "s", nil, "limit the command to these source IDs")
	a.declareOutput(root)
	return root
}

// note writes a line for the person at the terminal, keeping standard output parseable.
func (a *app) note(format string, args ...any) {
	_, _ = fmt.Fprintf(a.stderr, format+"\n", args...)
}

// noEffect warns of those of the flags that were given. Stock dmctl takes them in silence, so
// refusing them would break scripts.
func (a *app) noEffect(cmd *cobra.Command, where string, flags ...string) {
	for _, flag := range flags {
		if cmd.Flags().Changed(flag) {
			a.note("Warning: --%s has no effect %s.", flag, where)
		}
	}
}

// takesNoSource is the PreRun of commands that have no use for --source.
func (a *app) takesNoSource(cmd *cobra.Command, _ []string) {
	a.noEffect(cmd, "on `"+cmd.CommandPath()+"`", "source")
}

// group returns a command that does nothing but hold others.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{
		Use: use, Short: short, Args: cobra.ArbitraryArgs, SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				_, _ = io.WriteString(cmd.ErrOrStderr(), cmd.UsageString())
				return misuse(cmd, "`%s` needs a command", cmd.CommandPath())
			}
			if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
				return misuse(cmd, "unknown command %q; did you mean %s?", args[0], strings.Join(similar, " or "))
			}
			return misuse(cmd, "unknown command %q", args[0])
		},
	}
	parent.AddCommand(commands...)
	return parent
}

func hidden(cmd *cobra.Command) *cobra.Command {
	cmd.Hidden = true
	return cmd
}

func misuse(cmd *cobra.Command, format string, args ...any) error {
	return dmerr.BadRequest.New(format, args...).Fix("Usage: %s. See `%s --help`.", cmd.UseLine(), cmd.CommandPath())
}

const unlimited = 1 << 30

// arguments accepts from least to most positional arguments.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return misuse(cmd, "an argument is missing")
		case len(args) > most:
			return misuse(cmd, "too many arguments: %d, for at most %d", len(args), most)
		}
		return nil
	}
}
