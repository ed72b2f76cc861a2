package ctl

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/shardmerge/dm/dm/pb"
)

func (a *app) transferSource() *cobra.Command {
	return &cobra.Command{
		Use: "transfer-source <source-id> <worker>", Short: "Move a source and its tasks to a free worker", Args: arguments(2, 2), PreRun: a.takesNoSource,
		RunE: func(cmd *cobra.Command, args []string) error {
			return ask(a, cmd, pb.MasterClient.TransferSource, &pb.TransferSourceRequest{Source: args[0], Worker: args[1]})
		},
	}
}

func (a *app) offlineMember() *cobra.Command {
	var master, worker bool
	request := &pb.OfflineMemberRequest{}
	cmd := &cobra.Command{
		Use: "offline-member <--master|--worker> --name <name>", Short: "Take a master, or a stopped worker, out of the cluster for good",
		Args: arguments(0, 0), PreRun: a.takesNoSource,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if master == worker || request.Name == "" {
				return misuse(cmd, "give --name, and exactly one of --master and --worker")
			}
			if request.Type = "worker"; master {
				request.Type = "master"
			}
			return ask(a, cmd, pb.MasterClient.OfflineMember, request)
		},
	}
	cmd.Flags().BoolVarP(&master, "master", "m", false, "the member is a master")
	cmd.Flags().BoolVarP(&worker, "worker", "w", false, "the member is a worker")
	cmd.Flags().StringVarP(&request.Name, "name", "n", "", "the member's name")
	return cmd
}

func (a *app) operateLeader() *cobra.Command {
	return &cobra.Command{
		Use: "operate-leader <evict|cancel-evict>", Short: "Keep a master out of elections, or let it back in",
		Long: "Keep the master at --master-addr out of elections, or let it back in.\nOf several, evict takes the leader, and cancel-evict all.",
		Args: arguments(1, 1), ValidArgs: []string{"evict", "cancel-evict"}, PreRun: a.takesNoSource,
		RunE: func(cmd *cobra.Command, args []string) error {
			e, err := a.settings.resolve()
			switch {
			case err != nil:
				return err
			case args[0] == "evict":
				return a.evict(cmd, e.addrs)
			case args[0] == "cancel-evict":
				return a.readmit(cmd, e.addrs)
			}
			return misuse(cmd, "%q is not evict or cancel-evict", args[0])
		},
	}
}

func (a *app) evict(cmd *cobra.Command, addrs []string) error {
	if len(addrs) > 1 {
		listed, err := call(a, cmd, pb.MasterClient.ListMember, &pb.ListMemberRequest{Leader: true})
		if err != nil {
			return err
		}
		if len(listed.Members) == 0 {
			return a.printReply(listed)
		}
		a.settings.masters = []string{listed.Members[0].GetLeader().GetAddr()}
	}
	return ask(a, cmd, pb.MasterClient.OperateLeader, &pb.OperateLeaderRequest{Op: pb.LeaderOp_EvictLeaderOp})
}

// readmit passes over masters that are down, which stand for election again when they start.
func (a *app) readmit(cmd *cobra.Command, addrs []string) error {
	var answers []*pb.OperateLeaderResponse
	var failure error
	for _, addr := range addrs {
		a.settings.masters = []string{addr}
		if answer, err := call(a, cmd, pb.MasterClient.OperateLeader, &pb.OperateLeaderRequest{Op: pb.LeaderOp_CancelEvictLeaderOp}); err != nil {
			failure = err
		} else {
			answers = append(answers, answer)
		}
	}
	if len(answers) == 0 {
		return failure
	}
	if failure != nil {
		a.note("Warning: %v", failure)
	}
	all := &pb.OperateLeaderResponse{Result: !slices.ContainsFunc(answers, func(r *pb.OperateLeaderResponse) bool { return !r.Result })}
	for _, answer := range answers {
		all.Msg = joinLines(all.Msg, answer.Msg)
	}
	return a.printReply(all)
}
