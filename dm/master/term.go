package master

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/master/shardddl"
)

// term is what exists only while this master leads.
type term struct {
	ctx       context.Context
	store     store.Fenced
	scheduler *scheduler.Scheduler
	optimist  *shardddl.Optimist
	// starting keeps one start-task from dropping the checkpoint of a task that another is starting.
	starting sync.Mutex
}

type termKey struct{}

// termOf returns the term in which route has accepted a call.
func termOf(ctx context.Context) *term { return ctx.Value(termKey{}).(*term) }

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
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	t := &term{
		ctx:       ctx,
		store:     fenced,
		scheduler: scheduler.New(fenced, s.logger),
		optimist:  shardddl.NewOptimist(shardddl.Options{Store: fenced, Logger: s.logger, Metrics: scope, Status: s.subtaskStatus}),
	}
	var parts sync.WaitGroup
	for name, run := range map[string]func(context.Context) error{"scheduler": t.scheduler.Run, "shard DDL coordinator": t.optimist.Run} {
		parts.Go(func() { end(errors.Join(fmt.Errorf("the %s stopped", name), run(ctx))) })
	}
	s.term.Store(t)
	s.logger.Info("leading the cluster")
	<-ctx.Done()
	s.term.Store(nil)
	parts.Wait()
	s.logger.Info("no longer leading the cluster")
	return context.Cause(ctx)
}

func (s *server) isLeader() float64 {
	if s.term.Load() == nil {
		return 0
	}
	return 1
}
