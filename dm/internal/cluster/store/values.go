package store

import (
	"encoding/json"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/pb"
)

// Stage is the state that the operator wants a subtask, its validator or a relay log in.
type Stage struct {
	Expect pb.Stage `json:"expect"`
	Source string   `json:"source"`
	Task   string   `json:"task,omitempty"`
}

// Put returns the write of this stage. A worker acts on every put, even of the same value.
func (s Stage) Put() clientv3.Op { return PutJSON(StageKey(s.Source, s.Task), s) }

// PutRelay is Put for the relay logs of a source.
func (s Stage) PutRelay() clientv3.Op { return PutJSON(RelayStageKey(s.Source), s) }

// PutValidator is Put for a subtask's validator.
func (s Stage) PutValidator() clientv3.Op { return PutJSON(ValidatorStageKey(s.Source, s.Task), s) }

// Worker is a worker's registration, which outlives its process.
type Worker struct {
	Name string `json:"name"`
	Addr string `json:"addr"`
}

// Keepalive says that a worker is online.
type Keepalive struct {
	Worker string    `json:"worker-name"`
	Joined time.Time `json:"join-time"`
}

// Binding gives a source to a worker.
type Binding struct {
	Source string `json:"source"`
	Worker string `json:"worker"`
}

// TaskArgs holds the flags of start-task that a worker needs.
type TaskArgs struct {
	StartTime        string `json:"start_time"`
	SafeModeDuration string `json:"safe_mode_duration"`
	WaitTimeOnStop   string `json:"wait_time_on_stop"`
}

// Candidate is a master that stands for election.
type Candidate struct {
	Name string `json:"id"`
	Addr string `json:"addr"`
}

// PutJSON returns the write of a value that is known to encode, such as the structs above.
func PutJSON(key string, value any, options ...clientv3.OpOption) clientv3.Op {
	text, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("store: %T does not encode: %v", value, err))
	}
	return clientv3.OpPut(key, string(text), options...)
}

// Decode reads a stored JSON value.
func Decode[T any](kv *mvccpb.KeyValue) (T, error) {
	var value T
	if err := json.Unmarshal(kv.Value, &value); err != nil {
		return value, Corrupt(string(kv.Key), err)
	}
	return value, nil
}
