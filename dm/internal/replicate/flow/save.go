package flow

import (
	"maps"
	"slices"
	"time"

	"github.com/shardmerge/dm/dm/internal/cluster/shardwire"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

const (
	// A change of a shard's state is saved after saveDelay, which lets a rollout share checkpoints.
	// No row moves during one, so after a slow one the wait is savePace times as long as that took.
	saveDelay, longestSaveDelay = 200 * time.Millisecond, 3 * time.Second
	savePace                    = 10
	// Marks are rewritten with every transaction, so they are not left to grow past this.
	markLimit = 128 << 10
)

// saver takes checkpoints. One erases all marks, so no event is read from its request until it is
// saved, and it starts only when every row that was read is written.
type saver struct {
	out    *outbox
	shards *shardSet
	rounds *rounds
	source checkpoint.Source

	// wanted is the checkpoint that has yet to start, and underway the one that is being stored.
	wanted, underway *request
	// replace is set until the stored state has been cleared, for which keepStock spares stock's rows.
	replace, keepStock bool
	// stale holds the shards whose row in stock's table is out of date.
	stale set
	// unsaved holds the shards that have passed a DDL since the last checkpoint, and unsavedDDL is
	// set once any DDL has been.
	unsaved    []*shard
	unsavedDDL bool
	// leaving holds the shards that are gone, which the lock is told of once that is saved.
	leaving []*shard
	// relist is set when shards have come or gone since they were last listed.
	relist bool
	// spent lists journal entries that the next checkpoint is past.
	spent   []string
	givenUp givenUp
	// contested is set once a checkpoint has had any.
	contested bool
	// retirable is the Retiring that is stored. One that a crash would repeat might then meet other extra rows.
	retirable []checkpoint.Retirement
	pace
}

// request is a checkpoint that someone waits for. A whole one also brings stock's table up to date.
type request struct {
	whole    bool
	began    time.Time
	replies  []Reply
	retiring []checkpoint.Retirement
}

// pace is when whole checkpoints are taken.
type pace struct {
	savedHead    binlog.Point
	savedAt, due time.Time
	took         time.Duration
}

func newSaver(out *outbox, shards *shardSet, rounds *rounds, start Start) *saver {
	v := &saver{out: out, shards: shards, rounds: rounds, source: start.State.Source, replace: start.Fresh, keepStock: start.KeepStock, stale: set{}}
	if v.source.Databases == nil {
		v.source.Databases = map[string]string{}
	}
	return v
}

func (v *saver) busy() bool { return v.wanted != nil || v.underway != nil }

func (v *saver) request(whole bool) *request {
	if v.wanted == nil {
		v.wanted = &request{}
	}
	v.wanted.whole = v.wanted.whole || whole
	return v.wanted
}

// wait puts the event at hand aside until what came before it is saved.
func (v *saver) wait() error {
	v.request(false)
	return errWait
}

func (v *saver) requestIfDue() {
	t, now := v.shards, v.out.now
	if t.urgent && v.due.IsZero() {
		v.due = now.Add(min(max(savePace*v.took, saveDelay), longestSaveDelay))
	}
	t.urgent = false
	moved := v.savedHead != t.head.cursor.Next || len(t.dirty)+len(v.rounds.written)+len(v.stale) > 0 || t.lane != nil
	switch {
	case v.busy():
	case !v.due.IsZero() && now.After(v.due), moved && now.Sub(v.savedAt) >= t.settings.Subtask.FlushInterval():
		v.request(true)
	case v.rounds.markBytes > markLimit:
		v.request(false)
	}
}

func (v *saver) advance() {
	if v.wanted == nil || v.underway != nil {
		return
	}
	if v.rounds.launch(); v.rounds.drained() {
		v.underway, v.wanted = v.wanted, nil
		v.start(v.underway)
	}
}

func (v *saver) start(r *request) {
	t, written := v.shards, v.rounds.written
	// Stock's table cannot say that a transaction's DDL is applied but the transaction is not over.
	r.whole, r.began = r.whole && !t.head.inDDL && (t.lane == nil || !t.lane.inDDL), v.out.now
	maps.Copy(v.stale, t.dirty)
	maps.Copy(v.stale, written)
	// An older cursor does for a shard that has had nothing written since, and gets no row in stock's table.
	moved := written
	if r.whole {
		moved = v.stale
	}
	for s := range moved {
		if s.scan() != nil {
			t.touch(s)
		}
	}
	floor := t.floor()
	v.source.Head, r.retiring = t.head.cursor, v.source.Retiring
	v.source.Former = slices.DeleteFunc(slices.Clone(v.source.Former), func(c checkpoint.FormerCollation) bool { return c.Until.Before(floor.Next) })
	if len(t.behind) == 0 {
		maps.DeleteFunc(v.source.Repairs, func(at string, _ checkpoint.Repair) bool { return isBefore(at, floor.From) })
	}
	changes := checkpoint.Changes{
		Clear: v.replace, ClearStock: v.replace && !v.keepStock,
		Source: v.source, Shards: make(map[schema.Name]*checkpoint.Shard, len(t.dirty)),
	}
	for s := range t.dirty {
		changes.Shards[s.name] = v.stored(s)
	}
	if r.whole {
		changes.Stock = v.stock(floor)
		clear(v.stale)
		v.savedHead, v.due, t.urgent = t.head.cursor.Next, time.Time{}, false
	}
	clear(written)
	// A withheld row that has ended stays on record until the cursor is past its end.
	maps.DeleteFunc(t.dirty, func(s *shard, _ struct{}) bool {
		return !slices.ContainsFunc(s.Withheld, func(w checkpoint.Withheld) bool { return w.Until != binlog.Point{} })
	})
	v.contested = v.contested || v.givenUp.rows > 0
	v.out.emit(Save{Changes: changes, GivenUp: v.givenUp.tables})
}

// stored returns a shard's state as it is saved, or nil if there is none to keep.
func (v *saver) stored(s *shard) *checkpoint.Shard {
	cursor, next := v.shards.cursorOf(s), v.shards.head.cursor.Next
	if cursor != nil {
		next = cursor.Next
	}
	from, _ := slices.BinarySearchFunc(s.Applied, next, binlog.Point.Compare)
	if left := slices.DeleteFunc(slices.Clone(s.Withheld), func(w checkpoint.Withheld) bool { return w.Until != binlog.Point{} && w.Until.Before(next) }); len(left) < len(s.Withheld) {
		s.Withheld = left
		v.shards.changes++
	}
	if s.SetApplied(s.Applied[from:], nil); s.blank() {
		return nil
	}
	stored := s.Shard
	stored.Cursor, stored.Target, stored.Constants = cursor, s.target, v.shards.settings.Rules.Extracted(s.name)
	if stored.Stopped.At != next {
		stored.Stopped = checkpoint.Stop{}
	}
	return &stored
}

func (v *saver) stock(floor checkpoint.Cursor) *checkpoint.Stock {
	stock := &checkpoint.Stock{Global: floor.From, Shards: make(map[schema.Name]checkpoint.StockShard, len(v.stale))}
	for s := range v.stale {
		cursor := v.shards.cursorOf(s)
		if cursor == nil {
			cursor = &v.shards.head.cursor
		}
		// A row that a stock worker left stays as it is until we are past it.
		if s.Table != nil && !cursor.From.Point().Before(s.StockEnd) {
			stock.Shards[s.name] = checkpoint.StockShard{At: cursor.From, Table: s.Table}
		}
	}
	return stock
}

func (v *saver) saved() {
	t, r := v.shards, v.underway
	v.retirable = r.retiring
	for _, s := range v.unsaved {
		s.unsaved, s.newborn = false, false
	}
	for _, s := range v.leaving {
		v.out.emit(Ask{Shard: s.name, Target: s.target, Question: shardwire.Question{Kind: shardwire.Leave}})
	}
	if r.whole {
		v.savedAt, v.took = v.out.now, v.out.now.Sub(r.began)
	}
	if r.whole && v.relist {
		v.relist = false
		maps.DeleteFunc(t.byName, func(_ schema.Name, s *shard) bool { return s.blank() })
		if t.settings.inLocks() {
			v.out.emit(List{Shards: t.roster()})
		}
	}
	if len(v.spent) > 0 {
		v.out.emit(Forget{IDs: v.spent})
	}
	for _, reply := range r.replies {
		v.out.emit(reply)
	}
	v.underway, v.unsaved, v.leaving, v.spent = nil, nil, nil, nil
	v.replace, v.unsavedDDL, v.rounds.markBytes, v.givenUp = false, false, 0, givenUp{}
}

// repairAt returns the operator's repair of an event, which may name the event or, for a statement,
// its transaction.
func (v *saver) repairAt(event *binlog.Event) (checkpoint.Repair, bool) {
	if len(v.source.Repairs) == 0 {
		return checkpoint.Repair{}, false
	}
	repair, ok := v.source.Repairs[position(event.Txn.File, event.Start)]
	if !ok && event.Query != nil {
		repair, ok = v.source.Repairs[position(event.Txn.File, event.Txn.Offset)]
	}
	return repair, ok
}
