//go:build integration

// Package upgrade_test has the previous release's own programs leave tasks in awkward states, and
// today's programs go on from what those stored.
package upgrade_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/proc"
	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

const (
	keyed   = "(id INT PRIMARY KEY, v VARCHAR(40)) COLLATE utf8mb4_unicode_ci"
	keyless = "(id INT, v VARCHAR(40)) COLLATE utf8mb4_unicode_ci"
	// varied has what a stored schema could lose or respell, which would show as a lock or a DDL.
	varied = `(id INT PRIMARY KEY, v VARCHAR(40) DEFAULT 'it''s', n BIGINT UNSIGNED NOT NULL DEFAULT 18446744073709551615,
		d DECIMAL(20, 4) DEFAULT 1.5, f DOUBLE DEFAULT 0.25, at TIMESTAMP(3) NULL DEFAULT CURRENT_TIMESTAMP(3),
		l VARCHAR(9) CHARACTER SET latin1 COLLATE latin1_bin, g BIGINT AS (id + 1) VIRTUAL, UNIQUE KEY u (id, v(4)), KEY k (d))
		COLLATE utf8mb4_unicode_ci`
)

// site is a cluster that starts on the previous release.
type site struct {
	*harness.Cluster
	t        *testing.T
	up, down *harness.DB
	source   *harness.Source
	proxy    *testdb.Proxy
}

func program(t *testing.T, variable, name string) harness.Program {
	path, err := proc.Built(variable, name)
	require.NoError(t, err, "`make previous` builds the previous release")
	return harness.Program(path)
}

func newSite(t *testing.T, gtid bool) *site {
	s := &site{t: t, up: harness.MySQL(t, testdb.Options{GTID: true}), down: harness.TiDB(t)}
	s.proxy, s.source = s.down.Proxy(), &harness.Source{ID: "s0", DB: s.up, GTID: gtid}
	s.Cluster = harness.NewCluster(t, harness.Options{
		Master: program(t, "PREVIOUS_DM_MASTER", "previous/dm-master"),
		Worker: program(t, "PREVIOUS_DM_WORKER", "previous/dm-worker"),
		Dmctl:  program(t, "PREVIOUS_DMCTL", "previous/dmctl"),
	})
	s.AddSource(s.source)
	return s
}

// task copies the databases that match. Its checkpoint is an hour away, so only marks record its rows.
func (s *site) task(name, shardMode string, databases ...string) *harness.Task {
	return &harness.Task{
		Name: name, Mode: "all", ShardMode: shardMode, Sources: []*harness.Source{s.source}, Target: s.down, Databases: databases,
		Routes: []harness.Route{{Database: "db*", TargetDatabase: "merged"}},
		Syncer: map[string]any{"checkpoint-flush-interval": 3600, "worker-count": 4, "batch": 2},
	}
}

func (s *site) upgradeMaster() {
	s.Masters[0].Program = program(s.t, "DM_MASTER", "dm-master")
	s.Masters[0].Restart()
}

func (s *site) upgradeWorker() {
	s.Workers[0].Program = program(s.t, "DM_WORKER", "dm-worker")
	s.Workers[0].Restart()
}

// flow is a target table and the upstream tables that feed it.
type flow struct {
	target *harness.Table
	shards []*harness.Table
}

func (s *site) merged(name, definition string) flow {
	return flow{s.down.Table("merged", name), []*harness.Table{s.up.Table("db1", name).Create(definition), s.up.Table("db2", name).Create(definition)}}
}

func (s *site) copied(database, name, definition string) flow {
	return flow{s.down.Table(database, name), []*harness.Table{s.up.Table(database, name).Create(definition)}}
}

func (f flow) first() string { return harness.ShardName("s0", f.shards[0]) }

func churn(flows ...flow) {
	for _, f := range flows {
		harness.Churn(f.shards...)
	}
}

func (s *site) awaitEqual(flows ...flow) {
	s.t.Helper()
	for _, f := range flows {
		s.AwaitEqual(f.target, f.shards...)
	}
}

// exact compares once the task has caught up. Waiting for equality could pass just before a replay doubled the rows.
func (s *site) exact(task string, flows ...flow) {
	s.t.Helper()
	s.Await(task+" to catch up", func() error {
		subtasks, err := s.Status(task)
		if err == nil && !subtasks[0].Sync.Synced {
			return fmt.Errorf("the status is %+v", subtasks[0])
		}
		return err
	})
	for _, f := range flows {
		require.NoError(s.t, f.target.Equals(f.shards...))
	}
}

func TestStoredStateOpensWhole(t *testing.T) {
	t.Run("all at once, by position", func(t *testing.T) { carryOver(newSite(t, false), false) })
	t.Run("master first, by GTID", func(t *testing.T) { carryOver(newSite(t, true), true) })
}

