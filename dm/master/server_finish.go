package master

import (
	"context"
	"time"

	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/pb"
)

// FinishTask is the cut-over.
func (s *server) FinishTask(request *pb.FinishTaskRequest, stream pb.Master_FinishTaskServer) error {
	return routeStream(s, request, stream, pb.MasterClient.FinishTask,
		func(ctx context.Context) error {
			finished, err := actions(ctx).FinishTask(ctx, control.FinishRequest{
				Task: request.Task, Timeout: time.Duration(request.TimeoutMilliseconds) * time.Millisecond,
				AcceptDefinitions: request.AcceptDefinitions, AcceptExtra: request.AcceptExtra, RemoveMeta: request.RemoveMeta, DryRun: request.DryRun,
			}, func(progress string) error {
				return stream.Send(&pb.FinishTaskResponse{Result: true, Progress: progress})
			})
			if err != nil && ctx.Err() != nil {
				return err
			}
			reply := &pb.FinishTaskResponse{
				Done: true, Sources: sourceReplies(finished.Sources), Tables: finished.Tables,
				Definitions: finished.Definitions, NotCarriedOver: finished.NotCarriedOver,
			}
			for _, counter := range finished.Counters {
				reply.Counters = append(reply.Counters, &pb.Counter{Target: counter.Target.String(), Next: counter.Next})
			}
			reply.Result, reply.Msg = outcome(finished.Message, err)
			return stream.Send(reply)
		},
		func(msg string) *pb.FinishTaskResponse { return &pb.FinishTaskResponse{Msg: msg, Done: true} })
}

// RemoveTask stops a task, and removes all that it has left but the rows.
func (s *server) RemoveTask(ctx context.Context, request *pb.RemoveTaskRequest) (*pb.OperateTaskResponse, error) {
	reply := &pb.OperateTaskResponse{Op: pb.TaskOp_Delete}
	reply.Result, reply.Msg = outcome("", actions(ctx).RemoveTask(ctx, request.Name, request.File))
	return reply, nil
}
