package ctl

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/pb"
)

// The layout of an export, which is stock dmctl's.
const (
	defaultExportDir = "configs"
	sourcesDir       = "sources"
	tasksDir         = "tasks"
	// relayWorkersFile lists, by source, the workers that start-relay has named.
	relayWorkersFile = "relay_workers.json"
)

func (a *app) exportCommand(name, short string, path *string, run func(*cobra.Command, string) error) *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use: name, Short: short, Args: arguments(0, 0), PreRun: a.takesNoSource,
		RunE: func(cmd *cobra.Command, _ []string) error { return run(cmd, cmp.Or(*path, dir, defaultExportDir)) },
	}
	cmd.Flags().StringVarP(&dir, "dir", "d", "", "the old spelling of --path")
	return cmd
}

func (a *app) exportConfigs(cmd *cobra.Command, dir string) error {
	sources, err := call(a, cmd, pb.MasterClient.ListSourceConfigs, &pb.ListConfigsRequest{})
	if err != nil {
		return err
	}
	tasks, err := call(a, cmd, pb.MasterClient.ListTaskConfigs, &pb.ListConfigsRequest{})
	if err != nil {
		return err
	}
	notes := joinLines(sources.Msg, tasks.Msg)
	if !sources.Result || !tasks.Result {
		return a.printOutcome(false, notes)
	}
	err = errors.Join(a.writeFiles(filepath.Join(dir, sourcesDir), sources.SourceConfigs), a.writeFiles(filepath.Join(dir, tasksDir), tasks.TaskConfigs),
		writeRelayWorkers(filepath.Join(dir, relayWorkersFile), sources.RelayWorkers))
	if err != nil {
		return dmerr.BadRequest.Wrap(err, "cannot save the files").Fix("Give --path a directory that you can write to.")
	}
	return a.printOutcome(true, joinLines(fmt.Sprintf("Saved %d sources and %d tasks in %s.", len(sources.SourceConfigs), len(tasks.TaskConfigs), dir), notes))
}

func (a *app) printOutcome(result bool, msg string) error {
	return a.print(object{{"result", result}, {"msg", msg}}, result)
}

func (a *app) writeFiles(dir string, files map[string]string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	others, _ := yamlFilesIn(dir) // It fails for a new directory.
	for name, text := range files {
		// A name may hold a slash.
		path := filepath.Join(dir, url.PathEscape(name)+".yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			return err
		}
		others = slices.DeleteFunc(others, func(other string) bool { return other == path })
	}
	for _, path := range others {
		a.note("Warning: %s is not from this export, and `config import` would read it too.", path)
	}
	return nil
}

func writeRelayWorkers(path string, sourceOf map[string]string) error {
	workers := map[string][]string{}
	for _, worker := range slices.Sorted(maps.Keys(sourceOf)) {
		workers[sourceOf[worker]] = append(workers[sourceOf[worker]], worker)
	}
	text, err := json.Marshal(workers)
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o600)
}

// exported is a file of an export, with the name of its source or task.
type exported struct{ path, name, text string }

func readExported(dir, nameKey, database string) (files []exported, err error) {
	paths, _ := yamlFilesIn(dir) // An export may have no tasks.
	for _, path := range paths {
		_, top, err := readYAML(path)
		if err != nil {
			return nil, err
		}
		file := exported{path: path}
		if name := lookUp(top, nameKey); name != nil {
			file.name = name.Value
		}
		if file.text, err = readForMaster(path, database); err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

// importConfigs leaves alone what exists already, so an import that has failed halfway can be run again.
func (a *app) importConfigs(cmd *cobra.Command, dir string) error {
	sources, errSources := readExported(filepath.Join(dir, sourcesDir), "source-id", sourceDatabase)
	tasks, errTasks := readExported(filepath.Join(dir, tasksDir), "name", taskDatabase)
	relays, errRelays := readRelayWorkers(filepath.Join(dir, relayWorkersFile))
	if err := cmp.Or(errSources, errTasks, errRelays); err != nil {
		return err
	}
	if len(sources)+len(tasks) == 0 {
		return dmerr.BadConfig.New("%s has no files under %s or %s", dir, sourcesDir, tasksDir).Fix("Give --path the directory that `config export` has written.")
	}
	var report string
	for _, kind := range []struct {
		files  []exported
		stored pb.CfgType
		create func(text string) (reply, string, error)
	}{
		{sources, pb.CfgType_SourceType, func(text string) (reply, string, error) {
			answer, err := call(a, cmd, pb.MasterClient.OperateSource, &pb.OperateSourceRequest{Op: pb.SourceOp_StartSource, Config: []string{text}})
			return answer, remarks(answer.GetMsg(), answer.GetSources()), err
		}},
		{tasks, pb.CfgType_TaskType, func(text string) (reply, string, error) {
			answer, err := call(a, cmd, pb.MasterClient.StartTask, &pb.StartTaskRequest{Task: text})
			if !answer.GetResult() {
				return answer, joinLines(answer.GetMsg(), answer.GetCheckResult()), err
			}
			return answer, remarks(answer.Msg, answer.Sources), err
		}},
	} {
		for _, file := range kind.files {
			stored, err := call(a, cmd, pb.MasterClient.GetCfg, &pb.GetCfgRequest{Type: kind.stored, Name: file.name})
			if err != nil {
				return err
			}
			if stored.Result {
				report = joinLines(report, fmt.Sprintf("%s: %q exists, and is left as it is.", file.path, file.name))
				continue
			}
			answer, said, err := kind.create(file.text)
			if err != nil {
				return err
			}
			if !succeeded(answer) {
				return a.printOutcome(false, joinLines(report, file.path+": "+said))
			}
			report = joinLines(report, strings.TrimSpace(file.path+": imported. "+said))
		}
	}
	// The workers of another cluster may have other names, so this is left to the operator.
	for _, source := range slices.Sorted(maps.Keys(relays)) {
		report = joinLines(report, fmt.Sprintf("To have its relay logs again, run `start-relay -s %s %s`.", source, strings.Join(relays[source], " ")))
	}
	return a.printOutcome(true, report)
}

func readRelayWorkers(path string) (workers map[string][]string, err error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	text, err := config.ReadFile(path)
	if err == nil && json.Unmarshal([]byte(text), &workers) != nil {
		err = dmerr.BadConfig.New("%s does not list workers by source", path).Fix("Delete it, or export again.")
	}
	return workers, err
}

func remarks(msg string, sources []*pb.CommonWorkerResponse) string {
	for _, source := range sources {
		msg = joinLines(msg, source.Msg)
	}
	return msg
}

func joinLines(first, second string) string { return strings.TrimSpace(first + "\n" + second) }
