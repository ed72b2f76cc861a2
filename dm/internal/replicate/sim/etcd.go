package sim

import (
	"maps"
	"slices"

	"github.com/shardmerge/dm/dm/internal/cluster/shardwire"
	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// etcd is what outlasts a leader. A key holds only its latest message.
type etcd struct {
	revision   int
	stored     map[schema.Name]*storedLock
	rosters    map[string]*message
	receipts   map[string]string
	infos      map[optimism.Shard]*message
	operations map[optimism.Shard]operation
}

// storedLock is a lock in JSON, as its Effects have left it.
type storedLock struct {
	head    []byte
	groups  map[int][]byte
	members map[optimism.Shard][]byte
}

type operation struct {
	flow.Answer
	stage    optimism.ConflictStage
	revision int
}

func newEtcd() etcd {
	return etcd{
		stored: map[schema.Name]*storedLock{}, rosters: map[string]*message{}, receipts: map[string]string{},
		infos: map[optimism.Shard]*message{}, operations: map[optimism.Shard]operation{},
	}
}

func inOrder(messages []*message) []*message {
	slices.SortFunc(messages, func(a, b *message) int { return a.revision - b.revision })
	return messages
}

func (e *etcd) store(table schema.Name, effects optimism.Effects) {
	if e.stored[table] == nil {
		e.stored[table] = &storedLock{groups: map[int][]byte{}, members: map[optimism.Shard][]byte{}}
	}
	if effects.Head != nil {
		e.stored[table].head = encode(effects.Head)
	}
	keep(e.stored[table].groups, effects.Groups)
	keep(e.stored[table].members, effects.Members)
}

func keep[K comparable, V any](stored map[K][]byte, changed map[K]*V) {
	for key, value := range changed {
		if delete(stored, key); value != nil {
			stored[key] = encode(value)
		}
	}
}

func (s *storedLock) restore() *optimism.Lock {
	var groups []*optimism.Group
	for _, id := range slices.Sorted(maps.Keys(s.groups)) {
		groups = append(groups, decode[optimism.Group](s.groups[id]))
	}
	members := map[optimism.Shard]*optimism.Member{}
	for shard, encoded := range s.members {
		members[shard] = decode[optimism.Member](encoded)
	}
	return optimism.Restore(*decode[optimism.Head](s.head), groups, members)
}

// clear deletes a source's messages.
func (e *etcd) clear(source string) {
	delete(e.rosters, source)
	delete(e.receipts, source)
	maps.DeleteFunc(e.infos, func(shard optimism.Shard, _ *message) bool { return shard.Source == source })
	maps.DeleteFunc(e.operations, func(shard optimism.Shard, _ operation) bool { return shard.Source == source })
}

// put stores a worker's message, which the leader sees later.
func (m *master) put(q message) {
	m.revision++
	if q.revision = m.revision; q.roster != nil {
		m.rosters[q.source] = &q
	} else {
		m.infos[q.shard()] = &q
	}
	m.inbox = append(m.inbox, &q)
}

// discard deletes a question, unless its worker has put another since.
func (m *master) discard(q *message) {
	m.writes = append(m.writes, func() {
		if m.infos[q.shard()] == q {
			delete(m.infos, q.shard())
		}
	})
}

func (m *master) answer(q *message, stage optimism.ConflictStage, answer shardwire.Answer) {
	answer.Run, answer.Kind, answer.At = q.run, q.ask.Question.Kind, q.ask.Question.At
	op := operation{Answer: flow.Answer{Shard: q.ask.Shard, Answer: answer, Redirect: stage == optimism.ConflictResolved}, stage: stage}
	if stage.Held() {
		op.Held = string(stage)
	}
	if answer.Kind != shardwire.Probe {
		m.w.auditAnswer(q.shard(), answer.At, stage)
	}
	m.writes = append(m.writes, func() {
		m.revision++
		op.revision = m.revision
		m.operations[q.shard()] = op
		m.w.worker(q.source).deliver(q.run, op.Answer)
	})
	if final(stage) {
		m.discard(q)
	}
}

// repeat gives a worker each of its shards' latest answers again.
func (m *master) repeat(k *worker) {
	for _, name := range k.names {
		if op, ok := m.operations[k.shard(name)]; ok {
			k.deliver(op.Run, op.Answer)
		}
	}
}

// failOver replaces the leader with one that knows only what is in etcd.
func (m *master) failOver() {
	old := m.leader
	m.leader = leader{locks: map[schema.Name]*lock{}, peers: map[string]*peer{}}
	for table, stored := range m.stored {
		m.locks[table] = &lock{Lock: stored.restore(), questions: map[optimism.Shard]*message{}}
		m.w.auditReload(old.locks[table].Lock, m.locks[table].Lock)
	}
	for id := range old.peers {
		m.peers[id] = &peer{deferred: map[schema.Name]*message{}}
		if roster := m.rosters[id]; roster != nil && roster.run == m.receipts[id] {
			m.peers[id].run, m.peers[id].enrolled = roster.run, true
		} else if roster != nil {
			m.inbox = append(m.inbox, roster)
		}
	}
	inOrder(m.inbox)
	m.sourcesChanged()
	for _, q := range inOrder(slices.Collect(maps.Values(m.infos))) {
		m.takeUp(q)
	}
	for _, table := range sortedNames(m.locks) {
		m.briefDiverged(m.locks[table])
	}
	m.flush()
}

// takeUp goes on with a question that the last leader may have answered.
func (m *master) takeUp(q *message) {
	l, op, at := m.locks[q.ask.Target], m.operations[q.shard()], q.ask.Question.At
	if p := m.peers[q.source]; p == nil || p.run != q.run || l == nil || op.revision < q.revision || op.At != at || l.Member(q.shard()).At != at {
		m.onQuestion(q)
		return
	}
	if l.questions[q.shard()] = q; op.stage != l.Stage(q.shard()) {
		m.tell(l, q.shard())
	} else if op.stage.Held() {
		m.onQuestion(q)
	}
}
