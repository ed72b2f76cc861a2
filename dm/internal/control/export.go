package control

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
)

// Exported holds the files of all tasks or of all sources, by name.
type Exported struct {
	Files map[string]string
	// Notice names those that need their password written in before they can be imported elsewhere.
	Notice string
	masked []string
}

// addFile puts a password in encrypted or, for lack of a key, masked.
func (s *Service) addFile(to *Exported, name, password string, render func(password string) (string, error)) (err error) {
	switch {
	case password == "":
	case s.cfg.SecretKey != nil:
		if password, err = s.Encrypt(password); err != nil {
			return err
		}
	default:
		password, to.masked = config.Mask, append(to.masked, name)
		slices.Sort(to.masked)
		to.Notice = fmt.Sprintf("The passwords of %q are masked, since the master has no --secret-key-path to encrypt them with.", to.masked)
	}
	to.Files[name], err = render(password)
	return err
}

// ExportTasks returns the file of each task.
func (s *Service) ExportTasks(ctx context.Context) (Exported, error) {
	all, err := store.Subtasks(ctx, s.etcd, "")
	if err != nil {
		return Exported{}, err
	}
	tasks, exported := map[string][]*config.Subtask{}, Exported{Files: map[string]string{}}
	for _, subtask := range all {
		tasks[subtask.Name] = append(tasks[subtask.Name], subtask)
	}
	for name, subtasks := range tasks {
		render := func(password string) (string, error) { return config.TaskYAMLWith(subtasks, password) }
		if err := s.addFile(&exported, name, subtasks[0].To.Password, render); err != nil {
			return Exported{}, err
		}
	}
	return exported, nil
}

// ExportSources returns the file of each source, and the source of each worker that start-relay has named.
func (s *Service) ExportSources(ctx context.Context) (Exported, map[string]string, error) {
	cluster, err := s.scheduler.Load(ctx)
	if err != nil {
		return Exported{}, nil, err
	}
	exported, relays := Exported{Files: map[string]string{}}, map[string]string{}
	for _, id := range cluster.Sources {
		source, err := store.Source(ctx, s.etcd, id)
		if err == nil {
			err = s.addFile(&exported, id, source.From.Password, source.YAML)
		}
		if err != nil {
			return Exported{}, nil, err
		}
	}
	for _, worker := range cluster.Workers {
		if worker.Relay != "" {
			relays[worker.Name] = worker.Relay
		}
	}
	return exported, relays, nil
}
