// Package testetcd runs a real one-member etcd inside a test.
package testetcd

import (
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/internal/proc"
)

// Start returns a client of a new, empty etcd on loopback. Both end with the test.
func Start(t testing.TB) *clientv3.Client {
	t.Helper()
	cli, stop, err := Run(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(stop)
	return cli
}

// Run is Start for callers that have no testing.TB. The data goes in dir.
func Run(dir string) (cli *clientv3.Client, stop func(), err error) {
	anyPort := []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	cfg := embed.NewConfig()
	cfg.Dir = dir
	cfg.ListenClientUrls, cfg.AdvertiseClientUrls = anyPort, anyPort
	cfg.ListenPeerUrls, cfg.AdvertisePeerUrls = anyPort, anyPort
	cfg.InitialCluster = cfg.InitialClusterFromName(cfg.Name)
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	cfg.EnableGRPCGateway = false
	cfg.UnsafeNoFsync = true
	cfg.TickMs, cfg.ElectionMs = 10, 100
	cfg.MaxTxnOps = 2048 // as in a master

	server, err := embed.StartEtcd(cfg)
	if err != nil {
		return nil, nil, err
	}
	<-server.Server.ReadyNotify()
	cli, err = clientv3.New(clientv3.Config{
		Endpoints:   []string{server.Clients[0].Addr().String()},
		DialTimeout: 10 * time.Second,
		Logger:      zap.NewNop(),
	})
	if err != nil {
		server.Close()
		return nil, nil, err
	}
	return cli, func() {
		_ = cli.Close()
		server.Close()
	}, nil
}

// FreeAddr returns a loopback address that nothing listens on.
func FreeAddr(t testing.TB) string {
	t.Helper()
	port, err := proc.FreePort()
	require.NoError(t, err)
	return proc.Loopback(port)
}
