package ctl

import (
	"github.com/spf13/cobra"

	"github.com/shardmerge/dm/dm/pb"
)

func (a *app) resync() *cobra.Command {
	request := &pb.ResyncRequest{}
	cmd := &cobra.Command{
		Use: "resync <task|task-file> [<target-db> <target-table>]", Short: "Make target tables equal to their shards, while the task runs",
		Args: arguments(1, 3), PreRun: a.takesNoSource,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 2 {
				return misuse(cmd, "a target table is named by its database and its name")
			}
			if request.Task, err = taskName(args[:1]); err != nil {
				return err
			}
			if len(args) == 3 {
				request.Database, request.Table = args[1], args[2]
			}
			last, err := follow(a, cmd, pb.MasterClient.Resync, request, "query-status shows whether the resync goes on")
			switch {
			case err != nil:
				return err
			case a.screen.tables() && !last.Result && len(last.Tables) == 0:
				return a.showRefusal(last.Msg)
			case a.screen.tables():
				return a.show(last.Result, func(s *sheet) { s.resynced(last) })
			}
			return a.printLast(last)
		},
	}
	cmd.Flags().BoolVar(&request.DeleteExtra, "delete-extra", false, "also delete the target's rows that no shard has")
	cmd.Flags().BoolVar(&request.KeepRetired, "keep-retired", false, "with --delete-extra, spare the rows that dropped or truncated shards have left")
	cmd.Flags().BoolVar(&request.DryRun, "dry-run", false, "only say what would change")
	cmd.Flags().BoolVar(&request.Wait, "wait", false, "return when the tables are done, and say what has changed")
	cmd.Flags().BoolVar(&request.Wait, "watch", false, "the same as --wait, which keeps the progress current")
	return cmd
}
