package ctl

import (
	"strconv"

	"github.com/spf13/cobra"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/pb"
)

var (
	errorStates = map[string]pb.ValidateErrorState{
		"all": pb.ValidateErrorState_InvalidErr, "unprocessed": pb.ValidateErrorState_NewErr,
		"ignored": pb.ValidateErrorState_IgnoredErr, "resolved": pb.ValidateErrorState_ResolvedErr,
	}
	tableStages = map[string]pb.Stage{"": pb.Stage_InvalidStage, "running": pb.Stage_Running, "stopped": pb.Stage_Stopped}
)

func (a *app) validation() *cobra.Command {
	return group("validation", "Check a task's rows continuously, and handle the wrong ones",
		a.startValidation(), a.stopValidation(), a.validationStatus(), a.showValidationErrors(), a.updateValidation(),
		a.operateValidationError("ignore-error", "Accept a wrong row, so that it is not reported again", pb.ValidationErrOp_IgnoreErrOp),
		a.operateValidationError("resolve-error", "Mark a wrong row as mended", pb.ValidationErrOp_ResolveErrOp),
		a.operateValidationError("clear-error", "Forget a wrong row", pb.ValidationErrOp_ClearErrOp))
}

// onTaskOrAll returns a command that takes a task, or --all-task, for which run gets "".
func onTaskOrAll(name, short string, run func(cmd *cobra.Command, task string) error) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use: name + " <task|task-file|--all-task>", Short: short, Args: arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			task, err := taskName(args)
			if err != nil {
				return err
			}
			if all == (task != "") {
				return misuse(cmd, "give either a task or --all-task")
			}
			return run(cmd, task)
		},
	}
	cmd.Flags().BoolVar(&all, "all-task", false, "every task")
	return cmd
}

func (a *app) startValidation() *cobra.Command {
	var mode, startTime string
	cmd := onTaskOrAll("start", "Start a task's validators, or let stopped ones go on", func(cmd *cobra.Command, task string) error {
		request := &pb.StartValidationRequest{TaskName: task, Sources: a.sources}
		if cmd.Flags().Changed("mode") {
			request.Mode = &pb.StartValidationRequest_ModeValue{ModeValue: mode}
		}
		if startTime != "" {
			request.StartTime = &pb.StartValidationRequest_StartTimeValue{StartTimeValue: config.Unquoted(startTime)}
		}
		return ask(a, cmd, pb.MasterClient.StartValidation, request)
	})
	cmd.Flags().StringVar(&mode, "mode", config.ValidateFull, "full compares all values; fast only checks that rows exist")
	cmd.Flags().StringVar(&startTime, "start-time", "", startTimeHelp)
	return cmd
}

func (a *app) stopValidation() *cobra.Command {
	return onTaskOrAll("stop", "Stop a task's validators; their places and errors stay", func(cmd *cobra.Command, task string) error {
		return ask(a, cmd, pb.MasterClient.StopValidation, &pb.StopValidationRequest{TaskName: task, Sources: a.sources})
	})
}

func (a *app) validationStatus() *cobra.Command {
	var stage string
	cmd := &cobra.Command{
		Use: "status <task|task-file>", Short: "Show a task's validators, and which tables they check", Args: arguments(1, 1), PreRun: a.takesNoSource,
		RunE: func(cmd *cobra.Command, args []string) error {
			filter, known := tableStages[stage]
			if !known {
				return misuse(cmd, "--table-stage %q is not running or stopped", stage)
			}
			task, err := taskName(args)
			if err != nil {
				return err
			}
			return ask(a, cmd, pb.MasterClient.GetValidationStatus, &pb.GetValidationStatusRequest{TaskName: task, FilterStatus: filter})
		},
	}
	cmd.Flags().StringVar(&stage, "table-stage", "", "list only the tables that are running, or stopped")
	return cmd
}

func (a *app) showValidationErrors() *cobra.Command {
	var state string
	cmd := &cobra.Command{
		Use: "show-error <task|task-file>", Short: "List the wrong rows, each with the command that mends it", Args: arguments(1, 1), PreRun: a.takesNoSource,
		RunE: func(cmd *cobra.Command, args []string) error {
			filter, known := errorStates[state]
			if !known {
				return misuse(cmd, "--error %q is not all, unprocessed, ignored or resolved", state)
			}
			task, err := taskName(args)
			if err != nil {
				return err
			}
			return ask(a, cmd, pb.MasterClient.GetValidationError, &pb.GetValidationErrorRequest{TaskName: task, ErrState: filter})
		},
	}
	cmd.Flags().StringVar(&state, "error", "unprocessed", "which errors: all, unprocessed, ignored or resolved")
	return cmd
}

func (a *app) operateValidationError(name, short string, op pb.ValidationErrOp) *cobra.Command {
	request := &pb.OperateValidationErrorRequest{Op: op}
	cmd := &cobra.Command{
		Use: name + " <task|task-file> <error-id|--all>", Short: short, Args: arguments(1, 2), PreRun: a.takesNoSource,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if request.IsAllError == (len(args) == 2) {
				return misuse(cmd, "give either an error's id or --all")
			}
			if len(args) == 2 {
				if request.ErrId, err = strconv.ParseUint(args[1], 10, 64); err != nil {
					return misuse(cmd, "%q is not an id that show-error prints", args[1])
				}
			}
			if request.TaskName, err = taskName(args); err != nil {
				return err
			}
			return ask(a, cmd, pb.MasterClient.OperateValidationError, request)
		},
	}
	cmd.Flags().BoolVar(&request.IsAllError, "all", false, "every error of the task")
	return cmd
}

func (a *app) updateValidation() *cobra.Command {
	request := &pb.UpdateValidationRequest{}
	cmd := &cobra.Command{
		Use: "update <task|task-file>", Short: "Have the validators check up to a cut-over position without pause", Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			request.Sources, request.BinlogPos, request.BinlogGTID = a.sources, config.Unquoted(request.BinlogPos), config.Unquoted(request.BinlogGTID)
			if request.BinlogPos+request.BinlogGTID == "" {
				return misuse(cmd, "give --cutover-binlog-pos or --cutover-binlog-gtid")
			}
			if request.TaskName, err = taskName(args); err != nil {
				return err
			}
			return ask(a, cmd, pb.MasterClient.UpdateValidation, request)
		},
	}
	cmd.Flags().StringVar(&request.BinlogPos, "cutover-binlog-pos", "", "the position, as '(binlog.000001, 5989)' or binlog.000001:5989")
	cmd.Flags().StringVar(&request.BinlogGTID, "cutover-binlog-gtid", "", "or the GTID set")
	return cmd
}
