// Copyright 2026 PingCAP, Inc.
//
// Licensed under the Apache License, Version 2.0 (the "License");
// you may not use this file except in compliance with the License.
// You may obtain a copy of the License at
//
//     http://www.apache.org/licenses/LICENSE-2.0
//
// Unless required by applicable law or agreed to in writing, software
// distributed under the License is distributed on an "AS IS" BASIS,
// See the License for the specific language governing permissions and
// limitations under the License.

package shardddl

import (
	"context"
	"encoding/json"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/DATA-DOG/go-sqlmock"
	"github.com/pingcap/tidb/pkg/parser"
	"github.com/pingcap/tidb/pkg/util/mock"
	"github.com/pingcap/tiflow/dm/config/dbconfig"
	"github.com/pingcap/tiflow/dm/master/metrics"
	"github.com/pingcap/tiflow/dm/pb"
	"github.com/pingcap/tiflow/dm/pkg/conn"
	"github.com/pingcap/tiflow/dm/pkg/log"
	"github.com/pingcap/tiflow/dm/pkg/shardddl/optimism"
	"github.com/pingcap/tiflow/dm/pkg/terror"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	rigLock = "t-`merged`.`tb`"
	rigSkip = pb.UnlockDDLLockOp_SkipLock
	rigExec = pb.UnlockDDLLockOp_ExecLock

	rigV = "v VARCHAR(40) COLLATE utf8mb4_unicode_ci"
	rigS = "s VARCHAR(10)"
)

// unlockRig plays the worker of source s0, whose db1.tb and db2.tb go to merged.tb.
type unlockRig struct {
	*testing.T
	cli *clientv3.Client
	o   *Optimist
	// requests counts the etcd operations of the optimist on rulings.
	requests atomic.Int64
	// checkpoints is the target that new locks read from; without it they use the first info.
	checkpoints *dbconfig.DBConfig
}

func (t *testOptimistSuite) rig() *unlockRig {
	r := &unlockRig{T: t.T(), cli: t.etcdTestCli}
	require.NoError(r, optimism.ClearTestInfoOperationColumn(r.cli))
	require.NoError(r, new(optimism.RulingKeeper).RemoveTask(r.cli, "t"))
	r.putTables("db1", "db2")
	r.restart()
	r.Cleanup(func() { r.o.Close() })
	return r
}

func (r *unlockRig) restart() {
	if r.o != nil {
		r.o.Close()
	}
	logger := log.L()
	r.o = NewOptimist(&logger, func(string) (*dbconfig.DBConfig, string) { return r.checkpoints, "dm_meta" })
	spied := clientv3.NewCtxClient(r.cli.Ctx())
	spied.KV, spied.Watcher = rulingSpy{r.cli.KV, &r.requests}, r.cli.Watcher
	require.NoError(r, r.o.Start(context.Background(), spied))
}

type rulingSpy struct {
	clientv3.KV
	requests *atomic.Int64
}

func (s rulingSpy) Txn(ctx context.Context) clientv3.Txn {
	return rulingSpyTxn{s.KV.Txn(ctx), s.requests}
}

type rulingSpyTxn struct {
	clientv3.Txn
	requests *atomic.Int64
}

func (s rulingSpyTxn) Then(ops ...clientv3.Op) clientv3.Txn {
	for _, op := range ops {
		if strings.Contains(string(op.KeyBytes()), "/rulings/") {
			s.requests.Add(1)
		}
	}
	return s.Txn.Then(ops...)
}

func (r *unlockRig) putTables(dbs ...string) {
	st := optimism.NewSourceTables("t", "s0")
	for _, db := range dbs {
		st.AddTable(db, "tb", "merged", "tb")
	}
	_, err := optimism.PutSourceTables(r.cli, st)
	require.NoError(r, err)
}

