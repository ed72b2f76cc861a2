package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// author makes up a history while it runs. Each history has tastes of its own: it leaves out some
// kinds of event and starves some steps, which gets further than an even mix does.
type author struct {
	*rand.Rand
	*player
	// speeds holds the weight of each step, by name.
	speeds map[string]int
	// kinds and columns are those that its ALTERs are drawn from.
	kinds, columns []string
	lastID         int
	// clauses holds the ALTER clauses run so far, which other shards tend to repeat.
	clauses []string
}

func pick[T any](a *author, choices ...T) T { return choices[a.IntN(len(choices))] }

func (a *author) chance(oneIn int) bool { return a.IntN(oneIn) == 0 }

// Explore makes up and runs the history that a seed stands for. The error is a *Violation.
func Explore(seed uint64) (History, error) {
	a := &author{Rand: rand.New(rand.NewPCG(seed, 0)), speeds: map[string]int{}}
	a.chooseWords()
	rollout := a.chance(3)
	a.player = play(a.start(rollout))
	if rollout {
		a.writeRollout()
	} else {
		a.writeMixture()
	}
	return a.History, a.err
}

func (a *author) start(rollout bool) History {
	var tables []string
	sources := pick(a, 1, 1, 1, 1, 2, 2, 2, 3)
	for i := range max(sources, pick(a, 2, 2, 2, 2, 3, 3, 4)) {
		tables = append(tables, fmt.Sprintf("s%d/db%d", i%sources, i+1))
	}
	for i := range pick(a, 0, 1, 1, sources) {
		if !rollout || a.chance(3) {
			tables = append(tables, fmt.Sprintf("s%d/app%[1]d.t1", i))
		}
		if !rollout && a.chance(2) {
			tables = append(tables, fmt.Sprintf("s%d/app%[1]d.t2", i))
		}
	}
	if !rollout && sources > 1 && a.chance(4) {
		tables = append(tables, "s0/both.t", "s1/both.t")
	}
	mode := pick(a, "", "", "strict", "pessimistic", "unsharded")
	if rollout && mode == "unsharded" {
		mode = ""
	}
	return History{
		options: oneLine(fmt.Sprintf("shards=(%s) %s %s %s", strings.Join(tables, ","), mode, pick(a, "", "", "busy"), pick(a, "", "", "", "cold", "cold", "cold copying"))),
		table:   "(id INT" + pick(a, " PRIMARY KEY", " PRIMARY KEY", "") + ", a VARCHAR(10), b INT" + pick(a, "", "", ", day DATE") + ")",
	}
}

func (a *author) dof(format string, args ...any) bool { return a.do(fmt.Sprintf(format, args...)) }

// menu draws how often each of some actions happens, if at all.
func (a *author) menu(always []func(), optional ...func()) []func() {
	for _, action := range optional {
		for range pick(a, 0, 0, 1, 2) {
			always = append(always, action)
		}
	}
	return always
}

func (a *author) writeMixture() {
	actions := a.menu([]func(){a.stir, a.stir, a.stir, a.stir, a.hurry, a.writeRows, a.writeRows, a.writeRows, a.alter},
		a.alter, a.createOrDrop, a.rename, a.changeOnline, a.fault, a.fault, a.stall, a.pause)
	if a.chance(2) {
		actions = a.menu(actions, a.refuse, a.rule, a.repair, a.stopOrStart, a.resync)
	}
	for range pick(a, 6, 10, 14, 14, 30) {
		if a.err == nil {
			pick(a, actions...)()
		}
	}
	a.do("finish " + pick(a, ways...))
}

// stir takes some steps, in any order in which they can happen.
func (a *author) stir() {
	var taken []string
	for range pick(a, 2, 5, 10, 30) {
		chosen, total := "", 0
		consider := func(name string, rare bool) {
			if a.speeds[name] == 0 {
				a.speeds[name] = pick(a, 1, 10, 10, 40)
			}
			speed := a.speeds[name]
			if !rare {
				speed *= 8
			}
			if total += speed; a.IntN(total) < speed {
				chosen = name
			}
		}
		for i, s := range allSteps {
			for _, k := range a.w.workers {
				if i >= len(masterSteps) && s.ready(a.w, k) {
					consider(k.id+"."+s.name, i >= len(masterSteps)+len(workerSteps))
				}
			}
			if i < len(masterSteps) && s.ready(a.w, nil) {
				consider(s.name, false)
			}
		}
		if chosen == "" || a.err != nil {
			break
		}
		taken, a.err = append(taken, chosen), a.w.guard(func() { a.w.takeStep(chosen) })
	}
	if len(taken) > 0 {
		a.lines = append(a.lines, "step "+strings.Join(taken, " "))
	}
}

func (a *author) hurry() {
	a.do(pick(a, "drain", "read source="+a.source().id, "read source="+a.source().id))
}

func (a *author) source() *source { return pick(a, a.w.sources...) }

func (a *author) fault() {
	a.do(pick(a, "failover", "crash source="+a.source().id, "crash source="+a.source().id, "repeat source="+a.source().id))
}

