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
	"github.com/pingcap/tiflow/dm/common"
	"github.com/pingcap/tiflow/dm/pkg/etcdutil"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Shard is an upstream table's latest info and operation. The two may be out of step.
type Shard struct {
	Info Info
	Op   Operation
}

// ID returns the ShardID.
func (s Shard) ID() string {
	return ShardID(s.Info.Source, s.Info.UpSchema, s.Info.UpTable)
}

// Held reports whether a conflict keeps the shard's rows back.
func (s Shard) Held() bool {
	return s.Op.ConflictStage == ConflictDetected || s.Op.ConflictStage == ConflictSkipWaitRedirect
}

// Answered reports whether the operation is the answer to the info, and not to an earlier one.
func (s Shard) Answered() bool {
	return s.Op.Revision > s.Info.Revision
}

// Complete reports whether the info has the schemas around each of its DDLs. TrySync refuses any other.
func (s Shard) Complete() bool {
	return s.Info.TableInfoBefore != nil && len(s.Info.DDLs) > 0 && len(s.Info.DDLs) == len(s.Info.TableInfosAfter)
}

func (s Shard) key(adapter common.KeyAdapter) string {
	return adapter.Encode(s.Info.Task, s.Info.Source, s.Info.UpSchema, s.Info.UpTable)
}

// GetShards returns the lock's shards that have announced a DDL, at one revision and in key order.
func GetShards(cli *clientv3.Client, lock *Lock) ([]Shard, error) {
	infoKeys, opKeys := common.ShardDDLOptimismInfoKeyAdapter, common.ShardDDLOptimismOperationKeyAdapter
	resp, err := doOps(cli,
		clientv3.OpGet(infoKeys.Encode(lock.Task), clientv3.WithPrefix()),
		clientv3.OpGet(opKeys.Encode(lock.Task), clientv3.WithPrefix()))
	if err != nil {
		return nil, err
	}
	infoKVs, opKVs := resp.Responses[0].GetResponseRange().Kvs, resp.Responses[1].GetResponseRange().Kvs

	ops := make(map[string]Operation, len(opKVs))
	for _, kv := range opKVs {
		var op Operation
		if op, err = operationFromJSON(string(kv.Value)); err != nil {
			return nil, err
		}
		op.Revision = kv.ModRevision
		ops[string(kv.Key)] = op
	}

	members := lock.Ready()
	shards := make([]Shard, 0, len(infoKVs))
	for _, kv := range infoKVs {
		var s Shard
		if s.Info, err = infoFromJSON(string(kv.Value)); err != nil {
			return nil, err
		}
		s.Info.Version, s.Info.Revision, s.Op = kv.Version, kv.ModRevision, ops[s.key(opKeys)]
		_, member := members[s.Info.Source][s.Info.UpSchema][s.Info.UpTable]
		if member && s.Complete() && !s.Info.IgnoreConflict {
			shards = append(shards, s)
		}
	}
	return shards, nil
}

// Answer puts an operation for the shard, unless the worker has put another info since:
// a worker takes any operation later than its info as the answer, even a redirect.
func (s Shard) Answer(cli *clientv3.Client, stage ConflictStage, ddls []string) error {
	i := s.Info
	value, err := NewOperation(genDDLLockID(i), i.Task, i.Source, i.UpSchema, i.UpTable, ddls, stage, "", false, nil).toJSON()
	if err != nil {
		return err
	}
	current := clientv3.Compare(clientv3.ModRevision(s.key(common.ShardDDLOptimismInfoKeyAdapter)), "<", i.Revision+1)
	put := clientv3.OpPut(s.key(common.ShardDDLOptimismOperationKeyAdapter), value)
	_, _, err = etcdutil.DoTxnWithRepeatable(cli, etcdutil.FullOpFunc([]clientv3.Cmp{current}, []clientv3.Op{put}, nil))
	return err
}
