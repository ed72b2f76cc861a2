package flow

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// site is the position that a repair is for.
type site struct {
	f  *Flow
	at string
	// stopped holds the shards that stand there, or did when the Flow's state was stored and have not moved since.
	stopped []*shard
}

// siteOf finds a position, or without one the only position at which shards are stopped.
func siteOf(f *Flow, given string) (site, error) {
	stops := map[string][]*shard{}
	for _, s := range slices.SortedFunc(maps.Values(f.shards.byName), byName) {
		if cursor := f.shards.cursorOf(s); cursor != nil && s.Stopped.Position != "" && s.Stopped.At == cursor.Next {
			stops[s.Stopped.Position] = append(stops[s.Stopped.Position], s)
		}
	}
	if given == "" {
		if len(stops) != 1 {
			return site{}, dmerr.BadRequest.New("shards of source %s are stopped at %d positions, so the command needs one", f.Source, len(stops)).
				Fix("Add -b with a position from query-status.")
		}
		given = slices.Collect(maps.Keys(stops))[0]
	}
	at := eventOf(given)
	_, err := parsePosition(at)
	return site{f: f, at: at, stopped: stops[at]}, err
}

// apply stores a repair, or with no kind takes the site's repair back, and says what it did.
func (st site) apply(repair checkpoint.Repair, statements []ddl.Statement) (string, error) {
	source := &st.f.saver.source
	earlier, exists := source.Repairs[st.at]
	if repair.Kind == "" {
		if !exists {
			return "", dmerr.BadRequest.New("there is no repair at %s", st.at).Fix("`binlog list` shows those that have not been used yet.")
		}
		// SQL that has run keeps its place, or the cursor would count the event's own statement as done.
		if ran := ranOf(earlier, st.part()); len(ran) > 0 {
			source.Repairs[st.at] = checkpoint.Repair{Kind: checkpoint.Inject, SQL: ran, From: earlier.From}
			return fmt.Sprintf("revert at %s, but for what has run: %s", st.at, strings.Join(ran, "; ")), nil
		}
		delete(source.Repairs, st.at)
		return "revert at " + st.at, nil
	}
	if err := st.admits(statements); err != nil {
		return "", err
	}
	repair.From = st.part()
	for _, s := range st.stopped {
		if s.Stopped.OneRow && repair.Kind == checkpoint.Skip {
			s.Applied = checkpoint.Union(s.Applied, []binlog.Point{s.Stopped.At})
			if s.Stopped.Collides != "" {
				s.Withheld = append(s.Withheld, checkpoint.Withheld{Key: s.Stopped.Collides})
			}
			return fmt.Sprintf("the one row change that blocks %s at %s is passed over; the target will lack it", s.name, st.at), nil
		}
	}
	reply := fmt.Sprintf("%s at %s", repair.Kind, st.at)
	// SQL of an earlier repair here that has run keeps its place, or the cursor would miscount.
	if ran := ranOf(earlier, repair.From); len(ran) > 0 {
		repair.SQL, repair.From = slices.Concat(ran, repair.SQL), earlier.From
		switch {
		case earlier.Replaces() && repair.Kind == checkpoint.Skip:
			// The tracked schema has to follow the rest, since it never sees the event's own statement.
			repair.Kind, repair.SQL = checkpoint.SkipRest, earlier.SQL
		case earlier.Replaces():
			repair.Kind = checkpoint.Replace
		}
	}
	if source.Repairs == nil {
		source.Repairs = map[string]checkpoint.Repair{}
	}
	source.Repairs[st.at] = repair
	return reply, nil
}

// part returns how many of the event's statements the stopped shards are past.
func (st site) part() (part uint32) {
	for _, s := range st.stopped {
		if !s.Stopped.OneRow {
			part = max(part, s.Stopped.At.Row)
		}
	}
	return part
}

// ranOf returns the SQL of a repair that comes before a part of its event.
func ranOf(repair checkpoint.Repair, part uint32) []string {
	return repair.SQL[:min(int(max(part, repair.From)-repair.From), len(repair.SQL))]
}

// admits refuses a repair that would have no effect, because its tables will not come to the site again.
func (st site) admits(statements []ddl.Statement) error {
	if isBefore(st.at, st.f.shards.floor().From) {
		return dmerr.BadRequest.New("every table is past %s already", st.at).Fix("Take the position from query-status.")
	}
	if len(st.stopped) == 0 && !isBefore(st.at, st.f.shards.head.cursor.From) {
		return nil
	}
	for _, statement := range statements {
		if !slices.ContainsFunc(st.stopped, func(s *shard) bool {
			return strings.EqualFold(s.name.String(), statement.Table.String()) || strings.EqualFold(s.name.String(), statement.To.String())
		}) {
			return dmerr.BadRequest.New("%s is not stopped at %s, so a statement about it would never run", statement.Table, st.at).
				Fix("Name the stopped upstream table, not its target. Change any other table on the target by hand, and run resume-task.")
		}
	}
	return nil
}

// RepairsFrom returns the positions of a state's repairs, from one on if that is not empty.
func RepairsFrom(source checkpoint.Source, from string) ([]string, error) {
	positions := slices.Sorted(maps.Keys(source.Repairs))
	if from == "" {
		return positions, nil
	}
	floor, err := parsePosition(from)
	return slices.DeleteFunc(positions, func(at string) bool { return isBefore(at, floor) }), err
}