func (a *author) stall() {
	a.do(strings.TrimSpace("stall " + pick(a, "", "", "master", "plan", "hear", "ddl", "lane", "write", "save", "forget", "copy")))
}

func (a *author) resync() {
	if s, name, found := a.existing(); found {
		a.dof("resync %s source=%s", plain(name), s.id)
	}
}

func (a *author) pause() {
	a.do(pick(a, "pause source="+a.source().id, "resume", "resume", "rotate source="+a.source().id))
}

func (a *author) stopOrStart() {
	if k := pick(a, a.w.workers...); k.stopped {
		a.do("begin source=" + k.id)
	} else if cold := strings.Contains(a.options, "cold"); a.chance(3) && !(cold && strings.Contains(a.options, "both.t")) {
		// A source that is stopped before it has named its tables has no claim to a target that it shares by name alone.
		a.do("stop source=" + k.id)
	}
}

func (a *author) refuse() {
	a.do(pick(a, "refuse ALTER", "refuse ADD", "refuse TABLE", "refuse", "refuse", "jam 2", "jam 3", "jam", "resume"))
}

// stopped draws a shard that the status shows in one of some states.
func (a *author) stopped(states ...flow.State) (label string, found bool) {
	var labels []string
	for _, k := range a.w.workers {
		for _, name := range k.names {
			if slices.Contains(states, k.shown[name].State) {
				labels = append(labels, a.w.label(k.shard(name)))
			}
		}
	}
	if len(labels) == 0 {
		return "", false
	}
	return pick(a, labels...), true
}

func (a *author) rule() {
	if label, found := a.stopped(flow.Held); found {
		a.dof("rule %s %s", pick(a, ways[:4]...), label)
	}
}

func (a *author) repair() {
	if label, found := a.stopped(flow.Held, flow.Blocked, flow.Asking); found {
		a.dof(pick(a, "binlog skip %[1]s", "binlog skip %[1]s", "binlog replace %[1]s", "binlog schema %[1]s", "binlog revert %[1]s",
			"binlog inject %s: ALTER TABLE %s COMMENT 'injected'"), label, a.w.Shard(label).Name)
	}
}

// tables lists a source's tables that are no online schema change's.
func (a *author) tables(s *source) []schema.Name {
	return slices.DeleteFunc(slices.Clone(s.names), func(name schema.Name) bool { return s.tables[name] == nil || name.Table[0] == '_' })
}

// existing draws a table, or reports that the source drawn has none.
func (a *author) existing() (s *source, name schema.Name, found bool) {
	s = a.source()
	if tables := a.tables(s); len(tables) > 0 {
		return s, pick(a, tables...), true
	}
	return s, name, false
}

// name draws a name that a table may have. All but a few are on the same side of the merge as another.
func (a *author) name(s *source, like schema.Name) schema.Name {
	index := slices.Index(a.w.sources, s)
	switch merged := a.w.route(like) == Merged; {
	case like.Schema == "both" && index < 2:
		return like
	case a.chance(12):
		return schema.Name{Schema: "out", Table: "t" + strconv.Itoa(index)}
	case merged != a.chance(12):
		return schema.Name{Schema: "db" + strconv.Itoa(index+1+len(a.w.sources)*a.IntN(3)), Table: pick(a, "tb", "tb", "tb", "tb2")}
	}
	return schema.Name{Schema: "app" + strconv.Itoa(index), Table: pick(a, "t1", "t2", "t3")}
}

func plain(name schema.Name) string { return name.Schema + "." + name.Table }

// run runs a statement upstream. One that the server refuses is no part of the history.
func (a *author) run(s *source, format string, args ...any) bool {
	return a.dof(s.id+": "+format, mapped(args, func(arg any) any {
		if name, ok := arg.(schema.Name); ok {
			return strings.Replace(plain(name), "both.", "`both`.", 1)
		}
		return arg
	})...)
}

func (a *author) writeRows() { a.writeTransaction(true) }

func (a *author) writeTransaction(extreme bool) {
	s := a.source()
	tables := a.tables(s)
	var statements []string
	for range min(len(tables), pick(a, 1, 1, 2, 3)) {
		name := pick(a, tables...)
		var rows []string
		for range pick(a, 1, 1, 2, 4) {
			a.lastID++
			id, how := a.lastID, "*"
			if up := s.tables[name]; len(up.rows) > 0 && a.chance(2) {
				if id, how = pick(a, up.rows...).id, pick(a, "*", "*", "delete"); !keyed(up.def) && a.chance(3) {
					how = "twin"
				}
			}
			if how == "*" && extreme && a.chance(4) {
				how = "**"
			} else if how == "*" && extreme && a.chance(5) {
				how = "null"
			}
			rows = append(rows, "id="+strconv.Itoa(id)+" "+how)
		}
		statements = append(statements, a.w.label(optimism.Shard{Source: s.id, Name: name})+" "+strings.Join(rows, ", "))
	}
	if len(statements) > 0 {
		a.do(strings.Join(statements, "; "))
	}
}
