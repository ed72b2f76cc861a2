package syncer

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmerge/dm/dm/internal/binlog"
	"github.com/shardmerge/dm/dm/internal/checkpoint"
	"github.com/shardmerge/dm/dm/internal/ddl"
	"github.com/shardmerge/dm/dm/internal/dmerr"
	"github.com/shardmerge/dm/dm/pb"
)

// repairAt returns the operator's repair of an event, which may name the event or, for a statement,
// its transaction.
func (r *run) repairAt(event *binlog.Event) (checkpoint.Repair, bool) {
	if len(r.source.Repairs) == 0 {
		return checkpoint.Repair{}, false
	}
	repair, ok := r.source.Repairs[position(event.Txn.File, event.Start)]
	if !ok && event.Query != nil {
		repair, ok = r.source.Repairs[position(event.Txn.File, event.Txn.Offset)]
	}
	return repair, ok
}

// repairRows runs the ALTERs that an operator has put before or in place of a row event, and reports
// whether its rows follow.
func (r *run) repairRows(s *shard, event *binlog.Event, repair checkpoint.Repair) (bool, error) {
	st := statement{place: placeOf(event, 0), event: event}
	st.repair = repair
	if len(repair.SQL) > 0 && s.Passed != st.at {
		alters, err := parseRepair(repair.SQL)
		if err == nil && slices.ContainsFunc(alters, func(one ddl.Statement) bool { return one.Kind != ddl.AlterTable || r.fold(one.Table) != s.name }) {
			err = dmerr.BadRequest.New("only ALTER TABLE %s can be put at a row event of that table", s.name).Fix("Take it back with `binlog revert`.")
		}
		if err != nil {
			return false, r.blockAfterRows(s, st.place, repair.SQL, err)
		}
		if flows, err := r.settle(s); err != nil || !flows {
			return false, err
		}
		if err := r.alterTable(s, st, alters...); err != nil {
			return false, err
		}
	}
	return repair.Kind == checkpoint.Inject && s.stop == nil, nil
}

func parseRepair(texts []string) ([]ddl.Statement, error) {
	var statements []ddl.Statement
	for _, text := range texts {
		some, err := ddl.Parse(text, ddl.Session{})
		if err != nil {
			return nil, err
		}
		for _, one := range some {
			if one.Kind == ddl.Other || one.Kind == ddl.View || one.Table.Schema == "" {
				return nil, dmerr.BadRequest.New("%q is not table or database DDL that names its database", text).
					Fix("Write it with the upstream's names, as in ALTER TABLE db.table ….")
			}
		}
		statements = append(statements, some...)
	}
	return statements, nil
}

// eventOf drops the suffix that tells apart the statements of one event.
func eventOf(at string) string {
	colon := strings.LastIndexByte(at, ':')
	offset, _, _ := strings.Cut(at[colon+1:], "+")
	return at[:colon+1] + offset
}

func parsePosition(at string) (binlog.Location, error) {
	colon := strings.LastIndexByte(at, ':')
	offset, err := strconv.ParseUint(at[colon+1:], 10, 64)
	if err != nil || colon <= 0 {
		return binlog.Location{}, dmerr.BadRequest.New("%q is not a binlog position", at).Fix("Write it as file:offset, as query-status shows it.")
	}
	return binlog.NewLocation(0, at[:colon], offset, ""), nil
}

func isBefore(at string, floor binlog.Location) bool {
	location, err := parsePosition(at)
	location.Era = floor.Era
	return err == nil && location.Point().Before(floor.Point())
}

