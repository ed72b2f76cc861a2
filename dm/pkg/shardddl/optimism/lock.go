// Package optimism decides what happens to the DDL of shards that are merged into one table.
//
// Lock is a pure state machine: it has no I/O, clock or logger. Its caller feeds it what the shards
// announce, stores the Effects, runs the Plan that it asks for and reports how that went.
package optimism

import (
	"cmp"
	"time"

	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// ConflictStage is the answer to a shard's DDL. The texts are those of the wire format.
type ConflictStage string

// The stages. A shard is held in ConflictSkipWaitRedirect and ConflictDetected.
const (
	// ConflictPending is no answer yet: DDL is running on the target.
	ConflictPending ConflictStage = ""
	// ConflictNone lets the shard go on.
	ConflictNone ConflictStage = "none"
	// ConflictSkipWaitRedirect holds the shard until the others have made the same change.
	ConflictSkipWaitRedirect ConflictStage = "skip and wait for redirect"
	// ConflictDetected holds a shard whose change contradicts another's.
	ConflictDetected ConflictStage = "detected"
	// ConflictResolved redirects a shard that was held: it goes back and announces its DDL again.
	ConflictResolved ConflictStage = "resolved"
	// ConflictUnlocked lets the shard go on because of an operator's ruling.
	ConflictUnlocked ConflictStage = "unlocked"
)

// Held reports whether the stage holds the shard's rows until something changes.
func (s ConflictStage) Held() bool { return s == ConflictSkipWaitRedirect || s == ConflictDetected }

// Shard is one upstream table of one source.
type Shard struct {
	Source string `json:"source"`
	schema.Name
}

func (s Shard) String() string { return s.Source + "-" + s.Name.String() }

// Compare orders shards by source and name.
func (s Shard) Compare(t Shard) int {
	return cmp.Or(cmp.Compare(s.Source, t.Source), cmp.Compare(s.Schema, t.Schema), cmp.Compare(s.Table, t.Table))
}

// DDL is one occurrence of a shard's DDL.
type DDL struct {
	// At tells this occurrence from the shard's others. Announcing it again gets the same answer.
	At string
	// Global, if set, does so on every replica of the source, where At does not.
	Global string
	Text   []string
	// Before is the shard's schema until now, or nil if the DDL creates the shard.
	Before *schema.Table
	// Steps holds the DDL itself, and then those that are known to follow it.
	Steps []merge.Step
	// Ends is set when the shard is known to be dropped after the steps.
	Ends bool
}

// Lock coordinates the shards of one target table. Shards in the same state form a Group, and the
// work of a decision grows with the groups, not the shards. It is not safe for concurrent use.
type Lock struct {
	head    Head
	groups  map[int]*Group
	members map[Shard]*Member
	sources Sources

	// open finds the group that a shard in a given state joins.
	open map[string]*Group
	// unsettled is set when the set of groups has changed since the last decision.
	unsettled bool
	// disputed is set while that decision also turns on which shards are in which group.
	disputed bool
	changed  changes
}

// NewLock returns the lock of a target table, with no shards yet. epoch must differ from that of
// any earlier lock of the table, as it names the plans.
func NewLock(task string, table schema.Name, actual *schema.Table, pessimistic bool, epoch string) *Lock {
	l := Restore(Head{
		Task: task, Table: table, Pessimistic: pessimistic, Epoch: epoch,
		Target: merge.NewTarget(actual), NextGroup: 1,
	}, nil, nil)
	l.changed.head = true
	return l
}

// LockID names the lock of a task's target table.
func LockID(task string, table schema.Name) string { return task + "-" + table.String() }

// ID returns the lock's name.
func (l *Lock) ID() string { return LockID(l.head.Task, l.head.Table) }

// Announce judges a shard's DDL and returns the shard's stage. A DDL of an unknown shard is ignored
// unless it creates the shard, so that a late message brings no dropped shard back; known is then
// false. While the DDL is held, announcing it again updates what is known to follow it.
func (l *Lock) Announce(shard Shard, ddl DDL, now time.Time) (stage ConflictStage, known bool) {
	member := l.members[shard]
	if member == nil && ddl.Before != nil {
		return ConflictPending, false
	}
	l.changed.answer(shard)
	again := member != nil && member.isAt(ddl)
	if again && member.At != ddl.At {
		moved := *member
		moved.At = ddl.At
		l.move(shard, moved, l.groupOf(shard))
	}
	switch {
	case !again:
		l.hold(shard, ddl, now)
	case l.groups[member.Group].held():
		l.holdAgain(shard, ddl)
	default:
		l.replay(shard)
	}
	l.settle()
	return l.Stage(shard), true
}

// hold puts a shard before a new DDL, which settle then judges.
func (l *Lock) hold(shard Shard, ddl DDL, now time.Time) {
	group := Group{Steps: ddl.Steps, Ends: ddl.Ends, Since: now}
	member := Member{At: ddl.At, Global: ddl.Global, DDLs: ddl.Text, Since: now}
	if ddl.Before == nil {
		// A shard created with the schema that others are waiting to reach waits with them.
		if twin := l.heldOnItsWayTo(ddl.Steps[0].After); twin != nil {
			group.Form, group.Steps = twin.Form, append([]merge.Step{twin.Steps[0]}, ddl.Steps[1:]...)
		}
		member.Past.Unknown = true
		l.place(shard, member, group)
		return
	}
	l.adopt(shard, ddl.Before)
	reworked := ddl.Steps[0].Reworks(ddl.Before)
	if member.Before, member.Past = ddl.Before.Hash(), l.members[shard].Past.with(reworked, ddl.Steps[0].Adds()); len(reworked) > 0 {
		member.Origin = ddl.Steps[0].Origin
	}
	own := l.groupOf(shard)
	if rest, foreseen := own.passageAfter(ddl.Steps[0]); foreseen {
		l.place(shard, member, Group{Form: own.Form, Passage: rest, Diverged: own.Diverged})
		return
	}
	group.Form, group.Diverged = l.strand(shard)
	l.place(shard, member, group)
}

func (l *Lock) heldOnItsWayTo(table *schema.Table) *Group {
	for _, g := range l.activeGroups() {
		if g.held() && g.Form != nil && g.Form.Shareable() && g.Steps[0].After.Equal(table) {
			return g
		}
	}
	return nil
}

// holdAgain takes a newer account of a held DDL: more is known to follow, or the operator has
// replaced it.
func (l *Lock) holdAgain(shard Shard, ddl DDL) {
	member, group := *l.members[shard], *l.groupOf(shard)
	steps := ddl.Steps
	if ddl.Before == nil {
		steps = append([]merge.Step{group.Steps[0]}, steps[1:]...)
	}
	member.DDLs, member.Later = ddl.Text, nil
	switch {
	case fingerprint(steps[0]) != fingerprint(group.Steps[0]):
		// A plan that is running is for the DDL as it was. The shard is judged again after it.
		group.Stuck, group.Refusal, group.Refused = false, "", nil
	case l.planned(&group):
		if len(steps) != len(group.Steps) || ddl.Ends != group.Ends {
			member.Later = &Lookahead{Steps: steps[1:], Ends: ddl.Ends}
			l.move(shard, member, l.groupOf(shard))
		}
		return
	}
	group.Steps, group.Ends = steps, ddl.Ends
	l.place(shard, member, group)
}

// replay answers a DDL that has been decided before.
func (l *Lock) replay(shard Shard) {
	if group := l.groupOf(shard); group.Stage == ConflictResolved {
		member := *l.members[shard]
		member.Ruling, member.Later = group.Ruling, nil
		l.place(shard, member, Group{Form: group.Form, Passage: group.Passage, Diverged: group.Diverged})
	}
}

// Stage returns the answer to the shard's latest DDL.
func (l *Lock) Stage(shard Shard) ConflictStage {
	member := l.members[shard]
	if member == nil {
		return ConflictNone
	}
	switch group := l.groups[member.Group]; {
	case group.held(), group.Stage == ConflictResolved:
		return group.Stage
	case member.Ruling != "":
		return ConflictUnlocked
	default:
		return ConflictNone
	}
}

// release drops a group's conflict: its shards take the given form, and those that were told to
// wait are redirected to their DDL.
func (l *Lock) release(g *Group, r Release) {
	wasHeld := g.Stage.Held()
	g.Form, g.Passage, g.Steps, g.Ends = r.Form, r.Passage, nil, false
	g.Stuck, g.Refusal, g.Refused, g.Since = false, "", nil, time.Time{}
	g.Diverged = cmp.Or(r.Diverged, g.Diverged)
	if wasHeld {
		g.Stage, g.Ruling = ConflictResolved, r.Ruling
	}
	l.touch(g)
	l.changed.answerAll(g)
}