// alter describes a DDL. A schema is written "columns; default collation".
func (r *unlockRig) alter(db, clause, before, after string) optimism.Info {
	info := optimism.NewInfo("t", "s0", db, "tb", "merged", "tb", []string{"ALTER TABLE `merged`.`tb` " + clause}, nil, nil)
	for _, schema := range []string{before, after} {
		columns, collation, _ := strings.Cut(schema, "; ")
		// The mock ignores table options, so the default and what inherits it are set by hand.
		columns = strings.ReplaceAll(columns, rigS, rigS+" COLLATE utf8mb4_"+collation)
		ti := createTableInfo(r.T, parser.New(), mock.NewContext(), 1, "CREATE TABLE tb (id INT PRIMARY KEY, "+columns+")")
		ti.Charset, ti.Collate = "utf8mb4", "utf8mb4_"+collation
		info.TableInfosAfter = append(info.TableInfosAfter, ti)
	}
	info.TableInfoBefore, info.TableInfosAfter = info.TableInfosAfter[0], info.TableInfosAfter[1:]
	return info
}

func (r *unlockRig) recollate(db, from, to string) optimism.Info {
	return r.alter(db, "CHARACTER SET utf8mb4 COLLATE utf8mb4_"+to, rigV+"; "+from, rigV+"; "+to)
}

// announce puts info and checks the answer.
func (r *unlockRig) announce(info optimism.Info, stage optimism.ConflictStage, ddls ...string) {
	r.Helper()
	rev, err := optimism.PutInfo(r.cli, info)
	require.NoError(r, err)
	require.Eventually(r, func() bool { return r.op(info).Revision > rev }, time.Minute, time.Millisecond)
	r.expect(info, stage, ddls...)
}

func (r *unlockRig) op(info optimism.Info) optimism.Operation {
	op, _, err := optimism.GetOperation(r.cli, "t", "s0", info.UpSchema, "tb")
	require.NoError(r, err)
	return op
}

func (r *unlockRig) expect(info optimism.Info, stage optimism.ConflictStage, ddls ...string) {
	r.Helper()
	op := r.op(info)
	require.Equal(r, stage, op.ConflictStage, op.ConflictMsg)
	require.ElementsMatch(r, ddls, op.DDLs)
}

// report marks the shard's operation as carried out.
func (r *unlockRig) report(info optimism.Info) {
	op := r.op(info)
	op.Done = true
	_, _, err := optimism.PutOperation(r.cli, false, op, 0)
	require.NoError(r, err)
}

// done reports, and waits until the master has taken note.
func (r *unlockRig) done(info optimism.Info) {
	r.report(info)
	require.Eventually(r, func() bool {
		r.o.mu.Lock()
		defer r.o.mu.Unlock()
		lock := r.o.Locks()[rigLock]
		return lock == nil || lock.IsDone("s0", info.UpSchema, "tb")
	}, time.Minute, time.Millisecond)
}

func (r *unlockRig) obey(info optimism.Info, ddls ...string) {
	r.Helper()
	r.announce(info, optimism.ConflictUnlocked, ddls...)
	r.done(info)
}

func (r *unlockRig) unlock(db string, action pb.UnlockDDLLockOp) error {
	return r.o.UnlockLock(context.Background(), rigLock, "s0", db, "tb", action)
}

// stick parks db1 and leaves db2 in conflict with it.
func (r *unlockRig) stick() (db1, db2 optimism.Info) {
	db1, db2 = r.recollate("db1", "unicode_ci", "bin"), r.recollate("db2", "unicode_ci", "general_ci")
	r.announce(db1, optimism.ConflictSkipWaitRedirect)
	r.announce(db2, optimism.ConflictDetected)
	return db1, db2
}

func (r *unlockRig) toWake() []string {
	sources, err := r.o.SourcesToWake("t", rigLock)
	require.NoError(r, err)
	return sources
}

func (r *unlockRig) refused(err error, text string) {
	r.Helper()
	require.True(r, terror.ErrMasterLockIsResolving.Equal(err), err)
	require.ErrorContains(r, err, text)
}

func (t *testOptimistSuite) TestUnlockSkipRedirectsAndAnswersReplay() {
	r := t.rig()
	db1, db2 := r.stick()
	require.NoError(r, r.unlock("db1", rigSkip))
	r.expect(db1, optimism.ConflictResolved)
	// With db1's conflict table gone, db2 contradicts nobody.
	r.announce(db2, optimism.ConflictSkipWaitRedirect)
	r.obey(db1)
	r.refused(r.unlock("db1", rigSkip), "not conflicted")
	require.NoError(r, r.unlock("db2", rigSkip))
	r.obey(db2)
	require.Empty(r, r.o.Locks())
}

