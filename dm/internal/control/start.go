package control

import (
	"context"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/check/precheck"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/pb"
)

// CheckRequest asks for the checks of start-task.
type CheckRequest struct {
	// File is the task file's text.
	File      string
	Sources   []string
	StartTime string
	// Errors and Warnings bound how many of each are shown.
	Errors, Warnings int
}

// Checked is the result of a task's checks.
type Checked struct {
	Passed  bool
	Report  string
	Notices []string
}

// CheckTask runs the checks of start-task, and changes nothing.
func (s *Service) CheckTask(ctx context.Context, request CheckRequest) (Checked, error) {
	d, err := s.draft(ctx, request.File, request.Sources, request.StartTime)
	if err != nil {
		return Checked{}, err
	}
	report, err := precheck.Run(ctx, d.subtasks, d.sources,
		precheck.Options{Errors: request.Errors, Warnings: request.Warnings, StartTime: request.StartTime})
	return Checked{Passed: report.Passed, Report: report.Text, Notices: d.notices}, err
}

// StartRequest asks for a task to be started, on the sources named or else on all of its file.
type StartRequest struct {
	// File is the task file's text.
	File      string
	Sources   []string
	StartTime string
	// RemoveMeta first forgets the task's checkpoints and rulings.
	RemoveMeta bool
	// Resync mends every table. A source without a checkpoint then goes on from the present.
	Resync bool
}

// Started is the result of start-task.
type Started struct {
	Stored
	// Report is that of the checks. It is set along with an error if they have failed.
	Report string
}

// StartTask checks a task, stores it and waits for its workers to run it.
func (s *Service) StartTask(ctx context.Context, request StartRequest) (started Started, err error) {
	d, err := s.draft(ctx, request.File, request.Sources, request.StartTime)
	if err != nil {
		return started, err
	}
	if err := s.admissible(ctx, d, request.RemoveMeta); err != nil {
		return started, err
	}
	if request.Resync {
		if err := s.aimAtPresent(ctx, d, request); err != nil {
			return started, err
		}
	}
	if started.Report, err = d.check(ctx, precheck.Options{StartTime: request.StartTime, RemoveMeta: request.RemoveMeta}); err != nil {
		return started, err
	}
	target, err := dbconn.Target(ctx, d.subtasks[0].To)
	if err != nil {
		return started, err
	}
	defer func() { _ = target.Close() }()
	for _, subtask := range d.subtasks {
		if completeSession(subtask, target); request.StartTime != "" {
			continue
		}
		if err := completeMeta(ctx, subtask, d.sources[subtask.SourceID]); err != nil {
			return started, err
		}
	}
	revision, err := s.storeTask(ctx, d, target, request)
	if err != nil {
		return started, err
	}
	sources := slices.Sorted(maps.Keys(d.sources))
	s.logger.Info("task started", zap.String("task", d.name), zap.Strings("sources", sources), zap.Bool("remove-meta", request.RemoveMeta))
	if request.StartTime != "" {
		s.record(ctx, d.name, "an operator has moved the task to a time", request.StartTime)
	}
	started.Notices = d.notices
	started.Sources, err = s.awaitStage(ctx, revision, Selection{d.name, sources}, pb.Stage_Running)
	return started, err
}

// check returns the report of the checks, and an error unless they have passed.
func (d *draft) check(ctx context.Context, options precheck.Options) (string, error) {
	report, err := precheck.Run(ctx, d.subtasks, d.sources, options)
	if err == nil && !report.Passed {
		err = dmerr.CheckFailed.New("task %q has failed its checks", d.name).Fix("Mend the errors in checkResult; each comes with its remedy.")
	}
	return report.Text, err
}

// admissible returns the reason, if any, for which the cluster cannot take the task now.
func (s *Service) admissible(ctx context.Context, d *draft, removeMeta bool) error {
	cluster, err := s.scheduler.Load(ctx)
	if err != nil {
		return err
	}
	if removeMeta && len(cluster.Tasks[d.name]) > 0 {
		return dmerr.TaskExists.New("task %q exists, and --remove-meta would drop the progress that it is using", d.name).
			Fix("Run `stop-task %s` first, or leave --remove-meta out.", d.name)
	}
	return cluster.CanStart(d.subtasks)
}

// storeTask is the only step that changes anything.
func (s *Service) storeTask(ctx context.Context, d *draft, target *dbconn.TargetDB, request StartRequest) (int64, error) {
	s.starting.Lock()
	defer s.starting.Unlock()
	if request.RemoveMeta {
		// The checks took time, in which another call may have started the task.
		if err := s.admissible(ctx, d, true); err != nil {
			return 0, err
		}
		if err := s.dropProgress(ctx, d, target); err != nil {
			return 0, err
		}
	}
	var err error
	if request.Resync {
		// Stored first, since a worker gives a lost checkpoint up only if it finds the request.
		err = s.askResync(ctx, d.name, SourcesIn(d.subtasks), fence.Token(), store.Resync{})
	} else {
		err = s.checkProgressKept(ctx, d, target, request.StartTime != "")
	}
	if err != nil {
		return 0, err
	}
	return s.scheduler.StartTask(ctx, d.subtasks, request.StartTime)
}

// aimAtPresent takes the positions from a draft that is to start with a resync.
func (s *Service) aimAtPresent(ctx context.Context, d *draft, request StartRequest) error {
	if request.StartTime != "" {
		return dmerr.BadRequest.New("--resync goes on from a checkpoint or from the present, and --start-time names another place").Fix("Give one of the two.")
	}
	cluster, err := s.scheduler.Load(ctx)
	if err != nil {
		return err
	}
	for _, subtask := range d.subtasks {
		subtask.Meta = nil
	}
	return canResync(cluster, d.subtasks[0], SourcesIn(d.subtasks))
}
