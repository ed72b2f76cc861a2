package shardddl

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/pingcap/check"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/shardwire"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/pb"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
	"github.com/shardmerge/dm/internal/testetcd"
)

const (
	skip = pb.UnlockDDLLockOp_SkipLock
	exec = pb.UnlockDDLLockOp_ExecLock
)

func TestSuites(t *testing.T) { check.TestingT(t) }

// etcdSuite gives each test an empty etcd.
type etcdSuite struct {
	cli  *clientv3.Client
	stop func()
	k    *cluster
}

func (s *etcdSuite) SetUpSuite(c *check.C) {
	var err error
	s.cli, s.stop, err = testetcd.Run(c.MkDir())
	c.Assert(err, check.IsNil)
}

func (s *etcdSuite) TearDownSuite(*check.C) { s.stop() }
func (s *etcdSuite) TearDownTest(*check.C)  { s.k.close() }

func (s *etcdSuite) start(c *check.C, stock bool, shards int) (*cluster, *worker) {
	s.k = newCluster(c, s.cli)
	s.k.elect()
	s.k.startTask(config.ShardOptimistic, "s0")
	return s.k, s.k.worker("s0", stock, databases(shards)...)
}

type optimistSuite struct{ etcdSuite }

var _ = check.Suite(&optimistSuite{})

// stuck holds db1 in ConflictSkipWaitRedirect and db2 in ConflictDetected.
func (s *optimistSuite) stuck(c *check.C) (*cluster, *worker) {
	k, w := s.start(c, false, 2)
	c.Assert(w.alter("db1", toBin), check.Equals, optimism.ConflictSkipWaitRedirect)
	c.Assert(w.alter("db2", toGeneral), check.Equals, optimism.ConflictDetected)
	return k, w
}

// assertRecovered checks that no lock is left, and that the next DDL flows on both shards.
func assertRecovered(c *check.C, k *cluster, w *worker, ran ...string) {
	c.Assert(k.locks(), check.HasLen, 0)
	c.Assert(w.alter("db1", "ADD COLUMN `n` INT"), check.Equals, optimism.ConflictNone)
	c.Assert(w.alter("db2", "ADD COLUMN `n` INT"), check.Equals, optimism.ConflictNone)
	for i := range ran {
		ran[i] = onTarget(ran[i])
	}
	c.Assert(k.target.statements(), check.DeepEquals, append(ran, onTarget("ADD COLUMN `n` INT")))
	c.Assert(k.locks(), check.HasLen, 0)
}

func (s *optimistSuite) ruleInTurn(c *check.C, op pb.UnlockDDLLockOp, first, second string, ran ...string) {
	k, w := s.stuck(c)
	c.Assert(k.unlock(op, first, false), check.Matches, "(?s)Done: .*"+w.shards[first].clause+".*")
	c.Assert(w.replay(first), check.Equals, optimism.ConflictUnlocked)
	held := k.locks()[0].Held
	c.Assert(held, check.HasLen, 1)
	c.Assert(held[0].Database, check.Equals, second)
	k.unlock(skip, "", false)
	c.Assert(w.replay(second), check.Equals, optimism.ConflictUnlocked)
	assertRecovered(c, k, w, ran...)
}

func (s *optimistSuite) TestSkipWaitingShard(c *check.C)  { s.ruleInTurn(c, skip, "db1", "db2") }
func (s *optimistSuite) TestSkipDetectedShard(c *check.C) { s.ruleInTurn(c, skip, "db2", "db1") }
func (s *optimistSuite) TestExecWaitingShard(c *check.C)  { s.ruleInTurn(c, exec, "db1", "db2", toBin) }

func (s *optimistSuite) TestExecDetectedShard(c *check.C) {
	s.ruleInTurn(c, exec, "db2", "db1", toGeneral)
}

func (s *optimistSuite) forceRemove(c *check.C, op pb.UnlockDDLLockOp, winner string, ran ...string) {
	k, w := s.stuck(c)
	k.unlock(op, winner, true)
	c.Assert(k.locks(), check.HasLen, 0)
	c.Assert(w.replay("db1"), check.Equals, optimism.ConflictUnlocked)
	c.Assert(w.replay("db2"), check.Equals, optimism.ConflictUnlocked)
	assertRecovered(c, k, w, ran...)
	k.await("the messages to be cleared away", func() bool {
		return len(k.scan(shardwire.InfoPrefix))+len(k.scan(shardwire.OperationPrefix)) == 0
	})
}

