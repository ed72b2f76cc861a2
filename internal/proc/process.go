// Package proc runs the child processes of tests, benchmarks and the demo, so that none of them,
// and none of their files, outlives the program that started it.
package proc

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Spec says how to run a program.
type Spec struct {
	Path string
	Args []string
	Env  []string // added to this program's environment
	Dir  string
	Log  string // standard output and error are appended to this file
}

// Process is one run of a program.
type Process struct {
	spec Spec
	cmd  *exec.Cmd
	done chan struct{}
}

// Start runs the program in the background.
func Start(spec Spec) (*Process, error) {
	j, err := theJanitor()
	if err != nil {
		return nil, err
	}
	log, err := os.OpenFile(spec.Log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.Command(spec.Path, spec.Args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = spec.Dir, log, log
	cmd.Env = append(os.Environ(), spec.Env...)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	j.track(cmd.Process.Pid, true)
	p := &Process{spec: spec, cmd: cmd, done: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // The outcome stays in cmd.ProcessState.
		j.track(cmd.Process.Pid, false)
		close(p.done)
	}()
	return p, nil
}

// Run runs the program to its end. A failure carries the end of its log.
func Run(ctx context.Context, spec Spec) error {
	p, err := Start(spec)
	if err != nil {
		return err
	}
	defer p.Kill()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-p.done:
	}
	if !p.cmd.ProcessState.Success() {
		return p.Exited()
	}
	return nil
}

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Exited returns nil while the process lives, and afterwards its exit status and the end of its log.
func (p *Process) Exited() error {
	select {
	case <-p.done:
		return fmt.Errorf("%s ended (%s):\n%s", filepath.Base(p.spec.Path), p.cmd.ProcessState, Tail(p.spec.Log, 30))
	default:
		return nil
	}
}

// Kill ends the process as kill -9 does, and waits until it is gone.
func (p *Process) Kill() {
	p.signal(syscall.SIGKILL)
	<-p.done
}

// Terminate asks the process to shut down. It reports whether it did so in time; if not, it is killed.
func (p *Process) Terminate(patience time.Duration) bool {
	p.signal(syscall.SIGTERM)
	p.Thaw()
	select {
	case <-p.done:
		return true
	case <-time.After(patience):
		p.Kill()
		return false
	}
}

// Freeze suspends the process, with its connections left open.
func (p *Process) Freeze() { p.signal(syscall.SIGSTOP) }

// Thaw lets a frozen process go on.
func (p *Process) Thaw() { p.signal(syscall.SIGCONT) }

// signal can fail only for a process that has ended, which no caller minds.
func (p *Process) signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) }

// Await polls ready until it succeeds, the process ends or ctx does.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	for {
		err := ready(ctx)
		if exited := p.Exited(); exited != nil || err == nil {
			return exited
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%s did not become ready: %w\n%s", filepath.Base(p.spec.Path), err, Tail(p.spec.Log, 30))
		case <-time.After(40 * time.Millisecond):
		}
	}
}

// Tail returns the last lines of a file, with very long ones cut short.
func Tail(path string, lines int) string {
	const width = 1500
	text, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	all := strings.Split(strings.TrimRight(string(text), "\n"), "\n")
	last := all[max(0, len(all)-lines):]
	for i, line := range last {
		if len(line) > width {
			last[i] = strings.ToValidUTF8(line[:width], "") + " ..."
		}
	}
	return strings.Join(last, "\n")
}
