// Package sim runs the real flow.Flow and the real optimism.Lock against models of all that surrounds
// them: the sources, the target, the worker's driver, the master's coordinator and etcd. Only tests
// import it.
//
// Nothing in it runs by itself. A script says what happens upstream, which piece of work comes next and
// what fails, so a history is the same on every run. The guarantees are checked after each step.
package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/config/rules"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

const (
	task      = "t"
	baseTable = "(id INT PRIMARY KEY, v VARCHAR(40))"
)

// Merged is where every table dbN.tb… is routed. Other tables keep their names, and the database "out"
// is not replicated.
var Merged = schema.Name{Schema: "merged", Table: "tb"}

// setup is how a World starts.
type setup struct {
	table string
	// tables lists the upstream tables, as locate reads them.
	tables []string
	mode   config.ShardMode
	strict bool
	// stock lists the sources whose worker neither looks ahead nor maps columns.
	stock  []string
	ignore []string
	// busy makes the sources seem to have much more binlog, and the marks seem large.
	busy bool
	// copying has the task start with its first copy, and not after it.
	copying bool
	// states has the shards' changes of state logged, in place of the locks' answers.
	states bool
}

// World is one task with its sources and its target. It is not safe for concurrent use.
type World struct {
	setup
	subtask *config.Subtask
	rules   *rules.Rules
	now     time.Time

	sources []*source
	workers []*worker
	master  *master
	target  *target
	audit   audit
	// stalled names the kinds of step that are not taken unless a script asks for them.
	stalled []string

	log []string
}

func newWorld(s setup) *World {
	w := &World{setup: s, now: time.Date(2024, 1, 1, 12, 0, 0, 0, time.UTC), audit: newAudit()}
	w.subtask = &config.Subtask{
		Name: task, Mode: config.ModeAll, ShardMode: s.mode, StrictOptimistic: s.strict, CaseSensitive: true,
		OnlineDDL: true, ShadowTableRules: []string{"^_(.+)_gho$"}, TrashTableRules: []string{"^_(.+)_del$"},
		RouteRules:     []config.RouteRule{{SchemaPattern: "db*", TablePattern: "tb*", TargetSchema: Merged.Schema, TargetTable: Merged.Table}},
		BlockAllowList: &config.BlockAllowList{IgnoreDBs: []string{"out"}},
		Syncer:         config.Syncer{CheckpointFlushInterval: 30},
	}
	if len(s.ignore) > 0 {
		w.subtask.FilterRules = []config.FilterRule{{SchemaPattern: "*", TablePattern: "*", SQLPattern: s.ignore, Action: "Ignore"}}
	}
	w.rules = must(rules.New(w.subtask, nil))
	w.target, w.master = newTarget(w), newMaster(w)
	def := define(s.table)
	for _, text := range s.tables {
		id, name := splitTable(text)
		if id = cmp.Or(id, "s0"); w.source(id) == nil {
			w.sources = append(w.sources, newSource(w, id))
		}
		w.copyTable(w.source(id), name, def)
	}
	if w.inLocks() {
		w.audit.realms[Merged] = &realm{shared: true}
	}
	for _, s := range w.sources {
		w.workers = append(w.workers, newWorker(s))
		w.master.begin(s.id)
	}
	return w
}

// copyTable makes an empty table upstream, and its target, as the full copy leaves them.
func (w *World) copyTable(s *source, name schema.Name, def *schema.Table) {
	up := newTable(def)
	s.add(name, up)
	s.notice(name)
	if !w.replicates(name) {
		return
	}
	routed := w.route(name)
	if w.target.tables[routed] == nil {
		w.target.add(routed, newTable(def))
	} else {
		w.audit.realms[routed] = &realm{shared: true}
	}
	for i, column := range up.slots {
		w.audit.home[column] = w.target.tables[routed].slots[i]
	}
}

func (w *World) inLocks() bool { return w.mode != config.ShardNone }

func (w *World) replicates(name schema.Name) bool {
	return name.Schema != "out" && !strings.HasPrefix(name.Table, "_")
}

func (w *World) route(name schema.Name) schema.Name {
	if strings.HasPrefix(name.Schema, "db") && strings.HasPrefix(name.Table, "tb") {
		return Merged
	}
	return name
}

func (w *World) source(id string) *source {
	if at := slices.IndexFunc(w.sources, func(s *source) bool { return s.id == id }); at >= 0 {
		return w.sources[at]
	}
	return nil
}

func (w *World) worker(id string) *worker {
	if at := slices.Index(w.sources, w.source(id)); at >= 0 {
		return w.workers[at]
	}
	return nil
}

// splitTable reads [source/]database[.table]. The table is tb unless it is given.
func splitTable(text string) (source string, name schema.Name) {
	if id, rest, found := strings.Cut(text, "/"); found {
		source, text = id, rest
	}
	database, table, _ := strings.Cut(text, ".")
	return source, schema.Name{Schema: database, Table: cmp.Or(table, "tb")}
}

// Shard finds a table given as [source/]database[.table]. Without a source it is on the first that has
// had its database, or else on s0.
func (w *World) Shard(text string) optimism.Shard {
	id, name := splitTable(text)
	return optimism.Shard{Source: cmp.Or(id, w.sourceOf(name.Schema).id), Name: name}
}

func (w *World) sourceOf(database string) *source {
	for _, s := range w.sources {
		if slices.ContainsFunc(s.names, func(name schema.Name) bool { return name.Schema == database }) {
			return s
		}
	}
	return w.sources[0]
}

// label is the shortest text by which Shard finds a table.
func (w *World) label(shard optimism.Shard) string {
	text := strings.TrimSuffix(shard.Schema+"."+shard.Table, ".tb")
	if w.sourceOf(shard.Schema).id != shard.Source {
		return shard.Source + "/" + text
	}
	return text
}

// Lock returns the lock of Merged. A new leader has another.
func (w *World) Lock() *optimism.Lock {
	if l := w.master.locks[Merged]; l != nil {
		return l.Lock
	}
	return nil
}

// Target returns the definition of Merged.
func (w *World) Target() *schema.Table { return w.target.definition(Merged) }

// Rows returns the ids in Merged, in order.
func (w *World) Rows() []int { return w.target.tables[Merged].ids() }

func (w *World) logf(format string, args ...any) { w.log = append(w.log, fmt.Sprintf(format, args...)) }

var briefly = strings.NewReplacer("ALTER TABLE `merged`.`tb` ", "", "-`", "/", "`.`tb`", "", "`", "")

// brief drops what most statements and names repeat.
func brief(text string) string { return briefly.Replace(text) }

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func sortedNames[V any](m map[schema.Name]V) []schema.Name {
	return slices.SortedFunc(maps.Keys(m), schema.Name.Compare)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
