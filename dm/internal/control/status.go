package control

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/pb"
)

const statusTimeout = 5 * time.Second

// SourceStatus is what is known of a source and the subtasks on it.
type SourceStatus struct {
	Source *pb.SourceStatus
	// Subtasks has their names and held shards even if Err is set.
	Subtasks []*pb.SubTaskStatus
	// Err is why the source's worker gave no account.
	Err error
	// Unserved names a subtask of a stock worker that this master cannot coordinate.
	Unserved error
}

// Status gathers the status of a task, or of all tasks if none is named, from the workers.
func (s *Service) Status(ctx context.Context, selection Selection) ([]*SourceStatus, error) {
	cluster, err := s.scheduler.Load(ctx)
	if err != nil {
		return nil, err
	}
	sources, err := cluster.Select(selection.Task, selection.Sources)
	if err != nil {
		return nil, err
	}
	statuses := each(sources, func(source string) *SourceStatus { return s.sourceStatus(ctx, cluster, source, selection.Task) })
	err = s.flagUnserved(ctx, cluster, selection.Task, statuses)
	if selection.Task == "" {
		statuses = append(statuses, s.standbyRelays(ctx, cluster, sources)...)
	}
	return statuses, err
}

// standbyRelays reports on the workers that keep the relay log of a source without having the source.
func (s *Service) standbyRelays(ctx context.Context, cluster *scheduler.Cluster, sources []string) []*SourceStatus {
	standbys := slices.DeleteFunc(slices.Clone(cluster.Workers), func(w *scheduler.Worker) bool {
		return !w.Online || w.Source != "" || !slices.Contains(sources, w.Relay)
	})
	return each(standbys, func(w *scheduler.Worker) *SourceStatus {
		reply, err := s.askStatus(ctx, w, "")
		return &SourceStatus{Source: &pb.SourceStatus{Source: w.Relay, Worker: w.Name, RelayStatus: reply.GetSourceStatus().GetRelayStatus()}, Err: err}
	})
}

func (s *Service) sourceStatus(ctx context.Context, cluster *scheduler.Cluster, source, task string) *SourceStatus {
	reply, err := s.queryWorker(ctx, cluster, source, task)
	if err == nil && !reply.Result {
		err = WorkerRefusal(reply.Msg)
	}
	status := &SourceStatus{Source: reply.GetSourceStatus(), Subtasks: reply.GetSubTaskStatus(), Err: err}
	if status.Source == nil {
		status.Source = &pb.SourceStatus{}
	}
	status.Source.Source, status.Source.Worker = source, resultOf(cluster, source).Worker
	if err != nil && len(status.Subtasks) == 0 {
		// The locks know which shards are held even while their worker is away.
		for _, name := range cluster.TasksOn(source) {
			if task == "" || name == task {
				status.Subtasks = append(status.Subtasks, &pb.SubTaskStatus{Name: name})
			}
		}
	}
	for _, subtask := range status.Subtasks {
		s.optimist.Annotate(ctx, source, subtask)
	}
	return status
}

func (s *Service) flagUnserved(ctx context.Context, cluster *scheduler.Cluster, task string, statuses []*SourceStatus) error {
	if !slices.ContainsFunc(cluster.Workers, func(w *scheduler.Worker) bool { return w.Source != "" && !w.Native }) {
		return nil
	}
	subtasks, err := store.Subtasks(ctx, s.etcd, task)
	if err != nil {
		return err
	}
	for _, subtask := range subtasks {
		worker := cluster.WorkerOf(subtask.SourceID)
		i := slices.IndexFunc(statuses, func(status *SourceStatus) bool { return status.Source.Source == subtask.SourceID })
		if worker != nil && i >= 0 && statuses[i].Unserved == nil {
			statuses[i].Unserved = worker.Serves(subtask)
		}
	}
	return nil
}

// queryWorker asks the worker of a source about a task, or about all of them.
func (s *Service) queryWorker(ctx context.Context, cluster *scheduler.Cluster, source, task string) (*pb.QueryStatusResponse, error) {
	worker := cluster.WorkerOf(source)
	if worker == nil {
		return nil, scheduler.NoWorker(source)
	}
	return s.askStatus(ctx, worker, task)
}

func (s *Service) askStatus(ctx context.Context, worker *scheduler.Worker, task string) (*pb.QueryStatusResponse, error) {
	reply, err := callWorker(ctx, s.peers, worker, statusTimeout, func(ctx context.Context, client pb.WorkerClient) (*pb.QueryStatusResponse, error) {
		return client.QueryStatus(ctx, &pb.QueryStatusRequest{Name: task})
	})
	for _, subtask := range reply.GetSubTaskStatus() {
		if sync := subtask.GetSync(); sync != nil && sync.MasterPosition == nil && sync.SyncerPosition == nil {
			sync.MasterPosition, sync.SyncerPosition = stockPosition(sync.MasterBinlog), stockPosition(sync.SyncerBinlog)
		}
	}
	return reply, err
}

// stockPosition reads "(file, offset)", the only form in which a stock worker gives a position. It
// returns nil for any other text.
func stockPosition(text string) *pb.BinlogPosition {
	file, offset, _ := strings.Cut(text, ", ")
	position := &pb.BinlogPosition{File: strings.TrimPrefix(file, "(")}
	if _, err := fmt.Sscanf(offset, "%d)", &position.Offset); err != nil || position.File == "" {
		return nil
	}
	return position
}

// subtaskStatus returns a subtask's status as its worker gives it.
func (s *Service) subtaskStatus(ctx context.Context, source, task string) (*pb.SubTaskStatus, error) {
	cluster, err := s.scheduler.Load(ctx)
	if err != nil {
		return nil, err
	}
	status, err := s.queryWorker(ctx, cluster, source, task)
	if err != nil {
		return nil, err
	}
	if !status.Result {
		return nil, WorkerRefusal(status.Msg)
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
