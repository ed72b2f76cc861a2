package worker

import (
	"cmp"
	"context"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/cluster/store"
)

const rereadPause = 200 * time.Millisecond

// view is what etcd holds for this worker at one revision.
type view struct {
	revision int64
	keys     map[string]*mvccpb.KeyValue
	source   string
	tasks    []string
}

func (v *view) value(key string) string {
	if kv := v.keys[key]; kv != nil {
		return string(kv.Value)
	}
	return ""
}

// served returns the source that the worker has, or else the one whose relay log it keeps.
func (v *view) served(worker string) string {
	return cmp.Or(v.source, v.value(store.RelayWorkerKey(worker)))
}

// follow runs what etcd asks for until the session or ctx ends, which also ends every subtask.
func (w *worker) follow(ctx context.Context, s *session) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	defer context.AfterFunc(s.held, func() { end(context.Cause(s.held)) })()
	defer w.adopt(ctx, s, &view{})

	alive := store.KeepaliveKey(w.cfg.Name)
	changes := store.Changes(ctx, w.etcd, alive, store.BoundKey(w.cfg.Name), store.StagePrefix,
		store.SourcePrefix, store.RelayWorkerKey(w.cfg.Name), store.RelayStagePrefix, store.ValidatorStagePrefix)
	var source string
	for retry := time.After(0); ; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-changes:
		case <-w.reread:
		case <-retry:
		}
		v, err := w.read(ctx, source)
		switch {
		case err != nil:
			w.logger.Debug("cannot read etcd; trying again", zap.Error(err))
			retry = time.After(rereadPause)
		case v.keys[alive] == nil:
			return store.ErrLeaseLost
		case v.keys[alive].Lease != int64(s.lease.ID):
			return errSuperseded
		default:
			source = v.served(w.cfg.Name)
			w.adopt(ctx, s, v)
		}
	}
}

// read takes a view. The keys to read depend on the source, so it starts from a guess at that.
func (w *worker) read(ctx context.Context, guess string) (*view, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	bound := store.BoundKey(w.cfg.Name)
	reply, err := w.etcd.Txn(ctx).Then(
		store.Scan(store.Prefix(store.StagePrefix, guess)), store.Scan(store.Prefix(store.SubtaskPrefix, guess)), store.Scan(store.TaskArgsPrefix),
		clientv3.OpGet(store.SourceKey(guess)), clientv3.OpGet(bound), clientv3.OpGet(store.KeepaliveKey(w.cfg.Name)),
		clientv3.OpGet(store.RelayWorkerKey(w.cfg.Name)), clientv3.OpGet(store.RelayStageKey(guess)), store.Scan(store.Prefix(store.ValidatorStagePrefix, guess)),
	).Commit()
	if err != nil {
		return nil, err
	}
	v := &view{revision: reply.Header.Revision, keys: map[string]*mvccpb.KeyValue{}}
	for _, response := range reply.Responses {
		for _, kv := range response.GetResponseRange().Kvs {
			v.keys[string(kv.Key)] = kv
		}
	}
	if v.keys[bound] != nil {
		binding, err := store.Decode[store.Binding](v.keys[bound])
		if err != nil {
			return nil, err
		}
		v.source = binding.Source
	}
	if served := v.served(w.cfg.Name); served != guess {
		return w.read(ctx, served)
	}
	if v.source == "" {
		return v, nil
	}
	for _, kv := range reply.Responses[0].GetResponseRange().Kvs {
		_, task, err := store.SourceAndTask(store.StagePrefix, kv)
		if err != nil {
			return nil, err
		}
		if v.keys[store.SubtaskKey(v.source, task)] != nil {
			v.tasks = append(v.tasks, task)
		}
	}
	return v, nil
}

// adopt starts, steers and stops subtasks to match the view. It waits for none of them.
func (w *worker) adopt(ctx context.Context, s *session, v *view) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if v.source != w.source {
		w.logger.Info("source changed", zap.String("from", w.source), zap.String("to", v.source))
		w.source = v.source
	}
	w.adoptRelay(ctx, s.secretKey, v)
	wanted := map[*subtask]bool{}
	for _, task := range v.tasks {
		grant := grant{
			worker: w.cfg.Name, source: v.source, task: task, lease: s.lease,
			bound: v.keys[store.BoundKey(w.cfg.Name)].CreateRevision, created: v.keys[store.SubtaskKey(v.source, task)].CreateRevision,
		}
		current := w.subtasks[task]
		if current == nil || current.grant != grant {
			current = w.start(ctx, grant, s.secretKey, current)
		}
		c := configs{
			subtask: v.value(store.SubtaskKey(v.source, task)), source: v.value(store.SourceKey(v.source)),
			args: v.value(store.TaskArgsKey(v.source, task)),
		}
		if k := w.relay.Load(); k != nil {
			c.relay = k.log
		}
		current.command(order{stage: v.keys[store.StageKey(v.source, task)], configs: c})
		w.adoptValidator(current, v.keys[store.ValidatorStageKey(v.source, task)], c)
		wanted[current] = true
	}
	for _, current := range w.subtasks {
		if !wanted[current] {
			current.stop()
		}
	}
	// Revisions begin again when the masters lose their data.
	w.seen = v.revision
	close(w.advanced)
	w.advanced = make(chan struct{})
}

// start replaces previous, which may be nil, by a new subtask that begins once it has closed.
func (w *worker) start(ctx context.Context, g grant, secretKey []byte, previous *subtask) *subtask {
	ctx, stop := context.WithCancel(ctx)
	s := &subtask{
		grant: g, store: g.fence(w.etcd), secretKey: secretKey, factory: w.factory, columnMaps: w.columnMaps, metrics: &w.metrics,
		logger: w.logger.With(zap.String("task", g.task), zap.String("source", g.source)),
		life:   ctx, stop: stop, closed: make(chan struct{}), ordered: make(chan struct{}, 1),
	}
	w.subtasks[g.task] = s
	if previous != nil {
		previous.stop()
	}
	w.alive.Go(func() {
		defer close(s.closed)
		if previous != nil {
			<-previous.closed
		}
		s.serve()
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.subtasks[g.task] == s {
			delete(w.subtasks, g.task)
		}
	})
	return s
}

// grant is this process's right to run a subtask. A new lease, a new binding or a task that is
// stopped and started again each make a new one.
type grant struct {
	worker, source, task string
	lease                *store.Lease
	// bound and created are the revisions at which the binding and the subtask appeared.
	bound, created int64
}

func (g grant) fence(cli *clientv3.Client) store.Fenced {
	return store.Fenced{Client: cli, Guard: []clientv3.Cmp{
		g.lease.Holds(store.KeepaliveKey(g.worker)),
		clientv3.Compare(clientv3.CreateRevision(store.BoundKey(g.worker)), "=", g.bound),
		clientv3.Compare(clientv3.CreateRevision(store.SubtaskKey(g.source, g.task)), "=", g.created),
	}}
}
