package shardddl

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/cluster/shardwire"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// snapshot holds the keys under each prefix at one revision.
type snapshot map[string][]*mvccpb.KeyValue

// load reads the locks as the last leader stored them, takes up what it left undone, and returns the
// revision from which to watch.
func (c *coordinator) load() (int64, error) {
	found, revision, err := c.read(func(prefix string) string { return prefix },
		store.SubtaskPrefix, wakePrefix, shardwire.RosterPrefix, shardwire.ReceiptPrefix,
		shardwire.SourceTablesPrefix, shardwire.InfoPrefix, shardwire.OperationPrefix)
	if err != nil {
		return 0, err
	}
	// The subtask started last has the settings by which the target is reached.
	slices.SortFunc(found[store.SubtaskPrefix], func(a, b *mvccpb.KeyValue) int { return cmp.Compare(b.ModRevision, a.ModRevision) })
	for _, kv := range found[store.SubtaskPrefix] {
		if err := c.onSubtask(kv, false); err != nil {
			return 0, err
		}
	}
	if err := restoreLocks(found, func(state *optimism.Lock, groups map[int]struct{}) {
		c.task(state.Head().Task).add(state).storedGroups = groups
	}); err != nil {
		return 0, err
	}
	if err := c.loadSources(found); err != nil {
		return 0, err
	}
	c.loadQuestions(found)
	for _, l := range c.runningLocks("") {
		c.consult(l, func() { c.briefDiverged(l) })
	}
	return revision, nil
}

var lockPrefixes = []string{headPrefix, groupPrefix, memberPrefix, partPrefix, redoPrefix}

// read returns the keys under the locks' prefixes and some more, each narrowed by a function.
func (c *coordinator) read(narrow func(prefix string) string, more ...string) (snapshot, int64, error) {
	prefixes := slices.Concat(lockPrefixes, more)
	reads := make([]clientv3.Op, len(prefixes))
	for i, prefix := range prefixes {
		reads[i] = store.Scan(narrow(prefix))
	}
	reply, err := c.Store.Client.Txn(c.ctx).Then(reads...).Commit()
	if err != nil {
		return nil, 0, fmt.Errorf("reading the shard DDL locks: %w", err)
	}
	found := snapshot{}
	for i, prefix := range prefixes {
		found[prefix] = reply.Responses[i].GetResponseRange().Kvs
	}
	return found, reply.Header.Revision, c.unpack(found)
}

// reloadLock replaces a lock's state with what is stored of it, which has no sources yet.
func (c *coordinator) reloadLock(l *lock) error {
	found, _, err := c.read(func(prefix string) string { return store.Prefix(prefix, l.task.name) })
	if err != nil {
		return err
	}
	head := l.Head()
	l.Lock, l.storedGroups = optimism.NewLock(head.Task, head.Table, head.Target.Table, head.Pessimistic, head.Epoch), map[int]struct{}{}
	return restoreLocks(found, func(state *optimism.Lock, groups map[int]struct{}) {
		if state.Head().Table == head.Table {
			l.Lock, l.storedGroups = state, groups
		}
	})
}

// restoreLocks gives each stored lock to visit, with the IDs of its stored groups.
func restoreLocks(found snapshot, visit func(*optimism.Lock, map[int]struct{})) error {
	type lockName [3]string
	groups, members := map[lockName][]*optimism.Group{}, map[lockName]map[optimism.Shard]*optimism.Member{}
	if err := each(found, groupPrefix, 4, func(parts []string, _ *mvccpb.KeyValue, group *optimism.Group) {
		groups[lockName(parts)] = append(groups[lockName(parts)], group)
	}); err != nil {
		return err
	}
	if err := each(found, memberPrefix, 6, func(parts []string, _ *mvccpb.KeyValue, member *optimism.Member) {
		if members[lockName(parts)] == nil {
			members[lockName(parts)] = map[optimism.Shard]*optimism.Member{}
		}
		members[lockName(parts)][optimism.Shard{Source: parts[3], Name: schema.Name{Schema: parts[4], Table: parts[5]}}] = member
	}); err != nil {
		return err
	}
	return each(found, headPrefix, 3, func(parts []string, _ *mvccpb.KeyValue, head optimism.Head) {
		stored := map[int]struct{}{}
		for _, group := range groups[lockName(parts)] {
			stored[group.ID] = struct{}{}
		}
		visit(optimism.Restore(head, groups[lockName(parts)], members[lockName(parts)]), stored)
	})
}

