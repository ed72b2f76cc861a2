package harness

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/shardmerge/dm/internal/proc"
	"github.com/shardmerge/dm/internal/testcert"
)

// Options shapes a cluster. The zero value gives one master and one worker.
type Options struct {
	Masters, Workers       int
	Master, Worker, Dmctl  Program
	MasterArgs, WorkerArgs []string // appended, so they override the harness's own
	TLS                    bool     // mutual TLS among all three programs, whose common names are master, worker and dmctl
}

// Cluster is a set of masters (m0, m1, ...) and workers (w0, w1, ...) on loopback.
type Cluster struct {
	Masters, Workers []*Node
	Dmctl            Program
	Dir              string              // the working directory of all three programs
	Authority        *testcert.Authority // with Options.TLS

	t       T
	options Options
	certs   map[string]testcert.Files
}

// NewCluster starts a cluster, and waits until it has a leader and all its workers.
// Lease the databases first: they are then released only after the cluster has stopped.
func NewCluster(t T, options Options) *Cluster {
	t.Helper()
	options.Master = options.Master.orBuilt(t, "DM_MASTER", "dm-master")
	options.Worker = options.Worker.orBuilt(t, "DM_WORKER", "dm-worker")
	dir, err := proc.TempDir("cluster")
	must(t, err)
	c := &Cluster{Dmctl: options.Dmctl.orBuilt(t, "DMCTL", "dmctl"), Dir: dir, t: t, options: options}
	t.Cleanup(c.close)
	if options.TLS {
		c.issueCertificates("master", "worker", "dmctl")
	}
	c.startMasters(cmp.Or(options.Masters, 1))
	for range cmp.Or(options.Workers, 1) {
		c.AddWorker()
	}
	return c
}

func (c *Cluster) issueCertificates(names ...string) {
	c.t.Helper()
	var err error
	c.Authority, err = testcert.NewAuthority(c.Dir)
	must(c.t, err)
	c.certs = map[string]testcert.Files{}
	for _, name := range names {
		c.certs[name], err = c.Authority.Issue(name)
		must(c.t, err)
	}
}

func (c *Cluster) tlsFlags(name string) []string {
	if !c.options.TLS {
		return nil
	}
	return c.certs[name].Flags()
}

func (c *Cluster) freeAddr() string {
	c.t.Helper()
	port, err := proc.FreePort()
	must(c.t, err)
	return proc.Loopback(port)
}

func (c *Cluster) startMasters(count int) {
	c.t.Helper()
	scheme := "http://"
	if c.options.TLS {
		scheme = "https://"
	}
	var peers []string
	for i := range count {
		n := &Node{Name: fmt.Sprint("m", i), Addr: c.freeAddr(), Program: c.options.Master, cluster: c, master: true}
		peer := scheme + c.freeAddr()
		n.Args = []string{"--name=" + n.Name, "--master-addr=" + n.Addr, "--peer-urls=" + peer, "--data-dir=" + filepath.Join(c.Dir, n.Name)}
		peers = append(peers, n.Name+"="+peer)
		c.Masters = append(c.Masters, n)
	}
	for _, n := range c.Masters {
		n.Args = slices.Concat(n.Args, []string{"--initial-cluster=" + strings.Join(peers, ",")}, c.tlsFlags("master"), c.options.MasterArgs)
		n.launch()
	}
	for _, n := range c.Masters {
		n.awaitListening()
	}
	c.Leader()
}

// AddWorker starts one more worker, and waits until it has registered.
func (c *Cluster) AddWorker() *Node {
	c.t.Helper()
	n := &Node{Name: fmt.Sprint("w", len(c.Workers)), Addr: c.freeAddr(), Program: c.options.Worker, cluster: c}
	own := []string{"--name=" + n.Name, "--worker-addr=" + n.Addr, "--join=" + strings.Join(c.MasterAddrs(), ","), "--keepalive-ttl=10"}
	n.Args = slices.Concat(own, c.tlsFlags("worker"), c.options.WorkerArgs)
	c.Workers = append(c.Workers, n)
	n.Restart()
	return n
}

// MasterAddrs returns the masters' addresses, with those that are down or frozen last.
func (c *Cluster) MasterAddrs() []string {
	var up, down []string
	for _, n := range c.Masters {
		if n.process == nil || n.frozen {
			down = append(down, n.Addr)
		} else {
			up = append(up, n.Addr)
		}
	}
	return append(up, down...)
}

// Await is Eventually, except that it fails at once if a node ends of its own accord.
func (c *Cluster) Await(what string, check func() error) {
	c.t.Helper()
	Eventually(c.t, what, func() error {
		c.t.Helper()
		for _, n := range c.nodes() {
			if n.process != nil {
				must(c.t, n.process.Exited())
			}
		}
		return check()
	})
}

// AwaitEqual waits until the target holds exactly the rows of the shards.
func (c *Cluster) AwaitEqual(target *Table, shards ...*Table) {
	c.t.Helper()
	c.Await(target.String()+" to equal its shards", func() error { return target.Equals(shards...) })
}

// WriteFile puts a file in the cluster's directory, and returns its path.
func (c *Cluster) WriteFile(name, text string) string {
	c.t.Helper()
	path := filepath.Join(c.Dir, name)
	must(c.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (c *Cluster) nodes() []*Node { return slices.Concat(c.Masters, c.Workers) }

func (c *Cluster) close() {
	if c.t.Failed() {
		c.report()
	}
	for _, n := range c.nodes() {
		n.Kill()
	}
	_ = os.RemoveAll(c.Dir)
}

// report shows what the cluster says of itself. DM_TEST_LOGS names a directory to keep the whole logs in.
func (c *Cluster) report() {
	// The case's own context has ended by now.
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	for _, args := range [][]string{{"query-status", "--more"}, {"shard-ddl-lock"}} {
		c.t.Logf("%s", c.run(ctx, args))
	}
	for _, n := range c.nodes() {
		c.t.Logf("the end of %s's log:\n%s", n.Name, proc.Tail(n.LogFile(), 40))
		if keep := os.Getenv("DM_TEST_LOGS"); keep != "" {
			kept := filepath.Join(keep, filepath.Base(c.Dir)+"-"+n.Name+".log")
			log, err := os.ReadFile(n.LogFile())
			c.t.Logf("all of it is in %s (error: %v)", kept, cmp.Or(err, os.MkdirAll(keep, 0o755), os.WriteFile(kept, log, 0o644)))
		}
	}
}
