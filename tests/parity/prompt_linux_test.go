//go:build integration

package parity_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/shardmerge/dm/tests/harness"
)

// terminal is dmctl at its prompt, on a pseudo-terminal.
type terminal struct {
	t      testing.TB
	screen *os.File
	dmctl  *exec.Cmd
	unread string
}

func (s *site) openTerminal(home string) *terminal {
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	require.NoError(s.t, err)
	term := &terminal{t: s.t, screen: os.NewFile(uintptr(fd), "screen")}
	s.t.Cleanup(func() { _ = term.screen.Close() })
	require.NoError(s.t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	require.NoError(s.t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 50, Col: 200}))
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	require.NoError(s.t, err)
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(s.t, err)
	defer tty.Close()

	term.dmctl = exec.CommandContext(s.t.Context(), string(s.Dmctl), "--master-addr", s.Masters[0].Addr)
	term.dmctl.Stdin, term.dmctl.Stdout, term.dmctl.Stderr = tty, tty, tty
	term.dmctl.Env, term.dmctl.SysProcAttr = []string{"HOME=" + home}, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	require.NoError(s.t, term.dmctl.Start())
	term.press("", "» ")
	return term
}

// press types keys, and reads the screen past each of the texts in turn.
func (term *terminal) press(keys string, texts ...string) {
	term.t.Helper()
	_, err := term.screen.WriteString(keys)
	require.NoError(term.t, err)
	require.NoError(term.t, term.screen.SetReadDeadline(time.Now().Add(harness.Patience)))
	for _, text := range texts {
		for buffer := make([]byte, 4096); !strings.Contains(term.unread, text); {
			n, err := term.screen.Read(buffer)
			require.NoError(term.t, err, "%q is not in %q", text, term.unread)
			term.unread += string(buffer[:n])
		}
		_, term.unread, _ = strings.Cut(term.unread, text)
	}
}

func TestThePrompt(t *testing.T) {
	t.Parallel()
	s := newSite(t, mysql(t), mysql(t), harness.Options{})
	s.start()
	home := t.TempDir()
	term := s.openTerminal(home)
	term.press("pause-t\t", "pause-task ")
	term.press("--sou\t\t\t\r", `"op": "Pause"`, `"source": "s0"`, "» ")
	s.AwaitStage("t", "Paused")
	term.press("query-status t --watch\r", "--watch\r\n", "s0")
	term.press("\x03", "» ")
	term.press("encrypt hush-hush\r", "secret-key-path", "» ")
	term.press("exit\r")
	require.NoError(t, term.dmctl.Wait())

	term = s.openTerminal(home)
	term.press("\x1b[A\x1b[A", "pause-task --source s0 t")
	term.press("\x15\x04")
	require.NoError(t, term.dmctl.Wait())
	history, err := os.ReadFile(filepath.Join(home, ".dmctl_history"))
	require.NoError(t, err)
	require.NotContains(t, string(history), "hush")

	// A script's lines all run, and its exit status tells of one that has failed.
	require.Contains(t, s.Shell(`printf 'stop-task nope\n# and then\nresume-task "t"\n' | dmctl || echo "status $?"`), "status 1")
	s.flows()
}
