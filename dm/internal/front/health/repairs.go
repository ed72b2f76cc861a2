package health

import (
	"github.com/dustin/go-humanize"

	"github.com/shardmerge/dm/dm/pb"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// Mending returns the lines that say how to end the differences in some verdicts.
func Mending(task string, tables []*pb.TableVerdict) (lines []string) {
	var lacking, extra bool
	for _, t := range tables {
		if !t.Equal {
			lacking, extra = lacking || t.Missing+t.Changed > 0 || t.Extra == 0, extra || t.Extra > 0
		}
	}
	resync := "    dmctl resync " + optimism.ShellWord(task)
	if lacking {
		lines = append(lines, resync+" --wait")
	}
	if extra {
		lines = append(lines, "  If the extra rows do not belong there:", resync+" --delete-extra --keep-retired --wait")
	}
	return lines
}

// VerdictRow gives a table, its verdict, and its rows: all, missing, changed and extra.
func VerdictRow(t *pb.TableVerdict) []string {
	verdict := "differs"
	if t.Equal {
		verdict = "equal"
	}
	return []string{t.Target, verdict, humanize.Comma(t.Rows), humanize.Comma(t.Missing), humanize.Comma(t.Changed), humanize.Comma(t.Extra)}
}

// ResyncRow gives a table and its rows: inserted, updated, deleted and extra.
func ResyncRow(t *pb.TableResync) []string {
	return []string{t.Target, humanize.Comma(t.Inserted), humanize.Comma(t.Updated), humanize.Comma(t.Deleted), humanize.Comma(t.Extra)}
}

// Examples lists the differences that the verdicts spell out.
func Examples(tables []*pb.TableVerdict) (examples []string) {
	for _, table := range tables {
		for _, difference := range table.Differences {
			examples = append(examples, table.Target+": "+difference)
		}
	}
	return examples
}

// UnequalFirst returns the tables with those that differ first.
func UnequalFirst(tables []*pb.TableVerdict) []*pb.TableVerdict {
	return first(tables, func(t *pb.TableVerdict) bool { return !t.Equal })
}

// MendedFirst returns the tables with those first in which a resync has found anything.
func MendedFirst(tables []*pb.TableResync) []*pb.TableResync {
	return first(tables, func(t *pb.TableResync) bool { return t.Inserted+t.Updated+t.Deleted+t.Extra > 0 })
}

// first moves the urgent items to the front, and keeps the order otherwise.
func first[T any](items []T, urgent func(T) bool) []T {
	var front, back []T
	for _, item := range items {
		if urgent(item) {
			front = append(front, item)
		} else {
			back = append(back, item)
		}
	}
	return append(front, back...)
}
