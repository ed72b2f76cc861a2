package sim

import (
	"errors"
	"maps"
	"slices"

	"github.com/shardmerge/dm/dm/internal/replicate/copier"
	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/source/snapshot"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/apply"
)

// copyJob stands for a job of package copier. It takes a snapshot and, once the Flow lets it run, makes
// the target have the snapshot's rows: each writer's share in a step of its own.
type copyJob struct {
	copier.Order
	low binlog.Point
	// view is nil until the snapshot is taken.
	view map[schema.Name]shot
	// waiting is set from the Flow's hearing of the snapshot until its RunCopy.
	waiting, running bool
	commits          int
	refused          map[schema.Name]error
	outcome          flow.Input
}

// shot is a table in a snapshot.
type shot struct {
	table
	life *table
}

func (k *worker) readyCopy() *copyJob {
	if at := slices.IndexFunc(k.copies, func(j *copyJob) bool { return !j.waiting }); at >= 0 && !k.stopping {
		return k.copies[at]
	}
	return nil
}

func (k *worker) copyFails() bool {
	return k.run != nil && len(k.failedCopies) > 0 && k.flow.Progress().Copies.Unfinished > 0
}

func (k *worker) closeCopy(target schema.Name) {
	k.copies = slices.DeleteFunc(k.copies, func(j *copyJob) bool { return j.Target == target })
}

func (k *worker) runCopy(order copier.Order) {
	j := k.copies[slices.IndexFunc(k.copies, func(j *copyJob) bool { return j.Target == order.Target })]
	j.Order, j.waiting, j.running = order, false, true
}

func (k *worker) copy() {
	switch j := k.readyCopy(); {
	case j.outcome != nil:
		outcome := j.outcome
		if j.outcome, j.waiting = nil, true; j.running {
			k.closeCopy(j.Target)
		}
		k.input(outcome)
	case !j.running:
		k.takeSnapshot(j)
	case !k.fenced():
		err := k.copyShare(j)
		if j.commits++; err != nil || j.commits == writers {
			k.endCopy(j, err)
		}
	}
}

func (k *worker) takeSnapshot(j *copyJob) {
	if k.w.target.tables[j.Target] == nil {
		k.w.target.add(j.Target, newTable(j.Shards[0].Table))
	}
	j.low, j.view, j.refused = k.end.Point(), map[schema.Name]shot{}, map[schema.Name]error{}
	for _, s := range j.Shards {
		if up := k.tables[s.Name]; up != nil {
			j.view[s.Name] = shot{up.clone(), up}
		}
	}
	j.outcome = flow.CopyOpened{Target: j.Target, Low: j.low}
}

func (k *worker) copyShare(j *copyJob) error {
	to := k.w.target.tables[j.Target]
	if to == nil {
		return errors.New("the target was dropped")
	}
	for _, s := range j.Shards {
		seen := j.view[s.Name]
		if live := k.tables[s.Name]; live == nil || live != seen.life || live.def != seen.def || !sameColumns(live.def, s.Table) {
			return snapshot.ErrChanged
		}
		for _, id := range slices.Compact(seen.ids()) {
			if id%writers == j.commits && j.refused[s.Name] == nil {
				j.refused[s.Name] = k.copyRow(&seen.table, id, to, apply.Table{Source: s.Table, Actual: to.def, Columns: s.Columns})
			}
		}
	}
	k.w.audit.version++
	return nil
}

// copyRow makes the target's rows of an id those of a table.
func (k *worker) copyRow(from *table, id int, to *table, plan apply.Table) error {
	var copies []*record
	for _, own := range from.rows {
		if own.id != id {
			continue
		}
		image := from.image(own.cells)
		routes, err := to.routes(plan, image)
		if err != nil {
			return err
		}
		copied, err := to.edited(to.find(id), valuesOf(image, routes))
		if err != nil {
			return err
		}
		copies = append(copies, &record{id: id, cells: copied, from: k.source})
	}
	to.rows = append(slices.DeleteFunc(to.rows, func(old *record) bool { return old.id == id }), copies...)
	return nil
}

func (k *worker) endCopy(j *copyJob, err error) {
	ended := flow.CopyEnded{Target: j.Target, Outcome: copier.Outcome{Until: j.low, End: k.end.Point()}, Err: err}
	for _, s := range j.Shards {
		step := copier.Step{Name: s.Name, CopyProgress: s.CopyProgress, Refused: j.refused[s.Name]}
		step.Restart()
		switch label := k.w.label(k.shard(s.Name)); {
		case step.Refused != nil:
			if k.w.auditRefusal(k.shard(s.Name)); k.failedCopies[s.Name] == nil {
				k.w.logf("%s: its copy is refused: %v", label, step.Refused)
			}
			k.failedCopies[s.Name] = step.Refused
			k.w.auditLapse(k.source, j.Target)
		case err != nil:
			k.failedCopies[s.Name] = err
		default:
			step.Done = true
			delete(k.failedCopies, s.Name)
			k.w.logf("%s: copied (%s)", label, s.Reason)
			k.w.auditCopy(j.view[s.Name].life)
		}
		ended.Steps = append(ended.Steps, step)
	}
	if err == nil {
		ended.Steps[0].Extra = k.sweep(j)
	}
	j.outcome = ended
}

// sweep deletes the source's rows that no shard has if the job may, and otherwise counts them.
func (k *worker) sweep(j *copyJob) (kept int64) {
	to := k.w.target.tables[j.Target]
	extra := func(r *record) bool {
		owner := k.w.audit.owners[r.id]
		return r.from == k.source && !slices.ContainsFunc(j.Others, func(s copier.Shard) bool { return k.had(s.Name, owner) && k.w.realm(j.Target).shared }) &&
			!slices.ContainsFunc(j.Shards, func(s copier.Shard) bool { return slices.ContainsFunc(j.view[s.Name].rows, r.sameID) })
	}
	pure := j.Pure
	for s, state := range k.w.audit.checkpoints {
		pure = pure && (s == k.source || state.Source.Pure(j.Target))
	}
	told := slices.ContainsFunc(j.Shards, func(s copier.Shard) bool { return s.DeleteExtra })
	if told {
		k.w.realm(j.Target).lapsed = true
	}
	if told || pure && slices.ContainsFunc(j.Shards, func(s copier.Shard) bool { return s.Gap }) {
		to.rows = slices.DeleteFunc(to.rows, extra)
	}
	for _, r := range to.rows {
		if extra(r) {
			kept++
		}
	}
	return kept
}

// had reports whether a table has gone by a name at some point.
func (s *source) had(name schema.Name, t *table) bool {
	return s.last[name] == t || slices.ContainsFunc(s.binlog, func(e *event) bool { return e.before[name] == t })
}

func (r *record) sameID(other *record) bool { return r.id == other.id }

func (t *table) clone() table {
	return table{def: t.def, slots: t.slots, rows: mapped(t.rows, func(r *record) *record {
		return &record{id: r.id, cells: maps.Clone(r.cells), from: r.from}
	})}
}

// resync is the operator's command.
func (w *World) resync(k *worker, target schema.Name, deleteExtra bool) {
	w.auditLapse(k.source, target)
	k.command(flow.Resync{Target: target, DeleteExtra: deleteExtra})
}
