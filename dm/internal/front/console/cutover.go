package console

import (
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/control"
)

func cutOverPage(r request) (page, error) { return r.formPage("cut-over", "Cut over") }

func cutOver(r request) (outcome, error) {
	timeout, err := time.ParseDuration(r.Get("timeout"))
	if err != nil || timeout <= 0 {
		return outcome{}, dmerr.BadRequest.New("%q is not a time to wait", r.Get("timeout")).Fix("Write it as 30s or 10m.")
	}
	finished, err := r.actions.FinishTask(r.ctx, control.FinishRequest{
		Task: r.Get("task"), Timeout: timeout, RemoveMeta: r.Has("remove-meta"),
		AcceptDefinitions: r.Has("accept-definitions"), AcceptExtra: r.Has("accept-extra"),
	}, r.progress)
	result := summary(err == nil, finished.Message).on(finished.Sources)
	if len(finished.Tables) > 0 {
		result = result.withVerdicts(finished.Tables)
	}
	result.Notes = append(result.Notes, finished.Definitions...)
	for _, left := range finished.NotCarriedOver {
		result.Notes = append(result.Notes, "Not carried over: "+left)
	}
	// What the operator still has to do must stay on the page.
	if err == nil && len(result.Notes) == 0 {
		result.next = Root
	}
	return result, err
}