// HandleError serves `dmctl binlog`.
func (s *Syncer) HandleError(ctx context.Context, links Links, request *pb.HandleWorkerErrorRequest) (string, error) {
	if request.Op == pb.ErrorOp_List {
		return s.listRepairs(ctx, links, request.BinlogPos)
	}
	kind, known := map[pb.ErrorOp]checkpoint.RepairKind{
		pb.ErrorOp_Skip: checkpoint.Skip, pb.ErrorOp_Replace: checkpoint.Replace, pb.ErrorOp_Inject: checkpoint.Inject, pb.ErrorOp_Revert: "",
	}[request.Op]
	if takesSQL := kind == checkpoint.Replace || kind == checkpoint.Inject; !known || takesSQL != (len(request.Sqls) > 0) {
		return "", dmerr.BadRequest.New("binlog %s does not go with %d statements", request.Op, len(request.Sqls)).
			Fix("Give SQL to replace and inject, and none to skip, revert and list.")
	}
	statements, err := parseRepair(request.Sqls)
	if err != nil {
		return "", err
	}
	at, stop, err := s.repaired(request.BinlogPos)
	if err != nil {
		return "", err
	}
	if stop != nil && kind == checkpoint.Replace && !slices.ContainsFunc(statements, func(one ddl.Statement) bool {
		return strings.EqualFold(one.Table.String(), stop.name.String())
	}) {
		return "", dmerr.BadRequest.New("%s is stopped at %s, and the replacement does not name it", stop.name, at).
			Fix("Write the statements with the upstream table's name, not the target's.")
	}
	reply := fmt.Sprintf("%s at %s", strings.ToLower(request.Op.String()), at)
	err = s.edit(ctx, links, func(state *checkpoint.State) error {
		_, exists := state.Source.Repairs[at]
		switch {
		case kind == "" && !exists:
			return dmerr.BadRequest.New("there is no repair at %s", at).Fix("`binlog list` shows those that have not been used yet.")
		case kind == "":
			delete(state.Source.Repairs, at)
		case kind == checkpoint.Skip && stop != nil && stop.oneRow && state.Shards[stop.name] != nil:
			shard := state.Shards[stop.name]
			shard.Applied = union(shard.Applied, []binlog.Point{stop.cursor.Next})
			reply = fmt.Sprintf("the one row change that blocks %s at %s is passed over; the target will lack it", stop.name, at)
		case isBefore(at, lowest(state)):
			return dmerr.BadRequest.New("every table is past %s already", at).Fix("Take the position from query-status.")
		default:
			if state.Source.Repairs == nil {
				state.Source.Repairs = map[string]checkpoint.Repair{}
			}
			repair := checkpoint.Repair{Kind: kind, SQL: request.Sqls}
			if stop != nil && !stop.oneRow {
				repair.From = stop.cursor.Next.Row
			}
			// SQL of an earlier repair here that has run keeps its place, or the cursor would miscount.
			if earlier := state.Source.Repairs[at]; len(earlier.SQL) > 0 && repair.From > earlier.From {
				ran := earlier.SQL[:min(int(repair.From-earlier.From), len(earlier.SQL))]
				repair.SQL, repair.From = slices.Concat(ran, repair.SQL), earlier.From
				if earlier.Kind == checkpoint.Replace {
					repair.Kind = checkpoint.Replace
				}
			}
			state.Source.Repairs[at] = repair
		}
		return nil
	})
	return reply, err
}

func lowest(state *checkpoint.State) binlog.Location {
	floor := state.Source.Head
	for _, shard := range state.Shards {
		if shard.Cursor != nil {
			floor = earlier(floor, *shard.Cursor)
		}
	}
	return floor.From
}

// repaired returns the position that a command means, and the shard that is stopped there, if any.
func (s *Syncer) repaired(given string) (string, *stopped, error) {
	stops := s.shown.Load().stops
	if given != "" {
		given = eventOf(given)
		_, err := parsePosition(given)
		if i := slices.IndexFunc(stops, func(stop stopped) bool { return eventOf(stop.at) == given }); i >= 0 {
			return given, &stops[i], nil
		}
		return given, nil, err
	}
	positions := map[string]*stopped{}
	for i := range stops {
		positions[eventOf(stops[i].at)] = &stops[i]
	}
	for at, stop := range positions {
		if len(positions) == 1 {
			return at, stop, nil
		}
	}
	return "", nil, dmerr.BadRequest.New("shards of source %s are stopped at %d positions, so the command needs one", s.tables.Source, len(positions)).
		Fix("Add -b with a position from query-status.")
}

func (s *Syncer) listRepairs(ctx context.Context, links Links, from string) (string, error) {
	var floor binlog.Location
	var err error
	if from != "" {
		if floor, err = parsePosition(from); err != nil {
			return "", err
		}
	}
	state, err := s.read(ctx, links)
	if err != nil {
		return "", err
	}
	type entry struct {
		Op        checkpoint.RepairKind `json:"op"`
		BinlogPos string                `json:"binlogPos"`
		SQLs      []string              `json:"sqls,omitempty"`
	}
	entries := []entry{}
	for _, at := range slices.Sorted(maps.Keys(state.Source.Repairs)) {
		if repair := state.Source.Repairs[at]; !isBefore(at, floor) {
			entries = append(entries, entry{repair.Kind, at, repair.SQL})
		}
	}
	text, err := json.Marshal(entries)
	return string(text), err
}
