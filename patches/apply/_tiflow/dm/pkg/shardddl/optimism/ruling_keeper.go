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
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	"github.com/pingcap/tiflow/dm/pkg/etcdutil"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// rulingsPath is the etcd prefix of all rulings.
// k/v: hex(task-name)/hex(lock-ID) -> RulingSet.
const rulingsPath = "/dm-master/shardddl-optimism/rulings/"

// RulingKeeper reads and writes rulings in etcd. It remembers which locks have
// any, so that the DDLs of all other locks cost no request. Only the leader
// writes rulings, and it must call Recover first.
type RulingKeeper struct {
	// keys holds every key that may exist. One too many costs just a read.
	keys sync.Map
}

func taskRulingsPath(task string) string {
	return fmt.Sprintf("%s%x/", rulingsPath, task)
}

// Recover learns which locks have rulings from earlier leaders.
func (rk *RulingKeeper) Recover(cli *clientv3.Client) error {
	resp, err := doOps(cli, clientv3.OpGet(rulingsPath, clientv3.WithPrefix(), clientv3.WithKeysOnly()))
	if err != nil {
		return err
	}
	for _, kv := range resp.Responses[0].GetResponseRange().Kvs {
		rk.keys.Store(string(kv.Key), struct{}{})
	}
	return nil
}

// Load returns a copy of a lock's rulings, which is empty if nobody has unlocked it.
func (rk *RulingKeeper) Load(cli *clientv3.Client, task, lockID string) (*RulingSet, error) {
	rs := &RulingSet{
		ByShard: map[string]*Ruling{},
		Waivers: waivers{},
		keeper:  rk,
		cli:     cli,
		key:     fmt.Sprintf("%s%x", taskRulingsPath(task), lockID),
	}
	if _, ok := rk.keys.Load(rs.key); !ok {
		return rs, nil
	}
	resp, err := doOps(cli, clientv3.OpGet(rs.key))
	if err != nil {
		return nil, err
	}
	for _, kv := range resp.Responses[0].GetResponseRange().Kvs {
		if err = json.Unmarshal(kv.Value, rs); err != nil {
			return nil, err
		}
		rs.stored = string(kv.Value)
	}
	return rs, nil
}

// RemoveTask drops every ruling and waiver of a task.
func (rk *RulingKeeper) RemoveTask(cli *clientv3.Client, task string) error {
	prefix := taskRulingsPath(task)
	if _, err := doOps(cli, clientv3.OpDelete(prefix, clientv3.WithPrefix())); err != nil {
		return err
	}
	rk.keys.Range(func(key, _ any) bool {
		if strings.HasPrefix(key.(string), prefix) {
			rk.keys.Delete(key)
		}
		return true
	})
	return nil
}

// Save writes the set if it has changed. An empty one leaves no key behind.
func (rs *RulingSet) Save() error {
	op, value := clientv3.OpDelete(rs.key), ""
	if len(rs.ByShard) > 0 || len(rs.Waivers) > 0 {
		data, err := json.Marshal(rs)
		if err != nil {
			return err
		}
		value = string(data)
		op = clientv3.OpPut(rs.key, value)
	}
	if value == rs.stored {
		return nil
	}
	// The key is noted first, because a write that reports an error may have taken effect.
	rs.keeper.keys.Store(rs.key, struct{}{})
	if _, err := doOps(rs.cli, op); err != nil {
		return err
	}
	if rs.stored = value; value == "" {
		rs.keeper.keys.Delete(rs.key)
	}
	return nil
}

func doOps(cli *clientv3.Client, ops ...clientv3.Op) (*clientv3.TxnResponse, error) {
	resp, _, err := etcdutil.DoTxnWithRepeatable(cli, etcdutil.ThenOpFunc(ops...))
	return resp, err
}
