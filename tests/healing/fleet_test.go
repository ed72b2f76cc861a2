//go:build integration

// Package healing_test shows that conflicts end by themselves where they can, and explain
// themselves where they cannot. Its scenarios share a cluster, each with a lock of its own.
package healing_test

import (
	"cmp"
	"context"
	"fmt"
	"testing"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

const (
	taskName         = "t"
	initialCollation = "utf8mb4_unicode_ci"
	tableOptions     = " CHARACTER SET utf8mb4 COLLATE " + initialCollation
	usualColumns     = "(id INT PRIMARY KEY, v VARCHAR(40))"
)

// scenario is a story told on one merged table.
type scenario struct {
	name    string
	columns string // usualColumns unless set
	// partitions follows the table options.
	partitions string
	shards     int // two unless set
	run        func(*rollout)
}

type layout struct {
	sources  int // one unless set; the shards take turns among them
	gtid     bool
	settings map[string]any
}

// relay lets servers outlive the subtests that use them, while a failure ends only the subtest.
type relay struct {
	*testing.T
	root *testing.T
}

func (r *relay) Cleanup(f func())         { r.root.Cleanup(f) }
func (r *relay) Context() context.Context { return r.root.Context() }

// fleet is a cluster whose task merges the shards of every scenario.
type fleet struct {
	*harness.Cluster
	t    *relay
	task *harness.Task
	// link stands between the cluster and the target.
	link *testdb.Proxy
	// logs are unmerged tables, one on each source.
	logs []*harness.Table
}

// play runs the scenarios one after the other.
func play(t *testing.T, l layout, scenarios ...scenario) {
	t.Parallel()
	f := &fleet{t: &relay{t, t}}
	f.task = &harness.Task{
		Name: taskName, ShardMode: "optimistic", Target: harness.TiDB(f.t), Databases: []string{"shop*", "other"}, Settings: l.settings,
	}
	f.link = f.task.Target.Proxy()
	for i := range cmp.Or(l.sources, 1) {
		source := &harness.Source{ID: fmt.Sprint("s", i), DB: harness.MySQL(f.t, testdb.Options{GTID: l.gtid}), GTID: l.gtid}
		log := source.DB.Table("other", "log_"+source.ID).Create(usualColumns + tableOptions)
		f.copyOf(log).Create(usualColumns + tableOptions)
		f.task.Sources, f.logs = append(f.task.Sources, source), append(f.logs, log)
	}
	rollouts := make([]*rollout, len(scenarios))
	for i, s := range scenarios {
		rollouts[i] = f.prepare(fmt.Sprint("shop", i), s)
	}
	f.Cluster = harness.NewCluster(f.t, harness.Options{Workers: len(f.task.Sources)})
	for _, source := range f.task.Sources {
		f.AddSource(source)
	}
	f.StartTask(f.task)
	f.othersFlow()

	for i, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			f.t.T = t
			defer func() { f.t.T = f.t.root }()
			defer rollouts[i].explainFailure()
			rollouts[i].arrives()
			s.run(rollouts[i])
			rollouts[i].arrives()
		})
	}
}

func (f *fleet) prepare(name string, s scenario) *rollout {
	r := &rollout{fleet: f, name: name, definition: cmp.Or(s.columns, usualColumns) + tableOptions + s.partitions}
	r.target = f.task.Target.Table("merged", name).Create(r.definition)
	r.lock = harness.LockID(taskName, r.target)
	f.task.Routes = append(f.task.Routes,
		harness.Route{Database: name + "_*", Table: "tb", TargetDatabase: "merged", TargetTable: name},
		harness.Route{Database: name + "_*", TargetDatabase: "merged"})
	for i := range cmp.Or(s.shards, 2) {
		r.create(f.task.Sources[i%len(f.task.Sources)], r.definition)
	}
	r.db1, r.db2 = r.shards[0], r.shards[1]
	return r
}

func (f *fleet) copyOf(log *harness.Table) *harness.Table {
	return f.task.Target.Table(log.Database, log.Name)
}

// othersFlow checks that a new row of an unmerged table arrives from each source. The workers have
// then read everything that came before it.
func (f *fleet) othersFlow() {
	f.t.Helper()
	if f.task.Settings["strict-optimistic-shard-mode"] == true {
		return // A hold pauses them too.
	}
	for _, log := range f.logs {
		log.Insert(1)
		f.AwaitEqual(f.copyOf(log), log)
	}
}
