package store

import (
	"context"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const rewatchPause = 100 * time.Millisecond

// Changes signals whenever a key under one of the prefixes may have changed, until ctx ends.
//
// It also signals each time a watch is set up. A caller that reads afresh after every signal
// therefore misses nothing, even across a compaction or a lost connection.
func Changes(ctx context.Context, cli *clientv3.Client, prefixes ...string) <-chan struct{} {
	changed := make(chan struct{}, 1)
	for _, prefix := range prefixes {
		go func() {
			for ctx.Err() == nil {
				watch(ctx, cli, prefix, changed)
				select {
				case <-ctx.Done():
				case <-time.After(rewatchPause):
				}
			}
		}()
	}
	return changed
}

func watch(ctx context.Context, cli *clientv3.Client, prefix string, changed chan<- struct{}) {
	// Without WithRequireLeader, a member that is cut off from the others would stay silent.
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	for reply := range cli.Watch(ctx, prefix, clientv3.WithPrefix(), clientv3.WithCreatedNotify()) {
		if reply.Err() != nil {
			return
		}
		select {
		case changed <- struct{}{}:
		default:
		}
	}
}

// Scan returns the read of every key under a prefix.
func Scan(prefix string, options ...clientv3.OpOption) clientv3.Op {
	return clientv3.OpGet(prefix, append(options, clientv3.WithPrefix())...)
}

// Read runs several reads at one revision and returns the keys that each found.
func Read(ctx context.Context, cli *clientv3.Client, reads ...clientv3.Op) ([][]*mvccpb.KeyValue, error) {
	reply, err := cli.Txn(ctx).Then(reads...).Commit()
	if err != nil {
		return nil, fmt.Errorf("reading etcd: %w", err)
	}
	found := make([][]*mvccpb.KeyValue, len(reads))
	for i, response := range reply.Responses {
		found[i] = response.GetResponseRange().Kvs
	}
	return found, nil
}

// Native reports whether a worker is online and is ours rather than stock's. The leases are
// compared because the mark of a killed worker lingers after a stock one has taken its name.
func Native(ctx context.Context, cli *clientv3.Client, worker string) (bool, error) {
	found, err := Read(ctx, cli, clientv3.OpGet(KeepaliveKey(worker)), clientv3.OpGet(NativeWorkerKey(worker)))
	if err != nil {
		return false, err
	}
	alive, mark := found[0], found[1]
	return len(alive) == 1 && len(mark) == 1 && alive[0].Lease == mark[0].Lease, nil
}
