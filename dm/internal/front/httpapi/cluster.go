package httpapi

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/internal/front/httpapi/spec"
)

func (a api) GetClusterInfo(ctx context.Context, _ spec.GetClusterInfoRequestObject) (spec.GetClusterInfoResponseObject, error) {
	info, err := a.clusterInfo(ctx)
	return spec.GetClusterInfo200JSONResponse(info), err
}

func (a api) SetClusterTopology(ctx context.Context, request spec.SetClusterTopologyRequestObject) (spec.SetClusterTopologyResponseObject, error) {
	topology, err := json.Marshal(request.Body)
	if err != nil {
		return nil, err
	}
	if err := a.actions(ctx).SetTopology(ctx, topology); err != nil {
		return nil, err
	}
	info, err := a.clusterInfo(ctx)
	return spec.SetClusterTopology200JSONResponse(info), err
}

func (a api) clusterInfo(ctx context.Context) (spec.ClusterInfo, error) {
	id, topology, err := a.actions(ctx).ClusterInfo(ctx)
	info := spec.ClusterInfo{ClusterID: id}
	if err == nil && topology != nil {
		err = json.Unmarshal(topology, &info.Topology)
	}
	return info, err
}

func (a api) ListMasters(ctx context.Context, _ spec.ListMastersRequestObject) (spec.ListMastersResponseObject, error) {
	masters, err := a.actions(ctx).Masters(ctx, nil)
	return spec.ListMasters200JSONResponse{Total: len(masters), Data: each(masters, func(m control.Master) spec.Master {
		return spec.Master{Name: m.Name, Addr: m.PeerURLs[0], Alive: m.Alive, Leader: m.Name == a.actions(ctx).Leader(nil).Name}
	})}, err
}

func (a api) RemoveMaster(ctx context.Context, request spec.RemoveMasterRequestObject) (spec.RemoveMasterResponseObject, error) {
	err := a.actions(ctx).OfflineMaster(ctx, request.MasterName)
	if errors.Is(err, control.ErrLeads) {
		// The term ends, upon which the request is taken to the next leader.
		if err = a.stepDown(ctx); err == nil {
			<-ctx.Done()
			err = ctx.Err()
		}
	}
	return spec.RemoveMaster204Response{}, err
}

func (a api) RemoveWorker(ctx context.Context, request spec.RemoveWorkerRequestObject) (spec.RemoveWorkerResponseObject, error) {
	return spec.RemoveWorker204Response{}, a.actions(ctx).OfflineWorker(ctx, request.WorkerName)
}

func (a api) ListWorkers(ctx context.Context, _ spec.ListWorkersRequestObject) (spec.ListWorkersResponseObject, error) {
	workers, err := a.actions(ctx).Workers(ctx, nil)
	return spec.ListWorkers200JSONResponse{Total: len(workers), Data: each(workers, func(w *scheduler.Worker) spec.Worker {
		return spec.Worker{Name: w.Name, Addr: w.Addr, BoundStage: w.Stage(), BoundSourceName: w.Source}
	})}, err
}
