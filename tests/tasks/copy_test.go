//go:build integration

package tasks_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

// copyStatus is the part of a subtask's status that a full copy fills in.
type copyStatus struct {
	Unit, Eta string
	Copies    []struct {
		Rows int64 `json:",string"`
		Eta  string
	}
	Load struct {
		FinishedBytes, TotalBytes int64 `json:",string"`
		Progress, MetaBinlog      string
	}
}

func (j *job) copyStatus() copyStatus {
	j.Helper()
	var status struct {
		Sources []struct{ SubTaskStatus []copyStatus }
	}
	require.NoError(j, j.Ctl("query-status", j.name).Decode(&status))
	return status.Sources[0].SubTaskStatus[0]
}

// keyless creates a table that shows any row which arrives twice, and takes several batches to load.
func (j *job) keyless() copied {
	log := j.named("log")
	log.Create("(id INT, filler VARCHAR(1000))")
	j.exec("INSERT INTO $db.log VALUES (0, REPEAT('x', 1000))")
	for i := range 11 {
		j.exec(fmt.Sprintf("INSERT INTO $db.log SELECT id + %d, filler FROM $db.log", 1<<i))
	}
	return log
}

// keepWriting changes the tables, none of it idempotently, until the function that it returns is called.
// The log keeps its size, and so its number of batches.
func (j *job) keepWriting(log, shard *harness.Table) (stop func()) {
	stopped, cancel := context.WithCancel(j.Context())
	ctx := j.Context()
	var writer errgroup.Group
	writer.Go(func() error {
		for n := 1; stopped.Err() == nil; n++ {
			_, err := j.up.SQL.ExecContext(ctx, fmt.Sprintf(`BEGIN; INSERT INTO %[1]s VALUES (-1, REPEAT('y', 1000)); DELETE FROM %[1]s ORDER BY id DESC LIMIT 1;
				UPDATE %[2]s SET id = id - 1 WHERE id = 2 - 2 * %[3]d; INSERT INTO %[2]s VALUES (-2 * %[3]d, 'new'); COMMIT`,
				log, shard, n))
			if err != nil {
				return err
			}
			time.Sleep(20 * time.Millisecond)
		}
		return nil
	})
	return func() {
		cancel()
		require.NoError(j, writer.Wait())
	}
}

// nth matches the nth packet that fits a pattern.
func (j *job) nth(n int, pattern string) func([]byte) bool {
	fits := regexp.MustCompile("(?s)" + j.expand(pattern))
	return func(payload []byte) bool {
		if fits.Match(payload) {
			n--
			return n == 0
		}
		return false
	}
}

func (j *job) awaitSprung(what string, trap *testdb.Trap) {
	j.Helper()
	select {
	case <-trap.Sprung():
	case <-time.After(harness.Patience):
		j.Fatalf("the worker never came to %s", what)
	}
}

func TestCopySurvivesAKillAtEveryPhase(t *testing.T) {
	var up, down *testdb.Proxy
	s := newSite(t, layout{prepare: func(s *site) { up, down = s.up.Proxy(), s.down.Proxy() }})
	j := s.newJob()
	m, log := j.merge("optimistic", "tb", 2), j.keyless()
	fill(m.shards[0], "1000000 + n, n", 0, 3000)
	j.task.Instance["loader-thread"], j.task.Instance["mydumper-thread"] = 1, 1
	j.exec("ANALYZE TABLE $db.log")
	const batch = "INSERT INTO `to_$db`.`log`"
	phases := []struct {
		name    string
		proxy   *testdb.Proxy
		fault   testdb.Fault
		packet  func([]byte) bool
		inspect func(copyStatus)
	}{
		{name: "the target's tables", proxy: down, fault: testdb.HangReply, packet: j.nth(1, "CREATE TABLE IF NOT EXISTS `(to_)?$db(_all)?`"), inspect: func(status copyStatus) {
			require.Equal(j, "Dump", status.Unit)
		}},
		{name: "its first checkpoint", proxy: down, fault: testdb.Hang, packet: j.nth(1, "(INSERT|REPLACE) INTO `dm_meta`.`$db_syncer_state`")},
		{name: "a snapshot", proxy: up, fault: testdb.HangReply, packet: j.nth(1, "WITH CONSISTENT SNAPSHOT")},
		{name: "a chunk that commits", proxy: down, fault: testdb.HangReply, packet: j.nth(2, "INSERT INTO `$db_all`.`tb`"), inspect: func(copyStatus) {
			j.Await("the status to show the first chunk", func() error {
				if status := j.copyStatus(); status.Unit != "Load" || status.Load.FinishedBytes == 0 || len(status.Copies) == 0 || status.Copies[0].Rows == 0 || status.Copies[0].Eta == "" {
					return fmt.Errorf("it is %+v", status)
				}
				return nil
			})
		}},
		{name: "a chunk that arrives after its successor's", proxy: down, fault: testdb.Hang, packet: j.nth(2, "INSERT INTO `$db_all`.`tb`")},
		{name: "a part of a table without a key", proxy: down, fault: testdb.HangReply, packet: j.nth(1, batch)},
		{name: "the binlog's first rows", proxy: down, fault: testdb.HangReply, packet: j.nth(1, "DELETE FROM `to_$db`.`log`")},
	}
	stop := j.keepWriting(log.Table, m.shards[0])
	worker := j.Workers[0]
	var late []*testdb.Trap
	for i, phase := range phases {
		trap := phase.proxy.Trap(phase.fault, phase.packet)
		if i == 0 {
			j.StartTask(j.task)
		} else {
			worker.Start()
		}
		j.awaitSprung(phase.name, trap)
		if phase.inspect != nil {
			phase.inspect(j.copyStatus())
		}
		worker.Kill()
		if phase.fault == testdb.Hang {
			late = append(late, trap)
		} else {
			trap.Release()
		}
		harness.Churn(m.shards[1])
	}
	worker.Start()
	j.awaitRow(m.to, m.shards[1].Insert(1))
	for _, trap := range late {
		trap.Deliver()
	}
	stop()
	j.merges(m)
	j.flows(log)
}

