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

package optimism

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/pingcap/tidb/pkg/parser/model"
	"github.com/pingcap/tiflow/dm/pkg/log"
	"github.com/pingcap/tiflow/dm/pkg/utils"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

// Ruling is the operator's decision on the DDL that one shard was held at.
type Ruling struct {
	Source string   `json:"source"`
	DDLs   []string `json:"ddls"`
	// Columns digests the shard's columns before the DDLs.
	Columns string `json:"columns"`
	Exec    bool   `json:"exec"`
	// Force asks to remove the lock, which a replay brings back, even if the shards differ.
	Force bool `json:"force"`
	// Awaited is set if the worker was waiting for an answer, so that it needs no wake-up.
	Awaited bool `json:"awaited,omitempty"`
	// Done is set once the worker has obeyed. The ruling stays until the shard's
	// next DDL, because a worker that dies before its checkpoint asks again.
	Done bool `json:"done"`
	// Sets lists the collations that the DDLs leave on the target if they run.
	Sets map[string]collation `json:"sets,omitempty"`
}

// RulingSet holds the rulings and waivers of one target table in one etcd value.
// Unlike infos and operations, it outlives both the lock and stop-task.
type RulingSet struct {
	ByShard map[string]*Ruling `json:"rulings"` // ShardID -> ruling
	Waivers waivers            `json:"waivers"`

	keeper *RulingKeeper
	cli    *clientv3.Client
	key    string
	stored string // the value in etcd, or "" if there is none
}

// ShardID names an upstream table as the lock list does.
func ShardID(source, schema, table string) string {
	return utils.GenDDLLockID(source, schema, table)
}

// Rule records a decision on a shard's DDLs and waives the collations they change.
func (rs *RulingSet) Rule(s Shard, exec, force bool) {
	info := s.Info
	r := &Ruling{
		Source:  info.Source,
		DDLs:    info.DDLs,
		Columns: digestColumns(info),
		Exec:    exec,
		Force:   force,
		Awaited: s.Op.ConflictStage == ConflictDetected,
		Sets:    map[string]collation{},
	}
	before, existing := info.TableInfoBefore, collations(info.TableInfoBefore)
	for i, after := range info.TableInfosAfter {
		for name, value := range rs.Waivers.assigned(info.DDLs[i], before, after) {
			// A skipped new column says nothing about what the target has.
			if _, existed := existing[name]; existed || exec {
				rs.Waivers.open(name, info.TableInfoBefore, value)
				r.Sets[name] = value
			}
		}
		before = after
	}
	rs.ByShard[s.ID()] = r
}

// Find returns the ruling that answers the shard's info, or nil.
func (rs *RulingSet) Find(s Shard) *Ruling {
	r := rs.ByShard[s.ID()]
	if r == nil || !slices.Equal(r.DDLs, s.Info.DDLs) || r.Columns != digestColumns(s.Info) {
		return nil
	}
	return r
}

// Settle closes the ruling that op reports as obeyed, if there is one.
func (rs *RulingSet) Settle(op Operation) {
	r := rs.ByShard[ShardID(op.Source, op.UpSchema, op.UpTable)]
	if r == nil || r.Done || !op.Done || op.ConflictStage != ConflictUnlocked {
		return
	}
	// The operation says what ran, even if the operator has changed the ruling since.
	r.Done, r.Exec = true, len(op.DDLs) > 0
	if r.Exec {
		for name, value := range r.Sets {
			rs.Waivers[name] = waiver{Seen: rs.Waivers[name].Seen, Target: value}
		}
	}
}

// digestColumns leaves collations out: a shard with no checkpoint row takes its
// schema from the target, whose collation an exec may change before the replay.
func digestColumns(info Info) string {
	var columns []byte
	for _, col := range info.TableInfoBefore.Columns {
		columns = fmt.Appendf(columns, "%q %s,", col.Name.L, col.FieldType.CompactStr())
	}
	sum := sha256.Sum256(columns)
	return fmt.Sprintf("%x", sum[:12])
}

// Release takes a ruled shard out of its lock's conflict tables, and gives it
// the schema that the target has after the ruling. It creates the lock if needed.
func (lk *LockKeeper) Release(rs *RulingSet, s Shard, tts []TargetTable) {
	info := s.Info
	ti := info.TableInfoBefore
	if rs.ByShard[s.ID()].Exec {
		ti = info.TableInfosAfter[len(info.TableInfosAfter)-1]
	}
	ti = rs.Waivers.apply(ti)
	// This is the info that `binlog-schema update` sends. TrySync adopts its schema
	// and drops the conflict table whatever it returns.
	info.DDLs, info.IgnoreConflict = []string{""}, true
	info.TableInfoBefore, info.TableInfosAfter = ti, []*model.TableInfo{ti}
	lockID, _, _, err := lk.TrySync(rs.cli, info, tts)
	log.L().Debug("released a ruled shard", zap.String("lock", lockID), zap.String("shard", s.ID()), zap.NamedError("ignored", err))

	// The lock must not count as resolved before the worker has obeyed.
	if l := lk.FindLock(lockID); l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.tryRevertDone(info.Source, info.UpSchema, info.UpTable)
	}
}
