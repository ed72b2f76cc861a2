package master

import (
	"context"
	"errors"
	"slices"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/check/verify"
	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/pb"
)

// QueryStatus gathers the status of a task, or of all tasks, from the workers.
func (s *server) QueryStatus(ctx context.Context, request *pb.QueryStatusListRequest) (*pb.QueryStatusListResponse, error) {
	sources, err := s.queryStatus(ctx, request.Name, request.Sources)
	reply := &pb.QueryStatusListResponse{Sources: sources}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}

func (s *server) queryStatus(ctx context.Context, task string, named []string) ([]*pb.QueryStatusResponse, error) {
	cluster, err := scheduler.Load(ctx, s.etcd)
	if err != nil {
		return nil, err
	}
	sources, err := cluster.Select(task, named)
	if err != nil {
		return nil, err
	}
	statuses := each(sources, func(source string) *pb.QueryStatusResponse { return s.sourceStatus(ctx, cluster, source, task) })
	return statuses, s.flagUnserved(ctx, cluster, task, statuses)
}

func (s *server) sourceStatus(ctx context.Context, cluster *scheduler.Cluster, source, task string) *pb.QueryStatusResponse {
	status, err := s.queryWorker(ctx, cluster, source, task)
	if err != nil {
		status = &pb.QueryStatusResponse{Msg: refusal(err)}
	}
	if status.SourceStatus == nil {
		status.SourceStatus = &pb.SourceStatus{}
	}
	status.SourceStatus.Source, status.SourceStatus.Worker = source, sourceReply(cluster, source).Worker
	if !status.Result && len(status.SubTaskStatus) == 0 {
		// The locks know which shards are held even while their worker is away.
		for _, name := range cluster.TasksOn(source) {
			if task == "" || name == task {
				status.SubTaskStatus = append(status.SubTaskStatus, &pb.SubTaskStatus{Name: name})
			}
		}
	}
	for _, subtask := range status.SubTaskStatus {
		termOf(ctx).optimist.Annotate(ctx, source, subtask)
	}
	return status
}

// flagUnserved says in the status of a stock worker which of its subtasks this master cannot coordinate.
func (s *server) flagUnserved(ctx context.Context, cluster *scheduler.Cluster, task string, statuses []*pb.QueryStatusResponse) error {
	if !slices.ContainsFunc(cluster.Workers, func(w *scheduler.Worker) bool { return w.Source != "" && !w.Native }) {
		return nil
	}
	subtasks, err := store.Subtasks(ctx, s.etcd, task)
	if err != nil {
		return err
	}
	for _, subtask := range subtasks {
		worker := cluster.WorkerOf(subtask.SourceID)
		i := slices.IndexFunc(statuses, func(status *pb.QueryStatusResponse) bool { return status.SourceStatus.Source == subtask.SourceID })
		if worker == nil || i < 0 || statuses[i].Msg != "" {
			continue
		}
		if err := worker.Serves(subtask); err != nil {
			statuses[i].Msg = refusal(err)
		}
	}
	return nil
}

// subtaskStatus returns a subtask's status as its worker gives it.
func (s *server) subtaskStatus(ctx context.Context, source, task string) (*pb.SubTaskStatus, error) {
	cluster, err := scheduler.Load(ctx, s.etcd)
	if err != nil {
		return nil, err
	}
	status, err := s.queryWorker(ctx, cluster, source, task)
	if err != nil {
		return nil, err
	}
	if !status.Result {
		return nil, errors.New(status.Msg)
	}
	if subtask := running(status); subtask != nil {
		return subtask, nil
	}
	return nil, dmerr.TaskMissing.New("the worker of source %q does not run task %q at present", source, task).Fix("Look at `query-status %s`.", task)
}

// running returns the subtask in a worker's answer about one task, or nil if it has none.
func running(status *pb.QueryStatusResponse) *pb.SubTaskStatus {
	if len(status.SubTaskStatus) == 0 || status.SubTaskStatus[0].Stage == pb.Stage_InvalidStage {
		return nil
	}
	return status.SubTaskStatus[0]
}

func (s *server) verifyTask(ctx context.Context, request *pb.VerifyTaskRequest, send func(*pb.VerifyTaskResponse) error) error {
	_, selected, err := s.selectTask(ctx, request.Task, request.Sources)
	if err != nil {
		return err
	}
	subtasks, err := store.Subtasks(ctx, s.etcd, request.Task)
	if err != nil {
		return err
	}
	sources, err := s.sourcesOf(ctx, subtasks)
	if err != nil {
		return err
	}
	columnMaps, err := termOf(ctx).optimist.ColumnMaps(ctx, request.Task)
	if err != nil {
		return err
	}
	return verify.Run(ctx, verify.Options{
		Subtasks: subtasks, Sources: sources, Only: selected, ColumnMaps: columnMaps,
		Status: func(ctx context.Context, source string) (*pb.SubTaskStatus, error) {
			return s.subtaskStatus(ctx, source, request.Task)
		},
	}, send)
}
