package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// guarantee is what must stay true.
type guarantee string

const (
	rowsOnce   guarantee = "each row arrives once, in its own columns"
	ddlOnce    guarantee = "a DDL gets one answer and runs once"
	passedOver guarantee = "nothing is passed over"
	shrinks    guarantee = "nothing shrinks"
	everyWait  guarantee = "every wait has an exit"
	noGhosts   guarantee = "a lock has the shards that exist"
	reloading  guarantee = "reloading changes nothing"
	ownTable   guarantee = "trouble stays with its table"
	syncedTrue guarantee = "synced is true"
	agreement  guarantee = "agreement ends a hold"
	contract   guarantee = "each part keeps its contract"
)

// Violation is a guarantee that did not hold.
type Violation struct {
	guarantee guarantee
	// format tells one check from the others, so that a history is not shrunk into another failure.
	format, text string
}

func (v *Violation) Error() string { return fmt.Sprintf("%s, but %s", v.guarantee, v.text) }

// Transition is a shard's change of state.
type Transition struct{ From, To flow.State }

// audit is what a World remembers in order to check the guarantees.
type audit struct {
	violation *Violation
	// version counts the changes of the sources and the target, and exact holds its value at each source's last comparison.
	version int
	exact   map[*source]int
	rowAudit
	lockAudit

	// realms holds the shared targets'. All other tables are in own, since renames move them about.
	realms map[schema.Name]*realm
	own    realm

	// lapses holds the sources that may leave changes to a copy, so that only their rows can be checked.
	lapses map[*source]bool

	executed  []string
	forgotten map[string]bool
	// checkpoints holds each source's, as far as it concerns rows.
	checkpoints map[*source]*checkpoint.State
	reply       *flow.Reply

	watched     map[*worker]*flow.Flow
	transitions map[Transition]int
}

// realm is some tables of the target, with what has excused them from being exact.
type realm struct {
	// shared is set if it is one table with several shards.
	shared bool
	// intervened is set once a ruling, a repair, a filter or a stopped source has had a say. Rows are
	// all there then, but may lack the values that a DDL filled in.
	intervened bool
	// departed is set once a shard has gone, whose rows may keep the target from following the others.
	departed bool
	// lapsed is set once changes may have been left to a copy. A table that is dropped before then leaves any rows.
	lapsed bool
	// refused is set once the target has refused something, as it may.
	refused bool
	// stale is set once columns may hold values that are not their own.
	stale bool
	// spoilt is set once a statement about whole tables has been passed over. Only the order of events can be checked then.
	spoilt bool
}

func (r *realm) troubled() bool { return r.intervened || r.refused || r.spoilt }

func newAudit() audit {
	return audit{
		exact: map[*source]int{}, lapses: map[*source]bool{}, rowAudit: newRowAudit(), lockAudit: newLockAudit(), realms: map[schema.Name]*realm{},
		forgotten: map[string]bool{}, checkpoints: map[*source]*checkpoint.State{},
		watched: map[*worker]*flow.Flow{}, transitions: map[Transition]int{},
	}
}

func (w *World) realm(target schema.Name) *realm {
	if r := w.audit.realms[target]; r != nil {
		return r
	}
	return &w.audit.own
}

func (w *World) spoilt() bool {
	return w.audit.own.spoilt || slices.ContainsFunc(slices.Collect(maps.Values(w.audit.realms)), func(r *realm) bool { return r.spoilt })
}

// realmOf returns the realm of an upstream table, or of the table that it is a copy of.
func (w *World) realmOf(name schema.Name) *realm { return w.realm(w.route(w.original(name))) }

func (w *World) original(name schema.Name) schema.Name {
	if strings.HasPrefix(name.Table, "_") {
		name.Table = name.Table[1:strings.LastIndexByte(name.Table, '_')]
	}
	return name
}

// violate notes a violation, which ends the history after the step. It may be called from within a Flow, which recovers from panics.
func (w *World) violate(g guarantee, format string, args ...any) {
	if w.audit.violation == nil {
		w.audit.violation = &Violation{guarantee: g, format: format, text: brief(fmt.Sprintf(format, args...))}
	}
}

func (w *World) check() {
	if w.audit.violation != nil {
		panic(w.audit.violation)
	}
}

func (w *World) fail(g guarantee, format string, args ...any) {
	w.violate(g, format, args...)
	w.check()
}

// auditCheckpoint checks that a worker which goes on from a checkpoint would apply each change once.
func (w *World) auditCheckpoint(s *source, changes checkpoint.Changes) {
	if changes.Clear {
		w.audit.checkpoints[s] = &checkpoint.State{Shards: map[schema.Name]*checkpoint.Shard{}}
	}
	state := w.audit.checkpoints[s]
	state.Source = changes.Source
	maps.Copy(state.Shards, changes.Shards)
	for _, c := range s.changes {
		cursor, marked := state.Source.Head, false
		if shard := state.Shards[c.event.Rows.Table]; shard != nil {
			if marked = slices.Contains(shard.Applied, c.at); shard.Cursor != nil {
				cursor = *shard.Cursor
			}
		}
		switch passed := marked || c.at.Before(cursor.Next); {
		case passed && c.due() && !w.audit.lapses[s]:
			w.violate(passedOver, "the checkpoint of %s is past row %d at %s, which is not applied", s.id, c.id, c.event.position())
		case !passed && c.applied:
			w.violate(rowsOnce, "the checkpoint of %s would apply row %d at %s again", s.id, c.id, c.event.position())
		}
	}
}

