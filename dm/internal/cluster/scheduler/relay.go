package scheduler

import (
	"cmp"
	"context"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/pb"
)

// RelayRequest asks for a source's relay log.
type RelayRequest struct {
	Source string
	// Workers keep one each, whether or not they have the source. Without any, whichever has it does.
	Workers []string
	// Dir, BinlogName and BinlogGTID, where set, replace the source's relay-dir, relay-binlog-name and relay-binlog-gtid.
	Dir, BinlogName, BinlogGTID string
}

// Relayers returns the online workers that keep a relay log of the source.
func (c *Cluster) Relayers(source *config.Source) []*Worker {
	return slices.DeleteFunc(slices.Clone(c.Workers), func(w *Worker) bool { return !w.Online || !w.relays(source) })
}

func (w *Worker) relays(source *config.Source) bool {
	return w.Relay == source.SourceID || w.Source == source.SourceID && source.EnableRelay
}

// StartRelay has workers keep a relay log of a source.
func (s *Scheduler) StartRelay(ctx context.Context, r RelayRequest) (int64, error) {
	return s.changeRelay(ctx, r.Source, func(c *Cluster, source *config.Source) ([]clientv3.Op, error) {
		source.EnableRelay = source.EnableRelay || len(r.Workers) == 0
		source.RelayDir = cmp.Or(r.Dir, source.RelayDir)
		source.RelayBinlogName, source.RelayBinlogGTID = cmp.Or(r.BinlogName, source.RelayBinlogName), cmp.Or(r.BinlogGTID, source.RelayBinlogGTID)
		ops := []clientv3.Op{store.Stage{Expect: pb.Stage_Running, Source: r.Source}.PutRelay()}
		for _, name := range r.Workers {
			w := c.Worker(name)
			if w == nil {
				return nil, UnknownWorker(name)
			}
			if other := cmp.Or(w.Source, w.Relay, r.Source); other != r.Source {
				return nil, dmerr.BadRequest.New("worker %q serves source %q, and a worker serves one", name, other).
					Fix("Name a worker that is free, or the one that has source %q.", r.Source)
			}
			if w.Relay == "" {
				w.Relay, ops = r.Source, append(ops, clientv3.OpPut(store.RelayWorkerKey(name), r.Source))
			}
		}
		return ops, nil
	})
}

// StopRelay ends the relay logs of a source on the named workers, or else on all. Their files stay.
func (s *Scheduler) StopRelay(ctx context.Context, id string, workers []string) (int64, error) {
	return s.changeRelay(ctx, id, func(c *Cluster, source *config.Source) (ops []clientv3.Op, err error) {
		source.EnableRelay = source.EnableRelay && len(workers) > 0
		for _, name := range workers {
			switch w := c.Worker(name); {
			case w == nil:
				return nil, UnknownWorker(name)
			case w.Source == id && source.EnableRelay:
				return nil, dmerr.BadRequest.New("source %q has enable-relay, so worker %q keeps its relay log for as long as it has the source", id, name).
					Fix("Run `stop-relay -s %s` without a worker.", id)
			case w.Relay != "" && w.Relay != id:
				return nil, dmerr.BadRequest.New("worker %q keeps the relay log of source %q", name, w.Relay).Fix("Give -s that source.")
			}
		}
		for _, w := range c.Workers {
			if w.Relay == id && (len(workers) == 0 || slices.Contains(workers, w.Name)) {
				w.Relay, ops = "", append(ops, clientv3.OpDelete(store.RelayWorkerKey(w.Name)))
			}
		}
		if !c.relayed(source) {
			ops = append(ops, clientv3.OpDelete(store.RelayStageKey(id)))
		}
		return ops, nil
	})
}

func (c *Cluster) relayed(source *config.Source) bool {
	return source.EnableRelay || c.find(func(w *Worker) bool { return w.Relay == source.SourceID }) != nil
}

// changeRelay stores what edit makes of a source, and lets its worker know if that changes where it reads.
func (s *Scheduler) changeRelay(ctx context.Context, id string, edit func(*Cluster, *config.Source) ([]clientv3.Op, error)) (int64, error) {
	return s.change(ctx, func(c *Cluster) ([]clientv3.Op, error) {
		source, err := store.Source(ctx, s.store.Client, id)
		if err != nil {
			return nil, err
		}
		bound := c.WorkerOf(id)
		relayed := bound != nil && bound.relays(source)
		ops, err := edit(c, source)
		if err != nil {
			return nil, err
		}
		puts, err := putSources([]*config.Source{source})
		switch ops = append(ops, puts...); {
		case bound == nil || bound.relays(source) == relayed:
		case bound.Native:
			// A subtask chooses between the relay log and the upstream as it starts.
			for _, task := range c.TasksOn(id) {
				ops = append(ops, store.Stage{Expect: c.Tasks[task][id], Source: id, Task: task}.Put())
			}
		default:
			// A stock worker reads enable-relay when it is bound.
			ops = append(ops, bind(store.Binding{Source: id, Worker: bound.Name})...)
		}
		return ops, err
	})
}

// SetRelayStage pauses or resumes the relay logs of sources.
func (s *Scheduler) SetRelayStage(ctx context.Context, ids []string, stage pb.Stage) (int64, error) {
	return s.change(ctx, func(c *Cluster) (ops []clientv3.Op, err error) {
		for _, id := range ids {
			source, err := store.Source(ctx, s.store.Client, id)
			if err != nil {
				return nil, err
			}
			if !c.relayed(source) {
				return nil, NoRelay(id)
			}
			ops = append(ops, store.Stage{Expect: stage, Source: id}.PutRelay())
		}
		return ops, nil
	})
}

// NoRelay is the refusal for a source of which no worker keeps a relay log.
func NoRelay(source string) error {
	return dmerr.BadRequest.New("no worker keeps a relay log of source %q", source).Fix("Start one with `start-relay -s %s`.", source)
}
