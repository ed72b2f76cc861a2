package proc

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const parentVariable = "PROC_TEST_PARENT"

func TestMain(m *testing.M) {
	if os.Getenv(parentVariable) != "" {
		beParent()
	}
	os.Exit(m.Run())
}

// beParent starts a child that holds this program's standard output open, prints its directory, and waits to be killed.
func beParent() {
	dir, err := TempDir("parent")
	if err == nil {
		_, err = Start(Spec{Path: "sleep", Args: []string{"600"}, Log: "/dev/stdout"})
	}
	if err != nil {
		panic(err)
	}
	fmt.Println(dir)
	time.Sleep(10 * time.Minute)
}

func TestNothingOutlivesAKilledParent(t *testing.T) {
	parent := exec.Command(os.Args[0])
	parent.Env = append(os.Environ(), parentVariable+"=1")
	output, err := parent.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, parent.Start())
	lines := bufio.NewScanner(output)
	require.True(t, lines.Scan())
	dir := lines.Text()
	require.DirExists(t, dir)

	require.NoError(t, parent.Process.Kill())
	require.NoError(t, output.(*os.File).SetReadDeadline(time.Now().Add(time.Minute)))
	_, err = io.ReadAll(output)
	require.NoError(t, err, "the child still holds the pipe")
	require.Error(t, parent.Wait())
	require.Eventually(t, func() bool {
		_, err := os.Stat(dir)
		return os.IsNotExist(err)
	}, time.Minute, 50*time.Millisecond)
}

func TestAFailedRunCarriesItsLog(t *testing.T) {
	err := Run(t.Context(), Spec{Path: "sh", Args: []string{"-c", "echo the cause >&2; exit 3"}, Log: filepath.Join(t.TempDir(), "log")})
	require.ErrorContains(t, err, "exit status 3")
	require.ErrorContains(t, err, "the cause")
}

func TestParseUsage(t *testing.T) {
	usage, err := parseUsage("7 (a) b) S 1 7 7 0 -1 4194560 900 0 0 0 150 25 3 4 20 0", "Name:\ta\nVmHWM:\t    2048 kB\nVmRSS:\t    1024 kB\n")
	require.NoError(t, err)
	require.Equal(t, Usage{CPU: 1750 * time.Millisecond, Memory: 1 << 20, PeakMemory: 2 << 20}, usage)
}
