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
	subtasks, err := s.subtasksOf(ctx, selection.Task)
	if err != nil {
		return err
	}
	sources, err := s.sourcesOf(ctx, subtasks)
	if err != nil {
		return err
	}
	columnMaps, err := s.optimist.ColumnMaps(ctx, selection.Task)
	if err != nil {
		return err
	}
	return verify.Run(ctx, verify.Options{
		Subtasks: subtasks, Sources: sources, Only: selected, ColumnMaps: columnMaps,
		Status: func(ctx context.Context, source string) (*pb.SubTaskStatus, error) {
			return s.subtaskStatus(ctx, source, selection.Task)
		},
	}, s.endingDivergence(ctx, selection.Task, selected, report))
}
