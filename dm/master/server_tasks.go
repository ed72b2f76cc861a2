package master

import (
	"cmp"
	"context"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/internal/replicate/unit"
	"github.com/shardmerge/dm/dm/pb"
)

// CheckTask runs the checks of start-task.
func (s *server) CheckTask(ctx context.Context, request *pb.CheckTaskRequest) (*pb.CheckTaskResponse, error) {
	checked, err := actions(ctx).CheckTask(ctx, control.CheckRequest{
		File: request.Task, Sources: request.Sources, StartTime: request.StartTime, Errors: int(request.ErrCnt), Warnings: int(request.WarnCnt),
	})
	ran, text := outcome(strings.TrimSpace(strings.Join(append(checked.Notices, checked.Report), "\n")), err)
	return &pb.CheckTaskResponse{Result: ran && checked.Passed, Msg: text}, nil
}

// StartTask starts a task.
func (s *server) StartTask(ctx context.Context, request *pb.StartTaskRequest) (*pb.StartTaskResponse, error) {
	started, err := actions(ctx).StartTask(ctx, control.StartRequest{
		File: request.Task, Sources: request.Sources, StartTime: request.StartTime, RemoveMeta: request.RemoveMeta, Resync: request.Resync,
	})
	reply := &pb.StartTaskResponse{Sources: sourceReplies(started.Sources), CheckResult: unit.Text(started.Report)}
	reply.Result, reply.Msg = outcome(strings.Join(started.Notices, "\n"), err)
	return reply, nil
}

// ReviveTask is StartTask under a name that a stock master does not know.
func (s *server) ReviveTask(ctx context.Context, request *pb.StartTaskRequest) (*pb.StartTaskResponse, error) {
	return s.StartTask(ctx, request)
}

// OperateTask pauses, resumes or stops a task.
func (s *server) OperateTask(ctx context.Context, request *pb.OperateTaskRequest) (*pb.OperateTaskResponse, error) {
	var (
		selection = control.Selection{Task: request.Name, Sources: request.Sources}
		results   []control.SourceResult
		err       error
	)
	switch request.Op {
	case pb.TaskOp_Pause:
		results, err = actions(ctx).PauseTask(ctx, selection)
	case pb.TaskOp_Resume:
		results, err = actions(ctx).ResumeTask(ctx, selection)
	case pb.TaskOp_Delete:
		results, err = actions(ctx).StopTask(ctx, selection)
	default:
		err = dmerr.BadRequest.New("a task cannot be given the operation %s", request.Op).Fix("Use Pause, Resume or Delete.")
	}
	reply := &pb.OperateTaskResponse{Op: request.Op, Sources: sourceReplies(results)}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}

// QueryStatus gives the status of a task, or of all tasks.
func (s *server) QueryStatus(ctx context.Context, request *pb.QueryStatusListRequest) (*pb.QueryStatusListResponse, error) {
	statuses, err := actions(ctx).Status(ctx, control.Selection{Task: request.Name, Sources: request.Sources})
	reply := &pb.QueryStatusListResponse{}
	for _, status := range statuses {
		source := &pb.QueryStatusResponse{Result: status.Err == nil, SourceStatus: status.Source, SubTaskStatus: status.Subtasks}
		_, source.Msg = outcome("", cmp.Or(status.Err, status.Unserved))
		reply.Sources = append(reply.Sources, source)
	}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}

// HandleError passes a binlog command on. As on stock DM, a source's refusal shows only in its entry.
func (s *server) HandleError(ctx context.Context, request *pb.HandleErrorRequest) (*pb.HandleErrorResponse, error) {
	results, err := actions(ctx).HandleEvent(ctx, request)
	reply := &pb.HandleErrorResponse{Sources: sourceReplies(results)}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}

// OperateSchema passes a binlog-schema command on, in the same way.
func (s *server) OperateSchema(ctx context.Context, request *pb.OperateSchemaRequest) (*pb.OperateSchemaResponse, error) {
	results, err := actions(ctx).OperateSchema(ctx, request)
	reply := &pb.OperateSchemaResponse{Sources: sourceReplies(results)}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}

// VerifyTask compares the target with its shards.
func (s *server) VerifyTask(request *pb.VerifyTaskRequest, stream pb.Master_VerifyTaskServer) error {
	return routeStream(s, request, stream, pb.MasterClient.VerifyTask,
		func(ctx context.Context) error {
			return actions(ctx).VerifyTask(ctx, control.Selection{Task: request.Task, Sources: request.Sources}, stream.Send)
		},
		func(msg string) *pb.VerifyTaskResponse { return &pb.VerifyTaskResponse{Msg: msg, Done: true} })
}
