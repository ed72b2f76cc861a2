package control

import (
	"context"

	"github.com/shardmerge/dm/dm/pb"
)

// HandleEvent passes a binlog command to the workers of a task.
func (s *Service) HandleEvent(ctx context.Context, request *pb.HandleErrorRequest) ([]SourceResult, error) {
	return s.askWorkers(ctx, Selection{request.Task, request.Sources},
		func(ctx context.Context, client pb.WorkerClient, _ string) (*pb.CommonWorkerResponse, error) {
			return client.HandleError(ctx, &pb.HandleWorkerErrorRequest{Op: request.Op, Task: request.Task, BinlogPos: request.BinlogPos, Sqls: request.Sqls})
		})
}

// OperateSchema passes a binlog-schema command to the workers of a task.
func (s *Service) OperateSchema(ctx context.Context, request *pb.OperateSchemaRequest) ([]SourceResult, error) {
	return s.askWorkers(ctx, Selection{request.Task, request.Sources},
		func(ctx context.Context, client pb.WorkerClient, source string) (*pb.CommonWorkerResponse, error) {
			return client.OperateSchema(ctx, &pb.OperateWorkerSchemaRequest{
				Op: request.Op, Task: request.Task, Source: source, Database: request.Database, Table: request.Table, Schema: request.Schema,
				Flush: request.Flush, Sync: request.Sync, FromSource: request.FromSource, FromTarget: request.FromTarget,
			})
		})
}
