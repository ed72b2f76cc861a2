package optimism_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/config/rules"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

const baseTable = "(id INT PRIMARY KEY, v VARCHAR(40))"

var (
	merged = schema.Name{Schema: "merged", Table: "tb"}
	noon   = time.Date(2024, 1, 1, 12, 0, 0, 0, time.UTC)
)

// world is a real Lock with models of all that surrounds it: upstream tables and their binlogs, the
// workers, the master's store, and a target that runs the plans' SQL and holds rows.
type world struct {
	t       require.TestingT
	lock    *optimism.Lock
	rules   *rules.Rules
	sources []*source
	target  *table
	// upstream holds each live shard by its database, which no two sources share.
	upstream map[string]*upstreamTable

	head    []byte
	groups  map[int][]byte
	members map[optimism.Shard][]byte

	// ran counts the running plan's statements that have run.
	ran int
	// executed lists all that the plans have run.
	executed []string
	// refuse makes the target refuse statements that contain it.
	refuse string
	audit
	log []string
}

type setup struct {
	table string
	// shards lists databases, each after its source and a slash unless that is s0.
	shards      []string
	stock       []string
	ignore      []string
	pessimistic bool
}

func newWorld(t require.TestingT, s setup) *world {
	def := define(s.table)
	w := &world{
		t: t, target: newTable(def), upstream: map[string]*upstreamTable{}, audit: newAudit(),
		groups: map[int][]byte{}, members: map[optimism.Shard][]byte{},
		lock: optimism.NewLock("t", merged, def, s.pessimistic, "e"),
	}
	subtask := &config.Subtask{}
	if len(s.ignore) > 0 {
		subtask.FilterRules = []config.FilterRule{{SchemaPattern: "*", TablePattern: "*", SQLPattern: s.ignore, Action: "Ignore"}}
	}
	var err error
	w.rules, err = rules.New(subtask, nil)
	require.NoError(t, err)
	for _, name := range s.shards {
		id, database, found := strings.Cut(name, "/")
		if !found {
			id, database = "s0", name
		}
		if w.source(id) == nil {
			w.sources = append(w.sources, &source{id: id, stock: slices.Contains(s.stock, id), replicas: map[string]*replica{}})
		}
		up := &upstreamTable{table: newTable(def), source: w.source(id)}
		w.upstream[database] = up
		up.source.replicas[database] = &replica{Shard: up.source.shard(database), def: def, slots: up.slots, life: up}
		for i, s := range up.slots {
			w.home[s] = w.target.slots[i]
		}
	}
	for _, s := range w.sources {
		w.enrol(s)
	}
	return w
}

func (w *world) source(id string) *source {
	if at := slices.IndexFunc(w.sources, func(s *source) bool { return s.id == id }); at >= 0 {
		return w.sources[at]
	}
	return nil
}

func (w *world) logf(format string, args ...any) { w.log = append(w.log, fmt.Sprintf(format, args...)) }

func (w *world) failf(format string, args ...any) {
	w.t.Errorf("%s\nafter:\n%s", fmt.Sprintf(format, args...), strings.Join(w.log, "\n"))
	w.t.FailNow()
}

func (w *world) setSources() {
	sources := optimism.Sources{Running: map[string]bool{}, Stock: map[string]bool{}}
	for _, s := range w.sources {
		if s.stopped {
			continue
		}
		sources.Running[s.id] = true
		if s.stock {
			sources.Stock[s.id] = true
		}
		if !s.enrolled {
			sources.Awaited = append(sources.Awaited, s.id)
		}
	}
	w.lock.SetSources(sources)
	w.flush()
}

// setStopped stops or starts the task on one source.
func (w *world) setStopped(s *source, stopped bool) {
	s.crash()
	s.stopped, s.enrolled, w.intervened = stopped, false, true
	w.setSources()
}

// flush stores the lock's effects and delivers its answers, as the master does after each call.
func (w *world) flush() optimism.Effects {
	if plan := w.lock.Plan(); plan != nil && plan.ID != w.decided {
		w.decided, w.hadSay = plan.ID, w.runningReplicas()
	}
	effects := w.lock.Effects()
	if effects.Head != nil {
		w.head = encode(effects.Head)
	}
	keep(w.groups, effects.Groups)
	keep(w.members, effects.Members)
	for _, shard := range effects.Answers {
		if r := w.source(shard.Source).replicas[shard.Schema]; r != nil && r.asked && w.lock.Has(shard) {
			w.tell(r)
		}
	}
	return effects
}

func encode(value any) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return encoded
}

func decode[T any](encoded []byte) *T {
	value := new(T)
	if err := json.Unmarshal(encoded, value); err != nil {
		panic(err)
	}
	return value
}

