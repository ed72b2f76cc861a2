package harness

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/shardmerge/dm/internal/proc"
)

// Program is the path of a dm-master, a dm-worker or a dmctl.
type Program string

var stockPrograms sync.Map

// Stock reports whether the program is built from tiflow, patched or not, going by what -V prints.
func (p Program) Stock() bool {
	stock, known := stockPrograms.Load(p)
	if !known {
		version, _ := exec.Command(string(p), "-V").CombinedOutput() // Stock exits non-zero here.
		stock = bytes.Contains(version, []byte("Git Commit Hash"))
		stockPrograms.Store(p, stock)
	}
	return stock.(bool)
}

func (p Program) orBuilt(t T, variable, name string) Program {
	t.Helper()
	if p != "" {
		return p
	}
	path, err := proc.Built(variable, name)
	must(t, err)
	return Program(path)
}

// Node is a master or a worker. It keeps its name, ports and data over restarts, and takes its
// program, arguments and environment afresh at each start, so a case may swap them in between.
type Node struct {
	Name    string
	Addr    string
	Program Program
	Args    []string
	Env     []string

	cluster *Cluster
	master  bool
	process *proc.Process // nil while it is meant to be down
	frozen  bool
}

// Start starts a node that is down, and waits until it listens. A master may still lack a leader then.
func (n *Node) Start() {
	n.cluster.t.Helper()
	n.launch()
	n.awaitListening()
}

func (n *Node) launch() {
	t := n.cluster.t
	t.Helper()
	if n.process != nil {
		t.Fatalf("%s is running already", n.Name)
	}
	var err error
	n.process, err = proc.Start(proc.Spec{Path: string(n.Program), Args: n.Args, Env: n.Env, Dir: n.cluster.Dir, Log: n.LogFile()})
	must(t, err)
}

func (n *Node) awaitListening() {
	t := n.cluster.t
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	must(t, n.process.Await(ctx, func(context.Context) error {
		conn, err := net.Dial("tcp", n.Addr)
		if err != nil {
			return err
		}
		return conn.Close()
	}))
}

// Kill ends the node as kill -9 does.
func (n *Node) Kill() {
	if n.process != nil {
		n.process.Kill()
	}
	n.process, n.frozen = nil, false
}

// Stop ends the node with SIGTERM, which it must obey.
func (n *Node) Stop() {
	n.cluster.t.Helper()
	if n.process != nil && !n.process.Terminate(Patience) {
		n.cluster.t.Fatalf("%s did not end on SIGTERM", n.Name)
	}
	n.Kill()
}

// Restart kills the node if it runs, starts it, and waits until the cluster has a leader and lists the node as alive.
func (n *Node) Restart() {
	n.cluster.t.Helper()
	n.Kill()
	n.Start()
	n.awaitServing()
}

func (n *Node) awaitServing() {
	c := n.cluster
	c.t.Helper()
	if n.master {
		c.Leader()
		return
	}
	c.Await(n.Name+" to register", func() error {
		members, err := c.members("--worker")
		if err != nil {
			return err
		}
		for _, worker := range members.Worker.Workers {
			if worker.Name == n.Name && worker.Stage != "offline" {
				return nil
			}
		}
		return fmt.Errorf("workers are %v", members.Worker.Workers)
	})
}

// LoseData kills a master and deletes its directory.
func (n *Node) LoseData() {
	n.cluster.t.Helper()
	n.Kill()
	must(n.cluster.t, os.RemoveAll(filepath.Join(n.cluster.Dir, n.Name)))
}

// Freeze suspends the node, with its connections left open.
func (n *Node) Freeze() {
	n.process.Freeze()
	n.frozen = true
}

// Thaw lets a frozen node go on.
func (n *Node) Thaw() {
	n.process.Thaw()
	n.frozen = false
}

// Pid returns the id of the node's process.
func (n *Node) Pid() int { return n.process.Pid() }

// Usage returns the CPU time and memory of the node's process.
func (n *Node) Usage() proc.Usage {
	n.cluster.t.Helper()
	usage, err := n.process.Usage()
	must(n.cluster.t, err)
	return usage
}

// LogFile returns the file that collects the output of all the node's runs.
func (n *Node) LogFile() string { return filepath.Join(n.cluster.Dir, n.Name+".log") }
