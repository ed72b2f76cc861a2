package optimism

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Plan is a decision that takes effect once its statements have run on the target. A lock has one
// at a time, and decides nothing else meanwhile.
type Plan struct {
	ID         string             `json:"id"`
	Statements []schema.Statement `json:"statements"`
	Target     *merge.Target      `json:"target"`
	Releases   map[int]Release    `json:"releases"`
	// Relinks is what an agreement makes of the shards that it does not release.
	Relinks []Relink `json:"relinks,omitempty"`
	// Ruled is set if the plan carries out the last ruling in the lock's history.
	Ruled bool `json:"ruled,omitempty"`
	// Clears is set if every difference that remains afterwards is waived.
	Clears bool `json:"clears,omitempty"`
	// Revokes is set if shards that are flowing would write wrongly to the changed table. Their
	// workers must be fenced off before the statements run, and enrol again after.
	Revokes bool `json:"revokes,omitempty"`
}

// Release is what becomes of a held group.
type Release struct {
	Form   *merge.Form `json:"form"`
	Ruling Action      `json:"ruling,omitempty"`
	// Passage and Diverged are the group's, after an agreement.
	Passage  []*merge.Form `json:"passage,omitempty"`
	Diverged string        `json:"diverged,omitempty"`
}

func (l *Lock) judge() judge { return judge{l, l.activeGroups()} }

// settle releases every group that can go on, and tells the rest to wait.
func (l *Lock) settle() {
	for l.unsettled && l.head.Plan == nil {
		l.disputed = false
		if plan := l.judge().next(); plan != nil {
			l.begin(plan)
			continue
		}
		l.unsettled = false
		l.tellToWait()
	}
}

// tellToWait answers the held groups that have had no answer.
func (l *Lock) tellToWait() {
	j := l.judge()
	for _, g := range j.groups {
		if g.held() && g.Stage == ConflictPending {
			g.Stage = ConflictSkipWaitRedirect
			if j.contradicts(g) {
				g.Stage = ConflictDetected
			}
			l.touch(g)
			l.changed.answerAll(g)
		}
	}
}

func (l *Lock) begin(plan *Plan) {
	if len(plan.Statements) == 0 {
		target := l.head.Target
		if plan.Target.NextID != target.NextID || !slices.Equal(plan.Target.IDs, target.IDs) {
			target = plan.Target
		}
		l.conclude(plan, target)
		return
	}
	plan.Revokes = l.disturbs(plan)
	l.head.Plans++
	plan.ID = l.head.Epoch + "-" + strconv.Itoa(l.head.Plans)
	l.head.Plan, l.changed.head = plan, true
	l.setTarget(l.head.Target.Spending(plan.Target))
	l.reindex()
}

// disturbs reports whether a shard that is not held could write wrongly once the plan has run. Those
// of a stopped source count: a frozen worker does not know that it was stopped.
func (l *Lock) disturbs(plan *Plan) bool {
	remapped := func(form *merge.Form) bool {
		return !maps.Equal(form.Columns(plan.Target), form.Columns(l.head.Target))
	}
	for _, g := range l.groups {
		if !g.held() && (plan.Ruled || remapped(g.Form) || slices.ContainsFunc(g.Passage, remapped)) {
			return true
		}
	}
	return len(plan.Relinks) > 0
}

// BarsWorkers reports whether a worker that starts now must wait for the running plan to end, because
// its column maps would not outlast the plan. Its shards may be new since the plan was made.
func (l *Lock) BarsWorkers() bool {
	plan := l.head.Plan
	return plan != nil && (plan.Revokes || l.disturbs(plan))
}

func (l *Lock) conclude(plan *Plan, target *merge.Target) {
	before := l.head.Target
	l.setTarget(target)
	l.relink(plan)
	l.noteLosses(before)
	for id, release := range plan.Releases {
		if g := l.groups[id]; g != nil {
			l.release(g, release)
		}
	}
	for _, g := range l.activeGroups() {
		switch {
		case g.Form == nil || !plan.Ruled:
		case plan.Clears:
			l.setForm(g, g.Form.WaiveAll(target))
		default:
			l.setForm(g, g.Form.WaiveChange(before, target))
		}
	}
	l.reconcile()
	l.unsettled = true
}

