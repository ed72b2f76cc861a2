package flow

import (
	"slices"

	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// shard is one upstream table.
type shard struct {
	name, target schema.Name
	// unroutable is why the shard has no target.
	unroutable error
	// merged is set if the routes could send another table to the target.
	merged bool
	// Shard is what is stored, but for Cursor, which is worked out when saving.
	checkpoint.Shard
	state state
	// followers may hold shards that no longer follow this one.
	followers []*shard

	writer *writer
	// unapplied counts the shard's changes that have been read but not yet written.
	unapplied int
	// slow is why the target takes long over the shard's rows, while it is behind for that.
	slow error
	// until is the statement up to which the shard flows although strict mode has paused the task.
	until binlog.Point
	// gate is set while a copy's job has the shard, to the first point that the target must not get.
	gate *binlog.Point

	// unsaved is set from a DDL until the next checkpoint, and newborn if that DDL created the shard.
	unsaved, newborn bool
	// verdicts holds the answers about the DDL at the cursor, so that a replay need not wait again.
	verdicts map[questionKey]verdict
	// journaled lists the journal entries of that DDL.
	journaled []string
}

func (s *shard) stateName() State {
	if s.state == nil {
		return Flowing
	}
	return s.state.name()
}

func (s *shard) stop() *stop {
	if s.state == nil {
		return nil
	}
	return s.state.where()
}

func (s *shard) scan() *scan {
	if s.state == nil {
		return nil
	}
	return s.state.scanning()
}

func (s *shard) waiting() *waiting {
	w, _ := s.state.(*waiting)
	return w
}

func (s *shard) lookahead() *lookahead {
	if w := s.waiting(); w != nil {
		return w.ahead
	}
	return nil
}

// known reports whether the table exists, or may at the place where the shard stands.
func (s *shard) known() bool { return s.Table != nil || s.state != nil }

// blank reports whether there is nothing to remember of the shard.
func (s *shard) blank() bool {
	return !s.known() && len(s.Applied)+len(s.Ghosts) == 0 && s.Vacated == nil && !s.Shared && !s.Leftover
}

// isPast reports whether the shard has no use for an event: a stock worker has applied it, or it
// is older than the shard's schema.
func (s *shard) isPast(event *binlog.Event) bool {
	if s.Copy != nil && event.Point.Before(s.Copy.From) {
		return true
	}
	end := binlog.Point{Era: event.Point.Era, File: event.Point.File, Txn: event.End}
	return s.StockEnd != binlog.Point{} && !s.StockEnd.Before(end)
}

// has reports whether the target has the row at a point already.
func (s *shard) has(at binlog.Point) bool {
	if len(s.Applied) == 0 {
		return false
	}
	_, found := slices.BinarySearchFunc(s.Applied, at, binlog.Point.Compare)
	return found
}

func (s *shard) remember(key questionKey, v verdict) {
	if s.verdicts == nil {
		s.verdicts = map[questionKey]verdict{}
	}
	s.verdicts[key] = v
}

func (s *shard) gated(at binlog.Point) bool { return s.gate != nil && !at.Before(*s.gate) }

func byName(a, b *shard) int { return a.name.Compare(b.name) }
