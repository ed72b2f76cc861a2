package shardddl

import (
	"github.com/pingcap/check"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/shardwire"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pb"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// stockSuite serves a worker that speaks only stock DM's protocol.
type stockSuite struct{ etcdSuite }

var _ = check.Suite(&stockSuite{})

// parked leaves two contradicting shards parked. The second is not told "detected", which would stop
// the whole source.
func (s *stockSuite) parked(c *check.C) (*cluster, *worker) {
	k, w := s.start(c, true, 2)
	c.Assert(w.alter("db1", toBin), check.Equals, optimism.ConflictSkipWaitRedirect)
	c.Assert(w.alter("db2", toGeneral), check.Equals, optimism.ConflictSkipWaitRedirect)
	c.Assert(k.locks()[0].Owner, check.Equals, "s0-`db2`.`tb`")
	return k, w
}

// awaitWake checks that the subtask is paused and resumed after a revision, and restarts the worker.
func (w *worker) awaitWake(c *check.C, after int64) {
	var stages []pb.Stage
	w.k.await("the wake-up", func() bool {
		return w.k.get(store.StageKey(w.source, "t")).ModRevision > after && w.k.stage(w.source) == pb.Stage_Running
	})
	for reply := range w.k.cli.Watch(w.k.ctx, store.StageKey(w.source, "t"), clientv3.WithRev(after+1)) {
		for _, event := range reply.Events {
			stages = append(stages, must(store.Decode[store.Stage](event.Kv)).Expect)
		}
		if stages[len(stages)-1] == pb.Stage_Running {
			break
		}
	}
	c.Assert(stages[0], check.Equals, pb.Stage_Paused)
	w.start()
}

func (k *cluster) awaitWakeRecord(present bool) {
	k.await("the record of the wake-up", func() bool { return (k.get(wakeKey("t", "s0")) != nil) == present })
}

func (s *stockSuite) TestEachInfoGetsAFreshOperation(c *check.C) {
	k, w := s.parked(c)
	for range 2 {
		c.Assert(w.ask("db2"), check.Equals, optimism.ConflictSkipWaitRedirect)
		c.Assert(string(k.get(w.operationKey("db2")).Value), check.Not(check.Matches), `.*"shardmerge".*`)
		k.failOver()
	}
}

func (s *stockSuite) TestInfoPutWhileNoMasterLeads(c *check.C) {
	k, w := s.parked(c)
	k.stopMaster()
	w.put("db1", shardwire.Alter)
	k.elect()
	c.Assert(w.next("db1").Stage, check.Equals, optimism.ConflictSkipWaitRedirect)
}

func (s *stockSuite) TestForceRemoveWakesByPauseAndResume(c *check.C) {
	k, w := s.parked(c)
	before := k.commit()
	k.unlock(skip, "", true)
	w.awaitWake(c, before)
	for _, database := range databases(2) {
		// The wake-up comes instead of "resolved", which it could take for the answer.
		c.Assert(must(store.Decode[shardwire.Operation](k.get(w.operationKey(database)))).Stage, check.Equals, optimism.ConflictSkipWaitRedirect)
		c.Assert(w.ask(database), check.Equals, optimism.ConflictUnlocked)
	}
	assertRecovered(c, k, w)
	k.catchUp()
	c.Assert(k.scan(shardwire.InfoPrefix), check.HasLen, 0)
	c.Assert(k.scan(shardwire.OperationPrefix), check.HasLen, 0)
}

func (s *stockSuite) TestWakeOutlivesItsLeaderAndTakesFurtherUnlocks(c *check.C) {
	k, w := s.parked(c)
	before := k.commit()
	k.slowToPause.Store(true)
	k.unlock(exec, "db1", false)
	k.awaitWakeRecord(true)
	c.Assert(k.stage("s0"), check.Equals, pb.Stage_Paused)
	k.failOver()
	k.unlock(skip, "db2", false)
	k.slowToPause.Store(false)
	w.awaitWake(c, before)
	k.awaitWakeRecord(false)
	c.Assert(w.ask("db1"), check.Equals, optimism.ConflictUnlocked)
	c.Assert(w.ask("db2"), check.Equals, optimism.ConflictUnlocked)
	assertRecovered(c, k, w, toBin)
}

func (s *stockSuite) TestNewLeaderBeginsTheWake(c *check.C) {
	k, w := s.parked(c)
	before := k.commit()
	k.meter.deposeIn.Store(1)
	k.unlock(skip, "", true)
	k.failOver()
	w.awaitWake(c, before)
	c.Assert(w.ask("db1"), check.Equals, optimism.ConflictUnlocked)
}

func (s *stockSuite) TestOperatorsPauseIsRespected(c *check.C) {
	k, w := s.parked(c)
	paused := k.setStage("s0", pb.Stage_Paused)
	k.unlock(skip, "", true)
	k.await("the master to give up waking", func() (idle bool) {
		c.Assert(k.do(k.ctx, func(state *coordinator) error { idle = !state.source("t", "s0").waking; return nil }), check.IsNil)
		return idle
	})
	c.Assert(k.get(store.StageKey("s0", "t")).ModRevision, check.Equals, paused)
	k.setStage("s0", pb.Stage_Running)
	w.start()
	c.Assert(w.ask("db1"), check.Equals, optimism.ConflictUnlocked)
}

func (s *stockSuite) TestOperatorsPauseDuringTheWakeIsRespected(c *check.C) {
	k, _ := s.parked(c)
	k.slowToPause.Store(true)
	k.unlock(skip, "", true)
	k.awaitWakeRecord(true)
	paused := k.setStage("s0", pb.Stage_Paused)
	k.slowToPause.Store(false)
	k.awaitWakeRecord(false)
	c.Assert(k.get(store.StageKey("s0", "t")).ModRevision, check.Equals, paused)
}

func (s *stockSuite) TestWakeRecordThatAnOperatorsPauseOvertookIsCleared(c *check.C) {
	k, _ := s.parked(c)
	k.commit(store.PutJSON(wakeKey("t", "s0"), struct{}{}))
	paused := k.setStage("s0", pb.Stage_Paused)
	k.unlock(skip, "", true)
	k.awaitWakeRecord(false)
	c.Assert(k.get(store.StageKey("s0", "t")).ModRevision, check.Equals, paused)
}

func (s *stockSuite) TestColumnMapsAreRefused(c *check.C) {
	k, w := s.start(c, true, 2)
	w.alter("db1", renameV)
	before := k.commit()
	for _, req := range []*pb.UnlockDDLLockRequest{request(skip, "db1", false), request(exec, "db1", false), request(skip, "", true)} {
		_, err := k.UnlockLock(k.ctx, req)
		c.Assert(dmerr.UnlockRefused.Has(err), check.IsTrue)
		c.Assert(err, check.ErrorMatches, ".*cannot map columns.*")
	}
	w.alter("db2", renameV)
	w.awaitWake(c, before)
	c.Assert(w.ask("db2"), check.Equals, optimism.ConflictNone)
	c.Assert(w.ask("db1"), check.Equals, optimism.ConflictNone)
	c.Assert(k.target.statements(), check.DeepEquals, []string{onTarget(renameV)})
}

func (s *stockSuite) TestDroppedShardReleasesAndStaysGone(c *check.C) {
	k, w := s.start(c, true, 2)
	w.alter("db1", renameV)
	w.reach("db2", toBin)
	late, before := w.info("db2", shardwire.Alter), k.commit()
	delete(w.shards, "db2")
	w.start()
	w.awaitWake(c, before)
	k.commit(store.PutJSON(w.infoKey("db2"), late))
	c.Assert(w.ask("db1"), check.Equals, optimism.ConflictNone)
	c.Assert(k.get(w.infoKey("db2")), check.IsNil)
	c.Assert(k.locks(), check.HasLen, 0)
}

func (s *stockSuite) TestUnreadableDDLIsAnError(c *check.C) {
	_, w := s.start(c, true, 2)
	w.reach("db1", toBin)
	w.shards["db1"].clause = "DROP COLUMN `missing`"
	c.Assert(w.ask("db1"), check.Equals, shardwire.StageError)
}

// inherit starts our master on the keys that a stock master left. Each of held is a shard, its DDL and
// the stage that it was told.
func (s *stockSuite) inherit(c *check.C, held ...[3]string) (*cluster, *worker, int64) {
	s.k = newCluster(c, s.cli)
	k := s.k
	k.startTask(config.ShardOptimistic, "s0")
	w := k.worker("s0", true, "db1", "db2")
	k.target.checkpoints = map[schema.Name]*schema.Table{shardName("db1"): baseTable}
	for _, shard := range held {
		w.reach(shard[0], shard[1])
		w.put(shard[0], shardwire.Alter)
		k.commit(store.PutJSON(w.operationKey(shard[0]), map[string]any{
			"id": lockID, "task": "t", "source": "s0", "up-schema": shard[0], "up-table": "tb", "ddls": []string{},
			"conflict-stage": shard[2], "conflict-message": "a conflict", "done": false, "cols": []string{},
		}))
		w.next(shard[0])
	}
	before := k.commit()
	k.elect()
	return k, w, before
}

func (s *stockSuite) TestRescue(c *check.C) {
	k, w, before := s.inherit(c, [3]string{"db1", toBin, "skip and wait for redirect"}, [3]string{"db2", toGeneral, "detected"})
	// This alone lets the source's other tables flow again.
	c.Assert(w.next("db2").Stage, check.Equals, optimism.ConflictSkipWaitRedirect)
	c.Assert(k.locks()[0].Held, check.HasLen, 2)
	k.unlock(skip, "", true)
	w.awaitWake(c, before)
	c.Assert(w.ask("db1"), check.Equals, optimism.ConflictUnlocked)
	c.Assert(w.ask("db2"), check.Equals, optimism.ConflictUnlocked)
	assertRecovered(c, k, w)
}

func (s *stockSuite) TestRescueOfADDLThatNeedsNoRuling(c *check.C) {
	k, w, before := s.inherit(c, [3]string{"db1", "MODIFY COLUMN `v` VARCHAR(5)", "skip and wait for redirect"})
	w.awaitWake(c, before)
	c.Assert(w.ask("db1"), check.Equals, optimism.ConflictNone)
	c.Assert(k.target.statements(), check.HasLen, 0)
}
