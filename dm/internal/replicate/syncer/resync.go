package syncer

import (
	"context"
	"errors"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/replicate/copier"
	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
	"github.com/shardmerge/dm/dm/pb"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// gap is the error that ends a run so that the next can go on from the present, for the shards whose
// binlog is lost. With none listed, it is lost for all.
type gap struct{ shards []schema.Name }

func (*gap) Error() string { return "the binlog is lost" }

func (s *Syncer) requestPrefix() string {
	return store.Prefix(store.ResyncPrefix, s.tables.Task, s.tables.Source)
}

func (s *Syncer) requests(ctx context.Context) ([]*mvccpb.KeyValue, error) {
	found, err := store.Read(ctx, s.env.Store.Client, store.Scan(s.requestPrefix()))
	if err != nil {
		return nil, err
	}
	return found[0], nil
}

// withQueue returns the progress, and the resyncs that given-up rows have asked for and the run has yet to take.
func (s *Syncer) withQueue(ctx context.Context) (*progress, []*pb.TableCopy) {
	before := s.shown.Load()
	if !before.Contests {
		return before, nil
	}
	ctx, cancel := context.WithTimeout(ctx, upstreamPatience)
	defer cancel()
	requests, _ := s.requests(ctx) // Without etcd the worker is about to lose its source.
	var queued []*pb.TableCopy
	for _, kv := range requests {
		if request, err := store.Decode[store.Resync](kv); err == nil && request.Contested {
			queued = append(queued, &pb.TableCopy{Target: request.Target.String(), Reason: string(checkpoint.Lacking), State: string(copier.Waiting)})
		}
	}
	// A request is stored before the position passes its cause, and deleted after the progress has its copy.
	shown := *s.shown.Load()
	if before.Applied.Point().Before(shown.Applied.Point()) {
		shown.Applied = before.Applied
	}
	return &shown, queued
}

// takeRequests gives the Flow each request for a resync, and deletes it once the checkpoint has it.
func (r *run) takeRequests() outcome {
	for changes := store.Changes(r.ctx, r.syncer.env.Store.Client, r.syncer.requestPrefix()); ; {
		select {
		case <-changes:
		case <-r.ctx.Done():
			return ready(nil, nil)
		}
		requests, err := r.syncer.requests(r.ctx)
		for i := 0; i < len(requests) && err == nil; i++ {
			err = r.takeRequest(requests[i])
		}
		if err != nil {
			return fatal(err)
		}
	}
}

func (r *run) takeRequest(kv *mvccpb.KeyValue) error {
	request, err := store.Decode[store.Resync](kv)
	if err != nil {
		return err
	}
	c := command{order: flow.Checkpoint{}, reply: make(chan flow.Reply, 1)}
	if !request.SaveOnly {
		oldest, err := r.Upstream.OldestFile(r.ctx)
		if err != nil {
			return err
		}
		c.order = flow.Resync{
			Target: request.Target, DeleteExtra: request.DeleteExtra, KeepRetired: request.KeepRetired,
			Lacking: request.Lacking, Contested: request.Contested, Gap: request.Gap, OldestFile: oldest,
		}
	}
	select {
	case r.syncer.commands <- c:
	case <-r.ctx.Done():
		return nil
	}
	select {
	case reply := <-c.reply:
		if err = reply.Err; err == nil {
			_, err = r.syncer.env.Store.Commit(r.ctx, clientv3.OpDelete(string(kv.Key)))
		}
	case <-r.ctx.Done():
	}
	return err
}

// binlogLost reports whether an error says that the binlog cannot be read on, and never will be.
func binlogLost(err error) bool { return dmerr.Binlog.Has(err) && !dbconn.Transient(err) }

// gapAfter returns the gap that the next run is to bridge, or else the error that a run has ended with.
// A lost binlog is only given up on an operator's word.
func (s *Syncer) gapAfter(ctx context.Context, failure error, bridged *gap) (*gap, error) {
	if lost := (*gap)(nil); errors.As(failure, &lost) {
		return lost, nil
	}
	if !binlogLost(failure) || bridged != nil && bridged.shards == nil {
		return nil, failure
	}
	requests, err := s.requests(ctx)
	if err != nil {
		return nil, err
	}
	if s.shown.Load().Copies.Requested || slices.ContainsFunc(requests, func(kv *mvccpb.KeyValue) bool {
		request, err := store.Decode[store.Resync](kv)
		return err == nil && !request.Lacking && !request.SaveOnly
	}) {
		return &gap{}, nil
	}
	explained := *dmerr.From(failure)
	return nil, explained.Fix("%s", strings.Replace(explained.Remedy, "`dmctl resync`", "`"+s.resyncCommand(schema.Name{})+"`", 1))
}

// resyncCommand returns the command that mends a target, or with a zero name all of them.
func (s *Syncer) resyncCommand(target schema.Name) string {
	command := "dmctl resync " + optimism.ShellWord(s.tables.Task)
	if target != (schema.Name{}) {
		command += " " + optimism.ShellWord(target.Schema) + " " + optimism.ShellWord(target.Table)
	}
	return command
}
