package shardddl

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/shardwire"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// A stock worker tracks schemas with TiDB's defaults.
var stockDefaults = schema.Defaults{Collation: "utf8mb4_bin", UTF8MB4: "utf8mb4_bin"}

// onSourceTables enrols the shards of a stock worker. It names no schemas, so those of shards that
// the locks do not know come from its checkpoint table or, as for the worker itself, the target.
func (c *coordinator) onSourceTables(kv *mvccpb.KeyValue) {
	tables, err := store.Decode[shardwire.SourceTables](kv)
	s := c.source(tables.Task, tables.Source)
	if err != nil || s == nil {
		c.writes.DeleteAt(string(kv.Key), kv.ModRevision)
		return
	}
	if tables.Native {
		return
	}
	listed := tables.Targets()
	s.run, s.listed, s.receiptDue = "", listed, false
	c.enrol(c.tasks[tables.Task], s, func(ctx context.Context, database target) (*enrolment, error) {
		schemas, err := database.StockSchemas(ctx, s.id)
		if err != nil {
			return nil, err
		}
		shards := &enrolment{}
		dropped, err := c.stockDrops(ctx, tables.Task, s.id, shards)
		for shard, table := range listed {
			shards.add(shard, table, optimism.Entry{Table: schemas[shard], Dropped: dropped[shard]})
		}
		return shards, err
	})
}

// stockDrops returns the columns whose drop a stock master had begun, by shard.
func (c *coordinator) stockDrops(ctx context.Context, task, source string, into *enrolment) (map[schema.Name][]string, error) {
	found, err := store.Read(ctx, c.Store.Client, store.Scan(shardwire.DroppedColumnsPrefix))
	if err != nil {
		return nil, err
	}
	dropped := map[schema.Name][]string{}
	for _, kv := range found[0] {
		parts, err := store.Parts(shardwire.DroppedColumnsPrefix, string(kv.Key))
		if err == nil && len(parts) == 5 && strings.HasPrefix(parts[0], task+"-`") && parts[2] == source {
			shard := schema.Name{Schema: parts[3], Table: parts[4]}
			dropped[shard], into.spent = append(dropped[shard], parts[1]), append(into.spent, kv)
		}
	}
	return dropped, nil
}

// completeStockEntries leaves a known shard as the lock has it, unless the checkpoint shows other
// columns: then it has moved on under a stock master.
func completeStockEntries(l *lock, source string, entries map[schema.Name]optimism.Entry, actual *schema.Table) {
	for name, entry := range entries {
		shard := optimism.Shard{Source: source, Name: name}
		switch {
		case l == nil || !l.Has(shard):
			if entry.Table == nil {
				entries[name] = optimism.Entry{Table: actual}
			}
		case entry.Table == nil, l.Schema(shard) == nil, sameColumns(entry.Table, l.Schema(shard)),
			l.Stage(shard) == optimism.ConflictResolved, l.Plan() != nil:
			entries[name] = optimism.Entry{}
		}
	}
}

func sameColumns(a, b *schema.Table) bool {
	return slices.EqualFunc(a.Columns, b.Columns, func(c, d schema.Column) bool {
		return strings.EqualFold(c.Name, d.Name) && c.Type.Equal(d.Type)
	})
}

func (c *coordinator) onStockInfo(s *source, q question) {
	if table, listed := s.listed[q.Shard().Name]; !listed || table != q.Target() {
		c.discard(q)
		return
	}
	if err := c.judgeStockInfo(q); err != nil {
		c.Logger.Warn("cannot follow a stock worker's DDL", zap.Strings("ddls", q.DDLs), zap.Error(err))
		refusal := dmerr.BadDDL.Wrap(err, "the master cannot follow %s", strings.Join(q.DDLs, "; ")).
			Fix("Run it on the target by hand and pass it over with `dmctl binlog skip`.")
		op := newOperation(q.Task, q.Target(), q.Shard(), shardwire.StageError)
		op.Message = refusal.Error()
		c.writes.Put(shardwire.OperationKey(q.Task, q.Source, q.Shard().Name), op)
		c.discard(q)
	}
}

