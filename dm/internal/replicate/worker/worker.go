// Package worker is dm-worker: it joins the cluster, follows what etcd says about its source, and
// runs one unit for each subtask.
package worker

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/shardmerge/dm/dm/internal/base/logging"
	"github.com/shardmerge/dm/dm/internal/base/metrics"
	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/replicate/unit"
	"github.com/shardmerge/dm/dm/pb"
)

const (
	memberSyncInterval = 3 * time.Second
	// flushTimeout is how long units get to save their progress at shutdown.
	flushTimeout = 30 * time.Second
)

type worker struct {
	pb.UnimplementedWorkerServer

	cfg     *config.Worker
	factory unit.Factory
	logger  *zap.Logger
	metrics metrics.Set
	etcd    *clientv3.Client
	masters *rpc.Pool
	// reread asks for a read of etcd although no watch has fired.
	reread chan struct{}
	// alive counts the subtasks, validators and relay logs that have not closed yet.
	alive sync.WaitGroup

	mu       sync.Mutex
	source   string
	subtasks map[string]*subtask
	// relay is nil unless the worker keeps a relay log. Only changing it needs mu.
	relay atomic.Pointer[keeper]
	// relayMetrics is open while the worker serves a source, which is relaySource.
	relayMetrics *metrics.Scope
	relaySource  string
	// seen is the revision of etcd that source and subtasks reflect; advanced closes when it moves.
	seen     int64
	advanced chan struct{}
}

// Run serves as a worker until ctx ends. It then saves the progress of its subtasks, gives up its
// source and returns nil.
func Run(ctx context.Context, cfg *config.Worker, factory unit.Factory, logger *zap.Logger) error {
	serverTLS, err := cfg.Server()
	if err != nil {
		return err
	}
	clientTLS, err := cfg.Client()
	if err != nil {
		return err
	}
	etcd, err := clientv3.New(clientv3.Config{
		Endpoints: cfg.Endpoints(), AutoSyncInterval: memberSyncInterval, TLS: clientTLS,
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 3 * time.Second,
		DialOptions: []grpc.DialOption{rpc.QuickReconnect()}, Logger: logging.Library(logger, "etcd"),
	})
	if err != nil {
		return fmt.Errorf("setting up the etcd client: %w", err)
	}
	defer func() { _ = etcd.Close() }()
	w := &worker{
		cfg: cfg, factory: factory, logger: logger, etcd: etcd, masters: rpc.NewPool(clientTLS),
		reread: make(chan struct{}, 1), subtasks: map[string]*subtask{}, advanced: make(chan struct{}),
	}
	defer w.masters.Close()

	listener, err := rpc.Listen("worker-addr", cfg.WorkerAddr, serverTLS, logger)
	if err != nil {
		return err
	}
	services := grpc.NewServer(rpc.ServerOptions(logger)...)
	pb.RegisterWorkerServer(services, w)
	failed, stop := rpc.Serve(listener, services, w.metrics.Pages())
	defer stop()
	logger.Info("worker started", zap.String("name", cfg.Name), zap.String("addr", cfg.AdvertiseAddr))

	serving, end := context.WithCancelCause(ctx)
	defer end(nil)
	go func() { end(fmt.Errorf("serving %s: %w", cfg.WorkerAddr, <-failed)) }()
	if err := w.participate(serving); err != nil || ctx.Err() != nil {
		return err
	}
	return context.Cause(serving)
}

// drain waits for the subtasks, whose contexts have ended, to close.
func (w *worker) drain() {
	if !waitFor(&w.alive, flushTimeout) {
		w.logger.Warn("a subtask has not stopped in time; it resumes from its last saved progress")
	}
}

func waitFor(group *sync.WaitGroup, limit time.Duration) bool {
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}
