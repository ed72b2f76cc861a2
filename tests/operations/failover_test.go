//go:build integration

package operations_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

// replicated is a site whose source has a replica, and whose checkpoints are so rare that only marks say what is applied.
type replicated struct {
	*site
	replica *harness.DB
	address *testdb.Proxy
}

func newReplicated(t *testing.T, release testdb.Release, replicaArgs ...string) *replicated {
	primary := harness.MySQL(t, testdb.Options{GTID: true, Release: release})
	replica := harness.MySQL(t, testdb.Options{GTID: true, Release: release, Args: append(replicaArgs, "--log-slave-updates")})
	replica.Exec("FLUSH BINARY LOGS")
	replica.Follow(primary)
	r := &replicated{replica: replica, address: primary.Proxy()}
	r.site = newSiteOn(t, primary, mysql(t), harness.Options{})
	r.task.Sources[0].GTID, r.task.Syncer = true, map[string]any{"checkpoint-flush-interval": 3600}
	return r
}

// failOver kills the primary and the worker, and gives the replica the primary's address.
func (r *replicated) failOver() {
	r.Workers[0].Kill()
	r.up.Server.Kill()
	r.address.Redirect(r.replica.Server.Addr())
	r.up, r.db1.DB, r.db2.DB, r.log.DB = r.replica, r.replica, r.replica, r.replica
	r.Workers[0].Restart()
}

func TestP4_PrimaryAndWorkerDieTogether(t *testing.T) {
	for name, c := range map[string]struct {
		release testdb.Release
		args    []string
	}{
		"MySQL": {testdb.MySQL8033, nil}, "MariaDB": {testdb.MariaDB, nil},
		"events of another size": {testdb.MySQL8033, []string{"--binlog-row-event-max-size=1024"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newReplicated(t, c.release, c.args...)
			target := r.down.Proxy()
			r.task.Syncer["worker-count"], r.task.Syncer["batch"] = 4, 10
			r.start()
			r.churn()
			r.exact()
			// One writer's part of a transaction is applied, and the others' may be.
			trap := target.Trap(testdb.HangReply, func(packet []byte) bool { return bytes.Contains(packet, []byte("`other`.`log`")) })
			r.log.Insert(20_000)
			r.churn()
			<-trap.Sprung()
			r.replica.Detach(r.up)
			r.failOver()
			r.churn()
			r.exact()
			log, err := os.ReadFile(r.Workers[0].LogFile())
			require.NoError(t, err)
			require.Equal(t, c.args != nil, regexp.MustCompile("a table is resynced.*`other`.`log`").Match(log))
			r.Workers[0].Restart()
			r.churn()
			r.exact()
		})
	}
}

// Other writers have applied rows past the one that blocks the shard, and a checkpoint has taken the place of their marks.
func TestP4_AShardIsBlockedAtTheFailover(t *testing.T) {
	r := newReplicated(t, testdb.MySQL8033)
	r.task.Syncer["worker-count"], r.task.Syncer["batch"] = 4, 10
	r.start()
	r.Ctl("pause-task", "t")
	// A round may happen to end with the blocking row.
	for width := 30; r.down.Value(`SELECT COUNT(*) FROM dm_meta.t_syncer_state WHERE LOCATE('"applied"', state)`) == "0"; width++ {
		require.Less(t, width, 40, "no row is ever applied past the blocking one")
		r.down.Exec(fmt.Sprintf("ALTER TABLE merged.tb MODIFY v VARCHAR(%d)", width))
		r.up.Exec(fmt.Sprintf("INSERT INTO db1.tb VALUES (%d, REPEAT('x', %d))", -1000*width, width+1))
		for id := range 200 {
			r.up.Exec(fmt.Sprintf("INSERT INTO db1.tb VALUES (%d, '')", -1000*width-1-id))
		}
		r.Ctl("resume-task", "t")
		r.AwaitBlocked("t", harness.ShardName("s0", r.db1))
		r.Ctl("pause-task", "t")
	}

	r.replica.Detach(r.up)
	r.failOver()
	r.down.Exec("ALTER TABLE merged.tb MODIFY v VARCHAR(40)")
	r.Ctl("resume-task", "t")
	r.exact()
	log, err := os.ReadFile(r.Workers[0].LogFile())
	require.NoError(t, err)
	require.NotContains(t, string(log), "a table is resynced")
}

func TestP5_ThePromotedReplicaLacksATransaction(t *testing.T) {
	for name, c := range map[string]stalePromotion{
		"MySQL":                        {release: testdb.MySQL8033, own: 1},
		"MySQL, past a checkpoint":     {release: testdb.MySQL8033, own: 1, checkpoint: true},
		"MariaDB":                      {release: testdb.MariaDB, own: 1},
		"MariaDB, past a checkpoint":   {release: testdb.MariaDB, own: 1, checkpoint: true},
		"MariaDB, with higher numbers": {release: testdb.MariaDB, own: 30, checkpoint: true},
	} {
		t.Run(name, c.run)
	}
}

func TestP5_ALostTransactionIsReplayedByHand(t *testing.T) {
	r := newReplicated(t, testdb.MySQL8033)
	r.start()
	r.replica.Detach(r.up)
	before := r.up.Position().GTID
	const lost = "INSERT INTO other.log VALUES (-1, 'lost')"
	r.up.Exec(lost)
	id := r.up.Value("SELECT GTID_SUBTRACT(@@gtid_executed, ?)", before)
	r.wait("t")
	r.Ctl("resume-task", "t") // This saves a checkpoint.
	r.failOver()
	r.Ctl("resync", "t", "--wait")
	r.exact()
	r.Ctl("pause-task", "t")
	r.up.InSession("SET gtid_next = '"+id+"'", lost)
	r.Ctl("resume-task", "t")
	r.exact()
}

