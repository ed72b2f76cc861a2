package optimism_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/pingcap/check"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/replicate/sim"
	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

func TestSuites(t *testing.T) { check.TestingT(t) }

// lockSuite starts with db1 in ConflictSkipWaitRedirect and db2 in ConflictDetected, each with a row
// behind its DDL.
type lockSuite struct {
	w        *sim.World
	db1, db2 optimism.Shard
}

var _ = check.Suite(&lockSuite{})

func (s *lockSuite) SetUpTest(c *check.C) {
	var err error
	s.w, err = sim.Start("")
	c.Assert(err, check.IsNil)
	s.db1, s.db2 = s.w.Shard("db1"), s.w.Shard("db2")
	s.do(c, "ALTER TABLE db1.tb COLLATE utf8mb4_bin", "db1 id=1 v=a", "ALTER TABLE db2.tb COLLATE utf8mb4_general_ci", "db2 id=2 v=b")
	s.assertStages(c, optimism.ConflictSkipWaitRedirect, optimism.ConflictDetected)
	c.Assert(s.w.Rows(), check.HasLen, 0)
}

// do carries out lines of a script, and then lets the worker and the master do all that they can.
func (s *lockSuite) do(c *check.C, lines ...string) {
	c.Assert(s.w.Do(append(lines, "drain")...), check.IsNil)
}

func (s *lockSuite) unlock(c *check.C, req optimism.Request) optimism.Outcome {
	outcome, err := s.w.Unlock(req)
	c.Assert(err, check.IsNil)
	return outcome
}

func (s *lockSuite) assertStages(c *check.C, db1, db2 optimism.ConflictStage) {
	c.Assert(s.w.Lock().Stage(s.db1), check.Equals, db1)
	c.Assert(s.w.Lock().Stage(s.db2), check.Equals, db2)
}

// assertRecovered replays both shards, and checks that their rows arrive and the next DDL flows.
func (s *lockSuite) assertRecovered(c *check.C, collation string) {
	s.do(c)
	s.assertStages(c, optimism.ConflictUnlocked, optimism.ConflictUnlocked)
	c.Assert(s.w.Rows(), check.DeepEquals, []int{1, 2})
	c.Assert(s.w.Target().Collation, check.Equals, collation)
	s.do(c, "ALTER TABLE db1.tb ADD s VARCHAR(10)", "ALTER TABLE db2.tb ADD s VARCHAR(10)")
	s.assertStages(c, optimism.ConflictNone, optimism.ConflictNone)
	c.Assert(s.w.Lock().Listed(), check.IsFalse)
}

func (s *lockSuite) TestSkipWaitingShard(c *check.C) {
	s.unlock(c, optimism.Request{Action: optimism.Skip, Shard: s.db1})
	s.assertStages(c, optimism.ConflictResolved, optimism.ConflictDetected)
	c.Assert(s.w.Lock().HeldShards(), check.DeepEquals, []optimism.Shard{s.db2})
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
	c.Assert(s.w.Lock().Stage(winner).Held(), check.IsTrue, check.Commentf("nothing is released before the DDL has run"))
	_, err := s.w.Unlock(optimism.Request{Action: optimism.Skip, Shard: loser})
	c.Assert(err, check.ErrorMatches, ".*is running DDL on the target.*")
	s.do(c)
	c.Assert(s.w.Lock().HeldShards(), check.DeepEquals, []optimism.Shard{loser})
	s.unlock(c, optimism.Request{Action: optimism.Skip, Shard: loser})
	s.assertRecovered(c, collation)
}

func (s *lockSuite) TestExecWaitingShard(c *check.C)  { s.exec(c, s.db1, s.db2, "utf8mb4_bin") }
func (s *lockSuite) TestExecDetectedShard(c *check.C) { s.exec(c, s.db2, s.db1, "utf8mb4_general_ci") }

func (s *lockSuite) TestForceRemove(c *check.C) {
	c.Assert(s.unlock(c, optimism.Request{Action: optimism.Skip, ForceRemove: true}).Ruling.Count, check.Equals, 2)
	s.assertStages(c, optimism.ConflictResolved, optimism.ConflictResolved)
	c.Assert(s.w.Lock().Listed(), check.IsFalse)
	s.assertRecovered(c, "utf8mb4_unicode_ci")
}

func (s *lockSuite) TestForceRemoveExecNeedsAWinner(c *check.C) {
	_, err := s.w.Unlock(optimism.Request{Action: optimism.Exec, ForceRemove: true})
	c.Assert(dmerr.UnlockRefused.Has(err), check.IsTrue)
	s.unlock(c, optimism.Request{Action: optimism.Exec, ForceRemove: true, Shard: s.db1})
	s.assertRecovered(c, "utf8mb4_bin")
}

func (s *lockSuite) TestRepeatedUnlock(c *check.C) {
	req := optimism.Request{Action: optimism.Exec, ForceRemove: true, Shard: s.db2}
	c.Assert(s.unlock(c, req).Repeated, check.IsFalse)
	s.do(c)
	c.Assert(s.unlock(c, req).Repeated, check.IsTrue)
	c.Assert(s.w.Lock().Head().History, check.HasLen, 1)
	s.assertRecovered(c, "utf8mb4_general_ci")
}

func (s *lockSuite) TestReloadAndCrashBetweenRulingAndReplay(c *check.C) {
	s.unlock(c, optimism.Request{Action: optimism.Exec, ForceRemove: true, Shard: s.db1})
	for s.w.Lock().Plan() != nil {
		c.Assert(s.w.Do("failover", "step plan"), check.IsNil)
	}
	c.Assert(s.w.Do("failover", "crash"), check.IsNil)
	s.assertRecovered(c, "utf8mb4_bin")
}

func (s *lockSuite) TestVoidExec(c *check.C) {
	s.do(c, "refuse utf8mb4_bin")
	req := optimism.Request{Action: optimism.Exec, ForceRemove: true, Shard: s.db1}
	s.unlock(c, req)
	s.do(c)
	s.assertStages(c, optimism.ConflictSkipWaitRedirect, optimism.ConflictDetected)
	_, void := s.w.Lock().Head().History[0].Void()
	c.Assert(void, check.IsTrue)
	s.do(c, "refuse")
	c.Assert(s.unlock(c, req).Repeated, check.IsFalse)
	s.assertRecovered(c, "utf8mb4_bin")
}

func (s *lockSuite) TestLateMessageOfDroppedShard(c *check.C) {
	table := s.w.Lock().Schema(s.db2)
	s.unlock(c, optimism.Request{Action: optimism.Skip, ForceRemove: true})
	s.do(c, "DROP TABLE db2.tb")
	late := optimism.DDL{At: "bin:0", Before: table, Steps: []merge.Step{{Alteration: schema.Unchanged(table)}}}
	_, known := s.w.Lock().Announce(s.db2, late, time.Time{})
	c.Assert(known, check.IsFalse)
	c.Assert(s.w.Lock().Shards(), check.DeepEquals, []optimism.Shard{s.db1})
}

func (s *lockSuite) TestHistoryIsBounded(c *check.C) {
	for i := range 60 {
		s.unlock(c, optimism.Request{Action: optimism.Skip, Shard: s.db1, Operator: fmt.Sprint(i)})
		s.do(c, fmt.Sprintf("ALTER TABLE db1.tb RENAME COLUMN %s TO v%d", s.w.Lock().Schema(s.db1).Columns[1].Name, i))
	}
	history := s.w.Lock().Head().History
	c.Assert(history, check.HasLen, 50)
	c.Assert(history[49].Operator, check.Equals, "59")
}
