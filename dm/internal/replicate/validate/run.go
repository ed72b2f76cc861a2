package validate

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/config/rules"
	"github.com/shardmerge/dm/dm/internal/db/shards"
	"github.com/shardmerge/dm/dm/internal/replicate/unit"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pb"
)

const (
	// For each second of work the validator rests this many: a few while the task is behind, one otherwise.
	restWhileBehind, restWhileLevel = 14, 1
	// levelPatience is how soon a task has to apply the present for it not to count as behind.
	levelPatience = 500 * time.Millisecond
	// hurriedInterval replaces validate-interval before a cut-over, and while the task has no checkpoint.
	hurriedInterval = 200 * time.Millisecond
)

// run is a Validator's work over one set of connections.
type run struct {
	*Validator
	book book
	own  *source
	follower

	// number counts the rounds. surveyed says that the fields below it are of this one.
	number   int
	surveyed bool
	peers    []*source
	rulings  []*pb.ColumnMap
	// sourceLeft says that the target has the checkpoint, and so the rows, of a source that has left the task.
	sourceLeft bool
	// awaited holds the sources that this round has waited for in vain.
	awaited map[string]bool

	tables map[schema.Name]*table
	// standing holds the rows that are reported, and open counts the new ones by target.
	standing map[rowID]pb.ValidateErrorState
	open     map[string]int
	sweeper

	saved, record record
	warnings      []string
	// behind says that the task needs the servers. working is since when the validator has not rested.
	behind  bool
	working time.Time
}

