package control

import (
	"context"
	"encoding/binary"
	"encoding/json"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/cluster/store"
)

// topologyKey is where stock DM keeps what a deployment tool has told it. Nothing in a cluster acts on it.
const topologyKey = "/dm-cluster/topology"

// ClusterInfo returns the cluster's ID, and the JSON that SetTopology was last given, or nil.
func (s *Service) ClusterInfo(ctx context.Context) (id uint64, topology json.RawMessage, err error) {
	found, err := store.Read(ctx, s.etcd, clientv3.OpGet(store.ClusterIDKey), clientv3.OpGet(topologyKey))
	if err != nil {
		return 0, nil, err
	}
	for _, kv := range found[0] {
		if _, err := binary.Decode(kv.Value, binary.BigEndian, &id); err != nil {
			return 0, nil, store.Corrupt(store.ClusterIDKey, err)
		}
	}
	for _, kv := range found[1] {
		topology = kv.Value
	}
	return id, topology, nil
}

// SetTopology stores where the cluster's programs and their monitoring are deployed.
func (s *Service) SetTopology(ctx context.Context, topology json.RawMessage) error {
	_, err := s.store.Commit(ctx, clientv3.OpPut(topologyKey, string(topology)))
	return err
}
