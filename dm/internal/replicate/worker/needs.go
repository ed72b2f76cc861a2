package worker

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/security"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/source/relay"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// needs returns where each task of a source would read from after a crash. So it goes by the stored
// checkpoints, which also serves paused tasks, and a worker that keeps a relay log for another.
func needs(ctx context.Context, etcd *clientv3.Client, source string, secretKey []byte) (all []relay.Need, err error) {
	subtasks, err := store.Subtasks(ctx, etcd, "")
	if err != nil {
		return nil, err
	}
	for _, subtask := range subtasks {
		if subtask.SourceID != source || subtask.Mode == config.ModeFull {
			continue
		}
		subtask.To.Password = security.Decrypt(secretKey, subtask.To.Password)
		need, err := needOf(ctx, subtask)
		if err != nil {
			return nil, dmerr.Target.Wrap(err, "cannot read the checkpoint of task %q, so it is unknown which binlog files it needs", subtask.Name).
				Fix("Check that its target can be reached, or stop the task.")
		}
		all = append(all, need)
	}
	return all, nil
}

func needOf(ctx context.Context, subtask *config.Subtask) (relay.Need, error) {
	need := relay.Need{Task: subtask.Name}
	target, err := dbconn.Target(ctx, subtask.To)
	if err != nil {
		return need, err
	}
	defer func() { _ = target.Close() }()
	tables := checkpoint.Tables{MetaSchema: subtask.MetaSchema, Task: subtask.Name, Source: subtask.SourceID}
	state, err := tables.Read(ctx, target)
	if err != nil && !fence.NoTable(err) {
		return need, err
	}
	if state != nil {
		need.At = state.Source.Head.From
		for _, shard := range state.Shards {
			if shard.Cursor != nil && shard.Cursor.From.Point().Before(need.At.Point()) {
				need.At = shard.Cursor.From
			}
		}
		if need.At.Era == state.Source.Head.From.Era {
			need.Server = state.Source.Server
		}
		return need, nil
	}
	switch stock, err := tables.ReadStockPositions(ctx, target); {
	case err != nil && !fence.NoTable(err):
		return need, err
	case stock != nil && stock.Global.File != "":
		need.At = stock.Global
	case subtask.Meta != nil:
		need.At = binlog.NewLocation(0, subtask.Meta.BinlogName, uint64(subtask.Meta.BinlogPos), subtask.Meta.BinlogGTID)
	}
	return need, nil
}
