package control

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/pb"
)

// RelayRequest asks for a source's relay log.
type RelayRequest = scheduler.RelayRequest

// StartRelay has workers keep a relay log of a source, and waits until they do.
func (s *Service) StartRelay(ctx context.Context, request RelayRequest) ([]SourceResult, error) {
	revision, err := s.scheduler.StartRelay(ctx, request)
	if err != nil {
		return nil, err
	}
	s.logger.Info("relay started", zap.String("source", request.Source), zap.Strings("workers", request.Workers))
	return s.awaitRelays(ctx, revision, []string{request.Source}, pb.Stage_Running)
}

// StopRelay ends a source's relay log on the named workers, or else on all. Its files stay.
func (s *Service) StopRelay(ctx context.Context, source string, workers []string) ([]SourceResult, error) {
	relayers, err := s.relayers(ctx, []string{source})
	if err != nil {
		return nil, err
	}
	revision, err := s.scheduler.StopRelay(ctx, source, workers)
	if err != nil {
		return nil, err
	}
	s.logger.Info("relay stopped", zap.String("source", source), zap.Strings("workers", workers))
	relayers = slices.DeleteFunc(relayers, func(r relayer) bool { return r.worker == nil || !Names(workers).has(r.worker.Name) })
	return each(relayers, func(r relayer) SourceResult { return s.awaitRelay(ctx, revision, r, removed) }), nil
}

// PauseRelay stops the writing of the sources' relay logs. Tasks read on from the upstream.
func (s *Service) PauseRelay(ctx context.Context, sources []string) ([]SourceResult, error) {
	return s.setRelayStage(ctx, sources, pb.Stage_Paused)
}

// ResumeRelay undoes PauseRelay.
func (s *Service) ResumeRelay(ctx context.Context, sources []string) ([]SourceResult, error) {
	return s.setRelayStage(ctx, sources, pb.Stage_Running)
}

func (s *Service) setRelayStage(ctx context.Context, sources []string, stage pb.Stage) ([]SourceResult, error) {
	if len(sources) == 0 {
		return nil, errNoRelaySource
	}
	sources = slices.Compact(slices.Sorted(slices.Values(sources)))
	revision, err := s.scheduler.SetRelayStage(ctx, sources, stage)
	if err != nil {
		return nil, err
	}
	s.logger.Info("relay changed", zap.Strings("sources", sources), zap.Stringer("stage", stage))
	return s.awaitRelays(ctx, revision, sources, stage)
}

var errNoRelaySource = dmerr.BadRequest.New("no source is named").Fix("Name one with -s.")

// PurgeRelay deletes old files from the sources' relay logs, but none that a task needs.
func (s *Service) PurgeRelay(ctx context.Context, sources []string, request *pb.PurgeRelayRequest) ([]SourceResult, error) {
	if len(sources) == 0 {
		return nil, errNoRelaySource
	}
	relayers, err := s.relayers(ctx, sources)
	return each(relayers, func(r relayer) SourceResult {
		if r.worker == nil {
			return SourceResult{Source: r.source, Err: scheduler.NoRelay(r.source)}
		}
		answer, err := callWorker(ctx, s.peers, r.worker, s.patience(), func(ctx context.Context, client pb.WorkerClient) (*pb.CommonWorkerResponse, error) {
			return client.PurgeRelay(ctx, request)
		})
		return SourceResult{Source: r.source, Worker: r.worker.Name}.answered(answer, err)
	}), err
}

// relayer is a worker that keeps a source's relay log. A source without any has one whose worker is nil.
type relayer struct {
	source string
	worker *scheduler.Worker
}

func (s *Service) relayers(ctx context.Context, ids []string) (all []relayer, err error) {
	cluster, err := s.scheduler.Load(ctx)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		source, err := store.Source(ctx, s.etcd, id)
		if err != nil {
			return nil, err
		}
		workers := cluster.Relayers(source)
		if len(workers) == 0 {
			all = append(all, relayer{source: id})
		}
		for _, worker := range workers {
			all = append(all, relayer{id, worker})
		}
	}
	return all, nil
}

func (s *Service) awaitRelays(ctx context.Context, revision int64, sources []string, stage pb.Stage) ([]SourceResult, error) {
	relayers, err := s.relayers(ctx, sources)
	return each(relayers, func(r relayer) SourceResult {
		if r.worker == nil {
			return SourceResult{Source: r.source, Text: "The change is stored, and the source's next worker will follow it."}
		}
		return s.awaitRelay(ctx, revision, r, stage)
	}), err
}

// awaitRelay polls a worker until its relay log is at a stage, or fails.
func (s *Service) awaitRelay(ctx context.Context, revision int64, r relayer, stage pb.Stage) SourceResult {
	result := SourceResult{Source: r.source, Worker: r.worker.Name}
	for began, pause := time.Now(), firstPoll; ; pause = min(2*pause, lastPoll) {
		status, err := s.askStatus(rpc.WithRevision(ctx, revision), r.worker, "")
		relay := status.GetSourceStatus().GetRelayStatus()
		switch failures := relay.GetResult().GetErrors(); {
		case err != nil:
			result.Text = "The change is stored. " + err.Error()
		case stage == pb.Stage_Running && len(failures) > 0 && time.Since(began) > errorGrace:
			result.Err = restore(failures[0])
		case relay.GetStage() == stage && (stage != pb.Stage_Running || len(failures) == 0):
		case time.Since(began) > s.patience() || !rpc.Pause(ctx, pause):
			result.Err = dmerr.WorkerDown.New("the change is stored, but the worker has not carried it out yet").Fix("Follow it with `query-status -s %s`.", r.source)
		default:
			continue
		}
		return result
	}
}
