package syncer

import (
	"cmp"
	"context"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/guard"
	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/target/apply"
)

const (
	// stopGrace is how long a run that is told to end may take to save its progress.
	stopGrace = 5 * time.Second
	// tick paces what is not worth doing for every event: the status, and checkpoints.
	tick = 25 * time.Millisecond
	// burst is how many events are read in a row before anything else gets a look.
	burst = 64
)

// run drives one Flow. Only its loop touches the Flow; whatever may take time is done aside.
type run struct {
	syncer *Syncer
	Links
	*background
	settings flow.Settings
	flow     *flow.Flow

	applier *apply.Applier
	ddl     *ddlRunner
	looks   *looker
	locks   *locks
	copies  *copyRunner
	streams [2]stream
	replies replies
	errands errands
	// marked is set once etcd says that the source has a checkpoint. Only saves touch it.
	marked bool
	// event is the one input that is made again and again.
	event flow.Event
	// shown is the progress that was last published.
	shown flow.Progress

	// failure is the first error, after which the Flow is stopped. done ends the loop.
	failure error
	done    bool
}

// stream is a reading of the binlog. open is nil until it is connected.
type stream struct {
	open   *binlog.Stream
	cancel context.CancelFunc
}

// background runs work aside, and brings its outcome to the loop.
type background struct {
	// ctx ends when the run is to stop; writing ends stopGrace later.
	ctx, writing      context.Context
	stop, stopWriting context.CancelFunc
	// tidying is work that a run which stops still finishes.
	jobs, tidying sync.WaitGroup
	outcomes      chan outcome
	closed        chan struct{}
	log           *zap.Logger
}

// outcome is called by the loop. It gives the Flow's next input, if any, or the error that ends the run.
type outcome func() (flow.Input, error)

func ready(input flow.Input, err error) outcome {
	return func() (flow.Input, error) { return input, err }
}

func (b *background) deliver(o outcome) {
	select {
	case b.outcomes <- o:
	case <-b.closed:
	}
}

// aside runs work, whose panic is given to failed as an error.
func (b *background) aside(work func() outcome, failed func(error) outcome) {
	b.jobs.Go(func() {
		var o outcome
		if err := guard.Call(b.log, func() error { o = work(); return nil }); err != nil {
			o = failed(err)
		}
		b.deliver(o)
	})
}

func fatal(err error) outcome { return ready(nil, err) }

func (s *Syncer) newRun(ctx context.Context, links Links) *run {
	b := &background{outcomes: make(chan outcome, 64), closed: make(chan struct{}), log: s.env.Logger}
	b.ctx, b.stop = context.WithCancel(clientv3.WithRequireLeader(ctx))
	b.writing, b.stopWriting = context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(b.ctx, func() { time.AfterFunc(stopGrace, b.stopWriting) })
	return &run{syncer: s, Links: links, background: b, settings: s.settings(links), replies: replies{}, errands: errands{}}
}

func (r *run) close() {
	r.stop()
	r.tidying.Wait()
	r.stopWriting()
	close(r.closed)
	r.jobs.Wait()
	r.replies.abandon(r.failure)
	r.syncer.history.flush()
}

func (r *run) loop() error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	ending, commands := r.ctx.Done(), r.syncer.commands
	for !r.done {
		head, lane := r.readable()
		if len(head)+len(lane)+len(r.outcomes) == 0 {
			r.step(flow.Idle{})
			head, lane = r.readable()
		}
		select {
		case <-ending:
			// The state is sound between any two steps, so it is worth saving after a failure too.
			ending, commands = nil, nil
			r.step(flow.Stop{})
		case event, open := <-head:
			r.read(flow.Head, event, open)
		case event, open := <-lane:
			r.read(flow.Lane, event, open)
		case o := <-r.outcomes:
			r.take(o())
		case c := <-commands:
			r.step(r.replies.await(c))
		case now := <-ticker.C:
			r.step(flow.Tick{Now: now})
			r.publish()
		}
		for range burst {
			if head, lane = r.readable(); len(lane) > 0 {
				r.read(flow.Lane, <-lane, true)
			} else if len(head) > 0 && len(r.outcomes) == 0 {
				r.read(flow.Head, <-head, true)
			} else {
				break
			}
		}
	}
	return r.failure
}

func (r *run) take(input flow.Input, err error) {
	switch {
	case err != nil && r.ctx.Err() == nil:
		r.failure = cmp.Or(r.failure, err)
		r.stop()
	case err == nil && input != nil:
		r.step(input)
	}
}

// broken ends the run at once: after a failed write nothing in memory says what the target holds.
func (r *run) broken(err error) outcome {
	return func() (flow.Input, error) {
		if r.ctx.Err() != nil {
			r.log.Warn("stopped without a last checkpoint; the marks cover what was applied", zap.Error(err))
		}
		r.failure, r.done = cmp.Or(r.failure, err), true
		return nil, nil
	}
}

func (r *run) readable() (head, lane <-chan binlog.Event) {
	if r.done || r.failure != nil {
		return nil, nil
	}
	readsHead, readsLane := r.flow.Reads()
	if s := r.streams[flow.Head].open; readsHead && s != nil {
		head = s.Events()
	}
	if s := r.streams[flow.Lane].open; readsLane && s != nil {
		lane = s.Events()
	}
	return head, lane
}

func (r *run) read(which flow.Stream, event binlog.Event, open bool) {
	s := r.streams[which].open
	if !open {
		r.streams[which].open = nil
		r.take(streamFailed(which, s.Err()))
		return
	}
	r.event = flow.Event{Event: event, Stream: which, Ready: len(s.Events())}
	r.step(&r.event)
}
