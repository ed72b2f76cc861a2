//go:build integration

// Package faults_test kills, freezes and disconnects real masters, workers and databases at chosen
// packets, and checks that every row and every DDL takes effect once, with its values unchanged.
package faults_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

const (
	taskName = "t"
	sourceID = "s0"
	keyed    = "(id INT PRIMARY KEY, v VARCHAR(40))"
	keyless  = "(id INT, v VARCHAR(40))"
)

type setup struct {
	shardMode   string
	gtid        bool
	mysqlTarget bool
	twoSources  bool
	cluster     harness.Options
}

// rig is a cluster with proxies to its first source and its target. Its task merges the databases
// db* into merged, table by table, and copies the databases other*.
type rig struct {
	*harness.Cluster
	t    *testing.T
	task *harness.Task

	up, down           *harness.DB
	upProxy, downProxy *testdb.Proxy
	flows              []*flow
}

// flow is a target table and the upstream tables that feed it.
type flow struct {
	target *harness.Table
	shards []*harness.Table
}

func newRig(t *testing.T, s setup) *rig {
	t.Parallel()
	r := &rig{t: t, up: harness.MySQL(t, testdb.Options{GTID: s.gtid})}
	sources := []*harness.Source{{ID: sourceID, DB: r.up, GTID: s.gtid}}
	if s.twoSources {
		sources = append(sources, &harness.Source{ID: "s1", DB: harness.MySQL(t, testdb.Options{})})
		s.cluster.Workers = 2
	}
	if s.mysqlTarget {
		r.down = harness.MySQL(t, testdb.Options{})
	} else {
		r.down = harness.TiDB(t)
	}
	r.upProxy, r.downProxy = r.up.Proxy(), r.down.Proxy()
	r.task = &harness.Task{
		Name: taskName, ShardMode: s.shardMode, Sources: sources, Target: r.down, Databases: []string{"db*", "other*"},
		Routes: []harness.Route{{Database: "db*", TargetDatabase: "merged"}},
	}
	r.Cluster = harness.NewCluster(t, s.cluster)
	for _, source := range sources {
		r.AddSource(source)
	}
	return r
}

// in notes in the log which of several scenarios on one cluster is under way.
func (r *rig) in(format string, args ...any) { r.t.Logf("--- "+format, args...) }

// copied creates a table that the task replicates as it is.
func (r *rig) copied(name, definition string) *flow {
	return r.add(r.down.Table("other", name).Create(definition), r.up.Table("other", name).Create(definition))
}

// merged creates two shards, one on the first source and one on the last, and their target.
func (r *rig) merged(name, definition string) *flow {
	last := r.task.Sources[len(r.task.Sources)-1].DB
	return r.add(r.down.Table("merged", name).Create(definition),
		r.up.Table("db1", name).Create(definition), last.Table("db2", name).Create(definition))
}

func (r *rig) add(target *harness.Table, shards ...*harness.Table) *flow {
	f := &flow{target: target, shards: shards}
	r.flows = append(r.flows, f)
	return f
}

func (f *flow) from() *harness.Table { return f.shards[0] }
func (f *flow) name() string         { return harness.ShardName(sourceID, f.from()) }
func (f *flow) lock() string         { return harness.LockID(taskName, f.target) }
func (f *flow) churn()               { harness.Churn(f.shards...) }

func (f *flow) unlock(action string) []string {
	return []string{"shard-ddl-lock", "unlock", f.lock(), "--action", action, "-s", sourceID, "-d", f.from().Database, "-t", f.from().Name}
}

// start starts the task, and returns once its first checkpoint is stored.
func (r *rig) start() {
	r.t.Helper()
	r.StartTask(r.task)
	r.awaitSynced()
}

func (r *rig) churn() {
	for _, f := range r.flows {
		f.churn()
	}
}

// awaitStatus waits until the status of each of the task's subtasks passes a test.
func (r *rig) awaitStatus(what string, passes func(harness.Subtask) bool) (subtasks []harness.Subtask) {
	r.t.Helper()
	r.Await(what, func() (err error) {
		if subtasks, err = r.Status(taskName); err != nil {
			return err
		}
		for _, subtask := range subtasks {
			if !passes(subtask) {
				return fmt.Errorf("the status is %+v", subtask)
			}
		}
		if len(subtasks) == 0 {
			return errors.New("there is no subtask")
		}
		return nil
	})
	return subtasks
}

func (r *rig) awaitSynced() {
	r.t.Helper()
	r.awaitStatus("the task to catch up", func(s harness.Subtask) bool { return s.Stage == "Running" && s.Sync.Synced })
}

// awaitPaused waits until the task has stopped with an error, and returns its cause and remedy.
func (r *rig) awaitPaused() string {
	r.t.Helper()
	subtasks := r.awaitStatus("the task to stop with an error", func(s harness.Subtask) bool { return s.Stage == "Paused" && len(s.Result.Errors) > 0 })
	require.NotEmpty(r.t, subtasks[0].Result.Errors[0].Workaround)
	return fmt.Sprint(subtasks[0].Result.Errors)
}

// exact checks every table once the task has caught up. Waiting for equality instead could pass
// just before a replay doubled the rows.
func (r *rig) exact() {
	r.t.Helper()
	r.awaitSynced()
	var differences []error
	for _, f := range r.flows {
		differences = append(differences, f.target.Equals(f.shards...))
	}
	require.NoError(r.t, errors.Join(differences...))
}

// awaitCheckpoint waits until the first source's checkpoint is past all that it has logged so far.
func (r *rig) awaitCheckpoint() {
	r.t.Helper()
	end := r.up.Position()
	r.Await("the checkpoint to reach "+end.String(), func() error {
		at, err := r.down.Checkpoint(taskName, sourceID)
		if err == nil && at.Before(end) {
			return fmt.Errorf("it is at %s", at)
		}
		return err
	})
}

// blocked waits until a shard of the first source is blocked, and returns all that is said of it.
func (r *rig) blocked(shard *harness.Table) string {
	r.t.Helper()
	held := r.AwaitBlocked(taskName, harness.ShardName(sourceID, shard))
	return held.Reason + "\n" + strings.Join(held.Commands, "\n")
}

// flowsOn checks that a table's new rows arrive.
func (r *rig) flowsOn(f *flow) {
	r.t.Helper()
	f.churn()
	r.AwaitEqual(f.target, f.shards...)
}
