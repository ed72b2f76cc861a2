package httpapi

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/internal/front/httpapi/spec"
	"github.com/shardmerge/dm/dm/internal/front/web"
)

func (a api) ListTasks(ctx context.Context, request spec.ListTasksRequestObject) (spec.ListTasksResponseObject, error) {
	stage, withStatus := request.Params.Stage, value(request.Params.WithStatus)
	if stage != nil && !stage.Valid() {
		return nil, dmerr.BadRequest.New("%q is not a stage", *stage).Fix("Use Running, Stopped or Finished.")
	}
	tasks, err := a.actions(ctx).Tasks(ctx, "")
	var statuses []*control.SourceStatus
	if err == nil && (withStatus || stage != nil) {
		statuses, err = a.actions(ctx).Status(ctx, control.Selection{})
	}
	shown := []spec.Task{}
	for _, task := range tasks {
		status := taskStatusJSON(task, statuses)
		if sources := request.Params.SourceNameList; sources != nil && !alike(*sources, control.SourcesIn(task.Subtasks)) ||
			stage != nil && slices.ContainsFunc(status, func(s spec.SubtaskStatus) bool { return s.Stage != string(*stage) }) {
			continue
		}
		if shown = append(shown, taskJSON(task.Subtasks)); withStatus {
			shown[len(shown)-1].StatusList = &status
		}
	}
	return spec.ListTasks200JSONResponse{Total: len(shown), Data: shown}, err
}

func (a api) GetTask(ctx context.Context, request spec.GetTaskRequestObject) (spec.GetTaskResponseObject, error) {
	task, err := a.task(ctx, request.TaskName)
	if err != nil {
		return nil, err
	}
	shown := taskJSON(task.Subtasks)
	if value(request.Params.WithStatus) {
		var statuses []*control.SourceStatus
		statuses, err = a.actions(ctx).Status(ctx, control.Selection{Task: task.Name})
		shown.StatusList = new(taskStatusJSON(task, statuses))
	}
	return spec.GetTask200JSONResponse(shown), err
}

func (a api) GetTaskStatus(ctx context.Context, request spec.GetTaskStatusRequestObject) (spec.GetTaskStatusResponseObject, error) {
	task, err := a.task(ctx, request.TaskName)
	if err != nil {
		return nil, err
	}
	statuses, err := a.actions(ctx).Status(ctx, control.Selection{Task: task.Name, Sources: value(request.Params.SourceNameList)})
	shown := taskStatusJSON(task, statuses)
	return spec.GetTaskStatus200JSONResponse{Total: len(shown), Data: shown}, err
}

func (a api) task(ctx context.Context, name string) (control.Task, error) {
	tasks, err := a.actions(ctx).Tasks(ctx, name)
	if err != nil {
		return control.Task{}, err
	}
	return tasks[0], nil
}

func (a api) CreateTask(ctx context.Context, request spec.CreateTaskRequestObject) (spec.CreateTaskResponseObject, error) {
	given, err := a.withTemplateSecrets(ctx, request.Body.Task)
	if err != nil {
		return nil, err
	}
	task, notices, err := taskOf(given, nil)
	if err != nil {
		return nil, err
	}
	warn(ctx, notices...)
	created, err := a.actions(ctx).CreateTask(ctx, task)
	outcome, err := a.storedTask(ctx, task.Name, created, err)
	return spec.CreateTask201JSONResponse(outcome), err
}

func (a api) UpdateTask(ctx context.Context, request spec.UpdateTaskRequestObject) (spec.UpdateTaskResponseObject, error) {
	if err := sameName("task", request.TaskName, request.Body.Task.Name); err != nil {
		return nil, err
	}
	before, err := a.task(ctx, request.TaskName)
	if err != nil {
		return nil, err
	}
	task, notices, err := taskOf(request.Body.Task, before.Subtasks)
	if err != nil {
		return nil, err
	}
	warn(ctx, notices...)
	updated, err := a.actions(ctx).ChangeTask(ctx, task, false)
	outcome, err := a.storedTask(ctx, task.Name, updated.Started, err)
	return spec.UpdateTask200JSONResponse(outcome), err
}

