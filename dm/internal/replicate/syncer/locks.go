package syncer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/shardwire"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// locks is the way to the master's locks, through etcd. enrol, list and ask are for the run's loop.
type locks struct {
	*background
	store        store.Fenced
	task, source string

	// id names the latest enrolment, and leave ends its watch.
	id    string
	leave context.CancelFunc

	// outbox gathers messages while the last ones are being sent, so that a rollout shares transactions.
	mu     sync.Mutex
	outbox store.Batch
	// queued is set while someone is on the way to send the outbox. sending is held by whoever writes to etcd.
	queued  bool
	sending sync.Mutex
}

func (l *locks) put(key string, value any) {
	if l.id == "" {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.outbox.Put(key, value); !l.queued {
		l.queued = true
		l.aside(func() outcome { return fatal(l.send()) }, fatal)
	}
}

func (l *locks) send() error {
	l.sending.Lock()
	defer l.sending.Unlock()
	var batch store.Batch
	l.mu.Lock()
	batch.Extend(&l.outbox)
	l.queued = false
	l.mu.Unlock()
	return batch.Commit(l.ctx, l.store)
}

func (l *locks) ask(e flow.Ask) {
	q := e.Question
	q.Run = l.id
	info := shardwire.Info{
		Task: l.task, Source: l.source, UpSchema: e.Shard.Schema, UpTable: e.Shard.Table,
		DownSchema: e.Target.Schema, DownTable: e.Target.Table, DDLs: e.Text, Question: &q,
	}
	if q.Before != nil {
		info.Before = q.Before.TableInfo(e.Shard.Table)
	}
	if len(q.Steps) > 0 {
		after := json.RawMessage(q.Steps[0].After.TableInfo(e.Shard.Table))
		for range e.Text {
			info.After = append(info.After, after)
		}
	}
	l.put(shardwire.InfoKey(l.task, l.source, e.Shard), info)
}

func (l *locks) list(shards []shardwire.Listed) {
	l.put(shardwire.SourceTablesKey(l.task, l.source), l.sourceTables(shards))
}

func (l *locks) sourceTables(shards []shardwire.Listed) shardwire.SourceTables {
	tables := shardwire.SourceTables{Task: l.task, Source: l.source, Tables: map[string]map[string]map[string]map[string]struct{}{}, Native: true}
	for _, s := range shards {
		if s.Table != nil {
			tables.Add(s.Name, s.Target)
		}
	}
	return tables
}

func (l *locks) enrol(shards []shardwire.Listed) {
	if l.leave != nil {
		l.leave()
	}
	ctx, leave := context.WithCancel(l.ctx)
	id := fence.Token()
	l.id, l.leave = id, leave
	// Once a later enrolment has begun, nothing of this one reaches the Flow.
	current := func(input flow.Input, err error) outcome {
		return func() (flow.Input, error) {
			if l.id != id {
				return nil, nil
			}
			return input, err
		}
	}
	l.aside(func() outcome {
		return current(nil, l.serve(ctx, id, shards, func(input flow.Input) { l.deliver(current(input, nil)) }))
	}, fatal)
}

// serve enrols the shards, and then passes on the master's answers until ctx ends.
func (l *locks) serve(ctx context.Context, id string, shards []shardwire.Listed, deliver func(flow.Input)) error {
	revision, err := l.putRoster(ctx, id, shards)
	if err != nil {
		return err
	}
	if revision, err = l.awaitReceipt(ctx, id, revision); err != nil {
		return err
	}
	operations := store.Prefix(shardwire.OperationPrefix, l.task, l.source)
	maps, err := l.store.Client.Get(ctx, operations, clientv3.WithPrefix(), clientv3.WithRev(revision))
	if err != nil {
		return fmt.Errorf("reading the column maps: %w", err)
	}
	var enrolled flow.Enrolled
	for _, kv := range maps.Kvs {
		if answer, ok := decode(kv, id); ok {
			enrolled.Answers = append(enrolled.Answers, answer)
		}
	}
	deliver(enrolled)
	return l.watch(ctx, operations, revision, func(kv *mvccpb.KeyValue) bool {
		if answer, ok := decode(kv, id); ok {
			deliver(answer)
		}
		return false
	}, clientv3.WithPrefix())
}

// putRoster returns a revision before the roster's. It is not cut short by a later enrolment, whose roster it could then overtake.
func (l *locks) putRoster(ctx context.Context, id string, shards []shardwire.Listed) (int64, error) {
	l.sending.Lock()
	defer l.sending.Unlock()
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	revision, err := l.store.Commit(l.ctx, clientv3.OpDelete(store.Prefix(shardwire.RosterPagePrefix, l.task, l.source), clientv3.WithPrefix()))
	if err != nil {
		return 0, err
	}
	var batch store.Batch
	pages := shardwire.Pages(id, shards)
	for number, page := range pages {
		batch.Put(shardwire.RosterPageKey(l.task, l.source, number), page)
	}
	batch.Together(func() {
		batch.Put(shardwire.SourceTablesKey(l.task, l.source), l.sourceTables(shards))
		batch.Put(shardwire.RosterKey(l.task, l.source), shardwire.Roster{Run: id, Pages: len(pages)})
	})
	return revision, batch.Commit(l.ctx, l.store)
}

// awaitReceipt returns the revision at which the master has enrolled the shards.
func (l *locks) awaitReceipt(ctx context.Context, id string, after int64) (revision int64, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	err = l.watch(ctx, shardwire.ReceiptKey(l.task, l.source), after, func(kv *mvccpb.KeyValue) bool {
		receipt, err := store.Decode[shardwire.Roster](kv)
		revision = kv.ModRevision
		return err == nil && receipt.Run == id
	})
	return revision, err
}

// watch gives each put after a revision to visit, until that returns true. A watch that is cut off
// goes on where it was. One that has missed a put fails, and the next run asks everything again.
func (l *locks) watch(ctx context.Context, key string, after int64, visit func(*mvccpb.KeyValue) bool, options ...clientv3.OpOption) error {
	options = append(options, clientv3.WithFilterDelete(), clientv3.WithRev(after+1), clientv3.WithProgressNotify())
	for reply := range l.store.Client.Watch(ctx, key, options...) {
		if err := reply.Err(); err != nil {
			return fmt.Errorf("watching for the master's answers: %w", err)
		}
		for _, event := range reply.Events {
			if visit(event.Kv) {
				return nil
			}
		}
	}
	return errors.Join(dmerr.Fenced.New("the watch for the master's answers has ended"), ctx.Err())
}

func decode(kv *mvccpb.KeyValue, id string) (flow.Answer, bool) {
	op, err := store.Decode[shardwire.Operation](kv)
	if err != nil || op.Answer == nil || op.Answer.Run != id {
		return flow.Answer{}, false
	}
	answer := flow.Answer{Shard: schema.Name{Schema: op.UpSchema, Table: op.UpTable}, Answer: *op.Answer, Redirect: op.Stage == optimism.ConflictResolved}
	if op.Stage.Held() {
		answer.Held = op.Message
	}
	return answer, true
}
