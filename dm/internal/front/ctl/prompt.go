package ctl

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/chzyer/readline"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/pb"
)

const (
	historyFile = ".dmctl_history"
	// lookupTimeout bounds the wait for the names that a completion offers.
	lookupTimeout = 2 * time.Second
)

// prompt is dmctl without a command. It runs one for each line of input.
type prompt struct {
	*app
	ctx context.Context
	// globals holds the flags that dmctl was started with, which every line gets.
	globals []string
}

func (a *app) interact(cmd *cobra.Command) error {
	if _, err := a.settings.resolve(); err != nil {
		_, _ = io.WriteString(a.stderr, cmd.UsageString())
		return err
	}
	ending, stop := signal.NotifyContext(context.WithoutCancel(cmd.Context()), syscall.SIGTERM)
	defer stop()
	p := &prompt{app: a, ctx: ending, globals: a.args}
	settings := &readline.Config{
		Prompt: "» ", Stdin: readline.NewCancelableStdin(a.stdin), Stdout: a.stdout, Stderr: a.stderr,
		AutoComplete: p, HistorySearchFold: true, DisableAutoSaveHistory: true, HistoryLimit: 1000,
	}
	file, _ := a.stdin.(*os.File)
	terminal := file != nil && readline.IsTerminal(int(file.Fd()))
	settings.FuncIsTerminal = func() bool { return terminal }
	if terminal {
		settings.HistoryFile = privateHistory()
		a.note("Type a command, `help` or `exit`. Tab completes, and Ctrl-R searches the history.")
	}
	lines, err := readline.NewEx(settings)
	if err != nil {
		return err
	}
	defer func() { _ = lines.Close() }()
	// Ctrl-C ends only the line that runs, but SIGTERM the prompt as well.
	defer context.AfterFunc(ending, func() { _ = lines.Close() })()
	var failure error
	for {
		line, err := lines.Readline()
		switch line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")); {
		case errors.Is(err, readline.ErrInterrupt):
		case err != nil || line == "exit" || line == "quit":
			return failure
		case line != "" && !strings.HasPrefix(line, "#"):
			if !slices.Contains(strings.Fields(line), "encrypt") { // Its argument is a password.
				_ = lines.SaveHistory(line) // The prompt works without.
			}
			// A script has to learn that one of its lines has failed. A person has seen it.
			if !p.run(line) && !terminal {
				failure = errRefused
			}
		}
	}
}

// privateHistory returns the history's path, or "" for none. The library would make it readable for all.
func privateHistory() string {
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	file, err := os.OpenFile(filepath.Join(home, historyFile), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return ""
	}
	_ = file.Close()
	return file.Name()
}

// run runs a line, which Ctrl-C interrupts, and reports whether it has succeeded.
func (p *prompt) run(line string) bool {
	args, err := p.split(line)
	if err != nil {
		p.note("Error: %v", err)
		return false
	}
	ctx, stop := signal.NotifyContext(p.ctx, os.Interrupt)
	defer stop()
	return Run(ctx, slices.Concat(p.globals, args), nil, p.stdout, p.stderr) == 0
}

// split takes the quotes off each word, except within SQL that is written without any around it.
func (p *prompt) split(line string) ([]string, error) {
	words, err := config.Words(line)
	if len(words) > 1 && words[0] == "dmctl" { // as a status prints its commands
		words = words[1:]
	}
	cmd, _, _ := new(app).root().Find(words)
	takesSQL := cmd != nil && (strings.Contains(cmd.Use, "<sql>") || strings.Contains(cmd.Use, "[sql]"))
	for i, sql := 0, false; i < len(words); i++ {
		bare := config.Unquoted(words[i])
		switch {
		case takesSQL && slices.Contains([]string{"ALTER", "CREATE", "DROP", "RENAME", "TRUNCATE"}, strings.ToUpper(words[i])):
			sql = true
		case !sql || strings.HasPrefix(words[i], "-") || strings.HasPrefix(words[i-1], "-"):
			words[i] = bare
		}
	}
	return words, err
}

// Do implements readline.AutoCompleter: it returns the endings of the word before the cursor.
func (p *prompt) Do(line []rune, cursor int) (endings [][]rune, length int) {
	before := string(line[:cursor])
	start := strings.LastIndexByte(before, ' ') + 1
	typed := before[start:]
	for _, candidate := range p.candidates(strings.Fields(before[:start]), typed) {
		if ending, ok := strings.CutPrefix(candidate, typed); ok {
			if !strings.HasSuffix(candidate, string(filepath.Separator)) {
				ending += " "
			}
			endings = append(endings, []rune(ending))
		}
	}
	return endings, len([]rune(typed))
}

// candidates returns what may follow some words: commands, flags, sources, tasks or files.
func (p *prompt) candidates(words []string, typed string) (all []string) {
	root := new(app).root()
	cmd, rest, err := root.Find(words)
	switch {
	case err != nil:
		return nil
	case strings.HasPrefix(typed, "-"):
		add := func(f *pflag.Flag) { all = append(all, "--"+f.Name) }
		cmd.LocalFlags().VisitAll(add)
		cmd.InheritedFlags().VisitAll(add)
		return all
	case len(words) > 0 && slices.Contains([]string{"-s", "--source"}, words[len(words)-1]), strings.Contains(cmd.Use, " <source-id>") && len(rest) == 0:
		sources, _ := p.names()
		return sources
	case cmd == root:
		all = []string{"help", "exit"}
	}
	for _, sub := range cmd.Commands() {
		if !sub.Hidden && len(rest) == 0 {
			all = append(all, sub.Name())
		}
	}
	if strings.Contains(cmd.Use, "task|") {
		_, tasks := p.names()
		all = append(all, tasks...)
	}
	if strings.Contains(cmd.Use, "<task-file>") || strings.Contains(cmd.Use, "[file") && len(rest) > 0 {
		all = append(all, filesLike(typed)...)
	}
	if len(rest) == 0 {
		all = append(all, cmd.ValidArgs...)
	}
	return all
}

// names returns the cluster's sources and tasks, or none if it does not answer soon.
func (p *prompt) names() (sources, tasks []string) {
	ctx, cancel := context.WithTimeout(p.ctx, lookupTimeout)
	defer cancel()
	cmd := &cobra.Command{}
	cmd.SetContext(ctx)
	status, _ := call(p.app, cmd, pb.MasterClient.QueryStatus, &pb.QueryStatusListRequest{})
	for _, source := range status.GetSources() {
		sources = append(sources, source.GetSourceStatus().GetSource())
		for _, subtask := range source.SubTaskStatus {
			tasks = append(tasks, subtask.Name)
		}
	}
	slices.Sort(sources)
	slices.Sort(tasks)
	return slices.Compact(sources), slices.Compact(tasks)
}

// filesLike returns the YAML files and the directories beside a path that is partly typed.
func filesLike(typed string) (paths []string) {
	dir, _ := filepath.Split(typed)
	entries, _ := os.ReadDir(filepath.Clean(dir))
	for _, entry := range entries {
		if entry.IsDir() {
			paths = append(paths, dir+entry.Name()+string(filepath.Separator))
		} else if isYAML(entry.Name()) {
			paths = append(paths, dir+entry.Name())
		}
	}
	return paths
}
