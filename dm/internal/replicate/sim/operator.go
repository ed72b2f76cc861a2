package sim

import (
	"errors"
	"slices"

	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// Unlock gives the lock of Merged a ruling.
func (w *World) Unlock(req optimism.Request) (outcome optimism.Outcome, err error) {
	if violation := w.guard(func() { outcome, err = w.unlock(w.Lock(), req) }); violation != nil {
		return outcome, violation
	}
	return outcome, err
}

// unlock also checks that a dry run foretells the outcome, and that only a new ruling changes anything.
func (w *World) unlock(l *optimism.Lock, req optimism.Request) (optimism.Outcome, error) {
	w.master.reply()
	before, dry := describe(l), req
	req.Time, dry.Time, dry.DryRun = w.now, w.now, true
	foreseen, err := l.Unlock(dry)
	if w.master.flush() || describe(l) != before {
		w.fail(contract, "a dry run changes the lock: %+v", req)
	}
	if req.DryRun {
		return foreseen, err
	}
	outcome, err := l.Unlock(req)
	if string(encode(outcome)) != string(encode(foreseen)) {
		w.fail(contract, "a dry run says %+v, and the unlock %+v", foreseen, outcome)
	}
	if err == nil && !outcome.Repeated {
		w.auditRuling(l, outcome)
		w.master.flush()
	} else if w.master.flush() || describe(l) != before {
		w.fail(contract, "an unlock that was refused or repeated changes the lock: %+v", req)
	}
	return outcome, err
}

// repair gives a `binlog` command for the event at which the status shows a shard. With no SQL, a
// replace puts the statement in its own place, which must change nothing.
func (w *World) repair(shard optimism.Shard, kind checkpoint.RepairKind, sql []string) error {
	k := w.worker(shard.Source)
	stop := k.shown[shard.Name]
	e := k.eventAt(stop.Event)
	if e == nil || k.run != nil && k.stopping || kind == checkpoint.Replace && len(sql) == 0 && (e.Query == nil || len(e.parts) > 1) {
		return errors.New("the status does not show the shard at such an event")
	}
	switch {
	case kind == checkpoint.Replace && len(sql) == 0:
		sql = []string{e.Query.SQL}
	case kind == checkpoint.Inject && len(sql) > 0 && e.Query != nil && !e.alters(shard.Name):
		return errors.New("the model follows an inject only before a row or an ALTER")
	case kind == "" || kind == checkpoint.Inject:
	case e.Rows != nil:
		w.excuse(e, stop.Cause, kind)
	default:
		for _, name := range e.tables() {
			r := w.realmOf(name)
			r.intervened, r.stale, r.spoilt = true, true, r.spoilt || e.parts[0].Kind != ddl.AlterTable || kind == checkpoint.Replace
		}
	}
	k.command(flow.Repair{At: stop.Event, Kind: kind, SQL: sql})
	return nil
}

// restate sets the schema of a stopped shard to what it is, which must change nothing.
func (w *World) restate(shard optimism.Shard) error {
	k := w.worker(shard.Source)
	stop := k.shown[shard.Name]
	e := k.eventAt(stop.Event)
	if e == nil || e.def == nil || stop.At != stop.Event || e.tables()[0] != shard.Name || k.run == nil || k.stopping {
		return errors.New("the status does not show the shard at such an event")
	}
	k.command(flow.SetSchema{Name: shard.Name, Table: e.def})
	return nil
}

// excuse notes the changes that are passed over: the one that the target refused, or else the event's.
func (w *World) excuse(e *event, cause error, kind checkpoint.RepairKind) {
	changes := e.changes
	if failure := (*rowFailure)(nil); errors.As(cause, &failure) && kind == checkpoint.Skip {
		changes = []*change{failure.change}
	}
	for _, c := range changes {
		c.skipped, w.audit.excused[c.id] = true, true
	}
}

// alterByHand changes the target behind the task's back.
func (w *World) alterByHand(sql string) error {
	parts, err := parse(sql)
	if err == nil {
		err = w.target.run(parts)
	}
	if err == nil {
		w.realm(parts[0].Table).intervened, w.audit.unobserved = true, true
		w.audit.version++
	}
	return err
}

// resume is resume-task: each worker ends its run, if it has one, and starts another.
func (w *World) resume(workers ...*worker) {
	for _, k := range workers {
		k.paused = false
		k.halt()
	}
}

// setStopped stops or starts the task on one source.
func (w *World) setStopped(k *worker, stopped bool) {
	k.crash()
	k.stopped, k.paused, w.audit.own.intervened = stopped, false, true
	for _, r := range w.audit.realms {
		r.intervened = true
	}
	if w.master.end(k.id); !stopped {
		w.master.begin(k.id)
	}
}

// ways are the exits that an operator may prefer.
var ways = []string{"skip", "exec", "force-remove", "exec-force-remove", "binlog"}

// finish ends all faults, and then takes the exits that the status offers until every source is synced.
func (w *World) finish(way string) {
	if w.stalled = nil; w.target.refuse != "" || w.target.jam != 0 {
		w.target.refuse, w.target.jam = "", 0
		w.resume(w.workers...)
	}
	for _, k := range w.workers {
		if k.paused = false; k.stopped {
			w.setStopped(k, false)
		}
	}
	for turn := 0; ; turn++ {
		if w.drain(); !slices.ContainsFunc(w.workers, func(k *worker) bool { return w.takeExit(k, way) }) {
			break
		}
		if turn > 400 {
			w.fail(everyWait, "the exits do not lead to all shards flowing")
		}
	}
	for _, k := range w.workers {
		if p := k.flow.Progress(); p.Stopped > 0 {
			w.fail(everyWait, "%s stays %s, and no command is offered", k.shard(p.First.Name), p.First.State)
		} else if p.Copies.Unfinished > 0 && !w.spoilt() {
			w.fail(everyWait, "a copy of %s never ends: %v", k.id, k.failedCopies)
		}
	}
}

// takeExit ends one of a source's waits, and reports whether it has any.
func (w *World) takeExit(k *worker, way string) bool {
	for _, name := range k.names {
		switch stop := k.shown[name]; stop.State {
		case flow.Held:
			w.exitHold(k, stop, way)
		case flow.Blocked:
			w.exitBlock(k, stop, way)
		default:
			continue
		}
		return true
	}
	return w.exitCopy(k)
}

// exitCopy repairs the target for a copy that it refuses, or has the rows deleted that a copy has found to be extra.
func (w *World) exitCopy(k *worker) bool {
	p := k.flow.Progress()
	for _, stop := range p.Copies.Refused {
		if unfit := (*misfit)(nil); errors.As(stop.Cause, &unfit) {
			if !w.realmOf(stop.Name).troubled() && !w.audit.waived[k.shard(stop.Name)] {
				w.fail(ownTable, "the copy of %s is refused with no cause from outside: %v", k.shard(stop.Name), stop.Cause)
			}
			w.makeRoom(w.route(stop.Name), unfit)
			w.resume(w.workers...)
			return true
		}
	}
	for _, table := range p.Diverged {
		if table.Extra && p.Copies.Unfinished == 0 {
			w.logf("operator: resync %s --delete-extra", brief(table.Target.String()))
			w.resync(k, table.Target, true)
			return true
		}
	}
	return false
}

func (w *World) makeRoom(target schema.Name, unfit *misfit) {
	verb := " MODIFY "
	if w.target.tables[target].slot(unfit.column) == nil {
		verb = " ADD "
	}
	sql := "ALTER TABLE " + target.String() + verb + schema.Quote(unfit.column) + " VARCHAR(100)"
	w.logf("operator: %s", brief(sql))
	if err := w.alterByHand(sql); err != nil {
		w.fail(everyWait, "%s cannot be repaired: %v", target, err)
	}
}

// stays reports whether a shard is where it was, once all has happened that can.
func (w *World) stays(k *worker, was flow.Stopped) bool {
	w.drain()
	is := k.shown[was.Name]
	return is.State == was.State && is.At == was.At && (was.Cause == nil || sameRow(is.Cause, was.Cause))
}

func sameRow(a, b error) bool {
	var first, second *rowFailure
	return !errors.As(a, &first) || !errors.As(b, &second) || first.change == second.change
}

// exitHold tries the preferred way. An exec may be refused or void, and then gives way to a skip, which never is.
func (w *World) exitHold(k *worker, stop flow.Stopped, way string) {
	shard := k.shard(stop.Name)
	if way == "binlog" && k.eventAt(stop.Event).alters(stop.Name) {
		w.skipEvent(k, stop)
		return
	}
	if way == "exec" || way == "exec-force-remove" {
		if w.rule(shard, way) == nil && !w.stays(k, stop) {
			return
		}
	}
	if way != "force-remove" {
		way = "skip"
	}
	if err := w.rule(shard, way); err != nil {
		w.fail(everyWait, "the skip of %s is refused: %v", shard, err)
	}
	if w.stays(k, stop) {
		w.fail(everyWait, "%s is still held at %s after a skip", shard, stop.At)
	}
}

// rule gives one of the unlocks that the status offers for a held shard.
func (w *World) rule(shard optimism.Shard, way string) error {
	l := w.master.locks[w.route(shard.Name)]
	if l == nil || !slices.Contains(l.HeldShards(), shard) {
		return errors.New("its lock does not list it")
	}
	req := optimism.Request{Action: optimism.Skip, Shard: shard, At: l.Member(shard).At, ForceRemove: way != "skip" && way != "exec"}
	if way == "exec" || way == "exec-force-remove" {
		req.Action = optimism.Exec
	} else if req.ForceRemove && !l.Head().Pessimistic {
		req.Shard, req.At = optimism.Shard{}, ""
	}
	w.logf("operator: unlock %s %s", way, w.label(shard))
	outcome, err := w.unlock(l.Lock, req)
	if outcome.Repeated {
		return errors.New("it is taken for a repetition")
	}
	return err
}

// exitBlock repairs the target if the cause says how, and otherwise passes the event over.
func (w *World) exitBlock(k *worker, stop flow.Stopped, way string) {
	var unfit *misfit
	target := w.route(stop.Name)
	if t := w.target.tables[target]; way != "binlog" && t != nil && errors.As(stop.Cause, &unfit) && errors.As(stop.Cause, new(*rowFailure)) {
		w.makeRoom(target, unfit)
	}
	if way != "binlog" {
		w.logf("operator: resume")
		// Without a lock, another shard's DDL may undo the repair.
		executed := len(w.audit.executed)
		if w.resume(w.workers...); !w.stays(k, stop) || !w.inLocks() && len(w.audit.executed) > executed ||
			unfit != nil && k.shown[stop.Name].Cause.Error() != stop.Cause.Error() {
			return
		}
		if errors.As(stop.Cause, new(*rowFailure)) && unfit != nil && !w.realm(target).spoilt {
			w.fail(everyWait, "%s is still blocked after the repair: %v", k.shard(stop.Name), stop.Cause)
		}
	}
	w.skipEvent(k, k.shown[stop.Name])
}

func (w *World) skipEvent(k *worker, stop flow.Stopped) {
	shard := k.shard(stop.Name)
	w.logf("operator: binlog skip %s at %s", w.label(shard), stop.Event)
	fenced := k.ledger.revoked
	w.audit.reply = nil
	if err := w.repair(shard, checkpoint.Skip, nil); err != nil || stop.State == flow.Blocked && !stop.Skippable {
		w.fail(everyWait, "%s is blocked at %s, and no command is offered", shard, stop.At)
	}
	stays := w.stays(k, stop)
	switch reply := w.audit.reply; {
	case reply == nil && fenced:
		// The worker had been fenced off, and the operator is told to repeat the command.
	case reply == nil || reply.Err != nil:
		w.fail(everyWait, "binlog skip for %s is refused: %v", shard, reply)
	case stays:
		w.fail(everyWait, "%s is still %s at %s after binlog skip", shard, stop.State, stop.At)
	}
}
