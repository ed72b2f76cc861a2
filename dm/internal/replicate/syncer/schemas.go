package syncer

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
	"github.com/shardmerge/dm/dm/pb"
)

// OperateSchema serves `dmctl binlog-schema`.
func (s *Syncer) OperateSchema(ctx context.Context, links Links, request *pb.OperateWorkerSchemaRequest) (string, error) {
	name := schema.Name{Schema: request.Database, Table: request.Table}
	switch request.Op {
	case pb.SchemaOp_GetSchema, pb.SchemaOp_ListSchema, pb.SchemaOp_ListTable:
		state, err := s.read(ctx, links)
		if err != nil {
			return "", err
		}
		return s.showSchema(state, name)
	case pb.SchemaOp_SetSchema, pb.SchemaOp_RemoveSchema:
	default:
		return "", dmerr.Unsupported.New("binlog-schema has no operation %s", request.Op).Fix("Use list, update or delete.")
	}
	if name.Table == "" || !links.Rules.Wanted(name) {
		return "", s.untracked(name)
	}
	table, err := givenSchema(ctx, links, name, request)
	if err != nil {
		return "", err
	}
	remove := request.Op == pb.SchemaOp_RemoveSchema
	return s.command(ctx, links, flow.SetSchema{
		Name: name, Table: table, Tracked: remove, Unflushed: !remove && !request.Flush, Unsynced: !remove && !request.Sync,
	})
}

// givenSchema returns the schema that a command sets. Deleting one falls back on the target's, as
// for a table that has never been seen.
func givenSchema(ctx context.Context, links Links, name schema.Name, request *pb.OperateWorkerSchemaRequest) (*schema.Table, error) {
	var db dbconn.Querier = links.Upstream.DB
	switch {
	case request.FromSource:
	case request.FromTarget || request.Op == pb.SchemaOp_RemoveSchema:
		routed, err := links.Rules.Route(name)
		if err != nil {
			return nil, err
		}
		db, name = links.Target, routed
	default:
		return schema.Parse(request.Schema)
	}
	table, err := dbconn.ReadTable(ctx, db, name)
	if err == nil && table == nil {
		return nil, dmerr.BadRequest.New("there is no table %s to take the schema from", name).Fix("Give `binlog-schema update` a file with its CREATE TABLE.")
	}
	return table, err
}

// showSchema gives a table's schema, a database's tables or the databases.
func (s *Syncer) showSchema(state *checkpoint.State, name schema.Name) (string, error) {
	if name.Table != "" {
		if shard := state.Shards[name]; shard != nil && shard.Table != nil {
			return shard.Table.CreateSQL(name), nil
		}
		return "", s.untracked(name)
	}
	names := []string{}
	for tracked, shard := range state.Shards {
		if shard.Table != nil && name.Schema == "" {
			names = append(names, tracked.Schema)
		} else if shard.Table != nil && name.Schema == tracked.Schema {
			names = append(names, tracked.Table)
		}
	}
	slices.Sort(names)
	text, err := json.Marshal(slices.Compact(names))
	return string(text), err
}

func (s *Syncer) untracked(name schema.Name) error {
	return flow.Untracked(s.tables.Task, s.tables.Source, name)
}
