package optimism_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/pingcap/tidb/pkg/parser/mysql"
	"pgregory.net/rapid"

	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
	_ "github.com/shardmerge/dm/internal/seeded"
)

const modelTable = "(id INT PRIMARY KEY, a VARCHAR(10), b INT)"

// history draws what happens to a world. -rapid.checks sets the number of histories, and -rapid.seed
// repeats one.
type history struct {
	*world
	rt *rapid.T
	// clauses holds the ALTER clauses run so far, which other shards tend to repeat.
	clauses []string
	lastID  int
}

func pick[T any](h *history, label string, choices ...T) T {
	return choices[rapid.IntRange(0, len(choices)-1).Draw(h.rt, label)]
}

func newHistory(rt *rapid.T) *history {
	h := &history{rt: rt}
	s := setup{table: modelTable, pessimistic: pick(h, "pessimistic", false, false, false, true)}
	sources := pick(h, "sources", 1, 2, 3)
	for i := range max(sources, pick(h, "shards", 2, 3, 4)) {
		s.shards = append(s.shards, fmt.Sprintf("s%d/db%d", i%sources, i+1))
	}
	h.world = newWorld(rt, s)
	h.logf("shards %v, pessimistic %t", s.shards, s.pessimistic)
	return h
}

// clause draws a change of a table. The names are few, so that shards often meet on them.
func (h *history) clause(def *schema.Table, newName func() string) string {
	var own []string
	for _, column := range def.Columns {
		if column.Name != "id" {
			own = append(own, column.Name)
		}
	}
	definition := func() string {
		return pick(h, "type", "INT", "BIGINT", "VARCHAR(10)", "VARCHAR(20)", "TEXT", "VARCHAR(10) COLLATE utf8mb4_bin") +
			pick(h, "attributes", "", "", "", " DEFAULT 1", " DEFAULT 2", " NOT NULL", " NOT NULL DEFAULT 1")
	}
	kind := pick(h, "clause", "add", "drop", "modify", "rename", "add", "modify", "swap", "collate", "index", "unindex", "move")
	if len(own) == 0 || kind == "add" {
		return "ADD " + newName() + " " + definition() + pick(h, "place", "", "", " FIRST", " AFTER id")
	}
	column := pick(h, "column", own...)
	switch kind {
	case "drop":
		return "DROP " + column
	case "modify":
		return "MODIFY " + column + " " + definition()
	case "move":
		return "MODIFY " + def.Columns[def.Column(column)].Definition() + " FIRST"
	case "rename":
		return "RENAME COLUMN " + column + " TO " + newName()
	case "swap":
		if other := pick(h, "other", own...); other != column {
			return fmt.Sprintf("RENAME COLUMN %s TO %s, RENAME COLUMN %[2]s TO %[1]s", column, other)
		}
		return "COMMENT 'changed'"
	case "collate":
		return "COLLATE " + pick(h, "collation", "utf8mb4_bin", "utf8mb4_general_ci", "utf8mb4_unicode_ci")
	case "index":
		return "ADD " + pick(h, "kind", "INDEX ", "UNIQUE ") + pick(h, "index", "i", "j") + " (" + column + ")"
	default:
		return "DROP INDEX " + pick(h, "index", "i", "j")
	}
}

func (h *history) statement(def *schema.Table, newName func() string) string {
	first := h.clause(def, newName)
	if pick(h, "two clauses", false, false, false, true) {
		// MySQL does not let one statement redefine a column twice.
		if second := h.clause(def, newName); !strings.HasPrefix(first, "MODIFY") || !strings.HasPrefix(second, "MODIFY") {
			return first + ", " + second
		}
	}
	return first
}

func (h *history) run(on *source, sql string) bool {
	if err := h.runDDL(on, sql); err != nil {
		return false
	}
	h.logf("upstream: %s", sql)
	return true
}

func (h *history) database() string {
	return pick(h, "shard", slices.Sorted(maps.Keys(h.upstream))...)
}

func (h *history) alter() {
	database := h.database()
	var clause string
	if len(h.clauses) > 0 && pick(h, "repeat", true, false) {
		clause = h.clauses[len(h.clauses)-1-rapid.IntRange(0, len(h.clauses)-1).Draw(h.rt, "earlier")]
	} else {
		clause = h.statement(h.upstream[database].def, func() string { return pick(h, "name", "c", "d", "a", "b") })
	}
	if h.run(nil, "ALTER TABLE "+database+".tb "+clause) && !slices.Contains(h.clauses, clause) {
		h.clauses = append(h.clauses, clause)
	}
}

