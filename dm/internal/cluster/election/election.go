// Package election chooses the leading master on stock DM's keys: each master keeps a key under a
// lease, and the oldest key leads.
package election

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
)

const (
	// leaseSeconds is about how long a cluster goes without a leader when the old one dies.
	leaseSeconds = 6
	retryPause   = 200 * time.Millisecond
)

var (
	errDeposed = errors.New("the election key is gone")
	errOrdered = errors.New("an operator has evicted or readmitted this master")
)

// Election is one master's part in the election.
type Election struct {
	cli    *clientv3.Client
	self   store.Candidate
	logger *zap.Logger

	mu     sync.Mutex
	leader store.Candidate
	moved  chan struct{}
	// evicted keeps this master out of the queue. ordered signals that it may have changed.
	evicted atomic.Bool
	ordered chan struct{}
}

// New returns the part of self, which Run plays.
func New(cli *clientv3.Client, self store.Candidate, logger *zap.Logger) *Election {
	return &Election{cli: cli, self: self, logger: logger, moved: make(chan struct{}), ordered: make(chan struct{}, 1)}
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

// Evict makes this master step down, and stay out of elections until Readmit or its next start. It
// still follows the leader. The last master that stands is not evicted.
func (e *Election) Evict(ctx context.Context) error {
	queue, err := e.queue(ctx)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(queue, func(kv *mvccpb.KeyValue) bool { return !e.owns(kv) }) {
		return dmerr.BadRequest.New("no master but %q stands for election, so the cluster would have no leader", e.self.Name).
			Fix("Start another master, or run `operate-leader cancel-evict` on one that is evicted.")
	}
	e.order(true)
	return nil
}

// Readmit undoes Evict. The master queues behind the others.
func (e *Election) Readmit() { e.order(false) }

func (e *Election) order(evicted bool) {
	e.evicted.Store(evicted)
	select {
	case e.ordered <- struct{}{}:
	default:
	}
}

func (e *Election) owns(kv *mvccpb.KeyValue) bool {
	candidate, err := store.Decode[store.Candidate](kv)
	return err == nil && candidate.Name == e.self.Name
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
		if errors.Is(err, errOrdered) && lease.Revoke() == nil {
			e.logger.Info("election order obeyed", zap.Bool("evicted", e.evicted.Load()))
			continue
		}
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

	var key string
	evicted := e.evicted.Load()
	if !evicted {
		var err error
		if key, err = e.enter(ctx, lease); err != nil {
			return err
		}
	}
	changes, leading := store.Changes(ctx, e.cli, store.LeaderPrefix), false
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-changes:
		case <-e.ordered:
		}
		if e.evicted.Load() != evicted {
			return errOrdered
		}
		queue, err := e.queue(ctx)
		if err != nil {
			return err
		}
		place := slices.IndexFunc(queue, func(kv *mvccpb.KeyValue) bool { return kv.Lease == int64(lease.ID) })
		if place < 0 && !evicted {
			return errDeposed
		}
		if len(queue) == 0 {
			e.observe(store.Candidate{})
			continue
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
		if e.owns(kv) {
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
