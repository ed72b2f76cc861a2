//go:build integration

package operations_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

func TestWaitTask(t *testing.T) {
	s := newSite(t, mysql(t), harness.Options{})
	s.start()
	for range 3 {
		s.log.Insert(2000)
		s.churn()
		s.exact()
	}
	s.up.Exec("FLUSH BINARY LOGS")
	s.exact()

	s.Ctl("pause-task", "t")
	s.churn()
	s.awaitNotCaughtUp(fmt.Sprintf("short of (%s, %d)", s.up.Position().File, s.up.Position().Offset))
	s.Ctl("resume-task", "t")

	s.hold()
	s.awaitNotCaughtUp(harness.ShardName("s0", s.db1) + " is held")
	waited := make(chan harness.Reply, 1)
	go func() { waited <- s.Try("wait-task", "t", "--timeout", harness.Patience.String()) }()
	s.unlock("skip")
	require.NoError(t, (<-waited).Err())
	s.exact()

	s.Workers[0].Kill()
	require.Contains(t, s.refused("wait-task", "t", "--timeout", "0"), "code=90007")
	require.Contains(t, s.refused("wait-task", "nope"), "there is no task")
}

func TestTwentyTasksOnOneSource(t *testing.T) {
	s := newSite(t, mysql(t), harness.Options{})
	source := s.task.Sources[0]
	s.AddSource(source)
	tables := map[string]*harness.Table{}
	for i := range 20 {
		name := fmt.Sprint("shop", i)
		tables[name] = s.up.Table(name, "tb").Create(keyless)
		tables[name].Insert(10)
		s.StartTask(&harness.Task{
			Name: name, Mode: "all", ShardMode: []string{"", "optimistic"}[i%2], Sources: s.task.Sources, Target: s.down, Databases: []string{name},
		})
	}
	exact := func() {
		t.Helper()
		for _, table := range tables {
			harness.Churn(table)
		}
		for name, table := range tables {
			s.wait(name)
			require.NoError(t, s.down.Table(name, "tb").Equals(table))
		}
	}
	exact()
	s.Ctl("pause-task", "-s", source.ID)
	s.Ctl("resume-task", "-s", source.ID)
	s.Workers[0].Restart()
	exact()
	// Two streams with one replica id would throw each other off the source, over and over.
	require.NotContains(t, s.Ctl("query-status").Stdout, "retrying")
	t.Logf("the worker has used %+v", s.Workers[0].Usage())
	s.Ctl("stop-task", "-s", source.ID)
}
