package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// Reply is the outcome of one dmctl command.
type Reply struct {
	Args           []string
	Stdout, Stderr string
	Exit           int // -1 if dmctl could not be run, or was killed
}

// String gives the command and all that it printed.
func (r Reply) String() string {
	return fmt.Sprintf("dmctl %s: exit status %d\n%s%s", strings.Join(r.Args, " "), r.Exit, r.Stdout, r.Stderr)
}

// Err returns nil if the command succeeded. It reads the JSON too, since stock dmctl exits with 0 on a refusal.
func (r Reply) Err() error {
	var verdict struct {
		Result  *bool
		Sources []struct{ Result bool }
	}
	refused := r.Exit != 0
	if json.Unmarshal([]byte(r.Stdout), &verdict) == nil && verdict.Result != nil {
		refused = refused || !*verdict.Result
		for _, source := range verdict.Sources {
			refused = refused || !source.Result
		}
	}
	if refused {
		return errors.New(r.String())
	}
	return nil
}

// Decode reads the JSON that the command printed, whether or not it was a refusal.
func (r Reply) Decode(into any) error {
	if err := json.Unmarshal([]byte(r.Stdout), into); err != nil {
		return fmt.Errorf("%w in the output of %s", err, r)
	}
	return nil
}

// Try runs dmctl, and leaves the outcome to the caller. It may be called from any goroutine.
func (c *Cluster) Try(args ...string) Reply {
	ctx, cancel := context.WithTimeout(c.t.Context(), Patience)
	defer cancel()
	return c.run(ctx, args)
}

// Ctl runs a dmctl command that must succeed.
func (c *Cluster) Ctl(args ...string) Reply {
	c.t.Helper()
	reply := c.Try(args...)
	must(c.t, reply.Err())
	c.t.Logf("dmctl %s", strings.Join(args, " "))
	return reply
}

func (c *Cluster) run(ctx context.Context, args []string) Reply {
	global := append(c.tlsFlags("dmctl"), "--master-addr="+strings.Join(c.MasterAddrs(), ","))
	cmd := exec.CommandContext(ctx, string(c.Dmctl), slices.Concat(global, args)...)
	var stdout, stderr strings.Builder
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.Dir, &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		stderr.WriteString(err.Error())
	}
	return Reply{Args: args, Stdout: stdout.String(), Stderr: stderr.String(), Exit: cmd.ProcessState.ExitCode()}
}

// Shell runs a shell command that must succeed, as an operator would: in it, `dmctl` is the
// cluster's dmctl, and reaches its masters. env holds further variables, as NAME=value.
func (c *Cluster) Shell(command string, env ...string) string {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), Patience)
	defer cancel()
	define := fmt.Sprintf(`dmctl() { "$DMCTL" %s "$@"; }`, strings.Join(c.tlsFlags("dmctl"), " "))
	cmd := exec.CommandContext(ctx, "/bin/sh", "-ec", define+"\n"+command)
	cmd.Dir = c.Dir
	cmd.Env = slices.Concat(os.Environ(), env, []string{"DMCTL=" + string(c.Dmctl), "DM_MASTER_ADDR=" + strings.Join(c.MasterAddrs(), ",")})
	output, err := cmd.CombinedOutput()
	if err != nil {
		c.t.Fatalf("%s: %v\n%s", command, err, output)
	}
	c.t.Logf("%s\n%s", command, output)
	return string(output)
}
