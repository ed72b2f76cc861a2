package console

import (
	"cmp"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/internal/front/health"
	"github.com/shardmerge/dm/dm/pb"
)

// assess judges a task, or all of them, and adds a sample to each one's trend.
func (r request) assess(task string) ([]*health.Task, error) {
	statuses, err := r.actions.Status(r.ctx, control.Selection{Task: task})
	if err != nil {
		return nil, err
	}
	sources := make([]*pb.QueryStatusResponse, len(statuses))
	for i, status := range statuses {
		sources[i] = &pb.QueryStatusResponse{Result: status.Err == nil, SourceStatus: status.Source, SubTaskStatus: status.Subtasks}
		if err := cmp.Or(status.Err, status.Unserved); err != nil {
			sources[i].Msg = err.Error()
		}
	}
	tasks := health.Assess(sources)
	for _, task := range tasks {
		r.trends.add(task, time.Now())
	}
	return tasks, nil
}

// taskView is a task as the pages show it.
type taskView struct {
	*health.Task
	Plots    []plot
	Problems few[health.Problem]
	Copies   few[health.Copy]
}

func (r request) view(task *health.Task, problems int) taskView {
	samples := r.trends.of(task.Name)
	return taskView{Task: task, Problems: fewOf(task.Problems, problems), Copies: fewOf(task.Copies, listed), Plots: []plot{
		plotOf("Lag", task.LagText(), samples, func(s sample) int64 { return s.lag }, health.Seconds),
		plotOf("Rows a second", humanize.Comma(task.Rate), samples, func(s sample) int64 { return s.rate }, humanize.Comma),
	}}
}

func (r request) viewOf(task string) (taskView, error) {
	tasks, err := r.assess(task)
	if err != nil {
		return taskView{}, err
	}
	if len(tasks) == 0 {
		return taskView{}, dmerr.WorkerDown.New("no worker has taken up task %q yet", task).Fix("Look at the workers if this lasts.")
	}
	return r.view(tasks[0], listed), nil
}

// CanPause reports whether the task may be running on some source.
func (v taskView) CanPause() bool {
	return slices.ContainsFunc(v.Subtasks, func(s health.Subtask) bool {
		return !slices.Contains([]pb.Stage{pb.Stage_Paused, pb.Stage_Stopped, pb.Stage_Finished}, s.Stage)
	})
}

func overview(r request) (page, error) {
	tasks, err := r.assess("")
	if err != nil {
		return page{}, err
	}
	var data struct {
		Tasks   []taskView
		Unwell  int
		Sources int
	}
	for _, task := range tasks {
		if data.Tasks = append(data.Tasks, r.view(task, 1)); task.Level != health.Well {
			data.Unwell++
		}
	}
	if len(tasks) == 0 {
		var sources []control.Source
		sources, err = r.actions.SourceSettings(r.ctx)
		data.Sources = len(sources)
	}
	return page{"tasks", "Tasks", data}, err
}

func taskPage(r request) (page, error) {
	name, err := r.task()
	if err != nil {
		return page{}, err
	}
	view, err := r.viewOf(name)
	if err != nil {
		return page{}, err
	}
	locks, err := r.actions.LockViews(r.ctx, control.LockQuery{LockOrTask: name, Shards: 1})
	return page{"task", name, struct {
		taskView
		Locks few[*pb.LockView]
	}{view, fewOf(locks, listed)}}, err
}
