// Package store holds the layout of the cluster's state in etcd, which is stock DM's, and the two
// ways of touching it: fenced writes, and watches that only say when to read again.
package store

import (
	"encoding/hex"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

// Keys and prefixes that stock DM also uses. The comment lists the parts that follow a prefix.
const (
	ClusterVersionKey = "/dm-cluster/version"
	ClusterIDKey      = "/dm-cluster/id"

	LeaderPrefix    = "/dm-master/leader/"             // a lease ID, as a hexadecimal number
	WorkerPrefix    = "/dm-worker/r/"                  // worker
	KeepalivePrefix = "/dm-worker/a/"                  // worker
	SourcePrefix    = "/dm-master/v2/upstream/config/" // source
	BoundPrefix     = "/dm-master/bound-worker/"       // worker
	LastBoundPrefix = "/dm-master/last-bound-worker/"  // worker
	SubtaskPrefix   = "/dm-master/upstream/subtask/"   // source, task
	StagePrefix     = "/dm-master/stage/subtask/"      // source, task
	TaskArgsPrefix  = "/dm-master/task-cli-args/"      // task, source
	LoadTaskPrefix  = "/dm-master/load-task/"          // task, source
	OptimismPrefix  = "/dm-master/shardddl-optimism/"

	RelayWorkerPrefix    = "/dm-master/relay-worker/"          // worker
	RelayStagePrefix     = "/dm-master/v2/stage/relay/"        // source
	ValidatorStagePrefix = "/dm-master/stage/validator/"       // source, task
	TaskTemplatePrefix   = "/dm-master/openapi-task-template/" // task

	// PessimismPrefix is not served here. Its keys are left as they are.
	PessimismPrefix = "/dm-master/shardddl-pessimism/"
)

// Keys and prefixes of our own, which no stock program reads.
const (
	OwnPrefix          = "/dm-shardmerge/"
	FormatKey          = OwnPrefix + "format"
	NativeWorkerPrefix = OwnPrefix + "native-worker/" // worker
)

// Key joins a prefix and the hexadecimal form of each part.
func Key(prefix string, parts ...string) string {
	var key strings.Builder
	key.WriteString(strings.TrimSuffix(prefix, "/"))
	for _, part := range parts {
		key.WriteByte('/')
		key.WriteString(hex.EncodeToString([]byte(part)))
	}
	return key.String()
}

// Prefix is Key with a trailing slash, without which task "t" would also match "t2".
func Prefix(prefix string, parts ...string) string { return Key(prefix, parts...) + "/" }

// Parts is the inverse of Key.
func Parts(prefix, key string) ([]string, error) {
	rest, ok := strings.CutPrefix(key, Prefix(prefix))
	if !ok {
		return nil, dmerr.StoredState.New("etcd key %q is not under %q", key, prefix)
	}
	parts := strings.Split(rest, "/")
	for i, part := range parts {
		text, err := hex.DecodeString(part)
		if err != nil {
			return nil, Corrupt(key, err)
		}
		parts[i] = string(text)
	}
	return parts, nil
}

// Corrupt describes a stored key or value that cannot be decoded.
func Corrupt(key string, cause error) error {
	return dmerr.StoredState.Wrap(cause, "cannot decode etcd key %q", key).
		Fix("Restore the master's data directory from a backup, or delete that key with etcdctl.")
}

// SubtaskKey holds the configuration of a task on one source, as TOML.
func SubtaskKey(source, task string) string { return Key(SubtaskPrefix, source, task) }

// StageKey holds a Stage.
func StageKey(source, task string) string { return Key(StagePrefix, source, task) }

// TaskArgsKey holds TaskArgs.
func TaskArgsKey(source, task string) string { return Key(TaskArgsPrefix, task, source) }

// SourceKey holds the configuration of a source, as TOML.
func SourceKey(source string) string { return Key(SourcePrefix, source) }

// WorkerKey holds a Worker.
func WorkerKey(worker string) string { return Key(WorkerPrefix, worker) }

// KeepaliveKey holds a Keepalive, under the worker's lease.
func KeepaliveKey(worker string) string { return Key(KeepalivePrefix, worker) }

// BoundKey holds the Binding that a worker has now.
func BoundKey(worker string) string { return Key(BoundPrefix, worker) }

// LastBoundKey holds the Binding that a worker had last.
func LastBoundKey(worker string) string { return Key(LastBoundPrefix, worker) }

// NativeWorkerKey exists, under the worker's lease, while the worker is ours rather than stock's.
func NativeWorkerKey(worker string) string { return Key(NativeWorkerPrefix, worker) }

// RelayWorkerKey holds, as plain text, the source that start-relay has given a worker by name.
func RelayWorkerKey(worker string) string { return Key(RelayWorkerPrefix, worker) }

// RelayStageKey holds the Stage of a source's relay logs. Without it they run.
func RelayStageKey(source string) string { return Key(RelayStagePrefix, source) }

// ValidatorStageKey holds the Stage of a subtask's validator, Running or Stopped, if it has one.
func ValidatorStageKey(source, task string) string { return Key(ValidatorStagePrefix, source, task) }
