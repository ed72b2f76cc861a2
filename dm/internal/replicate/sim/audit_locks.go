package sim

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/cluster/shardwire"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// lockAudit is what is remembered about the locks' decisions.
type lockAudit struct {
	// answers holds each shard's latest, and wasHeld the DDLs that have been told to wait for another shard.
	answers map[optimism.Shard]answer
	wasHeld map[occurrence]bool
	// served holds, by plan, the shards that were flowing, and whose rows all fitted, when it was made.
	served map[string][]served
	// waived holds the shards that had a waiver when the target refused a row of theirs.
	waived map[optimism.Shard]bool
	// unobserved is set while a lock has not looked at a target that was changed by hand.
	unobserved bool
}

type occurrence struct {
	shard optimism.Shard
	at    string
}

type answer struct {
	at    string
	stage optimism.ConflictStage
}

type served struct {
	occurrence
	def     *schema.Table
	columns map[string]string
}

func newLockAudit() lockAudit {
	return lockAudit{answers: map[optimism.Shard]answer{}, wasHeld: map[occurrence]bool{}, served: map[string][]served{}, waived: map[optimism.Shard]bool{}}
}

// auditAnswer checks that an occurrence gets one answer, and logs it.
func (w *World) auditAnswer(shard optimism.Shard, at string, stage optimism.ConflictStage) {
	last, given := w.audit.answers[shard], answer{at, stage}
	if last.at == at && final(last.stage) && last != given {
		w.violate(ddlOnce, "the DDL of %s at %s was answered %q, and now %q", shard, at, last.stage, stage)
	}
	if stage != optimism.ConflictResolved && last != given && !w.states {
		w.logf("%s: %s", w.label(shard), stage)
	}
	if w.audit.answers[shard] = given; stage.Held() && len(w.master.describeSources().Awaited) == 0 {
		w.audit.wasHeld[occurrence{shard, at}] = true
	}
}

// auditEnrolment forgets the answers to CREATEs that no checkpoint has kept, which are judged anew.
func (w *World) auditEnrolment(roster *message) {
	w.audit.unobserved = false
	maps.DeleteFunc(w.audit.answers, func(shard optimism.Shard, last answer) bool {
		return shard.Source == roster.source && final(last.stage) &&
			!slices.ContainsFunc(roster.roster.Shards, func(listed shardwire.Listed) bool { return listed.Name == shard.Name && listed.Table != nil })
	})
}

// auditDecision notes whom a new plan has to go on serving.
func (w *World) auditDecision(l *optimism.Lock) {
	table, plan := l.Head().Table, l.Plan()
	// After the last shard, the next one meets a target that counts as the operator's.
	if r := w.realm(table); r.shared && !slices.ContainsFunc(l.Shards(), func(shard optimism.Shard) bool { return l.Schema(shard) != nil }) {
		r.intervened = true
	}
	if plan == nil || plan.Ruled || plan.Revokes || w.audit.served[plan.ID] != nil || w.target.tables[table] == nil {
		return
	}
	flowing := []served{}
	for _, shard := range l.Shards() {
		s := served{occurrence{shard, l.Member(shard).At}, l.Schema(shard), l.Columns(shard)}
		if w.master.peers[shard.Source] != nil && final(l.Stage(shard)) && shortfall(w.target.definition(table), s.def, s.columns) == "" {
			flowing = append(flowing, s)
		}
	}
	w.audit.served[plan.ID] = flowing
}

// auditPlan checks that nothing shrinks without an exec, even between a plan's statements.
func (w *World) auditPlan(l *optimism.Lock, refused error) {
	table := l.Head().Table
	if refused != nil && !errors.Is(refused, errRefused) && !errors.As(refused, new(*misfit)) && !w.audit.unobserved && !w.realm(table).spoilt {
		w.violate(contract, "a plan does not apply to the target: %v", refused)
	}
	for _, s := range w.audit.served[l.Plan().ID] {
		if w.target.tables[table] == nil || !l.Has(s.shard) || l.Member(s.shard).At != s.at {
			continue
		}
		if why := shortfall(w.target.definition(table), s.def, s.columns); why != "" {
			w.violate(shrinks, "the target no longer serves %s: %s", s.shard, why)
		}
	}
}

// auditRefusal notes whether the lock shows a reason for which the target may refuse a shard's row.
func (w *World) auditRefusal(shard optimism.Shard) {
	l := w.master.locks[w.route(shard.Name)]
	if l == nil {
		return
	}
	for _, report := range l.Report() {
		for _, difference := range report.Differences {
			w.audit.waived[shard] = w.audit.waived[shard] || difference.Waived && slices.Contains(report.Shards, shard)
		}
	}
}

func (w *World) auditRuling(l *optimism.Lock, outcome optimism.Outcome) {
	r := w.realm(l.Head().Table)
	r.intervened = true
	r.stale = r.stale || slices.ContainsFunc(outcome.Risks, func(risk string) bool { return strings.Contains(risk, "from before the drop") })
}

// describe is all that a lock tells its callers of its state.
func describe(l *optimism.Lock) string {
	head := *l.Head()
	head.NextGroup = 0
	state := []any{head}
	for _, shard := range l.Shards() {
		state = append(state, shard, l.Member(shard), l.Stage(shard), l.Columns(shard), l.Schema(shard), l.Diverged(shard))
	}
	return string(encode(state))
}

func (w *World) auditReload(old, restored *optimism.Lock) {
	if before, after := describe(old), describe(restored); before != after {
		w.violate(reloading, "a lock changes\nfrom %s\nto   %s", before, after)
	}
}

// auditLocks checks the locks at rest.
func (w *World) auditLocks() {
	for _, table := range sortedNames(w.master.locks) {
		l, stored, r := w.master.locks[table], w.master.stored[table], w.realm(table)
		shards := l.Shards()
		if len(stored.members) != len(shards) || len(stored.groups) > len(shards) {
			w.fail(reloading, "%d shards are stored as %d members in %d groups", len(shards), len(stored.members), len(stored.groups))
		}
		for _, shard := range shards {
			if slices.Contains(w.stock, shard.Source) && len(l.Columns(shard)) > 0 && !r.refused {
				w.fail(contract, "%s needs a column map, which its stock worker cannot follow", shard)
			}
		}
		actual := w.target.definition(table)
		if l.Plan() == nil && r.shared && !r.spoilt && !w.audit.unobserved && !l.Head().Target.Table.Equal(actual) {
			w.fail(contract, "the lock takes the target for\n%s", l.Head().Target.Table.CreateSQL(table))
		}
	}
}
