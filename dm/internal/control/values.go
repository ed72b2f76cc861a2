package control

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/pb"
)

// This file gives and takes settings as values, for front ends that show them and have them edited.
// Secrets are masked on the way out, and a mask on the way in stands for what is stored.

// Task is a stored task.
type Task struct {
	Name string
	// Subtasks is sorted by source, and Stages holds the stage that is wanted on each.
	Subtasks []*config.Subtask
	Stages   map[string]pb.Stage
}

// Tasks returns the task of that name, or all by name if it is empty.
func (s *Service) Tasks(ctx context.Context, name string) ([]Task, error) {
	cluster, err := s.scheduler.Load(ctx)
	if err != nil {
		return nil, err
	}
	subtasks, err := store.Subtasks(ctx, s.etcd, name)
	if err != nil {
		return nil, err
	}
	if name != "" && len(subtasks) == 0 {
		return nil, scheduler.NoTask(name)
	}
	slices.SortStableFunc(subtasks, func(a, b *config.Subtask) int { return cmp.Compare(a.Name, b.Name) })
	var tasks []Task
	for _, subtask := range subtasks {
		mask(&subtask.From)
		mask(&subtask.To)
		if len(tasks) == 0 || tasks[len(tasks)-1].Name != subtask.Name {
			tasks = append(tasks, Task{Name: subtask.Name, Stages: cluster.Tasks[subtask.Name]})
		}
		last := &tasks[len(tasks)-1]
		last.Subtasks = append(last.Subtasks, subtask)
	}
	return tasks, nil
}

// TargetSecrets returns how a task reaches its target, unmasked. It is for storing, never for showing.
func (s *Service) TargetSecrets(ctx context.Context, task string) (config.DB, error) {
	subtasks, err := s.subtasksOf(ctx, task)
	if err != nil {
		return config.DB{}, err
	}
	return subtasks[0].To, nil
}

// ChangeTask is UpdateTask for a whole task, given as a value.
func (s *Service) ChangeTask(ctx context.Context, task *config.Task, dryRun bool) (Updated, error) {
	stored, err := s.subtasksOf(ctx, task.Name)
	if err != nil {
		return Updated{}, err
	}
	changed := *task
	changed.Target.Security = unmaskTLS(task.Target.Security, stored[0].To.Security)
	file, err := changed.File()
	if err != nil {
		return Updated{}, err
	}
	return s.UpdateTask(ctx, UpdateRequest{File: file, DryRun: dryRun})
}

// unmaskTLS returns given with the stored certificates, if it names them as they are shown.
func unmaskTLS(given, stored *config.Security) *config.Security {
	if given == nil || stored == nil {
		return given
	}
	shown, whole := stored.WithoutContent(), *stored
	shown.CertAllowedCN, whole.CertAllowedCN = given.CertAllowedCN, given.CertAllowedCN
	if !reflect.DeepEqual(*given, shown) {
		return given
	}
	return &whole
}

// Source is a stored source.
type Source struct {
	*config.Source
	// Worker is empty while the source has none.
	Worker string
	Tasks  []string
	// Relayed says that it has a relay log, by its own settings or on workers that were named.
	Relayed bool
}

// SourceSettings returns the sources that are named, or else all, by name.
func (s *Service) SourceSettings(ctx context.Context, ids ...string) ([]Source, error) {
	cluster, err := s.scheduler.Load(ctx)
	if err != nil {
		return nil, err
	}
	if ids, err = cluster.Select("", ids); err != nil {
		return nil, err
	}
	sources := make([]Source, len(ids))
	for i, id := range ids {
		stored, err := store.Source(ctx, s.etcd, id)
		if err != nil {
			return nil, err
		}
		mask(&stored.From)
		sources[i] = Source{Source: stored, Worker: resultOf(cluster, id).Worker, Tasks: cluster.TasksOn(id)}
		sources[i].Relayed = stored.EnableRelay || len(cluster.Relayers(stored)) > 0
	}
	return sources, nil
}

// ChangeSource is UpdateSources for one source, given as a value. A change of Enable pauses or resumes its tasks.
func (s *Service) ChangeSource(ctx context.Context, source *config.Source) (Stored, error) {
	stored, err := store.Source(ctx, s.etcd, source.SourceID)
	if err != nil {
		return Stored{}, err
	}
	changed := *source
	changed.Enable, changed.From.Security = stored.Enable, unmaskTLS(source.From.Security, stored.From.Security)
	file, err := changed.File()
	if err != nil {
		return Stored{}, err
	}
	result, err := s.UpdateSources(ctx, []string{file})
	if err != nil {
		return result, err
	}
	return result, s.EnableSource(ctx, source.SourceID, source.Enable)
}

// EnableSource enables a source and resumes its tasks, or pauses them and disables it. It needs no database.
func (s *Service) EnableSource(ctx context.Context, id string, enable bool) error {
	source, err := store.Source(ctx, s.etcd, id)
	if err != nil || source.Enable == enable {
		return err
	}
	if !enable {
		if err := s.onTasksOf(ctx, id, s.PauseTask); err != nil {
			return err
		}
	}
	source.Enable = enable
	if _, err := s.scheduler.UpdateSources(ctx, []*config.Source{source}); err != nil {
		return err
	}
	s.logger.Info("source switched", zap.String("source", id), zap.Bool("enable", enable))
	if !enable {
		return nil
	}
	return s.onTasksOf(ctx, id, s.ResumeTask)
}

// DeleteSource removes a source. With force it first stops the tasks on it, which keep their checkpoints.
func (s *Service) DeleteSource(ctx context.Context, id string, force bool) error {
	if force {
		if err := s.onTasksOf(ctx, id, s.StopTask); err != nil {
			return err
		}
	}
	_, err := s.RemoveSources(ctx, SourceNames{IDs: []string{id}})
	return err
}

// onTasksOf acts on every task of a source. What a worker then makes of it is for the status to say.
func (s *Service) onTasksOf(ctx context.Context, source string, action func(context.Context, Selection) ([]SourceResult, error)) error {
	cluster, err := s.scheduler.Load(ctx)
	if err != nil {
		return err
	}
	for _, task := range cluster.TasksOn(source) {
		if _, err := action(ctx, Selection{task, []string{source}}); err != nil {
			return err
		}
	}
	return nil
}
