package ctl

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shardmerge/dm/dm/internal/front/health"
	"github.com/shardmerge/dm/dm/pb"
)

var unlockOps = map[string]pb.UnlockDDLLockOp{"skip": pb.UnlockDDLLockOp_SkipLock, "exec": pb.UnlockDDLLockOp_ExecLock}

func (a *app) shardDDLLock() *cobra.Command {
	cmd := a.showLocks("shard-ddl-lock")
	cmd.Short = "List, explain and unlock the locks of merged tables"
	cmd.AddCommand(a.explainLock(), a.unlock("unlock"), a.lockHistory(), a.checkDDL())
	return cmd
}

func (a *app) showLocks(name string) *cobra.Command {
	return a.watchable(&cobra.Command{
		Use: name + " [task|task-file]", Short: "List the locks of merged tables", Args: arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			task, err := taskName(args)
			if err != nil {
				return err
			}
			reply, err := call(a, cmd, pb.MasterClient.ShowDDLLocks, &pb.ShowDDLLocksRequest{Task: task, Sources: a.sources})
			switch {
			case err != nil:
				return err
			case !a.screen.tables():
				return a.printReply(reply)
			case !reply.Result:
				return a.showRefusal(reply.Msg)
			}
			return a.show(true, func(s *sheet) { s.locks(reply.Locks) })
		},
	})
}

func (a *app) unlock(name string) *cobra.Command {
	var action string
	request := &pb.UnlockDDLLockRequest{}
	cmd := &cobra.Command{
		Use: name + " <lock>", Short: "Rule on a held DDL, so that its shard's rows flow again", Args: arguments(1, 1),
		Example: "  # The quotes keep the shell away from the lock's backticks.\n" +
			"  dmctl shard-ddl-lock unlock 'shop-`merged`.`orders`' -a skip -s mysql-01 -d db1 -t orders\n" +
			"  dmctl shard-ddl-lock unlock 'shop-`merged`.`orders`' --force-remove --dry-run",
		RunE: func(cmd *cobra.Command, args []string) error {
			if request.Op = unlockOps[action]; request.Op == pb.UnlockDDLLockOp_InvalidLockOp {
				return misuse(cmd, "the action %q is unknown: --action takes skip or exec", action)
			}
			request.ID, request.Sources, request.Operator = args[0], a.sources, operator()
			request.ActionGiven = cmd.Flags().Changed("action")
			if request.At != "" || request.DryRun {
				// A stock master would pass over these two fields, and unlock for real.
				return ask(a, cmd, pb.MasterClient.RuleDDLLock, request)
			}
			return ask(a, cmd, pb.MasterClient.UnlockDDLLock, request)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&action, "action", "a", "skip", "skip: leave the target as it is; exec: run the held DDL on it (the default for a pessimistic lock with no shard named)")
	flags.StringVarP(&request.Database, "database", "d", "", "the shard's upstream database")
	flags.StringVarP(&request.Table, "table", "t", "", "the shard's upstream table")
	flags.BoolVarP(&request.ForceRemove, "force-remove", "f", false, "rule on every held shard of the lock")
	flags.StringVarP(&request.ReplaceOwner, "owner", "o", "", "in pessimistic mode, the source whose DDL is to run")
	flags.StringVar(&request.At, "at", "", "rule only on the DDL at this binlog position, as file:offset")
	flags.BoolVar(&request.DryRun, "dry-run", false, "show what would happen, and change nothing")
	return cmd
}

// operator names who rules, for the lock's history. It is a courtesy, not authentication.
func operator() string {
	name := os.Getenv("USER")
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname()
	return cmp.Or(name, "unknown") + "@" + cmp.Or(host, "unknown")
}

func (a *app) explainLock() *cobra.Command {
	return a.watchable(&cobra.Command{
		Use: "explain [lock|task]", Short: "Say which shards are held, why, and each way out",
		Args: arguments(0, 1), PreRun: a.takesNoSource,
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := taskName(args)
			if err != nil {
				return err
			}
			report, err := call(a, cmd, pb.MasterClient.ExplainDDLLock, &pb.LockReportRequest{ID: id})
			switch {
			case err != nil:
				return err
			case a.screen.format == formatJSON:
				return a.printReply(report)
			case a.screen.tables():
				return a.showExplanation(cmd, id, report)
			case !report.Result:
				a.note("Error: %s", report.Msg)
				return errRefused
			}
			_, err = fmt.Fprintln(a.stdout, strings.TrimRight(cmp.Or(report.Text, report.Msg), "\n"))
			return err
		},
	})
}

func (a *app) showExplanation(cmd *cobra.Command, lockOrTask string, report *pb.LockReportResponse) error {
	if !report.Result {
		return a.showRefusal(report.Msg)
	}
	// No lock is listed, or the master is of an earlier release.
	if len(report.Locks) == 0 {
		return a.show(true, func(s *sheet) {
			for paragraph := range strings.SplitSeq(cmp.Or(report.Text, report.Msg), "\n\n") {
				s.lines("", paragraph)
				s.gap()
			}
		})
	}
	request := &pb.QueryStatusListRequest{}
	if lockOrTask != "" {
		request.Name = report.Locks[0].Task
	}
	status, err := call(a, cmd, pb.MasterClient.QueryStatus, request)
	if err != nil {
		return err
	}
	return a.show(true, func(s *sheet) { s.explanation(report.Locks, health.Assess(status.Sources)) })
}

func (a *app) lockHistory() *cobra.Command {
	return &cobra.Command{
		Use: "history [lock|task]", Short: "List the rulings, holds and releases, and all that has discarded data", Args: arguments(0, 1), PreRun: a.takesNoSource,
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := taskName(args)
			if err != nil {
				return err
			}
			return ask(a, cmd, pb.MasterClient.DDLLockHistory, &pb.LockReportRequest{ID: id})
		},
	}
}

func (a *app) checkDDL() *cobra.Command {
	return &cobra.Command{
		Use: "check <task|task-file> <sql>", Short: "Say whether a DDL would flow, wait or conflict, before it is run upstream",
		Args: arguments(2, unlimited),
		RunE: func(cmd *cobra.Command, args []string) error {
			task, err := taskName(args)
			if err != nil {
				return err
			}
			return ask(a, cmd, pb.MasterClient.CheckDDL, &pb.CheckDDLRequest{Task: task, Sources: a.sources, Sql: strings.Join(args[1:], " ")})
		},
	}
}
