//go:build integration

// Package parity_test runs what a user of stock DM counts on beyond replication itself: the relay
// log, the validator, the rarer keys of its files and the commands that manage a cluster.
package parity_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

const keyed = "(id INT PRIMARY KEY, v VARCHAR(40)) COLLATE utf8mb4_unicode_ci"

type keys = map[string]any

// site has task t, which merges db1.tb and db2.tb of source s0 into merged.tb.
type site struct {
	*harness.Cluster
	t        testing.TB
	up, down *harness.DB
	source   *harness.Source
	task     *harness.Task

	db1, db2, merged *harness.Table
}

// mysql serves as the target where its kind does not matter: its DDL is far cheaper than TiDB's.
func mysql(t testing.TB) *harness.DB { return harness.MySQL(t, testdb.Options{}) }

// newSite leaves it to start to create the source and the task.
func newSite(t testing.TB, up, down *harness.DB, options harness.Options) *site {
	s := &site{t: t, up: up, down: down, source: &harness.Source{ID: "s0", DB: up, Settings: keys{}}}
	s.db1, s.db2, s.merged = up.Table("db1", "tb").Create(keyed), up.Table("db2", "tb").Create(keyed), down.Table("merged", "tb")
	s.task = &harness.Task{
		Name: "t", Mode: "all", ShardMode: "optimistic", Sources: []*harness.Source{s.source}, Target: down,
		Databases: []string{"db*"}, Routes: []harness.Route{{Database: "db*", TargetDatabase: "merged"}}, Settings: keys{}, Instance: keys{},
	}
	s.Cluster = harness.NewCluster(t, options)
	return s
}

func (s *site) start(more ...*harness.Table) {
	s.t.Helper()
	s.churn()
	for _, source := range s.task.Sources {
		s.AddSource(source)
	}
	s.StartTask(s.task)
	s.exact(more...)
}

func (s *site) churn() { harness.Churn(s.db1, s.db2) }

func (s *site) wait(task string) {
	s.t.Helper()
	s.Ctl("wait-task", task, "--timeout", (harness.Patience * 9 / 10).String())
}

// exact requires that the target comes to hold the rows of db1, db2 and any further shards.
func (s *site) exact(more ...*harness.Table) {
	s.t.Helper()
	s.wait("t")
	require.NoError(s.t, s.merged.Equals(append(more, s.db1, s.db2)...))
}

func (s *site) flows() {
	s.t.Helper()
	s.churn()
	s.exact()
}

// hold has db1 run a DDL that waits for a ruling.
func (s *site) hold() {
	s.t.Helper()
	s.db1.Alter("COLLATE utf8mb4_bin")
	s.AwaitHeld("t", harness.ShardName("s0", s.db1))
}

func (s *site) unlock() {
	s.t.Helper()
	s.Ctl("shard-ddl-lock", "unlock", harness.LockID("t", s.merged))
}

// do runs a command that must succeed and has no argument with a space, and returns its output.
func (s *site) do(command string) string {
	s.t.Helper()
	return s.Ctl(strings.Fields(command)...).Stdout
}

// refused is do for a command that must fail.
func (s *site) refused(command string) string {
	s.t.Helper()
	reply := s.Try(strings.Fields(command)...)
	require.Error(s.t, reply.Err(), reply)
	return reply.Stdout + reply.Stderr
}

// await polls a command until what it prints, read as a T, is accepted.
func await[T any](s *site, what, command string, accept func(T) bool) (printed T) {
	s.t.Helper()
	s.Await(what, func() error {
		reply := s.Try(strings.Fields(command)...)
		printed = *new(T)
		if err := cmp.Or(reply.Err(), reply.Decode(&printed)); err != nil || accept(printed) {
			return err
		}
		return errors.New(reply.String())
	})
	return printed
}

// metric returns the value of the first series of that name on the worker of s0.
func (s *site) metric(name string) float64 {
	s.t.Helper()
	response, err := (&http.Client{Timeout: harness.Patience}).Get("http://" + s.WorkerOf("s0").Addr + "/metrics")
	require.NoError(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	match := regexp.MustCompile(`(?m)^` + name + `\{.*\} (\S+)$`).FindSubmatch(text)
	require.NotNil(s.t, match, "there is no %s", name)
	value, err := strconv.ParseFloat(string(match[1]), 64)
	require.NoError(s.t, err)
	return value
}

// load keeps inserting, changing, re-keying and deleting rows of each table until stop is called.
// Its ids are negative, and so apart from the harness's.
func (s *site) load(tables ...*harness.Table) (stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var writers sync.WaitGroup
	failures := make([]error, len(tables))
	for i, table := range tables {
		writers.Go(func() {
			for first, id := -(i+1)*10_000_000, -(i+1)*10_000_000; ctx.Err() == nil && failures[i] == nil; id -= 3 {
				_, failures[i] = table.DB.SQL.ExecContext(s.t.Context(), fmt.Sprintf(
					"INSERT INTO %[1]s (id, v) VALUES (%[2]d, 'a'), (%[2]d - 1, 'b'); UPDATE %[1]s SET v = UUID() WHERE id = %[3]d;"+
						"UPDATE %[1]s SET id = id - 1 WHERE id = %[2]d - 1; DELETE FROM %[1]s WHERE id = %[2]d + 31", table, id, first))
				time.Sleep(10 * time.Millisecond)
			}
		})
	}
	s.t.Cleanup(func() { cancel(); writers.Wait() })
	return func() {
		cancel()
		writers.Wait()
		require.NoError(s.t, errors.Join(failures...))
	}
}
