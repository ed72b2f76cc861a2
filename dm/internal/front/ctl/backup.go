package ctl

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/pb"
)

func (a *app) backUp() *cobra.Command {
	return &cobra.Command{
		Use: "backup <file>", Short: "Save the cluster's sources, tasks, rulings and history", Args: arguments(1, 1), PreRun: a.takesNoSource,
		RunE: func(cmd *cobra.Command, args []string) error {
			reply, err := call(a, cmd, pb.MasterClient.BackUp, &pb.BackUpRequest{})
			if err != nil {
				return err
			}
			if reply.Result {
				if err := replaceFile(args[0], reply.Backup); err != nil {
					return dmerr.BadRequest.Wrap(err, "cannot save the backup").Fix("Name a file in a directory that you can write to.")
				}
			}
			return a.printOutcome(reply.Result, reply.Msg)
		},
	}
}

// replaceFile leaves an earlier backup whole if this one cannot be written.
func replaceFile(path string, content []byte) error {
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

func (a *app) restore() *cobra.Command {
	return &cobra.Command{
		Use: "restore <file>", Short: "Give new masters what a backup holds; its tasks go on from their checkpoints", Args: arguments(1, 1), PreRun: a.takesNoSource,
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := os.ReadFile(args[0])
			if err != nil {
				return dmerr.BadRequest.Wrap(err, "cannot read the backup").Fix("Give a file that `dmctl backup` has written.")
			}
			return ask(a, cmd, pb.MasterClient.Restore, &pb.RestoreRequest{Backup: file})
		},
	}
}