func (t *testOptimistSuite) TestUnlockDoesNotWaitForIdleShard() {
	r := t.rig()
	db1 := r.recollate("db1", "unicode_ci", "bin")
	r.announce(db1, optimism.ConflictSkipWaitRedirect)
	require.NoError(r, r.unlock("db1", rigSkip))
	r.obey(db1)
	require.Empty(r, r.o.Locks())
}

func (t *testOptimistSuite) TestUnlockWakesOnlyForParkedShard() {
	r := t.rig()
	db1, db2 := r.stick()
	require.NoError(r, r.unlock("db2", rigSkip))
	r.expect(db2, optimism.ConflictUnlocked)
	require.Empty(r, r.toWake())

	require.NoError(r, r.unlock("db1", rigSkip))
	require.Equal(r, []string{"s0"}, r.toWake())
	r.obey(db1)
	require.Empty(r, r.toWake())
}

func (t *testOptimistSuite) TestUnlockObeyedWithoutLeader() {
	r := t.rig()
	db1 := r.recollate("db1", "unicode_ci", "bin")
	r.announce(db1, optimism.ConflictSkipWaitRedirect)
	require.NoError(r, r.unlock("db1", rigExec))
	r.announce(db1, optimism.ConflictUnlocked, db1.DDLs...)
	r.o.Close()
	r.report(db1)
	r.restart()
	require.Empty(r, r.o.Locks())
	r.obey(db1)
}

func (t *testOptimistSuite) TestLockWithoutRulingsCostsNoRequest() {
	r := t.rig()
	requestsForRollout := func(before, added string) int64 {
		r.requests.Store(0)
		for _, db := range []string{"db1", "db2"} {
			add := r.alter(db, "ADD COLUMN "+added, before+"; bin", before+", "+added+"; bin")
			r.announce(add, optimism.ConflictNone, add.DDLs...)
			r.done(add)
		}
		return r.requests.Load()
	}
	require.Zero(r, requestsForRollout(rigV, "a INT"))

	// A ruling that waives nothing ends with the shard's next DDL, and so do the requests.
	const columns = rigV + ", a INT"
	rename := r.alter("db1", "RENAME COLUMN a TO z", columns+"; bin", rigV+", z INT; bin")
	r.announce(rename, optimism.ConflictSkipWaitRedirect)
	require.NoError(r, r.unlock("db1", rigSkip))
	r.obey(rename)
	require.NotZero(r, requestsForRollout(columns, "b INT"))
	require.Zero(r, requestsForRollout(columns+", b INT", "c INT"))
	r.restart()
	require.Zero(r, requestsForRollout(columns+", b INT, c INT", "d INT"))
}

func (t *testOptimistSuite) TestUnlockOutlivesRestartAndStopTask() {
	r := t.rig()
	db1, db2 := r.stick()
	require.NoError(r, r.unlock("db1", rigExec))
	require.NoError(r, r.unlock("db2", rigSkip))
	r.restart()
	r.expect(db1, optimism.ConflictResolved)
	r.expect(db2, optimism.ConflictUnlocked)

	require.NoError(r, r.o.RemoveMetaDataWithTask("t"))
	r.putTables("db1", "db2")
	r.restart()
	r.obey(db1, db1.DDLs...)
	r.restart()
	r.obey(db1) // the worker died before its checkpoint: the DDL does not run again
	r.obey(db2)

	require.NoError(r, r.o.RemoveRulings("t"))
	r.announce(db1, optimism.ConflictSkipWaitRedirect)
}

