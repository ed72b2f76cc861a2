package shardddl

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/pingcap/check"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/shardwire"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pb"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// exitSuite is about waits that are not for another shard, and locks that are hard to store.
type exitSuite struct{ etcdSuite }

var _ = check.Suite(&exitSuite{})

const (
	addN    = "ADD COLUMN `n` INT"
	addBoth = addN + ", ADD COLUMN `m` INT"
)

// retried has db1 run a DDL of which the second statement keeps failing.
func (s *exitSuite) retried(c *check.C) (*cluster, *worker) {
	k, w := s.start(c, false, 2)
	k.target.with(func() { k.target.failing = "`m`" })
	w.reach("db1", addBoth)
	w.put("db1", shardwire.Alter)
	k.await("the status to show the retry", func() bool { return k.annotated().Retrying != "" })
	return k, w
}

func (k *cluster) annotated() *pb.SubTaskStatus {
	status := &pb.SubTaskStatus{Name: "t", Status: &pb.SubTaskStatus_Sync{Sync: &pb.SyncStatus{Synced: true}}}
	k.Annotate(k.ctx, "s0", status)
	return status
}

func (s *exitSuite) TestRetriedPlanIsShown(c *check.C) {
	k, w := s.retried(c)
	status := k.annotated()
	c.Assert(status.Retrying, check.Matches, ".*"+errReadOnly.Error())
	c.Assert(status.GetSync().Synced, check.IsFalse)
	held := status.GetSync().HeldShards[0]
	c.Assert(held.WaitingFor, check.Matches, ".*tried again since "+status.RetryingSince+"; the last error: "+errReadOnly.Error())
	c.Assert(held.Commands, check.HasLen, 2)
	c.Assert(strings.Join(held.Commands, "\n"), check.Matches, ".*--action skip.*\n.*--force-remove")

	k.target.with(func() { k.target.failing = "" })
	c.Assert(w.hear("db1"), check.Equals, optimism.ConflictNone)
	c.Assert(k.annotated().Retrying, check.Equals, "")
}

func (s *exitSuite) TestRetriedPlanGivesWayToAnUnlock(c *check.C) {
	k, w := s.retried(c)
	_, err := k.UnlockLock(k.ctx, request(skip, "db2", false))
	c.Assert(err, check.ErrorMatches, "(?s).*db2.* is not held.*")
	dry := request(skip, "db1", false)
	dry.DryRun = true
	c.Assert(must(k.UnlockLock(k.ctx, dry)), check.Matches, "(?s)Dry run.*")
	c.Assert(k.locks()[0].Running, check.HasLen, 2, check.Commentf("neither has ended the plan"))

	c.Assert(k.unlock(skip, "db1", false), check.Matches, "(?s)Done: skipped.*no column `m`.*")
	c.Assert(w.replay("db1"), check.Equals, optimism.ConflictUnlocked)
	k.target.with(func() { k.target.failing = "" })
	k.failOver()
	c.Assert(w.alter("db2", addN), check.Equals, optimism.ConflictNone)
	c.Assert(k.target.statements(), check.DeepEquals, []string{onTarget(addN)})
}

func (s *exitSuite) TestNoRulingWhileTheOutcomeIsUnknown(c *check.C) {
	k, w := s.retried(c)
	k.target.with(func() { k.target.down = true })
	_, err := k.UnlockLock(k.ctx, request(skip, "", true))
	c.Assert(err, check.ErrorMatches, ".*tried again since.*unknown whether that has run.*no route.*")
	c.Assert(k.rulings(), check.HasLen, 0)
	k.target.with(func() { k.target.down, k.target.failing = false, "" })
	c.Assert(w.hear("db1"), check.Equals, optimism.ConflictNone)
}

func (s *exitSuite) TestRetriedExecGivesWayToASkip(c *check.C) {
	k, w := s.start(c, false, 2)
	c.Assert(w.alter("db1", toBin), check.Equals, optimism.ConflictSkipWaitRedirect)
	k.target.with(func() { k.target.failing = "utf8mb4_bin" })
	c.Assert(k.unlock(exec, "db1", false), check.Matches, "(?s)Ruled, but.*"+errReadOnly.Error())
	k.unlock(skip, "db1", false)
	c.Assert(w.replay("db1"), check.Equals, optimism.ConflictUnlocked)
	c.Assert(k.rulings()[0].Outcome, check.Matches, "void: given up.*")
	c.Assert(k.target.statements(), check.HasLen, 0)
}

