package control

import (
	"context"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/master/shardddl"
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

// LockQuery chooses locks, and how much of each is shown.
type LockQuery = shardddl.ViewQuery

// LockViews is ExplainLock as values.
func (s *Service) LockViews(ctx context.Context, query LockQuery) ([]*pb.LockView, error) {
	views, err := s.optimist.Views(ctx, query)
	return views, s.unlessLockless(ctx, query.LockOrTask, err)
}

// LockView is LockViews for a query that names one lock.
func (s *Service) LockView(ctx context.Context, query LockQuery) (*pb.LockView, error) {
	views, err := s.optimist.Views(ctx, query)
	if err != nil {
		return nil, err
	}
	if len(views) != 1 || views[0].ID != query.LockOrTask {
		return nil, dmerr.LockNotFound.New("there is no lock %s", query.LockOrTask).Fix("A lock's ID is its task's name, a hyphen and its target table.")
	}
	return views[0], nil
}

// unlessLockless drops the coordinator's refusal of a task that exists: one without a shard mode has no locks.
func (s *Service) unlessLockless(ctx context.Context, task string, err error) error {
	if dmerr.LockNotFound.Has(err) {
		if _, missing := s.subtasksOf(ctx, task); missing == nil {
			return nil
		}
	}
	return err
}

// LockHistory lists past rulings.
func (s *Service) LockHistory(ctx context.Context, lockOrTask string) ([]*pb.Ruling, error) {
	rulings, err := s.optimist.History(ctx, lockOrTask)
	return rulings, s.unlessLockless(ctx, lockOrTask, err)
}

// CheckDDL says what would happen if shards ran a DDL now.
func (s *Service) CheckDDL(ctx context.Context, selection Selection, sql string) ([]*pb.DDLVerdict, error) {
	return s.optimist.CheckDDL(ctx, selection.Task, selection.Sources, sql)
}
