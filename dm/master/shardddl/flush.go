package shardddl

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/shardwire"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// Where locks are stored. These keys lie past the range that the coordinator watches.
const (
	headPrefix   = store.OwnPrefix + "shard-lock/"        // task, schema, table
	groupPrefix  = store.OwnPrefix + "shard-lock-group/"  // task, schema, table, group
	memberPrefix = store.OwnPrefix + "shard-lock-member/" // task, schema, table, source, schema, table
	wakePrefix   = store.OwnPrefix + "shard-wake/"        // task, source
)

func now() time.Time { return time.Now().UTC() }

func (l *lock) key(prefix string, parts ...string) string {
	table := l.Head().Table
	return store.Key(prefix, append([]string{l.task.name, table.Schema, table.Table}, parts...)...)
}

// flush stores what the locks have decided, and only then tells anyone. A lock's decision is one
// transaction; the answers that follow from it may take several, and a new leader finishes them.
func (c *coordinator) flush() error {
	var state store.Batch
	locks := slices.SortedFunc(maps.Keys(c.touched), func(a, b *lock) int { return strings.Compare(a.ID(), b.ID()) })
	clear(c.touched)
	for _, l := range locks {
		effects := l.Effects()
		state.Together(func() { l.store(effects, &state) })
		for _, shard := range effects.Answers {
			c.tell(l, shard)
		}
	}
	for _, t := range c.tasks {
		c.sendReceipts(t)
	}
	state.Extend(&c.writes)
	if err := state.Commit(c.ctx, c.Store); err != nil {
		return err
	}
	for _, l := range locks {
		c.startPlan(l)
	}
	stored := c.stored
	c.stored = nil
	for _, then := range stored {
		then()
	}
	return nil
}

func (l *lock) store(effects optimism.Effects, w *store.Batch) {
	if l.Obsolete() {
		w.Delete(l.key(headPrefix))
		delete(l.task.locks, l.Head().Table)
	} else if effects.Head != nil {
		w.Put(l.key(headPrefix), effects.Head)
	}
	for id, group := range effects.Groups {
		if group != nil {
			w.Put(l.key(groupPrefix, strconv.Itoa(id)), group)
			l.storedGroups[id] = struct{}{}
		}
	}
	for shard, member := range effects.Members {
		if key := l.key(memberPrefix, shard.Source, shard.Schema, shard.Table); member == nil {
			w.Delete(key)
		} else {
			w.Put(key, member)
		}
	}
	for id, group := range effects.Groups {
		if _, stored := l.storedGroups[id]; stored && group == nil {
			w.Delete(l.key(groupPrefix, strconv.Itoa(id)))
			delete(l.storedGroups, id)
		}
	}
}

// tell lets a shard's worker know the shard's stage.
func (c *coordinator) tell(l *lock, shard optimism.Shard) {
	s, q, stage := l.task.sources[shard.Source], l.questions[shard], l.Stage(shard)
	switch {
	case s == nil || stage == optimism.ConflictPending || !l.Has(shard):
	case s.stock():
		c.tellStock(l, s, shard, stage)
	case q != nil:
		c.answer(l, q, stage)
	}
}

// answer puts the operation for a question of our worker. The last answer also takes the info away.
func (c *coordinator) answer(l *lock, q *question, stage optimism.ConflictStage) {
	shard := q.Shard()
	op := l.operation(shard, stage)
	op.Answer = &shardwire.Answer{
		Run: q.Question.Run, Kind: q.Question.Kind, At: q.Question.At,
		Columns: l.Columns(shard), Diverged: l.Diverged(shard), Plans: l.endedPlans(),
	}
	c.writes.Put(shardwire.OperationKey(q.Task, q.Source, shard.Name), op)
	if !stage.Held() && stage != optimism.ConflictResolved {
		c.discard(*q)
		delete(l.questions, shard)
		l.answered[shard] = struct{}{}
	}
}

// endedPlans leaves out a plan that is running. A worker reads the target again when the count has
// changed, and what it read during the plan would otherwise pass for the outcome.
func (l *lock) endedPlans() int {
	if l.Plan() != nil {
		return l.Head().Plans - 1
	}
	return l.Head().Plans
}

func newOperation(task string, table schema.Name, shard optimism.Shard, stage optimism.ConflictStage) shardwire.Operation {
	return shardwire.Operation{
		ID: optimism.LockID(task, table), Task: task, Source: shard.Source, UpSchema: shard.Schema, UpTable: shard.Table,
		DDLs: []string{}, Stage: stage, Cols: []string{},
	}
}

func (l *lock) operation(shard optimism.Shard, stage optimism.ConflictStage) shardwire.Operation {
	op := newOperation(l.task.name, l.Head().Table, shard, stage)
	if stage.Held() {
		op.Message = l.conflict(shard, stage, texts(l.Obstacles(shard))).Error()
	}
	return op
}

func (l *lock) conflict(shard optimism.Shard, stage optimism.ConflictStage, differences []string) *dmerr.Error {
	kind := dmerr.DDLMustWait
	if stage == optimism.ConflictDetected {
		kind = dmerr.DDLConflict
	}
	return kind.New("lock %s holds %s at %s (%s)", l.ID(), shard, strings.Join(l.Member(shard).DDLs, "; "), strings.Join(differences, "; ")).
		Fix("`dmctl shard-ddl-lock explain` gives the ways out.")
}

// sweep deletes the operations that our workers have had, once their lock holds no shard.
func (c *coordinator) sweep() {
	for _, t := range c.tasks {
		for _, l := range t.locks {
			if len(l.answered) == 0 || l.Holds() {
				continue
			}
			for shard := range l.answered {
				if s := t.sources[shard.Source]; s != nil && !s.stock() {
					c.writes.Delete(shardwire.OperationKey(t.name, shard.Source, shard.Name))
				}
			}
			clear(l.answered)
		}
	}
}
