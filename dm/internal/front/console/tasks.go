package console

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/internal/front/health"
	"github.com/shardmerge/dm/dm/pb"
)

const sampleTask = `name: merge
task-mode: all          # copy the rows that exist, then follow the binlog
shard-mode: optimistic  # leave this out if no tables are merged

target-database: {host: 127.0.0.1, port: 4000, user: root, password: ""}

mysql-instances:
%s
block-allow-list:
  shards: {do-dbs: ["db*"]}

routes:
  databases: {schema-pattern: "db*", target-schema: merged}
`

func newTaskPage(r request) (page, error) {
	sources, err := r.actions.SourceSettings(r.ctx)
	var instances strings.Builder
	for _, source := range sources {
		fmt.Fprintf(&instances, "  - {source-id: %q, block-allow-list: shards, route-rules: [databases]}\n", source.SourceID)
	}
	return page{"task-new", "New task", struct {
		File    string
		Sources int
	}{fmt.Sprintf(sampleTask, &instances), len(sources)}}, err
}

func editTaskPage(r request) (page, error) {
	name, err := r.task()
	if err != nil {
		return page{}, err
	}
	file, err := r.actions.TaskConfig(r.ctx, name)
	return page{"task-edit", "Change " + name, struct{ Name, File string }{name, file}}, err
}

func checkTask(r request) (outcome, error) {
	checked, err := r.actions.CheckTask(r.ctx, control.CheckRequest{File: r.Get("file")})
	result := outcome{Title: "The checks have passed. Nothing is started yet.", Notes: checked.Notices, Report: checked.Report}
	if !checked.Passed {
		result.Level, result.Title = health.Trouble, "The checks have failed."
	}
	return result, err
}

func startTask(r request) (outcome, error) {
	task, err := config.ParseTask(r.Get("file"))
	if err != nil {
		return outcome{}, err
	}
	started, err := r.actions.StartTask(r.ctx, control.StartRequest{File: r.Get("file"), RemoveMeta: r.Has("remove-meta")})
	return stored("The task is started.", task.Name, started, err)
}

// stored ends an action that checks and stores a task.
func stored(title, task string, started control.Started, err error) (outcome, error) {
	if dmerr.CheckFailed.Has(err) {
		err = dmerr.CheckFailed.New("task %q has failed its checks", task).Fix("Mend each error below; it comes with its remedy.")
	}
	return outcome{Title: title, Notes: started.Notices, Report: started.Report, next: link("task", "task", task)}.on(started.Sources), err
}

var changeWords = map[pb.TaskChange_Kind]string{
	pb.TaskChange_AddSource: "add the source", pb.TaskChange_RemoveSource: "remove the source", pb.TaskChange_SetKey: "set",
	pb.TaskChange_AddTable: "add", pb.TaskChange_RemoveTable: "remove", pb.TaskChange_RerouteTable: "reroute",
}

func updateTask(r request) (outcome, error) {
	task, err := config.ParseTask(r.Get("file"))
	if err != nil {
		return outcome{}, err
	}
	if task.Name != r.Get("task") {
		return outcome{}, dmerr.BadRequest.New("the file is that of task %q, and this page changes %q", task.Name, r.Get("task")).
			Fix("Keep the name: a task cannot be renamed.")
	}
	updated, err := r.actions.ChangeTask(r.ctx, task, !r.Has("apply"))
	result, err := stored("The task is changed.", task.Name, updated.Started, err)
	rows := make([][]string, len(updated.Changes))
	for i, change := range updated.Changes {
		rows[i] = []string{change.Source, changeWords[change.Kind], cmp.Or(change.Table, change.Key), change.Target}
	}
	result.Head, result.Rows = []string{"Source", "Change", "Table or key", "Target"}, fewOf(rows, 10*listed)
	switch {
	case len(rows) == 0:
		result.Title, result.next = "The file changes nothing.", ""
	case !r.Has("apply"):
		result.Title, result.next = "This is what would change. Nothing has yet.", ""
	}
	return result, err
}

func pauseTask(r request) (outcome, error) {
	results, err := r.actions.PauseTask(r.ctx, control.Selection{Task: r.Get("task")})
	return outcome{Title: "The task is paused, and keeps its place."}.on(results), err
}

func resumeTask(r request) (outcome, error) {
	results, err := r.actions.ResumeTask(r.ctx, control.Selection{Task: r.Get("task")})
	return outcome{Title: "The task is resumed, and tries its blocked shards again."}.on(results), err
}

func stopTask(r request) (outcome, error) {
	results, err := r.actions.StopTask(r.ctx, control.Selection{Task: r.Get("task")})
	return outcome{Title: "Task " + r.Get("task") + " is stopped. Started again, it goes on from its checkpoint.", next: Root}.on(results), err
}