// storedTask ends an action that checks and stores a task.
func (a api) storedTask(ctx context.Context, name string, result control.Started, err error) (spec.TaskOutcome, error) {
	if dmerr.CheckFailed.Has(err) {
		err = dmerr.CheckFailed.Wrap(errors.New(result.Report), "task %q has failed its checks", name).Fix("Mend each error; it comes with its remedy.")
	}
	if err := stored(ctx, result.Sources, err); err != nil {
		return spec.TaskOutcome{}, web.WithoutLine(err)
	}
	warn(ctx, result.Notices...)
	task, err := a.task(ctx, name)
	if err != nil {
		return spec.TaskOutcome{}, err
	}
	return spec.TaskOutcome{Task: taskJSON(task.Subtasks), CheckResult: result.Report}, nil
}

func (a api) DeleteTask(ctx context.Context, request spec.DeleteTaskRequestObject) (spec.DeleteTaskResponseObject, error) {
	notices, err := a.actions(ctx).DeleteTask(ctx, request.TaskName, value(request.Params.Force))
	warn(ctx, notices...)
	return spec.DeleteTask204Response{}, err
}

func (a api) StartTask(ctx context.Context, request spec.StartTaskRequestObject) (spec.StartTaskResponseObject, error) {
	body := request.Body
	if err := needless(ctx, "safe_mode_time_duration", body.SafeModeTimeDuration, "no row is applied twice"); err != nil {
		return nil, err
	}
	results, err := a.actions(ctx).RunTask(ctx, control.RunRequest{
		Selection: control.Selection{Task: request.TaskName, Sources: value(body.SourceNameList)},
		StartTime: value(body.StartTime), RemoveMeta: value(body.RemoveMeta),
	})
	return spec.StartTask200Response{}, stored(ctx, results, err)
}

func (a api) StopTask(ctx context.Context, request spec.StopTaskRequestObject) (spec.StopTaskResponseObject, error) {
	if err := needless(ctx, "timeout_duration", request.Body.TimeoutDuration, "a task can stop within a transaction and lose nothing"); err != nil {
		return nil, err
	}
	results, err := a.actions(ctx).PauseTask(ctx, control.Selection{Task: request.TaskName, Sources: value(request.Body.SourceNameList)})
	return spec.StopTask200Response{}, stored(ctx, results, err)
}

// needless checks a duration that only stock DM has a use for, and says so.
func needless(ctx context.Context, field string, duration *string, why string) error {
	if value(duration) == "" {
		return nil
	}
	if _, err := time.ParseDuration(*duration); err != nil {
		return dmerr.BadRequest.New("%s is not a duration", field).Fix("Leave it out: %s.", why)
	}
	warn(ctx, field+" has no effect: "+why)
	return nil
}

func (a api) ConvertTask(ctx context.Context, request spec.ConvertTaskRequestObject) (spec.ConvertTaskResponseObject, error) {
	var (
		task    *config.Task
		notices []string
		err     error
	)
	switch body := request.Body; {
	case body.TaskConfigFile != nil && body.Task == nil:
		task, err = config.ParseTask(*body.TaskConfigFile)
	case body.TaskConfigFile == nil && body.Task != nil:
		task, notices, err = taskOf(*body.Task, nil)
	default:
		err = dmerr.BadRequest.New("the request needs exactly one of task and task_config_file").Fix("Give the form that you have.")
	}
	if err != nil {
		return nil, err
	}
	subtasks, err := task.Subtasks()
	if err != nil {
		return nil, err
	}
	warn(ctx, append(notices, task.Notices()...)...)
	warnOfUnshown(ctx, subtasks)
	file, err := config.TaskYAML(subtasks)
	return spec.ConvertTask200JSONResponse{Task: taskJSON(subtasks), TaskConfigFile: file}, err
}

func warnOfUnshown(ctx context.Context, subtasks []*config.Subtask) {
	if keys := unshown(subtasks); len(keys) > 0 {
		warn(ctx, "the JSON of task "+subtasks[0].Name+" does not hold all of its "+strings.Join(keys, ", "))
	}
}
