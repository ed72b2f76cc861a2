package master

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/logging"
	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
)

const (
	// joinTimeout covers the five seconds for which etcd refuses members after its last change.
	joinTimeout = 30 * time.Second
	joinPause   = 200 * time.Millisecond
)

var errOtherJoining = errors.New("another master was added to the cluster and has not started yet")

// join adds this master to the cluster at --join, and returns the members as an initial cluster.
// As stock DM does, it keeps that text in a file, for a start that is cut short after the addition.
func join(ctx context.Context, cfg *config.Master, logger *zap.Logger) (string, error) {
	path := filepath.Join(cfg.DataDir, "join")
	if text, err := os.ReadFile(path); err == nil && len(text) > 0 {
		return strings.TrimSpace(string(text)), nil
	}
	others := slices.DeleteFunc(cfg.Endpoints(), func(addr string) bool { return addr == cfg.AdvertiseAddr || addr == cfg.MasterAddr })
	if len(others) == 0 {
		return "", dmerr.BadConfig.New("join names no master but this one").Fix("Give it the address of a running master, or leave it out to start a new cluster.")
	}
	if err := os.MkdirAll(cfg.DataDir, 0o700); err != nil {
		return "", dmerr.BadConfig.Wrap(err, "cannot create the data directory").Fix("Give --data-dir a path that this user can write.")
	}
	settings, err := cfg.Client()
	if err != nil {
		return "", err
	}
	cli, err := clientv3.New(clientv3.Config{
		Endpoints: others, TLS: settings, DialOptions: []grpc.DialOption{rpc.QuickReconnect()}, Logger: logging.Library(logger, "etcd"),
	})
	if err != nil {
		return "", fmt.Errorf("setting up the etcd client: %w", err)
	}
	defer func() { _ = cli.Close() }()

	logger.Info("joining the cluster", zap.Strings("masters", others))
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	for {
		cluster, err := addMember(ctx, cli, cfg)
		if err == nil {
			return cluster, os.WriteFile(path, []byte(cluster), 0o600)
		}
		if dmerr.BadConfig.Has(err) {
			return "", err
		}
		passing := store.Transient(err) || errors.Is(err, errOtherJoining) || errors.Is(err, rpctypes.ErrMemberNotEnoughStarted)
		if !passing || !rpc.Pause(ctx, joinPause) {
			return "", dmerr.BadConfig.Wrap(err, "cannot join the masters at %s", strings.Join(others, ",")).
				Fix("Check that all of the cluster's masters are running, and that the addresses and TLS settings match theirs.")
		}
	}
}

func addMember(ctx context.Context, cli *clientv3.Client, cfg *config.Master) (string, error) {
	listed, err := cli.MemberList(ctx)
	if err != nil {
		return "", err
	}
	urls, members := strings.Split(cfg.AdvertisePeerURLs, ","), listed.Members
	isSelf := func(m *etcdserverpb.Member) bool { return m.Name == "" && slices.Contains(m.PeerURLs, urls[0]) }
	for _, member := range members {
		if member.Name == cfg.Name {
			return "", dmerr.BadConfig.New("the cluster has a master named %q, and %s is not its data directory", cfg.Name, cfg.DataDir).
				Fix("Give this master another --name. To replace one whose data is lost, first run `etcdctl member remove %x`.", member.ID)
		}
		if member.Name == "" && !isSelf(member) {
			return "", errOtherJoining
		}
	}
	if !slices.ContainsFunc(members, isSelf) {
		// Without a vote at first: the cluster would otherwise need this member before it runs.
		added, err := cli.MemberAddAsLearner(ctx, urls)
		if err != nil {
			return "", err
		}
		members = added.Members
	}
	var cluster []string
	for _, member := range members {
		for _, url := range member.PeerURLs {
			cluster = append(cluster, cmp.Or(member.Name, cfg.Name)+"="+url)
		}
	}
	return strings.Join(cluster, ","), nil
}

// promote gets a member that has joined its vote, which etcd grants once it has caught up.
func promote(ctx context.Context, etcd *etcdserver.EtcdServer) error {
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	for etcd.IsLearner() {
		_, err := etcd.PromoteMember(ctx, uint64(etcd.ID()))
		if !rpc.Pause(ctx, joinPause) {
			return dmerr.StoredState.Wrap(cmp.Or(err, ctx.Err()), "this master has joined, but has not been given a vote").
				Fix("Check that the other masters are running and reach its peer URL, then start it again.")
		}
	}
	return nil
}