func (s *optimistSuite) TestForceRemove(c *check.C)            { s.forceRemove(c, skip, "") }
func (s *optimistSuite) TestForceRemoveExecWaiting(c *check.C) { s.forceRemove(c, exec, "db1", toBin) }

func (s *optimistSuite) TestForceRemoveExecDetected(c *check.C) {
	s.forceRemove(c, exec, "db2", toGeneral)
}

func (s *optimistSuite) TestRefusalsAndDryRunsWriteNothing(c *check.C) {
	k, _ := s.stuck(c)
	revision := k.commit()
	for req, kind := range map[*pb.UnlockDDLLockRequest]dmerr.Kind{
		{ID: "t-merged.tb", Op: skip}: dmerr.LockNotFound,
		{ID: lockID}:                  dmerr.BadRequest,
		{ID: lockID, Op: skip, Sources: []string{"s0", "s1"}}: dmerr.BadRequest,
		{ID: lockID, Op: skip, ReplaceOwner: "s0"}:            dmerr.BadRequest,
		{ID: lockID, Op: skip, At: "bin.000009:4"}:            dmerr.UnlockRefused,
		request(skip, "", false):                              dmerr.UnlockRefused,
		request(skip, "db9", false):                           dmerr.UnlockRefused,
		request(exec, "", true):                               dmerr.UnlockRefused,
	} {
		_, err := k.UnlockLock(k.ctx, req)
		c.Assert(kind.Has(err), check.IsTrue, check.Commentf("%v: %v", req, err))
		c.Assert(dmerr.From(err).Remedy, check.Not(check.Equals), "")
	}
	req := request(exec, "db1", false)
	req.DryRun = true
	c.Assert(must(k.UnlockLock(k.ctx, req)), check.Matches, "(?s)Dry run.*Would run on the target: "+onTarget(toBin)+".*")
	c.Assert(k.commit(), check.Equals, revision)
	c.Assert(k.target.statements(), check.HasLen, 0)
}

func (s *optimistSuite) TestRepeatedUnlock(c *check.C) {
	k, w := s.stuck(c)
	k.unlock(exec, "db1", false)
	c.Assert(k.unlock(exec, "db1", false), check.Matches, "This was already done.*")
	c.Assert(w.replay("db1"), check.Equals, optimism.ConflictUnlocked)
	k.failOver()
	c.Assert(k.unlock(exec, "db1", false), check.Matches, "This was already done.*")
	k.unlock(skip, "", true)
	c.Assert(k.unlock(skip, "", true), check.Matches, "This was already done.*")
	c.Assert(k.rulings(), check.HasLen, 2)
	c.Assert(w.replay("db2"), check.Equals, optimism.ConflictUnlocked)
	assertRecovered(c, k, w, toBin)
}

func (s *optimistSuite) TestNewLeaderShowsTheSameLocks(c *check.C) {
	k, _ := s.stuck(c)
	before := must(k.ShowLocks(k.ctx, "t", []string{"s0"}))
	k.failOver()
	c.Assert(before, check.HasLen, 1)
	c.Assert(k.locks()[0].String(), check.Equals, before[0].String())
}

func (s *optimistSuite) TestNewLeaderBetweenRulingAndReplay(c *check.C) {
	k, w := s.stuck(c)
	k.unlock(exec, "db2", true)
	k.failOver()
	c.Assert(w.replay("db1"), check.Equals, optimism.ConflictUnlocked)
	k.failOver()
	c.Assert(w.replay("db2"), check.Equals, optimism.ConflictUnlocked)
	assertRecovered(c, k, w, toGeneral)
}

