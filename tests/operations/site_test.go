//go:build integration

// Package operations_test changes, waits for and moves tasks that are running, as an operator does
// over the months of a merge.
package operations_test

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
	keyed   = "(id INT PRIMARY KEY, v VARCHAR(40)) COLLATE utf8mb4_unicode_ci"
	keyless = "(id INT, v VARCHAR(40)) COLLATE utf8mb4_unicode_ci"
)

// site has task t, which merges db1.tb and db2.tb of source s0 into merged.tb, and copies other.log.
type site struct {
	*harness.Cluster
	t        *testing.T
	up, down *harness.DB
	task     *harness.Task

	db1, db2, merged, log, logCopy *harness.Table
}

// mysql serves as the target where its kind does not matter: its DDL is far cheaper than TiDB's.
func mysql(t *testing.T) *harness.DB { return harness.MySQL(t, testdb.Options{}) }

// newSite leaves it to start to create the source and the task.
func newSite(t *testing.T, down *harness.DB, options harness.Options) *site {
	return newSiteOn(t, mysql(t), down, options)
}

func newSiteOn(t *testing.T, up, down *harness.DB, options harness.Options) *site {
	s := &site{t: t, up: up, down: down}
	s.db1, s.db2 = s.up.Table("db1", "tb").Create(keyed), s.up.Table("db2", "tb").Create(keyed)
	s.log = s.up.Table("other", "log").Create(keyless)
	s.merged, s.logCopy = s.down.Table("merged", "tb"), s.down.Table("other", "log")
	s.task = &harness.Task{
		Name: "t", Mode: "all", ShardMode: "optimistic", Sources: []*harness.Source{{ID: "s0", DB: s.up}}, Target: s.down,
		Databases: []string{"db*", "other"}, Routes: []harness.Route{{Database: "db*", TargetDatabase: "merged"}},
	}
	s.Cluster = harness.NewCluster(t, options)
	return s
}

func (s *site) start(more ...*harness.Table) {
	s.t.Helper()
	s.churn()
	s.AddSource(s.task.Sources[0])
	s.StartTask(s.task)
	s.exact(more...)
}

func (s *site) churn() { harness.Churn(s.db1, s.db2, s.log) }

func (s *site) wait(task string) {
	s.t.Helper()
	s.Ctl("wait-task", task, "--timeout", (harness.Patience * 9 / 10).String())
}

// exact compares once, right after wait-task, and so tests that command too. more are further shards.
func (s *site) exact(more ...*harness.Table) {
	s.t.Helper()
	s.wait("t")
	require.NoError(s.t, s.merged.Equals(append(more, s.db1, s.db2)...))
	require.NoError(s.t, s.logCopy.Equals(s.log))
}

// refused runs a command that must exit with 1, and returns all that it printed.
func (s *site) refused(args ...string) string {
	s.t.Helper()
	reply := s.Try(args...)
	require.Equal(s.t, 1, reply.Exit, reply)
	return reply.Stdout + reply.Stderr
}

// awaitNotCaughtUp requires that wait-task fails, and waits until it gives a reason.
func (s *site) awaitNotCaughtUp(reason string) {
	s.t.Helper()
	s.Await("wait-task to say "+reason, func() error {
		if said := s.refused("wait-task", "t", "--timeout", "100ms"); !strings.Contains(said, reason) {
			return errors.New(said)
		}
		return nil
	})
}

func (s *site) taskFile() string { return s.WriteFile("update.yaml", s.task.YAML()) }

// update runs update-task on the task as it is now, and returns the changes that it lists.
func (s *site) update(flags ...string) []string {
	s.t.Helper()
	var reply struct {
		Changes []struct{ Source, Kind, Table, Target, Key string }
	}
	require.NoError(s.t, s.Ctl(append([]string{"update-task", s.taskFile()}, flags...)...).Decode(&reply))
	var lines []string
	for _, change := range reply.Changes {
		lines = append(lines, strings.Join(strings.Fields(strings.Trim(fmt.Sprint(change), "{}")), " "))
	}
	return lines
}

// hold has db1 run a DDL that waits for a ruling.
func (s *site) hold() {
	s.t.Helper()
	s.db1.Alter("COLLATE utf8mb4_bin")
	s.AwaitHeld("t", harness.ShardName("s0", s.db1))
}

func (s *site) unlock(action string) {
	s.t.Helper()
	s.Ctl("shard-ddl-lock", "unlock", harness.LockID("t", s.merged), "--action", action)
}

// addSource gives the task a second source, s1, before it starts.
func (s *site) addSource(db *harness.DB) {
	s.task.Sources = append(s.task.Sources, &harness.Source{ID: "s1", DB: db})
	s.AddSource(s.task.Sources[1])
}

// obey runs commands as the status has printed them.
func (s *site) obey(commands ...string) {
	s.t.Helper()
	require.NotEmpty(s.t, commands)
	s.Shell(strings.Join(commands, "\n"))
}

// history returns what has happened to a table, or with "" to none, in order.
func (s *site) history(table string) (happened []string) {
	s.t.Helper()
	var reply struct {
		Events []struct{ What, Table string }
	}
	require.NoError(s.t, s.Ctl("shard-ddl-lock", "history", "t").Decode(&reply))
	for _, event := range reply.Events {
		if event.Table == table {
			happened = append(happened, event.What)
		}
	}
	return happened
}
