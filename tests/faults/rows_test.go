//go:build integration

package faults_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
)

func onBothTargets(t *testing.T, run func(t *testing.T, mysqlTarget bool)) {
	t.Parallel()
	t.Run("TiDB", func(t *testing.T) { run(t, false) })
	t.Run("MySQL", func(t *testing.T) { run(t, true) })
}

func TestF1_RowsOnceThroughKillsAndLostReplies(t *testing.T) {
	onBothTargets(t, func(t *testing.T, mysqlTarget bool) {
		r := newRig(t, setup{shardMode: "optimistic", mysqlTarget: mysqlTarget})
		bag, merged, plain := r.copied("bag", keyless), r.merged("bags", keyless), r.copied("plain", keyed)
		r.task.Syncer = map[string]any{"worker-count": 4, "batch": 2}
		r.start()
		stop := r.load("v", bag.from(), merged.shards[0], merged.shards[1], plain.from())

		for name, commit := range map[string]packet{"rows": rowsOf(bag.target), "a checkpoint": checkpoint()} {
			for _, side := range sides {
				r.in("killed %s the commit of %s", side.name, name)
				trap := r.downProxy.Trap(side.fault, commit)
				r.awaitSprung(name, trap)
				r.Workers[0].Restart()
				// The dead worker's packet arrives when its successor is writing.
				successor := r.downProxy.Trap(testdb.HangReply, rowsOf(bag.target))
				r.awaitSprung("the successor's rows", successor)
				trap.Deliver()
				successor.Release()
			}
			for when, fault := range map[string]testdb.Fault{"before": testdb.Hang, "during": testdb.SwallowReply, "after": testdb.HangReply} {
				r.in("connection lost %s the commit of %s", when, name)
				trap := r.downProxy.Trap(fault, commit)
				r.awaitSprung(name, trap)
				r.downProxy.CutAll()
				trap.Release()
			}
		}
		stop()
		r.exact()
	})
}

// A released shard reads the binlog again until it meets the others. No event may fall between them.
func TestF1_ReleasedShardsRejoinABusySource(t *testing.T) {
	r := newRig(t, setup{shardMode: "optimistic"})
	bags, log := r.merged("bags", keyless), r.copied("log", keyless)
	r.start()
	var stops []func()
	for _, table := range append(bags.shards, log.from()) {
		stops = append(stops, r.load("v", table))
	}
	for i := range 12 {
		bags.from().Alter("COLLATE " + []string{"utf8mb4_unicode_ci", "utf8mb4_general_ci"}[i%2])
		r.AwaitHeld(taskName, bags.name())
		r.Ctl(bags.unlock("skip")...)
		r.AwaitHeld(taskName)
	}
	for _, stop := range stops {
		stop()
	}
	r.exact()
}

func TestF1_WorkerCountChangesBetweenRuns(t *testing.T) {
	r := newRig(t, setup{})
	var flows []*flow
	for i := range 4 {
		flows = append(flows, r.copied(fmt.Sprint("bag", i), keyless))
	}
	flows = append(flows, r.copied("plain", keyed))
	worker := r.Workers[0]
	for _, writers := range []int{8, 2, 16, 1} {
		r.in("%d writers", writers)
		r.task.Syncer = map[string]any{"worker-count": writers, "batch": 2, "checkpoint-flush-interval": 3600}
		r.start()
		// A run that resumes stores a checkpoint before it shows any progress, and the next is an hour
		// away. So after these rows, only the writers' marks tell what is applied.
		r.churn()
		r.exact()
		for _, f := range flows {
			// One event is never split between rounds, and this one has a batch for every writer.
			f.from().Insert(64)
			r.exact()
			f.churn()
		}
		r.exact()
		worker.Kill()
		r.Ctl("stop-task", taskName)
		slots := r.down.Value("SELECT COUNT(DISTINCT slot) FROM dm_meta.t_syncer_marks WHERE marks <> ''")
		require.Equal(t, strconv.Itoa(writers), slots, "the marks of every writer should be left")
		worker.Restart()
	}
	r.start()
	r.churn()
	r.exact()
}