// each decodes the keys under a prefix, which have the given number of parts.
func each[T any](found snapshot, prefix string, count int, visit func(parts []string, kv *mvccpb.KeyValue, value T)) error {
	for _, kv := range found[prefix] {
		parts, err := store.Parts(prefix, string(kv.Key))
		if err != nil {
			return err
		}
		if len(parts) != count {
			return store.Corrupt(string(kv.Key), fmt.Errorf("it has %d parts instead of %d", len(parts), count))
		}
		value, err := store.Decode[T](kv)
		if err != nil {
			return err
		}
		visit(parts, kv, value)
	}
	return nil
}

func (c *coordinator) loadSources(found snapshot) error {
	receipted := map[string]string{}
	if err := each(found, shardwire.ReceiptPrefix, 2, func(parts []string, _ *mvccpb.KeyValue, receipt shardwire.Roster) {
		receipted[shardwire.RosterKey(parts[0], parts[1])] = receipt.Run
	}); err != nil {
		return err
	}
	for _, kv := range found[shardwire.RosterPrefix] {
		c.onRoster(kv, receipted[string(kv.Key)])
	}
	// Our worker marks these as its own, so one without the mark is newer than any roster.
	for _, kv := range found[shardwire.SourceTablesPrefix] {
		c.onSourceTables(kv)
	}
	for _, t := range c.tasks {
		c.sourcesChanged(t)
	}
	return each(found, wakePrefix, 2, func(parts []string, kv *mvccpb.KeyValue, _ struct{}) {
		if s := c.source(parts[0], parts[1]); s != nil {
			c.awaitPause(parts[0], s, kv.ModRevision)
		} else {
			c.writes.Delete(string(kv.Key))
		}
	})
}

// loadQuestions answers the infos that have no answer, and sends the redirects that are missing.
func (c *coordinator) loadQuestions(found snapshot) {
	operations := map[string]*mvccpb.KeyValue{}
	for _, kv := range found[shardwire.OperationPrefix] {
		operations[strings.TrimPrefix(string(kv.Key), shardwire.OperationPrefix)] = kv
	}
	infos := found[shardwire.InfoPrefix]
	slices.SortFunc(infos, func(a, b *mvccpb.KeyValue) int { return cmp.Compare(a.ModRevision, b.ModRevision) })
	for _, kv := range infos {
		q, ok := c.decodeInfo(kv)
		if !ok {
			continue
		}
		name := strings.TrimPrefix(q.key, shardwire.InfoPrefix)
		var op shardwire.Operation
		if stored := operations[name]; stored != nil && stored.ModRevision > q.revision {
			// An operation that cannot be read is as good as none.
			op, _ = store.Decode[shardwire.Operation](stored)
		}
		delete(operations, name)
		c.takeUp(q, op)
	}
	for _, kv := range operations {
		c.writes.DeleteAt(string(kv.Key), kv.ModRevision)
	}
}

// takeUp goes on with an info, given the operation that was put after it, if any.
func (c *coordinator) takeUp(q question, op shardwire.Operation) {
	var l *lock
	if t := c.tasks[q.Task]; t != nil {
		l = t.locks[q.Target()]
	}
	s, shard := c.source(q.Task, q.Source), q.Shard()
	switch {
	case op.Done:
		c.discard(q)
		c.writes.Delete(shardwire.OperationKey(q.Task, q.Source, shard.Name))
	case op.Stage == optimism.ConflictPending || s == nil:
		c.onInfo(q)
	case q.Question == nil:
		// A stock worker told "detected" is still blocked; one told anything else has gone on.
		q.open = op.Stage == optimism.ConflictDetected
		q.parked = op.Stage == optimism.ConflictSkipWaitRedirect || op.Stage == optimism.ConflictResolved
		c.onInfo(q)
	case l == nil || q.Question.Run != s.run:
		c.discard(q)
	case l.fault != nil || op.Answer == nil || op.Answer.At != q.Question.At || l.Member(shard).At != q.Question.At:
		// The operation answers the shard's previous question, and crossed this one.
		c.onInfo(q)
	default:
		l.questions[shard] = &q
		if op.Stage != l.Stage(shard) {
			c.tell(l, shard)
		} else if op.Stage.Held() {
			// What the worker saw ahead may have crossed the operation too.
			c.onInfo(q)
		}
	}
}
