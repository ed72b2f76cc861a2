package ctl

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/pb"
)

var configTypes = map[string]pb.CfgType{
	"task": pb.CfgType_TaskType, "source": pb.CfgType_SourceType, "master": pb.CfgType_MasterType, "worker": pb.CfgType_WorkerType,
	"task-template": pb.CfgType_TaskTemplateType,
}

func (a *app) listMember() *cobra.Command {
	request := &pb.ListMemberRequest{}
	cmd := &cobra.Command{
		Use: "list-member", Short: "List the leader, the masters and the workers", Args: arguments(0, 0), PreRun: a.takesNoSource,
		RunE: func(cmd *cobra.Command, _ []string) error { return ask(a, cmd, pb.MasterClient.ListMember, request) },
	}
	cmd.Flags().BoolVarP(&request.Leader, "leader", "l", false, "list the leader")
	cmd.Flags().BoolVarP(&request.Master, "master", "m", false, "list the masters")
	cmd.Flags().BoolVarP(&request.Worker, "worker", "w", false, "list the workers")
	cmd.Flags().StringSliceVarP(&request.Names, "name", "n", nil, "list only the members with these names")
	return cmd
}

func (a *app) config() *cobra.Command {
	var path string
	cmd := group("config", "Show, export or import the settings of tasks, sources and members",
		a.exportCommand("export", "Save the files of all sources and tasks in a directory (default: configs)", &path, a.exportConfigs),
		a.exportCommand("import", "Create the sources and start the tasks of such a directory", &path, a.importConfigs))
	for kind := range configTypes {
		cmd.AddCommand(&cobra.Command{
			Use: kind + " <name>", Short: "Show the settings of a " + kind, Args: arguments(1, 1), PreRun: a.takesNoSource,
			RunE: func(cmd *cobra.Command, args []string) error { return a.showConfig(cmd, kind, args[0], path) },
		})
	}
	cmd.PersistentFlags().StringVarP(&path, "path", "p", "", "the file to write the settings to, or the directory of an export")
	return cmd
}

func (a *app) getConfig() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use: "get-config <task|source|master|worker> <name>", Aliases: []string{"get-task-config"},
		Short: "The old spelling of `config`", Args: arguments(2, 2), PreRun: a.takesNoSource,
		RunE: func(cmd *cobra.Command, args []string) error { return a.showConfig(cmd, args[0], args[1], path) },
	}
	cmd.Flags().StringVarP(&path, "file", "f", "", "write the settings to this file")
	return cmd
}

func (a *app) showConfig(cmd *cobra.Command, kind, name, path string) error {
	if configTypes[kind] == pb.CfgType_InvalidType {
		return misuse(cmd, "%q is not task, source, master or worker", kind)
	}
	answer, err := call(a, cmd, pb.MasterClient.GetCfg, &pb.GetCfgRequest{Type: configTypes[kind], Name: name})
	if err != nil {
		return err
	}
	if answer.Result && path != "" {
		if err := os.WriteFile(path, []byte(answer.Cfg), 0o600); err != nil {
			return dmerr.BadRequest.Wrap(err, "cannot save the settings").Fix("Name a file in a directory that you can write to.")
		}
		answer.Msg, answer.Cfg = "saved as "+path, ""
	}
	return a.printReply(answer)
}

func (a *app) encrypt() *cobra.Command {
	return &cobra.Command{
		Use: "encrypt <password>", Short: "Encrypt a password for a task or source file, with the master's secret key",
		Args: arguments(1, 1), PreRun: a.takesNoSource,
		RunE: func(cmd *cobra.Command, args []string) error {
			answer, err := call(a, cmd, pb.MasterClient.Encrypt, &pb.EncryptRequest{Plaintext: args[0]})
			if err != nil {
				return err
			}
			if !answer.Result {
				a.note("Error: %s", answer.Msg)
				return errRefused
			}
			_, err = fmt.Fprintln(a.stdout, answer.Ciphertext)
			return err
		},
	}
}