func (v *Validator) run(ctx context.Context, b book) (err error) {
	r := &run{Validator: v, book: b, own: &source{subtask: v.env.Subtask, config: v.env.Source}, tables: map[schema.Name]*table{}}
	if r.own.rules, err = rules.New(v.env.Subtask, v.env.Source); err != nil {
		return err
	}
	if r.own.upstream, err = v.env.Upstream(); err != nil {
		return err
	}
	// The source's own replica id is the task's.
	r.own.upstream.ServerID = 0
	defer r.close()
	if err := r.begin(ctx); err != nil {
		return err
	}
	for {
		more, err := r.round(ctx)
		if err != nil {
			return err
		}
		pause := time.Duration(v.env.Subtask.Validator.ValidateInterval)
		if more || v.hurried() {
			pause = min(pause, hurriedInterval)
		}
		select {
		case <-time.After(pause):
		case <-v.nudge:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (r *run) close() {
	r.closeStream()
	for _, s := range r.sources() {
		_ = s.upstream.DB.Close()
	}
}

// begin waits for the task's first checkpoint, and finds the place to go on from.
func (r *run) begin(ctx context.Context) (err error) {
	for {
		if err := r.readState(ctx, r.own); err != nil {
			return err
		}
		if r.own.head().File != "" {
			break
		}
		if !rpc.Pause(ctx, hurriedInterval) {
			return ctx.Err()
		}
	}
	if err := r.book.create(ctx); err != nil {
		return err
	}
	if r.record, err = r.book.record(ctx); err != nil {
		return err
	}
	r.saved, r.at = r.record, r.record.At
	switch startTime := r.env.Subtask.Validator.StartTime; {
	case startTime != "" && startTime != r.record.Started:
		if r.at, err = r.own.upstream.AtClock(ctx, startTime); err != nil {
			return err
		}
		r.at.Era, r.record.Started = r.own.head().Era, startTime
		r.record.Server, err = r.own.upstream.Identity(ctx)
	case r.at.File == "":
		r.at, r.record.Server = r.own.head(), r.own.state.Source.Server
	}
	return err
}

// round checks what the task has applied since the last. It reports whether there is more already.
func (r *run) round(ctx context.Context) (more bool, err error) {
	r.number, r.surveyed, r.awaited = r.number+1, false, map[string]bool{}
	head, err := r.own.upstream.Head(ctx)
	if err != nil {
		return false, err
	}
	err = r.await(ctx, r.own, head, levelPatience)
	if r.behind = errors.Is(err, errBehind); err != nil && !r.behind {
		return false, err
	}
	if err := r.readStanding(ctx); err != nil {
		return false, err
	}
	if err := r.resolveLeft(ctx); err != nil {
		return false, err
	}
	maps.DeleteFunc(r.tables, func(name schema.Name, _ *table) bool { return len(r.own.byTarget[name]) == 0 })
	r.working = time.Now()
	if more, err = r.gather(ctx); err != nil {
		return false, err
	}
	for _, t := range r.tables {
		if len(t.changed) > 0 {
			r.attempt(ctx, t, func() error { return r.check(ctx, t) })
		}
	}
	if !more {
		r.sweepOn(ctx)
	}
	for _, t := range r.tables {
		if len(t.suspects) > 0 {
			r.attempt(ctx, t, func() error { return r.judge(ctx, t) })
		}
	}
	return more, r.publish(ctx)
}

// rest keeps the validator's share of the servers small. It is called between any two pieces of work.
func (r *run) rest(ctx context.Context) error {
	const shortest = 5 * time.Millisecond
	worked, share := time.Since(r.working), time.Duration(restWhileLevel)
	if worked < shortest {
		return ctx.Err()
	}
	if r.behind {
		share = restWhileBehind
	}
	if !r.hurried() {
		// A query that has waited on a lock is no reason to stay away for minutes.
		rpc.Pause(ctx, min(share*worked, 10*time.Second))
	}
	r.working = time.Now()
	return ctx.Err()
}

func (r *run) readStanding(ctx context.Context) (err error) {
	r.standing, err = r.book.standing(ctx)
	r.open = map[string]int{}
	for id, state := range r.standing {
		if state == pb.ValidateErrorState_NewErr {
			r.open[id.target]++
		}
	}
	return err
}

// resolveLeft resolves the reported rows of tables that have left the task, to which no sweep comes.
func (r *run) resolveLeft(ctx context.Context) error {
	left := maps.Clone(r.open)
	keep := func(sources ...*source) {
		for _, s := range sources {
			for target := range s.byTarget {
				delete(left, target.String())
			}
		}
	}
	if keep(r.own); len(left) == 0 {
		return nil
	}
	if err := r.survey(ctx); err != nil {
		return err
	}
	keep(r.peers...)
	for id, state := range r.standing {
		if state == pb.ValidateErrorState_NewErr && left[id.target] > 0 {
			if err := r.book.mended(ctx, id); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) warn(text string) {
	const kept = 3
	r.env.Logger.Warn("validator: " + text)
	r.warnings = append(slices.Clone(r.warnings[max(0, len(r.warnings)-kept+1):]), unit.Text(text))
}

// publish stores and shows how far the validator has come.
func (r *run) publish(ctx context.Context) error {
	var pending counts
	r.record.At = r.at
	for _, t := range r.tables {
		for _, c := range t.changed {
			pending.add(c.counts)
			r.record.At = earlier(r.record.At, c.since)
		}
		for _, s := range t.suspects {
			r.record.At = earlier(r.record.At, s.since)
		}
	}
	if r.record != r.saved {
		if err := r.env.Store.Check(ctx); err != nil {
			return err
		}
		if err := r.book.save(ctx, r.record); err != nil {
			return err
		}
		r.saved = r.record
	}
	errors, err := r.book.tally(ctx)
	if err != nil {
		return err
	}
	tables := r.describeTables()
	r.show(func(shown *view) {
		*shown = view{record: r.record, pending: pending, errors: errors, tables: tables, warnings: r.warnings}
		if r.cutover != nil && r.cutover.reached(r.record.At) {
			r.env.Logger.Info("the validator has reached the cut-over", zap.Stringer("at", r.record.At))
			r.cutover = nil
		}
	})
	return nil
}

func (r *run) describeTables() (all []*pb.ValidationTableStatus) {
	for _, target := range slices.SortedFunc(maps.Keys(r.own.byTarget), shards.Compare) {
		for _, name := range r.own.byTarget[target] {
			status := &pb.ValidationTableStatus{Source: r.own.id(), SrcTable: name.String(), DstTable: target.String(), Stage: pb.Stage_Stopped}
			switch t := r.table(target); {
			case r.own.filtered(name):
				status.Message = "the task's filters make its rows differ on purpose"
			case t.problem != nil:
				status.Message = unit.Text(describe(t.problem))
			case !r.own.level(name):
				status.Stage, status.Message = pb.Stage_Running, "its rows are checked once it is no longer held, diverged or being copied"
			case r.open[target.String()] >= mostErrors:
				status.Stage, status.Message = pb.Stage_Running, "it has so many wrong rows that no more are reported"
			default:
				status.Stage = pb.Stage_Running
			}
			all = append(all, status)
		}
	}
	return all
}

func describe(err error) string {
	e := dmerr.From(err)
	if e.Cause == nil {
		return e.Message
	}
	return e.Message + ": " + e.Cause.Error()
}
