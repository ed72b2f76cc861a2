package sim

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// rollout is one migration that every shard runs, each at its own pace. Its lines say what happens
// and not the SQL, so that whatever is left of them after shrinking is still a rollout:
//
//	migrate <clauses>   adds an ALTER to the migration
//	next db1 [typo=N]   the shard runs its next ALTER or correction; with a typo it errs, once in a history
//	join db5 stage=N    a shard is created as the first N ALTERs leave it
//	leave db1           a shard is dropped
//	complete            every shard runs the rest, after which nothing may be held
type rollout struct {
	p       *player
	clauses []string
	// stages holds the schema before the first ALTER, and after each.
	stages []*schema.Table
	done   map[optimism.Shard]int
	// corrections holds what a shard has yet to run to mend its mistake.
	corrections map[optimism.Shard][]string
	mistake     *occurrence
	mark        string
	// turnover is set once a shard has been dropped, and joined once one has been created.
	turnover, joined bool
	// abandoned is set once rows upstream did not allow an ALTER.
	abandoned bool
}

// typos each spoil an ALTER. mark is how that would show in a statement which follows from it.
var typos = []struct {
	pattern    *regexp.Regexp
	with, mark string
}{
	{regexp.MustCompile(`(ADD|TO) [a-d]\b`), "$1 typo", "typo"},
	{regexp.MustCompile(`DEFAULT \d`), "DEFAULT 999", "999"},
	{regexp.MustCompile(`COLLATE \w+`), "COLLATE utf8mb4_unicode_520_ci", "520_ci"},
	// A wider type may rightly show on the target.
	{regexp.MustCompile(`\bINT\b`), "BIGINT", ""},
	{regexp.MustCompile(`VARCHAR\(\d+\)`), "TEXT", ""},
}

var dropsColumn, modifiesColumn = regexp.MustCompile(`DROP [a-d]`), regexp.MustCompile(`MODIFY [a-d]`)

func newRollout(p *player) *rollout {
	return &rollout{p: p, stages: []*schema.Table{define(p.table)}, done: map[optimism.Shard]int{}, corrections: map[optimism.Shard][]string{}}
}

// follow carries out a line, and reports whether it is one of a rollout.
func (r *rollout) follow(line string) bool {
	verb, rest, _ := strings.Cut(line, " ")
	ws := words(strings.Fields(rest))
	switch verb {
	case "migrate":
		if parts, err := parse("ALTER TABLE d.t " + rest); err == nil {
			if alteration, err := parts[0].Alter(r.stages[len(r.clauses)], Defaults); err == nil {
				r.clauses, r.stages = append(r.clauses, rest), append(r.stages, alteration.After)
			}
		}
	case "next":
		if shard := r.p.w.Shard(ws[0]); slices.Contains(r.behind(), shard) {
			r.next(shard, ws.value("typo"))
		}
	case "join":
		shard, stage := r.p.w.Shard(ws[0]), min(must(strconv.Atoi(ws.value("stage"))), len(r.clauses))
		if r.p.w.source(shard.Source) != nil && r.p.perform(shard.Source+": "+oneLine(r.stages[stage].CreateSQL(shard.Name))) {
			r.done[shard], r.joined = stage, true
		}
	case "leave":
		if shard := r.p.w.Shard(ws[0]); len(r.shards()) > 1 && len(r.corrections[shard]) == 0 && slices.Contains(r.shards(), shard) {
			r.turnover = r.p.perform("DROP TABLE " + plain(shard.Name))
		}
	case "complete":
		r.complete()
	default:
		return false
	}
	return true
}

func (r *rollout) shards() []optimism.Shard {
	var shards []optimism.Shard
	for _, s := range r.p.w.sources {
		for _, name := range s.names {
			if s.tables[name] != nil && r.p.w.route(name) == Merged {
				shards = append(shards, s.shard(name))
			}
		}
	}
	return shards
}

func (r *rollout) behind() []optimism.Shard {
	return slices.DeleteFunc(r.shards(), func(shard optimism.Shard) bool {
		return r.abandoned || r.done[shard] == len(r.clauses) && len(r.corrections[shard]) == 0
	})
}

func (r *rollout) next(shard optimism.Shard, typo string) {
	sql := ""
	if rest := r.corrections[shard]; len(rest) > 0 {
		sql, r.corrections[shard] = rest[0], rest[1:]
	} else {
		sql = "ALTER TABLE " + plain(shard.Name) + " " + r.clauses[r.done[shard]]
		if r.done[shard]++; typo != "" && r.mistake == nil && r.blunder(shard, sql, must(strconv.Atoi(typo))) {
			return
		}
	}
	r.abandoned = !r.p.perform(sql)
}

