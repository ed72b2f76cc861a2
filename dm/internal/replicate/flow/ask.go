package flow

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shardmerge/dm/dm/internal/cluster/shardwire"
	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/journal"
)

// patience is how long every table waits for an answer about one. After that the one shard is
// stopped, and reads its rows again when the answer comes.
const patience = 200 * time.Millisecond

// rolloutEvents is how many events must lie ready for ALTERs of one target to count as a rollout.
const rolloutEvents = 32

// DDLConcurrency is the most jobs that a driver should run at once. It bounds the connections that
// slow DDL on many tables takes up.
const DDLConcurrency = 8

// execute is the kind of question that the worker puts to the target itself.
const execute shardwire.Kind = "execute"

type questionKey struct {
	kind shardwire.Kind
	at   string
}

// question is what a shard needs to know before it can pass a DDL.
type question struct {
	questionKey
	stop     stop
	patience time.Duration

	before *schema.Table
	steps  []merge.Step
	ends   bool
	actual *schema.Table

	// statements is what an execute runs.
	statements []journal.Statement
	partitions *Partitions
	// job is set if the target, and not a lock, is to answer.
	job int
}

// verdict is an answer that lets a shard go on.
type verdict struct {
	columns map[string]string
	shared  bool
	// diverged is the lock's latest reason why the target may differ from the shard.
	diverged string
}

// job is DDL that the worker is running on the target.
type job struct {
	// shard is nil for a database's DDL.
	shard   *shard
	touches []schema.Name
}

// asker puts the shards' questions, to the locks or to the target, and takes the answers.
type asker struct {
	out    *outbox
	shards *shardSet
	facts  *facts
	saver  *saver

	// awaited is the question for whose answer everything waits, until deadline.
	awaited  *question
	awaiter  *shard
	deadline time.Time

	jobs    map[int]job
	lastJob int
	// database is the job of a database's DDL, for which everything waits however long it takes.
	database databaseJob

	// altered is the shard of the head's last ALTER, and rollout is when the head last ran ahead of one.
	altered *shard
	rollout time.Time
}

type databaseJob struct {
	id      string
	running bool
	refused error
}

func newAsker(out *outbox, shards *shardSet, facts *facts, saver *saver) *asker {
	return &asker{out: out, shards: shards, facts: facts, saver: saver, jobs: map[int]job{}}
}

func (a *asker) busy() bool { return a.awaited != nil || a.database.running }

// ask returns the answer to a question if the shard may go on.
func (a *asker) ask(s *shard, q *question) (verdict, error) {
	inLocks := a.shards.settings.inLocks()
	if v, known := s.verdicts[q.questionKey]; known || !inLocks && q.kind != execute && q.kind != shardwire.Alter {
		return v, nil
	}
	if q.kind == execute || !inLocks {
		// Whether a DDL needs running depends on what the target has, so an earlier one that needed
		// none must not be replayed against the outcome of a later one.
		if a.saver.unsavedDDL {
			return verdict{}, a.saver.wait()
		}
		a.run(s, q)
	} else {
		// The lock remembers only a shard's latest DDL, so the checkpoint must be past the one before.
		// It must also have heard of the shards that were dropped before this statement.
		if s.unsaved || len(a.saver.leaving) > 0 {
			return verdict{}, a.saver.wait()
		}
		a.send(s, q)
	}
	if a.runsAhead(s, q) {
		a.park(s, q)
		return verdict{}, errStopped
	}
	a.awaited, a.awaiter, a.deadline = q, s, a.out.now.Add(max(q.patience, patience))
	return verdict{}, errWait
}

func (a *asker) send(s *shard, q *question) {
	asShard := func(table *schema.Table) *schema.Table { return a.shards.asShard(s, table) }
	steps := slices.Clone(q.steps)
	for i := range steps {
		steps[i] = steps[i].WithTables(asShard)
	}
	var global string
	if cursor := q.stop.cursor; a.shards.settings.GTID && cursor.Within.Origin != "" {
		global = fmt.Sprintf("%s:%d/%d%s", cursor.Within.Origin, cursor.Within.Number, cursor.Next.Event, q.suffix())
	}
	a.out.emit(Ask{Shard: s.name, Target: s.target, Text: q.stop.text, Question: shardwire.Question{
		Kind: q.kind, At: q.at, Global: global, Before: asShard(q.before), Steps: steps, Ends: q.ends, Actual: q.actual,
	}})
}

// suffix tells the question from the others about its event.
func (q *question) suffix() string { return strings.TrimPrefix(q.at, eventOf(q.stop.at)) }

func (a *asker) run(s *shard, q *question) {
	id := q.stop.journalID(a.shards.settings.GTID, q.suffix(), q.kind, s.name)
	s.journaled = append(s.journaled, id)
	effect := Execute{ID: id, Target: s.target, Statements: q.statements, Partitions: q.partitions}
	if q.kind == shardwire.Alter {
		effect.Plan = planFor(s.target, q.before, q.steps[0])
	}
	q.job = a.start(s, effect)
}

func (a *asker) start(s *shard, effect Execute) int {
	a.lastJob++
	started := job{shard: s, touches: []schema.Name{effect.Target}}
	for _, statement := range effect.Statements {
		started.touches = append(started.touches, statement.Touches...)
	}
	effect.Job, a.jobs[a.lastJob] = a.lastJob, started
	a.out.emit(effect)
	return effect.Job
}

func (a *asker) ranForDatabase(target schema.Name, p place) bool {
	return a.database.id == p.journalID(a.shards.settings.GTID, target)
}

