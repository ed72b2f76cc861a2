package httpapi

import (
	"context"

	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/internal/front/httpapi/spec"
	"github.com/shardmerge/dm/dm/pb"
)

func (a api) EnableRelay(ctx context.Context, request spec.EnableRelayRequestObject) (spec.EnableRelayResponseObject, error) {
	body := request.Body
	results, err := a.actions(ctx).StartRelay(ctx, control.RelayRequest{
		Source: request.SourceName, Workers: value(body.WorkerNameList),
		Dir: value(body.RelayDir), BinlogName: value(body.RelayBinlogName), BinlogGTID: value(body.RelayBinlogGTID),
	})
	return spec.EnableRelay200Response{}, stored(ctx, results, err)
}

func (a api) DisableRelay(ctx context.Context, request spec.DisableRelayRequestObject) (spec.DisableRelayResponseObject, error) {
	results, err := a.actions(ctx).StopRelay(ctx, request.SourceName, value(request.Body.WorkerNameList))
	return spec.DisableRelay200Response{}, stored(ctx, results, err)
}

func (a api) PurgeRelay(ctx context.Context, request spec.PurgeRelayRequestObject) (spec.PurgeRelayResponseObject, error) {
	purge := &pb.PurgeRelayRequest{Filename: request.Body.RelayBinlogName, SubDir: value(request.Body.RelayDir)}
	return spec.PurgeRelay200Response{}, done(a.actions(ctx).PurgeRelay(ctx, []string{request.SourceName}, purge))
}
