// Package scheduler keeps the cluster's workers, sources and subtasks in etcd, and gives each
// source to a worker. It caches nothing: every decision starts from a read.
package scheduler

import (
	"context"
	"maps"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/pb"
)

// Worker is a registered worker.
type Worker struct {
	store.Worker
	Online bool
	// Native is false for a stock worker, and for one that is offline.
	Native bool
	// Source is empty while the worker is free.
	Source string
	// Relay is the source whose relay log it keeps whether or not it has that source. It takes no other.
	Relay string

	lastSource string
	lastBound  int64 // the revision at which it got lastSource
}

// Stage returns the word that list-member shows.
func (w *Worker) Stage() string {
	switch {
	case !w.Online:
		return "offline"
	case w.Source == "" && w.Relay != "":
		return "relay"
	case w.Source == "":
		return "free"
	}
	return "bound"
}

// takes reports whether the worker can be given the source now.
func (w *Worker) takes(source string) bool {
	return w.Online && w.Source == "" && (w.Relay == "" || w.Relay == source)
}

// Cluster is the scheduler's state at one revision.
type Cluster struct {
	// Workers and Sources are sorted by name.
	Workers []*Worker
	Sources []string
	// Tasks holds the expected stage of each subtask, by task and source.
	Tasks map[string]map[string]pb.Stage
}

// Load reads the cluster.
func Load(ctx context.Context, cli *clientv3.Client) (*Cluster, error) {
	found, err := store.Read(ctx, cli,
		store.Scan(store.SourcePrefix, clientv3.WithKeysOnly()), store.Scan(store.StagePrefix), store.Scan(store.WorkerPrefix),
		store.Scan(store.KeepalivePrefix), store.Scan(store.NativeWorkerPrefix), store.Scan(store.BoundPrefix), store.Scan(store.LastBoundPrefix),
		store.Scan(store.RelayWorkerPrefix))
	if err != nil {
		return nil, err
	}
	c := &Cluster{Tasks: map[string]map[string]pb.Stage{}}
	for _, kv := range found[0] {
		source, err := store.Name(store.SourcePrefix, kv)
		if err != nil {
			return nil, err
		}
		c.Sources = append(c.Sources, source)
	}
	for _, kv := range found[1] {
		stage, err := store.Decode[store.Stage](kv)
		if err != nil {
			return nil, err
		}
		if c.Tasks[stage.Task] == nil {
			c.Tasks[stage.Task] = map[string]pb.Stage{}
		}
		c.Tasks[stage.Task][stage.Source] = stage.Expect
	}
	byKey := map[string]*mvccpb.KeyValue{}
	for _, kv := range slices.Concat(found[3:]...) {
		byKey[string(kv.Key)] = kv
	}
	for _, kv := range found[2] {
		worker, err := loadWorker(kv, byKey)
		if err != nil {
			return nil, err
		}
		c.Workers = append(c.Workers, worker)
	}
	return c, nil
}

func loadWorker(registration *mvccpb.KeyValue, byKey map[string]*mvccpb.KeyValue) (*Worker, error) {
	stored, err := store.Decode[store.Worker](registration)
	if err != nil {
		return nil, err
	}
	w := &Worker{Worker: stored}
	if alive := byKey[store.KeepaliveKey(w.Name)]; alive != nil {
		mark := byKey[store.NativeWorkerKey(w.Name)]
		w.Online, w.Native = true, mark != nil && mark.Lease == alive.Lease
	}
	if kv := byKey[store.RelayWorkerKey(w.Name)]; kv != nil {
		w.Relay = string(kv.Value)
	}
	if kv := byKey[store.BoundKey(w.Name)]; kv != nil {
		binding, err := store.Decode[store.Binding](kv)
		if err != nil {
			return nil, err
		}
		w.Source = binding.Source
	}
	if kv := byKey[store.LastBoundKey(w.Name)]; kv != nil {
		binding, err := store.Decode[store.Binding](kv)
		if err != nil {
			return nil, err
		}
		w.lastSource, w.lastBound = binding.Source, kv.ModRevision
	}
	return w, nil
}

// Worker returns the worker of that name, or nil.
func (c *Cluster) Worker(name string) *Worker {
	return c.find(func(w *Worker) bool { return w.Name == name })
}

// WorkerOf returns the online worker that has the source, or nil.
func (c *Cluster) WorkerOf(source string) *Worker {
	return c.find(func(w *Worker) bool { return w.Online && w.Source == source })
}

func (c *Cluster) find(match func(*Worker) bool) *Worker {
	if i := slices.IndexFunc(c.Workers, match); i >= 0 {
		return c.Workers[i]
	}
	return nil
}

// HasSource reports whether the source is stored.
func (c *Cluster) HasSource(source string) bool {
	_, found := slices.BinarySearch(c.Sources, source)
	return found
}

// TasksOn returns the tasks that read the source, sorted.
func (c *Cluster) TasksOn(source string) []string {
	var tasks []string
	for task, stages := range c.Tasks {
		if _, ok := stages[source]; ok {
			tasks = append(tasks, task)
		}
	}
	slices.Sort(tasks)
	return tasks
}

// Select returns, sorted, the sources that a command is about: those named, or else all that the
// task has. An empty task stands for the whole cluster.
func (c *Cluster) Select(task string, named []string) ([]string, error) {
	all := c.Sources
	if task != "" {
		if all = slices.Sorted(maps.Keys(c.Tasks[task])); len(all) == 0 {
			return nil, NoTask(task)
		}
	}
	if len(named) == 0 {
		return all, nil
	}
	for _, source := range named {
		if !c.HasSource(source) {
			return nil, store.NoSource(source)
		}
		if !slices.Contains(all, source) {
			return nil, dmerr.TaskMissing.New("task %q does not run on source %q", task, source).Fix("Give -s one of %q.", all)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(named))), nil
}

// NoTask is the refusal for a task that is not stored.
func NoTask(task string) error {
	return dmerr.TaskMissing.New("there is no task %q", task).Fix("List the tasks with `query-status`, or start it with `start-task`.")
}

// NoWorker says that nothing reads the source at present.
func NoWorker(source string) error {
	return dmerr.WorkerDown.New("source %q has no worker", source).
		Fix("Start a dm-worker; a free one takes the source at once. `list-member --worker` shows them.")
}
