package worker

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/replicate/unit"
	"github.com/shardmerge/dm/dm/pb"
)

const (
	// statusTimeout is how long a unit may spend on its status, and statusGrace how much longer
	// it is awaited.
	statusTimeout = 2 * time.Second
	statusGrace   = 500 * time.Millisecond
)

// QueryStatus reports on one subtask, or on all of them.
func (w *worker) QueryStatus(ctx context.Context, request *pb.QueryStatusRequest) (*pb.QueryStatusResponse, error) {
	reply := &pb.QueryStatusResponse{SourceStatus: &pb.SourceStatus{Worker: w.cfg.Name}}
	if !w.catchUp(ctx, rpc.Revision(ctx)) {
		reply.Msg = dmerr.WorkerDown.New("worker %q cannot read etcd", w.cfg.Name).Fix("Check that it reaches the masters; its log says more.").Error()
		return reply, nil
	}
	source, subtasks := w.snapshot()
	relay := w.relay.Load()
	if source == "" && relay != nil {
		source = relay.source
	}
	if source == "" {
		reply.Msg = dmerr.WorkerDown.New("worker %q has no source at present", w.cfg.Name).Fix("Try again; `list-member --worker` shows the bindings.").Error()
		return reply, nil
	}
	reply.Result, reply.SourceStatus.Source = true, source
	tasks := []string{request.Name}
	if request.Name == "" {
		tasks = slices.Sorted(maps.Keys(subtasks))
	}
	reply.SubTaskStatus = make([]*pb.SubTaskStatus, len(tasks))
	var group sync.WaitGroup
	group.Go(func() { reply.SourceStatus.RelayStatus = relay.status(ctx) })
	for i, task := range tasks {
		if s := subtasks[task]; s != nil {
			group.Go(func() { reply.SubTaskStatus[i] = s.status(ctx) })
			continue
		}
		// A stock master knows a stopped subtask by this exact text.
		reply.SubTaskStatus[i] = &pb.SubTaskStatus{Name: task, Status: &pb.SubTaskStatus_Msg{Msg: fmt.Sprintf("no sub task with name %s has started", task)}}
	}
	group.Wait()
	for _, status := range reply.SubTaskStatus {
		if warning := relay.warning(); warning != "" && status.GetSync() != nil {
			status.GetSync().Warnings = append(status.GetSync().Warnings, warning)
		}
	}
	return reply, nil
}

// catchUp waits, not for long, until the subtasks reflect etcd at the revision.
func (w *worker) catchUp(ctx context.Context, revision int64) bool {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for {
		w.mu.Lock()
		seen, advanced := w.seen, w.advanced
		w.mu.Unlock()
		if seen >= revision {
			return true
		}
		select {
		case w.reread <- struct{}{}:
		default:
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return false
		}
	}
}

// snapshot returns the source and its subtasks, without those of an earlier source that are still closing.
func (w *worker) snapshot() (string, map[string]*subtask) {
	w.mu.Lock()
	defer w.mu.Unlock()
	subtasks := maps.Clone(w.subtasks)
	maps.DeleteFunc(subtasks, func(_ string, s *subtask) bool { return s.grant.source != w.source })
	return w.source, subtasks
}

func (s *subtask) status(ctx context.Context) *pb.SubTaskStatus {
	// The stage is read first, so that the details are never older than it.
	now := s.current()
	status := s.details(ctx)
	status.Name = s.grant.task
	if now.stage != pb.Stage_Running || status.Stage == pb.Stage_InvalidStage {
		status.Stage = now.stage
	}
	switch {
	case now.err == nil:
	case now.stage != pb.Stage_Running:
		status.Result = unit.Failure(now.err)
	case dmerr.Fenced.Has(now.err) && now.last.Sub(now.since) < recoveryTime:
		// The master fences workers off as a matter of course before it runs a ruled DDL.
	case !now.recovered():
		status.Retrying, status.RetryingSince = unit.Text(now.err.Error()), now.since.Format(time.RFC3339)
	}
	s.showValidator(status)
	if sync := status.GetSync(); sync != nil {
		sync.Synced = sync.Synced && status.Retrying == "" && len(status.Result.GetErrors()) == 0
		if since := s.grant.lease.Unanswered(); since != nil {
			sync.Warnings = append(sync.Warnings, fmt.Sprintf("no master has answered worker %q since %s: shard DDL waits, "+
				"and the subtask stops when its keepalive-ttl is out", s.grant.worker, since.Format(time.RFC3339)))
		}
	}
	return status
}

