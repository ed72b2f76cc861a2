package master

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/version"
	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
)

const (
	// ownFormat numbers the layout of the keys under store.OwnPrefix.
	ownFormat = 1
	// stockFormat numbers the layout of stock DM's keys that is read and written here.
	stockFormat = 4
	auditPause  = 200 * time.Millisecond
)

type ownVersion struct {
	Format  int    `json:"format"`
	Release string `json:"release"`
}

type stockVersion struct {
	Format  int    `json:"internal-no"`
	Release string `json:"release-ver"`
}

// unserved lists the keys of stock features that this master leaves alone.
var unserved = []struct{ prefix, notice string }{
	{store.PessimismPrefix, "pessimistic shard DDL of stock workers is under way, and is not served: finish it under a stock master"},
}

// audit refuses data of a later format, and names what is stored but not served. It writes nothing.
func audit(ctx context.Context, cli *clientv3.Client, logger *zap.Logger) error {
	for {
		notices, err := inspect(ctx, cli)
		if store.Transient(err) && rpc.Pause(ctx, auditPause) {
			continue
		}
		for _, notice := range notices {
			logger.Warn(notice)
		}
		return err
	}
}

func inspect(ctx context.Context, cli *clientv3.Client) ([]string, error) {
	reads := []clientv3.Op{clientv3.OpGet(store.FormatKey), clientv3.OpGet(store.ClusterVersionKey)}
	for _, feature := range unserved {
		reads = append(reads, store.Scan(feature.prefix, clientv3.WithKeysOnly(), clientv3.WithLimit(1)))
	}
	found, err := store.Read(ctx, cli, reads...)
	if err != nil {
		return nil, err
	}
	if err := checkFormat(found[0]); err != nil {
		return nil, err
	}
	var notices []string
	for _, kv := range found[1] {
		stock, err := store.Decode[stockVersion](kv)
		if err != nil {
			return nil, err
		}
		if stock.Format != stockFormat {
			notices = append(notices, fmt.Sprintf("stock DM %s wrote this data in its format %d, and only format %d is understood: "+
				"check that `operate-source show` and `query-status` list all that they should", stock.Release, stock.Format, stockFormat))
		}
	}
	for i, feature := range unserved {
		if len(found[2+i]) > 0 {
			notices = append(notices, feature.notice)
		}
	}
	tasks, err := inspectConfigs(ctx, cli)
	if dmerr.StoredState.Has(err) {
		// The master has to run for the operator to remove what is broken.
		return append(notices, err.Error()), nil
	}
	return append(notices, tasks...), err
}

func inspectConfigs(ctx context.Context, cli *clientv3.Client) ([]string, error) {
	cluster, err := scheduler.Load(ctx, cli)
	if err != nil {
		return nil, err
	}
	subtasks, err := store.Subtasks(ctx, cli, "")
	if err != nil {
		return nil, err
	}
	var notices []string
	for _, id := range cluster.Sources {
		if _, err := store.Source(ctx, cli, id); err != nil {
			return nil, err
		}
	}
	for _, subtask := range subtasks {
		where := fmt.Sprintf("task %q on source %q", subtask.Name, subtask.SourceID)
		if err := subtask.Unsupported(); err != nil {
			notices = append(notices, "only a stock worker can serve "+dmerr.From(err).Message)
		}
		worker := cluster.WorkerOf(subtask.SourceID)
		if subtask.ShardMode == config.ShardPessimistic && (worker == nil || !worker.Native) {
			notices = append(notices, where+" has shard-mode pessimistic, which is not served on a stock worker: its next shard DDL would wait for good")
		}
	}
	return notices, nil
}

func checkFormat(stored []*mvccpb.KeyValue) error {
	for _, kv := range stored {
		own, err := store.Decode[ownVersion](kv)
		if err != nil {
			return err
		}
		if own.Format > ownFormat {
			return dmerr.Unsupported.New("release %s wrote this cluster's data in format %d, and this master reads up to format %d", own.Release, own.Format, ownFormat).
				Fix("Run that release or a later one, or restore the data directory from before the upgrade.")
		}
	}
	return nil
}

// stamp writes the keys that identify a cluster and its formats, where they are missing.
func stamp(ctx context.Context, fenced store.Fenced) error {
	found, err := store.Read(ctx, fenced.Client, clientv3.OpGet(store.FormatKey), clientv3.OpGet(store.ClusterVersionKey), clientv3.OpGet(store.ClusterIDKey))
	if err != nil {
		return err
	}
	// A later release may have led since this master started.
	if err := checkFormat(found[0]); err != nil {
		return err
	}
	id := binary.BigEndian.AppendUint64(nil, uint64(time.Now().Unix())<<32|uint64(rand.Uint32()))
	var ops []clientv3.Op
	for i, put := range []clientv3.Op{
		store.PutJSON(store.FormatKey, ownVersion{ownFormat, version.Release()}),
		store.PutJSON(store.ClusterVersionKey, stockVersion{stockFormat, version.Release()}),
		clientv3.OpPut(store.ClusterIDKey, string(id)),
	} {
		if len(found[i]) == 0 {
			ops = append(ops, put)
		}
	}
	_, err = fenced.Commit(ctx, ops...)
	return err
}
