package store

import (
	"context"
	"fmt"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
)

// Subtasks returns the stored subtasks of a task, or of all tasks if it is empty, by source. A
// task that does not exist has none.
func Subtasks(ctx context.Context, cli *clientv3.Client, task string) ([]*config.Subtask, error) {
	found, err := Read(ctx, cli, Scan(SubtaskPrefix))
	if err != nil {
		return nil, err
	}
	var subtasks []*config.Subtask
	for _, kv := range found[0] {
		_, name, err := SourceAndTask(SubtaskPrefix, kv)
		if err != nil {
			return nil, err
		}
		if task != "" && name != task {
			continue
		}
		subtask, err := config.DecodeSubtask(string(kv.Value))
		if err != nil {
			return nil, Corrupt(string(kv.Key), err)
		}
		subtasks = append(subtasks, subtask)
	}
	return subtasks, nil
}

// Source returns a stored source, or dmerr.SourceMissing.
func Source(ctx context.Context, cli *clientv3.Client, id string) (*config.Source, error) {
	found, err := Read(ctx, cli, clientv3.OpGet(SourceKey(id)))
	if err != nil {
		return nil, err
	}
	if len(found[0]) == 0 {
		return nil, NoSource(id)
	}
	source, err := config.DecodeSource(string(found[0][0].Value))
	if err != nil {
		return nil, Corrupt(SourceKey(id), err)
	}
	return source, nil
}

// NoSource is the refusal for a source that is not stored.
func NoSource(id string) error {
	return dmerr.SourceMissing.New("there is no source %q", id).
		Fix("List the sources with `operate-source show`, or add it with `operate-source create`.")
}

// SourceAndTask splits a key under SubtaskPrefix or StagePrefix.
func SourceAndTask(prefix string, kv *mvccpb.KeyValue) (source, task string, err error) {
	parts, err := partsOf(prefix, kv, 2)
	if err != nil {
		return "", "", err
	}
	return parts[0], parts[1], nil
}

// Name returns the one part of a key such as SourceKey or WorkerKey.
func Name(prefix string, kv *mvccpb.KeyValue) (string, error) {
	parts, err := partsOf(prefix, kv, 1)
	if err != nil {
		return "", err
	}
	return parts[0], nil
}

func partsOf(prefix string, kv *mvccpb.KeyValue, count int) ([]string, error) {
	parts, err := Parts(prefix, string(kv.Key))
	if err == nil && len(parts) != count {
		return nil, Corrupt(string(kv.Key), fmt.Errorf("it has %d parts instead of %d", len(parts), count))
	}
	return parts, err
}
