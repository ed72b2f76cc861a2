package optimism_test

import (
	"fmt"
	"testing"

	"github.com/pingcap/check"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

func TestSuites(t *testing.T) { check.TestingT(t) }

// lockSuite starts with db1 in ConflictSkipWaitRedirect and db2 in ConflictDetected, each with a row
// behind its DDL.
type lockSuite struct {
	w        *world
	db1, db2 optimism.Shard
}

var _ = check.Suite(&lockSuite{})

func (s *lockSuite) SetUpTest(c *check.C) {
	s.w = newWorld(c, setup{table: baseTable, shards: []string{"db1", "db2"}})
	s.db1, s.db2 = s.w.sources[0].shard("db1"), s.w.sources[0].shard("db2")
	s.upstream(c, "ALTER TABLE db1.tb COLLATE utf8mb4_bin", "db1 id=1 v=a", "ALTER TABLE db2.tb COLLATE utf8mb4_general_ci", "db2 id=2 v=b")
	s.assertStages(c, optimism.ConflictSkipWaitRedirect, optimism.ConflictDetected)
	c.Assert(s.w.target.rows, check.HasLen, 0)
}

func (s *lockSuite) upstream(c *check.C, lines ...string) {
	s.w.t = c
	for _, line := range lines {
		c.Assert(s.w.upstreamLine(s.w.sources[0], line), check.IsNil)
	}
	s.w.drain()
}

func (s *lockSuite) unlock(c *check.C, req optimism.Request) optimism.Outcome {
	s.w.t = c
	outcome, err := s.w.unlock(req)
	c.Assert(err, check.IsNil)
	return outcome
}

func (s *lockSuite) assertStages(c *check.C, db1, db2 optimism.ConflictStage) {
	c.Assert(s.w.lock.Stage(s.db1), check.Equals, db1)
	c.Assert(s.w.lock.Stage(s.db2), check.Equals, db2)
}

// assertRecovered replays both shards, and checks that their rows arrive and the next DDL flows.
func (s *lockSuite) assertRecovered(c *check.C, collation string) {
	s.w.drain()
	s.assertStages(c, optimism.ConflictUnlocked, optimism.ConflictUnlocked)
	c.Assert(s.w.target.ids(), check.DeepEquals, []int{1, 2})
	c.Assert(s.w.target.def.Collation, check.Equals, collation)
	s.upstream(c, "ALTER TABLE db1.tb ADD s VARCHAR(10)", "ALTER TABLE db2.tb ADD s VARCHAR(10)")
	s.assertStages(c, optimism.ConflictNone, optimism.ConflictNone)
	c.Assert(s.w.lock.Listed(), check.IsFalse)
}

func (s *lockSuite) TestSkipWaitingShard(c *check.C) {
	s.unlock(c, optimism.Request{Action: optimism.Skip, Shard: s.db1})
	s.assertStages(c, optimism.ConflictResolved, optimism.ConflictDetected)
	c.Assert(s.w.lock.HeldShards(), check.DeepEquals, []optimism.Shard{s.db2})
	s.unlock(c, optimism.Request{Action: optimism.Skip})
	s.assertRecovered(c, "utf8mb4_unicode_ci")
}

func (s *lockSuite) TestSkipDetectedShard(c *check.C) {
	s.unlock(c, optimism.Request{Action: optimism.Skip, Shard: s.db2})
	s.assertStages(c, optimism.ConflictSkipWaitRedirect, optimism.ConflictResolved)
	s.unlock(c, optimism.Request{Action: optimism.Skip})
	s.assertRecovered(c, "utf8mb4_unicode_ci")
}

func (s *lockSuite) exec(c *check.C, winner, loser optimism.Shard, collation string) {
	outcome := s.unlock(c, optimism.Request{Action: optimism.Exec, Shard: winner})
	c.Assert(outcome.Statements, check.DeepEquals, []string{"ALTER TABLE `merged`.`tb` CHARACTER SET utf8mb4 COLLATE " + collation})
	c.Assert(s.w.lock.Stage(winner).Held(), check.IsTrue, check.Commentf("nothing is released before the DDL has run"))
	_, err := s.w.unlock(optimism.Request{Action: optimism.Skip, Shard: loser})
	c.Assert(err, check.ErrorMatches, ".*is running DDL on the target.*")
	s.w.drain()
	c.Assert(s.w.lock.HeldShards(), check.DeepEquals, []optimism.Shard{loser})
	s.unlock(c, optimism.Request{Action: optimism.Skip, Shard: loser})
	s.assertRecovered(c, collation)
}

func (s *lockSuite) TestExecWaitingShard(c *check.C)  { s.exec(c, s.db1, s.db2, "utf8mb4_bin") }
func (s *lockSuite) TestExecDetectedShard(c *check.C) { s.exec(c, s.db2, s.db1, "utf8mb4_general_ci") }

func (s *lockSuite) TestForceRemove(c *check.C) {
	c.Assert(s.unlock(c, optimism.Request{Action: optimism.Skip, ForceRemove: true}).Ruling.Count, check.Equals, 2)
	s.assertStages(c, optimism.ConflictResolved, optimism.ConflictResolved)
	c.Assert(s.w.lock.Listed(), check.IsFalse)
	s.assertRecovered(c, "utf8mb4_unicode_ci")
}

func (s *lockSuite) TestForceRemoveExecNeedsAWinner(c *check.C) {
	_, err := s.w.unlock(optimism.Request{Action: optimism.Exec, ForceRemove: true})
	c.Assert(dmerr.UnlockRefused.Has(err), check.IsTrue)
	s.unlock(c, optimism.Request{Action: optimism.Exec, ForceRemove: true, Shard: s.db1})
	s.assertRecovered(c, "utf8mb4_bin")
}

func (s *lockSuite) TestRepeatedUnlock(c *check.C) {
	req := optimism.Request{Action: optimism.Exec, ForceRemove: true, Shard: s.db2}
	c.Assert(s.unlock(c, req).Repeated, check.IsFalse)
	s.w.drain()
	c.Assert(s.unlock(c, req).Repeated, check.IsTrue)
	c.Assert(s.w.lock.Head().History, check.HasLen, 1)
	s.assertRecovered(c, "utf8mb4_general_ci")
}

func (s *lockSuite) TestReloadAndCrashBetweenRulingAndReplay(c *check.C) {
	s.unlock(c, optimism.Request{Action: optimism.Exec, ForceRemove: true, Shard: s.db1})
	for s.w.reload(); s.w.runPlan(); {
		s.w.reload()
	}
	s.w.sources[0].crash()
	s.assertRecovered(c, "utf8mb4_bin")
}

func (s *lockSuite) TestVoidExec(c *check.C) {
	s.w.refuse = "utf8mb4_bin"
	req := optimism.Request{Action: optimism.Exec, ForceRemove: true, Shard: s.db1}
	s.unlock(c, req)
	s.w.drain()
	s.assertStages(c, optimism.ConflictSkipWaitRedirect, optimism.ConflictDetected)
	_, void := s.w.lock.Head().History[0].Void()
	c.Assert(void, check.IsTrue)
	s.w.refuse = ""
	c.Assert(s.unlock(c, req).Repeated, check.IsFalse)
	s.assertRecovered(c, "utf8mb4_bin")
}

func (s *lockSuite) TestHistoryIsBounded(c *check.C) {
	for i := range 60 {
		s.unlock(c, optimism.Request{Action: optimism.Skip, Shard: s.db1, Operator: fmt.Sprint(i)})
		s.upstream(c, fmt.Sprintf("ALTER TABLE db1.tb RENAME COLUMN %s TO v%d", s.w.upstream["db1"].def.Columns[1].Name, i))
	}
	history := s.w.lock.Head().History
	c.Assert(history, check.HasLen, 50)
	c.Assert(history[49].Operator, check.Equals, "59")
}
