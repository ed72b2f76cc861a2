package syncer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/shardwire"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// locks is the strategy of the shard modes: the master's locks decide, and change the target.
type locks struct {
	*run
	id           string
	task, origin string
	outbox       store.Batch
}

func newLocks(r *run) *locks {
	return &locks{run: r, id: fence.Token(), task: r.tables.Task, origin: r.tables.Source}
}

func (l *locks) enrol() error {
	var shards []shardwire.Listed
	for _, s := range l.shards {
		if s.Table != nil || l.cursorOf(s) != nil {
			shards = append(shards, shardwire.Listed{Name: s.name, Target: s.target, Table: l.asShard(s, s.Table), Passed: s.Passed})
		}
	}
	revision, err := l.env.Store.Commit(l.ctx,
		clientv3.OpDelete(store.Prefix(shardwire.RosterPagePrefix, l.task, l.origin), clientv3.WithPrefix()))
	if err != nil {
		return err
	}
	pages := shardwire.Pages(l.id, shards)
	for number, page := range pages {
		l.outbox.Put(shardwire.RosterPageKey(l.task, l.origin, number), page)
	}
	l.outbox.Together(func() {
		l.list()
		l.outbox.Put(shardwire.RosterKey(l.task, l.origin), shardwire.Roster{Run: l.id, Pages: len(pages)})
	})
	if err := l.send(); err != nil {
		return err
	}
	if revision, err = l.awaitReceipt(revision); err != nil {
		return err
	}
	operations := store.Prefix(shardwire.OperationPrefix, l.task, l.origin)
	maps, err := l.env.Store.Client.Get(l.ctx, operations, clientv3.WithPrefix(), clientv3.WithRev(revision))
	if err != nil {
		return fmt.Errorf("reading the column maps: %w", err)
	}
	for _, kv := range maps.Kvs {
		if a, ok := l.decode(kv); ok && l.shards[a.shard] != nil {
			l.shards[a.shard].columns = a.columns
		}
	}
	l.jobs.Go(func() {
		l.deliver(answer{failed: l.watch(l.ctx, operations, revision, func(kv *mvccpb.KeyValue) bool {
			if a, ok := l.decode(kv); ok {
				l.deliver(a)
			}
			return false
		}, clientv3.WithPrefix())})
	})
	return nil
}

// awaitReceipt returns the revision at which the master has enrolled this run's shards.
func (l *locks) awaitReceipt(after int64) (revision int64, err error) {
	defer l.awaiting("the master to enrol the shards, which it does once it can read the target and no ruled DDL or column rename is running there; a stock dm-master never does")()
	ctx, cancel := context.WithCancel(l.ctx)
	defer cancel()
	err = l.watch(ctx, shardwire.ReceiptKey(l.task, l.origin), after, func(kv *mvccpb.KeyValue) bool {
		receipt, err := store.Decode[shardwire.Roster](kv)
		revision = kv.ModRevision
		return err == nil && receipt.Run == l.id
	})
	return revision, err
}

// watch gives each put after a revision to visit, until that returns true. A watch that is cut off
// goes on where it was. One that has missed a put fails, and the next run asks everything again.
func (l *locks) watch(ctx context.Context, key string, after int64, visit func(*mvccpb.KeyValue) bool, options ...clientv3.OpOption) error {
	options = append(options, clientv3.WithFilterDelete(), clientv3.WithRev(after+1), clientv3.WithProgressNotify())
	for reply := range l.env.Store.Client.Watch(ctx, key, options...) {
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

func (l *locks) decode(kv *mvccpb.KeyValue) (answer, bool) {
	op, err := store.Decode[shardwire.Operation](kv)
	if err != nil || op.Answer == nil || op.Answer.Run != l.id {
		return answer{}, false
	}
	a := answer{
		shard: schema.Name{Schema: op.UpSchema, Table: op.UpTable}, questionKey: questionKey{op.Answer.Kind, op.Answer.At},
		redirect: op.Stage == optimism.ConflictResolved, columns: op.Answer.Columns, shared: op.Answer.Shared, plans: op.Answer.Plans,
	}
	if op.Stage.Held() {
		a.held = op.Message
	}
	return a, true
}

func (l *locks) ask(s *shard, q *question) {
	steps := slices.Clone(q.steps)
	for i := range steps {
		steps[i] = steps[i].WithTables(func(table *schema.Table) *schema.Table { return l.asShard(s, table) })
	}
	info := l.info(s, &shardwire.Question{Kind: q.kind, At: q.at, Before: l.asShard(s, q.before), Steps: steps, Ends: q.ends, Actual: q.actual})
	info.DDLs = q.text
	if q.before != nil {
		info.Before = q.before.TableInfo(s.name.Table)
	}
	if len(q.steps) > 0 {
		after := json.RawMessage(q.steps[0].After.TableInfo(s.name.Table))
		for range q.text {
			info.After = append(info.After, after)
		}
	}
	l.outbox.Put(shardwire.InfoKey(l.task, l.origin, s.name), info)
}

// asShard leaves out a merged table's comment. Shards are often numbered there, which would put each
// in a group of its own.
func (l *locks) asShard(s *shard, table *schema.Table) *schema.Table {
	if table == nil || table.Comment == "" || !l.merges(s.name) {
		return table
	}
	plain := *table
	plain.Comment = ""
	return l.shapes.Of(&plain)
}

func (l *locks) leave(s *shard) {
	l.outbox.Put(shardwire.InfoKey(l.task, l.origin, s.name), l.info(s, &shardwire.Question{Kind: shardwire.Leave}))
}

func (l *locks) info(s *shard, q *shardwire.Question) shardwire.Info {
	q.Run = l.id
	return shardwire.Info{
		Task: l.task, Source: l.origin, UpSchema: s.name.Schema, UpTable: s.name.Table,
		DownSchema: s.target.Schema, DownTable: s.target.Table, Question: q,
	}
}

func (l *locks) list() {
	tables := shardwire.SourceTables{Task: l.task, Source: l.origin, Tables: map[string]map[string]map[string]map[string]struct{}{}, Native: true}
	for _, s := range l.shards {
		if s.Table != nil {
			tables.Add(s.name, s.target)
		}
	}
	l.outbox.Put(shardwire.SourceTablesKey(l.task, l.origin), tables)
}

func (l *locks) send() error { return l.outbox.Commit(l.ctx, l.env.Store) }
