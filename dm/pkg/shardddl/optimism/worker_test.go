package optimism_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/alter"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

type upstreamTable struct {
	*table
	source *source
}

// event is a binlog event: a DDL if it has sql, or else the write or the deletion of a row.
type event struct {
	at, database string
	life         *upstreamTable

	sql   string
	kind  ddl.Kind
	step  merge.Step
	slots []*slot

	id    int
	image row

	// applied stands for the worker's checkpoint and marks, which survive a crash.
	applied bool
	// held is set once the lock has told the DDL to wait.
	held bool
}

// source is an upstream server with its worker.
type source struct {
	id     string
	stock  bool
	binlog []*event

	stopped, enrolled bool
	// listed is set once this run of the worker has sent its roster, and live once it has the receipt.
	listed, live bool
	read         int
	replicas     map[string]*replica
}

// replica is a worker's state of one shard. A crash keeps only the first group of fields.
type replica struct {
	optimism.Shard
	def    *schema.Table
	slots  []*slot
	life   *upstreamTable
	passed string
	// wasHeld is set once the DDL at the head of the queue has been told to wait.
	wasHeld bool
	// diverged is the lock's latest reason for a resync, and resynced the one that has been acted on.
	diverged, resynced string

	queue   []*event
	asked   bool
	stage   optimism.ConflictStage
	columns map[string]string
	blocked error
}

func (s *source) shard(database string) optimism.Shard {
	return optimism.Shard{Source: s.id, Name: schema.Name{Schema: database, Table: "tb"}}
}

func (s *source) append(e *event) {
	e.at = "bin:" + strconv.Itoa(len(s.binlog)+1)
	s.binlog = append(s.binlog, e)
}

func (s *source) sorted() []*replica {
	return slices.SortedFunc(maps.Values(s.replicas), func(a, b *replica) int { return a.Compare(b.Shard) })
}

func (s *source) crash() {
	s.listed, s.live, s.read = false, false, 0
	for _, r := range s.replicas {
		*r = replica{Shard: r.Shard, def: r.def, slots: r.slots, life: r.life, passed: r.passed, wasHeld: r.wasHeld, resynced: r.resynced}
	}
}

// runDDL runs a statement upstream. A new shard is created on the given source.
func (w *world) runDDL(on *source, sql string) error {
	statement := parse(sql)
	e := &event{database: statement.Table.Schema, life: w.upstream[statement.Table.Schema], sql: sql, kind: statement.Kind}
	if exists := e.life != nil; exists == (e.kind == ddl.CreateTable) {
		return errors.New("the table exists, or does not")
	}
	switch e.kind {
	case ddl.CreateTable:
		def, err := statement.Create(defaults)
		if statement.Like != nil {
			def, err = w.upstream[statement.Like.Schema].def, nil
		}
		if err != nil {
			return err
		}
		e.life, e.step = &upstreamTable{table: newTable(def), source: on}, merge.Step{Alteration: schema.Unchanged(def)}
		w.upstream[e.database] = e.life
	case ddl.AlterTable:
		change, err := alter.Reader{Rules: w.rules, Defaults: defaults, Shard: statement.Table, Target: merged}.Read(e.life.def, statement)
		if err != nil {
			return err
		}
		if err := e.life.alter(change.Step.Alteration); err != nil {
			return err
		}
		e.step, w.intervened = change.Step, w.intervened || change.Step.Ignored != nil || change.Step.Kept != nil
	default:
		e.kind = ddl.DropTable
		delete(w.upstream, e.database)
	}
	e.slots = e.life.slots
	e.life.source.append(e)
	return nil
}

// writeRow inserts or updates a row upstream, or deletes it if there are no values.
func (w *world) writeRow(database string, id int, values map[*slot]*string) error {
	up := w.upstream[database]
	if values == nil {
		delete(up.rows, id)
	} else if err := up.write(id, values); err != nil {
		return err
	}
	up.source.append(&event{database: database, life: up, id: id, image: maps.Clone(up.rows[id])})
	return nil
}

// enrol is a worker's roster, as the master takes it.
func (w *world) enrol(s *source) {
	entries := map[schema.Name]optimism.Entry{}
	for _, r := range s.replicas {
		if r.def != nil || r.wasHeld {
			entries[r.Name] = optimism.Entry{Table: r.def, Passed: r.passed}
		} else {
			delete(w.answers, r.Shard)
		}
	}
	w.lock.Observe(w.target.def)
	w.lock.Enrol(s.id, entries)
	s.enrolled, s.listed = true, true
	w.setSources()
}

// work does a worker's next piece of work, in binlog order, and reports whether there was any.
func (w *world) work(s *source) bool {
	return w.start(s) || s.live && (slices.ContainsFunc(s.sorted(), w.advance) || w.readEvent(s) || slices.ContainsFunc(s.sorted(), w.resync))
}