func TestF1_KillInsideLargeTransaction(t *testing.T) {
	const total = 80_000 // more than three of the largest rounds
	r := newRig(t, setup{})
	bag := r.copied("bag", keyless)
	r.start()
	trap := r.downProxy.Trap(testdb.HangReply, rowsOf(bag.target))
	// One statement with each row twice.
	r.up.Exec(fmt.Sprintf("INSERT INTO %s SELECT n DIV 2, 'twin' FROM %s WHERE n < %d", bag.from(), numbers(5), total))
	applied := 0
	for range 3 {
		r.awaitSprung("a commit", trap)
		r.Workers[0].Kill()
		before := applied
		applied, _ = strconv.Atoi(r.down.Value("SELECT COUNT(*) FROM " + bag.target.String()))
		require.Greater(t, applied, before, "each run should go on from the last")
		require.Less(t, applied, total, "the kill should be inside the transaction")
		trap = r.downProxy.Trap(testdb.HangReply, rowsOf(bag.target))
		r.Workers[0].Restart()
	}
	trap.Release()
	r.exact()
}

func TestF1_TransactionLargerThanTheWorker(t *testing.T) {
	const updates, rowBytes = 640, 512 << 10
	r := newRig(t, setup{mysqlTarget: true})
	wide := r.copied("wide", "(id INT PRIMARY KEY, n INT, pad MEDIUMBLOB)")
	r.up.Spoil() // Its binlog gets large.
	r.start()
	statements := []string{"BEGIN", fmt.Sprintf("INSERT INTO %s VALUES (1, 0, REPEAT('x', %d))", wide.from(), rowBytes)}
	for range updates {
		statements = append(statements, "UPDATE "+wide.from().String()+" SET n = n + 1")
	}
	r.up.InSession(append(statements, "COMMIT")...)
	r.exact()
	// An update logs the row twice.
	require.Less(t, r.Workers[0].Usage().PeakMemory, int64(updates*rowBytes), "the worker should need less than half of the transaction")
}

func TestF8_TwoShardsInsertOneKey(t *testing.T) {
	r := newRig(t, setup{shardMode: "optimistic"})
	const definition = "(id INT PRIMARY KEY, v VARCHAR(40), UNIQUE KEY (v))"
	primary, unique, moved, log := r.merged("pk", definition), r.merged("uk", definition), r.merged("moved", definition), r.copied("log", keyed)
	r.start()
	cases := map[*flow]string{
		primary: "INSERT INTO %s VALUES (900000007, 'second')",
		unique:  "INSERT INTO %s VALUES (900000008, 'first')",
		moved:   "INSERT INTO %[1]s VALUES (900000009, 'second'); UPDATE %[1]s SET id = 900000007",
	}
	for f, collide := range cases {
		r.up.Exec("INSERT INTO " + f.shards[0].String() + " VALUES (900000007, 'first')")
		r.AwaitEqual(f.target, f.shards...)
		r.up.Exec(fmt.Sprintf(collide, f.shards[1]))
		later := f.shards[1].Insert(1)
		said := r.blocked(f.shards[1])
		require.Contains(t, said, f.shards[1].String())
		require.Regexp(t, `id=90000000\d`, said)
		require.Contains(t, said, "dmctl resync")
		r.flowsOn(log)
		require.False(t, f.target.Has(later), "a row behind the blocked one went through")
	}

	// Neither a retry nor a restart overwrites anything.
	r.Ctl("resume-task", taskName)
	r.Workers[0].Restart()
	for f := range cases {
		r.blocked(f.shards[1])
		require.Equal(t, "first", r.down.Value("SELECT v FROM "+f.target.String()+" WHERE id = 900000007"))
		r.up.Exec("DELETE FROM " + f.shards[0].String())
		r.Await("the first shard to give up the key", func() error {
			if r.down.Value("SELECT COUNT(*) FROM "+f.target.String()+" WHERE v = 'first' AND id = 900000007") != "0" {
				return fmt.Errorf("%s still has its row", f.target)
			}
			return nil
		})
	}
	r.exact()
}