// refusedSlowly has both shards ask for a DDL whose plan runs until the returned function has the
// target refuse it.
func (s *exitSuite) refusedSlowly(c *check.C) (*cluster, *worker, func()) {
	k, w := s.start(c, false, 2)
	k.target.with(func() { k.target.failing = "TEXT" })
	c.Assert(w.alter("db1", "MODIFY v TEXT"), check.Equals, optimism.ConflictSkipWaitRedirect)
	w.reach("db2", "MODIFY v TEXT")
	w.put("db2", shardwire.Alter)
	k.await("the plan", func() bool { return len(k.locks()[0].Running) > 0 })
	return k, w, func() {
		k.catchUp()
		k.target.with(func() { k.target.failing, k.target.refuse = "", "TEXT" })
	}
}

func (s *exitSuite) TestBinlogSkipCrossesARefusedPlan(c *check.C) {
	k, w, refuse := s.refusedSlowly(c)
	for _, database := range databases(2) {
		w.shards[database].ignored = &w.shards[database].step
		w.put(database, shardwire.Alter)
	}
	refuse()
	for _, database := range databases(2) {
		c.Assert(w.replay(database), check.Equals, optimism.ConflictNone)
	}
	c.Assert(k.locks(), check.HasLen, 0)
}

func (s *exitSuite) TestRevertCrossesARefusedPlan(c *check.C) {
	k, w, refuse := s.refusedSlowly(c)
	w.shards["db1"].ahead = []merge.Step{{Alteration: schema.Unchanged(baseTable)}}
	w.put("db1", shardwire.Alter)
	refuse()
	c.Assert(w.replay("db1"), check.Equals, optimism.ConflictNone)
	held := k.annotated().GetSync().HeldShards
	c.Assert(held, check.HasLen, 1)
	c.Assert(held[0].Reason, check.Matches, ".*the target refused the DDL.*")
	c.Assert(strings.Join(held[0].Commands, " "), check.Not(check.Matches), ".*exec.*")
}

func (s *exitSuite) TestPanicCostsOneLock(c *check.C) {
	k, w := s.start(c, false, 2)
	other := k.idleWorker("s1", false, "db3")
	other.target = schema.Name{Schema: "merged", Table: "other"}
	k.startTask(config.ShardOptimistic, "s1")
	other.start()

	w.reach("db1", addN)
	sound := w.shards["db1"].step
	w.shards["db1"].step.Origin = []int{0, 99, -1}
	w.put("db1", shardwire.Alter)
	c.Assert(w.next("db1").Message, check.Matches, "(?s).*has judged no DDL since.*index out of range.*resume-task t.*")
	c.Assert(w.alter("db2", addN), check.Equals, optimism.ConflictSkipWaitRedirect)
	c.Assert(other.alter("db3", "ADD INDEX i (v)"), check.Equals, optimism.ConflictNone)
	status := k.annotated().GetSync()
	c.Assert(status.Synced, check.IsFalse)
	c.Assert(status.HeldShards, check.HasLen, 2)
	_, err := k.UnlockLock(k.ctx, request(skip, "", true))
	c.Assert(dmerr.Panic.Has(err), check.IsTrue)

	k.failOver()
	c.Assert(other.alter("db3", "DROP INDEX i"), check.Equals, optimism.ConflictNone)
	c.Assert(must(k.Explain(k.ctx, "t")), check.Matches, "(?s).*has judged no DDL since.*")

	w.shards["db1"].step = sound
	w.start()
	c.Assert(w.ask("db1"), check.Equals, optimism.ConflictNone)
	c.Assert(w.ask("db2"), check.Equals, optimism.ConflictNone)
	c.Assert(k.locks(), check.HasLen, 0)
}

