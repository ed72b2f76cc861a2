package ctl

import (
	"context"
	"errors"
	"io"
	"math"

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
			var last *pb.ResyncResponse
			// Large tables take as long as they take, unless --rpc-timeout says otherwise.
			err = a.withMaster(cmd, math.MaxInt64, func(ctx context.Context, master pb.MasterClient) error {
				defer a.progress("")
				stream, err := master.Resync(ctx, request)
				for err == nil && !last.GetDone() {
					if last, err = stream.Recv(); last.GetProgress() != "" {
						a.progress(last.Progress)
					}
				}
				if errors.Is(err, io.EOF) {
					return errors.New("the master has stopped reporting; query-status shows whether the resync goes on")
				}
				return err
			})
			switch {
			case err != nil:
				return err
			case a.screen.tables() && !last.Result && len(last.Tables) == 0:
				return a.showRefusal(last.Msg)
			case a.screen.tables():
				return a.show(last.Result, func(s *sheet) { s.resynced(last) })
			}
			tables := make([]object, len(last.Tables))
			for i, table := range last.Tables {
				tables[i] = messageJSON(table.ProtoReflect(), false)
			}
			return a.print(object{{"result", last.Result}, {"msg", last.Msg}, {"tables", tables}}, last.Result)
		},
	}
	cmd.Flags().BoolVar(&request.DeleteExtra, "delete-extra", false, "also delete the target's rows that no shard has")
	cmd.Flags().BoolVar(&request.DryRun, "dry-run", false, "only say what would change")
	cmd.Flags().BoolVar(&request.Wait, "wait", false, "return when the tables are done, and say what has changed")
	cmd.Flags().BoolVar(&request.Wait, "watch", false, "the same as --wait, which keeps the progress current")
	return cmd
}
