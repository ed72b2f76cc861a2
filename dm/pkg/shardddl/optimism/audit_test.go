package optimism_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// audit is what a world remembers in order to check the design's invariants. It knows columns by
// the slots of the model tables, and so owes nothing to the lock's own identities.
type audit struct {
	// home is the target's column that an upstream column's values have gone to.
	home map[*slot]*slot
	// tenant is the upstream column whose values a shard has put in a target's column.
	tenant  map[tenancy]*slot
	answers map[optimism.Shard]answer
	// misplaced says how a shard's values have come into a wrong column, until a resync mends that.
	misplaced map[*upstreamTable]string

	// servedBefore holds the shards that the target served when the running plan began.
	servedBefore []*replica
	// decided is the latest plan, and hadSay the shards of the sources that ran when it was made.
	decided string
	hadSay  []*replica

	// intervened is set once a ruling, a repair, a filter or a stopped source has had a say.
	intervened bool
	refused    bool
	// staleAccepted is set once a ruling has warned that a column keeps old values.
	staleAccepted bool
}

type tenancy struct {
	shard  *upstreamTable
	column *slot
}

type answer struct {
	at    string
	stage optimism.ConflictStage
}

func newAudit() audit {
	return audit{home: map[*slot]*slot{}, tenant: map[tenancy]*slot{}, answers: map[optimism.Shard]answer{}, misplaced: map[*upstreamTable]string{}}
}

// auditWrite checks that values land in the right column: always the same one, and no other's.
func (w *world) auditWrite(r *replica, routes map[*slot]*slot) {
	for _, from := range r.slots {
		to := routes[from]
		if to == nil {
			continue
		}
		if home := w.home[from]; home != nil && home != to && slices.Contains(w.target.slots, home) {
			w.misplaced[r.life] = fmt.Sprintf("values of %s's column %s went to %s, and now go to %s", r.Schema, from.born, home.born, to.born)
		}
		if other := w.tenant[tenancy{r.life, to}]; other != nil && other != from && !w.staleAccepted {
			w.misplaced[r.life] = fmt.Sprintf("the target's column %s holds values of %s's %s and of its %s", to.born, r.Schema, other.born, from.born)
		}
		w.home[from], w.tenant[tenancy{r.life, to}] = to, from
	}
}

func (w *world) auditResync(r *replica) {
	delete(w.misplaced, r.life)
	maps.DeleteFunc(w.tenant, func(t tenancy, _ *slot) bool { return t.shard == r.life })
	for _, from := range r.slots {
		delete(w.home, from)
	}
}

func (w *world) auditDiscard(r *replica, column *slot) {
	if slices.Contains(r.life.slots, column) {
		w.misplaced[r.life] = fmt.Sprintf("values of %s's column %s are discarded, though it is never dropped", r.Schema, column.born)
	}
}

// auditBlock checks that a row is blocked only for a reason that the lock shows.
func (w *world) auditBlock(r *replica) {
	if w.intervened || w.refused || w.lock.Plan() != nil {
		return
	}
	for _, report := range w.lock.Report() {
		for _, difference := range report.Differences {
			if difference.Waived && slices.Contains(report.Shards, r.Shard) {
				return
			}
		}
	}
	w.failf("%s is blocked, though it has no waiver", r.Schema)
}

// auditAnswer checks that an occurrence gets one answer.
func (w *world) auditAnswer(r *replica, stage optimism.ConflictStage) {
	given := answer{r.queue[0].at, stage}
	if last := w.answers[r.Shard]; last.at == given.at && last != given {
		w.failf("the DDL of %s at %s was answered %q, and now %q", r.Schema, given.at, last.stage, stage)
	}
	if stage == optimism.ConflictNone || stage == optimism.ConflictUnlocked {
		w.answers[r.Shard] = given
	}
}

func (w *world) auditRuling(outcome optimism.Outcome) {
	w.intervened = true
	w.staleAccepted = w.staleAccepted || slices.ContainsFunc(outcome.Risks, func(risk string) bool {
		return strings.Contains(risk, "from before the drop")
	})
}

