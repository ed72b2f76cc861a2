package control

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/check/verify"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/pb"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// FinishRequest asks for the cut-over.
type FinishRequest struct {
	Task string
	// Timeout bounds the wait for the task to catch up.
	Timeout time.Duration
	// AcceptDefinitions lets it finish although the target's definitions fall short of the shards'.
	AcceptDefinitions bool
	// AcceptExtra lets it finish although the target has rows that no shard has.
	AcceptExtra        bool
	RemoveMeta, DryRun bool
}

// Finished is what a cut-over has found, as far as it has come.
type Finished struct {
	Message string
	// Sources says what each lacks, if the task has not caught up.
	Sources []SourceResult
	Tables  []*pb.TableVerdict
	verify.Handover
}

// FinishTask hands the target over to the application, and stops the task. It changes nothing unless
// the target equals its shards.
func (s *Service) FinishTask(ctx context.Context, request FinishRequest, progress func(string) error) (finished Finished, err error) {
	options, err := s.verifyOptions(ctx, request.Task)
	if err != nil {
		return finished, err
	}
	if finished, err = s.inspect(ctx, request, options, progress); err != nil {
		return finished, err
	}
	if request.DryRun {
		finished.Message = "A dry run: nothing was changed, and the task can be finished. " + finished.Message
		return finished, nil
	}
	if err := s.raiseCounters(ctx, options.Subtasks[0], finished.Counters); err != nil {
		return finished, err
	}
	finished.Message = fmt.Sprintf("Task %s is finished. %s", request.Task, finished.Message)
	s.record(ctx, request.Task, "an operator has finished the task", strings.Join(finished.Definitions, "; "))
	if request.RemoveMeta {
		return finished, s.forget(ctx, options.Subtasks, false)
	}
	results, err := s.StopTask(ctx, Selection{Task: request.Task})
	return finished, cmp.Or(err, FirstFailure(results))
}

// inspect returns an error unless the target is fit to take over.
func (s *Service) inspect(ctx context.Context, request FinishRequest, options verify.Options, progress func(string) error) (finished Finished, err error) {
	if err := progress("waiting for the task to catch up"); err != nil {
		return finished, err
	}
	var before map[string]int64
	if before, finished.Sources, err = s.level(ctx, request, options); err != nil {
		return finished, err
	}
	// A ruling may have been made during the wait.
	if options, err = s.verifyOptions(ctx, request.Task); err != nil {
		return finished, err
	}
	var verdict *pb.VerifyTaskResponse
	options.AllExtra = true
	if err := verify.Run(ctx, options, func(report *pb.VerifyTaskResponse) error {
		verdict = report
		return progress(report.Progress)
	}); err != nil {
		return finished, err
	}
	finished.Message, finished.Tables = verdict.Msg, verdict.Tables
	if finished.Handover, err = verify.Inspect(ctx, options); err != nil {
		return finished, err
	}
	var after map[string]int64
	switch after, finished.Sources, err = s.level(ctx, request, options); {
	case err != nil:
		return finished, err
	case !maps.Equal(before, after):
		return finished, dmerr.NotCaughtUp.New("the sources were written to during the comparison; nothing was changed").
			Fix("Stop all that writes to the task's tables, then repeat the command.")
	case !verdict.Result && onlyExtra(verdict.Tables) && !request.AcceptExtra:
		return finished, dmerr.CheckFailed.New("the target has rows that no shard has, as listed; nothing was changed").
			Fix("If they belong there, as rows older than the task may, add --accept-extra. If not, `dmctl resync %s --delete-extra --keep-retired` deletes them.",
				optimism.ShellWord(request.Task))
	case !verdict.Result && !onlyExtra(verdict.Tables):
		return finished, dmerr.CheckFailed.New("%s Nothing was changed.", verdict.Msg).
			Fix("Mend the rows with `dmctl resync %s --wait`, then repeat the command.", optimism.ShellWord(request.Task))
	case len(finished.Definitions) > 0 && !request.AcceptDefinitions:
		return finished, dmerr.CheckFailed.New("the target's definitions fall short of the shards', as listed; nothing was changed").
			Fix("Alter the target and repeat the command or, if it is meant to be so, add --accept-definitions.")
	}
	return finished, nil
}

// onlyExtra reports whether the target has every row of every shard.
func onlyExtra(verdicts []*pb.TableVerdict) bool {
	return !slices.ContainsFunc(verdicts, func(v *pb.TableVerdict) bool { return !v.Equal && (v.Extra == 0 || v.Missing+v.Changed > 0) })
}

// level waits for a task to catch up, and returns how many changes each source has had applied.
func (s *Service) level(ctx context.Context, request FinishRequest, options verify.Options) (map[string]int64, []SourceResult, error) {
	full := options.Subtasks[0].Mode == config.ModeFull
	if !full {
		if results, err := s.WaitTask(ctx, Selection{Task: request.Task}, request.Timeout); err != nil {
			return nil, results, err
		}
	}
	applied := map[string]int64{}
	for source := range options.Sources {
		status, err := s.subtaskStatus(ctx, source, request.Task)
		if err != nil {
			return nil, nil, err
		}
		if full && status.Stage != pb.Stage_Finished {
			return nil, nil, dmerr.NotCaughtUp.New("the copy of source %q is not finished", source).Fix("Wait for the stage Finished in `query-status`.")
		}
		applied[source] = status.GetSync().GetTotalEvents()
	}
	return applied, nil, nil
}

// raiseCounters also alters a table whose counter looks high enough: each TiDB server has a range of
// values in hand, and drops it only then.
func (s *Service) raiseCounters(ctx context.Context, subtask *config.Subtask, counters []verify.Counter) error {
	target, err := s.openTarget(ctx, subtask, subtask.To)
	if err != nil {
		return err
	}
	defer func() { _ = target.Close() }()
	for _, counter := range counters {
		if _, err := target.ExecContext(ctx, fmt.Sprintf("ALTER TABLE %s AUTO_INCREMENT = %d", counter.Target, counter.Next)); err != nil {
			return dmerr.Target.Wrap(err, "cannot raise the AUTO_INCREMENT counter of %s; the task goes on running", counter.Target).
				Fix("Remove the cause on the target, then repeat the command.")
		}
	}
	return nil
}
