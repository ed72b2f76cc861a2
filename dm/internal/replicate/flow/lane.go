package flow

import (
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// The lane must outpace the head to catch up, and is mostly passing over events. For each event of
// the head it takes this many of those, or a few that it has work for.
const (
	laneTurn     = 256
	laneWorkCost = 64
)

// reader is how far a stream's events have been dealt with.
type reader struct {
	cursor checkpoint.Cursor
	opened bool
	// time is that of the last event, and ready counts those that waited behind it.
	time  uint32
	ready int
	// inDDL is set between a statement and its boundary.
	inDDL bool
}

// enter moves the reader to just before a place, which is where a checkpoint taken meanwhile stands.
func (rd *reader) enter(cursor checkpoint.Cursor) {
	if rd.cursor.Next.Before(cursor.Next) {
		rd.cursor = cursor
	}
}

// streams is the two readers, and who depends on the lane.
type streams struct {
	// lane is nil unless it is open. It is never past the head.
	head, lane *reader
	// behind holds the shards that have a scan.
	behind set
	// laneStale is set when a shard has fallen behind the lane, which must then start again.
	laneStale bool
	// credit is what is left of the lane's turn.
	credit int
	// Shards that are not stopped have nothing to write before applied, nor before launched once
	// the round that is being written has landed.
	applied, launched checkpoint.Cursor
}

// sees reports whether the reader is the one to give a shard the event at a point.
func (t *streams) sees(rd *reader, s *shard, point binlog.Point) bool {
	if s.state == nil {
		return rd == t.head
	}
	if at := s.stop(); at != nil {
		if watches := s.lookahead() != nil || s.stateName() == Paused; !watches || !at.cursor.Next.Before(point) {
			return false
		}
	}
	scan := s.scan()
	if rd == t.head {
		return scan == nil
	}
	return scan != nil && scan.onLane && !point.Before(scan.from.Next)
}

// cursorOf returns the first point that a shard has yet to apply, or nil if that is the head's.
func (t *streams) cursorOf(s *shard) *checkpoint.Cursor {
	switch at, scan := s.stop(), s.scan(); {
	case at != nil:
		return &at.cursor
	case scan == nil:
		return nil
	case scan.onLane && scan.from.Next.Before(t.lane.cursor.Next):
		return &t.lane.cursor
	default:
		return &scan.from
	}
}

// before reports whether a shard has yet to pass a place that the head has reached.
func (t *streams) before(s *shard, p place) bool {
	cursor := t.cursorOf(s)
	return cursor != nil && !p.cursor.Next.Before(cursor.Next)
}

// flowingFloor returns the lowest cursor of the shards that are not stopped.
func (t *streams) flowingFloor() checkpoint.Cursor {
	floor := t.head.cursor
	if t.lane != nil && !t.laneStale {
		return earlier(floor, t.lane.cursor)
	}
	for s := range t.behind {
		floor = earlier(floor, *t.cursorOf(s))
	}
	return floor
}

func (t *streams) laneIsLevel() bool {
	return t.lane != nil && !t.lane.cursor.Next.Before(t.head.cursor.Next)
}

// floor returns the lowest cursor of all: where reading would have to restart.
func (t *shardSet) floor() checkpoint.Cursor {
	floor := t.flowingFloor()
	for s := range t.stopped {
		floor = earlier(floor, s.stop().cursor)
	}
	return floor
}

func (t *shardSet) reads() (head, lane bool) {
	// The lane takes whole events, so it would overtake a head that stands within one.
	if t.lane == nil && !t.laneStale || t.head.cursor.Next.Row > 0 {
		return true, false
	}
	lane = t.lane != nil && !t.laneStale
	// In strict mode the lane may be about to find a hold, past which no table flows.
	return !t.settings.Subtask.StrictOptimistic && (!lane || t.lane.ready == 0 || t.credit <= 0), lane
}

func (t *shardSet) openHead() {
	if !t.head.opened {
		t.head.opened = true
		t.out.emit(Open{Stream: Head, From: t.head.cursor.From})
	}
}

// dropLane closes the lane, and notes in each of its shards how far it got.
func (t *shardSet) dropLane() {
	for s := range t.behind {
		scan := s.scan()
		if scan.onLane && scan.from.Next.Before(t.lane.cursor.Next) {
			scan.from = t.lane.cursor
		}
		scan.onLane = false
	}
	t.lane, t.laneStale = nil, true
	t.out.emit(CloseLane{})
}

// tendLane starts the lane at the shard furthest behind, and ends it when it has caught up.
func (t *shardSet) tendLane() {
	if t.lane != nil && (t.laneStale || t.laneIsLevel() || len(t.behind) == 0) {
		t.dropLane()
	}
	if !t.laneStale {
		return
	}
	t.laneStale = false
	var first *checkpoint.Cursor
	for s := range t.behind {
		if scan := s.scan(); !scan.from.Next.Before(t.head.cursor.Next) {
			t.join(s)
		} else if scan.onLane = true; first == nil || scan.from.Next.Before(first.Next) {
			first = &scan.from
		}
	}
	if first != nil {
		t.lane = &reader{cursor: *first, opened: true}
		t.out.emit(Open{Stream: Lane, From: first.From})
	}
}

// join hands a shard that has caught up back to the head.
func (t *shardSet) join(s *shard) {
	next := s.state
	switch state := next.(type) {
	case *waiting:
		state.scan = nil
	case *paused:
		state.scan = nil
	default:
		next = nil
	}
	t.become(s, next)
	t.urgent = true
}

// loseLane blocks the shards whose binlog cannot be read any more, so that the others flow.
func (t *shardSet) loseLane(cause error) {
	if t.lane == nil {
		return
	}
	file := t.lane.cursor.Next.File
	t.dropLane()
	for _, s := range sorted(t.behind) {
		if scan := s.scan(); scan != nil && scan.from.Next.File == file {
			cursor := *t.cursorOf(s)
			t.block(s, stop{place: place{cursor: cursor, at: position(cursor.From.File, cursor.From.Offset)}}, cause).unreadable = true
		}
	}
}

func earlier(a, b checkpoint.Cursor) checkpoint.Cursor {
	if b.Next.Before(a.Next) {
		return b
	}
	return a
}
