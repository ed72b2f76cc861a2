//go:build integration

// Package recovery_test gets a merge of two shards stuck, and an operator out of it. run.sh runs it.
//
// R1 to R6 use nothing that stock DM lacks, so that they also judge stock and patched programs.
package recovery_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

const (
	taskName         = "t"
	initialCollation = "utf8mb4_unicode_ci"
	definition       = "(id INT PRIMARY KEY, v VARCHAR(40)) CHARACTER SET utf8mb4 COLLATE " + initialCollation
)

type layout struct {
	gtid       bool
	twoSources bool
}

// merge is a running task that merges db1.tb and db2.tb into merged.tb, and copies other.log.
type merge struct {
	*harness.Cluster
	t    *testing.T
	task *harness.Task
	lock string

	db1, db2 *shard
	target   *harness.Table
	log      copied
	canary   copied // tells a resumption at the checkpoint from one at the task's meta

	flushed map[string]harness.Position // by source, the furthest checkpoint seen
	skipped []string
}

type shard struct {
	*harness.Table
	source string
	name   string
	ddlEnd harness.Position // just past its latest DDL
}

// copied is a table that the task replicates as it is.
type copied struct{ from, to *harness.Table }

// newMerge starts the task, and returns once rows of every table have arrived and are checkpointed.
func newMerge(t *testing.T, l layout) *merge {
	t.Parallel()
	m := prepareMerge(t, l)
	m.start()
	return m
}

// prepareMerge creates the tables and the cluster, but neither the sources nor the task.
func prepareMerge(t *testing.T, l layout) *merge {
	newSource := func(id string) *harness.Source {
		return &harness.Source{ID: id, DB: harness.MySQL(t, testdb.Options{GTID: l.gtid}), GTID: l.gtid}
	}
	sources := []*harness.Source{newSource("s0")}
	if l.twoSources {
		sources = append(sources, newSource("s1"))
	}
	tidb := harness.TiDB(t)
	newShard := func(source *harness.Source, database string) *shard {
		table := source.DB.Table(database, "tb").Create(definition)
		return &shard{Table: table, source: source.ID, name: harness.ShardName(source.ID, table)}
	}
	newCopied := func(name string) copied {
		return copied{sources[0].DB.Table("other", name).Create(definition), tidb.Table("other", name).Create(definition)}
	}
	m := &merge{
		t: t, flushed: map[string]harness.Position{},
		db1: newShard(sources[0], "db1"), db2: newShard(sources[len(sources)-1], "db2"),
		target: tidb.Table("merged", "tb").Create(definition),
		log:    newCopied("log"), canary: newCopied("canary"),
		task: &harness.Task{
			Name: taskName, ShardMode: "optimistic", Sources: sources, Target: tidb, Databases: []string{"db*", "other"},
			Routes: []harness.Route{
				{Database: "db*", Table: "tb*", TargetDatabase: "merged", TargetTable: "tb"},
				{Database: "db*", TargetDatabase: "merged"},
			},
		},
	}
	m.lock = harness.LockID(taskName, m.target)
	for _, source := range sources {
		pulse(source).Create(definition)
		tidb.Table("other", pulse(source).Name).Create(definition)
	}
	m.Cluster = harness.NewCluster(t, harness.Options{Workers: len(sources)})
	if m.Masters[0].Program.Stock() {
		// Its pre-check would refuse to start a task again while the shards differ.
		m.task.Settings = map[string]any{"ignore-checking-items": []string{"all"}}
	}
	return m
}

func (m *merge) start() {
	for _, source := range m.task.Sources {
		m.AddSource(source)
	}
	m.StartTask(m.task)
	m.canary.from.Insert(1)
	m.churn()
	m.awaitRows()
	m.awaitCheckpoint()
	// The canary's row is now behind the checkpoint. Only a run from the task's meta brings it back.
	require.NoError(m.t, m.canary.to.Equals(m.canary.from))
	m.canary.to.DB.Exec("DELETE FROM " + m.canary.to.String())
}

func (m *merge) shards() []*shard { return []*shard{m.db1, m.db2} }

// churn inserts, updates and deletes rows in every table.
func (m *merge) churn() { harness.Churn(m.db1.Table, m.db2.Table, m.log.from) }

// alter runs a DDL on a shard, and changes rows after it.
func (m *merge) alter(s *shard, clauses string) {
	s.alter(clauses)
	m.churn()
}

func (s *shard) alter(clauses string) {
	s.Alter(clauses)
	s.ddlEnd = s.DB.Position()
}

func (m *merge) awaitHeld(shards ...*shard) {
	m.t.Helper()
	var names []string
	for _, s := range shards {
		names = append(names, s.name)
	}
	m.AwaitHeld(taskName, names...)
	for _, s := range shards {
		require.True(m.t, m.checkpoint(s.source).Before(s.ddlEnd), "the checkpoint has passed the held DDL of %s", s.name)
	}
}

// conflict runs a DDL on db1 and another on db2, and waits until both shards are held.
func (m *merge) conflict(first, second string) {
	m.t.Helper()
	m.alter(m.db1, first)
	m.awaitHeld(m.db1)
	m.alter(m.db2, second)
	m.awaitHeld(m.db1, m.db2)
}

func collate(collation string) string { return "CHARACTER SET utf8mb4 COLLATE " + collation }

func (m *merge) conflictOnCollation() {
	m.t.Helper()
	m.conflict(collate("utf8mb4_bin"), collate("utf8mb4_general_ci"))
	require.Error(m.t, m.target.Equals(m.db1.Table, m.db2.Table), "the held shards' rows went through")
}

func (m *merge) unlockArgs(action string, s *shard) []string {
	return []string{"shard-ddl-lock", "unlock", m.lock, "--action", action, "-s", s.source, "-d", s.Database, "-t", s.Name}
}

func (m *merge) skip(shards ...*shard) {
	m.t.Helper()
	for _, s := range shards {
		m.Ctl(m.unlockArgs("skip", s)...)
		m.noteSkipped(s)
	}
}

func (m *merge) exec(s *shard) {
	m.t.Helper()
	m.Ctl(m.unlockArgs("exec", s)...)
}

func (m *merge) forceRemove() {
	m.t.Helper()
	m.Ctl("shard-ddl-lock", "unlock", m.lock, "--force-remove")
	m.noteSkipped(m.db1)
	m.noteSkipped(m.db2)
}

func (m *merge) noteSkipped(s *shard) {
	m.skipped = append(m.skipped, s.source+":"+s.Database+":"+s.Name)
}

// followUp runs the command in an environment variable, if there is one. See run.sh.
func (m *merge) followUp(variable string) {
	m.t.Helper()
	if command := os.Getenv(variable); command != "" {
		m.Shell(command, "TASK="+taskName, "LOCK="+m.lock, "SKIPPED="+strings.Join(m.skipped, " "))
	}
}
