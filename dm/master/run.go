// Package master is dm-master: an etcd member that also serves the Master gRPC service and, while
// it leads, schedules sources and coordinates shard DDL.
package master

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"go.etcd.io/etcd/server/v3/etcdserver/api/etcdhttp"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/cluster/election"
	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/config/daemon"
	"github.com/shardmerge/dm/dm/pb"
)

// Main runs dm-master with the given arguments, and returns its exit status.
func Main(args []string) int {
	cfg, err := config.ParseMaster(args)
	if err != nil {
		return daemon.Refuse("dm-master", err)
	}
	return daemon.Program{
		Name: "dm-master", Settings: &cfg.Program, Sample: config.MasterSample, Notices: cfg.Notices(),
		Run: func(ctx context.Context, logger *zap.Logger) error { return Run(ctx, cfg, logger) },
	}.Main()
}

// Run serves as a master until ctx ends. It then steps down, and returns the cause.
func Run(ctx context.Context, cfg *config.Master, logger *zap.Logger) error {
	serverTLS, err := cfg.Server()
	if err != nil {
		return err
	}
	clientTLS, err := cfg.Client()
	if err != nil {
		return err
	}
	// The port is ours rather than etcd's, which can check only one of the names in cert-allowed-cn.
	listener, err := rpc.Listen("master-addr", cfg.MasterAddr, serverTLS, logger)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	etcd, stopEtcd, err := startEtcd(ctx, cfg, logger)
	if err != nil {
		return err
	}
	defer stopEtcd()
	cli := v3client.New(etcd)
	defer func() { _ = cli.Close() }()
	if err := audit(ctx, cli, logger); err != nil {
		return err
	}

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	s := &server{
		cfg: cfg, logger: logger, peers: rpc.NewPool(clientTLS), fail: fail,
		election: election.New(cli, store.Candidate{Name: cfg.Name, Addr: cfg.AdvertiseAddr}, logger),
	}
	defer s.peers.Close()
	s.metrics.Open(nil).MustRegister(prometheus.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "dm_master_is_leader", Help: "1 while this master leads."}, s.isLeader))

	services := v3rpc.Server(etcd, nil, s.route, rpc.ServerOptions(logger)...)
	pb.RegisterMasterServer(services, s)
	pages := s.metrics.Pages()
	etcdhttp.HandleHealth(etcd.Logger(), pages, etcd)
	s.serveWeb(pages, clientTLS)
	broken, stopServing := rpc.Serve(listener, services, pages)
	defer stopServing()
	logger.Info("master started", zap.String("name", cfg.Name), zap.String("addr", cfg.AdvertiseAddr))

	var standing sync.WaitGroup
	defer standing.Wait()
	standing.Go(func() { s.election.Run(ctx, s.lead) })
	select {
	case <-ctx.Done():
	case err := <-broken:
		fail(fmt.Errorf("serving %s: %w", cfg.MasterAddr, err))
	case <-etcd.StopNotify():
		fail(errors.New("the embedded etcd has stopped, as it does when its member is removed from the cluster"))
	}
	return context.Cause(ctx)
}
