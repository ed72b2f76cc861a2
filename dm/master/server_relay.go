package master

import (
	"context"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/pb"
)

// OperateRelay starts or stops a source's relay log.
func (s *server) OperateRelay(ctx context.Context, request *pb.OperateRelayRequest) (*pb.OperateRelayResponse, error) {
	var (
		results []control.SourceResult
		err     error
	)
	switch request.Op {
	case pb.RelayOpV2_StartRelayV2:
		results, err = actions(ctx).StartRelay(ctx, control.RelayRequest{Source: request.Source, Workers: request.Worker})
	case pb.RelayOpV2_StopRelayV2:
		results, err = actions(ctx).StopRelay(ctx, request.Source, request.Worker)
	default:
		err = dmerr.BadRequest.New("a relay log cannot be given the operation %s", request.Op).Fix("Use start-relay or stop-relay.")
	}
	reply := &pb.OperateRelayResponse{Sources: sourceReplies(results)}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}

// OperateWorkerRelayTask pauses or resumes relay logs.
func (s *server) OperateWorkerRelayTask(ctx context.Context, request *pb.OperateWorkerRelayRequest) (*pb.OperateWorkerRelayResponse, error) {
	var (
		results []control.SourceResult
		err     error
	)
	switch request.Op {
	case pb.RelayOp_PauseRelay:
		results, err = actions(ctx).PauseRelay(ctx, request.Sources)
	case pb.RelayOp_ResumeRelay:
		results, err = actions(ctx).ResumeRelay(ctx, request.Sources)
	default:
		err = dmerr.BadRequest.New("a relay log cannot be given the operation %s", request.Op).Fix("Use pause-relay or resume-relay.")
	}
	reply := &pb.OperateWorkerRelayResponse{Op: request.Op, Sources: sourceReplies(results)}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}

// PurgeWorkerRelay deletes old files from relay logs.
func (s *server) PurgeWorkerRelay(ctx context.Context, request *pb.PurgeWorkerRelayRequest) (*pb.PurgeWorkerRelayResponse, error) {
	results, err := actions(ctx).PurgeRelay(ctx, request.Sources,
		&pb.PurgeRelayRequest{Inactive: request.Inactive, Time: request.Time, Filename: request.Filename, SubDir: request.SubDir})
	reply := &pb.PurgeWorkerRelayResponse{Sources: sourceReplies(results)}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}
