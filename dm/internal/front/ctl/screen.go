package ctl

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

// format is the value of --output. Without the flag it is empty, and a terminal gets tables.
type format string

const (
	formatJSON  format = "json"
	formatTable format = "table"
)

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "format" }

func (f *format) Set(value string) error {
	if *f = format(value); *f != formatJSON && *f != formatTable {
		return errors.New("it takes json or table")
	}
	return nil
}

// screen is how the output is shown.
type screen struct {
	format format
	// terminal is nil if standard output is not one.
	terminal *os.File
}

func terminalOf(w io.Writer) *os.File {
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return file
	}
	return nil
}

// steerable reports whether there is a terminal that takes escape sequences.
func steerable(terminal *os.File) bool { return terminal != nil && os.Getenv("TERM") != "dumb" }

// size returns that of a terminal, or the usual one if it does not tell.
func size(terminal *os.File) (columns, rows int) {
	if columns, rows, err := term.GetSize(int(terminal.Fd())); err == nil && columns > 0 && rows > 0 {
		return columns, rows
	}
	return 80, 24
}

func (a *app) declareOutput(root *cobra.Command) {
	a.screen.terminal = terminalOf(a.stdout)
	root.PersistentFlags().Var(&a.screen.format, "output", "json or table (default table on a terminal, for the commands that have one)")
}

func (s screen) tables() bool { return s.format == formatTable || s.format == "" && s.terminal != nil }

// show writes a command's outcome for a person, and fails the command unless it is a success.
func (a *app) show(success bool, write func(*sheet)) error {
	s := &sheet{colour: steerable(a.screen.terminal) && os.Getenv("NO_COLOR") == ""}
	write(s)
	if _, err := io.WriteString(a.stdout, strings.TrimRight(s.text.String(), "\n")+"\n"); err != nil || success {
		return err
	}
	return errRefused
}

// showRefusal is show for a reply that holds nothing but why the master has refused.
func (a *app) showRefusal(message string) error {
	return a.show(false, func(s *sheet) { s.failure(message) })
}

// progress says how long work is getting on: on a terminal in one line that it rewrites, and that the empty text erases.
func (a *app) progress(text string) {
	if terminal := terminalOf(a.stderr); steerable(terminal) {
		columns, _ := size(terminal)
		_, _ = fmt.Fprintf(terminal, "\r\x1b[K%s", clip(printable(text), columns-1))
	} else if text != "" {
		a.note("%s", text)
	}
}

const watchPause = 2 * time.Second

// watchable gives a command that changes nothing the flag --watch.
func (a *app) watchable(cmd *cobra.Command) *cobra.Command {
	watching, run := cmd.Flags().Bool("watch", false, "keep the output current until Ctrl-C"), cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *watching {
			return a.watch(cmd, func() error { return run(cmd, args) })
		}
		return run(cmd, args)
	}
	return cmd
}

// watch outlasts a master that is away, but not a mistake in the command. It rests at least as long as a run has taken.
func (a *app) watch(cmd *cobra.Command, run func() error) error {
	stdout := a.stdout
	defer func() { a.stdout = stdout }()
	for {
		var frame bytes.Buffer
		began := time.Now()
		a.stdout = &frame
		err := run()
		if cmd.Context().Err() != nil {
			return nil
		}
		if dmerr.BadConfig.Has(err) || dmerr.BadRequest.Has(err) || dmerr.Unsupported.Has(err) {
			return err
		}
		if err != nil && !errors.Is(err, errRefused) {
			if a.screen.tables() {
				_ = a.showRefusal(err.Error()) // A buffer takes every write.
			} else {
				a.note("Error: %v", err)
			}
		}
		if _, err := io.WriteString(stdout, a.screen.frame(frame.String())); err != nil {
			return err
		}
		select {
		case <-cmd.Context().Done():
			return nil
		case <-time.After(max(watchPause, time.Since(began))):
		}
	}
}

// frame puts tables in the place of the last ones. What does not fit is cut from the end, since the worst comes first.
func (s screen) frame(text string) string {
	if !s.tables() || !steerable(s.terminal) {
		return text
	}
	columns, rows := size(s.terminal)
	frame := "\x1b[H\x1b[J" + time.Now().Format(time.TimeOnly) + "  Ctrl-C ends the watch.\n"
	for line := range strings.Lines(text) {
		if rows -= max(1, (cells(line)+columns-1)/columns); rows < 3 {
			return frame + "… and more than fits.\n"
		}
		frame += line
	}
	return frame
}
