package ctl

import (
	"github.com/spf13/cobra"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/pb"
)

var schemaOps = map[string]pb.SchemaOp{"get": pb.SchemaOp_GetSchema, "set": pb.SchemaOp_SetSchema, "remove": pb.SchemaOp_RemoveSchema}

func (a *app) binlogSchema() *cobra.Command {
	const table = " <task|task-file> <database> <table>"
	action := func(use, short string, request *pb.OperateSchemaRequest) *cobra.Command {
		return &cobra.Command{
			Use: use, Short: short, Args: arguments(3, 4),
			RunE: func(cmd *cobra.Command, args []string) error {
				request.Database, request.Table = args[1], args[2]
				return a.sendSchemaOp(cmd, request, args[0], args[3:])
			},
		}
	}
	set := &pb.OperateSchemaRequest{Op: pb.SchemaOp_SetSchema}
	update := action("update"+table+" [sql-file]", "Replace the schema by which a table's rows are read", set)
	update.Flags().BoolVar(&set.FromSource, "from-source", false, "take the schema that the table has upstream now")
	update.Flags().BoolVar(&set.FromTarget, "from-target", false, "take the schema of its target table")
	declareSchemaFlags(update, set)
	return group("binlog-schema", "Show or change the schema by which an upstream table's rows are read",
		action("list"+table, "Show the schema by which a table's rows are read", &pb.OperateSchemaRequest{Op: pb.SchemaOp_GetSchema}),
		update,
		action("delete"+table, "Forget the schema of a table", &pb.OperateSchemaRequest{Op: pb.SchemaOp_RemoveSchema}))
}

func (a *app) operateSchema() *cobra.Command {
	request := &pb.OperateSchemaRequest{}
	cmd := &cobra.Command{
		Use:   "operate-schema <get|set|remove> <task|task-file> -d <database> -t <table> [sql-file]",
		Short: "The old spelling of `binlog-schema`", Args: arguments(2, 3),
		RunE: func(cmd *cobra.Command, args []string) error {
			if request.Op = schemaOps[args[0]]; request.Op == pb.SchemaOp_InvalidSchemaOp {
				return misuse(cmd, "%q is not get, set or remove", args[0])
			}
			if request.Op != pb.SchemaOp_SetSchema {
				a.noEffect(cmd, "except with set", "flush", "sync")
				request.Flush, request.Sync = false, false
			}
			return a.sendSchemaOp(cmd, request, args[1], args[2:])
		},
	}
	cmd.Flags().StringVarP(&request.Database, "database", "d", "", "the upstream database")
	cmd.Flags().StringVarP(&request.Table, "table", "t", "", "the upstream table")
	declareSchemaFlags(cmd, request)
	return cmd
}

func declareSchemaFlags(cmd *cobra.Command, request *pb.OperateSchemaRequest) {
	cmd.Flags().BoolVar(&request.Flush, "flush", true, "store the new schema in the checkpoint at once")
	cmd.Flags().BoolVar(&request.Sync, "sync", true, "tell the table's lock about the new schema")
}

// sendSchemaOp completes and sends a request; files holds the path of a CREATE TABLE statement, or nothing.
func (a *app) sendSchemaOp(cmd *cobra.Command, request *pb.OperateSchemaRequest, task string, files []string) (err error) {
	origins := len(files)
	for _, given := range []bool{request.FromSource, request.FromTarget} {
		if given {
			origins++
		}
	}
	switch {
	case len(a.sources) == 0:
		return misuse(cmd, "name the table's source with --source")
	case request.Database == "" || request.Table == "":
		return misuse(cmd, "name the upstream database and table")
	case request.Op == pb.SchemaOp_SetSchema && origins != 1:
		return misuse(cmd, "give the schema in exactly one way: a file, --from-source or --from-target")
	case request.Op != pb.SchemaOp_SetSchema && origins != 0:
		return misuse(cmd, "only an update takes a file")
	}
	if len(files) > 0 {
		text, err := config.ReadFile(files[0])
		if err != nil {
			return err
		}
		request.Schema = text
	}
	if request.Task, err = taskName([]string{task}); err != nil {
		return err
	}
	request.Sources = a.sources
	return ask(a, cmd, pb.MasterClient.OperateSchema, request)
}
