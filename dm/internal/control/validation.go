package control

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/pb"
)

// ValidationRequest starts the validators of a task, or of all tasks if none is named.
type ValidationRequest = scheduler.ValidationRequest

// StartValidation starts validators, or lets stopped ones go on.
func (s *Service) StartValidation(ctx context.Context, request ValidationRequest) ([]SourceResult, error) {
	if request.Mode = strings.ToLower(request.Mode); !slices.Contains([]string{"", config.ValidateFull, config.ValidateFast}, request.Mode) {
		return nil, dmerr.BadRequest.New("%q is not a mode of validation", request.Mode).Fix("Use full or fast.")
	}
	if err := checkStartTime(request.StartTime, config.ModeAll); err != nil {
		return nil, err
	}
	revision, subtasks, err := s.scheduler.StartValidators(ctx, request)
	if err != nil {
		return nil, err
	}
	return s.announceValidators(ctx, revision, subtasks, "started")
}

// StopValidation stops the validators of a task, or of all tasks if none is named.
func (s *Service) StopValidation(ctx context.Context, selection Selection) ([]SourceResult, error) {
	revision, subtasks, err := s.scheduler.StopValidators(ctx, selection.Task, selection.Sources)
	if err != nil {
		return nil, err
	}
	return s.announceValidators(ctx, revision, subtasks, "stopped")
}

// announceValidators has the workers read a change, so that the next command finds it carried out.
func (s *Service) announceValidators(ctx context.Context, revision int64, subtasks []*config.Subtask, verb string) ([]SourceResult, error) {
	cluster, err := s.scheduler.Load(ctx)
	if err != nil {
		return nil, err
	}
	return each(subtasks, func(subtask *config.Subtask) SourceResult {
		s.logger.Info("validator "+verb, zap.String("task", subtask.Name), zap.String("source", subtask.SourceID))
		result := resultOf(cluster, subtask.SourceID)
		result.Text = "The validator of task " + subtask.Name + " is " + verb + "."
		if _, err := s.queryWorker(rpc.WithRevision(ctx, revision), cluster, subtask.SourceID, subtask.Name); err != nil {
			result.Text = "The change is stored, and the source's next worker will follow it. " + err.Error()
		}
		return result
	}), nil
}

// keepValidator carries over to a subtask's new version what `validation start` has set, and no file says.
// It reports whether that keeps a validator which the file lacks.
func keepValidator(before, after *config.Subtask) (kept bool) {
	if after.Validator.StartTime = before.Validator.StartTime; after.Validator.On() {
		return false
	}
	after.Validator.Mode = cmp.Or(before.Validator.Mode, after.Validator.Mode)
	return after.Validator.On()
}

// UpdateValidation gives validators the position of a cut-over, which they check up to without pause.
func (s *Service) UpdateValidation(ctx context.Context, request *pb.UpdateValidationRequest) ([]SourceResult, error) {
	return s.askWorkers(ctx, Selection{request.TaskName, request.Sources},
		func(ctx context.Context, client pb.WorkerClient, _ string) (*pb.CommonWorkerResponse, error) {
			return client.UpdateValidator(ctx, &pb.UpdateValidationWorkerRequest{TaskName: request.TaskName, BinlogPos: request.BinlogPos, BinlogGTID: request.BinlogGTID})
		})
}

// ValidationStatus reports on a task's validators and their tables. It fills in what it can even with an error.
func (s *Service) ValidationStatus(ctx context.Context, request *pb.GetValidationStatusRequest) ([]*pb.ValidationStatus, []*pb.ValidationTableStatus, error) {
	answers, err := askValidators(ctx, s, request.TaskName, func(ctx context.Context, client pb.WorkerClient) (*pb.GetValidationStatusResponse, error) {
		return client.GetWorkerValidatorStatus(ctx, request)
	})
	var validators []*pb.ValidationStatus
	var tables []*pb.ValidationTableStatus
	for _, answer := range answers {
		validators, tables = append(validators, answer.Validators...), append(tables, answer.TableStatuses...)
	}
	return validators, tables, err
}

// ValidationErrors lists the wrong rows that a task's validators have found.
func (s *Service) ValidationErrors(ctx context.Context, request *pb.GetValidationErrorRequest) (all []*pb.ValidationError, err error) {
	answers, err := askValidators(ctx, s, request.TaskName, func(ctx context.Context, client pb.WorkerClient) (*pb.GetValidationErrorResponse, error) {
		return client.GetValidatorError(ctx, request)
	})
	for _, answer := range answers {
		all = append(all, answer.Error...)
	}
	return all, err
}

// OperateValidationError ignores, resolves or clears one of those errors, or all.
func (s *Service) OperateValidationError(ctx context.Context, request *pb.OperateValidationErrorRequest) error {
	answers, err := askValidators(ctx, s, request.TaskName, func(ctx context.Context, client pb.WorkerClient) (*pb.OperateValidationErrorResponse, error) {
		return client.OperateValidatorError(ctx, request)
	})
	if err == nil && !slices.ContainsFunc(answers, func(answer *pb.OperateValidationErrorResponse) bool { return !answer.Unknown }) {
		return dmerr.BadRequest.New("task %q has no validation error %d", request.TaskName, request.ErrId).
			Fix("List them with `validation show-error --error all %s`.", request.TaskName)
	}
	return err
}

// askValidators makes a call on each worker that has a validator of the task. It returns the answers
// that are no refusals, and the first failure.
func askValidators[Reply any, Answer interface {
	*Reply
	GetResult() bool
	GetMsg() string
}](ctx context.Context, s *Service, task string, call func(context.Context, pb.WorkerClient) (*Reply, error)) (answers []*Reply, err error) {
	cluster, _, err := s.selectTask(ctx, Selection{Task: task})
	if err != nil {
		return nil, err
	}
	subtasks, err := s.subtasksOf(ctx, task)
	if err != nil {
		return nil, err
	}
	if subtasks = slices.DeleteFunc(subtasks, func(subtask *config.Subtask) bool { return !subtask.Validator.On() }); len(subtasks) == 0 {
		return nil, scheduler.NoValidator(task)
	}
	type outcome struct {
		answer *Reply
		err    error
	}
	for _, o := range each(subtasks, func(subtask *config.Subtask) outcome {
		worker := cluster.WorkerOf(subtask.SourceID)
		if worker == nil {
			return outcome{err: scheduler.NoWorker(subtask.SourceID)}
		}
		answer, err := callWorker(ctx, s.peers, worker, s.patience(), call)
		if err == nil && !Answer(answer).GetResult() {
			err = WorkerRefusal(Answer(answer).GetMsg())
		}
		return outcome{answer, err}
	}) {
		if err = cmp.Or(err, o.err); o.err == nil {
			answers = append(answers, o.answer)
		}
	}
	return answers, err
}

// ColumnMaps lists the columns of a task's shards that do not go to the target by name.
func (s *Service) ColumnMaps(ctx context.Context, task string) (all []*pb.ColumnMap, err error) {
	maps, err := s.optimist.ColumnMaps(ctx, task)
	if err != nil {
		return nil, err
	}
	for source, shards := range maps {
		for name, columns := range shards {
			all = append(all, &pb.ColumnMap{Source: source, Database: name.Schema, Table: name.Table, Columns: columns})
		}
	}
	return all, nil
}
