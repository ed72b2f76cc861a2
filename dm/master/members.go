package master

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/pb"
)

// probeTimeout is how long a member gets to show that it is alive.
const probeTimeout = time.Second

// RegisterWorker records a worker, and gives it the key that decrypts passwords.
func (s *server) RegisterWorker(ctx context.Context, request *pb.RegisterWorkerRequest) (*pb.RegisterWorkerResponse, error) {
	if err := s.registerWorker(ctx, store.Worker{Name: request.Name, Addr: request.Address}); err != nil {
		return &pb.RegisterWorkerResponse{Msg: refusal(err)}, nil
	}
	return &pb.RegisterWorkerResponse{Result: true, SecretKey: s.cfg.SecretKey}, nil
}

func (s *server) registerWorker(ctx context.Context, worker store.Worker) error {
	if worker.Name == "" || worker.Addr == "" {
		return dmerr.BadRequest.New("a worker needs a name and an address").Fix("Set --name and --advertise-addr.")
	}
	cluster, err := scheduler.Load(ctx, s.etcd)
	if err != nil {
		return err
	}
	var silent string
	if known := cluster.Worker(worker.Name); known != nil && known.Online && known.Addr != worker.Addr {
		if _, err := s.workerConfig(ctx, known, probeTimeout); err != nil {
			silent = known.Addr
		}
	}
	return termOf(ctx).scheduler.Register(ctx, worker, silent)
}

// ListMember lists the kinds of member that are asked for, or all of them.
func (s *server) ListMember(ctx context.Context, request *pb.ListMemberRequest) (*pb.ListMemberResponse, error) {
	members, err := s.listMembers(ctx, request)
	reply := &pb.ListMemberResponse{Members: members}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}

func (s *server) listMembers(ctx context.Context, request *pb.ListMemberRequest) ([]*pb.Members, error) {
	all := !request.Leader && !request.Master && !request.Worker
	named := func(name string) bool { return len(request.Names) == 0 || slices.Contains(request.Names, name) }
	var members []*pb.Members
	if all || request.Leader {
		leader := &pb.ListLeaderMember{}
		if named(s.cfg.Name) {
			leader.Name, leader.Addr = s.cfg.Name, s.cfg.AdvertiseAddr
		}
		members = append(members, &pb.Members{Member: &pb.Members_Leader{Leader: leader}})
	}
	if all || request.Master {
		masters, err := s.masters(ctx, named)
		if err != nil {
			return nil, err
		}
		infos := each(masters, func(m *etcdserverpb.Member) *pb.MasterInfo {
			_, err := s.masterConfig(ctx, m, probeTimeout)
			return &pb.MasterInfo{Name: m.Name, MemberID: m.ID, Alive: err == nil, PeerURLs: m.PeerURLs, ClientURLs: m.ClientURLs}
		})
		members = append(members, &pb.Members{Member: &pb.Members_Master{Master: &pb.ListMasterMember{Masters: infos}}})
	}
	if all || request.Worker {
		cluster, err := scheduler.Load(ctx, s.etcd)
		if err != nil {
			return nil, err
		}
		list := &pb.ListWorkerMember{}
		for _, w := range cluster.Workers {
			if named(w.Name) {
				list.Workers = append(list.Workers, &pb.WorkerInfo{Name: w.Name, Addr: w.Addr, Stage: w.Stage(), Source: w.Source})
			}
		}
		members = append(members, &pb.Members{Member: &pb.Members_Worker{Worker: list}})
	}
	return members, nil
}

func (s *server) masters(ctx context.Context, named func(string) bool) ([]*etcdserverpb.Member, error) {
	listed, err := s.etcd.MemberList(ctx)
	if err != nil {
		return nil, err
	}
	masters := slices.DeleteFunc(listed.Members, func(m *etcdserverpb.Member) bool { return !named(m.Name) })
	slices.SortFunc(masters, func(a, b *etcdserverpb.Member) int { return cmp.Compare(a.Name, b.Name) })
	return masters, nil
}

func (s *server) masterConfig(ctx context.Context, member *etcdserverpb.Member, timeout time.Duration) (string, error) {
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

func (s *server) workerConfig(ctx context.Context, worker *scheduler.Worker, timeout time.Duration) (string, error) {
	reply, err := callWorker(ctx, s.peers, worker, timeout, func(ctx context.Context, client pb.WorkerClient) (*pb.GetWorkerCfgResponse, error) {
		return client.GetWorkerCfg(ctx, &pb.GetWorkerCfgRequest{})
	})
	return reply.GetCfg(), err
}
