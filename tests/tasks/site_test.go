//go:build integration

// Package tasks_test runs the kinds of task file that people have: with a full copy, filters, online
// schema changes and each shard mode. Each test has one cluster, and each of its cases a task.
package tasks_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

const plain = "(id INT PRIMARY KEY, v VARCHAR(40)) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"

type keys = map[string]any

// running hands the harness's failures to whichever case is running, so that the later ones still run.
type running struct{ *testing.T }

// site is a cluster between its databases.
type site struct {
	*harness.Cluster
	*running
	sources  []*harness.Source
	up, down *harness.DB // up is the first source
	jobs     int
}

type layout struct {
	sources     int // 1 unless set
	upstream    testdb.Options
	mysqlTarget bool
	// prepare runs before the sources are created.
	prepare func(*site)
}

func newSite(t *testing.T, l layout) *site {
	t.Parallel()
	s := &site{running: &running{t}}
	for i := range max(l.sources, 1) {
		s.sources = append(s.sources, &harness.Source{ID: fmt.Sprint("s", i), DB: harness.MySQL(s.running, l.upstream), GTID: l.upstream.GTID})
	}
	if s.up = s.sources[0].DB; l.mysqlTarget {
		s.down = harness.MySQL(s.running, testdb.Options{})
	} else {
		s.down = harness.TiDB(s.running)
	}
	if l.prepare != nil {
		l.prepare(s)
	}
	s.Cluster = harness.NewCluster(s.running, harness.Options{Workers: len(s.sources)})
	for _, source := range s.sources {
		s.AddSource(source)
	}
	return s
}

// job is one task. It replicates the databases whose names begin with its own, and sends the one of
// that very name to to_<name>.
type job struct {
	*site
	name string
	task *harness.Task
}

func (s *site) newJob() *job {
	s.jobs++
	name := fmt.Sprintf("j%02d", s.jobs)
	return &job{site: s, name: name, task: &harness.Task{
		Name: name, Mode: "all", Sources: s.sources, Target: s.down, Databases: []string{name + "*"},
		Routes: []harness.Route{{Database: name, TargetDatabase: "to_" + name}}, Settings: keys{}, Instance: keys{},
	}}
}

// run runs a case with a task of its own, which the case starts.
func (s *site) run(title string, body func(*job)) {
	outer := s.T
	defer func() { s.T = outer }()
	outer.Run(title, func(t *testing.T) {
		s.T = t
		j := s.newJob()
		defer func() {
			if t.Failed() {
				t.Log(s.Try("query-status", j.name))
			}
			s.Try("stop-task", j.name)
		}()
		body(j)
	})
}

// start starts the task, and waits until it follows the binlog.
func (j *job) start(flags ...string) {
	j.Helper()
	j.StartTask(j.task, flags...)
	j.awaitSynced()
}

// awaitSynced waits until the task has dealt with all that its sources have logged.
func (j *job) awaitSynced() {
	j.Helper()
	j.Await(j.name+" to catch up", func() error {
		subtasks, err := j.Status(j.name)
		if slices.ContainsFunc(subtasks, func(s harness.Subtask) bool { return !s.Sync.Synced }) {
			return fmt.Errorf("its subtasks are %+v", subtasks)
		}
		return err
	})
}

// expand writes the job's database for each $db.
func (j *job) expand(text string) string { return strings.ReplaceAll(text, "$db", j.name) }

// exec runs statements on the first source.
func (j *job) exec(statements ...string) {
	j.Helper()
	for _, statement := range statements {
		j.up.Exec(j.expand(statement))
	}
}

// copied is a table of the first source that has its target to itself.
type copied struct {
	*harness.Table
	to *harness.Table
}

func (j *job) named(table string) copied {
	return copied{j.up.Table(j.name, table), j.down.Table("to_"+j.name, table)}
}

// table creates a table with a few rows.
func (j *job) table(name, definition string) copied {
	j.Helper()
	c := j.named(name)
	c.Create(definition).Insert(3)
	return c
}

// flows changes the tables' rows, and waits until their targets have the same.
func (j *job) flows(tables ...copied) {
	j.Helper()
	for _, c := range tables {
		harness.Churn(c.Table)
	}
	for _, c := range tables {
		j.AwaitEqual(c.to, c.Table)
	}
}

// merged is a target table and its shards, which are dealt out to the sources in turn.
type merged struct {
	to     *harness.Table
	shards []*harness.Table
	names  []string
	lock   string
}

// merge creates the shards <job>_1.<table>, <job>_2.<table> and so on with a few rows, and routes them to one table.
func (j *job) merge(mode, table string, count int) merged {
	j.Helper()
	j.task.ShardMode = mode
	m := merged{to: j.down.Table(j.name+"_all", table)}
	m.lock = harness.LockID(j.name, m.to)
	j.task.Routes = append(j.task.Routes, harness.Route{Database: j.name + "_*", Table: table, TargetDatabase: m.to.Database, TargetTable: table})
	for i := range count {
		source := j.sources[i%len(j.sources)]
		shard := source.DB.Table(fmt.Sprint(j.name, "_", i+1), table).Create(plain)
		shard.Insert(3)
		m.shards, m.names = append(m.shards, shard), append(m.names, harness.ShardName(source.ID, shard))
	}
	return m
}

// merges is flows for a merged table.
func (j *job) merges(m merged) {
	j.Helper()
	harness.Churn(m.shards...)
	j.AwaitEqual(m.to, m.shards...)
}

func (j *job) awaitBlocked(table *harness.Table) harness.HeldShard {
	j.Helper()
	return j.AwaitBlocked(j.name, harness.ShardName("s0", table))
}

func (j *job) awaitRow(table *harness.Table, id int64) {
	j.Helper()
	j.Await(fmt.Sprint("row ", id, " of ", table), func() error {
		rows, err := table.DB.Query("SELECT 1 FROM "+table.String()+" WHERE id = ?", id)
		if err == nil && len(rows) == 0 {
			return os.ErrNotExist
		}
		return err
	})
}

// columns returns the names of a table's columns, in order and with spaces between.
func (j *job) columns(table *harness.Table) string {
	j.Helper()
	return strings.Join(table.DB.Column("SHOW COLUMNS FROM "+table.String()), " ")
}

func (j *job) indexes(table *harness.Table) []string {
	j.Helper()
	return table.DB.Column("SELECT DISTINCT index_name FROM information_schema.statistics WHERE table_schema = ? AND table_name = ?",
		table.Database, table.Name)
}

// targetTables returns the tables and views of a database on the target.
func (j *job) targetTables(database string) []string {
	j.Helper()
	return j.down.Column("SELECT table_name FROM information_schema.tables WHERE table_schema = ?", j.expand(database))
}

// refused runs a dmctl command that must fail, and returns what it printed.
func (j *job) refused(args ...string) string {
	j.Helper()
	reply := j.Try(args...)
	require.Error(j, reply.Err(), "%s", reply)
	return reply.Stdout + reply.Stderr
}

func (j *job) requireLogged(pattern string) {
	j.Helper()
	require.True(j, regexp.MustCompile(pattern).MatchString(j.workerLog()), "the worker has not logged %s", pattern)
}

func (j *job) workerLog() string {
	j.Helper()
	log, err := os.ReadFile(j.WorkerOf("s0").LogFile())
	require.NoError(j, err)
	return string(log)
}
