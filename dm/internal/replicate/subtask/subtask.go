// Package subtask runs one task on one source: the binlog with its copies, or a copy alone.
package subtask

import (
	"context"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/config/rules"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/replicate/copier"
	"github.com/shardmerge/dm/dm/internal/replicate/syncer"
	"github.com/shardmerge/dm/dm/internal/replicate/unit"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/pb"
)

type subtask struct {
	env    unit.Env
	syncer *syncer.Syncer
	// full is used in task-mode full.
	full copier.Full
	// upstream is a pool for the status, which must work while the subtask is paused.
	upstream *binlog.Source
	// cancel ends the work that goes on while the subtask is paused.
	cancel context.CancelFunc
}

// New returns the unit of a subtask.
func New(env unit.Env) unit.Unit {
	ctx, cancel := context.WithCancel(context.Background())
	s := &subtask{env: env, syncer: syncer.New(env), cancel: cancel}
	// Settings that fail here fail Run too, which reports them.
	if upstream, err := s.env.Upstream(); err == nil {
		if s.upstream = &upstream; env.Subtask.Mode != config.ModeFull {
			go s.syncer.WatchBacklog(ctx, upstream)
		}
		if env.Metrics != nil {
			env.Metrics.MustRegister(s.syncer.ExpiryGauge(s.upstream))
		}
	}
	return s
}

// withLinks connects for the length of some work.
func (s *subtask) withLinks(ctx context.Context, work func(syncer.Links) error) (err error) {
	var links syncer.Links
	if links.Rules, err = rules.New(s.env.Subtask, s.env.Source); err != nil {
		return err
	}
	if links.Upstream, err = s.env.Upstream(); err != nil {
		return err
	}
	defer func() { _ = links.Upstream.DB.Close() }()
	if links.Target, err = dbconn.Target(ctx, s.env.Subtask.To); err != nil {
		return dbconn.Explain(dmerr.Target, s.env.Subtask.To, err)
	}
	defer func() { _ = links.Target.Close() }()
	return work(links)
}

func (s *subtask) Run(ctx context.Context) error {
	if err := s.env.Source.CheckEnabled(); err != nil {
		return err
	}
	return s.withLinks(ctx, func(links syncer.Links) error {
		if err := links.Upstream.DB.PingContext(ctx); err != nil {
			return dbconn.Explain(dmerr.Upstream, s.env.Source.From, err)
		}
		s.env.Connected()
		if s.env.Subtask.Mode == config.ModeFull {
			return s.full.Run(ctx, syncer.NewCopier(s.env, links))
		}
		return s.syncer.Run(ctx, links)
	})
}

func (s *subtask) Status(ctx context.Context) *pb.SubTaskStatus {
	if s.env.Subtask.Mode == config.ModeFull {
		return s.full.Status()
	}
	return s.syncer.Status(ctx, s.upstream)
}

func (s *subtask) HandleError(ctx context.Context, request *pb.HandleWorkerErrorRequest) (reply string, err error) {
	err = s.withLinks(ctx, func(links syncer.Links) error {
		reply, err = s.syncer.HandleError(ctx, links, request)
		return err
	})
	return reply, err
}

func (s *subtask) OperateSchema(ctx context.Context, request *pb.OperateWorkerSchemaRequest) (reply string, err error) {
	err = s.withLinks(ctx, func(links syncer.Links) error {
		reply, err = s.syncer.OperateSchema(ctx, links, request)
		return err
	})
	return reply, err
}

func (s *subtask) EndDivergence(ctx context.Context, request *pb.EndDivergenceRequest) error {
	return s.withLinks(ctx, func(links syncer.Links) error { return s.syncer.EndDivergence(ctx, links, request) })
}

func (s *subtask) Close() {
	s.cancel()
	if s.upstream != nil {
		_ = s.upstream.DB.Close()
	}
}