func (c *coordinator) judgeStockInfo(q question) error {
	t, shard := c.tasks[q.Task], q.Shard()
	claimed, err := schema.FromTableInfo(q.Before)
	if q.IgnoreConflict && len(q.After) > 0 {
		claimed, err = schema.FromTableInfo(q.After[len(q.After)-1])
	}
	if err != nil {
		return err
	}
	l := t.locks[q.Target()]
	if l == nil {
		l = c.newLock(t, q.Target(), claimed)
	}
	if q.IgnoreConflict || l.Schema(shard) == nil {
		c.change(l, func() { l.Adopt(shard, claimed) })
	}
	if l.fault != nil {
		c.holdAtFault(l, q)
		return nil
	}
	if q.IgnoreConflict {
		delete(l.questions, shard)
		c.discard(q)
		return nil
	}
	// The info has no position, so its text names the occurrence. To ask the same again, the shard
	// must first run a DDL that undoes it, which takes this one's place.
	digest := sha256.Sum256([]byte(strings.Join(q.DDLs, "\x00")))
	occurrence := optimism.DDL{At: "ddl-" + hex.EncodeToString(digest[:4]), Text: q.DDLs, Before: l.Schema(shard)}
	step, err := stockStep(occurrence.Before, q.DDLs)
	if err != nil {
		// The lock's idea of the schema goes first because the worker's may be the target's, with
		// other shards' changes in it.
		occurrence.Before = claimed
		if step, err = stockStep(claimed, q.DDLs); err != nil && l.Member(shard).At != occurrence.At {
			return err
		}
	}
	occurrence.Steps = []merge.Step{step}
	c.announce(l, q, occurrence)
	return nil
}

func stockStep(before *schema.Table, texts []string) (merge.Step, error) {
	step := merge.Step{Alteration: schema.Unchanged(before)}
	for _, text := range texts {
		statements, err := ddl.Parse(text, ddl.Session{})
		if err != nil {
			return step, err
		}
		for _, statement := range statements {
			if statement.Kind != ddl.AlterTable {
				return step, errors.New("only ALTER TABLE can be merged")
			}
			next, err := statement.Alter(step.After, stockDefaults)
			if err != nil {
				return step, fmt.Errorf("%s: %w", text, err)
			}
			step.Alteration = step.Then(next)
		}
	}
	return step, nil
}

// tellStock answers a stock worker, which reads an operation only while it waits for one.
func (c *coordinator) tellStock(l *lock, s *source, shard optimism.Shard, stage optimism.ConflictStage) {
	q := l.questions[shard]
	switch {
	case stage == optimism.ConflictResolved, q != nil && q.parked && !stage.Held():
		c.wake(l.task, s)
	case q != nil && q.open:
		q.open, q.parked = false, stage.Held()
		// On "detected" it would stop its whole source; on this it parks the one table.
		if stage.Held() {
			stage = optimism.ConflictSkipWaitRedirect
		}
		op := l.operation(shard, stage)
		if !stage.Held() && !l.Head().Shared {
			op.DDLs = append(op.DDLs, unmodelled(q.DDLs)...)
		}
		c.writes.Put(shardwire.OperationKey(l.task.name, s.id, shard.Name), op)
	}
}

// unmodelled picks the DDL that a lock does not follow, such as partitioning. A stock worker sends
// one clause to a statement.
func unmodelled(texts []string) []string {
	var picked []string
	for _, text := range texts {
		statements, err := ddl.Parse(text, ddl.Session{})
		if err == nil && len(statements) == 1 && len(statements[0].Clauses) == 1 && !statements[0].Clauses[0].Modelled {
			picked = append(picked, text)
		}
	}
	return picked
}

// onOperation clears away an exchange that a stock worker has marked done, so that a stock master
// started on this data later does not judge the DDL afresh.
func (c *coordinator) onOperation(kv *mvccpb.KeyValue) {
	parts, err := store.Parts(shardwire.OperationPrefix, string(kv.Key))
	if err != nil || len(parts) != 4 {
		return
	}
	s := c.source(parts[0], parts[1])
	if s != nil && !s.stock() {
		return
	}
	if op, err := store.Decode[shardwire.Operation](kv); s != nil && (err != nil || !op.Done) {
		return
	}
	c.writes.DeleteAt(string(kv.Key), kv.ModRevision)
	if s == nil {
		return
	}
	shard := optimism.Shard{Source: s.id, Name: schema.Name{Schema: parts[2], Table: parts[3]}}
	if l := c.tasks[parts[0]].locks[s.listed[shard.Name]]; l != nil && l.questions[shard] != nil {
		c.discard(*l.questions[shard])
		delete(l.questions, shard)
	}
}
