package flow

import (
	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// Command is an operator's change of the state. It works alike whether or not the Flow has begun,
// and gets one Reply with its ID, which follows the checkpoint that holds the change.
type Command struct {
	ID    int
	Order Order
}

// Order is what a Command asks for.
type Order interface{ order() }

// Repair changes what is done about an event.
type Repair struct {
	// At is the event, as file:offset. It may be empty if shards are stopped at one position only.
	At string
	// Kind is empty to take the event's repair back.
	Kind checkpoint.RepairKind
	SQL  []string
}

// SetSchema replaces the schema that a table's rows are read by.
type SetSchema struct {
	Name  schema.Name
	Table *schema.Table
	// Tracked refuses a table that has no schema yet.
	Tracked bool
	// Unflushed has the Reply come at once. Unsynced leaves the lock to learn of the schema with the shard's next DDL.
	Unflushed, Unsynced bool
}

// Verified ends divergences, which a comparison begun after them has found to be none.
type Verified struct {
	// Positions holds each one's position, by shard.
	Positions map[schema.Name]string
}

// Checkpoint changes nothing, and so only has the state saved.
type Checkpoint struct{}

// Resync has the shards of a target, or with a zero name of all targets, compared and mended.
type Resync struct {
	Target                   schema.Name
	DeleteExtra, KeepRetired bool
	// Lacking is set if another copy asks, and not an operator.
	Lacking bool
	// Contested is set if another shard's change may have taken the rows away.
	Contested bool
	// Gap is set if deletes have been passed over without a record.
	Gap bool
	// OldestFile is the number of the first binlog file that the source still has.
	OldestFile uint32
}

func (Checkpoint) order() {}
func (Resync) order()     {}
func (Repair) order()     {}
func (SetSchema) order()  {}
func (Verified) order()   {}

type commands struct{ f *Flow }

func (c commands) obey(command Command) {
	reply, flush := Reply{ID: command.ID}, true
	switch order := command.Order.(type) {
	case Repair:
		reply.Text, reply.Err = c.repair(order)
	case SetSchema:
		reply.Err, flush = c.setSchema(order), !order.Unflushed
	case Resync:
		c.f.copies.resync(order)
	case Verified:
		c.verified(order)
	}
	if reply.Err != nil || !flush && c.f.phase == running {
		c.f.out.emit(reply)
		return
	}
	saved := c.f.saver.request(false)
	saved.replies = append(saved.replies, reply)
}

// rethink has the event at hand, and the question that it waits for, handled afresh.
func (c commands) rethink() {
	c.f.asker.losePatience(true)
	c.f.current.parsed, c.f.current.changes = nil, nil
}

// retry sends a stopped shard to its event again.
func (c commands) retry(s *shard) {
	if s.stop() != nil {
		c.f.asker.withdraw(s)
		c.f.shards.release(s)
	}
}

func (c commands) repair(order Repair) (string, error) {
	statements, err := parseRepair(order.SQL, c.f.MariaDB)
	if err != nil {
		return "", err
	}
	c.rethink()
	st, err := siteOf(c.f, order.At)
	if err != nil {
		return "", err
	}
	reply, err := st.apply(checkpoint.Repair{Kind: order.Kind, SQL: order.SQL}, statements)
	if err != nil {
		return "", err
	}
	c.f.out.emit(Note{Level: Warning, Kept: Losses, Message: "an operator's repair", At: st.at, Detail: reply})
	for _, s := range st.stopped {
		c.f.shards.touch(s)
		c.retry(s)
	}
	return reply, nil
}

func (c commands) setSchema(order SetSchema) error {
	f := c.f
	if known := f.shards.byName[order.Name]; order.Name.Table == "" || !f.Replicates(order.Name) || order.Tracked && (known == nil || !known.known()) {
		return Untracked(f.Subtask.Name, f.Source, order.Name)
	}
	c.rethink()
	s := f.shards.get(order.Name)
	s.Table, s.writer, s.verdicts = f.shards.shapes.Of(order.Table), nil, nil
	f.shards.amend(s)
	c.retry(s)
	f.out.emit(Note{Level: Warning, Kept: Losses, Message: "an operator has set a table's schema", Table: s.name})
	if f.inLocks() && (f.phase == running || f.phase == enrolling) && (!order.Unsynced || !order.Tracked && s.Passed == "") {
		f.phase = opening
		f.saver.request(false)
	}
	return nil
}

func (c commands) verified(order Verified) {
	for name, at := range order.Positions {
		if s := c.f.shards.byName[name]; s != nil && s.Diverged != nil && s.Diverged.Position == at {
			s.Diverged = nil
			c.f.shards.amend(s)
		}
	}
}

// Untracked is the error for a command about a table that a task has no schema of.
func Untracked(task, source string, name schema.Name) error {
	return dmerr.BadRequest.New("task %s tracks no table %s on source %s", task, name, source).
		Fix("Name an upstream database and table; `binlog-schema list %s` shows them.", task)
}
