// Package subtask runs one task on one source: the full copy, if the task has one, and then the binlog.
package subtask

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/config/rules"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/replicate/fullcopy"
	"github.com/shardmerge/dm/dm/internal/replicate/syncer"
	"github.com/shardmerge/dm/dm/internal/replicate/unit"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/pb"
)

type subtask struct {
	env    unit.Env
	syncer *syncer.Syncer
	// copy is set from the start of a full copy until the binlog takes over.
	copy atomic.Pointer[fullcopy.Copy]
	// upstream is a pool for the status, which must work while the subtask is paused.
	upstream *binlog.Source
}

// New returns the unit of a subtask.
func New(env unit.Env) unit.Unit {
	s := &subtask{env: env, syncer: syncer.New(env)}
	// Settings that fail here fail Run too, which reports them.
	if upstream, err := s.openUpstream(); err == nil {
		s.upstream = &upstream
	}
	return s
}

func (s *subtask) openUpstream() (binlog.Source, error) {
	source := s.env.Source
	db, err := dbconn.Upstream(source.From)
	return binlog.Source{DB: db, Config: source.From, Flavor: source.Flavor, GTID: source.EnableGTID, Logger: s.env.Logger}, err
}

// withLinks connects for the length of some work.
func (s *subtask) withLinks(ctx context.Context, work func(syncer.Links) error) (err error) {
	var links syncer.Links
	if links.Rules, err = rules.New(s.env.Subtask, s.env.Source); err != nil {
		return err
	}
	if links.Upstream, err = s.openUpstream(); err != nil {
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
	if err := errors.Join(s.env.Subtask.Unsupported(), s.env.Source.Unsupported()); err != nil {
		return err
	}
	return s.withLinks(ctx, func(links syncer.Links) error {
		if err := links.Upstream.DB.PingContext(ctx); err != nil {
			return dbconn.Explain(dmerr.Upstream, s.env.Source.From, err)
		}
		s.env.Connected()
		copied, err := s.copyOnce(ctx, links)
		if err != nil || s.env.Subtask.Mode == config.ModeFull {
			return err
		}
		s.copy.Store(nil)
		return s.syncer.Run(ctx, links, copied)
	})
}

// copyOnce runs the full copy, unless the task has none, is past it, or is told where to start.
func (s *subtask) copyOnce(ctx context.Context, links syncer.Links) (*fullcopy.Result, error) {
	switch s.env.Subtask.Mode {
	case config.ModeIncremental:
		return nil, nil
	case config.ModeAll:
		if started, err := s.syncer.Started(ctx, links.Target); err != nil || started || s.env.StartTime != "" {
			return nil, err
		}
	default:
	}
	copying := fullcopy.New(fullcopy.Options{
		Subtask: s.env.Subtask, Source: s.env.Source, Rules: links.Rules, Upstream: links.Upstream, Target: links.Target,
		Owner: s.env.Store.Check, Logger: s.env.Logger,
	})
	s.copy.Store(copying)
	return copying.Run(ctx)
}

func (s *subtask) Status(ctx context.Context) *pb.SubTaskStatus {
	if copying := s.copy.Load(); copying != nil {
		return copying.Status()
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
	if s.upstream != nil {
		_ = s.upstream.DB.Close()
	}
}
