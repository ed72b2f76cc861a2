//go:build integration && stock

// Package stock_test mixes our programs with stock DM's, which STOCK_DM_MASTER, STOCK_DM_WORKER and
// STOCK_DMCTL name. One test also needs PATCHED_DM_MASTER. Run it with: make stock
package stock_test

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/proc"
	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

const (
	taskName         = "t"
	sourceID         = "s0"
	initialCollation = "utf8mb4_unicode_ci"
	definition       = "(id INT PRIMARY KEY, v VARCHAR(40)) CHARACTER SET utf8mb4 COLLATE " + initialCollation
)

type programs struct{ master, worker, dmctl harness.Program }

var stock, ours programs

func TestMain(m *testing.M) {
	err := cmp.Or(
		findStock(&stock.master, "STOCK_DM_MASTER"), findStock(&stock.worker, "STOCK_DM_WORKER"), findStock(&stock.dmctl, "STOCK_DMCTL"),
		findOurs(&ours.master, "DM_MASTER", "dm-master"), findOurs(&ours.worker, "DM_WORKER", "dm-worker"), findOurs(&ours.dmctl, "DMCTL", "dmctl"),
	)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

func findStock(program *harness.Program, variable string) error {
	if *program = harness.Program(os.Getenv(variable)); !program.Stock() {
		return fmt.Errorf("%s is %q: set it to the absolute path of that program of stock DM", variable, *program)
	}
	return nil
}

func findOurs(program *harness.Program, variable, name string) error {
	path, err := proc.Built(variable, name)
	if *program = harness.Program(path); err == nil && program.Stock() {
		return fmt.Errorf("%s names a stock program: unset it, or name our %s", variable, name)
	}
	return err
}

// rig is an optimistic task on one source, which merges the tables of db1, db2, ... by name into the database merged.
type rig struct {
	*harness.Cluster
	t           *testing.T
	mysql, tidb *harness.DB
	source      *harness.Source
	task        *harness.Task
	merges      []*merge
}

// merge is a target table and its shards, which may be just one.
type merge struct {
	target *harness.Table
	shards []*harness.Table
}

func (m *merge) lock() string { return harness.LockID(taskName, m.target) }

func (m *merge) arrived() error { return m.target.Equals(m.shards...) }

func newRig(t *testing.T, gtid bool) *rig {
	r := &rig{t: t, mysql: harness.MySQL(t, testdb.Options{GTID: gtid}), tidb: harness.TiDB(t)}
	r.source = &harness.Source{ID: sourceID, DB: r.mysql, GTID: gtid}
	r.task = &harness.Task{
		Name: taskName, ShardMode: "optimistic", Sources: []*harness.Source{r.source}, Target: r.tidb, Databases: []string{"db*"},
		Routes: []harness.Route{{Database: "db*", TargetDatabase: "merged"}},
	}
	return r
}

// merge creates a table in each of the first databases and, unless the task copies it, on the target.
func (r *rig) merge(name string, shards int, definition string) *merge {
	m := &merge{target: r.tidb.Table("merged", name)}
	if r.task.Mode != "all" {
		m.target.Create(definition)
	}
	for i := range shards {
		m.shards = append(m.shards, r.mysql.Table(fmt.Sprint("db", i+1), name).Create(definition))
	}
	r.task.Routes = append(r.task.Routes, harness.Route{Database: "db*", Table: name, TargetDatabase: "merged", TargetTable: name})
	r.merges = append(r.merges, m)
	return m
}

func (r *rig) startCluster(p programs, options harness.Options) {
	options.Master, options.Worker, options.Dmctl = p.master, p.worker, p.dmctl
	// As by default, a worker's lease outlasts a change of master.
	options.WorkerArgs = append(options.WorkerArgs, "--keepalive-ttl=60")
	r.Cluster = harness.NewCluster(r.t, options)
}

// start runs the task on a new cluster, and returns once rows of every table have arrived.
func (r *rig) start(p programs) {
	r.t.Helper()
	r.startCluster(p, harness.Options{})
	r.AddSource(r.source)
	r.StartTask(r.task)
	r.flows()
}

func (r *rig) churn() {
	for _, m := range r.merges {
		harness.Churn(m.shards...)
	}
}

func (r *rig) awaitRows() {
	r.t.Helper()
	for _, m := range r.merges {
		r.AwaitEqual(m.target, m.shards...)
	}
}

// flows changes rows in every table, and waits for them.
func (r *rig) flows() {
	r.t.Helper()
	r.churn()
	r.awaitRows()
}

// rollOut alters one shard after the other, which must need no operator and take one DDL on the target.
func (r *rig) rollOut(m *merge, clauses string) {
	r.t.Helper()
	before := len(m.target.DDLJobs())
	for _, shard := range m.shards {
		shard.Alter(clauses)
		harness.Churn(m.shards...)
		r.AwaitEqual(m.target, m.shards...)
	}
	require.Len(r.t, m.target.DDLJobs(), before+1)
}

func (r *rig) awaitHeld(shards ...*harness.Table) {
	r.t.Helper()
	var names []string
	for _, shard := range shards {
		names = append(names, harness.ShardName(sourceID, shard))
	}
	r.AwaitHeld(taskName, names...)
}

func (r *rig) awaitRow(target *harness.Table, id int64) {
	r.t.Helper()
	r.Await(fmt.Sprintf("row %d of %s", id, target), func() error {
		if !target.Has(id) {
			return fmt.Errorf("it is missing")
		}
		return nil
	})
}

func collate(collation string) string { return "CHARACTER SET utf8mb4 COLLATE " + collation }

// jam gives the two shards of a merge different collations, and leaves rows waiting behind both.
func (r *rig) jam(m *merge) {
	r.t.Helper()
	for i, collation := range []string{"utf8mb4_bin", "utf8mb4_general_ci"} {
		m.shards[i].Alter(collate(collation))
		r.churn()
		r.awaitHeld(m.shards[:i+1]...)
	}
	require.Error(r.t, m.arrived(), "the held shards' rows went through")
}

func unlock(m *merge, action string, shard *harness.Table, flags ...string) []string {
	return slices.Concat([]string{"shard-ddl-lock", "unlock", m.lock(), "--action", action, "-s", sourceID, "-d", shard.Database, "-t", shard.Name}, flags)
}

// adoptTargetSchema tells a master that knows no waiver for the shards that they are like the target.
func (r *rig) adoptTargetSchema(shards ...*harness.Table) {
	r.t.Helper()
	r.Ctl("pause-task", taskName)
	for _, shard := range shards {
		r.Ctl("binlog-schema", "update", taskName, shard.Database, shard.Name, "-s", sourceID, "--from-target")
	}
	r.Ctl("resume-task", taskName)
}

// says runs a command that must succeed, and checks that its output mentions everything given, in any case.
func (r *rig) says(command string, mentions ...string) string {
	r.t.Helper()
	output := r.Ctl(strings.Fields(command)...).Stdout
	for _, mention := range mentions {
		require.Contains(r.t, strings.ToLower(output), strings.ToLower(mention), command)
	}
	return output
}

func (r *rig) refuses(args []string, mention string) {
	r.t.Helper()
	reply := r.Try(args...)
	require.Error(r.t, reply.Err(), "%s", reply)
	require.Contains(r.t, reply.Stdout+reply.Stderr, mention, "%s", reply)
}

// replace stops a node, and starts another program with its flags and on its directory.
func replace(node *harness.Node, program harness.Program) {
	node.Stop()
	node.Program = program
	node.Restart()
}