// shortfall says why the target may refuse a row of the shard, or is empty.
func (w *world) shortfall(def *schema.Table, columns map[string]string) string {
	target, own := w.target.def, map[string]string{}
	for _, column := range def.Columns {
		name := destination(columns, column.Name)
		at := target.Column(name)
		if name != "" && (at < 0 || !schema.Holds(target.Columns[at], column) || column.Nullable && !target.Columns[at].Nullable) {
			return "it does not hold " + column.Definition()
		}
		own[name] = column.Name
	}
	for _, column := range target.Columns {
		if own[column.Name] == "" && !column.Nullable && column.Default == "" {
			return "it demands a value for " + column.Definition()
		}
	}
	for _, key := range target.Keys() {
		if !slices.ContainsFunc(def.Keys(), func(ix schema.Index) bool {
			return slices.EqualFunc(ix.Parts, key.Parts, func(p, q schema.IndexPart) bool { return p.Column == own[q.Column] })
		}) {
			return "it enforces " + key.Definition()
		}
	}
	return ""
}

func (w *world) runningReplicas() []*replica {
	var replicas []*replica
	for _, s := range w.sources {
		if !s.stopped {
			replicas = append(replicas, s.sorted()...)
		}
	}
	return replicas
}

// served lists the shards whose rows are flowing now and all fit the target.
func (w *world) served() []*replica {
	return slices.DeleteFunc(w.runningReplicas(), func(r *replica) bool {
		return r.def == nil || !w.source(r.Source).live || w.lock.Member(r.Shard).At != r.passed || w.shortfall(r.def, r.columns) != ""
	})
}

// auditStatement checks that nothing shrinks without an exec, even between a plan's statements.
func (w *world) auditStatement(plan *optimism.Plan, served []*replica) {
	if plan.Ruled {
		return
	}
	for _, r := range served {
		if why := w.shortfall(r.def, r.columns); why != "" {
			w.failf("the target no longer serves %s: %s", r.Schema, why)
		}
	}
}

// auditLock checks what holds after every step.
func (w *world) auditLock() {
	for _, shard := range w.lock.Shards() {
		s := w.source(shard.Source)
		if r := s.replicas[shard.Schema]; s.listed && (r == nil || r.def == nil && !r.asked && !r.wasHeld) {
			w.failf("%s is a ghost", shard)
		}
		if s.stock && len(w.lock.Columns(shard)) > 0 && !w.refused {
			w.failf("%s needs a column map, which its stock worker cannot follow", shard)
		}
	}
	if len(w.members) != len(w.lock.Shards()) || len(w.groups) > len(w.members) {
		w.failf("%d shards are stored as %d members in %d groups", len(w.lock.Shards()), len(w.members), len(w.groups))
	}
	if w.lock.Plan() != nil {
		return
	}
	if !w.lock.Head().Target.Table.Equal(w.target.def) {
		w.failf("the lock takes the target for\n%s", w.lock.Head().Target.Table.CreateSQL(merged))
	}
	for _, r := range w.runningReplicas() {
		if stage := w.lock.Stage(r.Shard); r.asked && (stage == optimism.ConflictPending || stage.Held() && !r.stage.Held() || r.stage.Held() && !stage.Held()) {
			w.failf("%s was last told %q, and is %q", r.Schema, r.stage, stage)
		}
	}
}

// auditRows checks, once everything has flowed, that the target holds each shard's rows. After an
// intervention, the values that a DDL filled in upstream may be missing.
func (w *world) auditRows() {
	for _, r := range w.runningReplicas() {
		if r.def == nil {
			continue
		}
		if how := w.misplaced[r.life]; how != "" {
			w.failf("%s", how)
		}
		if why := w.shortfall(r.def, r.columns); why != "" && !w.intervened && !w.refused {
			w.failf("the target does not serve %s: %s", r.Schema, why)
		}
		for _, id := range r.life.ids() {
			if w.target.rows[id] == nil {
				w.failf("row %d of %s is missing", id, r.Schema)
			}
			for i, from := range r.slots {
				to := w.target.slot(destination(r.columns, r.def.Columns[i].Name))
				if !w.intervened && cell(r.life.rows[id], from) != cell(w.target.rows[id], to) {
					w.failf("%s has the row %s, and the target %s", r.Schema, r.life.show(id), w.target.show(id))
				}
			}
		}
	}
}

func cell(r row, s *slot) string {
	value, given := r[s]
	return fmt.Sprint(value, given)
}
