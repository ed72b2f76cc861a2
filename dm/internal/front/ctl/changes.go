package ctl

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardmerge/dm/dm/pb"
)

func (a *app) updateTask() *cobra.Command {
	request := &pb.ReviseTaskRequest{}
	cmd := &cobra.Command{
		Use: "update-task <task-file>", Short: "Change a task's tables, sources, rules or target password while it runs", Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if request.Task, err = readForMaster(args[0], taskDatabase); err != nil {
				return err
			}
			request.Sources = a.sources
			return ask(a, cmd, pb.MasterClient.ReviseTask, request)
		},
	}
	cmd.Flags().BoolVar(&request.DryRun, "dry-run", false, "show what would change, and change nothing")
	return cmd
}

func (a *app) waitTask() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use: "wait-task <task|task-file>", Short: "Wait until all that the sources have committed is in the target", Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			task, err := taskName(args)
			if err != nil {
				return err
			}
			if timeout < 0 {
				return misuse(cmd, "--timeout is negative")
			}
			var answer *pb.WaitTaskResponse
			err = a.withMaster(cmd, max(timeout, timeout+defaultTimeout), func(ctx context.Context, master pb.MasterClient) (err error) {
				answer, err = master.WaitTask(ctx, &pb.WaitTaskRequest{Task: task, Sources: a.sources, TimeoutMilliseconds: timeout.Milliseconds()})
				return err
			})
			if err != nil {
				return err
			}
			return a.printReply(answer)
		},
	}
	cmd.Flags().DurationVar(&timeout, "timeout", time.Minute, "how long to wait; 0 looks once")
	return cmd
}
