package syncer

import (
	"context"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/config/rowfilter"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/apply"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// shard is one upstream table. It is level with the head, or behind it, and either flows or is stopped.
type shard struct {
	name, target schema.Name
	// Shard is what is stored, but for Cursor, which is worked out when saving.
	checkpoint.Shard
	// scanned is set while the lane serves the shard, to the first event that it has yet to see.
	scanned *checkpoint.Cursor
	// onLane is set if the lane that is open now started early enough for the shard.
	onLane bool
	stop   *stop

	// columns is the lock's column map for the present schema.
	columns map[string]string
	writer  *writer
	// unapplied counts the shard's changes that have been read but not yet written.
	unapplied int
	// setbacks counts the times that a failed row has sent the shard back.
	setbacks int
	// unsaved is set from a DDL until the next checkpoint, and newborn if that DDL created the shard.
	unsaved, newborn bool
	// verdicts holds the answers about the DDL at the cursor, so that a replay need not wait again.
	verdicts map[questionKey]answer
	// journaled lists the journal entries of that DDL.
	journaled []string
}

// writer is what the rows of one schema of a shard need on their way to one schema of the target.
type writer struct {
	plan    *apply.Plan
	actual  *schema.Table
	filter  *rowfilter.Filter
	ignores [3]bool
}

// place is one statement or row event of the binlog.
type place struct {
	cursor checkpoint.Cursor
	// at is the position as operators see it, with a suffix if the event holds several statements.
	at   string
	time uint32
	// repair is the operator's change to the event, if any.
	repair checkpoint.Repair
}

// journalID names what is run on the target for a place. A repair makes it something else. With
// GTIDs the name holds no position, so that it is the same after the source has failed over.
func (r *run) journalID(p place, what ...any) string {
	next := p.cursor.Next
	txn := fmt.Sprint(next.Era, next.File, next.Txn)
	if r.Upstream.GTID {
		txn = p.cursor.From.GTID()
	}
	return fmt.Sprintf("%s %d %d %v %v", txn, next.Event, next.Row, what, p.repair)
}

// repaired returns the place as an operator's repair leaves it. Other SQL there is another
// occurrence, to which no earlier answer applies.
func (p place) repaired(repair checkpoint.Repair) place {
	p.repair = repair
	if len(repair.SQL) > 0 && p.cursor.Next.Row >= repair.From {
		p.at += fmt.Sprintf("+r%08x", crc32.ChecksumIEEE([]byte(strings.Join(repair.SQL, ";"))))
	}
	return p
}

func placeOf(event *binlog.Event, index uint32) place {
	p := place{cursor: checkpoint.Cursor{From: event.Txn, Next: event.Point}, at: position(event.Txn.File, event.Start), time: event.Time}
	p.cursor.Next.Row = index
	return p
}

func position(file string, offset uint64) string { return fmt.Sprintf("%s:%d", file, offset) }

// stop is why a shard does not flow. It is waiting for an answer, following another shard, or blocked.
type stop struct {
	place
	text []string

	question *question
	// answered is set once the question has had any answer since the shard stopped.
	answered bool
	// held is the lock's message, once it has said that the shard is held.
	held  string
	ahead *lookahead

	follows *shard

	// blocked is what the operator has to mend.
	blocked error
	// unreadable is set if the binlog there is gone, so that there is nothing to skip.
	unreadable bool
}

// shard returns the state of a replicated table, which is made if the table is unknown.
func (r *run) shard(name schema.Name) (*shard, error) {
	if s := r.shards[name]; s != nil {
		return s, nil
	}
	target, err := r.Rules.Route(name)
	if err != nil {
		return nil, err
	}
	r.shards[name] = &shard{name: name, target: target}
	return r.shards[name], nil
}

// replicates reports whether a table's rows go to the target. The streams call it too.
func (r *run) replicates(name schema.Name) bool {
	_, shadow := r.shadowOf(name)
	_, trash := r.trashOf(name)
	return !shadow && !trash && r.Rules.Wanted(name)
}

// halt stops a shard at a place. Its rows from there on are passed over, to be read again later.
func (r *run) halt(s *shard, why *stop) {
	s.stop, r.stopped[s], r.statusStale = why, struct{}{}, true
	if s.Stopped.At != why.cursor.Next {
		s.Stopped = checkpoint.Stop{At: why.cursor.Next, Since: time.Now().UTC(), Logged: why.time}
	}
	why.time, s.Stopped.Position, s.Stopped.OneRow = s.Stopped.Logged, eventOf(why.at), false
	if why.ahead == nil {
		// Nothing further on is of use to it.
		s.scanned = nil
		delete(r.behind, s)
	}
	r.touch(s)
	r.saveSoon()
}

func (r *run) block(s *shard, at place, text []string, err error) {
	r.log.Error("a shard is blocked", zap.Stringer("shard", s.name), zap.String("at", at.at), zap.Error(err))
	r.halt(s, &stop{place: at, text: text, blocked: err})
}

// release lets a stopped shard, and those that follow it, go on from where they stopped.
func (r *run) release(s *shard) {
	cursor := s.stop.cursor
	s.stop, r.statusStale = nil, true
	delete(r.stopped, s)
	r.rewind(s, cursor)
	if r.followers > 0 {
		for other := range r.stopped {
			if other.stop.follows == s {
				r.followers--
				r.release(other)
			}
		}
	}
}

// targetTable is what is known of a table on the target.
type targetTable struct {
	// table is nil if it does not exist.
	table *schema.Table
	// plans is the lock's count of its changes to the table, as of the reading.
	plans int
}

// actual returns the target table's definition, or nil if it does not exist.
func (r *run) actual(ctx context.Context, name schema.Name) (*schema.Table, error) {
	if known := r.targets[name]; known != nil {
		return known.table, nil
	}
	table, err := dbconn.ReadTable(ctx, r.Target, name)
	if err != nil {
		return nil, err
	}
	r.targets[name] = &targetTable{table: r.shapes.Of(table)}
	return r.targets[name].table, nil
}

// refresh reads a target table again if its lock has changed it since it was read.
func (r *run) refresh(name schema.Name, plans int) error {
	if known := r.targets[name]; known != nil && known.plans == plans && plans != unknownPlans {
		return nil
	}
	delete(r.targets, name)
	if _, err := r.actual(r.ctx, name); err != nil {
		return err
	}
	r.targets[name].plans = plans
	return nil
}

// unknownPlans stands for the count where no lock keeps one.
const unknownPlans = -1
