package console

import (
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/internal/front/health"
)

func cutOverPage(r request) (page, error) { return r.formPage("cut-over", "Cut over") }

func cutOver(r request) (outcome, error) {
	timeout, err := time.ParseDuration(r.Get("timeout"))
	if err != nil || timeout <= 0 {
		return outcome{}, dmerr.BadRequest.New("%q is not a time to wait", r.Get("timeout")).Fix("Write it as 30s or 10m.")
	}
	task := control.Selection{Task: r.Get("task")}
	if err := r.progress("waiting for the task to catch up"); err != nil {
		return outcome{}, err
	}
	if results, err := r.actions.WaitTask(r.ctx, task, timeout); err != nil {
		return outcome{}.on(results), err
	}
	result, err := verify(r)
	if err != nil || result.Level != health.Well {
		result.Remedy = "The task goes on running. Resync the tables that differ, then cut over again."
		return result, err
	}
	results, err := r.actions.StopTask(r.ctx, task)
	result.Title, result.next = "Task "+task.Task+" is finished. "+result.Title, Root
	return result.on(results), err
}