// A force-remove over more schemas than a transaction has room for is whole, although the leader is
// deposed after the first.
func (s *exitSuite) TestLargeForceRemoveIsAtomic(c *check.C) {
	const shards = 130
	k, w := s.start(c, false, shards)
	for _, database := range databases(shards) {
		w.shards[database].table = must(statement(onTarget("ADD INDEX i_"+database+" (v)")).Alter(baseTable, schema.Defaults{})).After
	}
	w.start()
	c.Assert(w.alter("db1", toBin), check.Equals, optimism.ConflictSkipWaitRedirect)
	c.Assert(w.alter("db2", addN), check.Equals, optimism.ConflictNone)
	k.catchUp()
	k.meter.deposeIn.Store(1)
	_, err := k.UnlockLock(k.ctx, request(skip, "", true))
	c.Assert(dmerr.Fenced.Has(err), check.IsTrue, check.Commentf("%v", err))
	k.failOver()
	c.Assert(k.rulings(), check.HasLen, 1)
	c.Assert(k.locks(), check.HasLen, 0)
	c.Assert(k.scan(redoPrefix), check.HasLen, 0)
}

func (s *exitSuite) TestLockLargerThanARequest(c *check.C) {
	k, w := s.start(c, false, 2)
	random := rand.New(rand.NewPCG(1, 2))
	for column := range 3 {
		// Each DDL fits a request. The head holds the table twice while a plan runs, and does not.
		var comment strings.Builder
		for comment.Len() < 200<<10 {
			fmt.Fprintf(&comment, "%x", random.Uint64())
		}
		for _, database := range databases(2) {
			w.reach(database, fmt.Sprintf("ADD c%d INT COMMENT '%s'", column, &comment))
			c.Assert(w.ask(database), check.Equals, optimism.ConflictNone)
		}
		k.failOver()
	}
	c.Assert(k.scan(partPrefix), check.Not(check.HasLen), 0)
	c.Assert(k.target.statements(), check.HasLen, 3)
	k.stopTask("s0")
	c.Assert(k.RemoveMeta(context.Background(), "t"), check.IsNil)
	c.Assert(k.scan(partPrefix), check.HasLen, 0)
}

func (s *exitSuite) TestPessimisticUnlockTakesItsFlags(c *check.C) {
	s.k = newCluster(c, s.cli)
	k := s.k
	k.elect()
	k.startTask(config.ShardPessimistic, "s0")
	w := k.worker("s0", false, databases(2)...)
	for i, step := range []struct {
		req  *pb.UnlockDDLLockRequest
		runs bool
	}{
		{&pb.UnlockDDLLockRequest{Op: skip}, true},
		{&pb.UnlockDDLLockRequest{}, true},
		{&pb.UnlockDDLLockRequest{Op: skip, ForceRemove: true}, true},
		{&pb.UnlockDDLLockRequest{Op: skip, ActionGiven: true}, false},
		{&pb.UnlockDDLLockRequest{Op: skip, Database: "db1"}, false},
		{&pb.UnlockDDLLockRequest{Op: exec, ActionGiven: true, ReplaceOwner: "s0"}, true},
	} {
		before := len(k.target.statements())
		c.Assert(w.alter("db1", fmt.Sprintf("ADD c%d INT", i)), check.Equals, optimism.ConflictSkipWaitRedirect)
		step.req.ID = lockID
		must(k.UnlockLock(k.ctx, step.req))
		c.Assert(w.replay("db1"), check.Equals, optimism.ConflictUnlocked)
		c.Assert(len(k.target.statements()) > before, check.Equals, step.runs, check.Commentf("%v", step.req))
	}
}

func (s *exitSuite) TestReplacementCrossesAGrant(c *check.C) {
	const swap = "RENAME COLUMN v TO w, RENAME COLUMN w TO v"
	k, w := s.start(c, false, 1)
	c.Assert(w.alter("db1", "ADD w VARCHAR(40)"), check.Equals, optimism.ConflictNone)
	w.reach("db1", swap)
	w.put("db1", shardwire.Alter)
	c.Assert(w.next("db1").Stage, check.Equals, optimism.ConflictNone)
	swapped := k.target.statements()
	c.Assert(w.alter("db1", swap), check.Equals, optimism.ConflictNone)
	c.Assert(k.target.statements(), check.DeepEquals, swapped)
}
