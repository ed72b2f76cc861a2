package syncer

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/ddl"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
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
	st := statement{place: placeOf(event, 0).repaired(repair), event: event}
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
	var reply string
	err = s.edit(ctx, links, func(state *checkpoint.State) error {
		site, err := s.siteOf(state, request.BinlogPos)
		if err != nil {
			return err
		}
		reply, err = site.apply(checkpoint.Repair{Kind: kind, SQL: request.Sqls}, statements)
		return err
	})
	return reply, err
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