func (r *rollout) blunder(shard optimism.Shard, sql string, typo int) bool {
	s, spoilt := r.p.w.source(shard.Source), typos[typo].pattern.ReplaceAllString(sql, typos[typo].with)
	if spoilt == sql || !r.p.perform(spoilt) {
		return false
	}
	r.mistake, r.mark = &occurrence{shard, s.binlog[len(s.binlog)-2].position()}, typos[typo].mark
	for _, statement := range schema.Diff(shard.Name, s.definition(shard.Name), schema.Unchanged(r.stages[r.done[shard]])) {
		r.corrections[shard] = append(r.corrections[shard], statement.SQL)
	}
	return true
}

func (r *rollout) complete() {
	for r.p.err == nil && len(r.behind()) > 0 {
		r.next(r.behind()[0], "")
	}
	if len(r.p.w.stalled) > 0 {
		r.p.perform("stall")
	}
	if r.p.perform("drain"); r.abandoned || r.p.w.realm(Merged).refused {
		r.p.perform("finish")
		return
	}
	// A mistake may reach the target if it was never held, if the other shards are gone, or if they have dropped
	// the column or defined it anew.
	line := "agreed"
	if r.mark != "" && r.p.w.audit.wasHeld[*r.mistake] && !r.turnover && !slices.ContainsFunc(r.clauses, dropsColumn.MatchString) && !r.redefines() {
		line += " never=" + r.mark
	}
	if r.mistake == nil && !r.turnover && !r.joined {
		line += " alike"
	}
	r.p.perform(line)
}

// redefines reports whether the migration modifies one column twice.
func (r *rollout) redefines() bool {
	modified := modifiesColumn.FindAllString(strings.Join(r.clauses, ";"), -1)
	return len(slices.Compact(slices.Sorted(slices.Values(modified)))) < len(modified)
}

// auditAgreement checks that shards which have all run one migration needed no operator, and that no
// statement with one of some texts has run on the target.
func (w *World) auditAgreement(never []string) {
	for _, k := range w.workers {
		for _, name := range k.names {
			if s := k.shown[name]; s.State == flow.Held || s.State == flow.Blocked {
				w.showLock(w.Lock())
				w.fail(agreement, "%s stays %s", k.shard(name), s.State)
			}
		}
	}
	for _, text := range never {
		if slices.ContainsFunc(w.audit.executed, func(sql string) bool { return strings.Contains(sql, text) }) {
			w.fail(agreement, "the mistake %s has reached the target", text)
		}
	}
}

// auditAlike checks that the target has come to the shards' schema.
func (w *World) auditAlike() {
	l, got := w.Lock(), w.Target().Clone()
	want := l.Schema(l.Shards()[0])
	for _, report := range l.Report() {
		for _, difference := range report.Differences {
			// Look-ahead may have spared a column a detour, and left it wider or with its old default.
			if subject := strings.Split(difference.Subject, "`"); len(subject) == 3 && subject[2] != "" && min(got.Column(subject[1]), want.Column(subject[1])) >= 0 {
				got.Columns[got.Column(subject[1])] = want.Columns[want.Column(subject[1])]
			}
		}
	}
	if got.Comment = want.Comment; l.Listed() || len(l.ColumnMaps()) > 0 || !got.Equal(want) {
		w.showLock(l)
		w.fail(agreement, "the target ends as %s and the shards as %s", oneLine(w.Target().CreateSQL(Merged)), oneLine(want.CreateSQL(Merged)))
	}
}

func (a *author) writeRollout() {
	for length := pick(a, 1, 1, 2, 2, 3, 3, 5); a.err == nil && len(a.stages) <= length; {
		a.do("migrate " + a.alteration(a.stages[len(a.stages)-1]))
	}
	actions := a.menu([]func(){a.hurry, a.stir, a.stir, func() { a.writeTransaction(false) }}, a.fault, a.stall)
	turnovers := pick(a, 0, 0, 1, 2, 4)
	for a.err == nil && len(a.behind()) > 0 {
		if turnovers > 0 && a.chance(3) {
			turnovers--
			a.turnOver()
		} else if label := a.w.label(pick(a, a.behind()...)); a.chance(6) {
			a.dof("next %s typo=%d", label, a.IntN(len(typos)))
		} else {
			a.do("next " + label)
		}
		for range pick(a, 0, 0, 1, 3) {
			if a.err == nil {
				pick(a, actions...)()
			}
		}
	}
	a.do("complete")
}

// turnOver drops a shard, or makes one with the schema of any stage, even one that no other has reached.
func (a *author) turnOver() {
	n := a.IntN(5)
	label := fmt.Sprintf("%s/db%d", a.w.sources[n%len(a.w.sources)].id, n+1)
	if slices.Contains(a.shards(), a.w.Shard(label)) {
		a.do("leave " + label)
	} else {
		a.dof("join %s stage=%d", label, a.IntN(len(a.stages)))
	}
}
