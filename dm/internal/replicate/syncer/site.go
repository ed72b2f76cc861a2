package syncer

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// site is the position that a repair is for, in the stored state. It goes by that and not by the
// status, which is empty for a moment whenever a run starts.
type site struct {
	state *checkpoint.State
	at    string
	// stopped holds the shards that stand there.
	stopped map[schema.Name]*checkpoint.Shard
}

// siteOf finds a position, or without one the only position at which shards are stopped.
func (s *Syncer) siteOf(state *checkpoint.State, given string) (site, error) {
	stops := map[string]map[schema.Name]*checkpoint.Shard{}
	for name, shard := range state.Shards {
		if at := shard.Stopped.Position; at != "" {
			if stops[at] == nil {
				stops[at] = map[schema.Name]*checkpoint.Shard{}
			}
			stops[at][name] = shard
		}
	}
	if given == "" {
		if len(stops) != 1 {
			return site{}, dmerr.BadRequest.New("shards of source %s are stopped at %d positions, so the command needs one", s.tables.Source, len(stops)).
				Fix("Add -b with a position from query-status.")
		}
		given = slices.Collect(maps.Keys(stops))[0]
	}
	at := eventOf(given)
	_, err := parsePosition(at)
	return site{state: state, at: at, stopped: stops[at]}, err
}

// apply stores a repair, or with no kind takes the site's repair back, and says what it did.
func (st site) apply(repair checkpoint.Repair, statements []ddl.Statement) (string, error) {
	source := &st.state.Source
	earlier, exists := source.Repairs[st.at]
	if repair.Kind == "" {
		if !exists {
			return "", dmerr.BadRequest.New("there is no repair at %s", st.at).Fix("`binlog list` shows those that have not been used yet.")
		}
		delete(source.Repairs, st.at)
		return "revert at " + st.at, nil
	}
	if err := st.admits(statements); err != nil {
		return "", err
	}
	reply := fmt.Sprintf("%s at %s", repair.Kind, st.at)
	for name, shard := range st.stopped {
		switch {
		case !shard.Stopped.OneRow:
			repair.From = max(repair.From, shard.Stopped.At.Row)
		case repair.Kind == checkpoint.Skip:
			shard.Applied = union(shard.Applied, []binlog.Point{shard.Stopped.At})
			return fmt.Sprintf("the one row change that blocks %s at %s is passed over; the target will lack it", name, st.at), nil
		}
	}
	// SQL of an earlier repair here that has run keeps its place, or the cursor would miscount.
	if len(earlier.SQL) > 0 && repair.From > earlier.From {
		ran := earlier.SQL[:min(int(repair.From-earlier.From), len(earlier.SQL))]
		repair.SQL, repair.From = slices.Concat(ran, repair.SQL), earlier.From
		if earlier.Kind == checkpoint.Replace {
			repair.Kind = checkpoint.Replace
		}
	}
	if source.Repairs == nil {
		source.Repairs = map[string]checkpoint.Repair{}
	}
	source.Repairs[st.at] = repair
	return reply, nil
}

// admits refuses a repair that would have no effect, because its tables will not come to the site again.
func (st site) admits(statements []ddl.Statement) error {
	floor := st.state.Source.Head
	for _, shard := range st.state.Shards {
		if shard.Cursor != nil {
			floor = earlier(floor, *shard.Cursor)
		}
	}
	if isBefore(st.at, floor.From) {
		return dmerr.BadRequest.New("every table is past %s already", st.at).Fix("Take the position from query-status.")
	}
	if len(st.stopped) == 0 && !isBefore(st.at, st.state.Source.Head.From) {
		return nil
	}
	for _, statement := range statements {
		if !slices.ContainsFunc(slices.Collect(maps.Keys(st.stopped)), func(name schema.Name) bool {
			return strings.EqualFold(name.String(), statement.Table.String()) || strings.EqualFold(name.String(), statement.To.String())
		}) {
			return dmerr.BadRequest.New("%s is not stopped at %s, so a statement about it would never run", statement.Table, st.at).
				Fix("Name the stopped upstream table, not its target. Change any other table on the target by hand, and run resume-task.")
		}
	}
	return nil
}
