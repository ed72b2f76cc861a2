package control

import (
	"context"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/check/precheck"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pb"
)

// metaTables end the names of the tables in which workers, ours and stock's, keep a task's progress.
var metaTables = []string{
	"_syncer_marks", "_syncer_checkpoint", "_syncer_state", "_ddl_journal", "_loader_checkpoint", "_onlineddl",
	"_lightning_checkpoint_list", "_syncer_sharding_meta", "_validation_state", "_validation_error",
}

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
		// The target may refuse, and the old checkpoint is of no use without the rulings.
		if err := s.dropMeta(ctx, d, target); err != nil {
			return 0, err
		}
		if err := s.optimist.RemoveMeta(ctx, d.name); err != nil {
			return 0, err
		}
	}
	return s.scheduler.StartTask(ctx, d.subtasks, request.StartTime)
}

func (s *Service) dropMeta(ctx context.Context, d *draft, target *dbconn.TargetDB) error {
	const longestName = 64
	for _, suffix := range metaTables {
		table := schema.Name{Schema: d.subtasks[0].MetaSchema, Table: d.name + suffix}
		if len([]rune(table.Table)) > longestName {
			continue // No worker can have created it.
		}
		if err := s.store.Check(ctx); err != nil {
			return err
		}
		if _, err := target.ExecContext(ctx, "DROP TABLE IF EXISTS "+table.String()); err != nil {
			return dmerr.Target.Wrap(err, "cannot drop %s", table).
				Fix("Grant the target's user DROP on %s, then run start-task with --remove-meta again.", schema.Quote(table.Schema))
		}
	}
	return nil
}
