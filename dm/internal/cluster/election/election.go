// Package election chooses the leading master on stock DM's keys: each master keeps a key under a
// lease, and the oldest key leads.
package election

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
)

const (
	// leaseSeconds is about how long a cluster goes without a leader when the old one dies.
	leaseSeconds = 6
	retryPause   = 200 * time.Millisecond
)

var errDeposed = errors.New("the election key is gone")

// Election is one master's part in the election.
type Election struct {
	cli    *clientv3.Client
	self   store.Candidate
	logger *zap.Logger

	mu     sync.Mutex
	leader store.Candidate
	moved  chan struct{}
}

// New returns the part of self, which Run plays.
func New(cli *clientv3.Client, self store.Candidate, logger *zap.Logger) *Election {
	return &Election{cli: cli, self: self, logger: logger, moved: make(chan struct{})}
}

// Leader returns the leader as last seen, which is zero if there is none, and a channel that
// closes when that changes.
func (e *Election) Leader() (store.Candidate, <-chan struct{}) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.leader, e.moved
}

func (e *Election) observe(leader store.Candidate) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if leader != e.leader {
		close(e.moved)
		e.leader, e.moved = leader, make(chan struct{})
	}
}

// Run stands for election until ctx ends, and then steps down. It calls lead for each term that it
// wins, with a context that ends with the term and a store that refuses writes after it. Terms do
// not overlap. If lead returns early, a new term follows.
func (e *Election) Run(ctx context.Context, lead func(context.Context, store.Fenced) error) {
	for {
		lease, held, err := store.NewLease(ctx, e.cli, leaseSeconds, e.logger)
		if err == nil {
			err = e.stand(held, lease, lead)
			lease.Abandon()
		}
		e.observe(store.Candidate{})
		if ctx.Err() == nil {
			e.logger.Warn("standing for election again", zap.Error(err))
		}
		if rpc.Pause(ctx, retryPause) {
			continue
		}
		if lease != nil {
			if err := lease.Revoke(); err != nil {
				e.logger.Warn("cannot step down; the election key is left to expire", zap.Error(err))
			}
		}
		return
	}
}

func (e *Election) stand(ctx context.Context, lease *store.Lease, lead func(context.Context, store.Fenced) error) error {
	var term sync.WaitGroup
	defer term.Wait()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)

	key, err := e.enter(ctx, lease)
	if err != nil {
		return err
	}
	changes, leading := store.Changes(ctx, e.cli, store.LeaderPrefix), false
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-changes:
		}
		queue, err := e.queue(ctx)
		if err != nil {
			return err
		}
		place := slices.IndexFunc(queue, func(kv *mvccpb.KeyValue) bool { return kv.Lease == int64(lease.ID) })
		if place < 0 {
			return errDeposed
		}
		leader, err := store.Decode[store.Candidate](queue[0])
		if err != nil {
			return err
		}
		e.observe(leader)
		if place == 0 && !leading {
			leading = true
			term.Go(func() { end(lead(ctx, store.Fenced{Client: e.cli, Guard: []clientv3.Cmp{lease.Holds(key)}})) })
		}
	}
}

// enter puts this master's key. A key that an earlier process of the same name left behind is
// moved to the new lease, which keeps its place in the queue and fences its old holder.
func (e *Election) enter(ctx context.Context, lease *store.Lease) (string, error) {
	queue, err := e.queue(ctx)
	if err != nil {
		return "", err
	}
	var own []string
	for _, kv := range queue {
		if candidate, err := store.Decode[store.Candidate](kv); err == nil && candidate.Name == e.self.Name {
			own = append(own, string(kv.Key))
		}
	}
	if len(own) == 0 {
		own = []string{fmt.Sprintf("%s%x", store.LeaderPrefix, int64(lease.ID))}
	}
	ops := []clientv3.Op{store.PutJSON(own[0], e.self, clientv3.WithLease(lease.ID))}
	for _, spare := range own[1:] {
		ops = append(ops, clientv3.OpDelete(spare))
	}
	_, err = e.cli.Txn(ctx).Then(ops...).Commit()
	return own[0], err
}

// queue returns the election keys, oldest first.
func (e *Election) queue(ctx context.Context) ([]*mvccpb.KeyValue, error) {
	found, err := store.Read(ctx, e.cli, store.Scan(store.LeaderPrefix, clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortAscend)))
	if err != nil {
		return nil, err
	}
	return found[0], nil
}
