//go:build integration

package faults_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

var masterSteps = []step{journalClaim, journalEntry, firstLook, statement, readBack, journalClear}

// depose kills or freezes the leader, and waits for another. The function that it returns brings the
// old one back, and delivers the packets that it left on their way.
func (r *rig) depose(freeze bool, at []*point) (bringBack func()) {
	old := r.Leader()
	if freeze {
		old.Freeze()
	} else {
		old.Kill()
	}
	require.NotSame(r.t, old, r.Leader())
	return func() {
		if freeze {
			old.Thaw()
		} else {
			old.Start()
		}
		for _, p := range at {
			p.trap.Deliver()
		}
		r.Await(old.Name+" to follow", func() error { return r.Try("--master-addr="+old.Addr, "shard-ddl-lock").Err() })
	}
}

func onKillAndFreeze(t *testing.T, run func(r *rig, freeze bool)) {
	t.Parallel()
	for name, freeze := range map[string]bool{"killed": false, "frozen": true} {
		t.Run(name, func(t *testing.T) {
			run(newRig(t, setup{shardMode: "optimistic", cluster: harness.Options{Masters: 3}}), freeze)
		})
	}
}

func TestF4_LeaderLostAtEachStepOfALocksDDL(t *testing.T) {
	onKillAndFreeze(t, func(r *rig, freeze bool) {
		at := points(func(name string) *flow { return r.merged(name, keyed) }, masterSteps...)
		r.start()
		r.churn()
		r.exact()
		for _, p := range at {
			r.arm(p)
			p.from().Alter("ADD COLUMN n INT")
			r.awaitSprung(p.target.Name, p.trap)
		}
		bringBack := r.depose(freeze, at)
		r.churn()
		r.exact()
		bringBack()

		for _, p := range at {
			p.shards[1].Alter("ADD COLUMN n INT")
		}
		r.churn()
		r.exact()
		r.AwaitNoLock(taskName)
		for _, p := range at {
			require.Len(r.t, p.target.DDLJobs(), 1, p.target.Name)
		}
	})
}

func (r *rig) rulings(f *flow) []string {
	var history struct {
		Rulings []struct{ Action, Outcome string }
	}
	require.NoError(r.t, r.Ctl("shard-ddl-lock", "history", f.lock()).Decode(&history))
	var actions []string
	for _, ruling := range history.Rulings {
		actions = append(actions, strings.ToLower(ruling.Action))
	}
	return actions
}

func TestF4_LeaderLostAtEachStepOfAnUnlock(t *testing.T) {
	onKillAndFreeze(t, func(r *rig, freeze bool) {
		create := func(name string) *flow { return r.merged(name, keyed) }
		at := points(create, masterSteps...)
		// One unlock is answered just before the fault, and one is first given after it.
		skipped, untouched := create("skipped"), create("untouched")
		r.start()
		var held []string
		for _, f := range r.flows {
			f.alter("COLLATE utf8mb4_unicode_ci")
			held = append(held, f.name())
		}
		r.AwaitHeld(taskName, held...)

		// An exec makes a running worker enrol again, and the master's reads for that would spring the traps.
		r.Ctl("pause-task", taskName)
		var operators sync.WaitGroup
		defer operators.Wait()
		for _, p := range at {
			r.arm(p)
			// The operator may never hear the outcome.
			operators.Go(func() { r.Try(p.unlock("exec")...) })
			r.awaitSprung(p.target.Name, p.trap)
		}
		r.Ctl("resume-task", taskName)
		r.Ctl(skipped.unlock("skip")...)
		bringBack := r.depose(freeze, at)
		r.AwaitHeld(taskName, untouched.name())
		r.Ctl(untouched.unlock("exec")...)
		r.exact()
		bringBack()
		operators.Wait()

		for _, p := range at {
			// A master that thaws may end the leader's lease, which cuts off the calls under way.
			var again harness.Reply
			r.Await("an answer to the repeated unlock", func() error {
				again = r.Try(p.unlock("exec")...)
				return again.Err()
			})
			require.Contains(r.t, again.Stdout, "already", "an operator who heard nothing tries again")
		}
		r.churn()
		r.exact()
		for _, f := range r.flows {
			action, jobs := "exec", 1
			if f == skipped {
				action, jobs = "skip", 0
			}
			require.Equal(r.t, []string{action}, r.rulings(f), f.target.Name)
			require.Len(r.t, f.target.DDLJobs(), jobs, f.target.Name)
		}
	})
}

