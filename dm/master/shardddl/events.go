package shardddl

import (
	"cmp"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/cluster/shardwire"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// question is an info that is stored in etcd.
type question struct {
	*shardwire.Info
	key      string
	revision int64
	// open is set while a stock worker is blocked on the answer.
	open bool
	// parked is set once a stock worker has been told to wait. Only a wake-up then brings it back.
	parked bool
}

func (c *coordinator) onEvent(event *clientv3.Event) error {
	kv, key := event.Kv, string(event.Kv.Key)
	if strings.HasPrefix(key, store.SubtaskPrefix) {
		return c.onSubtask(kv, event.Type == mvccpb.DELETE)
	}
	switch {
	case event.Type == mvccpb.DELETE:
	case strings.HasPrefix(key, shardwire.InfoPrefix):
		if q, ok := c.decodeInfo(kv); ok {
			c.onInfo(q)
		}
	case strings.HasPrefix(key, shardwire.OperationPrefix):
		c.onOperation(kv)
	case strings.HasPrefix(key, shardwire.SourceTablesPrefix):
		c.onSourceTables(kv)
	case strings.HasPrefix(key, shardwire.RosterPrefix):
		c.onRoster(kv, "")
	}
	return nil
}

func (c *coordinator) onSubtask(kv *mvccpb.KeyValue, deleted bool) error {
	id, name, err := store.SourceAndTask(store.SubtaskPrefix, kv)
	if err != nil {
		return err
	}
	if deleted {
		return c.stopSource(name, id)
	}
	subtask, err := config.DecodeSubtask(string(kv.Value))
	if err != nil {
		return store.Corrupt(string(kv.Key), err)
	}
	if subtask.ShardMode == config.ShardNone || subtask.Mode == config.ModeFull {
		return nil
	}
	t := c.task(name)
	if t.config != nil && c.loaded && !reflect.DeepEqual(t.config.To, subtask.To) {
		return errors.New("task " + name + " has new settings for its target")
	}
	if t.sources[id] != nil {
		return nil
	}
	if t.config == nil {
		t.config, t.target = subtask, c.openTarget(subtask)
		for _, l := range t.locks {
			l.SetPessimistic(subtask.ShardMode == config.ShardPessimistic)
		}
	}
	t.sources[id] = &source{id: id, deferred: map[schema.Name]question{}}
	t.regrouped = true
	return nil
}

// regroup tells the locks of the sources that have come or gone. start-task and stop-task change all
// of a task's sources at one revision; a lock that heard of them one by one would, in between, decide
// without some of its shards.
func (c *coordinator) regroup() {
	for _, t := range c.tasks {
		if t.regrouped {
			c.sourcesChanged(t)
		}
	}
}

// stopSource clears a source's messages away. The locks keep its shards' waivers and rulings.
func (c *coordinator) stopSource(name, id string) error {
	s := c.source(name, id)
	if s == nil {
		return nil
	}
	t := c.tasks[name]
	if s.cancelEnrolment != nil {
		s.cancelEnrolment()
	}
	delete(t.sources, id)
	for _, l := range t.locks {
		maps.DeleteFunc(l.questions, func(shard optimism.Shard, _ *question) bool { return shard.Source == id })
		if len(t.sources) == 0 {
			l.stopPlan()
		}
	}
	if len(t.sources) == 0 {
		t.closeTarget()
	}
	t.regrouped = true
	return c.clearMessages(name, id)
}

// clearMessages deletes what was said about a subtask, unless it has been started again since.
func (c *coordinator) clearMessages(task, source string) error {
	if err := c.flush(); err != nil {
		return err
	}
	deletes := []clientv3.Op{
		clientv3.OpDelete(shardwire.SourceTablesKey(task, source)), clientv3.OpDelete(shardwire.RosterKey(task, source)),
		clientv3.OpDelete(shardwire.ReceiptKey(task, source)), clientv3.OpDelete(wakeKey(task, source)),
	}
	for _, prefix := range []string{shardwire.InfoPrefix, shardwire.OperationPrefix, shardwire.RosterPagePrefix} {
		deletes = append(deletes, clientv3.OpDelete(store.Prefix(prefix, task, source), clientv3.WithPrefix()))
	}
	stopped := clientv3.Compare(clientv3.CreateRevision(store.SubtaskKey(source, task)), "=", 0)
	_, err := c.Store.CommitIf(c.ctx, []clientv3.Cmp{stopped}, deletes...)
	return err
}

func (c *coordinator) decodeInfo(kv *mvccpb.KeyValue) (question, bool) {
	info, err := store.Decode[*shardwire.Info](kv)
	if err != nil || info == nil {
		c.Logger.Warn("ignoring an unreadable DDL info", zap.ByteString("key", kv.Key), zap.Error(err))
		return question{}, false
	}
	return question{Info: info, key: string(kv.Key), revision: kv.ModRevision, open: true}, true
}

func (c *coordinator) onInfo(q question) {
	s := c.source(q.Task, q.Source)
	switch {
	case s == nil:
		c.discard(q)
	case !s.enrolled || s.cancelEnrolment != nil:
		s.deferred[q.Shard().Name] = q
	case q.Question == nil && s.stock():
		c.onStockInfo(s, q)
	case q.Question == nil || q.Question.Run != s.run:
		c.discard(q)
	default:
		delete(s.deferred, q.Shard().Name)
		c.onQuestion(s, q)
	}
}

// discard deletes an info, unless its worker has put another since.
func (c *coordinator) discard(q question) { c.writes.DeleteAt(q.key, q.revision) }

func (c *coordinator) onQuestion(s *source, q question) {
	t, shard, asked := c.tasks[q.Task], q.Shard(), q.Question
	l := t.locks[q.Target()]
	if asked.Kind == shardwire.Create && asked.Actual != nil {
		if l == nil {
			l = c.newLock(t, q.Target(), asked.Actual)
		} else if l.Empty() {
			c.change(l, func() { l.Observe(asked.Actual) })
		}
	}
	switch {
	case asked.Kind == shardwire.Probe:
		c.onProbe(s, l, q)
	case asked.Kind == shardwire.Leave:
		if l != nil && !c.change(l, func() { l.Leave(shard) }) {
			c.holdAtFault(l, q)
			return
		}
		if l != nil {
			delete(l.questions, shard)
		}
		c.discard(q)
		c.writes.Delete(shardwire.OperationKey(q.Task, q.Source, shard.Name))
	case l == nil, len(asked.Steps) == 0:
		c.discard(q)
	default:
		c.announce(l, q, asked.DDL(q.DDLs))
	}
}

// onProbe says whether a target holds other shards' rows. That is not known to be false until every
// source has named its shards. The lock is nil if no shard is known to go there.
func (c *coordinator) onProbe(s *source, l *lock, q question) {
	if l != nil && q.Question.Ends {
		// The probe may have taken the place of the shard's Leave.
		c.change(l, func() { l.Leave(q.Shard()) })
	}
	shared := l != nil && (l.Head().Shared || !l.Has(q.Shard()) && !l.Empty())
	if !shared && len(c.tasks[q.Task].describeSources().Awaited) > 0 {
		s.deferred[q.Shard().Name] = q
		return
	}
	op := newOperation(q.Task, q.Target(), q.Shard(), optimism.ConflictNone)
	op.Answer = &shardwire.Answer{Run: s.run, Kind: shardwire.Probe, At: q.Question.At, Shared: shared}
	c.writes.Put(shardwire.OperationKey(q.Task, q.Source, q.Shard().Name), op)
	c.discard(q)
	if l != nil {
		l.answered[q.Shard()] = struct{}{}
	}
}

func (c *coordinator) announce(l *lock, q question, ddl optimism.DDL) {
	known := false
	switch {
	case !c.change(l, func() { _, known = l.Announce(q.Shard(), ddl, now()) }):
		c.holdAtFault(l, q)
	case known:
		l.questions[q.Shard()] = &q
	default:
		c.discard(q)
		return
	}
	delete(l.answered, q.Shard())
}

// resume takes up the infos that had to wait for a source's list of shards, in the order written.
func (c *coordinator) resume(t *task) {
	var waiting []question
	for _, s := range t.sources {
		waiting = slices.AppendSeq(waiting, maps.Values(s.deferred))
		clear(s.deferred)
	}
	slices.SortFunc(waiting, func(a, b question) int { return cmp.Compare(a.revision, b.revision) })
	for _, q := range waiting {
		c.onInfo(q)
	}
}
