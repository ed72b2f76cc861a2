package master

import (
	"context"

	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pb"
)

func (s *server) Resync(request *pb.ResyncRequest, stream pb.Master_ResyncServer) error {
	return routeStream(s, request, stream, pb.MasterClient.Resync,
		func(ctx context.Context) error {
			return actions(ctx).Resync(ctx, control.ResyncRequest{
				Task: request.Task, Target: schema.Name{Schema: request.Database, Table: request.Table},
				DeleteExtra: request.DeleteExtra, KeepRetired: request.KeepRetired, DryRun: request.DryRun, Wait: request.Wait,
			}, stream.Send)
		},
		func(msg string) *pb.ResyncResponse { return &pb.ResyncResponse{Msg: msg, Done: true} })
}
