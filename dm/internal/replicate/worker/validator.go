package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/replicate/unit"
	"github.com/shardmerge/dm/dm/internal/replicate/validate"
	"github.com/shardmerge/dm/dm/pb"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// validator is a subtask's validator under one order. It runs beside the unit, paused or not.
type validator struct {
	*validate.Validator
	stage   pb.Stage
	configs configs
	stop    context.CancelFunc
	done    chan struct{}
}

// adoptValidator starts, replaces or stops a subtask's validator to match its stage key, which may be nil.
func (w *worker) adoptValidator(s *subtask, key *mvccpb.KeyValue, c configs) {
	var wanted store.Stage
	if key != nil {
		wanted, _ = store.Decode[store.Stage](key)
	}
	previous := s.currentValidator()
	if previous != nil && previous.stage == wanted.Expect && previous.configs == c {
		return
	}
	var next *validator
	if wanted.Expect != pb.Stage_InvalidStage {
		// The subtask itself reports a configuration that cannot be served.
		if env, err := s.environment(c); err == nil && env.Subtask.Validator.On() {
			next = &validator{stage: wanted.Expect, configs: c, done: make(chan struct{})}
			next.Validator = validate.New(env)
		}
	}
	if previous != nil {
		previous.stop()
	}
	if next != nil {
		var ctx context.Context
		ctx, next.stop = context.WithCancel(s.life)
		w.alive.Go(func() {
			defer close(next.done)
			if previous != nil {
				<-previous.done
			}
			next.serve(ctx, s)
		})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.validator = next
}

func (v *validator) serve(ctx context.Context, s *subtask) {
	if err := v.Refresh(ctx); err != nil && ctx.Err() == nil {
		s.logger.Warn("cannot read the validator's state", zap.Error(err))
	}
	if v.stage == pb.Stage_Running {
		v.Run(ctx)
	}
}

// wrongRows is 0 unless a validator runs, since a stopped one would never see them mended.
func (s *subtask) wrongRows() int64 {
	if v := s.currentValidator(); v != nil && v.stage == pb.Stage_Running {
		return v.Wrong()
	}
	return 0
}

func (v *validator) status() *pb.ValidationStatus {
	status := v.Status()
	status.Stage = v.stage
	return status
}

func (s *subtask) currentValidator() *validator {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.validator
}

// showValidator adds the validator to a status. A task with rows that are known to be wrong is not synced.
func (s *subtask) showValidator(status *pb.SubTaskStatus) {
	v := s.currentValidator()
	if v == nil {
		return
	}
	status.Validation = v.status()
	if sync, wrong := status.GetSync(), s.wrongRows(); sync != nil && wrong > 0 {
		sync.Synced = false
		sync.Warnings = append(sync.Warnings,
			fmt.Sprintf("the validator has found %d wrong rows: `dmctl validation show-error %s` names the repair", wrong, optimism.ShellWord(s.grant.task)))
	}
}

// columnMaps asks the first master that answers.
func (w *worker) columnMaps(ctx context.Context, task string) (maps []*pb.ColumnMap, err error) {
	ask := func(addr string) (*pb.ListColumnMapsResponse, error) {
		ctx, cancel := context.WithTimeout(ctx, registerTimeout)
		defer cancel()
		conn, _, err := w.masters.Conn(ctx, addr)
		if err != nil {
			return nil, err
		}
		return pb.NewMasterClient(conn).ListColumnMaps(ctx, &pb.ListColumnMapsRequest{Task: task})
	}
	for _, addr := range w.etcd.Endpoints() {
		var reply *pb.ListColumnMapsResponse
		if reply, err = ask(addr); err == nil && reply.Result {
			return reply.Shards, nil
		} else if err == nil {
			err = errors.New(reply.Msg)
		}
	}
	return nil, dmerr.NoLeader.Wrap(err, "cannot ask the master how it has ruled on the shards' columns")
}

// withValidator returns a reply's result and msg for some work on a task's validator.
func (w *worker) withValidator(task string, work func(*validator) error) (bool, string) {
	_, subtasks := w.snapshot()
	err := scheduler.NoValidator(task)
	if s := subtasks[task]; s != nil {
		if v := s.currentValidator(); v != nil {
			err = work(v)
		}
	}
	if err != nil {
		return false, unit.Text(dmerr.From(err).Error())
	}
	return true, ""
}

// GetWorkerValidatorStatus reports on a task's validator and its tables.
func (w *worker) GetWorkerValidatorStatus(ctx context.Context, request *pb.GetValidationStatusRequest) (*pb.GetValidationStatusResponse, error) {
	reply := &pb.GetValidationStatusResponse{}
	reply.Result, reply.Msg = w.withValidator(request.TaskName, func(v *validator) error {
		var err error
		if v.stage != pb.Stage_Running {
			err = v.Refresh(ctx)
		}
		reply.Validators = []*pb.ValidationStatus{v.status()}
		reply.TableStatuses = slices.DeleteFunc(slices.Clone(v.Tables()), func(table *pb.ValidationTableStatus) bool {
			return request.FilterStatus != pb.Stage_InvalidStage && table.Stage != request.FilterStatus
		})
		return err
	})
	return reply, nil
}

// GetValidatorError lists the wrong rows that it has found.
func (w *worker) GetValidatorError(ctx context.Context, request *pb.GetValidationErrorRequest) (*pb.GetValidationErrorResponse, error) {
	reply := &pb.GetValidationErrorResponse{}
	reply.Result, reply.Msg = w.withValidator(request.TaskName, func(v *validator) (err error) {
		reply.Error, err = v.Errors(ctx, request.ErrState)
		return err
	})
	return reply, nil
}

// OperateValidatorError ignores, resolves or clears those.
func (w *worker) OperateValidatorError(ctx context.Context, request *pb.OperateValidationErrorRequest) (*pb.OperateValidationErrorResponse, error) {
	reply := &pb.OperateValidationErrorResponse{}
	reply.Result, reply.Msg = w.withValidator(request.TaskName, func(v *validator) error {
		known, err := v.Operate(ctx, request)
		reply.Unknown = !known
		return err
	})
	return reply, nil
}

// UpdateValidator gives it the position of a cut-over.
func (w *worker) UpdateValidator(_ context.Context, request *pb.UpdateValidationWorkerRequest) (*pb.CommonWorkerResponse, error) {
	source, _ := w.snapshot()
	reply := &pb.CommonWorkerResponse{Source: source, Worker: w.cfg.Name}
	reply.Result, reply.Msg = w.withValidator(request.TaskName, func(v *validator) error {
		if v.stage != pb.Stage_Running {
			return dmerr.BadRequest.New("the validator of task %q is stopped", request.TaskName).Fix("Run `validation start %s` first.", request.TaskName)
		}
		return v.SetCutover(request.BinlogPos, request.BinlogGTID)
	})
	return reply, nil
}
