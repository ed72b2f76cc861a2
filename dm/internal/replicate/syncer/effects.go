package syncer

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// step gives the Flow an input, and begins what it asks for.
func (r *run) step(input flow.Input) {
	for _, effect := range r.flow.Step(input) {
		switch e := effect.(type) {
		case flow.Open:
			r.openStream(e)
		case flow.CloseLane:
			r.streams[flow.Lane].cancel()
			r.streams[flow.Lane] = stream{}
		case flow.Write:
			r.aside(func() outcome { return r.write(e) }, r.broken)
		case flow.Save:
			r.save(e)
		case flow.Look:
			r.aside(func() outcome { return ready(r.looks.look(r.ctx, e)) }, func(err error) outcome { return ready(flow.Found{Err: err}, nil) })
		case flow.Probe:
			r.aside(func() outcome { return ready(r.looks.probe(r.ctx, e)) }, fatal)
		case flow.Enrol:
			r.locks.enrol(e.Shards)
		case flow.List:
			r.locks.list(e.Shards)
		case flow.Ask:
			r.locks.ask(e)
		case flow.Execute:
			r.ddl.start(e, r.Upstream.DB)
		case flow.Cancel:
			r.ddl.cancel(e.Job)
		case flow.Forget:
			r.ddl.forget(e.IDs)
		case flow.OpenCopy:
			r.copies.open(e.Order)
		case flow.RunCopy:
			r.copies.run(e.Order)
		case flow.CloseCopy:
			r.copies.close(e.Target)
		case flow.Rejoin:
			r.take(nil, &gap{e.Shards})
		case flow.Note:
			r.syncer.history.note(e)
		case flow.Reply:
			// Whoever gets the reply must find the change in the status.
			r.publish()
			r.replies.send(e)
		case flow.Done:
			r.done = true
		}
	}
}

func (r *run) openStream(e flow.Open) {
	ctx, cancel := context.WithCancel(r.ctx)
	r.streams[e.Stream] = stream{cancel: cancel}
	r.aside(func() outcome {
		open, err := r.Upstream.Open(ctx, e.From, r.settings.Replicates)
		return func() (flow.Input, error) {
			switch {
			case ctx.Err() != nil:
				return nil, nil
			case err != nil:
				return streamFailed(e.Stream, err)
			}
			r.streams[e.Stream].open = open
			return nil, nil
		}
	}, fatal)
}

// streamFailed tells a binlog that is gone under the lane, which concerns only its shards, from all else.
func streamFailed(which flow.Stream, err error) (flow.Input, error) {
	if which == flow.Lane && !dbconn.Transient(err) && dmerr.Binlog.Has(err) {
		return flow.LaneLost{Err: err}, nil
	}
	return nil, err
}

func (r *run) write(e flow.Write) outcome {
	failures, err := r.applier.Apply(r.writing, e.Changes)
	if err != nil {
		return r.broken(err)
	}
	landed := flow.Landed{Failures: failures, Targets: map[schema.Name]*schema.Table{}, MarkBytes: r.applier.MarkBytes()}
	for _, failure := range failures {
		if failure.Unfinished {
			continue
		}
		if actual, err := r.looks.targetOf(r.writing, failure.Shard); err == nil {
			landed.Targets[failure.Shard] = actual
		}
	}
	return ready(landed, nil)
}

func (r *run) save(e flow.Save) {
	statements := r.syncer.tables.Statements(e.Changes)
	r.aside(func() outcome {
		if err := r.copies.restitute(r.writing, e.GivenUp); err != nil {
			return r.broken(err)
		}
		if err := r.applier.Commit(r.writing, statements); err != nil {
			return r.broken(err)
		}
		if !r.marked {
			_, err := r.syncer.env.Store.Commit(r.ctx, clientv3.OpPut(store.BeganKey(r.syncer.tables.Task, r.syncer.tables.Source), ""))
			r.marked = err == nil
		}
		return ready(flow.Saved{}, nil)
	}, r.broken)
}
