package master

import (
	"context"
	"sync"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/guard"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/control"
)

// term is what exists only while this master leads.
type term struct {
	ctx     context.Context
	actions *control.Service
}

type termKey struct{}

// actions returns those of the term in which route has accepted a call.
func actions(ctx context.Context) *control.Service { return ctx.Value(termKey{}).(*term).actions }

// enter returns the context for a call, which ends with the term at the latest.
func (t *term) enter(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(context.WithValue(ctx, termKey{}, t))
	detach := context.AfterFunc(t.ctx, cancel)
	return ctx, func() {
		detach()
		cancel()
	}
}

// lead runs one term, until ctx ends or one of its parts fails.
func (s *server) lead(ctx context.Context, fenced store.Fenced) error {
	if err := stamp(ctx, fenced); err != nil {
		if dmerr.Unsupported.Has(err) {
			s.fail(err)
		}
		return err
	}
	scope := s.metrics.Open(nil)
	defer scope.Close()
	ctx, end := context.WithCancel(ctx)
	defer end()
	t := &term{ctx: ctx, actions: control.New(control.Options{Config: s.cfg, Store: fenced, Peers: s.peers, Logger: s.logger, Metrics: scope})}
	s.term.Store(t)
	s.logger.Info("leading the cluster")
	var recording sync.WaitGroup
	if s.cfg.OpenAPI {
		recording.Go(func() {
			// A fault in the plots, which guard logs, is no reason to end the term.
			_ = guard.Call(s.logger, func() error { return s.console.Record(ctx, t.actions) })
		})
	}
	err := t.actions.Run(ctx)
	s.term.Store(nil)
	end()
	recording.Wait()
	s.logger.Info("no longer leading the cluster")
	return err
}

func (s *server) isLeader() float64 {
	if s.term.Load() == nil {
		return 0
	}
	return 1
}
