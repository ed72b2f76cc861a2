package master

import (
	"context"

	"github.com/shardmerge/dm/dm/pb"
)

// BackUp returns the cluster's sources, tasks and rulings.
func (s *server) BackUp(ctx context.Context, _ *pb.BackUpRequest) (*pb.BackUpResponse, error) {
	file, summary, err := actions(ctx).BackUp(ctx)
	reply := &pb.BackUpResponse{Backup: file}
	reply.Result, reply.Msg = outcome(summary, err)
	return reply, nil
}

// Restore stores what BackUp has returned.
func (s *server) Restore(ctx context.Context, request *pb.RestoreRequest) (*pb.RestoreResponse, error) {
	reply := &pb.RestoreResponse{}
	reply.Result, reply.Msg = outcome(actions(ctx).Restore(ctx, request.Backup))
	return reply, nil
}
