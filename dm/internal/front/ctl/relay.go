package ctl

import (
	"github.com/spf13/cobra"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/pb"
)

func (a *app) relayCommands() []*cobra.Command {
	return []*cobra.Command{
		a.operateRelay("start-relay", "Keep a copy of a source's binlog on its worker, or on the workers named", pb.RelayOpV2_StartRelayV2),
		a.operateRelay("stop-relay", "Stop keeping and reading that copy; its files stay", pb.RelayOpV2_StopRelayV2),
		a.stageRelay("pause-relay", "Stop adding to the relay logs of sources", pb.RelayOp_PauseRelay),
		a.stageRelay("resume-relay", "Go on adding to them", pb.RelayOp_ResumeRelay),
		a.purgeRelay(),
	}
}

func (a *app) operateRelay(name, short string, op pb.RelayOpV2) *cobra.Command {
	return &cobra.Command{
		Use: name + " -s <source> [worker ...]", Short: short,
		RunE: func(cmd *cobra.Command, workers []string) error {
			if len(a.sources) != 1 {
				return misuse(cmd, "name exactly one --source")
			}
			return ask(a, cmd, pb.MasterClient.OperateRelay, &pb.OperateRelayRequest{Op: op, Source: a.sources[0], Worker: workers})
		},
	}
}

func (a *app) stageRelay(name, short string, op pb.RelayOp) *cobra.Command {
	return &cobra.Command{
		Use: name + " -s <source> ...", Short: short, Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if len(a.sources) == 0 {
				return misuse(cmd, "name a --source")
			}
			return ask(a, cmd, pb.MasterClient.OperateWorkerRelayTask, &pb.OperateWorkerRelayRequest{Op: op, Sources: a.sources})
		},
	}
}

func (a *app) purgeRelay() *cobra.Command {
	request := &pb.PurgeWorkerRelayRequest{}
	cmd := &cobra.Command{
		Use: "purge-relay -s <source> <-f file|--inactive>", Short: "Delete old files of a relay log, but none that a task needs", Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case len(a.sources) == 0 || len(a.sources) > 1 && !request.Inactive:
				return misuse(cmd, "name one --source")
			case request.Inactive == (request.Filename != "") || request.Inactive && request.SubDir != "":
				return misuse(cmd, "give either --filename or --inactive")
			}
			request.Sources, request.Filename, request.SubDir = a.sources, config.Unquoted(request.Filename), config.Unquoted(request.SubDir)
			return ask(a, cmd, pb.MasterClient.PurgeWorkerRelay, request)
		},
	}
	cmd.Flags().StringVarP(&request.Filename, "filename", "f", "", "delete the files before this one, such as binlog.000006")
	cmd.Flags().StringVar(&request.SubDir, "sub-dir", "", "the directory of that file, as query-status names it (default: the latest)")
	cmd.Flags().BoolVarP(&request.Inactive, "inactive", "i", false, "delete all files that no task needs")
	return cmd
}