func keep[K comparable, V any](stored map[K][]byte, changed map[K]*V) {
	for key, value := range changed {
		if value == nil {
			delete(stored, key)
		} else {
			stored[key] = encode(value)
		}
	}
}

// describe is all that the lock tells its callers.
func (w *world) describe() string {
	head := *w.lock.Head()
	head.NextGroup = 0
	state := []any{head, w.lock.Report(), w.lock.Listed()}
	for _, shard := range w.lock.Shards() {
		state = append(state, shard, w.lock.Member(shard), w.lock.Stage(shard), w.lock.Columns(shard), w.lock.Schema(shard), w.lock.Diverged(shard))
	}
	return string(encode(state))
}

// reload replaces the lock with what a new leader reads from the store.
func (w *world) reload() {
	before := w.describe()
	var groups []*optimism.Group
	for _, id := range slices.Sorted(maps.Keys(w.groups)) {
		groups = append(groups, decode[optimism.Group](w.groups[id]))
	}
	members := map[optimism.Shard]*optimism.Member{}
	for shard, encoded := range w.members {
		members[shard] = decode[optimism.Member](encoded)
	}
	w.lock = optimism.Restore(*decode[optimism.Head](w.head), groups, members)
	w.setSources()
	if after := w.describe(); after != before {
		w.failf("reloading changed the lock\nfrom %s\nto   %s", before, after)
	}
}

// runPlan runs the plan's next statement on the target, or reports that all have run.
func (w *world) runPlan() bool {
	plan := w.lock.Plan()
	if plan == nil {
		return false
	}
	if plan.Revokes && w.ran == 0 {
		w.logf("workers are fenced off")
		for _, s := range w.sources {
			s.crash()
		}
	}
	if w.ran == len(plan.Statements) {
		w.ran = 0
		w.lock.Finish(w.target.def)
	} else if err := w.execute(plan); err != nil {
		w.logf("target refuses: %s: %v", brief(plan.Statements[w.ran].SQL), err)
		index := w.ran
		w.ran, w.refused = 0, true
		w.lock.Fail(index, err.Error(), w.target.def)
	} else {
		w.ran++
	}
	w.flush()
	return true
}

func (w *world) execute(plan *optimism.Plan) error {
	sql := plan.Statements[w.ran].SQL
	alteration, err := parse(sql).Alter(w.target.def, defaults)
	if err != nil {
		w.failf("%s does not apply to the target: %v", sql, err)
	}
	if w.refuse != "" && strings.Contains(sql, w.refuse) {
		return errors.New("unsupported")
	}
	if w.ran == 0 {
		w.servedBefore = slices.DeleteFunc(w.served(), func(r *replica) bool { return !slices.Contains(w.hadSay, r) })
	}
	served := slices.DeleteFunc(w.served(), func(r *replica) bool { return !slices.Contains(w.servedBefore, r) })
	if err := w.target.alter(alteration); err != nil {
		return err
	}
	w.logf("target: %s", brief(sql))
	w.executed = append(w.executed, sql)
	w.auditStatement(plan, served)
	return nil
}

// repair alters the target by hand.
func (w *world) repair(sql string) {
	alteration, err := parse(sql).Alter(w.target.def, defaults)
	if err == nil {
		err = w.target.alter(alteration)
	}
	if err != nil {
		w.failf("%s: %v", sql, err)
	}
	w.intervened = true
}

func (w *world) unlock(req optimism.Request) (optimism.Outcome, error) {
	req.Time = noon
	before := w.describe()
	outcome, err := w.lock.Unlock(req)
	if err == nil && !req.DryRun && !outcome.Repeated {
		w.auditRuling(outcome)
		w.flush()
		return outcome, nil
	}
	if e := w.flush(); e.Head != nil || len(e.Groups)+len(e.Members)+len(e.Answers) > 0 || w.describe() != before {
		w.failf("an unlock that was refused, repeated or a dry run changed the lock: %+v", req)
	}
	return outcome, err
}

// drain lets the workers and the master do all that they can.
func (w *world) drain() { w.drainSources(w.sources...) }

func (w *world) drainSources(sources ...*source) {
	for turns := 0; w.runPlan() || slices.ContainsFunc(sources, w.work); turns++ {
		if turns > 5000 {
			w.failf("the workers and the lock never come to rest")
		}
	}
}

var briefly = strings.NewReplacer("ALTER TABLE `merged`.`tb` ", "", "-`", "/", "`.`tb`", "", "`", "")

// brief drops what every statement and shard name of these tests repeats.
func brief(text string) string { return briefly.Replace(text) }
