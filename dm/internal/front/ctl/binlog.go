package ctl

import (
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shardmerge/dm/dm/pb"
)

var errorOps = map[string]pb.ErrorOp{
	"skip": pb.ErrorOp_Skip, "replace": pb.ErrorOp_Replace, "inject": pb.ErrorOp_Inject,
	"revert": pb.ErrorOp_Revert, "list": pb.ErrorOp_List,
}

func (a *app) binlog() *cobra.Command {
	var position string
	action := func(use, short string) *cobra.Command {
		return &cobra.Command{
			Use: use, Short: short, Args: arguments(1, unlimited),
			RunE: func(cmd *cobra.Command, args []string) error {
				return a.handleEvent(cmd, cmd.Name(), args[0], position, args[1:])
			},
		}
	}
	cmd := group("binlog", "Say what to do with a DDL event that stops a task",
		action("skip <task|task-file>", "Pass over the event"),
		action("replace <task|task-file> <sql>", "Run other DDL in place of the event"),
		action("inject <task|task-file> <sql>", "Run other DDL before the event"),
		action("revert <task|task-file>", "Withdraw a skip, replace or inject"),
		action("list <task|task-file>", "List the pending skips, replacements and injections"))
	declarePosition(cmd, &position)
	return cmd
}

func (a *app) handleError() *cobra.Command {
	var position string
	cmd := &cobra.Command{
		Use: "handle-error <task|task-file> <skip|replace|inject|revert|list> [sql]", Short: "The old spelling of `binlog`",
		Args: arguments(2, unlimited),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.handleEvent(cmd, args[1], args[0], position, args[2:])
		},
	}
	declarePosition(cmd, &position)
	return cmd
}

func declarePosition(cmd *cobra.Command, position *string) {
	cmd.PersistentFlags().StringVarP(position, "binlog-pos", "b", "", "where the event starts, as file:offset (default: the event that failed)")
}

func (a *app) handleEvent(cmd *cobra.Command, action, task, position string, sql []string) (err error) {
	request := &pb.HandleErrorRequest{
		Op: errorOps[action], Sources: a.sources, BinlogPos: position, Sqls: splitStatements(unquote(strings.Join(sql, " "))),
	}
	takesSQL := request.Op == pb.ErrorOp_Replace || request.Op == pb.ErrorOp_Inject
	switch {
	case request.Op == pb.ErrorOp_InvalidErrorOp:
		return misuse(cmd, "the action %q is unknown", action)
	case takesSQL && len(request.Sqls) == 0:
		return misuse(cmd, "%s needs SQL; separate several statements with semicolons", action)
	case !takesSQL && len(sql) > 0:
		return misuse(cmd, "%s takes no SQL", action)
	case position != "" && !binlogPosition.MatchString(position):
		return misuse(cmd, "--binlog-pos %q is not a position such as binlog.000007:2334", position)
	}
	if request.Task, err = taskName([]string{task}); err != nil {
		return err
	}
	return ask(a, cmd, pb.MasterClient.HandleError, request)
}

var (
	binlogPosition = regexp.MustCompile(`^.+:[0-9]+$`)
	// sqlToken matches a semicolon, and everything that can hold one without ending a statement.
	sqlToken = regexp.MustCompile(`(?s);|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|` + "`[^`]*`" + `|/\*.*?\*/|(?:#|--[ \t])[^\n]*`)
)

// unquote takes off the quotes that scripts for stock dmctl put around SQL, inside the shell's own.
// No statement begins with a quote, so nothing else is changed.
func unquote(sql string) string {
	sql = strings.TrimSpace(sql)
	if last := len(sql) - 1; last > 0 && sql[0] == sql[last] && (sql[0] == '"' || sql[0] == '\'') {
		return sql[1:last]
	}
	return sql
}

// splitStatements cuts SQL at its semicolons: a worker takes one statement per entry.
func splitStatements(sql string) []string {
	var statements []string
	start := 0
	cut := func(end int) {
		if statement := strings.TrimSpace(sql[start:end]); statement != "" {
			statements = append(statements, statement)
		}
		start = end + 1
	}
	for _, token := range sqlToken.FindAllStringIndex(sql, -1) {
		if sql[token[0]] == ';' {
			cut(token[0])
		}
	}
	cut(len(sql))
	return statements
}
