package flow

import "github.com/shardmerge/dm/dm/internal/target/checkpoint"

// State is where a shard stands. docs/architecture.md has the table of transitions.
type State string

// The states. In all but the first two a shard is stopped: its rows are passed over, to be read again.
const (
	// Flowing takes its events from the head.
	Flowing State = "flowing"
	// CatchingUp takes them from the lane.
	CatchingUp State = "catching up"
	// Asking waits for its lock's answer, or for the target to finish its DDL.
	Asking State = "asking"
	// Held has been told by its lock to wait.
	Held State = "held"
	// Following waits for another shard that its statement also names.
	Following State = "following"
	// Paused waits, in strict mode, until no shard is held.
	Paused State = "paused"
	// Copying waits while a job reads the shard's snapshot into the target.
	Copying State = "copying"
	// Blocked waits for the operator.
	Blocked State = "blocked"
)

// state is the data of one State. It is nil for Flowing.
type state interface {
	name() State
	// where is nil unless the shard is stopped.
	where() *stop
	// scanning is nil unless the lane reads for the shard.
	scanning() *scan
}

// scan is a shard's place on the lane.
type scan struct {
	// from is the first event that the shard has yet to see.
	from checkpoint.Cursor
	// onLane is set if the lane that is open now started early enough for that.
	onLane bool
}

// stop is the event at which a shard stands.
type stop struct {
	place
	text []string
}

func (s *stop) where() *stop { return s }

// watch lets a stopped shard see the statements behind its stop. It has a scan until it has seen all up to the head.
type watch struct{ scan *scan }

func (w *watch) scanning() *scan { return w.scan }

type catchingUp struct{ scan }

func (*catchingUp) name() State       { return CatchingUp }
func (*catchingUp) where() *stop      { return nil }
func (c *catchingUp) scanning() *scan { return &c.scan }

// waiting is Asking until the lock gives a reason, and Held from then on.
type waiting struct {
	stop
	watch
	question *question
	// ahead is nil if what follows is of no use to the question.
	ahead    *lookahead
	answered bool
	reason   string
}

func (w *waiting) name() State {
	if w.reason != "" {
		return Held
	}
	return Asking
}

type following struct {
	stop
	leader *shard
}

func (*following) name() State     { return Following }
func (*following) scanning() *scan { return nil }

type paused struct {
	stop
	watch
}

func (*paused) name() State { return Paused }

type copying struct{ stop }

func (*copying) name() State     { return Copying }
func (*copying) scanning() *scan { return nil }

type blocked struct {
	stop
	cause error
	// unreadable is set if the binlog there is gone, so that there is nothing to skip.
	unreadable bool
	collision  *Collision
}

func (*blocked) name() State     { return Blocked }
func (*blocked) scanning() *scan { return nil }
