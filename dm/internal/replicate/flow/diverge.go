package flow

import (
	"maps"

	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// diverge records that the target's rows may differ from a shard's from a position on.
func (t *shardSet) diverge(s *shard, reason, at string) {
	if reason != "" {
		t.out.emit(Note{Level: Warning, Kept: Losses, Message: "a table may differ from its target", Table: s.name, At: at, Detail: reason})
		s.Diverged = &checkpoint.Divergence{Reason: reason, Position: at, Since: t.out.now.UTC()}
		t.amend(s)
	}
}

// miscomputed records that the target computes other values than a shard. That needs no resync, but one that is due still comes.
func (t *shardSet) miscomputed(s *shard, reason, at string) {
	due := s.Diverged != nil && !s.Diverged.Resynced
	t.diverge(s, reason, at)
	if s.Diverged.Miscomputed, s.Diverged.Resynced = true, !due; s.Copy != nil {
		s.Copy.Miscomputed = reason
	}
}

func (s *shard) miscomputes() bool { return s.Diverged != nil && s.Diverged.Miscomputed }

// heed takes what a lock says of a shard's rows from a position on.
func (t *shardSet) heed(s *shard, v verdict, at string) {
	if t.mapColumns(s, v.columns); v.diverged != "" && v.diverged != s.Told {
		s.Told = v.diverged
		t.diverge(s, v.diverged, at)
	}
}

func (t *shardSet) mapColumns(s *shard, columns map[string]string) {
	if !maps.Equal(s.Columns, columns) {
		s.Columns = columns
		t.amend(s)
	}
}

// checkConstants has a shard mended whose route no longer adds the values that its rows have.
func (t *shardSet) checkConstants(s *shard) {
	constants := t.settings.Rules.Extracted(s.name)
	if maps.Equal(s.Constants, constants) {
		return
	}
	if s.Table != nil && s.Target == s.target && (s.Copy == nil || s.Copy.Begun) {
		t.diverge(s, "its route extracts other values than its rows have", t.headPosition())
	}
	t.touch(s)
}

func (t *streams) headPosition() string {
	return position(t.head.cursor.From.File, t.head.cursor.From.Offset)
}
