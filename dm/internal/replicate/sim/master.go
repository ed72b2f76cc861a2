package sim

import (
	"maps"
	"slices"
	"strconv"

	"github.com/shardmerge/dm/dm/internal/cluster/shardwire"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// master stands for package shardddl: it passes messages between etcd and the locks, and runs their plans.
type master struct {
	w *World
	etcd
	leader
	epochs int
}

// leader is all that a change of leader loses.
type leader struct {
	locks map[schema.Name]*lock
	peers map[string]*peer
	// inbox holds the puts that it has yet to see. writes holds the answers to what it has stored last.
	inbox  []*message
	writes []func()
}

type lock struct {
	*optimism.Lock
	questions map[optimism.Shard]*message
	// fenced is the plan that has had its workers fenced off, if it needs that.
	fenced string
}

// peer is a source on which the task exists.
type peer struct {
	run                           string
	enrolled, receiptDue, revoked bool
	// deferred holds the probes that wait for other sources.
	deferred map[schema.Name]*message
}

// message is a worker's roster or question.
type message struct {
	source, run string
	roster      *flow.Enrol
	ask         *flow.Ask
	revision    int
}

func (q *message) shard() optimism.Shard { return optimism.Shard{Source: q.source, Name: q.ask.Shard} }

func newMaster(w *World) *master {
	return &master{w: w, etcd: newEtcd(), leader: leader{locks: map[schema.Name]*lock{}, peers: map[string]*peer{}}}
}

// begin starts the task on a source, and end stops it.
func (m *master) begin(id string) {
	if m.peers[id] == nil {
		m.peers[id] = &peer{deferred: map[schema.Name]*message{}}
	}
	m.peers[id].enrolled = false
	m.sourcesChanged()
	m.flush()
}

func (m *master) end(id string) {
	m.reply()
	delete(m.peers, id)
	for _, l := range m.locks {
		maps.DeleteFunc(l.questions, func(shard optimism.Shard, _ *message) bool { return shard.Source == id })
	}
	m.clear(id)
	m.sourcesChanged()
	m.flush()
}

func (m *master) describeSources() optimism.Sources {
	sources := optimism.Sources{Running: map[string]bool{}, Stock: map[string]bool{}}
	for _, id := range slices.Sorted(maps.Keys(m.peers)) {
		if sources.Running[id] = true; !m.peers[id].enrolled {
			sources.Awaited = append(sources.Awaited, id)
		}
		if slices.Contains(m.w.stock, id) {
			sources.Stock[id] = true
		}
	}
	return sources
}

func (m *master) sourcesChanged() {
	for _, l := range m.locks {
		l.SetSources(m.describeSources())
	}
}

func (m *master) newLock(table schema.Name, actual *schema.Table) *lock {
	m.epochs++
	state := optimism.NewLock(task, table, actual, m.w.mode == config.ShardPessimistic, "e"+strconv.Itoa(m.epochs))
	state.SetSources(m.describeSources())
	m.locks[table] = &lock{Lock: state, questions: map[optimism.Shard]*message{}}
	return m.locks[table]
}

// work sends the answers that are due, or else takes the next message.
func (m *master) work() {
	if len(m.writes) > 0 {
		m.reply()
		return
	}
	next := m.inbox[0]
	if m.inbox = m.inbox[1:]; next.roster != nil {
		m.enrol(next)
	} else {
		m.onQuestion(next)
	}
	m.flush()
}

func (m *master) reply() {
	writes := m.writes
	m.writes = nil
	for _, write := range writes {
		write()
	}
}

func (m *master) enrol(roster *message) {
	p := m.peers[roster.source]
	if p == nil || m.rosters[roster.source] != roster {
		return
	}
	byTarget := map[schema.Name]map[schema.Name]optimism.Entry{}
	for _, shard := range roster.roster.Shards {
		if byTarget[shard.Target] == nil {
			byTarget[shard.Target] = map[schema.Name]optimism.Entry{}
		}
		byTarget[shard.Target][shard.Name] = optimism.Entry{Table: shard.Table, Passed: shard.Passed, Columns: shard.Columns}
	}
	for _, table := range sortedNames(byTarget) {
		l, actual := m.locks[table], m.w.target.definition(table)
		if l != nil && actual != nil && (!p.revoked || !actual.Equal(l.Head().Target.Table)) {
			l.Observe(actual)
		}
		for _, name := range sortedNames(byTarget[table]) {
			if actual == nil {
				actual = byTarget[table][name].Table
			}
		}
		if l == nil && actual != nil {
			m.newLock(table, actual)
		}
	}
	for table, l := range m.locks {
		l.Enrol(roster.source, byTarget[table])
		maps.DeleteFunc(l.questions, func(shard optimism.Shard, _ *message) bool { return shard.Source == roster.source })
	}
	m.w.auditEnrolment(roster)
	p.run, p.enrolled, p.receiptDue, p.revoked = roster.run, true, true, false
	m.sourcesChanged()
	var waiting []*message
	for _, other := range m.peers {
		waiting = slices.AppendSeq(waiting, maps.Values(other.deferred))
		clear(other.deferred)
	}
	for _, q := range inOrder(waiting) {
		m.onQuestion(q)
	}
}

func (m *master) onQuestion(q *message) {
	p, l, asked := m.peers[q.source], m.locks[q.ask.Target], q.ask.Question
	if p == nil || q.run != p.run {
		m.discard(q)
		return
	}
	delete(p.deferred, q.ask.Shard)
	if asked.Kind == shardwire.Create && asked.Actual != nil {
		if l == nil {
			l = m.newLock(q.ask.Target, asked.Actual)
		} else if l.Empty() {
			l.Observe(asked.Actual)
		}
	}
	switch {
	case asked.Kind == shardwire.Probe:
		if l != nil && asked.Ends {
			l.Leave(q.shard())
		}
		shared := l != nil && (l.Head().Shared || !l.Has(q.shard()) && !l.Empty())
		if !shared && len(m.describeSources().Awaited) > 0 {
			p.deferred[q.ask.Shard] = q
			return
		}
		m.answer(q, optimism.ConflictNone, shardwire.Answer{Shared: shared})
	case l == nil:
		m.discard(q)
	case asked.Kind == shardwire.Leave:
		l.Leave(q.shard())
		delete(l.questions, q.shard())
		m.discard(q)
		m.writes = append(m.writes, func() { delete(m.operations, q.shard()) })
	default:
		if _, known := l.Announce(q.shard(), asked.DDL(q.ask.Text), m.w.now); !known {
			m.discard(q)
			return
		}
		l.questions[q.shard()] = q
	}
}

// flush stores what the locks have decided. The answers follow in a step of their own.
func (m *master) flush() (changed bool) {
	barred := false
	for _, table := range sortedNames(m.locks) {
		l := m.locks[table]
		effects := l.Effects()
		changed = changed || effects.Head != nil || len(effects.Groups)+len(effects.Members)+len(effects.Answers) > 0
		m.store(table, effects)
		for _, shard := range effects.Answers {
			m.tell(l, shard)
		}
		if l.Obsolete() {
			delete(m.locks, table)
			delete(m.stored, table)
		}
		barred = barred || l.BarsWorkers()
		m.w.auditDecision(l.Lock)
	}
	for _, s := range m.w.sources {
		if p := m.peers[s.id]; p != nil && p.receiptDue && !barred {
			m.sendReceipt(s.id, p)
		}
	}
	return changed
}

func (m *master) sendReceipt(id string, p *peer) {
	p.receiptDue = false
	var enrolled flow.Enrolled
	for _, table := range sortedNames(m.locks) {
		l := m.locks[table]
		for _, shard := range l.Peculiar() {
			if shard.Source == id {
				enrolled.Answers = append(enrolled.Answers, flow.Answer{Shard: shard.Name, Answer: l.standing(shard)})
			}
		}
	}
	run := p.run
	m.writes = append(m.writes, func() {
		m.receipts[id] = run
		m.w.worker(id).deliver(run, enrolled)
	})
}

// standing is what any answer says of a shard.
func (l *lock) standing(shard optimism.Shard) shardwire.Answer {
	answer := shardwire.Answer{Columns: l.Columns(shard), Diverged: l.Diverged(shard), Plans: l.Head().Plans}
	if l.Plan() != nil {
		answer.Plans--
	}
	return answer
}

func (m *master) tell(l *lock, shard optimism.Shard) {
	q, stage := l.questions[shard], l.Stage(shard)
	if q == nil || stage == optimism.ConflictPending || !l.Has(shard) {
		return
	}
	if m.answer(q, stage, l.standing(shard)); final(stage) {
		delete(l.questions, shard)
	}
}

func final(stage optimism.ConflictStage) bool {
	return stage == optimism.ConflictNone || stage == optimism.ConflictUnlocked
}

// runPlan takes a lock's plan one step on.
func (m *master) runPlan(l *lock) {
	m.reply()
	plan, table := l.Plan(), l.Head().Table
	if plan.Revokes && l.fenced != plan.ID {
		l.fenced = plan.ID
		m.w.logf("workers are fenced off")
		for _, k := range m.w.workers {
			k.ledger.revoked = true
		}
		for _, p := range m.peers {
			p.revoked = true
		}
		return
	}
	through, ran, refused := m.w.target.advance(plan.ID, mapped(plan.Statements, func(s schema.Statement) string { return s.SQL }), table)
	if m.w.auditPlan(l.Lock, refused); !through {
		return
	}
	actual := m.w.target.definition(table)
	if actual == nil {
		actual = l.Head().Target.Table
	}
	if refused == nil {
		l.Finish(actual)
	} else {
		l.Fail(ran, refused.Error(), actual)
	}
	if len(plan.Relinks) > 0 {
		m.briefDiverged(l)
	}
	m.flush()
	m.w.target.forget(plan.ID)
}

// briefDiverged reaches the diverged shards that ask nothing.
func (m *master) briefDiverged(l *lock) {
	for _, shard := range l.Peculiar() {
		if p := m.peers[shard.Source]; p != nil && p.run != "" && l.Diverged(shard) != "" && l.questions[shard] == nil {
			run, answer := p.run, flow.Answer{Shard: shard.Name, Answer: l.standing(shard)}
			m.writes = append(m.writes, func() { m.w.worker(shard.Source).deliver(run, answer) })
		}
	}
}

// planned returns a lock that has a plan to run, or nil.
func (m *master) planned() (first *lock) {
	for table, l := range m.locks {
		if l.Plan() != nil && len(m.peers) > 0 && (first == nil || table.Compare(first.Head().Table) < 0) {
			first = l
		}
	}
	return first
}