// runForDatabase runs DDL that belongs to no shard, and returns the target's refusal, if any.
func (a *asker) runForDatabase(target schema.Name, p place, text string) (refused, err error) {
	id := p.journalID(a.shards.settings.GTID, target)
	switch {
	case a.database.id == id:
		a.saver.spent, a.saver.unsavedDDL, a.shards.urgent = append(a.saver.spent, id), true, true
		refused, a.database = a.database.refused, databaseJob{}
		return refused, nil
	case a.saver.unsavedDDL:
		return nil, a.saver.wait()
	}
	a.database = databaseJob{id: id, running: true}
	a.start(nil, Execute{ID: id, Target: target, Statements: touching([]string{text}, target)})
	return nil, errWait
}

// runsAhead reports whether an answer is not worth waiting for: it is queued behind others, or a
// rollout lies ready to be read, whose questions are cheaper asked and answered in bulk.
func (a *asker) runsAhead(s *shard, q *question) bool {
	t := a.shards
	if q.kind == shardwire.Alter && s.scan() == nil && q.job == 0 && !t.settings.Subtask.StrictOptimistic {
		previous := a.altered
		a.altered = s
		if previous != nil && previous != s && previous.target == s.target && t.head.ready >= rolloutEvents {
			if a.out.now.Sub(a.rollout) > 2*patience {
				a.rollout = a.out.now
			}
			return true
		}
	}
	return t.unanswered[s.target] > 0 || len(a.jobs) > DDLConcurrency
}

// rollingOut reports whether more shards are about to fall behind, which is worth waiting a moment
// for rather than starting the lane again for each.
func (a *asker) rollingOut() bool {
	return a.shards.laneStale && a.shards.head.ready > 0 && a.out.now.Sub(a.rollout) < patience
}

// losePatience stops the shard that everything waits for, if its time is up or at once.
func (a *asker) losePatience(atOnce bool) {
	if a.awaited != nil && (atOnce || a.out.now.After(a.deadline)) {
		a.park(a.awaiter, a.awaited)
	}
}

// park stops a shard until its question is answered.
func (a *asker) park(s *shard, q *question) {
	if q == a.awaited {
		a.awaited = nil
	}
	w := &waiting{stop: q.stop, question: q}
	if len(q.steps) > 0 && q.job == 0 {
		w.ahead, w.scan = &lookahead{table: q.steps[0].After, ghosts: s.Ghosts}, s.scan()
	}
	a.shards.halt(s, w)
}

// questionOf returns what a shard waits to have answered, or nil.
func (a *asker) questionOf(s *shard) *question {
	switch {
	case s == nil:
		return nil
	case a.awaited != nil && a.awaiter == s:
		return a.awaited
	case s.waiting() != nil:
		return s.waiting().question
	}
	return nil
}

func (a *asker) answered(in Answer) {
	s := a.shards.byName[in.Shard]
	if s != nil && in.Kind == "" {
		// The lock has changed the target for other shards' sake. A new column map comes with the next enrolment.
		a.shards.heed(s, verdict{columns: s.Columns, diverged: in.Diverged}, a.shards.headPosition())
	}
	q := a.questionOf(s)
	if q == nil || q.job != 0 || q.questionKey != (questionKey{in.Kind, in.At}) {
		return
	}
	switch {
	case in.Redirect:
		a.hear(s, "")
		a.send(s, q)
	case in.Held != "":
		if q == a.awaited {
			a.park(s, q)
		}
		a.hear(s, in.Held)
	default:
		if q.kind != shardwire.Probe {
			a.facts.heard(s.target, in.Plans)
		}
		a.grant(s, q, verdict{columns: in.Columns, shared: in.Shared, diverged: in.Diverged})
	}
}

// hear notes that a stopped shard's question has had an answer, which may hold it.
func (a *asker) hear(s *shard, reason string) {
	if s.waiting() == nil {
		return
	}
	next := *s.waiting()
	if next.answered = true; reason != "" {
		a.shards.recordStop(s, Note{Message: "a shard is held", At: next.at, Detail: reason})
		next.reason = reason
	}
	a.shards.become(s, &next)
}

func (a *asker) grant(s *shard, q *question, v verdict) {
	if s.remember(q.questionKey, v); q == a.awaited {
		a.awaited = nil
		return
	}
	a.shards.release(s)
}

func (a *asker) executed(in Executed) {
	done, ok := a.jobs[in.Job]
	if !ok {
		return
	}
	a.end(in.Job)
	switch q := a.questionOf(done.shard); {
	case done.shard == nil:
		a.database.running, a.database.refused = false, in.Refused
	case q == nil || q.job != in.Job:
	case in.Refused == nil:
		a.grant(done.shard, q, verdict{})
	default:
		if q == a.awaited {
			a.awaited = nil
		}
		a.shards.block(done.shard, q.stop, in.Refused)
	}
}

func (a *asker) end(id int) {
	for _, name := range a.jobs[id].touches {
		a.facts.changed(name)
	}
	delete(a.jobs, id)
}

// withdraw gives up the job that a shard waits for, if any.
func (a *asker) withdraw(s *shard) {
	if q := a.questionOf(s); q != nil && q.job != 0 {
		a.end(q.job)
		a.out.emit(Cancel{Job: q.job})
	}
}

// askAgain repeats the open questions to a master that knows them no longer.
func (a *asker) askAgain() {
	a.losePatience(true)
	for _, s := range sorted(a.shards.stopped) {
		if q := a.questionOf(s); q != nil && q.job == 0 {
			a.send(s, q)
		}
	}
}

func touching(texts []string, names ...schema.Name) []journal.Statement {
	statements := make([]journal.Statement, len(texts))
	for i, text := range texts {
		statements[i] = journal.Statement{SQL: text, Touches: names}
	}
	return statements
}
