package shardddl

import (
	"context"
	"maps"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/cluster/shardwire"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// enrolment is a source's shards.
type enrolment struct {
	byTarget map[schema.Name]map[schema.Name]optimism.Entry
	// spent holds keys of a stock master whose content the entries take over.
	spent []*mvccpb.KeyValue
}

func (e *enrolment) add(shard, target schema.Name, entry optimism.Entry) {
	if e.byTarget == nil {
		e.byTarget = map[schema.Name]map[schema.Name]optimism.Entry{}
	}
	if e.byTarget[target] == nil {
		e.byTarget[target] = map[schema.Name]optimism.Entry{}
	}
	e.byTarget[target][shard] = entry
}

// onRoster enrols the shards of our worker, unless the roster is the one already receipted.
func (c *coordinator) onRoster(kv *mvccpb.KeyValue, receipted string) {
	parts, err := store.Parts(shardwire.RosterPrefix, string(kv.Key))
	roster, decodeErr := store.Decode[shardwire.Roster](kv)
	if err != nil || decodeErr != nil || len(parts) != 2 || c.source(parts[0], parts[1]) == nil {
		c.writes.DeleteAt(string(kv.Key), kv.ModRevision)
		return
	}
	t, s := c.tasks[parts[0]], c.source(parts[0], parts[1])
	s.run, s.listed, s.receiptDue = roster.Run, nil, false
	if roster.Run == receipted {
		s.enrolled = true
		return
	}
	pages := store.Scan(store.Prefix(shardwire.RosterPagePrefix, t.name, s.id))
	c.enrol(t, s, func(ctx context.Context, _ target) (*enrolment, error) {
		found, err := store.Read(ctx, c.Store.Client, pages)
		if err != nil {
			return nil, err
		}
		shards := &enrolment{}
		for _, kv := range found[0] {
			page, err := store.Decode[shardwire.RosterPage](kv)
			if err != nil {
				return nil, err
			}
			if page.Run != roster.Run {
				return nil, errSuperseded
			}
			for _, shard := range page.Listed() {
				shards.add(shard.Name, shard.Target, optimism.Entry{Table: shard.Table, Passed: shard.Passed, Columns: shard.Columns})
			}
		}
		if len(found[0]) != roster.Pages {
			return nil, errSuperseded
		}
		return shards, nil
	})
}

// enrol reads a source's shards and their targets aside, and then hands them to the locks. Reading
// the targets at each start is what lets resume-task take up an operator's repair.
func (c *coordinator) enrol(t *task, s *source, list func(context.Context, target) (*enrolment, error)) {
	if s.cancelEnrolment != nil {
		s.cancelEnrolment()
	}
	ctx, cancel := context.WithCancel(c.ctx)
	s.cancelEnrolment = cancel
	// A table read while its lock changes it says nothing of how it is by the time it gets here.
	quiet := map[schema.Name]int{}
	for table, l := range t.locks {
		if l.Plan() == nil {
			quiet[table] = l.Head().Plans
		}
	}
	database := t.target
	c.spawn(ctx, func() func() error {
		var shards *enrolment
		actual := map[schema.Name]*schema.Table{}
		c.persist(ctx, "listing the shards of "+t.name+" on "+s.id, func() (err error) {
			if shards, err = list(ctx, database); err != nil {
				return err
			}
			for table := range shards.byTarget {
				if actual[table], err = database.Table(ctx, table); err != nil {
					return err
				}
			}
			return nil
		})
		return func() error {
			cancel()
			s.cancelEnrolment = nil
			c.retryFaults(t)
			for table, l := range t.locks {
				plans, ok := quiet[table]
				// Observing also retries refused DDL, which after a revocation would only revoke again.
				if ok && plans == l.Head().Plans && actual[table] != nil && (!s.revoked || !actual[table].Equal(l.Head().Target.Table)) {
					c.change(l, func() { l.Observe(actual[table]) })
				}
			}
			s.revoked = false
			c.admit(t, s, shards, actual)
			for _, kv := range shards.spent {
				c.writes.DeleteAt(string(kv.Key), kv.ModRevision)
			}
			return nil
		}
	})
}

func (c *coordinator) admit(t *task, s *source, shards *enrolment, actual map[schema.Name]*schema.Table) {
	for table, entries := range shards.byTarget {
		if s.stock() {
			completeStockEntries(t.locks[table], s.id, entries, actual[table])
		}
		if t.locks[table] != nil {
			continue
		}
		// The target of a shard that is about to be dropped may be gone already.
		for _, entry := range entries {
			if actual[table] == nil {
				actual[table] = entry.Table
			}
		}
		if actual[table] != nil {
			c.newLock(t, table, actual[table])
		}
	}
	for table, l := range t.locks {
		c.change(l, func() { l.Enrol(s.id, shards.byTarget[table]) })
		if !s.stock() {
			maps.DeleteFunc(l.questions, func(shard optimism.Shard, q *question) bool {
				stale := shard.Source == s.id && (q.Question == nil || q.Question.Run != s.run)
				if stale {
					c.discard(*q)
					l.answered[shard] = struct{}{}
				}
				return stale
			})
		}
	}
	s.enrolled, s.receiptDue = true, !s.stock()
	c.sourcesChanged(t)
	c.resume(t)
	c.Logger.Info("enrolled a source's shards", zap.String("task", t.name), zap.String("source", s.id), zap.Int("targets", len(shards.byTarget)))
}

// sendReceipts lets workers start, with their column maps, once no plan is about to change those.
func (c *coordinator) sendReceipts(t *task) {
	for _, s := range t.sources {
		if !s.receiptDue || t.barsWorkers() {
			continue
		}
		s.receiptDue = false
		for _, l := range t.locks {
			for _, shard := range l.Peculiar() {
				if shard.Source == s.id {
					c.brief(l, s, shard)
				}
			}
		}
		c.writes.Put(shardwire.ReceiptKey(t.name, s.id), shardwire.Roster{Run: s.run})
	}
}

// brief tells a worker, unasked, what is peculiar to a shard.
func (c *coordinator) brief(l *lock, s *source, shard optimism.Shard) {
	op := l.operation(shard, optimism.ConflictNone)
	op.Answer = &shardwire.Answer{Run: s.run, Columns: l.Columns(shard), Diverged: l.Diverged(shard)}
	c.writes.Put(shardwire.OperationKey(l.task.name, s.id, shard.Name), op)
	l.answered[shard] = struct{}{}
}

// briefDiverged reaches the diverged shards that ask nothing. An idle worker does not notice that it
// was fenced off, and so does not enrol again.
func (c *coordinator) briefDiverged(l *lock) {
	for _, shard := range l.Peculiar() {
		if s := l.task.sources[shard.Source]; s != nil && s.run != "" && l.Diverged(shard) != "" && l.questions[shard] == nil {
			c.brief(l, s, shard)
		}
	}
}

func (t *task) barsWorkers() bool {
	for _, l := range t.locks {
		if l.BarsWorkers() {
			return true
		}
	}
	return false
}