// auditProgress checks what the status would say.
func (w *World) auditProgress(k *worker, p flow.Progress) {
	// A copy frees a shard that a row blocks, by passing its changes over until the snapshot.
	for _, table := range p.Copies.Tables {
		if k.wasBlocked {
			w.auditLapse(k.source, table.Target)
		}
	}
	applied := p.Applied.Point()
	if at := slices.IndexFunc(k.changes, (*change).due); at >= 0 && k.changes[at].at.Before(applied) && !w.audit.lapses[k.source] {
		w.violate(syncedTrue, "%s shows %s as applied, and row %d at %s is not", k.id, p.Applied, k.changes[at].id, k.changes[at].event.position())
	}
	// A worker that is fenced off hears only afterwards of what the master has done to the target meanwhile.
	if p.Settled() && !k.ledger.revoked && applied == k.end.Point() && w.audit.exact[k.source] != w.audit.version {
		w.audit.exact[k.source] = w.audit.version
		w.auditExact(k.source)
	}
}

// auditRest checks, when nothing more can happen, that whatever stands still has a reason which the status shows.
func (w *World) auditRest() {
	for _, k := range w.workers {
		if k.run == nil {
			continue
		}
		p := k.flow.Progress()
		if p.Enrolling {
			w.fail(everyWait, "%s never gets its receipt", k.id)
		}
		for _, name := range k.names {
			w.auditShard(k, k.shown[name], p)
		}
		for _, c := range k.changes {
			if name := c.event.Rows.Table; c.due() && k.shown[name].State == flow.Flowing && !w.audit.lapses[k.source] {
				w.fail(ownTable, "row %d of %s does not arrive, though its shard flows", c.id, k.shard(name))
			}
		}
		if p.Stopped == 0 && p.Applied.Point() != k.end.Point() {
			w.fail(everyWait, "%s stays at %s with no shard stopped", k.id, p.Applied)
		}
		// By now a fenced worker has heard all. A table that waits for its copy excuses no other.
		if p.Stopped+p.Copies.Unfinished+len(p.Diverged) == 0 && (!p.Settled() || k.ledger.revoked) {
			w.auditExact(k.source)
		}
	}
	w.auditLocks()
	w.check()
}

func (w *World) auditShard(k *worker, s flow.Stopped, p flow.Progress) {
	shard := k.shard(s.Name)
	stage, member := optimism.ConflictNone, false
	if l := w.master.locks[w.route(s.Name)]; l != nil {
		stage, member = l.Stage(shard), l.Has(shard)
	}
	some := func(states ...flow.State) bool {
		return slices.ContainsFunc(k.names, func(name schema.Name) bool { return slices.Contains(states, k.shown[name].State) })
	}
	listed := slices.ContainsFunc(p.Listed, func(other flow.Stopped) bool { return other.Name == s.Name })
	var justified bool
	switch s.State {
	case flow.Flowing:
		justified = final(stage)
		if live := k.tables[s.Name] != nil && w.replicates(s.Name); w.inLocks() && live != member && !w.realmOf(s.Name).spoilt {
			w.fail(noGhosts, "%s exists: %t, and is in its lock: %t", shard, live, member)
		}
	case flow.Asking:
		justified = listed && len(w.master.describeSources().Awaited) > 0
	case flow.Held:
		justified = stage.Held()
	case flow.Following:
		justified = listed && some(flow.Held, flow.Blocked, flow.Asking)
	case flow.Paused:
		justified = p.Frozen != nil && some(flow.Held)
	case flow.Blocked:
		if justified = listed; !w.realmOf(s.Name).troubled() && !w.audit.waived[shard] && !w.mayBlock(k, s) {
			w.fail(ownTable, "%s is blocked with no cause from outside: %v", shard, s.Cause)
		}
	default:
	}
	if !justified {
		w.fail(everyWait, "%s stays %s at %s, and its lock says %q", shard, s.State, s.At, stage)
	}
}

// mayBlock reports whether the event at which a shard is blocked is one that no target can follow.
func (w *World) mayBlock(k *worker, s flow.Stopped) bool {
	e := k.eventAt(s.Event)
	return !s.Skippable || e != nil && (w.audit.unfollowable[e] || slices.ContainsFunc(e.tables(), func(name schema.Name) bool { return w.realmOf(name).troubled() }))
}

func firstLine(err error) string {
	text := err.Error()
	if known := dmerr.From(err); known.Cause == nil {
		text = known.Message
	}
	line, _, _ := strings.Cut(text, "\n")
	return line
}
