package flow

import (
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/target/alter"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// occasion is an event on its way through the Flow.
type occasion struct {
	binlog.Event
	reader *reader
	// worked is set once the event has concerned one of the reader's shards.
	worked bool

	// parsed and changes spare a statement that had to wait the work that it has done.
	parsed  []ddl.Statement
	changes map[string]alter.Change
	// followed is the last statement that the tables which it names are through with.
	followed string
}

func (o *occasion) after() checkpoint.Cursor {
	if o.Next != nil {
		return checkpoint.At(*o.Next)
	}
	after := checkpoint.Cursor{From: o.Txn, Next: o.Point, Within: o.GTID}
	after.Next.Event++
	return after
}

func (f *Flow) read(in *Event) {
	t, o := f.shards, &f.current
	*o = occasion{Event: in.Event, reader: t.head}
	if in.Stream == Lane {
		o.reader = t.lane
	} else {
		t.credit = laneTurn
	}
	o.reader.ready = in.Ready
	switch {
	case in.Stream == Lane && !in.Point.Before(t.head.cursor.Next):
		// From here on the head serves the lane's shards.
		t.lane.cursor = t.head.cursor
		t.tendLane()
	case o.reader.cursor.Next.Before(o.after().Next):
		f.handle(o)
	}
}

// handle deals with an event, or puts it aside.
func (f *Flow) handle(o *occasion) {
	rd, err := o.reader, error(nil)
	switch {
	case o.Rows != nil:
		err = f.onRows(o)
	case o.Query != nil:
		rd.inDDL = true
		err = dispatch{f, o}.query()
	default:
		rd.inDDL = false
	}
	if err != nil {
		f.aside = o
		return
	}
	f.aside, rd.cursor, rd.time = nil, o.after(), max(rd.time, o.Time)
	f.facts.forgetFindings()
	if rd == f.shards.head {
		return
	}
	if f.shards.credit--; o.worked {
		f.shards.credit -= laneWorkCost
	}
	if f.shards.laneIsLevel() {
		f.shards.tendLane()
	}
}

// guard runs a shard's part in an event, and keeps any trouble with it to that shard: an error or a
// panic blocks it where at says. It returns errWait or nil.
func (f *Flow) guard(s *shard, at func() stop, act func() error) error {
	err := s.unroutable
	if err == nil {
		err = f.contain(act)
	}
	switch {
	case err == nil || errors.Is(err, errStopped):
		return nil
	case isWait(err):
		return err
	}
	where := at()
	switch scan := s.scan(); {
	case s.stop() != nil:
		// Only looking ahead has failed. The shard comes here again.
		if ahead := s.lookahead(); ahead != nil {
			ahead.blind = true
		}
	case where.skipped():
		f.out.emit(Note{Level: Warning, Kept: Losses, Message: "passing over a skipped event that cannot be followed", Table: s.name, At: where.at, Detail: err.Error()})
	default:
		if scan != nil && where.cursor.Next.Before(scan.from.Next) {
			where.cursor = scan.from
		}
		f.shards.block(s, where, err)
	}
	return nil
}

// contain turns a panic into an error.
func (f *Flow) contain(act func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			f.out.emit(Note{Level: Trouble, Message: "a panic while handling an event", Detail: fmt.Sprintf("%v\n%s", cause, debug.Stack())})
			err = dmerr.Panic.New("a fault of dm-worker's own stopped this event: %v", cause).
				Fix("Report it with the stack from the worker's log. `binlog skip` passes the event over.")
		}
	}()
	return act()
}

func isWait(err error) bool { return errors.Is(err, errWait) }

// waitOnly drops any error but errWait, where a failure has no bearing.
func waitOnly(err error) error {
	if isWait(err) {
		return err
	}
	return nil
}