type stalePromotion struct {
	release testdb.Release
	// own counts the replica's own transactions, to which MariaDB gives the numbers of the lost ones.
	own int
	// checkpoint has one saved after the lost transactions.
	checkpoint bool
}

func (c stalePromotion) run(t *testing.T) {
	r := newReplicated(t, c.release)
	retired := r.up.Table("db3", "tb").Create(keyed)
	kept := retired.Insert(1)
	r.start(retired)
	r.up.Exec("DROP TABLE db3.tb")
	r.wait("t")
	r.replica.Detach(r.up)
	r.churn()
	r.wait("t")
	if c.checkpoint {
		r.Ctl("resume-task", "t")
	}
	own := r.replica.Table("other", "log")
	for range c.own {
		own.Insert(1)
	}
	r.failOver()

	var commands []string
	r.Await("the tables to be diverged", func() error {
		subtasks, err := r.Status("t")
		if err != nil || len(subtasks[0].Sync.DivergedTables) < 3 {
			return cmp.Or(err, fmt.Errorf("the status is %+v", subtasks))
		}
		require.False(t, subtasks[0].Sync.Synced)
		for _, table := range subtasks[0].Sync.DivergedTables {
			commands = append(commands, table.Commands[0])
		}
		return nil
	})
	r.Workers[0].Restart()
	r.awaitNotCaughtUp("lacks transactions")
	r.obey(slices.Compact(commands)...)
	r.churn()
	r.wait("t")
	require.True(t, r.merged.Has(kept), "the remedy has taken a retired shard's row")
	r.down.Exec(fmt.Sprint("DELETE FROM merged.tb WHERE id = ", kept))
	r.exact()
}

// The lock has answered a DDL that no checkpoint is past, and the replica has it at another position.
func TestAnAnsweredDDLIsNotJudgedAgainAfterAFailover(t *testing.T) {
	for _, action := range []string{"skip", "exec"} {
		t.Run(action, func(t *testing.T) {
			r := newReplicated(t, testdb.MySQL8033)
			r.start()
			r.db2.Alter("RENAME COLUMN v TO w")
			r.AwaitHeld("t", harness.ShardName("s0", r.db2))
			r.churn()
			r.Workers[0].Kill()
			r.unlock(action)
			if action == "skip" {
				r.db2.Supplies["v"] = "`w`"
			} else {
				r.db1.Supplies["w"] = "`v`"
			}
			r.replica.Detach(r.up)
			r.failOver()
			r.churn()
			r.exact()
		})
	}
}

// Such a resync reads the binlog that is written meanwhile, to see that the table was left alone.
func TestAKeylessTableIsResyncedAfterAFailover(t *testing.T) {
	r := newReplicated(t, testdb.MySQL8033)
	r.start()
	r.replica.Detach(r.up)
	r.failOver()
	r.exact()
	r.down.Exec("DELETE FROM other.log LIMIT 1")

	noise := r.up.Table("elsewhere", "noise").Create(keyless)
	ctx, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop()
	writer.Go(func() {
		for ctx.Err() == nil {
			_, _ = r.up.SQL.ExecContext(ctx, "INSERT INTO "+noise.String()+" VALUES (1, '')")
		}
	})
	r.Ctl("resync", "t", "other", "log", "--wait")
	r.exact()
}

func TestAMariaDBReplicaLacksOnlyAnEmptyTransaction(t *testing.T) {
	r := newReplicated(t, testdb.MariaDB)
	r.start()
	r.churn()
	before := r.up.Position()
	r.up.InSession("START TRANSACTION WITH CONSISTENT SNAPSHOT", "SAVEPOINT s", "COMMIT")
	require.NotEqual(t, before, r.up.Position())
	r.wait("t")
	r.Ctl("pause-task", "t")
	r.churn()
	r.replica.Detach(r.up)
	r.failOver()
	r.Ctl("resume-task", "t")
	r.churn()
	r.exact()
}

// A replica that is set up from a backup has a binlog only of what came after that.
func TestAPromotedReplicaWhoseBinlogBeginsTooLate(t *testing.T) {
	r := newReplicated(t, testdb.MariaDB)
	r.start()
	r.Ctl("pause-task", "t")
	r.churn()
	r.replica.Detach(r.up)
	r.replica.Exec("RESET MASTER")
	r.replica.Follow(r.up)
	r.churn()
	r.replica.Detach(r.up)
	r.failOver()
	r.Try("resume-task", "t")
	r.awaitNotCaughtUp("no place in the binlog")
	r.Ctl("resync", "t", "--delete-extra", "--wait")
	r.exact()
}

// A replica does not log an empty transaction, so it would lack a checkpoint that follows one.
func TestASnapshotLogsNothing(t *testing.T) {
	for _, release := range []testdb.Release{testdb.MySQL8033, testdb.MariaDB} {
		t.Run(string(release), func(t *testing.T) {
			s := newSiteOn(t, harness.MySQL(t, testdb.Options{GTID: true, Release: release}), mysql(t), harness.Options{})
			s.churn()
			before := s.up.Position()
			s.AddSource(s.task.Sources[0])
			s.StartTask(s.task)
			s.exact()
			s.Ctl("resync", "t", "--wait")
			require.Equal(t, before, s.up.Position())
		})
	}
}
