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
	"slices"

	"github.com/pingcap/tiflow/dm/master/metrics"
	"github.com/pingcap/tiflow/dm/pb"
	"github.com/pingcap/tiflow/dm/pkg/log"
	"github.com/pingcap/tiflow/dm/pkg/shardddl/optimism"
	"github.com/pingcap/tiflow/dm/pkg/terror"
	"github.com/pingcap/tiflow/dm/pkg/utils"
	"go.uber.org/zap"
)

// A worker that is told to wait for a redirect parks the table and reads on, so no
// operation can tell it to skip or run the DDL. An unlock therefore takes three steps:
//
//  1. The decision is stored in etcd as a ruling (rule).
//  2. The worker replays from its checkpoint, announces the DDL again, and gets the
//     ruling as its answer (applyRulings).
//  3. It reports that operation as done, which may remove the lock (finishRuling).
//
// The unexported methods of this file run under o.mu, or before the watches start.

// loadLock reads a lock's rulings, and those of its shards that have announced a DDL.
func (o *Optimist) loadLock(lock *optimism.Lock) (*optimism.RulingSet, []optimism.Shard, error) {
	shards, err := optimism.GetShards(o.cli, lock)
	if err != nil {
		return nil, nil, err
	}
	rs, err := o.lk.Rulings.Load(o.cli, lock.Task, lock.ID)
	return rs, shards, err
}

// unlockShard rules on one shard that is held, or that has yet to obey an earlier
// ruling, such as an exec that the target refuses. It returns false for any other.
func (o *Optimist) unlockShard(lock *optimism.Lock, id string, action pb.UnlockDDLLockOp) (bool, error) {
	rs, shards, err := o.loadLock(lock)
	if err != nil {
		return false, err
	}
	i := slices.IndexFunc(shards, func(s optimism.Shard) bool { return s.ID() == id })
	if i < 0 {
		return false, nil
	}
	named := shards[i]
	r := rs.Find(named)
	if pending := r != nil && !r.Done && !named.Op.Done; !named.Held() && !pending {
		return false, nil
	}
	ruled := []optimism.Shard{named}
	if action == pb.UnlockDDLLockOp_ExecLock {
		// Once the DDL has run, the shards that hold the same one have nothing to wait for.
		for _, s := range shards {
			if s.ID() != id && s.Held() && rs.Find(s) == nil && slices.Equal(s.Info.DDLs, named.Info.DDLs) {
				ruled = append(ruled, s)
			}
		}
	}
	return true, o.rule(lock, rs, ruled, action, named.Info.DDLs, false)
}

// ForceRemoveLock rules on every held shard and removes the lock. An exec runs the
// DDL of the held shards that req names, or of all if it names none; the rest are skipped.
// A shard that has a ruling keeps it.
func (o *Optimist) ForceRemoveLock(req *pb.UnlockDDLLockRequest) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return terror.ErrMasterOptimistNotStarted.Generate()
	}
	lock := o.lk.FindLock(req.ID)
	if lock == nil {
		return terror.ErrMasterLockNotFound.Generate(req.ID)
	}
	rs, shards, err := o.loadLock(lock)
	if err != nil {
		return err
	}
	held := make([]optimism.Shard, 0, len(shards))
	repeated := false // whether req asks for an exec that has been ruled already
	for _, s := range shards {
		if r := rs.Find(s); r != nil {
			r.Force = true // its replay would bring the lock back
			repeated = repeated || (r.Exec && names(req, s))
		} else if s.Held() {
			held = append(held, s)
		}
	}
	if req.Op == pb.UnlockDDLLockOp_ExecLock && len(held) == 0 && !repeated {
		return terror.ErrMasterLockIsResolving.Generatef(
			"lock %s has no held DDL to run; use --action skip to remove it, or leave out --force-remove to change a ruling", lock.ID)
	}
	winner, err := chooseDDLs(req, held)
	if err != nil {
		return err
	}
	if err = o.rule(lock, rs, held, req.Op, winner, true); err != nil {
		return err
	}
	// A worker that is already replaying keeps the lock until finishRuling removes it.
	removed, err := o.removeRuledLock(lock)
	if err == nil && !removed && len(held) == 0 {
		return terror.ErrMasterLockIsResolving.Generatef("a new DDL has just reached lock %s; look at the lock again", lock.ID)
	}
	return err
}

// names reports whether the -s, -d and -t of req, as far as they are given, fit the shard.
func names(req *pb.UnlockDDLLockRequest, s optimism.Shard) bool {
	return (len(req.Sources) == 0 || slices.Contains(req.Sources, s.Info.Source)) &&
		(req.Database == "" || req.Database == s.Info.UpSchema) && (req.Table == "" || req.Table == s.Info.UpTable)
}