// details asks the unit for its status, and gives up on one that a database holds up.
func (s *subtask) details(ctx context.Context) *pb.SubTaskStatus {
	answer := make(chan *pb.SubTaskStatus, 1)
	go func() {
		ctx, cancel := context.WithTimeout(ctx, statusTimeout)
		defer cancel()
		status := &pb.SubTaskStatus{}
		err := s.call(ctx, func(ctx context.Context, u unit.Unit) error {
			proto.Merge(status, u.Status(ctx))
			return nil
		})
		// The only other error is that there is no unit, which the stage explains.
		if dmerr.Panic.Has(err) {
			status.Status = &pb.SubTaskStatus_Msg{Msg: unit.Text("no details: " + err.Error())}
		}
		answer <- status
	}()
	select {
	case status := <-answer:
		return status
	case <-time.After(statusTimeout + statusGrace):
		return &pb.SubTaskStatus{Status: &pb.SubTaskStatus_Msg{Msg: "no details: the subtask is waiting for a database"}}
	}
}

// HandleError passes a binlog command to its subtask.
func (w *worker) HandleError(ctx context.Context, request *pb.HandleWorkerErrorRequest) (*pb.CommonWorkerResponse, error) {
	return w.ask(ctx, request.Task, func(ctx context.Context, s *subtask, u unit.Unit) (string, error) {
		text, err := u.HandleError(ctx, request)
		if err == nil && request.Op != pb.ErrorOp_List {
			s.retryFailed()
		}
		return text, err
	}), nil
}

// OperateSchema passes a binlog-schema command to its subtask.
func (w *worker) OperateSchema(ctx context.Context, request *pb.OperateWorkerSchemaRequest) (*pb.CommonWorkerResponse, error) {
	return w.ask(ctx, request.Task, func(ctx context.Context, _ *subtask, u unit.Unit) (string, error) {
		return u.OperateSchema(ctx, request)
	}), nil
}

// EndDivergence tells a subtask which of its diverged tables were found equal.
func (w *worker) EndDivergence(ctx context.Context, request *pb.EndDivergenceRequest) (*pb.CommonWorkerResponse, error) {
	return w.ask(ctx, request.Task, func(ctx context.Context, _ *subtask, u unit.Unit) (string, error) {
		return "", u.EndDivergence(ctx, request)
	}), nil
}

func (w *worker) ask(ctx context.Context, task string, f func(context.Context, *subtask, unit.Unit) (string, error)) *pb.CommonWorkerResponse {
	source, subtasks := w.snapshot()
	var (
		text string
		err  error = dmerr.TaskMissing.New("worker %q does not run task %q", w.cfg.Name, task).Fix("List the tasks with `query-status`.")
	)
	if s := subtasks[task]; s != nil {
		err = s.call(ctx, func(ctx context.Context, u unit.Unit) (err error) {
			text, err = f(ctx, s, u)
			return err
		})
	}
	if err != nil {
		text = err.Error()
	}
	return &pb.CommonWorkerResponse{Result: err == nil, Msg: unit.Text(text), Source: source, Worker: w.cfg.Name}
}

// GetWorkerCfg returns the worker's settings.
func (w *worker) GetWorkerCfg(context.Context, *pb.GetWorkerCfgRequest) (*pb.GetWorkerCfgResponse, error) {
	text, err := w.cfg.MaskedTOML()
	return &pb.GetWorkerCfgResponse{Cfg: text}, err
}
