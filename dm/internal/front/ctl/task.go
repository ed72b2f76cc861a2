package ctl

import (
	"cmp"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/shardmerge/dm/dm/pb"
)

const startTimeHelp = "begin at the first binlog event from this time on, as '2024-05-01 13:00:00'"

func (a *app) startTask() *cobra.Command {
	request := &pb.StartTaskRequest{}
	cmd := &cobra.Command{
		Use: "start-task <task-file>", Short: "Start a task, from its checkpoint if it has one", Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if request.Task, err = readForMaster(args[0], taskDatabase); err != nil {
				return err
			}
			request.Sources = a.sources
			if request.Resync {
				return ask(a, cmd, pb.MasterClient.ReviveTask, request)
			}
			return ask(a, cmd, pb.MasterClient.StartTask, request)
		},
	}
	cmd.Flags().BoolVar(&request.RemoveMeta, "remove-meta", false, "forget the task's checkpoints, rulings and waivers first")
	cmd.Flags().BoolVar(&request.Resync, "resync", false, "mend every table; a source whose checkpoint is lost goes on from the present")
	cmd.Flags().StringVar(&request.StartTime, "start-time", "", startTimeHelp)
	return cmd
}

func (a *app) checkTask() *cobra.Command {
	request := &pb.CheckTaskRequest{}
	cmd := &cobra.Command{
		Use: "check-task <task-file>", Short: "Check a task and its databases without starting it",
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if request.Task, err = readForMaster(args[0], taskDatabase); err != nil {
				return err
			}
			request.Sources = a.sources
			// On the wire, zero stands for the default.
			request.ErrCnt, request.WarnCnt = cmp.Or(request.ErrCnt, -1), cmp.Or(request.WarnCnt, -1)
			return ask(a, cmd, pb.MasterClient.CheckTask, request)
		},
	}
	cmd.Flags().Int64VarP(&request.ErrCnt, "error", "e", 10, "show at most this many errors")
	cmd.Flags().Int64VarP(&request.WarnCnt, "warn", "w", 10, "show at most this many warnings")
	cmd.Flags().StringVar(&request.StartTime, "start-time", "", startTimeHelp)
	return cmd
}

func (a *app) pauseTask() *cobra.Command {
	return a.operateTask("pause-task", "Pause a task, or every task of one source", pb.TaskOp_Pause)
}

func (a *app) resumeTask() *cobra.Command {
	return a.operateTask("resume-task", "Resume a task, or every task of one source; retry blocked shards", pb.TaskOp_Resume)
}

func (a *app) stopTask() *cobra.Command {
	cmd := a.operateTask("stop-task", "Remove a task, or every task of one source; checkpoints stay", pb.TaskOp_Delete)
	removeMeta, stop := cmd.Flags().Bool("remove-meta", false, removeMetaHelp), cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if !*removeMeta {
			return stop(cmd, args)
		}
		if len(args) == 0 || len(a.sources) > 0 {
			return misuse(cmd, "--remove-meta is for one whole task: name it, and no source")
		}
		request := &pb.RemoveTaskRequest{}
		if request.Name, err = taskName(args); err == nil && request.Name != args[0] {
			request.File, err = readForMaster(args[0], taskDatabase)
		}
		if err != nil {
			return err
		}
		return ask(a, cmd, pb.MasterClient.RemoveTask, request)
	}
	return cmd
}

func (a *app) operateTask(name, short string, op pb.TaskOp) *cobra.Command {
	var batch int
	cmd := &cobra.Command{
		Use: name + " [task|task-file]", Short: short, Args: arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			task, err := taskName(args)
			switch {
			case err != nil:
				return err
			case batch < 1:
				return misuse(cmd, "--batch-size must be at least 1")
			case len(args) == 1:
				a.noEffect(cmd, "when a task is named", "batch-size")
				return ask(a, cmd, pb.MasterClient.OperateTask, &pb.OperateTaskRequest{Op: op, Name: task, Sources: a.sources})
			case len(a.sources) != 1:
				return misuse(cmd, "name a task, or exactly one --source to mean all of its tasks")
			}
			return a.operateTasksOfSource(cmd, op, batch)
		},
	}
	cmd.Flags().IntVar(&batch, "batch-size", 5, "with no task named, how many of the source's tasks to handle at once")
	return cmd
}

func (a *app) operateTasksOfSource(cmd *cobra.Command, op pb.TaskOp, batch int) error {
	status, err := call(a, cmd, pb.MasterClient.QueryStatus, &pb.QueryStatusListRequest{Sources: a.sources})
	if err != nil {
		return err
	}
	if !succeeded(status) {
		return a.printReply(status)
	}
	tasks := slices.Sorted(maps.Keys(subtasksByTask(status)))
	outcomes := make([]object, len(tasks))
	successes := make([]bool, len(tasks))
	var running errgroup.Group
	running.SetLimit(batch)
	for i, task := range tasks {
		running.Go(func() error {
			answer, err := call(a, cmd, pb.MasterClient.OperateTask, &pb.OperateTaskRequest{Op: op, Name: task, Sources: a.sources})
			if err != nil {
				answer = &pb.OperateTaskResponse{Op: op, Msg: err.Error()}
			}
			outcomes[i] = append(object{{"task", task}}, messageJSON(answer.ProtoReflect(), false)...)
			successes[i] = succeeded(answer)
			return nil
		})
	}
	_ = running.Wait() // Each task's failure is in its outcome.
	success := !slices.Contains(successes, false)
	return a.print(object{{"result", success}, {"msg", ""}, {"tasks", outcomes}}, success)
}
