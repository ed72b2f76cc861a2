package syncer

import (
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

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

// saving is what the next checkpoint has to store.
type saving struct {
	// dirty holds the shards whose state has changed, written those that have had rows written, and
	// stale those whose row in stock's table is out of date.
	dirty, written, stale map[*shard]struct{}
	// unsavedDDL is set once any shard has passed a DDL.
	unsavedDDL bool
	// replace is set if the stored state is to be cleared first.
	replace bool
	// keepStock spares stock's rows then, which may be ahead of us.
	keepStock bool
	// leaving holds the shards that are gone, which the lock is told of once that is saved.
	leaving []*shard
	// relist is set when shards have come or gone since the strategy last listed them.
	relist bool
	// spent lists journal entries that the next checkpoint is past.
	spent []string

	savedHead    binlog.Point
	savedAt, due time.Time
	// took is how long the last whole checkpoint took.
	took time.Duration
}

func (r *run) touch(s *shard) { r.dirty[s] = struct{}{} }

func (r *run) saveSoon() {
	if r.due.IsZero() {
		r.due = time.Now().Add(min(max(savePace*r.took, saveDelay), longestSaveDelay))
	}
}

func (r *run) saveIfDue() error {
	moved := r.savedHead != r.head.cursor.Next || len(r.dirty)+len(r.written)+len(r.stale) > 0 || r.lane != nil
	switch now := time.Now(); {
	case !r.due.IsZero() && now.After(r.due), moved && now.Sub(r.savedAt) >= r.env.Subtask.FlushInterval():
		return r.save(true)
	case r.markBytes > markLimit:
		return r.save(false)
	default:
		return nil
	}
}

// saveDDL comes before the worker changes the target itself. Whether a DDL needs running depends on
// what the target has, so an earlier one that needed none must not be replayed against the outcome
// of a later one: a DROP TABLE IF EXISTS would drop what the next statement made.
func (r *run) saveDDL() error {
	if !r.unsavedDDL {
		return nil
	}
	return r.save(false)
}

// save writes the rows that have been read, and then the checkpoint, which voids their marks. With
// whole it also brings stock's table up to date.
func (r *run) save(whole bool) error {
	if err := r.drain(); err != nil {
		return err
	}
	// Stock's table cannot say that a transaction's DDL is applied but the transaction is not over.
	whole = whole && !r.head.inDDL && (r.lane == nil || !r.lane.inDDL)
	began, update := time.Now(), r.tables.NewUpdate()
	if r.replace {
		update.Clear(!r.keepStock)
	}
	maps.Copy(r.stale, r.dirty)
	maps.Copy(r.stale, r.written)
	// An older cursor does for a shard that has had nothing written since, and gets no row in stock's table.
	moved := r.written
	if whole {
		moved = r.stale
	}
	for s := range moved {
		if s.scanned != nil {
			r.touch(s)
		}
	}
	floor := r.floor()
	r.source.Head = r.head.cursor
	if len(r.behind) == 0 {
		maps.DeleteFunc(r.source.Repairs, func(at string, _ checkpoint.Repair) bool { return isBefore(at, floor.From) })
	}
	update.Source(r.source)
	for s := range r.dirty {
		r.saveShard(update, s)
	}
	if whole {
		r.saveStock(update, floor)
	}
	if r.broken = r.applier.Commit(r.writing, update.Statements()); r.broken != nil {
		return r.broken
	}
	for s := range r.dirty {
		s.unsaved, s.newborn = false, false
	}
	clear(r.written)
	clear(r.dirty)
	r.replace, r.unsavedDDL, r.markBytes = false, false, 0
	if whole {
		clear(r.stale)
		r.savedHead, r.savedAt, r.due = r.head.cursor.Next, time.Now(), time.Time{}
		r.took = r.savedAt.Sub(began)
	}
	return r.afterSave(whole)
}

func (r *run) saveShard(update *checkpoint.Update, s *shard) {
	stored := s.Shard
	stored.Cursor = r.cursorOf(s)
	next := r.head.cursor.Next
	if stored.Cursor != nil {
		next = stored.Cursor.Next
	}
	if stored.Stopped.At != next {
		stored.Stopped = checkpoint.Stop{}
	}
	from, _ := slices.BinarySearchFunc(s.Applied, next, binlog.Point.Compare)
	s.Applied = s.Applied[from:]
	stored.Applied = s.Applied
	if s.Table == nil && stored.Cursor == nil && len(s.Applied)+len(s.Ghosts) == 0 {
		update.Delete(s.name)
		return
	}
	update.Shard(s.name, stored)
}

func (r *run) saveStock(update *checkpoint.Update, floor checkpoint.Cursor) {
	update.StockGlobal(floor.From)
	for s := range r.stale {
		cursor := r.cursorOf(s)
		if cursor == nil {
			cursor = &r.head.cursor
		}
		// A row that a stock worker left stays as it is until we are past it.
		if s.Table != nil && !cursor.From.Point().Before(s.StockEnd) {
			update.StockShard(s.name, cursor.From, s.Table)
		}
	}
}

func (r *run) afterSave(whole bool) error {
	for _, s := range r.leaving {
		r.strategy.leave(s)
	}
	r.leaving = nil
	if whole && r.relist {
		r.relist = false
		r.strategy.list()
		maps.DeleteFunc(r.shards, func(_ schema.Name, s *shard) bool {
			return s.Table == nil && r.cursorOf(s) == nil && len(s.Applied)+len(s.Ghosts) == 0
		})
	}
	if len(r.spent) > 0 {
		if err := r.journal.Forget(r.writing, r.spent...); err != nil {
			r.log.Warn("finished entries stay in the DDL journal", zap.Error(err))
		}
		r.spent = nil
	}
	return r.strategy.send()
}

// floor returns the lowest cursor of all: where reading would have to restart.
func (r *run) floor() checkpoint.Cursor {
	floor := r.flowingFloor()
	for s := range r.stopped {
		floor = earlier(floor, s.stop.cursor)
	}
	return floor
}
