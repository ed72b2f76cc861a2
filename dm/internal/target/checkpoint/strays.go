package checkpoint

import (
	"context"
	"maps"
	"slices"

	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// Strays holds, by target table, why it may have rows that no live shard has: the name of each shard
// that has left the task, or "" for any other cause. Its JSON is a stored format.
type Strays map[string][]string

// Add notes rows of a shard that may come back for them, or with a zero name, of none.
func (s *Strays) Add(target, shard schema.Name) {
	if *s == nil {
		*s = Strays{}
	}
	if causes := (*s)[target.String()]; !slices.Contains(causes, cause(shard)) {
		(*s)[target.String()] = append(causes, cause(shard))
	}
}

// Remove reports whether the target has rows of a shard that is back, and forgets that.
func (s Strays) Remove(target, shard schema.Name) bool {
	causes := s[target.String()]
	at := slices.Index(causes, cause(shard))
	if at >= 0 {
		s[target.String()] = slices.Delete(causes, at, at+1)
		maps.DeleteFunc(s, func(_ string, causes []string) bool { return len(causes) == 0 })
	}
	return at >= 0
}

func cause(shard schema.Name) string {
	if shard == (schema.Name{}) {
		return ""
	}
	return shard.String()
}

// Pure reports whether the source knows that it has left no rows in a target but its live shards'.
func (s *Source) Pure(target schema.Name) bool {
	return s.Copied && len(s.Strays[target.String()]) == 0
}

// Feeds reports whether a shard of the source goes to a target.
func (s *State) Feeds(target schema.Name) bool {
	for _, shard := range s.Shards {
		if shard.Table != nil && shard.Target == target {
			return true
		}
	}
	return false
}

// Sources lists the sources that have a checkpoint in the task.
func (t Tables) Sources(ctx context.Context, db *dbconn.TargetDB) ([]string, error) {
	return dbconn.Column[string](ctx, db, "SELECT DISTINCT source FROM "+t.state().String())
}
