package control

import (
	"context"

	"github.com/shardmerge/dm/dm/internal/check/verify"
	"github.com/shardmerge/dm/dm/pb"
)

// VerifyTask compares each target table with the union of its shards, and reports as it goes.
func (s *Service) VerifyTask(ctx context.Context, selection Selection, report func(*pb.VerifyTaskResponse) error) error {
	_, selected, err := s.selectTask(ctx, selection)
	if err != nil {
		return err
	}
	options, err := s.verifyOptions(ctx, selection.Task)
	if err != nil {
		return err
	}
	options.Only = selected
	return verify.Run(ctx, options, s.endingDivergence(ctx, selection.Task, selected, report))
}

func (s *Service) verifyOptions(ctx context.Context, task string) (options verify.Options, err error) {
	options.Status = func(ctx context.Context, source string) (*pb.SubTaskStatus, error) {
		return s.subtaskStatus(ctx, source, task)
	}
	if options.Subtasks, err = s.subtasksOf(ctx, task); err != nil {
		return options, err
	}
	if options.Sources, err = s.sourcesOf(ctx, options.Subtasks); err != nil {
		return options, err
	}
	options.ColumnMaps, err = s.optimist.ColumnMaps(ctx, task)
	return options, err
}
