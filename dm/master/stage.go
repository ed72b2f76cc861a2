package master

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/pb"
)

// errorGrace is how long an error may linger in a status after a resume before it counts as new.
const errorGrace = time.Second

// OperateTask pauses, resumes or stops a task, on all its sources or on those named.
func (s *server) OperateTask(ctx context.Context, request *pb.OperateTaskRequest) (*pb.OperateTaskResponse, error) {
	sources, err := s.operateTask(ctx, request)
	reply := &pb.OperateTaskResponse{Op: request.Op, Sources: sources}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}

func (s *server) operateTask(ctx context.Context, request *pb.OperateTaskRequest) ([]*pb.CommonWorkerResponse, error) {
	cluster, sources, err := s.selectTask(ctx, request.Name, request.Sources)
	if err != nil {
		return nil, err
	}
	var (
		schedule = termOf(ctx).scheduler
		revision int64
		judge    verdict
	)
	switch request.Op {
	case pb.TaskOp_Pause:
		judge = hasPaused
		revision, err = schedule.SetStage(ctx, request.Name, sources, pb.Stage_Paused)
	case pb.TaskOp_Resume:
		judge = isRunning
		revision, err = schedule.SetStage(ctx, request.Name, sources, pb.Stage_Running)
	case pb.TaskOp_Delete:
		judge = hasStopped
		revision, err = schedule.StopTask(ctx, request.Name, sources)
	default:
		err = dmerr.BadRequest.New("a task cannot be given the operation %s", request.Op).Fix("Use Pause, Resume or Delete.")
	}
	if err != nil {
		return nil, err
	}
	s.logger.Info("task changed", zap.Stringer("op", request.Op), zap.String("task", request.Name), zap.Strings("sources", sources))
	return s.await(ctx, cluster, revision, request.Name, sources, judge), nil
}

func isRunning(status *pb.QueryStatusResponse, waited time.Duration) (bool, error) {
	subtask := running(status)
	if stage := subtask.GetStage(); stage == pb.Stage_Running || stage == pb.Stage_Finished {
		return true, nil
	}
	failures := append(subtask.GetResult().GetErrors(), status.GetSourceStatus().GetResult().GetErrors()...)
	if len(failures) == 0 {
		return false, notYet(status)
	}
	return waited > errorGrace, restore(failures[0])
}

func hasPaused(status *pb.QueryStatusResponse, _ time.Duration) (bool, error) {
	switch running(status).GetStage() {
	case pb.Stage_Paused, pb.Stage_Stopped, pb.Stage_Finished:
		return true, nil
	default:
		return false, notYet(status)
	}
}

func hasStopped(status *pb.QueryStatusResponse, _ time.Duration) (bool, error) {
	if status.Result && running(status) == nil {
		return true, nil
	}
	return false, notYet(status)
}

func notYet(status *pb.QueryStatusResponse) error {
	err := dmerr.WorkerDown.New("the change is stored, but the worker has not carried it out yet").Fix("Follow it with `query-status`.")
	if subtask := running(status); subtask != nil {
		err.Cause = errors.New("the subtask is " + subtask.Stage.String())
	} else if status.Msg != "" {
		err.Cause = errors.New(status.Msg)
	}
	return err
}

// restore turns a worker's report back into an error.
func restore(failure *pb.ProcessError) error {
	err := &dmerr.Error{
		Kind:    dmerr.Kind{Code: failure.ErrCode, Class: failure.ErrClass, Scope: failure.ErrScope, Level: failure.ErrLevel},
		Message: failure.Message, Remedy: failure.Workaround,
	}
	if failure.RawCause != "" {
		err.Cause = errors.New(failure.RawCause)
	}
	return err
}