// resync copies a diverged shard again, once it has caught up.
func (w *world) resync(r *replica) bool {
	if r.diverged == "" || r.diverged == r.resynced || len(r.queue) > 0 || r.def == nil {
		return false
	}
	w.logf("%s: resync, as %s", r.Schema, brief(r.diverged))
	r.resynced = r.diverged
	w.auditResync(r)
	for _, id := range r.life.ids() {
		w.source(r.Source).append(&event{database: r.Schema, life: r.life, id: id, image: maps.Clone(r.life.rows[id])})
	}
	return true
}

func (w *world) start(s *source) bool {
	switch {
	case s.stopped || s.live || s.listed && w.lock.BarsWorkers():
		return false
	case !s.listed:
		w.enrol(s)
	default:
		s.live = true
		for _, r := range s.replicas {
			r.columns, r.diverged = w.lock.Columns(r.Shard), w.lock.Diverged(r.Shard)
		}
	}
	return true
}

// readEvent queues the next event. A DDL behind one that is being judged is reported at once.
func (w *world) readEvent(s *source) bool {
	for s.read < len(s.binlog) && s.binlog[s.read].applied {
		s.read++
	}
	if !s.live || s.read == len(s.binlog) {
		return false
	}
	e := s.binlog[s.read]
	s.read++
	if s.replicas[e.database] == nil {
		s.replicas[e.database] = &replica{Shard: s.shard(e.database)}
	}
	r := s.replicas[e.database]
	if r.queue = append(r.queue, e); r.asked && e.sql != "" && !s.stock {
		w.announce(r)
	}
	return true
}

func (w *world) announce(r *replica) {
	first := r.queue[0]
	question := optimism.DDL{At: first.at, Text: []string{first.sql}, Before: r.def}
	for _, e := range r.queue {
		if e != first && w.source(r.Source).stock {
			break
		}
		if question.Ends = e.kind == ddl.DropTable; question.Ends {
			break
		}
		if e.sql != "" {
			question.Steps = append(question.Steps, e.step)
		}
	}
	r.asked = true
	if _, known := w.lock.Announce(r.Shard, question, noon); !known {
		w.failf("the lock does not know %s", r.Shard)
	}
	w.flush()
}

func (w *world) tell(r *replica) {
	stage := w.lock.Stage(r.Shard)
	w.auditAnswer(r, stage)
	if stage == optimism.ConflictPending {
		return
	}
	if stage != r.stage && stage != optimism.ConflictResolved && (!stage.Held() || !r.wasHeld || r.stage != "") {
		w.logf("%s: %s", r.Schema, stage)
	}
	r.stage, r.columns, r.wasHeld = stage, w.lock.Columns(r.Shard), r.wasHeld || stage.Held()
	r.diverged, r.queue[0].held = w.lock.Diverged(r.Shard), r.wasHeld
}

// advance takes a shard one step through its queue, if it can go on.
func (w *world) advance(r *replica) bool {
	if len(r.queue) == 0 || r.blocked != nil {
		return false
	}
	switch e := r.queue[0]; {
	case e.sql == "":
		if r.blocked = w.applyRow(r, e); r.blocked != nil {
			w.logf("%s: blocked: %v", r.Schema, r.blocked)
			w.auditBlock(r)
			return true
		}
	case e.kind == ddl.DropTable:
		r.def, r.slots, r.passed = nil, nil, ""
		// After the last shard, the next one meets a target that counts as the operator's.
		w.intervened = w.intervened || !slices.ContainsFunc(w.runningReplicas(), func(other *replica) bool { return other.def != nil })
		w.lock.Leave(r.Shard)
		w.flush()
	case !r.asked || r.stage == optimism.ConflictResolved:
		w.announce(r)
		return true
	case r.stage == optimism.ConflictPending || r.stage.Held():
		return false
	default:
		r.def, r.slots, r.life, r.passed = e.step.After, e.slots, e.life, e.at
		r.asked, r.wasHeld, r.stage = false, false, ""
	}
	r.queue[0].applied, r.queue = true, r.queue[1:]
	return true
}

// destination names the target's column for one of the shard's, or is empty for values not written.
func destination(columns map[string]string, name string) string {
	if to, mapped := columns[strings.ToLower(name)]; mapped {
		return to
	}
	return name
}

// missingColumn is a column that a row has a value for and the target lacks.
type missingColumn string

func (m missingColumn) Error() string { return fmt.Sprintf("the target has no column %s", string(m)) }

func (w *world) applyRow(r *replica, e *event) error {
	if e.image == nil {
		delete(w.target.rows, e.id)
		return nil
	}
	values, routes := map[*slot]*string{}, map[*slot]*slot{}
	for i, from := range r.slots {
		name := destination(r.columns, r.def.Columns[i].Name)
		value, given := e.image[from]
		to := w.target.slot(name)
		switch {
		case name == "":
			w.auditDiscard(r, from)
		case to == nil && given:
			return missingColumn(name)
		case to == nil:
		case given:
			values[to], routes[from] = &value, to
		default:
			values[to], routes[from] = nil, to
		}
	}
	if err := w.target.write(e.id, values); err != nil {
		return err
	}
	w.auditWrite(r, routes)
	return nil
}