func (s *optimistSuite) TestNewLeaderWhileTheExecRuns(c *check.C) {
	k, w := s.stuck(c)
	old, abdicate := k.Optimist, k.abdicate
	k.target.with(func() { k.target.afterRun = func(ctx context.Context) error { abdicate(); return ctx.Err() } })
	reply, err := old.UnlockLock(k.ctx, request(exec, "db1", true))
	c.Assert(err, check.IsNil)
	c.Assert(reply, check.Matches, "(?s)Ruled, but the target has not finished .*")
	k.target.with(func() { k.target.afterRun = nil })
	k.failOver()
	c.Assert(w.replay("db1"), check.Equals, optimism.ConflictUnlocked)
	c.Assert(w.replay("db2"), check.Equals, optimism.ConflictUnlocked)
	c.Assert(k.rulings()[0].Outcome, check.Equals, "ran on the target")
	assertRecovered(c, k, w, toBin)
}

func (s *optimistSuite) TestAnswerDuringAPlanDoesNotCountIt(c *check.C) {
	k, w := s.start(c, false, 2)
	c.Assert(w.alter("db1", "COMMENT 'first'"), check.Equals, optimism.ConflictNone)
	running, finish := make(chan struct{}), make(chan struct{})
	k.target.with(func() { k.target.afterRun = func(context.Context) error { close(running); <-finish; return nil } })
	w.reach("db2", "ADD COLUMN c INT DEFAULT 7")
	w.put("db2", shardwire.Alter)
	<-running
	w.put("db1", shardwire.Alter)
	c.Assert(w.next("db1").Answer.Plans, check.Equals, 0)
	close(finish)
	c.Assert(w.next("db2").Answer.Plans, check.Equals, 1)
}

func (s *optimistSuite) TestNewLeaderFinishesALargeRelease(c *check.C) {
	const held = 400
	k, w := s.start(c, false, held+1)
	for _, database := range databases(held) {
		c.Assert(w.alter(database, toBin), check.Equals, optimism.ConflictSkipWaitRedirect)
	}
	k.meter.deposeIn.Store(2)
	_, err := k.UnlockLock(k.ctx, request(skip, "", true))
	c.Assert(dmerr.Fenced.Has(err), check.IsTrue, check.Commentf("%v", err))
	redirected := 0
	for _, kv := range k.scan(shardwire.OperationPrefix) {
		if must(store.Decode[shardwire.Operation](kv)).Stage == optimism.ConflictResolved {
			redirected++
		}
	}
	c.Assert(0 < redirected && redirected < held, check.IsTrue, check.Commentf("%d redirected", redirected))

	k.failOver()
	for _, database := range databases(held) {
		c.Assert(w.replay(database), check.Equals, optimism.ConflictUnlocked)
	}
	c.Assert(k.locks(), check.HasLen, 0)
	c.Assert(k.rulings(), check.HasLen, 1)
	c.Assert(k.rulings()[0].ShardCount, check.Equals, int32(held))
}

func (s *optimistSuite) TestRulingOutlivesWorkerAndTask(c *check.C) {
	k, w := s.stuck(c)
	k.unlock(skip, "", true)
	w.start()
	checkpoint := *w.shards["db1"]
	c.Assert(w.ask("db1"), check.Equals, optimism.ConflictUnlocked)

	// The worker had not yet stored that db1 is past the DDL.
	*w.shards["db1"] = checkpoint
	k.stopTask("s0")
	k.catchUp()
	k.failOver()
	k.startTask(config.ShardOptimistic, "s0")
	w.start()
	c.Assert(w.ask("db1"), check.Equals, optimism.ConflictUnlocked)
	c.Assert(w.ask("db2"), check.Equals, optimism.ConflictUnlocked)
	assertRecovered(c, k, w)
}

func (s *optimistSuite) TestRemoveMetaForgetsRulings(c *check.C) {
	k, w := s.stuck(c)
	k.unlock(skip, "", true)
	k.stopTask("s0")
	k.catchUp()
	c.Assert(k.RemoveMeta(k.ctx, "t"), check.IsNil)
	c.Assert(k.scan(store.OwnPrefix), check.HasLen, 0)
	k.startTask(config.ShardOptimistic, "s0")
	w.start()
	c.Assert(w.ask("db1"), check.Equals, optimism.ConflictSkipWaitRedirect)
}

