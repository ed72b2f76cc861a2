package control

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/pb"
)

const (
	firstPoll = 5 * time.Millisecond
	lastPoll  = 80 * time.Millisecond
)

// change is something stored in etcd that workers have yet to carry out.
type change struct {
	revision int64
	// task is empty for a change of the sources themselves.
	task    string
	sources []string
	// judge reads a worker's status. If the wait is not over, err is what to report should it never be.
	judge func(source string, status *pb.QueryStatusResponse, waited time.Duration) (over bool, err error)
	// overtaken returns an error if a later command has undone the change on a source.
	overtaken func(cluster *scheduler.Cluster, source string) error
}

// await polls the workers until each has carried out the change, or no longer has to.
func (s *Service) await(ctx context.Context, c change) ([]SourceResult, error) {
	cluster, err := s.scheduler.Load(ctx)
	if err != nil {
		return nil, err
	}
	began, results := time.Now(), map[string]SourceResult{}
	for pending, pause := c.sources, firstPoll; len(pending) > 0; pause = min(2*pause, lastPoll) {
		polls := each(pending, func(source string) poll { return s.poll(ctx, cluster, c, source, began) })
		// Read after the polls, so that it holds any command that a worker has obeyed instead.
		if cluster, err = s.scheduler.Load(ctx); err != nil {
			return nil, err
		}
		pending = nil
		for _, p := range polls {
			if err := c.overtaken(cluster, p.Source); err != nil && (p.Err != nil || p.Text != "") {
				p.Text, p.Err, p.over = "", err, true
			}
			if results[p.Source] = p.SourceResult; !p.over {
				pending = append(pending, p.Source)
			}
		}
		if len(pending) > 0 && (time.Since(began) > s.patience() || !rpc.Pause(ctx, pause)) {
			break
		}
	}
	ordered := make([]SourceResult, len(c.sources))
	for i, source := range c.sources {
		ordered[i] = results[source]
	}
	return ordered, nil
}

type poll struct {
	SourceResult
	over bool
}

func (s *Service) poll(ctx context.Context, cluster *scheduler.Cluster, c change, source string, began time.Time) poll {
	p := poll{SourceResult: resultOf(cluster, source), over: true}
	status, err := s.queryWorker(rpc.WithRevision(ctx, c.revision), cluster, source, c.task)
	if err != nil {
		// The change stands, and there is nobody whom it could have failed on.
		p.Text = "The change is stored, and the source's next worker will follow it. " + err.Error()
		return p
	}
	p.over, p.Err = c.judge(source, status, time.Since(began))
	return p
}

func notYet(status *pb.QueryStatusResponse) error {
	err := dmerr.WorkerDown.New("the change is stored, but the worker has not carried it out yet").Fix("Follow it with `query-status`.")
	if subtask := running(status); subtask != nil {
		err.Cause = errors.New("the subtask is " + subtask.Stage.String())
	} else if status.Msg != "" {
		err.Cause = errors.New(status.Msg)
	}
	return err
}

// failureIn turns the first error that a worker reports of a subtask or its source back into one, or returns nil.
func failureIn(status *pb.QueryStatusResponse) error {
	failures := slices.Concat(running(status).GetResult().GetErrors(), status.GetSourceStatus().GetResult().GetErrors())
	if len(failures) == 0 {
		return nil
	}
	return restore(failures[0])
}

func restore(failure *pb.ProcessError) error {
	err := &dmerr.Error{
		Kind:    dmerr.Kind{Code: failure.ErrCode, Class: failure.ErrClass, Scope: failure.ErrScope, Level: failure.ErrLevel},
		Message: failure.Message, Remedy: failure.Workaround,
	}
	if failure.RawCause != "" {
		err.Cause = errors.New(failure.RawCause)
	}
	return err
}
