package flow

import (
	"maps"
	"slices"

	"github.com/shardmerge/dm/dm/internal/cluster/shardwire"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

type set = map[*shard]struct{}

func sorted(shards set) []*shard { return slices.SortedFunc(maps.Keys(shards), byName) }

// shardSet holds the shards, and moves them between their states. Only become changes a state.
type shardSet struct {
	settings *Settings
	out      *outbox
	byName   map[schema.Name]*shard
	shapes   checkpoint.Interned
	streams

	stopped set
	// census counts the stopped shards by state.
	census map[State]int
	// unanswered counts, by target, the stopped shards whose question has had no answer at all.
	unanswered map[schema.Name]int

	// dirty holds the shards that the next checkpoint has to store, and urgent asks for it soon.
	dirty  set
	urgent bool
	// changes counts what alters the status's list of shards.
	changes int
}

func newShardSet(settings *Settings, out *outbox, start Start) *shardSet {
	head := start.State.Source.Head
	t := &shardSet{
		settings: settings, out: out, byName: map[schema.Name]*shard{}, shapes: checkpoint.Interned{},
		streams: streams{head: &reader{cursor: head}, behind: set{}, applied: head, launched: head},
		stopped: set{}, census: map[State]int{}, unanswered: map[schema.Name]int{}, dirty: set{}, changes: 1,
	}
	for name, stored := range start.State.Shards {
		s := t.get(name)
		if !settings.Replicates(name) {
			// The task's rules have changed since.
			t.touch(s)
			continue
		}
		s.Shard, s.Cursor, s.Table = *stored, nil, t.shapes.Of(stored.Table)
		if s.Target != s.target && s.Target != (schema.Name{}) {
			s.Columns, s.Withheld = nil, nil
		}
		if stored.Cursor != nil {
			t.rewind(s, *stored.Cursor)
		}
		if start.Fresh || len(s.Applied) > 0 || s.Target != s.target {
			t.touch(s)
		}
		t.checkConstants(s)
	}
	return t
}

// get returns a replicated table's shard, which is made if the table is unknown.
func (t *shardSet) get(name schema.Name) *shard {
	s := t.byName[name]
	if s == nil {
		s = &shard{name: name, merged: t.settings.merges(name)}
		s.target, s.unroutable = t.settings.Rules.Route(name)
		t.byName[name] = s
	}
	return s
}

// inDatabase lists the shards of an upstream database that pass a test, by name.
func (t *shardSet) inDatabase(database string, keep func(*shard) bool) []*shard {
	var shards []*shard
	for _, s := range t.byName {
		if s.name.Schema == database && keep(s) {
			shards = append(shards, s)
		}
	}
	slices.SortFunc(shards, byName)
	return shards
}

// roster lists the shards that their locks are to know.
func (t *shardSet) roster() []shardwire.Listed {
	var shards []shardwire.Listed
	for _, s := range slices.SortedFunc(maps.Values(t.byName), byName) {
		// One that does not exist is listed only where it has stopped, as at its CREATE. It may have been dropped with no Leave sent.
		if cursor := t.cursorOf(s); s.unroutable == nil && (s.Table != nil || cursor != nil && cursor.Next == s.Stopped.At) {
			shards = append(shards, shardwire.Listed{Name: s.name, Target: s.target, Table: t.asShard(s, s.Table), Passed: s.Passed, Columns: s.Columns})
		}
	}
	return shards
}

// asShard leaves out a merged table's comment. Shards are often numbered there, which would put each
// in a group of its own.
func (t *shardSet) asShard(s *shard, table *schema.Table) *schema.Table {
	if table == nil || table.Comment == "" || !s.merged {
		return table
	}
	plain := *table
	plain.Comment = ""
	return t.shapes.Of(&plain)
}

func (t *shardSet) touch(s *shard) { t.dirty[s] = struct{}{} }

// amend has a change of the shard's stored state saved soon, and shown.
func (t *shardSet) amend(s *shard) {
	t.touch(s)
	t.urgent = true
	t.changes++
}

func (t *shardSet) become(s *shard, next state) {
	t.count(s, -1)
	if s.state = next; s.stateName() == Flowing {
		t.recordRelease(s)
	}
	// A shard that has caught up is still slow until the rows that it read on the way have landed.
	if now := s.stateName(); now != CatchingUp && (now != Flowing || s.unapplied == 0) {
		s.slow = nil
	}
	t.count(s, 1)
	delete(t.stopped, s)
	delete(t.behind, s)
	if s.stop() != nil {
		t.stopped[s] = struct{}{}
	}
	if s.scan() != nil {
		t.behind[s] = struct{}{}
	}
	t.touch(s)
	t.changes++
}

func (t *shardSet) count(s *shard, n int) {
	if s.stop() != nil {
		t.census[s.stateName()] += n
	}
	if w := s.waiting(); w != nil && !w.answered {
		t.unanswered[s.target] += n
	}
}

// halt stops a shard. The time since when it stands there outlasts a restart.
func (t *shardSet) halt(s *shard, next state) {
	at := next.where()
	if s.Stopped.At != at.cursor.Next {
		t.recordRelease(s)
		s.Stopped = checkpoint.Stop{At: at.cursor.Next, Since: t.out.now.UTC(), Logged: at.time}
	}
	at.time, s.Stopped.Position, s.Stopped.OneRow, s.Stopped.Collides = s.Stopped.Logged, eventOf(at.at), false, ""
	t.become(s, next)
	t.urgent = true
}

func (t *shardSet) block(s *shard, at stop, cause error) *blocked {
	state := &blocked{stop: at, cause: cause}
	t.halt(s, state)
	t.recordStop(s, Note{Level: Trouble, Message: "a shard is blocked", At: at.at, Detail: cause.Error()})
	// A follower may be able to go on without a leader that will be long.
	t.releaseFollowers(s)
	return state
}

// follow keeps a shard at a statement until another shard, which the statement also names, is there.
func (t *shardSet) follow(s, leader *shard, at stop) {
	if leader.stop() == nil {
		// The lane brings both here together.
		t.rewind(s, at.cursor)
		return
	}
	leader.followers = append(leader.followers, s)
	t.halt(s, &following{stop: at, leader: leader})
	if leader.stop().cursor.Next != at.cursor.Next {
		// A repair without a position is meant for the leader's.
		s.Stopped.Position = ""
	}
}

// release lets a stopped shard, and those that follow it, go on from where they stopped.
func (t *shardSet) release(s *shard) {
	t.recordRelease(s)
	t.rewind(s, s.stop().cursor)
}

// rewind hands a shard to the lane, from a cursor on.
func (t *shardSet) rewind(s *shard, cursor checkpoint.Cursor) {
	onLane := t.lane != nil && t.lane.cursor.From.Point().Before(cursor.From.Point())
	t.become(s, &catchingUp{scan{from: cursor, onLane: onLane}})
	t.laneStale = t.laneStale || !onLane
	t.applied, t.launched = earlier(t.applied, cursor), earlier(t.launched, cursor)
	t.releaseFollowers(s)
}

func (t *shardSet) releaseFollowers(leader *shard) {
	followers := leader.followers
	leader.followers = nil
	for _, s := range followers {
		if state, ok := s.state.(*following); ok && state.leader == leader {
			t.release(s)
		}
	}
}

// frozen reports whether strict mode keeps rows from flowing.
func (t *shardSet) frozen() bool { return t.settings.Subtask.StrictOptimistic && t.census[Held] > 0 }

func (t *shardSet) pause(s *shard, at place) {
	t.halt(s, &paused{stop: stop{place: at}, watch: watch{s.scan()}})
	s.Stopped.Position = ""
}

func (t *shardSet) awaitCopy(s *shard, at place) {
	t.halt(s, &copying{stop{place: at}})
	s.Stopped.Position = ""
}

// thaw releases the paused shards once none is held.
func (t *shardSet) thaw() {
	if !t.settings.Subtask.StrictOptimistic || t.census[Paused] == 0 || t.frozen() {
		return
	}
	for _, s := range sorted(t.stopped) {
		if s.stateName() == Paused {
			t.release(s)
		}
	}
}