func (s *optimistSuite) TestVoidExec(c *check.C) {
	k, w := s.stuck(c)
	k.target.with(func() { k.target.refuse = "utf8mb4_bin" })
	_, err := k.UnlockLock(k.ctx, request(exec, "db1", true))
	c.Assert(dmerr.DDLRefused.Has(err), check.IsTrue, check.Commentf("%v", err))
	k.failOver()
	held := k.locks()[0].Held
	c.Assert(held, check.HasLen, 2)
	c.Assert(held[0].Reason, check.Matches, ".*unsupported by this target.*")
	c.Assert(k.rulings()[0].Outcome, check.Matches, "void: .*")

	k.target.with(func() { k.target.refuse = "" })
	c.Assert(k.unlock(exec, "db1", true), check.Matches, "(?s)Done: .*")
	c.Assert(w.replay("db1"), check.Equals, optimism.ConflictUnlocked)
	c.Assert(w.replay("db2"), check.Equals, optimism.ConflictUnlocked)
	assertRecovered(c, k, w, toBin)
}

func (s *optimistSuite) TestExecutedRenameMapsTheOtherShard(c *check.C) {
	k, w := s.start(c, false, 2)
	w.alter("db1", renameV)
	k.unlock(exec, "", false)
	k.target.with(func() { c.Assert(k.target.revoked, check.Equals, 1) })
	w.start()
	c.Assert(w.next("db2").Answer.Columns, check.DeepEquals, map[string]string{"v": "w"})
	c.Assert(must(k.ColumnMaps(k.ctx, "t"))["s0"], check.HasLen, 1)
}

func (s *optimistSuite) TestSourceThatStartsDuringARenameWaitsForItsMap(c *check.C) {
	k, w := s.start(c, false, 1)
	running := make(chan struct{})
	blocked, finish := context.WithCancel(k.ctx)
	defer finish()
	k.target.with(func() {
		k.target.afterRun = func(context.Context) error { close(running); <-blocked.Done(); return nil }
	})
	w.reach("db1", renameV)
	w.put("db1", shardwire.Alter)
	<-running

	k.startTask(config.ShardOptimistic, "s1")
	late := k.idleWorker("s1", false, "db2")
	late.sendRoster()
	k.await("the new shard", func() bool { return len(k.scan(memberPrefix)) == 2 })
	k.catchUp()
	c.Assert(k.get(shardwire.ReceiptKey("t", "s1")), check.IsNil)
	finish()
	late.awaitReceipt()
	c.Assert(late.next("db2").Answer.Columns, check.DeepEquals, map[string]string{"v": "w"})
}

func (s *optimistSuite) TestLateInfoOfADroppedShard(c *check.C) {
	k, w := s.start(c, false, 2)
	w.alter("db1", renameV)
	w.reach("db2", toGeneral)
	w.put("db2", shardwire.Leave)
	c.Assert(w.replay("db1"), check.Equals, optimism.ConflictNone)
	w.put("db2", shardwire.Alter)
	k.catchUp()
	c.Assert(k.get(w.infoKey("db2")), check.IsNil)
	c.Assert(k.get(w.operationKey("db2")), check.IsNil)
	c.Assert(k.scan(memberPrefix), check.HasLen, 1)
	c.Assert(k.locks(), check.HasLen, 0)
	c.Assert(k.target.statements(), check.DeepEquals, []string{onTarget(renameV)})
}

func (s *optimistSuite) TestLateInfoOfAStoppedTask(c *check.C) {
	k, w := s.stuck(c)
	k.stopTask("s0")
	w.put("db1", shardwire.Alter)
	k.catchUp()
	c.Assert(k.scan(store.OptimismPrefix), check.HasLen, 0)
	c.Assert(k.locks(), check.HasLen, 0)
}

func (s *optimistSuite) TestLateInfoOfAnOldRun(c *check.C) {
	k, w := s.start(c, false, 2)
	w.reach("db1", "ADD COLUMN `n` INT")
	late := w.info("db1", shardwire.Alter)
	w.start()
	k.commit(store.PutJSON(w.infoKey("db1"), late))
	k.catchUp()
	c.Assert(k.get(w.infoKey("db1")), check.IsNil)
	c.Assert(k.get(w.operationKey("db1")), check.IsNil)
	c.Assert(k.locks(), check.HasLen, 0)
	c.Assert(k.target.statements(), check.HasLen, 0)
}

