package syncer

import (
	"context"
	"encoding/json"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
	"github.com/shardmerge/dm/dm/pb"
)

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
	return s.command(ctx, links, flow.Repair{At: request.BinlogPos, Kind: kind, SQL: request.Sqls})
}

func (s *Syncer) listRepairs(ctx context.Context, links Links, from string) (string, error) {
	state, err := s.read(ctx, links)
	if err != nil {
		return "", err
	}
	type entry struct {
		Op        checkpoint.RepairKind `json:"op"`
		BinlogPos string                `json:"binlogPos"`
		SQLs      []string              `json:"sqls,omitempty"`
	}
	positions, err := flow.RepairsFrom(state.Source, from)
	if err != nil {
		return "", err
	}
	entries := []entry{}
	for _, at := range positions {
		entries = append(entries, entry{state.Source.Repairs[at].Kind, at, state.Source.Repairs[at].SQL})
	}
	text, err := json.Marshal(entries)
	return string(text), err
}

// EndDivergence serves a verify-task that has found diverged tables equal.
func (s *Syncer) EndDivergence(ctx context.Context, links Links, request *pb.EndDivergenceRequest) error {
	order := flow.Verified{Positions: map[schema.Name]string{}}
	for _, table := range request.Tables {
		order.Positions[schema.Name{Schema: table.Database, Table: table.Table}] = table.Position
	}
	_, err := s.command(ctx, links, order)
	return err
}
