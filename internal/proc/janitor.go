package proc

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// janitorScript reads one list of process ids per line. Its input ends when this program does, for
// whatever reason, and it then kills the processes of the last list and removes the scratch directory.
const janitorScript = `
trap '' INT TERM HUP
while read -r line; do pids=$line; done
if [ -n "$pids" ]; then kill -9 $pids; sleep 1; fi
rm -rf -- "$1"
`

// janitor is a shell that outlives this program just long enough to clean up after it. Deferred
// calls and signal handlers cannot do that: neither runs after a test timeout or a kill -9.
type janitor struct {
	scratch string
	input   io.Writer

	mu   sync.Mutex
	pids map[int]struct{}
}

var theJanitor = sync.OnceValues(func() (*janitor, error) {
	scratch, err := os.MkdirTemp("", "dm-")
	if err != nil {
		return nil, err
	}
	cmd := exec.Command("/bin/sh", "-c", janitorScript, "janitor", scratch)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		_ = os.Remove(scratch)
		return nil, fmt.Errorf("start the clean-up shell: %w", err)
	}
	return &janitor{scratch: scratch, input: input, pids: map[int]struct{}{}}, nil
})

func (j *janitor) track(pid int, alive bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if alive {
		j.pids[pid] = struct{}{}
	} else {
		delete(j.pids, pid)
	}
	list := make([]string, 0, len(j.pids))
	for pid := range j.pids {
		list = append(list, strconv.Itoa(pid))
	}
	// Should the shell be gone, orderly shutdown still cleans up.
	_, _ = fmt.Fprintln(j.input, strings.Join(list, " "))
}

// TempDir returns a new directory that is removed when this program ends, at the latest.
// Its path is short enough to hold a Unix socket.
func TempDir(prefix string) (string, error) {
	j, err := theJanitor()
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(j.scratch, prefix+"-")
}