// A rename fences off the workers first, and a swap that ran twice would cross the values.
func TestF4_MasterKilledDuringAnExecOfASwap(t *testing.T) {
	r := newRig(t, setup{shardMode: "optimistic"})
	revoke := step{"revoke", func(*harness.Table) packet { return holding("_syncer_marks", "WHERE page = 0; COMMIT") }}
	at := points(func(name string) *flow { return r.merged(name, pair) }, revoke, statement)
	// The target refuses this one's last statement, and the master dies before it has stored that.
	refused := &point{flow: r.merged("refused", pair), fault: testdb.HangReply, step: step{"refusal", func(*harness.Table) packet {
		return following(holding("dm-ddl", "ADD UNIQUE"), holding("_ddl_journal", "; SELECT 1 FROM"))
	}}}
	r.start()
	r.churn()
	crash := func(p *point, clauses string) {
		r.in("%s", p.target.Name)
		p.alter(clauses)
		r.AwaitHeld(taskName, p.name())
		r.arm(p)
		var operator sync.WaitGroup
		operator.Go(func() { r.Try(p.unlock("exec")...) })
		r.awaitSprung(p.target.Name, p.trap)
		r.Masters[0].Kill()
		operator.Wait()
		r.Masters[0].Restart()
		p.shards[1].Supplies = map[string]string{"a": "b", "b": "a"}
		p.churn()
	}
	for _, p := range at {
		crash(p, swapColumns)
		r.exact()
		p.trap.Deliver()
		require.Equal(t, []string{"exec"}, r.rulings(p.flow))
	}

	r.down.Exec("INSERT INTO merged.refused (id, c) VALUES (-1, -1), (-2, -1)")
	crash(refused, swapColumns+", ADD UNIQUE (c)")
	// The swap is done, and the index is not needed until the other shard has it too.
	r.awaitSynced()
	require.Zero(t, r.indexes(refused.flow))
	r.down.Exec("DELETE FROM merged.refused WHERE id < 0")
	r.churn()
	r.exact()
}

func TestF4_FrozenWorkerWakesAfterItsSourceMoved(t *testing.T) {
	r := newRig(t, setup{cluster: harness.Options{Workers: 2}})
	bag, swapped := r.copied("bag", keyless), r.copied("swapped", pair)
	r.start()
	swapped.churn()
	stop := r.load("v", bag.from())

	// It freezes with a DDL and a commit on their way, and with more rows in hand.
	ddl := r.downProxy.Trap(testdb.Hang, ddlOf(swapped.target))
	swapped.alter(unrepeatable)
	r.awaitSprung("the DDL", ddl)
	commit := r.downProxy.Trap(testdb.Hang, rowsOf(bag.target))
	r.awaitSprung("a commit", commit)
	old := r.WorkerOf(sourceID)
	old.Freeze()
	successor := r.WorkerOf(sourceID)
	require.NotSame(t, old, successor)
	stop()
	r.exact()
	r.awaitCheckpoint()

	// With the task paused, whatever changes on the target is the old worker's doing.
	r.Ctl("pause-task", taskName)
	r.churn()
	before := r.contents()
	old.Thaw()
	ddl.Deliver()
	commit.Deliver()
	r.Await(old.Name+" to come back as a spare", func() error {
		if reply := r.Try("list-member", "--worker", "--name", old.Name); !strings.Contains(reply.Stdout, `"free"`) {
			return errors.New(reply.String())
		}
		return nil
	})
	require.Equal(t, before, r.contents())
	require.Same(t, successor, r.WorkerOf(sourceID))

	r.Ctl("resume-task", taskName)
	r.exact()
	require.Equal(t, 1, r.indexes(swapped))
	// The spare is of use again.
	successor.Kill()
	r.churn()
	r.exact()
}

// contents returns the rows of the target's tables and of the task's own.
func (r *rig) contents() (rows []string) {
	tables := []string{"dm_meta.t_syncer_marks", "dm_meta.t_syncer_state", "dm_meta.t_syncer_checkpoint", "dm_meta.t_ddl_journal"}
	for _, f := range r.flows {
		tables = append(tables, f.target.String())
	}
	for _, table := range tables {
		some, err := r.down.Query("SELECT * FROM " + table)
		require.NoError(r.t, err)
		for _, row := range some {
			rows = append(rows, fmt.Sprintf("%s %q", table, row))
		}
	}
	return slices.Sorted(slices.Values(rows))
}

func TestExecOfARenameWhileAnotherSourceWrites(t *testing.T) {
	r := newRig(t, setup{shardMode: "optimistic", twoSources: true})
	renamed, swapped := r.merged("renamed", pair), r.merged("swapped", pair)
	r.start()
	stop := r.load("a", renamed.shards[1], swapped.shards[1])
	for f, change := range map[*flow]struct {
		clauses  string
		supplies map[string]string
	}{
		renamed: {"RENAME COLUMN a TO w", map[string]string{"w": "a"}},
		swapped: {swapColumns, map[string]string{"a": "b", "b": "a"}},
	} {
		f.from().Alter(change.clauses)
		r.AwaitHeld(taskName, f.name())
		// This commit, in the old names, arrives only after the target has the new ones.
		late := r.downProxy.Trap(testdb.Hang, rowsOf(f.target))
		r.awaitSprung("the other source's commit", late)
		harness.Churn(f.from())
		ran := r.downProxy.Trap(testdb.HangReply, readBack.packet(f.target))
		var operator sync.WaitGroup
		var reply harness.Reply
		operator.Go(func() { reply = r.Try(f.unlock("exec")...) })
		r.awaitSprung("the end of the DDL", ran)
		late.Deliver()
		ran.Release()
		operator.Wait()
		require.NoError(t, reply.Err())
		f.shards[1].Supplies = change.supplies
	}
	stop()
	r.churn()
	r.exact()
}
