package master

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/raft/v3/raftpb"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/etcdhttp"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/logging"
	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/config"
)

const (
	// snapshotEntries bounds the Raft log that etcd keeps in memory.
	snapshotEntries   = 10000
	peerWriteTimeout  = 5 * time.Second
	handOverTimeout   = time.Second
	campaignInterval  = 20 * time.Millisecond
	quorumLogInterval = 10 * time.Second
)

// startEtcd returns this master's etcd member once it has a quorum. It serves other members only.
func startEtcd(ctx context.Context, cfg *config.Master, logger *zap.Logger) (_ *etcdserver.EtcdServer, _ func(), err error) {
	settings, err := etcdSettings(cfg, logger)
	if err != nil {
		return nil, nil, err
	}
	// The ports come first: a member that joins and then cannot listen keeps others from joining.
	listeners, err := listenForPeers(cfg, logger)
	closeListeners := func() {
		for _, listener := range listeners {
			_ = listener.Close()
		}
	}
	defer func() {
		if err != nil {
			closeListeners()
		}
	}()
	if err != nil {
		return nil, nil, err
	}
	if err := prepareMember(ctx, cfg, settings, logger); err != nil {
		return nil, nil, err
	}
	etcd, err := embed.StartEtcd(settings)
	if err != nil {
		return nil, nil, dmerr.BadConfig.Wrap(err, "cannot start etcd on %s", cfg.DataDir).
			Fix("Check that --data-dir is writable, and that --initial-cluster lists this master's --name with its --advertise-peer-urls.")
	}
	peers := rpc.HTTPServer(etcdhttp.NewPeerHandler(etcd.GetLogger(), etcd.Server))
	for _, listener := range listeners {
		go func() { _ = peers.Serve(impatientListener{listener}) }()
	}
	stop := func() {
		// etcd first hands Raft's leadership on, and would wait long for a member that has stopped too.
		defer time.AfterFunc(handOverTimeout, etcd.Server.HardStop).Stop()
		etcd.Close()
		_ = peers.Close()
		closeListeners()
	}
	if err = awaitQuorum(ctx, etcd.Server, logger); err == nil {
		err = promote(ctx, etcd.Server)
	}
	if err != nil {
		stop()
		return nil, nil, err
	}
	return etcd.Server, stop, nil
}

func etcdSettings(cfg *config.Master, logger *zap.Logger) (*embed.Config, error) {
	settings := embed.NewConfig()
	var err error
	if settings.AdvertisePeerUrls, err = types.NewURLs(strings.Split(cfg.AdvertisePeerURLs, ",")); err != nil {
		return nil, dmerr.BadConfig.Wrap(err, "advertise-peer-urls is not valid").Fix("Write http://host:port.")
	}
	if settings.AdvertiseClientUrls, err = types.NewURLs([]string{cfg.Scheme() + "://" + cfg.AdvertiseAddr}); err != nil {
		return nil, dmerr.BadConfig.Wrap(err, "advertise-addr is not valid").Fix("Write host:port.")
	}
	if cfg.Enabled() {
		if cfg.SSLCert == "" || cfg.SSLKey == "" {
			return nil, dmerr.Unsupported.New("a master cannot take its certificate as content or base64").Fix("Set ssl-ca, ssl-cert and ssl-key to files.")
		}
		settings.PeerTLSInfo = transport.TLSInfo{TrustedCAFile: cfg.SSLCA, CertFile: cfg.SSLCert, KeyFile: cfg.SSLKey}
	}
	settings.Name, settings.Dir = cfg.Name, cfg.DataDir
	settings.InitialCluster, settings.ClusterState = cfg.InitialCluster, cfg.InitialClusterState
	settings.ListenClientUrls, settings.ListenPeerUrls, settings.EnableGRPCGateway = nil, nil, false
	settings.MaxTxnOps, settings.MaxRequestBytes, settings.QuotaBackendBytes = cfg.MaxTxnOps, cfg.MaxRequestBytes, cfg.QuotaBackendBytes
	settings.AutoCompactionMode, settings.AutoCompactionRetention = cfg.AutoCompactionMode, cfg.AutoCompactionRetention
	settings.SnapshotCount = snapshotEntries
	settings.ZapLoggerBuilder = embed.NewZapLoggerBuilder(logging.Library(logger, "etcd"))
	return settings, nil
}

func listenForPeers(cfg *config.Master, logger *zap.Logger) ([]net.Listener, error) {
	settings, err := cfg.Server()
	if err != nil {
		return nil, err
	}
	var listeners []net.Listener
	for _, addr := range config.Endpoints(cfg.PeerURLs) {
		listener, err := rpc.Listen("peer-urls", addr, settings, logger)
		if err != nil {
			return listeners, err
		}
		listeners = append(listeners, listener)
	}
	return listeners, nil
}

// prepareMember checks the data directory, or with a new one and --join enters the cluster.
func prepareMember(ctx context.Context, cfg *config.Master, settings *embed.Config, logger *zap.Logger) error {
	entries, _ := os.ReadDir(filepath.Join(cfg.DataDir, "member", "wal")) // etcd reports what is wrong with it.
	used := false
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".wal" {
			continue
		}
		used = true
		// etcd itself would wait for the other process in silence.
		file, err := fileutil.TryLockFile(filepath.Join(cfg.DataDir, "member", "wal", entry.Name()), os.O_WRONLY, fileutil.PrivateFileMode)
		if errors.Is(err, fileutil.ErrLocked) {
			return dmerr.BadConfig.New("another master is running on %s", cfg.DataDir).Fix("Stop it first, or give this one its own --data-dir.")
		} else if err == nil {
			_ = file.Close()
		}
	}
	if used || cfg.Join == "" {
		return nil
	}
	var err error
	settings.ClusterState = embed.ClusterStateFlagExisting
	settings.InitialCluster, err = join(ctx, cfg, logger)
	return err
}

func awaitQuorum(ctx context.Context, etcd *etcdserver.EtcdServer, logger *zap.Logger) error {
	campaign, complain := time.NewTicker(campaignInterval), time.NewTicker(quorumLogInterval)
	defer campaign.Stop()
	defer complain.Stop()
	for {
		select {
		case <-etcd.ReadyNotify():
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-etcd.StopNotify():
			return dmerr.StoredState.New("etcd stopped before it was ready").Fix("Start with -L debug to see etcd's own log.")
		case <-complain.C:
			logger.Warn("waiting for a majority of the masters; start the others, and check that they reach each other's peer URLs")
		case <-campaign.C:
			// A lone member has nobody to wait for. This is the message by which a leader tells its
			// successor to stand at once; if it is lost, the election timeout still passes.
			if etcd.Leader() == 0 && len(etcd.Cluster().Members()) == 1 {
				self := uint64(etcd.ID())
				_ = etcd.Process(ctx, raftpb.Message{Type: raftpb.MsgTimeoutNow, From: self, To: self})
			}
		}
	}
}

// impatientListener drops a peer that does not read, whose stream would otherwise block its successor.
type impatientListener struct{ net.Listener }

func (l impatientListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return impatientConn{conn}, nil
}

type impatientConn struct{ net.Conn }

func (c impatientConn) Write(data []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(peerWriteTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(data)
}
