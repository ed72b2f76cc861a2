package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

// ShardName returns a shard's name as locks give it.
func ShardName(source string, table *Table) string { return source + "-" + table.String() }

// LockID returns the ID of the lock on a target table.
func LockID(task string, target *Table) string { return task + "-" + target.String() }

// The stages in which a shard waits for an unlock.
var heldStages = []string{"skip and wait for redirect", "detected"}

// Held returns, sorted, the shards of a task that wait for an unlock. Stock programs do not list
// them, so where the master or dmctl is one, they are read from the master's answers in etcd.
func (c *Cluster) Held(task string) (shards []string, err error) {
	if c.Dmctl.Stock() || slices.ContainsFunc(c.Masters, func(n *Node) bool { return n.Program.Stock() }) {
		shards, err = c.heldInEtcd(task)
	} else {
		shards, err = c.heldInLocks(task)
	}
	slices.Sort(shards)
	return slices.Compact(shards), err
}

func (c *Cluster) heldInLocks(task string) (shards []string, err error) {
	locks, err := c.Locks(task)
	for _, lock := range locks {
		for _, held := range lock.Held {
			if slices.Contains(heldStages, held.Stage) {
				shards = append(shards, held.Shard)
			}
		}
	}
	return shards, err
}

func (c *Cluster) heldInEtcd(task string) (shards []string, err error) {
	operations, err := c.Keys(fmt.Sprintf("/dm-master/shardddl-optimism/operation/%x/", task))
	for _, text := range operations {
		var operation struct {
			Source   string
			Database string `json:"up-schema"`
			Table    string `json:"up-table"`
			Stage    string `json:"conflict-stage"`
		}
		if err := json.Unmarshal([]byte(text), &operation); err != nil {
			return nil, err
		}
		if slices.Contains(heldStages, operation.Stage) {
			shards = append(shards, ShardName(operation.Source, &Table{Database: operation.Database, Name: operation.Table}))
		}
	}
	return shards, err
}

// AwaitHeld waits until exactly these shards of the task, named by ShardName, wait for an unlock.
func (c *Cluster) AwaitHeld(task string, shards ...string) {
	c.t.Helper()
	want := slices.Sorted(slices.Values(shards))
	c.Await(fmt.Sprintf("the held shards to be %v", want), func() error {
		held, err := c.Held(task)
		if err == nil && !slices.Equal(held, want) {
			return fmt.Errorf("held: %v", held)
		}
		return err
	})
}

// AwaitBlocked waits until the status shows the shard as blocked, and returns that entry.
func (c *Cluster) AwaitBlocked(task, shard string) (blocked HeldShard) {
	c.t.Helper()
	c.Await(shard+" to be blocked", func() error {
		subtasks, err := c.Status(task)
		if err != nil {
			return err
		}
		for _, subtask := range subtasks {
			for _, blocked = range subtask.Sync.HeldShards {
				if blocked.Shard == shard && blocked.Stage == "blocked" {
					return nil
				}
			}
		}
		return fmt.Errorf("the subtasks are %+v", subtasks)
	})
	return blocked
}

// Etcd connects to the masters' store. The caller closes the client.
func (c *Cluster) Etcd() (*clientv3.Client, error) {
	config := clientv3.Config{Endpoints: c.MasterAddrs(), Logger: zap.NewNop()}
	if files, secure := c.certs["dmctl"]; secure {
		var err error
		if config.TLS, err = (transport.TLSInfo{TrustedCAFile: files.CA, CertFile: files.Cert, KeyFile: files.Key}).ClientConfig(); err != nil {
			return nil, err
		}
	}
	return clientv3.New(config)
}

// Keys returns the keys and values under a prefix of the masters' store.
func (c *Cluster) Keys(prefix string) (map[string]string, error) {
	client, err := c.Etcd()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(c.t.Context(), 10*time.Second)
	defer cancel()
	found, err := client.Get(ctx, prefix, clientv3.WithPrefix())
	if err != nil {
		return nil, err
	}
	keys := map[string]string{}
	for _, pair := range found.Kvs {
		keys[string(pair.Key)] = string(pair.Value)
	}
	return keys, nil
}