// Plan returns the DDL that must run on the target now, if any.
func (l *Lock) Plan() *Plan { return l.head.Plan }

// Finish reports that the plan's statements have run, and how the target table looks now.
func (l *Lock) Finish(actual *schema.Table) {
	plan := l.endPlan(outcomeRan)
	l.conclude(plan, plan.Target.Spending(l.head.Target).Observe(actual, nil, nil))
	l.settle()
}

// Fail reports that the target refused the plan's statement with the given index. The shards stay
// held, with the target's error, and a ruling behind the plan is void.
func (l *Lock) Fail(index int, refusal string, actual *schema.Table) {
	plan := l.head.Plan
	for id, release := range plan.Releases {
		if g := l.groups[id]; g != nil && release.Ruling != Skip {
			g.Refusal, g.Stuck = refusal, g.Stuck || !plan.Ruled
			if sql := plan.Statements[index].SQL; !slices.Contains(g.Refused, sql) {
				g.Refused = append(slices.Clip(g.Refused), sql)
			}
			l.touch(g)
			l.changed.answerAll(g)
		}
	}
	l.breakOff(index, refusal, actual)
	l.settle()
}

// Overrule is Unlock for a lock whose plan has been given up, after the given number of its
// statements had run. What the ruling leaves held is planned anew.
func (l *Lock) Overrule(done int, actual *schema.Table, req Request) (Outcome, error) {
	if done == len(l.head.Plan.Statements) {
		l.Finish(actual)
		return l.Unlock(req)
	}
	l.giveUp(done, actual)
	defer l.settle()
	return l.Unlock(req)
}

// WithoutPlan returns a clone of the lock as Overrule would find it, had no statement run.
func (l *Lock) WithoutPlan() *Lock {
	clone := l.Clone()
	clone.giveUp(0, l.head.Target.Table)
	return clone
}

func (l *Lock) giveUp(done int, actual *schema.Table) {
	l.breakOff(done, "given up for a later unlock", actual)
	l.tellToWait()
}

// breakOff ends the plan before the statement with the given index, and releases nobody.
func (l *Lock) breakOff(index int, why string, actual *schema.Table) {
	plan := l.endPlan(outcomeVoid + why)
	var renames [][2]string
	for _, statement := range plan.Statements[:index] {
		renames = append(renames, statement.Renames...)
	}
	before := l.head.Target
	l.setTarget(before.Observe(actual, renames, nil))
	if index > 0 {
		// A column whose values were to be read again may be gone already.
		for _, relink := range plan.Relinks {
			l.eachOf(relink, func(g *Group) { g.Diverged = relink.Diverged })
		}
		l.noteLosses(before)
	}
	l.reconcile()
	for _, shard := range l.Shards() {
		if member, g := *l.members[shard], *l.groupOf(shard); member.Later != nil && g.held() {
			g.Steps, g.Ends, member.Later = append(g.Steps[:1:1], member.Later.Steps...), member.Later.Ends, nil
			l.place(shard, member, g)
		}
	}
	l.unsettled = true
}

// noteLosses marks the shards of stopped sources whose stored values a change of the target has not kept.
func (l *Lock) noteLosses(before *merge.Target) {
	for _, g := range l.groups {
		if l.active(g) || g.Form == nil {
			continue
		}
		if columns := g.Form.Loses(before, l.head.Target); len(columns) > 0 {
			g.Diverged = fmt.Sprintf("change %d of the target was made while the task was stopped on this source, and earlier rows may have other values in %s",
				l.head.Plans, quoteAll(columns))
			l.touch(g)
		}
	}
}

func (l *Lock) endPlan(outcome string) *Plan {
	plan := l.head.Plan
	l.head.Plan, l.changed.head = nil, true
	if plan.Ruled {
		l.head.History[len(l.head.History)-1].Outcome = outcome
	}
	return plan
}
