package ctl

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/front/health"
	"github.com/shardmerge/dm/dm/pb"
)

const removeMetaHelp = "also remove the task's checkpoints, rulings and history"

func (a *app) finishTask() *cobra.Command {
	var timeout time.Duration
	request := &pb.FinishTaskRequest{}
	cmd := &cobra.Command{
		Use: "finish-task <task|task-file>", Short: "Cut over: wait, verify, raise the AUTO_INCREMENT counters and stop the task", Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(a.sources) > 0 {
				return misuse(cmd, "a task is finished on all its sources at once, so --source cannot be given")
			}
			if timeout < 0 {
				return misuse(cmd, "--timeout is negative")
			}
			if request.Task, err = taskName(args); err != nil {
				return err
			}
			request.TimeoutMilliseconds = timeout.Milliseconds()
			last, err := follow(a, cmd, pb.MasterClient.FinishTask, request, "query-status shows whether the task is still there")
			if err != nil {
				return err
			}
			if a.screen.tables() {
				return a.show(last.Result, func(s *sheet) { s.finished(last) })
			}
			return a.printLast(last)
		},
	}
	flags := cmd.Flags()
	flags.DurationVar(&timeout, "timeout", time.Minute, "how long to wait for the task to catch up")
	flags.BoolVar(&request.RemoveMeta, "remove-meta", false, removeMetaHelp)
	flags.BoolVar(&request.AcceptDefinitions, "accept-definitions", false, "finish although the target's definitions fall short of the shards'")
	flags.BoolVar(&request.AcceptExtra, "accept-extra", false, "finish although the target has rows that no shard has")
	flags.BoolVar(&request.DryRun, "dry-run", false, "check everything, and change nothing")
	return cmd
}

func (s *sheet) finished(reply *pb.FinishTaskResponse) {
	if reply.Result {
		s.summary(true, reply.Msg)
	} else {
		refusal := dmerr.Parse(reply.Msg)
		s.summary(false, refusal.Plain()+"\n"+refusal.Remedy)
	}
	var waits, counters []string
	for _, source := range reply.Sources {
		waits = append(waits, source.Source+": "+dmerr.Parse(source.Msg).Plain())
	}
	for _, counter := range reply.Counters {
		counters = append(counters, fmt.Sprint(counter.Target, ": ", counter.Next))
	}
	for _, part := range []struct {
		title string
		lines []string
	}{
		{"Sources", waits}, {"Rows that differ", health.Examples(reply.Tables)}, {"Definitions that differ", reply.Definitions},
		{"Not carried over", reply.NotCarriedOver}, {"Next AUTO_INCREMENT values", counters},
	} {
		if len(part.lines) > 0 {
			s.gap()
			s.line("%s", part.title)
			s.lines("    ", strings.Join(part.lines, "\n"))
		}
	}
}
