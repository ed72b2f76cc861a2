package ctl

import (
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/pb"
)

const sampleSource = `source-id: mysql-01
# Follow the binlog by GTID rather than by file and position.
enable-gtid: false
from:
  host: 127.0.0.1
  port: 3306
  user: root
  # In clear, or as "dmctl encrypt" prints it.
  password: ""
`

var sourceOps = map[string]pb.SourceOp{
	"create": pb.SourceOp_StartSource, "update": pb.SourceOp_UpdateSource, "stop": pb.SourceOp_StopSource, "show": pb.SourceOp_ShowSource,
}

func (a *app) operateSource() *cobra.Command {
	var sample bool
	request := &pb.OperateSourceRequest{}
	cmd := &cobra.Command{
		Use:   "operate-source <create|update|stop|show> [file|source-id ...]",
		Short: "Add, change, remove or list upstream servers", ValidArgs: []string{"create", "update", "stop", "show"},
		RunE: func(cmd *cobra.Command, args []string) error {
			if sample {
				a.noEffect(cmd, "with --print-sample-config", "source", "worker")
				if len(args) > 1 {
					a.note("Warning: --print-sample-config only prints; nothing is done with %s.", strings.Join(args[1:], " "))
				}
				_, err := io.WriteString(a.stdout, sampleSource)
				return err
			}
			if len(args) == 0 {
				return misuse(cmd, "say whether to create, update, stop or show")
			}
			request.Op = sourceOps[args[0]]
			switch {
			case request.Op == pb.SourceOp_InvalidSourceOp:
				return misuse(cmd, "%q is not create, update, stop or show", args[0])
			case request.Op != pb.SourceOp_ShowSource && len(args) == 1:
				return misuse(cmd, "name the sources to %s", args[0])
			}
			if request.Op == pb.SourceOp_ShowSource {
				request.SourceID = a.sources
			} else {
				a.noEffect(cmd, "except with show", "source")
			}
			for _, arg := range args[1:] {
				if err := addSource(request, arg); err != nil {
					return err
				}
			}
			if request.WorkerName != "" && (request.Op != pb.SourceOp_StartSource || len(request.Config) != 1) {
				return misuse(cmd, "--worker goes with the creation of a single source")
			}
			return ask(a, cmd, pb.MasterClient.OperateSource, request)
		},
	}
	cmd.Flags().StringVarP(&request.WorkerName, "worker", "w", "", "bind the new source to this worker")
	cmd.Flags().BoolVarP(&sample, "print-sample-config", "p", false, "print a source file to start from")
	return cmd
}

// addSource adds to the request a source file, a directory of them, or else a source's ID.
func addSource(request *pb.OperateSourceRequest, arg string) error {
	paths := []string{arg}
	info, err := os.Stat(arg)
	switch {
	case err != nil && request.Op != pb.SourceOp_StartSource && request.Op != pb.SourceOp_UpdateSource:
		request.SourceID = append(request.SourceID, arg)
		return nil
	case err == nil && info.IsDir():
		if paths, err = yamlFilesIn(arg); err != nil {
			return err
		}
	}
	for _, path := range paths {
		text, err := readForMaster(path, sourceDatabase)
		if err != nil {
			return err
		}
		request.Config = append(request.Config, text)
	}
	return nil
}

func yamlFilesIn(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var paths []string
	for _, entry := range entries {
		if isYAML(entry.Name()) {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	if err != nil || len(paths) == 0 {
		return nil, dmerr.BadConfig.Wrap(err, "found no .yaml or .yml file in the directory %s", dir).Fix("Name the source's file.")
	}
	return paths, nil
}
