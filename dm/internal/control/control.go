// Package control holds every action of an operator, once. An action takes a typed request and
// returns a typed result, or an error that carries its remedy. Front ends only translate.
package control

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/guard"
	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/master/shardddl"
)

// Options is what a Service is given for one term of leadership.
type Options struct {
	Config *config.Master
	Store  store.Fenced
	// Peers holds the connections to workers and to other masters.
	Peers   *rpc.Pool
	Logger  *zap.Logger
	Metrics prometheus.Registerer
}

// Service carries out actions while its master leads. The caller ends an action's context with the term.
type Service struct {
	cfg       *config.Master
	store     store.Fenced
	etcd      *clientv3.Client
	peers     *rpc.Pool
	logger    *zap.Logger
	scheduler *scheduler.Scheduler
	optimist  *shardddl.Optimist
	// starting keeps one start-task from dropping the checkpoint of a task that another is starting.
	starting sync.Mutex
	// recording makes this master the one writer of its part of a history.
	recording sync.Mutex
}

// New returns a Service, whose actions work while Run runs.
func New(o Options) *Service {
	s := &Service{
		cfg: o.Config, store: o.Store, etcd: o.Store.Client, peers: o.Peers, logger: o.Logger,
		scheduler: scheduler.New(o.Store, o.Logger),
	}
	s.optimist = shardddl.NewOptimist(shardddl.Options{Store: o.Store, Logger: o.Logger, Metrics: o.Metrics, Status: s.subtaskStatus})
	if o.Metrics != nil {
		o.Metrics.MustRegister(wantedStages{s})
	}
	return s
}

// Run binds sources and coordinates shard DDL until ctx ends or one of the two fails.
func (s *Service) Run(ctx context.Context) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	var parts sync.WaitGroup
	for name, run := range map[string]func(context.Context) error{"scheduler": s.scheduler.Run, "shard DDL coordinator": s.optimist.Run} {
		parts.Go(func() {
			end(errors.Join(fmt.Errorf("the %s stopped", name), guard.Call(s.logger, func() error { return run(ctx) })))
		})
	}
	parts.Wait()
	return context.Cause(ctx)
}

// patience is how long a command waits for a database or a worker.
func (s *Service) patience() time.Duration { return time.Duration(s.cfg.RPCTimeout) }

// Selection names a task, and the sources of it that an action is about. With none, it is about all.
type Selection struct {
	Task    string
	Sources []string
}

// selectTask returns the cluster, and the sources that an action on one task applies to.
func (s *Service) selectTask(ctx context.Context, selection Selection) (*scheduler.Cluster, []string, error) {
	if selection.Task == "" {
		return nil, nil, dmerr.BadRequest.New("no task is named").Fix("Give the task's name; `query-status` lists them.")
	}
	cluster, err := s.scheduler.Load(ctx)
	if err != nil {
		return nil, nil, err
	}
	sources, err := cluster.Select(selection.Task, selection.Sources)
	return cluster, sources, err
}