func (t *testOptimistSuite) TestUnlockCoversOneOccurrence() {
	r := t.rig()
	db1 := r.recollate("db1", "unicode_ci", "bin")
	r.announce(db1, optimism.ConflictSkipWaitRedirect)
	require.NoError(r, r.unlock("db1", rigSkip))
	r.obey(db1)
	back := r.recollate("db1", "bin", "unicode_ci")
	r.announce(back, optimism.ConflictNone, back.DDLs...)
	r.done(back)
	r.announce(db1, optimism.ConflictSkipWaitRedirect)

	// Nor does a ruling pass to a new table of the same name.
	require.NoError(r, r.unlock("db1", rigSkip))
	r.obey(db1)
	r.putTables("db2")
	require.Eventually(r, func() bool {
		rs, err := r.o.lk.Rulings.Load(r.cli, "t", rigLock)
		return err == nil && len(rs.ByShard) == 0
	}, time.Minute, time.Millisecond)
}

func (t *testOptimistSuite) TestUnlockExecsRunInCommandOrder() {
	r := t.rig()
	db1, db2 := r.stick()
	require.NoError(r, r.unlock("db1", rigExec))
	r.refused(r.unlock("db2", rigExec), "has not run yet")
	r.expect(db2, optimism.ConflictDetected)
	r.obey(db1, db1.DDLs...)
	require.NoError(r, r.unlock("db2", rigExec))
	r.obey(db2, db2.DDLs...)
	// Going back to the first collation is a change for the target now.
	r.announce(r.recollate("db1", "bin", "unicode_ci"), optimism.ConflictSkipWaitRedirect)
}

func (t *testOptimistSuite) TestUnlockSkipReplacesRefusedExec() {
	r := t.rig()
	db1, _ := r.stick()
	require.NoError(r, r.unlock("db1", rigExec))
	r.announce(db1, optimism.ConflictUnlocked, db1.DDLs...)
	require.NoError(r, r.unlock("db1", rigSkip))
	r.obey(db1)
}

func (t *testOptimistSuite) TestForceRemove() {
	r := t.rig()
	db1, db2 := r.stick()
	r.refused(r.o.ForceRemoveLock(&pb.UnlockDDLLockRequest{ID: rigLock, Op: rigExec}), "hold different DDLs")
	r.refused(r.o.ForceRemoveLock(&pb.UnlockDDLLockRequest{ID: rigLock, Op: rigSkip, Database: "db9"}), "no held shard")
	r.refused(r.o.ForceRemoveLock(&pb.UnlockDDLLockRequest{ID: rigLock}), "neither skip nor exec")
	r.expect(db1, optimism.ConflictSkipWaitRedirect)

	require.NoError(r, r.o.ForceRemoveLock(&pb.UnlockDDLLockRequest{ID: rigLock, Op: rigSkip}))
	require.Empty(r, r.o.Locks())
	require.Equal(r, []string{"s0"}, r.toWake())
	r.obey(db1)
	r.obey(db2)
	require.Empty(r, r.o.Locks())
}

func (t *testOptimistSuite) TestForceRemoveRunsNamedWinner() {
	r := t.rig()
	db1, db2 := r.stick()
	require.NoError(r, r.o.ForceRemoveLock(&pb.UnlockDDLLockRequest{ID: rigLock, Op: rigExec, Sources: []string{"s0"}, Database: "db2", Table: "tb"}))
	r.obey(db1)
	r.obey(db2, db2.DDLs...)
}

func (t *testOptimistSuite) TestForceRemoveRefusesExecThatWouldNotRun() {
	r := t.rig()
	db1, db2 := r.stick()
	require.NoError(r, r.unlock("db1", rigSkip))
	require.NoError(r, r.unlock("db2", rigExec))
	for _, db := range []string{"db1", "db9"} {
		r.refused(r.o.ForceRemoveLock(&pb.UnlockDDLLockRequest{ID: rigLock, Op: rigExec, Database: db}), "no held DDL to run")
	}
	require.NoError(r, r.o.ForceRemoveLock(&pb.UnlockDDLLockRequest{ID: rigLock, Op: rigExec, Database: "db2"}))
	r.obey(db1)
	r.obey(db2, db2.DDLs...)
}

func (t *testOptimistSuite) TestForceRemoveOutlastsReplayOfEarlierRuling() {
	r := t.rig()
	db1 := r.alter("db1", "MODIFY COLUMN v TEXT", rigV+"; bin", "v TEXT COLLATE utf8mb4_unicode_ci; bin")
	r.announce(db1, optimism.ConflictSkipWaitRedirect)
	require.NoError(r, r.unlock("db1", rigExec))
	require.NoError(r, r.o.ForceRemoveLock(&pb.UnlockDDLLockRequest{ID: rigLock, Op: rigSkip}))
	r.obey(db1, db1.DDLs...)
	require.Empty(r, r.o.Locks())
}