func carryOver(s *site, rolling bool) {
	t := s.t
	waived, executed := s.merged("waived", keyed), s.merged("executed", keyed)
	held, waiting, midway := s.merged("held", keyless), s.merged("waiting", keyed), s.merged("midway", varied)
	blocked, bag := s.copied("other", "blocked", keyed), s.copied("other", "bag", keyless)
	resting := s.copied("resting", "tb", keyless)
	all := []flow{waived, executed, held, waiting, midway, blocked, bag}
	churn(append(all, resting)...)
	s.StartTask(s.task("t", "optimistic", "db*", "other"))
	s.StartTask(s.task("paused", "", "resting"))
	s.exact("t", all...)
	s.exact("paused", resting)
	s.Ctl("pause-task", "paused")

	unlock := func(f flow, action string) {
		t.Helper()
		s.Ctl("shard-ddl-lock", "unlock", harness.LockID("t", f.target), "-a", action, "-s", "s0", "-d", "db1", "-t", f.target.Name)
	}
	waived.shards[0].Alter("RENAME COLUMN v TO w")
	waived.shards[0].Supplies["v"] = "`w`"
	executed.shards[0].Alter("COLLATE utf8mb4_bin")
	s.AwaitHeld("t", waived.first(), executed.first())
	unlock(waived, "skip")
	unlock(executed, "exec")
	midway.shards[0].Alter("ADD extra INT")
	held.shards[0].Alter("COLLATE utf8mb4_bin")
	waiting.shards[0].Alter("RENAME COLUMN v TO w")
	s.AwaitHeld("t", held.first(), waiting.first())
	s.down.Exec("INSERT INTO other.blocked VALUES (-1, 'in the way')")
	s.up.Exec("INSERT INTO other.blocked VALUES (-1, 'wanted')")
	s.AwaitBlocked("t", blocked.first())
	s.Ctl("resume-task", "t") // This saves a checkpoint, with the time of the block.
	blockedBefore := s.AwaitBlocked("t", blocked.first())
	churn(append(all, resting)...)
	s.awaitEqual(waived, executed, midway, bag)
	rulings := func() []any {
		var reply struct{ Rulings []any }
		require.NoError(t, s.Ctl("shard-ddl-lock", "history", "t").Decode(&reply))
		require.NotEmpty(t, reply.Rulings)
		return reply.Rulings
	}
	history := rulings()
	locks, err := s.Locks("t")
	require.NoError(t, err)

	if rolling {
		s.upgradeMaster()
		s.AwaitHeld("t", held.first(), waiting.first())
		churn(all...)
		s.awaitEqual(waived, executed, midway, bag)
	}
	// A checkpoint follows soon after each DDL and hold, and empties the marks.
	s.Await("rows that only marks record", func() error {
		s.Workers[0].Thaw()
		bag.shards[0].Insert(64)
		s.awaitEqual(bag)
		s.Workers[0].Freeze()
		if s.down.Value("SELECT COUNT(*) FROM dm_meta.t_syncer_marks WHERE marks <> ''") == "0" {
			return errors.New("a checkpoint has them")
		}
		return nil
	})
	s.Workers[0].Kill()
	churn(all...)
	if !rolling {
		s.upgradeMaster()
		s.Dmctl = program(t, "DMCTL", "dmctl")
	}
	s.upgradeWorker()

	s.AwaitHeld("t", held.first(), waiting.first())
	blockedAfter := s.AwaitBlocked("t", blocked.first())
	require.Equal(t, []string{blockedBefore.Position, blockedBefore.Since}, []string{blockedAfter.Position, blockedAfter.Since})
	require.Equal(t, history, rulings())
	locksAfter, err := s.Locks("t")
	require.NoError(t, err)
	require.Equal(t, essence(locks), essence(locksAfter))
	s.AwaitStage("paused", "Paused")
	require.Error(t, resting.target.Equals(resting.shards...))

	unlock(held, "skip")
	waiting.shards[1].Alter("RENAME COLUMN v TO w")
	midway.shards[1].Alter("ADD extra INT")
	s.down.Exec("DELETE FROM other.blocked WHERE id = -1")
	s.Ctl("resume-task", "t")
	s.Ctl("resume-task", "paused")
	churn(append(all, resting)...)
	s.exact("t", all...)
	s.exact("paused", resting)
	for _, f := range []flow{waived, held} {
		require.Empty(t, f.target.DDLJobs(), f.target)
	}
	for _, f := range []flow{executed, waiting, midway} {
		require.Len(t, f.target.DDLJobs(), 1, f.target)
	}
}

// essence leaves out the wording, which may change between releases.
func essence(locks []harness.Lock) (lines []string) {
	for _, lock := range locks {
		lines = append(lines, fmt.Sprintf("%s has %d waivers", lock.ID, len(lock.Waivers)))
		for _, held := range lock.Held {
			lines = append(lines, fmt.Sprintf("%s holds %s at %s since %s", lock.ID, held.Shard, held.Position, held.Since))
		}
	}
	slices.Sort(lines)
	return lines
}

func TestACopyInProgressFinishes(t *testing.T) {
	for name, packet := range map[string]string{"its claim": "_loader_checkpoint` SET token", "the load": "INSERT INTO `other`.`bag`"} {
		t.Run("killed at "+name, func(t *testing.T) {
			s := newSite(t, false)
			shards, bag := s.merged("tb", keyed), s.copied("other", "bag", "(id INT, v VARCHAR(1000))")
			churn(shards, bag)
			// Several batches, of which only the first commits.
			s.up.Exec("INSERT INTO other.bag VALUES (0, REPEAT('x', 1000))")
			for i := range 11 {
				s.up.Exec(fmt.Sprintf("INSERT INTO other.bag SELECT id - %d, v FROM other.bag WHERE id <= 0", 1<<i))
			}
			task := s.task("t", "optimistic", "db*", "other")
			task.Instance = map[string]any{"loader-thread": 1}
			trap := s.proxy.Trap(testdb.HangReply, testdb.Containing(packet))
			s.StartTask(task)
			select {
			case <-trap.Sprung():
			case <-time.After(harness.Patience):
				t.Fatalf("the worker never came to %s", name)
			}
			s.Workers[0].Kill()
			trap.Release()
			churn(shards, bag)

			s.upgradeMaster()
			s.upgradeWorker()
			churn(shards, bag)
			s.exact("t", shards, bag)
		})
	}
}