func (h *history) createOrDrop() {
	n := pick(h, "number", 1, 2, 3, 4, 5)
	name, on := fmt.Sprintf("db%d.tb", n), h.sources[(n-1)%len(h.sources)]
	if !h.run(on, "CREATE TABLE "+name+" "+pick(h, "like", "LIKE "+h.database()+".tb", modelTable)) && len(h.upstream) > 1 {
		h.run(on, "DROP TABLE "+name)
	}
}

// changeRow writes small values, which survive any change of type, or the largest that fit.
func (h *history) changeRow(database string, mayBeLarge bool) {
	up, kind := h.upstream[database], pick(h, "change", "insert", "update", "delete")
	h.lastID++
	id := h.lastID
	if len(up.rows) > 0 && kind != "insert" {
		id = pick(h, "row", up.ids()...)
	}
	var values map[*slot]*string
	if id == h.lastID || kind != "delete" {
		values = map[*slot]*string{}
		large := mayBeLarge && pick(h, "large", false, false, true)
		for i, column := range up.def.Columns {
			value := strconv.Itoa(h.lastID*10 + i)
			switch {
			case column.Name == "id":
				value = strconv.Itoa(id)
			case large && column.Type.Code == mysql.TypeLonglong:
				value += "000000000"
			case large && column.Type.Code == mysql.TypeVarchar:
				value += strings.Repeat("x", column.Type.Length-len(value))
			}
			values[up.slots[i]] = &value
		}
	}
	if err := h.writeRow(database, id, values); err != nil {
		h.failf("%v", err)
	}
	h.logf("upstream: %s row %d: %s", database, id, up.show(id))
}

// stir takes one small step of a worker or of the master, in any order that they could.
func (h *history) stir() {
	s := pick(h, "source", h.sources...)
	switch pick(h, "step", "work", "work", "read", "shard", "plan", "plan") {
	case "work":
		h.work(s)
	case "read":
		h.readEvent(s)
	case "shard":
		h.advance(pick(h, "replica", s.sorted()...))
	default:
		h.runPlan()
	}
}

func (h *history) fault() {
	switch s := pick(h, "source", h.sources...); pick(h, "fault", "reload", "crash") {
	case "reload":
		h.logf("a new leader")
		h.reload()
	default:
		h.logf("the worker of %s crashes", s.id)
		s.crash()
	}
}

func (h *history) stopOrStart() {
	if s := pick(h, "source", h.sources...); s.stopped || pick(h, "stop", false, false, true) {
		h.logf("the task on %s is stopped: %t", s.id, !s.stopped)
		h.setStopped(s, !s.stopped)
	}
}

func (h *history) refuseOnce() {
	h.refuse = "ALTER"
	h.runPlan()
	h.refuse = ""
}

// haunt sends a late message of a shard that has been dropped.
func (h *history) haunt() {
	for _, r := range h.runningReplicas() {
		if r.def == nil && r.life != nil && !h.lock.Has(r.Shard) {
			steps := []merge.Step{{Alteration: schema.Unchanged(r.life.def)}}
			h.lock.Announce(r.Shard, optimism.DDL{At: "bin:0", Before: r.life.def, Steps: steps}, noon)
			h.flush()
		}
	}
}

// rule gives one of the commands that explain offers, and reports whether any shard was held.
func (h *history) rule(command string) bool {
	held := h.lock.HeldShards()
	if len(held) == 0 || h.lock.Plan() != nil {
		return false
	}
	shard := pick(h, "held", held...)
	req := optimism.Request{Action: optimism.Skip, Shard: shard, At: h.lock.Member(shard).At}
	if strings.HasPrefix(command, "exec") {
		req.Action = optimism.Exec
	}
	if req.ForceRemove = strings.HasSuffix(command, "force-remove"); command == "force-remove" {
		req.Shard, req.At = optimism.Shard{}, ""
	}
	h.logf("unlock %s %s", command, req.Shard.Schema)
	req.DryRun = true
	foreseen, _ := h.unlock(req)
	req.DryRun = false
	outcome, err := h.unlock(req)
	switch {
	case err != nil && req.Action == optimism.Skip:
		h.failf("skip is refused: %v", err)
	case outcome.Repeated || string(encode(outcome)) != string(encode(foreseen)):
		h.failf("the dry run said %+v, and the unlock %+v", foreseen, outcome)
	}
	return true
}

