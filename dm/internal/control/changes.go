package control

import (
	"context"
	"slices"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/config/rules"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pb"
)

// tableKeys decide which tables a subtask replicates, and to where.
var tableKeys = []string{"block-allow-list", "route-rules", "case-sensitive", "online-ddl", "shadow-table-rules", "trash-table-rules"}

// sameTables reports whether two versions of a subtask, the first of which may be nil, agree in tableKeys.
func sameTables(before, after *config.Subtask) bool {
	return before != nil && !slices.ContainsFunc(before.ChangedKeys(after), func(key string) bool { return slices.Contains(tableKeys, key) })
}

// describe lists what a revision does to a task's sources, settings and present tables.
func describe(ctx context.Context, revision scheduler.Revision, sources map[string]*config.Source) ([]*pb.TaskChange, error) {
	var changes []*pb.TaskChange
	for _, after := range revision.Put {
		id := after.SourceID
		before := revision.Before[id]
		if before == nil {
			changes = append(changes, &pb.TaskChange{Source: id, Kind: pb.TaskChange_AddSource})
		} else {
			for _, key := range before.ChangedKeys(after) {
				changes = append(changes, &pb.TaskChange{Source: id, Kind: pb.TaskChange_SetKey, Key: key})
			}
		}
		if sameTables(before, after) {
			continue
		}
		tables, err := describeTables(ctx, before, after, sources[id])
		if err != nil {
			return nil, err
		}
		changes = append(changes, tables...)
	}
	for _, id := range revision.Remove {
		changes = append(changes, &pb.TaskChange{Source: id, Kind: pb.TaskChange_RemoveSource})
	}
	return changes, nil
}

func describeTables(ctx context.Context, before, after *config.Subtask, source *config.Source) ([]*pb.TaskChange, error) {
	old, err := listShards(ctx, before, source)
	if err != nil {
		return nil, err
	}
	wanted, err := listShards(ctx, after, source)
	if err != nil {
		return nil, err
	}
	targets := map[schema.Name]schema.Name{}
	for _, shard := range old {
		targets[shard.Name] = shard.Target
	}
	var changes []*pb.TaskChange
	note := func(kind pb.TaskChange_Kind, shard shards.Shard) {
		changes = append(changes, &pb.TaskChange{Source: source.SourceID, Kind: kind, Table: shard.Name.String(), Target: shard.Target.String()})
	}
	for _, shard := range wanted {
		if target, known := targets[shard.Name]; !known {
			note(pb.TaskChange_AddTable, shard)
		} else if target != shard.Target {
			note(pb.TaskChange_RerouteTable, shard)
		}
		delete(targets, shard.Name)
	}
	for _, shard := range old {
		if _, left := targets[shard.Name]; left {
			note(pb.TaskChange_RemoveTable, shard)
		}
	}
	return changes, nil
}

// listShards returns the tables that a subtask would replicate now. A nil subtask has none.
func listShards(ctx context.Context, subtask *config.Subtask, source *config.Source) ([]shards.Shard, error) {
	if subtask == nil {
		return nil, nil
	}
	compiled, err := rules.New(subtask, source)
	if err != nil {
		return nil, err
	}
	db, err := dbconn.Upstream(source.From)
	if err != nil {
		return nil, err
	}
	defer func() { _ = db.Close() }()
	wanted, _, err := shards.List(ctx, db, compiled)
	return wanted, dbconn.Explain(dmerr.Upstream, source.From, err)
}