func TestTaskModes(t *testing.T) {
	s := newSite(t, layout{})

	s.run("full copies and finishes", func(j *job) {
		m, log := j.merge("", "tb", 2), j.keyless()
		j.exec("CREATE VIEW $db.seen AS SELECT id FROM $db.log")
		j.task.Mode = "full"
		j.StartTask(j.task)
		j.AwaitStage(j.name, "Finished")
		require.Equal(j, "100.00 %", j.copyStatus().Load.Progress)
		require.NoError(j, m.to.Equals(m.shards...))
		require.NoError(j, log.to.Equals(log.Table))
		require.Equal(j, []string{"log"}, j.targetTables("to_$db"))

		// Started again, it neither copies a second time nor follows the binlog.
		rows := j.down.Value("SELECT COUNT(*) FROM " + log.to.String())
		log.Insert(1)
		j.Ctl("stop-task", j.name)
		j.StartTask(j.task)
		j.AwaitStage(j.name, "Finished")
		require.Equal(j, rows, j.down.Value("SELECT COUNT(*) FROM "+log.to.String()))
	})

	s.run("all copies once, and says which settings have no effect", func(j *job) {
		log := j.keyless()
		j.task.Instance["mydumper"] = keys{"threads": 2, "chunk-filesize": "128"}
		reply := j.Ctl("start-task", j.WriteFile("all.yaml", j.task.YAML()))
		require.Equal(j, 1, strings.Count(reply.Stdout, "chunk-filesize"), reply.Stdout)
		j.flows(log)
		j.Ctl("stop-task", j.name)
		log.Alter("ADD c INT")
		j.start()
		j.flows(log)
	})

	s.run("start-time", func(j *job) {
		tb := j.named("tb")
		tb.Create(plain)
		tb.to.Create(plain)
		early := tb.Insert(1)
		// The binlog counts whole seconds.
		from := j.up.Value("SELECT UNIX_TIMESTAMP() + 1")
		j.Await("the next second", func() error {
			if j.up.Value("SELECT UNIX_TIMESTAMP() >= ?", from) == "0" {
				return fmt.Errorf("it is not %s yet", from)
			}
			return nil
		})
		late := tb.Insert(2)
		j.task.Mode, j.task.Settings["timezone"] = "incremental", "+00:00"
		file := j.WriteFile("timed.yaml", j.task.YAML())
		require.Contains(j, j.refused("start-task", file, "--start-time", "yesterday"), "start-time")
		j.Ctl("start-task", file, "--start-time", j.up.Value("SELECT FROM_UNIXTIME("+from+")"))
		j.awaitRow(tb.to, late)
		require.False(j, tb.to.Has(early))

		// A restart goes on from the checkpoint, not from that time again.
		j.exec(fmt.Sprint("DELETE FROM $db.tb WHERE id = ", early))
		j.flows(tb)
		j.Workers[0].Restart()
		j.flows(tb)
	})

	s.run("several tasks on one source", func(j *job) {
		tb, other := j.table("tb", plain), j.newJob()
		other.task.Databases, other.task.Routes = j.task.Databases, []harness.Route{{Database: j.name, TargetDatabase: other.name}}
		twin := copied{tb.Table, j.down.Table(other.name, "tb")}
		j.start()
		other.start()
		j.flows(tb, twin)
		j.Ctl("pause-task", other.name)
		tb.Alter("ADD c INT")
		j.flows(tb)
		require.Equal(j, "id v", j.columns(twin.to))
		j.Ctl("resume-task", other.name)
		j.Workers[0].Restart()
		j.flows(tb, twin)
		j.Ctl("stop-task", other.name)
		j.flows(tb)
	})

	s.run("what is not offered is refused by name", func(j *job) {
		j.table("tb", plain)
		for _, c := range []struct {
			instance          keys
			name, alternative string
		}{
			{keys{"mydumper": keys{"extra-args": "--ca ca.pem"}}, "--ca", "from.security"},
			{keys{"column-mapping-rules": []string{"ids"}}, "column-mapping", "keys"},
		} {
			j.task.Instance = c.instance
			refusal := j.refused("start-task", j.WriteFile("refused.yaml", j.task.YAML()))
			require.Contains(j, refusal, c.name)
			require.Contains(j, refusal, c.alternative)
		}
		require.Empty(j, j.targetTables("to_$db"))
	})
}