// chooseDDLs returns the DDLs of the held shards that req names. For an exec they must agree.
func chooseDDLs(req *pb.UnlockDDLLockRequest, held []optimism.Shard) ([]string, error) {
	var (
		choices = make([]string, 0, len(held))
		chosen  []string
		differ  bool
	)
	for _, s := range held {
		choices = append(choices, s.ID())
		if names(req, s) {
			differ = differ || (chosen != nil && !slices.Equal(chosen, s.Info.DDLs))
			chosen = s.Info.DDLs
		}
	}
	switch {
	case chosen == nil && len(held) > 0:
		return nil, terror.ErrMasterLockIsResolving.Generatef(
			"-s, -d and -t name no held shard of lock %s; choose from %v", req.ID, choices)
	case differ && req.Op == pb.UnlockDDLLockOp_ExecLock:
		return nil, terror.ErrMasterLockIsResolving.Generatef(
			"the shards of lock %s hold different DDLs; use -s, -d and -t to choose the one to run from %v", req.ID, choices)
	}
	return chosen, nil
}

// rule stores the rulings in one write, which is the commit point, and then tells
// the workers. If action is exec, it applies to the shards that hold the winner DDLs.
func (o *Optimist) rule(
	lock *optimism.Lock, rs *optimism.RulingSet, shards []optimism.Shard,
	action pb.UnlockDDLLockOp, winner []string, force bool,
) error {
	exec := action == pb.UnlockDDLLockOp_ExecLock
	if !exec && action != pb.UnlockDDLLockOp_SkipLock {
		return terror.ErrMasterLockIsResolving.Generatef("unlock action %s is neither skip nor exec", action)
	}
	for _, s := range shards {
		rs.Rule(s, exec && slices.Equal(s.Info.DDLs, winner), force)
	}
	if exec && len(shards) > 0 {
		if err := checkNoOtherExec(lock, rs, winner); err != nil {
			return err
		}
	}
	if err := rs.Save(); err != nil {
		return err
	}
	for _, s := range shards {
		r := rs.ByShard[s.ID()]
		o.logger.Info("operator ruled on a held DDL", zap.String("lock", lock.ID), zap.String("shard", s.ID()), zap.Any("ruling", r))
		o.lk.Release(rs, s, nil)
		// An unanswered info is on its way to applyRulings.
		if s.Answered() {
			if err := o.putRuling(s, r); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkNoOtherExec keeps execs in the order of the commands. A parked shard runs
// its DDL only after a replay, so a later exec could overtake it.
func checkNoOtherExec(lock *optimism.Lock, rs *optimism.RulingSet, ddls []string) error {
	// The rulings of a stopped source do not count, so this goes by the lock's tables.
	for source, schemas := range lock.Ready() {
		for schema, tables := range schemas {
			for table := range tables {
				id := optimism.ShardID(source, schema, table)
				if r := rs.ByShard[id]; r != nil && r.Exec && !r.Done && !slices.Equal(r.DDLs, ddls) {
					return terror.ErrMasterLockIsResolving.Generatef(
						"the exec on %s has not run yet; repeat this command when it has, or skip that shard", id)
				}
			}
		}
	}
	return nil
}

// putRuling gives a waiting worker its answer. A parked one listens only for the
// redirect, after which it announces the DDL again.
func (o *Optimist) putRuling(s optimism.Shard, r *optimism.Ruling) error {
	stage := s.Op.ConflictStage
	switch {
	case s.Answered() && (stage == optimism.ConflictSkipWaitRedirect || stage == optimism.ConflictResolved):
		return s.Answer(o.cli, optimism.ConflictResolved, []string{})
	case r.Exec && !r.Done:
		return s.Answer(o.cli, optimism.ConflictUnlocked, r.DDLs)
	default:
		return s.Answer(o.cli, optimism.ConflictUnlocked, []string{})
	}
}

// applyRulings answers info if a ruling covers it. Otherwise it applies the waivers
// to info, and returns the set that is to be saved if the lock lets the DDLs through.
func (o *Optimist) applyRulings(info *optimism.Info, tts []optimism.TargetTable) (rs *optimism.RulingSet, answered bool, err error) {
	s := optimism.Shard{Info: *info}
	rs, err = o.lk.Rulings.Load(o.cli, info.Task, utils.GenDDLLockID(info.Task, info.DownSchema, info.DownTable))
	if err != nil || !s.Complete() {
		return rs, false, err
	}
	r := rs.Find(s)
	if rs.ByShard[s.ID()] != nil {
		if s.Op, _, err = optimism.GetOperation(o.cli, info.Task, info.Source, info.UpSchema, info.UpTable); err != nil {
			return nil, false, err
		}
		// The watch on operations may be behind the one on infos.
		rs.Settle(s.Op)
		if r == nil {
			delete(rs.ByShard, s.ID()) // the shard has moved on
		}
		if err = rs.Save(); err != nil {
			return nil, false, err
		}
	}
	if r == nil {
		*info = rs.View(*info)
		return rs, false, nil
	}
	o.lk.Release(rs, s, tts)
	if s.Answered() && !s.Held() {
		return rs, true, nil // a new leader finds the worker told already
	}
	return rs, true, o.putRuling(s, r)
}

// finishRuling records that a worker has obeyed, if op says so.
func (o *Optimist) finishRuling(op optimism.Operation) {
	if !op.Done || op.ConflictStage != optimism.ConflictUnlocked {
		return
	}
	if err := o.settle(op); err != nil {
		o.logger.Error("fail to finish a ruling", zap.Stringer("operation", op), log.ShortError(err))
		metrics.ReportDDLError(op.Task, metrics.OpErrRemoveLock)
	}
}

// finishRulings catches up on what the workers obeyed while no leader was watching.
func (o *Optimist) finishRulings(byTask map[string]map[string]map[string]map[string]optimism.Operation) {
	for _, bySource := range byTask {
		for _, bySchema := range bySource {
			for _, byTable := range bySchema {
				for _, op := range byTable {
					o.finishRuling(op)
				}
			}
		}
	}
}

// settle marks op's ruling as done, and removes the lock if nothing is left to wait
// for. IsResolved would also wait for the shards that never had a DDL.
func (o *Optimist) settle(op optimism.Operation) error {
	rs, err := o.lk.Rulings.Load(o.cli, op.Task, op.ID)
	if err != nil {
		return err
	}
	rs.Settle(op)
	if err = rs.Save(); err != nil {
		return err
	}
	lock := o.lk.FindLock(op.ID)
	if lock == nil {
		return nil
	}
	shards, err := optimism.GetShards(o.cli, lock)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(shards, func(s optimism.Shard) bool { return !s.Answered() || !s.Op.Done }) {
		return nil
	}
	r := rs.ByShard[optimism.ShardID(op.Source, op.UpSchema, op.UpTable)]
	if synced, _ := lock.IsSynced(); synced || (r != nil && r.Force) {
		_, err = o.removeRuledLock(lock)
	}
	return err
}

// removeRuledLock is removeLock for a lock whose shards may still differ.
func (o *Optimist) removeRuledLock(lock *optimism.Lock) (bool, error) {
	synced, _ := lock.IsSynced()
	removed, err := o.removeLock(lock)
	if removed && !synced {
		// removeLock has counted it out as a synced one.
		metrics.ReportDDLPending(lock.Task, metrics.DDLPendingUnSynced, metrics.DDLPendingSynced)
	}
	return removed, err
}

// forgetRuling keeps a dropped shard's ruling from answering a new table of its name.
func (o *Optimist) forgetRuling(st optimism.SourceTables, t optimism.RouteTable) {
	if st.IsDeleted {
		return // stop-task, which rulings outlive
	}
	rs, err := o.lk.Rulings.Load(o.cli, st.Task, utils.GenDDLLockID(st.Task, t.DownSchema, t.DownTable))
	if err == nil {
		delete(rs.ByShard, optimism.ShardID(st.Source, t.UpSchema, t.UpTable))
		err = rs.Save()
	}
	if err != nil {
		o.logger.Error("fail to drop the ruling of a dropped shard", zap.Any("table", t), log.ShortError(err))
	}
}

// SourcesToWake lists the sources that must replay in order to obey a ruling on the lock.
func (o *Optimist) SourcesToWake(task, lockID string) ([]string, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return nil, terror.ErrMasterOptimistNotStarted.Generate()
	}
	rs, err := o.lk.Rulings.Load(o.cli, task, lockID)
	if err != nil {
		return nil, err
	}
	sources := make([]string, 0, len(rs.ByShard))
	for _, r := range rs.ByShard {
		if !r.Done && !r.Awaited {
			sources = append(sources, r.Source)
		}
	}
	slices.Sort(sources)
	return slices.Compact(sources), nil
}

// RemoveRulings drops a task's rulings and waivers, for --remove-meta.
func (o *Optimist) RemoveRulings(task string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return terror.ErrMasterOptimistNotStarted.Generate()
	}
	return o.lk.Rulings.RemoveTask(o.cli, task)
}