func (t *testOptimistSuite) TestForceRemoveWhenShardsStillDiffer() {
	r := t.rig()
	registry := prometheus.NewRegistry()
	defer func(old prometheus.Registerer) { prometheus.DefaultRegisterer = old }(prometheus.DefaultRegisterer)
	prometheus.DefaultRegisterer = registry
	metrics.RegistryMetrics()
	metrics.RemoveDDLPending("t")
	pendingLocks := func() (byState []float64) {
		families, err := registry.Gather()
		require.NoError(r, err)
		for _, family := range families {
			for _, m := range family.GetMetric() {
				if family.GetName() == "dm_master_ddl_state_number" && m.GetLabel()[0].GetValue() == "t" {
					byState = append(byState, m.GetGauge().GetValue())
				}
			}
		}
		return byState
	}

	db1 := r.alter("db1", "MODIFY COLUMN v TEXT", rigV+"; bin", "v TEXT COLLATE utf8mb4_unicode_ci; bin")
	r.announce(db1, optimism.ConflictSkipWaitRedirect)
	require.NoError(r, r.o.ForceRemoveLock(&pb.UnlockDDLLockRequest{ID: rigLock, Op: rigExec}))
	r.obey(db1, db1.DDLs...)
	require.Empty(r, r.o.Locks())
	require.Equal(r, []float64{0, 0}, pendingLocks())
}

func (t *testOptimistSuite) TestColumnsAddedAfterUnlockFlow() {
	for _, action := range []pb.UnlockDDLLockOp{rigSkip, rigExec} {
		t.Run(action.String(), func() {
			r := t.rig()
			db1, db2 := r.stick()
			require.NoError(r, r.o.ForceRemoveLock(&pb.UnlockDDLLockRequest{ID: rigLock, Op: action, Database: "db1"}))
			r.obey(db1, map[pb.UnlockDDLLockOp][]string{rigExec: db1.DDLs}[action]...)
			r.obey(db2)

			columns := rigV
			for _, column := range []string{"n INT", rigS, "u TEXT COLLATE utf8mb4_bin"} {
				for _, shard := range [][2]string{{"db1", "bin"}, {"db2", "general_ci"}} {
					add := r.alter(shard[0], "ADD COLUMN "+column, columns+"; "+shard[1], columns+", "+column+"; "+shard[1])
					r.announce(add, optimism.ConflictNone, add.DDLs...)
					r.done(add)
					if action == rigExec {
						r.restart()
					}
				}
				columns += ", " + column
				require.Empty(r, r.o.Locks())
			}
		})
	}
}

func (t *testOptimistSuite) TestWaiverCoversCheckpointSchemas() {
	r := t.rig()
	db1, db2 := r.stick()
	require.NoError(r, r.o.ForceRemoveLock(&pb.UnlockDDLLockRequest{ID: rigLock, Op: rigSkip}))
	r.obey(db1)
	r.obey(db2)

	defer func(p conn.DBProvider) { conn.DefaultDBProvider = p }(conn.DefaultDBProvider)
	_, db, err := conn.InitMockDBNotClose()
	require.NoError(r, err)
	db.MatchExpectationsInOrder(false)
	for _, info := range []optimism.Info{db1, db2} {
		stored, err := json.Marshal(info.TableInfosAfter[0])
		require.NoError(r, err)
		db.ExpectQuery("SELECT table_info").WithArgs("s0", info.UpSchema, "tb").WillReturnRows(sqlmock.NewRows([]string{"table_info"}).AddRow(stored))
	}
	r.checkpoints = &dbconfig.DBConfig{}
	r.restart()

	add := r.alter("db1", "ADD COLUMN n INT", rigV+"; bin", rigV+", n INT; bin")
	r.announce(add, optimism.ConflictNone, add.DDLs...)
	require.NoError(r, db.ExpectationsWereMet())
}
