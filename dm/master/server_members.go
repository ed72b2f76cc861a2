package master

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/pb"
)

// TransferSource moves a source to a free worker.
func (s *server) TransferSource(ctx context.Context, request *pb.TransferSourceRequest) (*pb.TransferSourceResponse, error) {
	results, err := actions(ctx).TransferSource(ctx, request.Source, request.Worker)
	var text string
	for _, result := range results {
		text, err = result.Text, result.Err
	}
	reply := &pb.TransferSourceResponse{}
	reply.Result, reply.Msg = outcome(text, err)
	return reply, nil
}

// OfflineMember takes a master or a worker out of the cluster.
func (s *server) OfflineMember(ctx context.Context, request *pb.OfflineMemberRequest) (*pb.OfflineMemberResponse, error) {
	var err error
	switch request.Type {
	case "worker":
		err = actions(ctx).OfflineWorker(ctx, request.Name)
	case "master":
		if err = actions(ctx).OfflineMaster(ctx, request.Name); errors.Is(err, control.ErrLeads) {
			// The term ends, upon which route takes the call to the next leader.
			if err = s.election.Evict(ctx); err == nil {
				<-ctx.Done()
				return nil, ctx.Err()
			}
		}
	default:
		err = dmerr.BadRequest.New("%q is not a kind of member", request.Type).Fix("Use master or worker.")
	}
	reply := &pb.OfflineMemberResponse{}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}

// OperateLeader keeps this master out of elections, or lets it back in. It runs outside any term.
func (s *server) OperateLeader(ctx context.Context, request *pb.OperateLeaderRequest) (*pb.OperateLeaderResponse, error) {
	var (
		text string
		err  error
	)
	switch request.Op {
	case pb.LeaderOp_EvictLeaderOp:
		text, err = s.evict(ctx)
	case pb.LeaderOp_CancelEvictLeaderOp:
		s.election.Readmit()
		text = fmt.Sprintf("Master %s stands for election.", s.cfg.Name)
	default:
		err = dmerr.BadRequest.New("a master cannot be given the operation %s", request.Op).Fix("Use evict or cancel-evict.")
	}
	reply := &pb.OperateLeaderResponse{}
	reply.Result, reply.Msg = outcome(text, err)
	return reply, nil
}

// evict returns once another master leads.
func (s *server) evict(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, leaderWait)
	defer cancel()
	if err := s.election.Evict(ctx); err != nil {
		return "", err
	}
	for {
		if leader, _ := s.election.Leader(); leader.Name != "" && leader.Name != s.cfg.Name {
			return fmt.Sprintf("Master %s stays out of elections until `operate-leader cancel-evict` or its restart, and %s leads.", s.cfg.Name, leader.Name), nil
		}
		select {
		case <-time.After(leaderPoll):
		case <-ctx.Done():
			return "", dmerr.NoLeader.New("master %q is evicted, and no other has taken over", s.cfg.Name).Fix("Run `operate-leader cancel-evict` on it.")
		}
	}
}
