package shardddl

import (
	"encoding/json"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/cluster/shardwire"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// worker speaks for a source in etcd, as our worker does or as a stock one. Shard dbN is dbN.tb.
type worker struct {
	k      *cluster
	source string
	stock  bool
	target schema.Name
	run    string
	// issued numbers the runs and the binlog positions.
	issued     int
	shards     map[string]*shardState
	operations clientv3.WatchChan
}

type shardState struct {
	table  *schema.Table
	passed string
	// at, clause and step describe the DDL before which the shard stands.
	at, clause string
	step       schema.Alteration
	// ignored marks that DDL as passed over by the operator, and ahead holds those seen behind it.
	ignored *schema.Alteration
	ahead   []merge.Step
	// seen is the revision of the last info put or operation taken, and answers holds the later ones.
	seen    int64
	answers []answer
}

type answer struct {
	shardwire.Operation
	revision int64
}

func shardName(database string) schema.Name { return schema.Name{Schema: database, Table: "tb"} }

func databases(count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = "db" + strconv.Itoa(i+1)
	}
	return names
}

func (k *cluster) worker(source string, stock bool, databases ...string) *worker {
	w := k.idleWorker(source, stock, databases...)
	w.start()
	return w
}

func (k *cluster) idleWorker(source string, stock bool, databases ...string) *worker {
	w := &worker{k: k, source: source, stock: stock, target: merged, shards: map[string]*shardState{}}
	for _, database := range databases {
		w.shards[database] = &shardState{table: baseTable}
	}
	w.operations = k.cli.Watch(k.ctx, store.Prefix(shardwire.OperationPrefix, "t", source),
		clientv3.WithPrefix(), clientv3.WithFilterDelete(), clientv3.WithRev(k.commit()+1))
	return w
}

func (w *worker) issue() string {
	w.issued++
	return strconv.Itoa(w.issued)
}

// start begins a run from the checkpoint, as after start-task, resume-task or a crash.
func (w *worker) start() {
	if w.stock {
		tables := map[string]any{}
		for database := range w.shards {
			tables[database] = map[string]any{"tb": map[string]any{}}
		}
		w.k.commit(store.PutJSON(shardwire.SourceTablesKey("t", w.source),
			map[string]any{"task": "t", "source": w.source, "tables": map[string]any{"merged": map[string]any{"tb": tables}}}))
		return
	}
	w.sendRoster()
	w.awaitReceipt()
}

func (w *worker) sendRoster() {
	w.run = "run" + w.issue()
	var listed []shardwire.Listed
	for database, s := range w.shards {
		listed = append(listed, shardwire.Listed{Name: shardName(database), Target: w.target, Table: s.table, Passed: s.passed})
	}
	pages := shardwire.Pages(w.run, listed)
	for number, page := range pages {
		w.k.commit(store.PutJSON(shardwire.RosterPageKey("t", w.source, number), page))
	}
	w.k.commit(store.PutJSON(shardwire.RosterKey("t", w.source), shardwire.Roster{Run: w.run, Pages: len(pages)}))
}

func (w *worker) awaitReceipt() {
	w.k.await("the receipt", func() bool {
		kv := w.k.get(shardwire.ReceiptKey("t", w.source))
		return kv != nil && must(store.Decode[shardwire.Roster](kv)).Run == w.run
	})
}

// reach brings a shard to a new DDL.
func (w *worker) reach(database, clause string) {
	s := w.shards[database]
	s.at, s.clause, s.step = "bin.000001:"+w.issue(), clause, must(statement(onTarget(clause)).Alter(s.table, schema.Defaults{}))
}

func (w *worker) info(database string, kind shardwire.Kind) any {
	s := w.shards[database]
	if w.stock {
		before, after := json.RawMessage(s.table.TableInfo("tb")), []json.RawMessage{s.step.After.TableInfo("tb")}
		return map[string]any{
			"task": "t", "source": w.source, "up-schema": database, "up-table": "tb", "down-schema": "merged", "down-table": "tb",
			"ddls": []string{onTarget(s.clause)}, "table-info-before": before, "table-info-after": after, "ignore-conflict": false,
		}
	}
	steps := append([]merge.Step{{Alteration: s.step, Ignored: s.ignored}}, s.ahead...)
	return shardwire.Info{
		Task: "t", Source: w.source, UpSchema: database, UpTable: "tb", DownSchema: w.target.Schema, DownTable: w.target.Table,
		DDLs:     []string{onTarget(s.clause[:min(len(s.clause), 200)])},
		Question: &shardwire.Question{Run: w.run, Kind: kind, At: s.at, Before: s.table, Steps: steps},
	}
}

func (w *worker) infoKey(database string) string {
	return shardwire.InfoKey("t", w.source, shardName(database))
}

func (w *worker) operationKey(database string) string {
	return shardwire.OperationKey("t", w.source, shardName(database))
}

func (w *worker) put(database string, kind shardwire.Kind) {
	w.shards[database].seen = w.k.commit(store.PutJSON(w.infoKey(database), w.info(database, kind)))
}

// next returns the shard's next operation. One that was put before the shard's info does not count.
func (w *worker) next(database string) shardwire.Operation {
	s, timeout := w.shards[database], time.After(waitAtMost)
	for {
		for len(s.answers) > 0 {
			a := s.answers[0]
			if s.answers = s.answers[1:]; a.revision > s.seen {
				s.seen = a.revision
				return a.Operation
			}
		}
		select {
		case reply := <-w.operations:
			for _, event := range reply.Events {
				op := must(store.Decode[shardwire.Operation](event.Kv))
				to := w.shards[op.UpSchema]
				to.answers = append(to.answers, answer{op, event.Kv.ModRevision})
			}
		case <-timeout:
			require.FailNow(w.k.t, "no operation came for "+database)
		}
	}
}

// hear takes the shard's next operation that does not merely repeat a hold.
func (w *worker) hear(database string) optimism.ConflictStage {
	for {
		if op := w.next(database); !op.Stage.Held() {
			return w.take(op)
		}
	}
}

// ask announces the shard's DDL and takes the answer.
func (w *worker) ask(database string) optimism.ConflictStage {
	w.put(database, shardwire.Alter)
	return w.take(w.next(database))
}

func (w *worker) alter(database, clause string) optimism.ConflictStage {
	w.reach(database, clause)
	return w.ask(database)
}

// take passes the DDL if the operation allows it.
func (w *worker) take(op shardwire.Operation) optimism.ConflictStage {
	require.Empty(w.k.t, op.DDLs, "the master runs the target's DDL itself")
	if s := w.shards[op.UpSchema]; op.Stage == optimism.ConflictNone || op.Stage == optimism.ConflictUnlocked {
		s.table, s.passed = s.step.After, s.at
		if op.Done = true; w.stock {
			w.k.commit(store.PutJSON(w.operationKey(op.UpSchema), op))
		}
	}
	return op.Stage
}

// replay follows a held shard's redirect, and returns the answer that it then gets.
func (w *worker) replay(database string) optimism.ConflictStage {
	require.Equal(w.k.t, optimism.ConflictResolved, w.hear(database), database)
	w.put(database, shardwire.Alter)
	for {
		if op := w.next(database); op.Stage != optimism.ConflictResolved {
			return w.take(op)
		}
	}
}
