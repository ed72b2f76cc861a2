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

// flush stores what the locks have decided, and only then tells anyone. A lock's decision is stored
// whole or not at all; the answers that follow from it may take several transactions, and a new leader finishes them.
func (c *coordinator) flush() error {
	var state store.Batch
	locks := slices.SortedFunc(maps.Keys(c.touched), func(a, b *lock) int { return strings.Compare(a.ID(), b.ID()) })
	clear(c.touched)
	for _, l := range locks {
		var records []record
		if c.consult(l, func() { records = c.takeEffects(l) }) {
			c.parts.writeAll(&state, l.task.name, l.key(redoPrefix), records)
		}
	}
	if c.broken != nil {
		return c.broken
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

// takeEffects queues a lock's answers and returns its records. If it panics, no answer is left queued.
func (c *coordinator) takeEffects(l *lock) []record {
	queued, effects := c.writes, l.Effects()
	defer func() { c.writes = queued }()
	for _, shard := range effects.Answers {
		c.tell(l, shard)
	}
	records := l.records(effects)
	queued = c.writes
	return records
}

// records lists what to store of a lock's effects.
func (l *lock) records(effects optimism.Effects) (records []record) {
	if l.Obsolete() {
		records = append(records, record{Key: l.key(headPrefix)})
		delete(l.task.locks, l.Head().Table)
	} else if effects.Head != nil {
		records = append(records, recordOf(l.key(headPrefix), effects.Head))
	}
	for id, group := range effects.Groups {
		if _, stored := l.storedGroups[id]; group != nil {
			records = append(records, recordOf(l.key(groupPrefix, strconv.Itoa(id)), group))
			l.storedGroups[id] = struct{}{}
		} else if stored {
			records = append(records, record{Key: l.key(groupPrefix, strconv.Itoa(id))})
			delete(l.storedGroups, id)
		}
	}
	for shard, member := range effects.Members {
		if key := l.key(memberPrefix, shard.Source, shard.Schema, shard.Table); member == nil {
			records = append(records, record{Key: key})
		} else {
			records = append(records, recordOf(key, member))
		}
	}
	return records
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
	if refusal := l.Refusal(shard); refusal != "" {
		differences = append(slices.Clip(differences), "the target refused the DDL: "+refusal)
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
