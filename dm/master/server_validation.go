package master

import (
	"context"

	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/pb"
)

// StartValidation starts validators.
func (s *server) StartValidation(ctx context.Context, request *pb.StartValidationRequest) (*pb.StartValidationResponse, error) {
	results, err := actions(ctx).StartValidation(ctx, control.ValidationRequest{
		Task: request.TaskName, Sources: request.Sources, Mode: request.GetModeValue(), StartTime: request.GetStartTimeValue(),
	})
	reply := &pb.StartValidationResponse{Sources: sourceReplies(results)}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}

// StopValidation stops validators.
func (s *server) StopValidation(ctx context.Context, request *pb.StopValidationRequest) (*pb.StopValidationResponse, error) {
	results, err := actions(ctx).StopValidation(ctx, control.Selection{Task: request.TaskName, Sources: request.Sources})
	reply := &pb.StopValidationResponse{Sources: sourceReplies(results)}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}

// UpdateValidation gives validators the position of a cut-over.
func (s *server) UpdateValidation(ctx context.Context, request *pb.UpdateValidationRequest) (*pb.UpdateValidationResponse, error) {
	results, err := actions(ctx).UpdateValidation(ctx, request)
	reply := &pb.UpdateValidationResponse{Sources: sourceReplies(results)}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}

// GetValidationStatus reports on a task's validators.
func (s *server) GetValidationStatus(ctx context.Context, request *pb.GetValidationStatusRequest) (*pb.GetValidationStatusResponse, error) {
	validators, tables, err := actions(ctx).ValidationStatus(ctx, request)
	reply := &pb.GetValidationStatusResponse{Validators: validators, TableStatuses: tables}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}

// GetValidationError lists the wrong rows that a task's validators have found.
func (s *server) GetValidationError(ctx context.Context, request *pb.GetValidationErrorRequest) (*pb.GetValidationErrorResponse, error) {
	found, err := actions(ctx).ValidationErrors(ctx, request)
	reply := &pb.GetValidationErrorResponse{Error: found}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}

// OperateValidationError ignores, resolves or clears those.
func (s *server) OperateValidationError(ctx context.Context, request *pb.OperateValidationErrorRequest) (*pb.OperateValidationErrorResponse, error) {
	reply := &pb.OperateValidationErrorResponse{}
	reply.Result, reply.Msg = outcome("", actions(ctx).OperateValidationError(ctx, request))
	return reply, nil
}

// ListColumnMaps tells a validator where rulings send the shards' columns.
func (s *server) ListColumnMaps(ctx context.Context, request *pb.ListColumnMapsRequest) (*pb.ListColumnMapsResponse, error) {
	shards, err := actions(ctx).ColumnMaps(ctx, request.Task)
	reply := &pb.ListColumnMapsResponse{Shards: shards}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}
