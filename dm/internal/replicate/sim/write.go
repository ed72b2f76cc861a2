package sim

import (
	"cmp"
	"slices"

	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/apply"
	"github.com/shardmerge/dm/dm/internal/target/journal"
)

// round is a Write under way. Two writers share it by the rows' ids, and each commits in a step of its
// own, so a crash or a refusal can leave later changes applied and earlier ones not.
type round struct {
	changes  []apply.Change
	commits  int
	failures []apply.Failure
}

// rowFailure is the target's refusal of one change.
type rowFailure struct {
	error
	change *change
}

func (f *rowFailure) Unwrap() error { return f.error }

const writers = 2

func (k *worker) write() {
	r := k.writing
	switch {
	case r.commits == writers:
		k.land(r)
	case !k.fenced():
		r.commits++
		k.commitRows(r)
	}
}

func (k *worker) commitRows(r *round) {
	for i, given := range r.changes {
		c, plan := k.changeAt(given.At), given.Plan.Table()
		at := slices.IndexFunc(r.failures, func(f apply.Failure) bool { return f.Shard == plan.Shard })
		if c.id%writers != r.commits%writers || at >= 0 && r.failures[at].Index < i {
			continue
		}
		if c.applied {
			k.w.violate(rowsOnce, "the change of row %d at %s is applied twice", c.id, c.event.position())
		}
		err := k.w.target.write(k.source, plan, c, given.Safe)
		if err == nil {
			c.applied, k.ledger.marks[plan.Shard] = true, append(k.ledger.marks[plan.Shard], c.at)
			continue
		}
		if at >= 0 {
			r.failures = slices.Delete(r.failures, at, at+1)
		}
		r.failures = append(r.failures, apply.Failure{Shard: plan.Shard, Index: i, Err: &rowFailure{err, c}})
		k.w.auditRefusal(k.shard(plan.Shard))
	}
}

func (k *worker) land(r *round) {
	slices.SortFunc(r.failures, func(a, b apply.Failure) int { return cmp.Compare(a.Index, b.Index) })
	landed := flow.Landed{Failures: r.failures, Targets: map[schema.Name]*schema.Table{}}
	for i := range landed.Failures {
		failure := &landed.Failures[i]
		landed.Targets[failure.Shard] = k.w.target.definition(k.w.route(failure.Shard))
		for _, later := range r.changes[failure.Index:] {
			if later.Plan.Table().Shard == failure.Shard && k.changeAt(later.At).applied {
				failure.Applied = append(failure.Applied, later.At)
			}
		}
	}
	for _, points := range k.ledger.marks {
		if k.w.busy {
			landed.MarkBytes += len(points) << 15
		}
	}
	k.writing = nil
	k.input(landed)
}

// job is an Execute under way.
type job struct {
	flow.Execute
	planned bool
	outcome *flow.Executed
}

// runJob takes the oldest job a step on or, for a slow oldest one, the newest whose turn has come.
func (k *worker) runJob(newest bool) {
	j := k.jobs[0]
	for i, other := range k.jobs {
		if newest && slices.IndexFunc(k.jobs, func(first *job) bool { return first.Target == other.Target }) == i {
			j = other
		}
	}
	switch {
	case j.outcome != nil:
		k.jobs = slices.DeleteFunc(k.jobs, func(other *job) bool { return other == j })
		k.input(*j.outcome)
	case j.Plan != nil && !j.planned:
		var refused error
		if j.Statements, refused = j.Plan(k.w.target.definition(j.Target)); refused != nil {
			j.outcome = &flow.Executed{Job: j.Job, Refused: refused}
		}
		j.planned = true
	default:
		texts := mapped(j.Statements, func(s journal.Statement) string { return s.SQL })
		if through, _, refused := k.w.target.advance(k.id+" "+j.ID, texts, j.Target); through {
			j.outcome = &flow.Executed{Job: j.Job, Refused: refused}
		}
	}
}

func (k *worker) forget() {
	for _, id := range k.spent {
		k.w.target.forget(k.id + " " + id)
	}
	k.spent = nil
}

func mapped[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