func (s *optimistSuite) TestDeposedLeaderWritesNothing(c *check.C) {
	k, _ := s.stuck(c)
	revision := k.commit(clientv3.OpPut(leaderKey, "another"))
	_, err := k.UnlockLock(k.ctx, request(exec, "db1", true))
	c.Assert(dmerr.Fenced.Has(err), check.IsTrue, check.Commentf("%v", err))
	c.Assert(dmerr.Fenced.Has(<-k.ended), check.IsTrue)
	_, err = k.UnlockLock(k.ctx, request(skip, "", true))
	c.Assert(dmerr.CoordinatorDown.Has(err), check.IsTrue, check.Commentf("%v", err))
	c.Assert(k.commit(), check.Equals, revision)
	c.Assert(k.target.statements(), check.HasLen, 0)
	k.elect()
	c.Assert(k.locks()[0].Held, check.HasLen, 2)
}

func (s *optimistSuite) TestTargetWaitsForEverySource(c *check.C) {
	s.k = newCluster(c, s.cli)
	k := s.k
	k.elect()
	k.startTask(config.ShardOptimistic, "s0", "s1")
	w0 := k.worker("s0", false, "db1")
	c.Assert(w0.alter("db1", renameV), check.Equals, optimism.ConflictSkipWaitRedirect)
	w1 := k.worker("s1", false, "db2")

	// Stopping the task does not look like the awaited shard's leaving.
	k.stopTask("s1", "s0")
	k.catchUp()
	k.startTask(config.ShardOptimistic, "s0", "s1")
	w0.start()
	w1.start()
	c.Assert(w0.ask("db1"), check.Equals, optimism.ConflictSkipWaitRedirect)
	c.Assert(k.target.statements(), check.HasLen, 0)
	w1.alter("db2", renameV)
	c.Assert(w1.replay("db2"), check.Equals, optimism.ConflictNone)
	c.Assert(w0.replay("db1"), check.Equals, optimism.ConflictNone)
}

func (s *optimistSuite) TestPessimisticUnlockRunsTheOwnersDDL(c *check.C) {
	s.k = newCluster(c, s.cli)
	k := s.k
	k.elect()
	k.startTask(config.ShardPessimistic, "s0")
	w := k.worker("s0", false, "db1", "db2")
	c.Assert(w.alter("db1", "ADD COLUMN `n` INT"), check.Equals, optimism.ConflictSkipWaitRedirect)
	c.Assert(k.locks()[0].Mode+" "+k.locks()[0].Owner, check.Equals, "pessimistic s0")
	k.unlock(skip, "", false)
	c.Assert(w.replay("db1"), check.Equals, optimism.ConflictUnlocked)
	c.Assert(k.locks(), check.HasLen, 0)
	c.Assert(w.alter("db2", "ADD COLUMN `n` INT"), check.Equals, optimism.ConflictNone)
	c.Assert(k.target.statements(), check.DeepEquals, []string{onTarget("ADD COLUMN `n` INT")})
}

func (s *optimistSuite) TestMessagesHaveStocksKeysAndFields(c *check.C) {
	k, _ := s.stuck(c)
	fields := func(key string) (map[string]any, string) {
		kv := k.get("/dm-master/shardddl-optimism/" + key)
		c.Assert(kv, check.NotNil, check.Commentf(key))
		value := must(store.Decode[map[string]any](kv))
		return value, strings.Join(slices.Sorted(maps.Keys(value)), " ")
	}
	_, names := fields("info/74/7330/646231/7462")
	c.Assert(names, check.Equals,
		"ddls down-schema down-table ignore-conflict shardmerge source table-info-after table-info-before task up-schema up-table")
	op, names := fields("operation/74/7330/646231/7462")
	c.Assert(names, check.Equals, "cols conflict-message conflict-stage ddls done id shardmerge source task up-schema up-table")
	c.Assert(op["id"], check.Equals, lockID)
	c.Assert(op["ddls"], check.DeepEquals, []any{})
	c.Assert(op["conflict-stage"], check.Equals, "skip and wait for redirect")
	c.Assert(op["conflict-message"], check.Matches, `\[code=11127:class=functional:scope=internal:level=high\], Message: .*`)
	op, _ = fields("operation/74/7330/646232/7462")
	c.Assert(op["conflict-stage"], check.Equals, "detected")
	c.Assert(op["conflict-message"], check.Matches, `\[code=11111:class=functional:scope=internal:level=medium\], Message: .*`)
}
