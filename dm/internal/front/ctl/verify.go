package ctl

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/shardmerge/dm/dm/pb"
)

func (a *app) verifyTask() *cobra.Command {
	return a.watchable(&cobra.Command{
		Use: "verify-task <task|task-file>", Short: "Compare each target table with the union of its shards", Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			task, err := taskName(args)
			if err != nil {
				return err
			}
			var verdict *pb.VerifyTaskResponse
			// Large tables take as long as they take, unless --rpc-timeout says otherwise.
			err = a.withMaster(cmd, math.MaxInt64, func(ctx context.Context, master pb.MasterClient) (err error) {
				verdict, err = a.followVerification(ctx, master, task)
				return err
			})
			if err != nil {
				return err
			}
			equal := verdict.Result && !slices.ContainsFunc(verdict.Tables, func(t *pb.TableVerdict) bool { return !t.Equal })
			switch {
			case a.screen.tables() && !equal && len(verdict.Tables) == 0:
				return a.showRefusal(verdict.Msg)
			case a.screen.tables():
				return a.show(equal, func(s *sheet) { s.verdicts(task, equal, verdict) })
			}
			tables := make([]object, len(verdict.Tables))
			for i, table := range verdict.Tables {
				tables[i] = messageJSON(table.ProtoReflect(), false)
			}
			return a.print(object{{"result", equal}, {"msg", verdict.Msg}, {"tables", tables}}, equal)
		},
	})
}

// followVerification shows the progress, and returns the last message with the tables of all of them.
func (a *app) followVerification(ctx context.Context, master pb.MasterClient, task string) (*pb.VerifyTaskResponse, error) {
	stream, err := master.VerifyTask(ctx, &pb.VerifyTaskRequest{Task: task, Sources: a.sources})
	if err != nil {
		return nil, err
	}
	defer a.progress("")
	var tables []*pb.TableVerdict
	for {
		message, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil, errors.New("the verification ended without a verdict")
		}
		if err != nil {
			return nil, err
		}
		if message.Progress != "" {
			a.progress(message.Progress)
		}
		tables = append(tables, message.Tables...)
		if message.Done {
			message.Tables = tables
			return message, nil
		}
	}
}
