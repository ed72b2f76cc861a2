package control

import (
	"cmp"
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/pb"
)

// Stored is the result of storing sources or a task.
type Stored struct {
	Sources []SourceResult
	// Notices are remarks on the files' settings.
	Notices []string
}

// SourceNames names sources directly, or by the texts of their files.
type SourceNames struct{ IDs, Files []string }

// CreateSources adds the sources of some files, or none of them. If worker is named, it gets the one source.
func (s *Service) CreateSources(ctx context.Context, files []string, worker string) (Stored, error) {
	sources, err := s.readSources(files)
	if err != nil {
		return Stored{}, err
	}
	for _, source := range sources {
		if source.From.Password == config.Mask {
			return Stored{}, dmerr.BadConfig.New("the password of source %q is masked, as `config` prints it", source.SourceID).
				Fix("Write the password into the file. A master with --secret-key-path exports it encrypted.")
		}
		if err := s.completeSource(ctx, source); err != nil {
			return Stored{}, err
		}
	}
	if _, err := s.scheduler.AddSources(ctx, sources, worker); err != nil {
		return Stored{}, err
	}
	revision, err := s.scheduler.Balance(ctx)
	if err != nil {
		return Stored{}, err
	}
	return s.awaitSources(ctx, revision, sources)
}

// UpdateSources replaces the settings of sources by those of some files. Their tasks go on from their checkpoints.
func (s *Service) UpdateSources(ctx context.Context, files []string) (Stored, error) {
	sources, err := s.readSources(files)
	if err != nil {
		return Stored{}, err
	}
	for i, source := range sources {
		stored, err := store.Source(ctx, s.etcd, source.SourceID)
		if err != nil {
			return Stored{}, err
		}
		if err := source.KeepRelay(stored, files[i]); err != nil {
			return Stored{}, err
		}
		source.ServerID = cmp.Or(source.ServerID, stored.ServerID)
		if source.From.Password == config.Mask { // as `config source` prints it
			source.From.Password = stored.From.Password
		}
		if err := s.completeSource(ctx, source); err != nil {
			return Stored{}, err
		}
	}
	revision, err := s.scheduler.UpdateSources(ctx, sources)
	if err != nil {
		return Stored{}, err
	}
	return s.awaitSources(ctx, revision, sources)
}

func (s *Service) readSources(files []string) ([]*config.Source, error) {
	if len(files) == 0 {
		return nil, dmerr.BadRequest.New("no source file is given").Fix("Give the path of a source file.")
	}
	sources := make([]*config.Source, len(files))
	for i, text := range files {
		source, err := config.ParseSource(text)
		if err != nil {
			return nil, err
		}
		if source.From, err = source.From.Resolve(s.cfg.SecretKey); err != nil {
			return nil, err
		}
		sources[i] = source
	}
	return sources, nil
}

func (s *Service) awaitSources(ctx context.Context, revision int64, sources []*config.Source) (stored Stored, err error) {
	c := change{revision: revision, judge: hasSource, overtaken: sourceRemoved}
	for _, source := range sources {
		c.sources, stored.Notices = append(c.sources, source.SourceID), append(stored.Notices, source.Notices()...)
	}
	s.logger.Info("sources stored", zap.Strings("sources", c.sources))
	stored.Sources, err = s.await(ctx, c)
	return stored, err
}

// hasSource also waits for the source's subtasks to have taken up its settings.
func hasSource(_ string, status *pb.QueryStatusResponse, _ time.Duration) (bool, error) {
	if failures := status.GetSourceStatus().GetResult().GetErrors(); len(failures) > 0 {
		return true, restore(failures[0])
	}
	underWay := func(subtask *pb.SubTaskStatus) bool {
		return subtask.Stage == pb.Stage_Resuming || subtask.Stage == pb.Stage_Pausing
	}
	if status.Result && !slices.ContainsFunc(status.SubTaskStatus, underWay) {
		return true, nil
	}
	return false, notYet(status)
}

func sourceRemoved(cluster *scheduler.Cluster, source string) error {
	if cluster.HasSource(source) {
		return nil
	}
	return dmerr.Overtaken.New("this command was overtaken on source %q by a later `operate-source stop`", source).
		Fix("Create the source again if it is still wanted.")
}

// TransferSource moves a source to a free worker, and waits until that has taken it up.
func (s *Service) TransferSource(ctx context.Context, source, worker string) ([]SourceResult, error) {
	revision, err := s.scheduler.TransferSource(ctx, source, worker)
	if err != nil {
		return nil, err
	}
	s.logger.Info("source transferred", zap.String("source", source), zap.String("worker", worker))
	return s.await(ctx, change{revision: revision, sources: []string{source}, judge: hasSource, overtaken: sourceRemoved})
}

// RemoveSources deletes sources that no task reads, and frees their workers.
func (s *Service) RemoveSources(ctx context.Context, names SourceNames) ([]SourceResult, error) {
	if len(names.IDs)+len(names.Files) == 0 {
		return nil, dmerr.BadRequest.New("no source is named").Fix("Give a source's ID or file; `operate-source show` lists them.")
	}
	results, err := s.Sources(ctx, names)
	if err != nil {
		return nil, err
	}
	ids := make([]string, len(results))
	for i := range results {
		ids[i], results[i].Text = results[i].Source, ""
	}
	if _, err := s.scheduler.RemoveSources(ctx, ids); err != nil {
		return nil, err
	}
	s.logger.Info("sources removed", zap.Strings("sources", ids))
	return results, nil
}

// Sources lists the sources that are named, or else all, with their workers.
func (s *Service) Sources(ctx context.Context, names SourceNames) ([]SourceResult, error) {
	ids := slices.Clone(names.IDs)
	for _, text := range names.Files {
		source, err := config.ParseSource(text)
		if err != nil {
			return nil, err
		}
		ids = append(ids, source.SourceID)
	}
	cluster, err := s.scheduler.Load(ctx)
	if err != nil {
		return nil, err
	}
	if ids, err = cluster.Select("", ids); err != nil {
		return nil, err
	}
	results := make([]SourceResult, len(ids))
	for i, id := range ids {
		if results[i] = resultOf(cluster, id); results[i].Worker == "" {
			results[i].Text = scheduler.NoWorker(id).Error()
		}
	}
	return results, nil
}