// mend makes the repair that a blocked row calls for and resumes, and reports whether there was one.
func (h *history) mend() bool {
	replicas := h.runningReplicas()
	at := slices.IndexFunc(replicas, func(r *replica) bool { return r.blocked != nil })
	if at < 0 {
		return false
	}
	var missing missingColumn
	var unfit *misfit
	clause := ""
	if errors.As(replicas[at].blocked, &missing) && h.target.slot(string(missing)) == nil {
		clause = "ADD " + string(missing) + " VARCHAR(30)"
	} else if errors.As(replicas[at].blocked, &unfit) && h.target.slot(unfit.column) != nil {
		clause = "MODIFY " + unfit.column + " VARCHAR(30)"
	}
	if clause != "" {
		h.logf("repair: %s", clause)
		h.repair("ALTER TABLE merged.tb " + clause)
	}
	for _, s := range h.sources {
		s.crash()
	}
	return true
}

// recover follows the lock's advice until every shard flows. An exec may be refused or void, and then
// gives way to a skip.
func (h *history) recover(command string) {
	for turn := 0; ; turn++ {
		h.drain()
		h.auditLock()
		if turn > 400 {
			h.failf("%s does not lead to all shards flowing", command)
		}
		if turn%2 == 1 && strings.HasPrefix(command, "exec") && h.rule("skip") {
			continue
		}
		if !h.mend() && !h.rule(command) {
			break
		}
	}
	for _, r := range h.runningReplicas() {
		if len(r.queue) > 0 {
			h.failf("%s stands still, though nothing is held or blocked", r.Schema)
		}
	}
	h.auditRows()
}

var commands = []string{"skip", "exec", "force-remove", "exec force-remove"}

// TestModel checks the invariants after each step of a random history. A history may end in any
// state, and from there the commands on offer must set every shard flowing.
func TestModel(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		h := newHistory(rt)
		operator := pick(h, "operator", false, true)
		actions := []func(){
			h.alter, h.drain, h.stir, func() { h.changeRow(h.database(), true) }, h.alter, h.stir, h.stir, h.stir,
			h.createOrDrop, h.fault, h.haunt,
		}
		if operator {
			actions = append(actions, h.refuseOnce, func() { h.rule(pick(h, "command", commands...)) }, h.stopOrStart)
		}
		step := rapid.Custom(func(rt *rapid.T) bool {
			h.rt = rt
			pick(h, "action", actions...)()
			h.auditLock()
			return true
		})
		rapid.SliceOfN(step, pick(h, "steps", 0, 20, 40), 120).Draw(rt, "history")
		h.rt = rt
		for _, s := range h.sources {
			if s.stopped {
				h.setStopped(s, false)
			}
		}
		h.recover(pick(h, "way out", commands...))
		h.reload()
	})
}

// TestModelRollout runs one migration on every shard, each at its own pace. It must need no operator,
// and leave the target with the shards' schema and rows.
func TestModelRollout(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		h := newHistory(rt)
		def, names := define(modelTable), 0
		var migration []string
		for range pick(h, "length", 1, 2, 3, 4, 6) {
			clause := h.statement(def, func() string { names++; return "n" + strconv.Itoa(names) })
			if alteration, err := parse("ALTER TABLE d.t "+clause).Alter(def, defaults); err == nil {
				def, migration = alteration.After, append(migration, clause)
			}
		}
		done := map[string]int{}
		for range len(migration) * len(h.upstream) {
			behind := slices.DeleteFunc(slices.Sorted(maps.Keys(h.upstream)), func(db string) bool { return done[db] == len(migration) })
			database := pick(h, "shard", behind...)
			if !h.run(nil, "ALTER TABLE "+database+".tb "+migration[done[database]]) {
				// The rows upstream do not allow this migration.
				h.recover("skip")
				return
			}
			done[database]++
			for range pick(h, "steps", 0, 2, 6) {
				pick(h, "action", h.drain, h.stir, func() { h.changeRow(h.database(), false) }, h.stir, h.fault)()
				h.auditLock()
			}
		}
		h.drain()
		if h.refused {
			h.recover("skip")
			return
		}
		for _, r := range h.runningReplicas() {
			if len(r.queue) > 0 || len(r.columns) > 0 {
				h.failf("%s needs an operator", r.Schema)
			}
		}
		h.auditRows()
		got := h.target.def.Clone()
		for _, report := range h.lock.Report() {
			for _, difference := range report.Differences {
				// Look-ahead may have spared a column a detour, and left it wider or with its old default.
				if subject := strings.Split(difference.Subject, "`"); len(subject) == 3 && subject[2] != "" {
					got.Columns[got.Column(subject[1])] = def.Columns[def.Column(subject[1])]
				}
			}
		}
		if h.lock.Listed() || !got.Equal(def) {
			h.failf("the target ends as\n%s\nand the shards as\n%s", h.target.def.CreateSQL(merged), def.CreateSQL(merged))
		}
	})
}
