package verify

import (
	"fmt"
	"strings"

	"github.com/shardmerge/dm/dm/internal/db/compare"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pb"
)

// The differences that are spelled out: of each kind in a table, and in a whole run.
const (
	listedPerKind = 30
	listedPerRun  = 2000
)

// findings is the outcome for one target table.
type findings struct {
	rows                    int64
	keys                    map[uint64]bool
	missing, changed, extra int
	lines                   []string
	// retired counts the rows that a dropped or truncated shard has left, which are no difference.
	retired int
	// restless counts the keys that changed during every look.
	restless         int
	noTable, givenUp bool
	// miscomputed lists the generated columns for which the target computes other values.
	miscomputed []string
}

// report records a key that differs.
func (c *comparison) report(id uint64, g *compare.Group) {
	missing, extra := g.Unmatched()
	var counter *int
	var line string
	switch {
	case len(extra) == 0:
		counter, line = &c.found.missing, fmt.Sprintf("%s of %s is missing from the target%s", g.Label, missing[0].Table, times(missing))
	case len(missing) == 0 && len(g.Shards) == 0:
		counter, line = &c.found.extra, g.Label+" is only in the target"+times(extra)
	case len(missing) == 0:
		counter, line = &c.found.extra, g.Label+" has more rows in the target than in the shards"+times(extra)
	default:
		var names []string
		for _, name := range c.Differing(missing[0], extra[0]) {
			names = append(names, schema.Quote(name))
		}
		counter, line = &c.found.changed, fmt.Sprintf("%s of %s differs in %s", g.Label, missing[0].Table, strings.Join(names, ", "))
	}
	c.found.keys[id] = true
	if *counter++; *counter > listedPerKind || c.listed >= listedPerRun {
		return
	}

	// A row that only the target has could be any shard's.
	origins := c.Shards
	if len(missing) > 0 {
		origins = []*compare.Table{missing[0].Table}
	}
	for _, shard := range origins {
		if excuse := c.sourceOf(shard).lag.excuse(shard, c.Comparison.Target.Name); excuse != "" {
			line += "; it may only be waiting, since " + excuse
			break
		}
	}
	c.listed++
	c.found.lines = append(c.found.lines, line)
}

func times(versions []compare.Version) string {
	total := compare.Rows(versions)
	if total == 1 {
		return ""
	}
	return fmt.Sprintf(" (%d rows)", total)
}

func (f *findings) verdict(name schema.Name) *pb.TableVerdict {
	verdict := &pb.TableVerdict{
		Target: name.String(), Rows: f.rows, Differences: f.lines, Equal: len(f.keys) == 0 && !f.noTable && len(f.miscomputed) == 0,
		Missing: int64(f.missing), Changed: int64(f.changed), Extra: int64(f.extra), Retired: int64(f.retired),
	}
	note := func(applies bool, format string, args ...any) {
		if applies {
			verdict.Differences = append(verdict.Differences, fmt.Sprintf(format, args...))
		}
	}
	note(len(f.miscomputed) > 0, "%s", schema.Miscomputed(f.miscomputed...))
	note(f.noTable, "the target has no such table")
	note(len(f.lines) < len(f.keys), "%d keys in all: %d missing, %d changed, %d extra", len(f.keys), f.missing, f.changed, f.extra)
	note(f.givenUp, "the rest of the table was not compared")
	note(f.extra > 0, "note: rows that no shard has may be older than the task, or those of a shard that was taken out of it")
	return verdict
}
