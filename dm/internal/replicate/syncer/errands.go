package syncer

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/replicate/copier"
	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/target/apply"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
)

// The pause before each attempt at an errand doubles from the first to the longest.
const firstErrandPause, longestErrandPause = 50 * time.Millisecond, 5 * time.Second

// errands holds the work that a Flow's Progress calls for, by what it is about. Each is tried until it
// has an input for the Flow, or is called for no longer.
type errands map[any]context.CancelFunc

type errand func(context.Context) (flow.Input, error)

func (r *run) tendErrands(p *flow.Progress) {
	wanted := map[any]errand{}
	for _, stop := range p.Listed {
		if c := stop.Collision; c != nil {
			wanted[c] = func(ctx context.Context) (flow.Input, error) { return r.probe(ctx, c) }
		}
	}
	if p.Due != (checkpoint.Retirement{}) {
		wanted[p.Due] = r.retire(p.Due)
	}
	for subject, cancel := range r.errands {
		if wanted[subject] == nil {
			cancel()
			delete(r.errands, subject)
		}
	}
	for subject, try := range wanted {
		if r.errands[subject] == nil && r.ctx.Err() == nil {
			ctx, cancel := context.WithCancel(r.ctx)
			r.errands[subject] = cancel
			r.aside(func() outcome { return r.persist(ctx, try) }, func(error) outcome { return ready(nil, nil) })
		}
	}
}

func (r *run) persist(ctx context.Context, try errand) outcome {
	var last string
	for pause := firstErrandPause; rpc.Pause(ctx, pause); pause = min(2*pause, longestErrandPause) {
		input, err := try(ctx)
		if err == nil && input != nil {
			return ready(input, nil)
		}
		if err != nil && ctx.Err() == nil && err.Error() != last {
			last = err.Error()
			r.log.Warn("work in the background has failed, and is tried again", zap.Error(err))
		}
	}
	return ready(nil, nil)
}

// probe returns no input while both rows of a collision are there.
func (r *run) probe(ctx context.Context, c *flow.Collision) (flow.Input, error) {
	zone, err := r.settings.Subtask.Location()
	if err != nil {
		return nil, err
	}
	// Any other refusal is for the real attempt to report.
	if collides, _ := apply.StillCollides(ctx, r.Target, zone, c.Change); !collides {
		return flow.Cleared{Collision: c}, ctx.Err()
	}
	there, err := apply.StillUpstream(ctx, r.Upstream.DB, c.Table, c.Change)
	if there || err != nil {
		return nil, err
	}
	return flow.Cleared{Collision: c, Abandoned: true}, nil
}

// retire gives up in the end, since wait-task waits for it.
func (r *run) retire(retirement checkpoint.Retirement) errand {
	const attempts = 10
	failures := 0
	return func(ctx context.Context) (flow.Input, error) {
		err := r.copies.copier.Retire(ctx, retirement.Target)
		if failures++; err != nil && (failures < attempts && !errors.Is(err, copier.ErrDoubtful) || ctx.Err() != nil) {
			return nil, err
		} else if err != nil {
			r.syncer.history.note(flow.Note{
				Level: flow.Warning, Kept: flow.Losses, Table: retirement.Target, At: retirement.Position,
				Message: "the rows of a retired shard could not be put on record, and count as extra", Detail: err.Error(),
			})
		}
		return flow.Retired{Retirement: retirement}, nil
	}
}
