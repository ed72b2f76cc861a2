package control

import (
	"context"

	"github.com/shardmerge/dm/dm/internal/base/security"
	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
)

// TaskConfig returns a task's file, without its secrets.
func (s *Service) TaskConfig(ctx context.Context, task string) (string, error) {
	subtasks, err := s.subtasksOf(ctx, task)
	if err != nil {
		return "", err
	}
	return config.TaskYAML(subtasks)
}

// SubtaskConfigs returns a task's subtasks in their stored form, without their secrets.
func (s *Service) SubtaskConfigs(ctx context.Context, task string) ([]string, error) {
	subtasks, err := s.subtasksOf(ctx, task)
	if err != nil {
		return nil, err
	}
	texts := make([]string, len(subtasks))
	for i, subtask := range subtasks {
		mask(&subtask.From)
		mask(&subtask.To)
		if texts[i], err = subtask.TOML(); err != nil {
			return nil, err
		}
	}
	return texts, nil
}

func mask(db *config.DB) {
	db.Password = config.Mask
	if db.Security != nil {
		*db.Security = db.Security.WithoutContent()
	}
}

// SourceConfig returns a source's file, without its secrets.
func (s *Service) SourceConfig(ctx context.Context, id string) (string, error) {
	source, err := store.Source(ctx, s.etcd, id)
	if err != nil {
		return "", err
	}
	return source.MaskedYAML()
}

// MasterConfig returns the settings that a master runs with.
func (s *Service) MasterConfig(ctx context.Context, name string) (string, error) {
	masters, err := s.etcdMembers(ctx, Names{name})
	if err != nil {
		return "", err
	}
	if len(masters) == 0 {
		return "", noMaster(name)
	}
	return s.askMasterConfig(ctx, masters[0], statusTimeout)
}

// WorkerConfig returns the settings that a worker runs with.
func (s *Service) WorkerConfig(ctx context.Context, name string) (string, error) {
	cluster, err := s.scheduler.Load(ctx)
	if err != nil {
		return "", err
	}
	if cluster.Worker(name) == nil {
		return "", scheduler.UnknownWorker(name)
	}
	return s.askWorkerConfig(ctx, cluster.Worker(name), statusTimeout)
}

// Encrypt returns a password in the form that task and source files can hold in its place.
func (s *Service) Encrypt(password string) (string, error) {
	return security.Encrypt(s.cfg.SecretKey, password)
}

func (s *Service) subtasksOf(ctx context.Context, task string) ([]*config.Subtask, error) {
	subtasks, err := store.Subtasks(ctx, s.etcd, task)
	if err == nil && (task == "" || len(subtasks) == 0) {
		return nil, scheduler.NoTask(task)
	}
	return subtasks, err
}

func (s *Service) sourcesOf(ctx context.Context, subtasks []*config.Subtask) (map[string]*config.Source, error) {
	sources := make(map[string]*config.Source, len(subtasks))
	for _, subtask := range subtasks {
		source, err := store.Source(ctx, s.etcd, subtask.SourceID)
		if err != nil {
			return nil, err
		}
		sources[subtask.SourceID] = source
	}
	return sources, nil
}
