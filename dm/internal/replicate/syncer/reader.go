package syncer

import (
	"errors"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// The lane must outpace the head to catch up, and is mostly passing over events. In its turn it
// takes this many of those, or a few that it has work for.
const (
	laneTurn     = 256
	laneWorkCost = 64
)

// reader is a stream and how far its events have been dealt with.
type reader struct {
	stream *binlog.Stream
	cursor checkpoint.Cursor
	// time is that of the last event, and inDDL is set between a statement and its boundary.
	time  uint32
	inDDL bool
	// worked is set when an event concerned one of the reader's shards.
	worked bool
}

func (rd *reader) open(r *run) (err error) {
	rd.stream, err = r.Upstream.Open(r.ctx, rd.cursor.From, r.replicates)
	return err
}

func (rd *reader) close() {
	if rd != nil && rd.stream != nil {
		rd.stream.Close()
	}
}

func (rd *reader) events() <-chan binlog.Event {
	if rd == nil {
		return nil
	}
	return rd.stream.Events()
}

// step deals with one event of a reader.
func (r *run) step(rd *reader, event binlog.Event, open bool) (err error) {
	if !open {
		return rd.stream.Err()
	}
	after := checkpoint.Cursor{From: event.Txn, Next: event.Point}
	after.Next.Event++
	if event.Next != nil {
		after = checkpoint.At(*event.Next)
	}
	if !rd.cursor.Next.Before(after.Next) {
		return nil
	}
	switch {
	case event.Rows != nil:
		err = r.onRows(rd, &event)
	case event.Query != nil:
		rd.inDDL = true
		err = r.onQuery(rd, &event)
	default:
		rd.inDDL = false
	}
	if err == nil {
		rd.cursor, rd.time = after, max(rd.time, event.Time)
	}
	return err
}

func (r *run) stepLane(event binlog.Event, open bool) error {
	for budget := laneTurn; ; budget-- {
		if !open {
			return r.laneFailed(r.lane.stream.Err())
		}
		if !event.Point.Before(r.head.cursor.Next) {
			// From here on the head serves the lane's shards.
			r.lane.cursor, r.laneStale = r.head.cursor, true
			return nil
		}
		r.lane.worked = false
		if err := r.step(r.lane, event, open); err != nil {
			return err
		}
		if r.lane.worked {
			budget -= laneWorkCost
		}
		if budget <= 0 || r.full() || r.frozen() != nil {
			return nil
		}
		select {
		case event, open = <-r.lane.events():
		default:
			return nil
		}
	}
}

// sees reports whether the reader is the one to give a shard the event at a point.
func (r *run) sees(rd *reader, s *shard, point binlog.Point) bool {
	if s.stop != nil && (s.stop.ahead == nil || !s.stop.cursor.Next.Before(point)) {
		return false
	}
	if rd == r.head {
		return s.scanned == nil
	}
	return s.scanned != nil && s.onLane && !point.Before(s.scanned.Next)
}

// rewind hands a shard to the lane, from a cursor on.
func (r *run) rewind(s *shard, cursor checkpoint.Cursor) {
	s.scanned, r.behind[s] = &cursor, struct{}{}
	s.onLane = r.lane != nil && r.lane.cursor.From.Point().Before(cursor.From.Point())
	r.laneStale = r.laneStale || !s.onLane
	r.applied, r.launched = earlier(r.applied, cursor), earlier(r.launched, cursor)
	r.touch(s)
}

// cursorOf returns the first point that a shard has yet to apply, or nil if that is the head's.
func (r *run) cursorOf(s *shard) *checkpoint.Cursor {
	switch {
	case s.stop != nil:
		return &s.stop.cursor
	case s.scanned != nil && s.onLane && s.scanned.Next.Before(r.lane.cursor.Next):
		return &r.lane.cursor
	default:
		return s.scanned
	}
}

func (r *run) laneIsLevel() bool {
	return r.lane != nil && !r.lane.cursor.Next.Before(r.head.cursor.Next)
}

// dropLane closes the lane, and notes in each of its shards how far it got.
func (r *run) dropLane() {
	for s := range r.behind {
		if cursor := r.lane.cursor; s.onLane && s.scanned.Next.Before(cursor.Next) {
			s.scanned = &cursor
		}
		s.onLane = false
	}
	r.lane.close()
	r.lane, r.laneStale = nil, true
}

// tendLane starts the lane at the shard furthest behind, and ends it when it has caught up.
func (r *run) tendLane() error {
	if r.lane != nil && (r.laneStale || r.laneIsLevel() || len(r.behind) == 0) {
		r.dropLane()
	}
	if !r.laneStale {
		return nil
	}
	r.laneStale = false
	var first *checkpoint.Cursor
	for s := range r.behind {
		if !s.scanned.Next.Before(r.head.cursor.Next) {
			s.scanned = nil
			delete(r.behind, s)
			r.touch(s)
			r.saveSoon()
		} else if s.onLane = true; first == nil || s.scanned.Next.Before(first.Next) {
			first = s.scanned
		}
	}
	if first == nil {
		return nil
	}
	r.lane = &reader{cursor: *first}
	if err := r.lane.open(r); err != nil {
		return r.laneFailed(err)
	}
	return nil
}

// laneFailed blocks the shards whose binlog cannot be read any more, so that the others flow.
func (r *run) laneFailed(err error) error {
	if dbconn.Transient(err) || r.ctx.Err() != nil || !dmerr.Binlog.Has(err) {
		return errors.Join(err, r.ctx.Err())
	}
	failed := r.lane.cursor
	r.dropLane()
	if drainErr := r.drain(); drainErr != nil {
		return drainErr
	}
	for s := range r.behind {
		if s.scanned.Next.File == failed.Next.File {
			cursor := *r.cursorOf(s)
			r.block(s, place{cursor: cursor, at: position(cursor.From.File, cursor.From.Offset)}, nil, err)
			s.stop.unreadable = true
		}
	}
	return nil
}
