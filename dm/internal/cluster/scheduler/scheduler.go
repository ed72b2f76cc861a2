package scheduler

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
)

const retryPause = 500 * time.Millisecond

// Scheduler changes the cluster during one term of leadership.
type Scheduler struct {
	store  store.Fenced
	logger *zap.Logger
	// mu spans each read and the write that depends on it. The fence keeps other masters out.
	mu sync.Mutex
}

// New returns a scheduler that writes through the leader's fence.
func New(fenced store.Fenced, logger *zap.Logger) *Scheduler {
	return &Scheduler{store: fenced, logger: logger}
}

// Load reads the cluster.
func (s *Scheduler) Load(ctx context.Context) (*Cluster, error) { return Load(ctx, s.store.Client) }

// Run keeps sources bound as workers come and go, until ctx ends or the fence refuses a write.
func (s *Scheduler) Run(ctx context.Context) error {
	changes := store.Changes(ctx, s.store.Client, store.KeepalivePrefix, store.WorkerPrefix, store.SourcePrefix, store.RelayWorkerPrefix)
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changes:
		case <-retry:
		}
		retry = nil
		if _, err := s.Balance(ctx); dmerr.Fenced.Has(err) {
			return err
		} else if err != nil && ctx.Err() == nil {
			s.logger.Warn("cannot bind sources; trying again", zap.Error(err))
			retry = time.After(retryPause)
		}
	}
}

// Balance takes sources from lost workers and gives unbound ones to free workers. It returns a
// revision at which that is done.
func (s *Scheduler) Balance(ctx context.Context) (int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.balance(ctx); err != nil {
		return 0, err
	}
	return s.store.Commit(ctx)
}

func (s *Scheduler) balance(ctx context.Context) error {
	c, err := s.Load(ctx)
	if err != nil {
		return err
	}
	for _, w := range c.Workers {
		if w.Source == "" || w.Online && c.HasSource(w.Source) {
			continue
		}
		if _, err := s.store.Commit(ctx, clientv3.OpDelete(store.BoundKey(w.Name))); err != nil {
			return err
		}
		s.logger.Warn("source unbound", zap.String("source", w.Source), zap.String("worker", w.Name), zap.Bool("online", w.Online))
		w.Source = ""
	}
	for _, binding := range c.assign() {
		if _, err := s.store.Commit(ctx, bind(binding)...); err != nil {
			return err
		}
		s.logger.Info("source bound", zap.String("source", binding.Source), zap.String("worker", binding.Worker))
	}
	return nil
}

func bind(b store.Binding) []clientv3.Op {
	return []clientv3.Op{store.PutJSON(store.BoundKey(b.Worker), b), store.PutJSON(store.LastBoundKey(b.Worker), b)}
}

// assign gives the unbound sources to free workers, in c, and returns the new bindings.
func (c *Cluster) assign() []store.Binding {
	var bindings []store.Binding
	give := func(w *Worker, source string) {
		w.Source = source
		bindings = append(bindings, store.Binding{Source: source, Worker: w.Name})
	}
	// Workers that keep a relay log choose first, then those that return, so that no stranger takes a source whose files they hold.
	recent := slices.SortedStableFunc(slices.Values(c.Workers), func(a, b *Worker) int { return cmp.Compare(b.lastBound, a.lastBound) })
	for _, relayOnly := range []bool{true, false} {
		for _, w := range recent {
			if source := cmp.Or(w.Relay, w.lastSource); (w.Relay != "" || !relayOnly) && w.takes(source) && c.HasSource(source) && c.WorkerOf(source) == nil {
				give(w, source)
			}
		}
	}
	// When workers are short, sources with tasks go first.
	for _, busy := range []bool{true, false} {
		for _, source := range c.Sources {
			if c.WorkerOf(source) != nil || busy && len(c.TasksOn(source)) == 0 {
				continue
			}
			// A stock worker can serve less than one of ours.
			takes := func(w *Worker) bool { return w.takes(source) }
			if w := cmp.Or(c.find(func(w *Worker) bool { return takes(w) && w.Native }), c.find(takes)); w != nil {
				give(w, source)
			}
		}
	}
	return bindings
}

// change reads the cluster, commits what decide makes of it, and returns the revision.
func (s *Scheduler) change(ctx context.Context, decide func(*Cluster) ([]clientv3.Op, error)) (int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, err := s.Load(ctx)
	if err != nil {
		return 0, err
	}
	ops, err := decide(c)
	if err != nil {
		return 0, err
	}
	return s.store.Commit(ctx, ops...)
}

// Register records a worker. Its name can move to a new address while it is offline, or if the
// caller has found that the address given as silent does not answer and the worker there is ours,
// which the newcomer then fences off.
func (s *Scheduler) Register(ctx context.Context, worker store.Worker, silent string) error {
	_, err := s.change(ctx, func(c *Cluster) ([]clientv3.Op, error) {
		known := c.Worker(worker.Name)
		if known != nil && known.Addr == worker.Addr {
			return nil, nil
		}
		if known != nil && known.Online && (!known.Native || known.Addr != silent) {
			return nil, dmerr.WorkerNameTaken.New("worker %q is online at %s", known.Name, known.Addr).
				Fix("Give this worker another --name, or stop the other one first.")
		}
		return []clientv3.Op{store.PutJSON(store.WorkerKey(worker.Name), worker)}, nil
	})
	return err
}

// Unregister forgets a worker that is offline.
func (s *Scheduler) Unregister(ctx context.Context, name string) error {
	_, err := s.change(ctx, func(c *Cluster) ([]clientv3.Op, error) {
		switch w := c.Worker(name); {
		case w == nil:
			return nil, UnknownWorker(name)
		case w.Online:
			return nil, dmerr.BadRequest.New("worker %q is online", name).Fix("Stop it first. A killed one counts as online until its keepalive-ttl is out.")
		}
		return []clientv3.Op{
			clientv3.OpDelete(store.WorkerKey(name)), clientv3.OpDelete(store.BoundKey(name)),
			clientv3.OpDelete(store.LastBoundKey(name)), clientv3.OpDelete(store.RelayWorkerKey(name)),
		}, nil
	})
	return err
}

// UnknownWorker is the refusal for a worker that has never registered.
func UnknownWorker(name string) error {
	return dmerr.BadRequest.New("there is no worker %q", name).Fix("List them with `list-member --worker`.")
}
