package console

import (
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/internal/front/health"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pb"
)

func repairPage(r request) (page, error) { return r.formPage("repair", "Verify and resync") }

// formPage is a page that shows a task's state beside a form.
func (r request) formPage(file, title string) (page, error) {
	name, err := r.task()
	if err != nil {
		return page{}, err
	}
	view, err := r.viewOf(name)
	return page{file, title + " " + name, view}, err
}

// target is zero for all tables.
func (r request) target() (schema.Name, error) {
	name := schema.Name{Schema: r.Get("database"), Table: r.Get("table")}
	if (name.Schema == "") != (name.Table == "") {
		return name, dmerr.BadRequest.New("a target table is named by its database and its name").Fix("Give both, or neither for all tables.")
	}
	return name, nil
}

func verify(r request) (result outcome, err error) {
	target, err := r.target()
	if err != nil {
		return result, err
	}
	err = r.actions.VerifyTable(r.ctx, control.Selection{Task: r.Get("task")}, target, func(report *pb.VerifyTaskResponse) error {
		if report.Done {
			result = summary(report.Result, report.Msg).withVerdicts(report.Tables)
		}
		return r.progress(report.Progress)
	})
	return result, err
}

// summary takes the first line of control's message for the title.
func summary(well bool, message string) outcome {
	lines := strings.Split(message, "\n")
	result := outcome{Title: lines[0], Notes: lines[1:]}
	if !well {
		result.Level = health.Trouble
	}
	return result
}

func (o outcome) withVerdicts(tables []*pb.TableVerdict) outcome {
	var rows [][]string
	for _, t := range health.UnequalFirst(tables) {
		rows = append(rows, health.VerdictRow(t))
	}
	o.Head, o.Rows = []string{"Table", "Verdict", "Rows", "Missing", "Changed", "Extra"}, fewOf(rows, 10*listed)
	o.Report = strings.Join(fewOf(health.Examples(tables), listed).First, "\n")
	return o
}

func resync(r request) (result outcome, err error) {
	target, err := r.target()
	if err != nil {
		return result, err
	}
	request := control.ResyncRequest{Task: r.Get("task"), Target: target, DeleteExtra: r.Has("delete-extra"), Wait: true}
	if r.Has("delete-retired") && !request.DeleteExtra {
		return result, dmerr.BadRequest.New("a dropped shard's rows are deleted only with the other rows that no shard has").Fix("Tick both, or neither.")
	}
	request.KeepRetired = request.DeleteExtra && !r.Has("delete-retired")
	err = r.actions.Resync(r.ctx, request, func(report *pb.ResyncResponse) error {
		if report.Done {
			var rows [][]string
			for _, t := range health.MendedFirst(report.Tables) {
				rows = append(rows, health.ResyncRow(t))
			}
			result = summary(report.Result, report.Msg)
			result.Head, result.Rows = []string{"Table", "Inserted", "Updated", "Deleted", "Extra, kept"}, fewOf(rows, 10*listed)
		}
		return r.progress(report.Progress)
	})
	return result, err
}
