package control

import (
	"context"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/pb"
)

// UnlockLock rules on the shards that a lock holds, and says what was done.
func (s *Service) UnlockLock(ctx context.Context, request *pb.UnlockDDLLockRequest) (string, error) {
	done, err := s.optimist.UnlockLock(ctx, request)
	s.logger.Info("unlock", zap.Stringer("request", request), zap.Bool("result", err == nil), zap.String("msg", done), zap.Error(err))
	return done, err
}

// Locks lists the locks of a task, or of all tasks if none is named.
func (s *Service) Locks(ctx context.Context, selection Selection) ([]*pb.DDLLock, error) {
	return s.optimist.ShowLocks(ctx, selection.Task, selection.Sources)
}

// ExplainLock says why shards are held, and what each way out would do.
func (s *Service) ExplainLock(ctx context.Context, lockOrTask string) (string, error) {
	return s.optimist.Explain(ctx, lockOrTask)
}

// LockHistory lists past rulings.
func (s *Service) LockHistory(ctx context.Context, lockOrTask string) ([]*pb.Ruling, error) {
	return s.optimist.History(ctx, lockOrTask)
}

// CheckDDL says what would happen if shards ran a DDL now.
func (s *Service) CheckDDL(ctx context.Context, selection Selection, sql string) ([]*pb.DDLVerdict, error) {
	return s.optimist.CheckDDL(ctx, selection.Task, selection.Sources, sql)
}
