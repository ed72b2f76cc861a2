package control

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/pb"
)

const (
	// probeTimeout is how long a member gets to show that it is alive.
	probeTimeout = time.Second
	// deposalTimeout is how long a worker gets before a newcomer has its name. That one waits five seconds for the reply.
	deposalTimeout  = 3 * time.Second
	removalPatience = 10 * time.Second
)

// Names picks members by name. An empty one picks all.
type Names []string

func (n Names) has(name string) bool { return len(n) == 0 || slices.Contains(n, name) }

// Master is a member of the cluster's etcd.
type Master struct {
	*etcdserverpb.Member
	Alive bool
}

// RegisterWorker records a worker.
func (s *Service) RegisterWorker(ctx context.Context, worker store.Worker) error {
	if worker.Name == "" || worker.Addr == "" {
		return dmerr.BadRequest.New("a worker needs a name and an address").Fix("Set --name and --advertise-addr.")
	}
	cluster, err := s.scheduler.Load(ctx)
	if err != nil {
		return err
	}
	var silent string
	if known := cluster.Worker(worker.Name); known != nil && known.Online && known.Addr != worker.Addr {
		if _, err := s.askWorkerConfig(ctx, known, deposalTimeout); err != nil {
			silent = known.Addr
		}
	}
	return s.scheduler.Register(ctx, worker, silent)
}

// Leader returns the leading master, or nothing if names does not pick it.
func (s *Service) Leader(names Names) store.Candidate {
	if !names.has(s.cfg.Name) {
		return store.Candidate{}
	}
	return store.Candidate{Name: s.cfg.Name, Addr: s.cfg.AdvertiseAddr}
}

// Masters lists masters by name, and asks each whether it is alive.
func (s *Service) Masters(ctx context.Context, names Names) ([]Master, error) {
	members, err := s.etcdMembers(ctx, names)
	return each(members, func(member *etcdserverpb.Member) Master {
		_, err := s.askMasterConfig(ctx, member, probeTimeout)
		return Master{Member: member, Alive: err == nil}
	}), err
}

// Workers lists workers by name.
func (s *Service) Workers(ctx context.Context, names Names) ([]*scheduler.Worker, error) {
	cluster, err := s.scheduler.Load(ctx)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(cluster.Workers, func(w *scheduler.Worker) bool { return !names.has(w.Name) }), nil
}

// OfflineWorker forgets a worker that is offline.
func (s *Service) OfflineWorker(ctx context.Context, name string) error {
	if err := s.scheduler.Unregister(ctx, name); err != nil {
		return err
	}
	s.logger.Info("worker removed", zap.String("worker", name))
	return nil
}

// ErrLeads is OfflineMaster's answer about the leader itself, which has to step down first.
var ErrLeads = dmerr.BadRequest.New("that master leads the cluster").Fix("Run `operate-leader evict` on it first.")

// OfflineMaster takes a master out of the cluster for good. If it is running, it ends.
func (s *Service) OfflineMaster(ctx context.Context, name string) error {
	masters, err := s.etcdMembers(ctx, Names{name})
	switch {
	case err != nil:
		return err
	case name == "" || len(masters) == 0:
		return noMaster(name)
	case name == s.cfg.Name:
		return ErrLeads
	}
	if err := s.store.Check(ctx); err != nil {
		return err
	}
	// etcd refuses while it has been in touch with the remaining members for under five seconds.
	for began := time.Now(); ; {
		if _, err = s.etcd.MemberRemove(ctx, masters[0].ID); err == nil {
			s.logger.Info("master removed", zap.String("master", name))
			return nil
		}
		if time.Since(began) > removalPatience || !rpc.Pause(ctx, lastPoll) {
			return dmerr.BadRequest.Wrap(err, "cannot remove master %q", name).
				Fix("A majority of the masters that remain has to be running; `list-member --master` shows them.")
		}
	}
}

func noMaster(name string) error {
	return dmerr.BadRequest.New("there is no master %q", name).Fix("List them with `list-member --master`.")
}

func (s *Service) etcdMembers(ctx context.Context, names Names) ([]*etcdserverpb.Member, error) {
	listed, err := s.etcd.MemberList(ctx)
	// The list is asked for most when a master has just gone, and etcd with it may be electing.
	for began := time.Now(); store.Transient(err) && time.Since(began) < removalPatience && rpc.Pause(ctx, lastPoll); {
		listed, err = s.etcd.MemberList(ctx)
	}
	if err != nil {
		return nil, err
	}
	masters := slices.DeleteFunc(listed.Members, func(m *etcdserverpb.Member) bool { return !names.has(m.Name) })
	slices.SortFunc(masters, func(a, b *etcdserverpb.Member) int { return cmp.Compare(a.Name, b.Name) })
	return masters, nil
}

func (s *Service) askMasterConfig(ctx context.Context, member *etcdserverpb.Member, timeout time.Duration) (string, error) {
	if member.Name == s.cfg.Name {
		return s.cfg.MaskedTOML()
	}
	if len(member.ClientURLs) == 0 {
		return "", errors.New("the master has never started")
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, _, err := s.peers.Conn(ctx, member.ClientURLs[0])
	if err != nil {
		return "", err
	}
	reply, err := pb.NewMasterClient(conn).GetMasterCfg(ctx, &pb.GetMasterCfgRequest{})
	if err != nil {
		return "", dmerr.NoLeader.Wrap(err, "master %q does not answer", member.Name).Fix("Check that it is running.")
	}
	return reply.Cfg, nil
}

func (s *Service) askWorkerConfig(ctx context.Context, worker *scheduler.Worker, timeout time.Duration) (string, error) {
	reply, err := callWorker(ctx, s.peers, worker, timeout, func(ctx context.Context, client pb.WorkerClient) (*pb.GetWorkerCfgResponse, error) {
		return client.GetWorkerCfg(ctx, &pb.GetWorkerCfgRequest{})
	})
	return reply.GetCfg(), err
}
