package httpapi

import (
	"context"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/internal/front/httpapi/spec"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pb"
)

func tableOf(table *spec.TargetTable) schema.Name {
	return schema.Name{Schema: value(table).Schema, Table: value(table).Table}
}

func (a api) VerifyTask(ctx context.Context, request spec.VerifyTaskRequestObject) (spec.VerifyTaskResponseObject, error) {
	var last *pb.VerifyTaskResponse
	selection := control.Selection{Task: request.TaskName, Sources: value(request.Body.SourceNameList)}
	if err := a.actions(ctx).VerifyTable(ctx, selection, tableOf(request.Body.Target), keepLast(&last)); err != nil {
		return nil, err
	}
	return spec.VerifyTask200JSONResponse{Equal: last.Result, Text: last.Msg, Tables: each(last.Tables, verdictJSON)}, nil
}

func verdictJSON(v *pb.TableVerdict) spec.TableVerdict {
	return spec.TableVerdict{Target: v.Target, Equal: v.Equal, Rows: v.Rows, Missing: v.Missing, Changed: v.Changed, Extra: v.Extra, Differences: list(v.Differences)}
}

func (a api) ResyncTask(ctx context.Context, request spec.ResyncTaskRequestObject) (spec.ResyncTaskResponseObject, error) {
	var last *pb.ResyncResponse
	body := request.Body
	err := a.actions(ctx).Resync(ctx, control.ResyncRequest{
		Task: request.TaskName, Target: tableOf(body.Target), DeleteExtra: value(body.DeleteExtra), KeepRetired: value(body.KeepRetired),
		DryRun: value(body.DryRun), Wait: value(body.Wait),
	}, keepLast(&last))
	if err != nil {
		return nil, err
	}
	if !last.Result {
		return nil, dmerr.NotCaughtUp.New("the resync is stored, but cannot go on: %s", last.Msg).Fix("Remove the obstacle; the resync then goes on by itself.")
	}
	return spec.ResyncTask200JSONResponse{Text: last.Msg, Tables: each(last.Tables, func(t *pb.TableResync) spec.TableResync {
		return spec.TableResync{Target: t.Target, Inserted: t.Inserted, Updated: t.Updated, Deleted: t.Deleted, Extra: t.Extra}
	})}, nil
}

// keepLast passes over the progress of long work. Its last report holds the whole result.
func keepLast[Report any](last *Report) func(Report) error {
	return func(report Report) error {
		*last = report
		return nil
	}
}
