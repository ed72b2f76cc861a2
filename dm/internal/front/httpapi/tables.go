package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"regexp"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/internal/front/httpapi/spec"
	"github.com/shardmerge/dm/dm/pb"
)

func (a api) ListMigrateTargets(ctx context.Context, request spec.ListMigrateTargetsRequestObject) (spec.ListMigrateTargetsResponseObject, error) {
	databases, badDatabases := compile("schema_pattern", request.Params.SchemaPattern)
	tables, badTables := compile("table_pattern", request.Params.TablePattern)
	if err := cmp.Or(badDatabases, badTables); err != nil {
		return nil, err
	}
	shards, err := a.actions(ctx).Shards(ctx, control.Selection{Task: request.TaskName, Sources: []string{request.SourceName}})
	targets := []spec.MigrateTarget{}
	for _, s := range shards {
		if databases.MatchString(s.Name.Schema) && tables.MatchString(s.Name.Table) {
			targets = append(targets, spec.MigrateTarget{SourceSchema: s.Name.Schema, SourceTable: s.Name.Table, TargetSchema: s.Target.Schema, TargetTable: s.Target.Table})
		}
	}
	return spec.ListMigrateTargets200JSONResponse{Total: len(targets), Data: targets}, err
}

func compile(parameter string, pattern *string) (*regexp.Regexp, error) {
	const longest = 1 << 10
	if len(value(pattern)) > longest {
		return nil, dmerr.BadRequest.New("%s is longer than the limit of %d bytes", parameter, longest).Fix("Shorten it.")
	}
	compiled, err := regexp.Compile(value(pattern))
	if err != nil {
		return nil, dmerr.BadRequest.Wrap(err, "%s is not valid", parameter).Fix("Write a regular expression in RE2 syntax.")
	}
	return compiled, nil
}

func (a api) ListTrackedSchemas(ctx context.Context, r spec.ListTrackedSchemasRequestObject) (spec.ListTrackedSchemasResponseObject, error) {
	names, err := a.trackedNames(ctx, r.SourceName, &pb.OperateSchemaRequest{Op: pb.SchemaOp_ListSchema, Task: r.TaskName})
	return spec.ListTrackedSchemas200JSONResponse(names), err
}

func (a api) ListTrackedTables(ctx context.Context, r spec.ListTrackedTablesRequestObject) (spec.ListTrackedTablesResponseObject, error) {
	names, err := a.trackedNames(ctx, r.SourceName, &pb.OperateSchemaRequest{Op: pb.SchemaOp_ListTable, Task: r.TaskName, Database: r.SchemaName})
	return spec.ListTrackedTables200JSONResponse(names), err
}

func (a api) GetTableStructure(ctx context.Context, r spec.GetTableStructureRequestObject) (spec.GetTableStructureResponseObject, error) {
	text, err := a.operateSchema(ctx, r.SourceName, &pb.OperateSchemaRequest{Op: pb.SchemaOp_GetSchema, Task: r.TaskName, Database: r.SchemaName, Table: r.TableName})
	return spec.GetTableStructure200JSONResponse{SchemaName: r.SchemaName, TableName: r.TableName, SchemaCreateSQL: text}, err
}

func (a api) SetTableStructure(ctx context.Context, r spec.SetTableStructureRequestObject) (spec.SetTableStructureResponseObject, error) {
	request := &pb.OperateSchemaRequest{
		Op: pb.SchemaOp_SetSchema, Task: r.TaskName, Database: r.SchemaName, Table: r.TableName, Schema: r.Body.SQLContent, Flush: true, Sync: true,
	}
	set(&request.Flush, r.Body.Flush)
	set(&request.Sync, r.Body.Sync)
	_, err := a.operateSchema(ctx, r.SourceName, request)
	return spec.SetTableStructure200Response{}, err
}

func (a api) DeleteTableStructure(ctx context.Context, r spec.DeleteTableStructureRequestObject) (spec.DeleteTableStructureResponseObject, error) {
	_, err := a.operateSchema(ctx, r.SourceName, &pb.OperateSchemaRequest{Op: pb.SchemaOp_RemoveSchema, Task: r.TaskName, Database: r.SchemaName, Table: r.TableName})
	return spec.DeleteTableStructure204Response{}, err
}

// operateSchema returns the answer of one source's worker.
func (a api) operateSchema(ctx context.Context, source string, request *pb.OperateSchemaRequest) (string, error) {
	request.Sources = []string{source}
	results, err := a.actions(ctx).OperateSchema(ctx, request)
	if err := done(results, err); err != nil {
		return "", err
	}
	return results[0].Text, nil
}

func (a api) trackedNames(ctx context.Context, source string, request *pb.OperateSchemaRequest) (names []string, err error) {
	text, err := a.operateSchema(ctx, source, request)
	if err == nil {
		err = json.Unmarshal([]byte(text), &names)
	}
	return list(names), err
}
