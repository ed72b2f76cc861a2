package control

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/pb"
)

// Events lists the holds, releases and losses of a task, of a lock's task, or of all tasks, oldest first.
func (s *Service) Events(ctx context.Context, lockOrTask string) ([]*pb.HistoryEvent, error) {
	cluster, err := s.scheduler.Load(ctx)
	if err != nil {
		return nil, err
	}
	var listed []*pb.HistoryEvent
	for _, task := range slices.Sorted(maps.Keys(cluster.Tasks)) {
		if lockOrTask != "" && lockOrTask != task && !strings.HasPrefix(lockOrTask, task+"-`") {
			continue
		}
		events, err := store.Events(ctx, s.etcd, task)
		if err != nil {
			return nil, err
		}
		for _, e := range events {
			listed = append(listed, &pb.HistoryEvent{
				Time: e.Time.Format(time.RFC3339), Task: task, Source: e.Source, What: e.What, Table: e.Shard, Position: e.At, Detail: e.Detail,
			})
		}
	}
	slices.SortStableFunc(listed, func(a, b *pb.HistoryEvent) int { return strings.Compare(a.Time, b.Time) })
	return listed, nil
}

// record puts into the log and the history what an operator has done. That stands even if the history cannot be written.
func (s *Service) record(ctx context.Context, task, what, detail string) {
	s.recording.Lock()
	defer s.recording.Unlock()
	err := store.AddEvents(ctx, s.store, store.Key(store.HistoryPrefix, task, "", "commands"), []store.Event{{Time: time.Now().UTC(), What: what, Detail: detail}})
	s.logger.Warn(what, zap.String("task", task), zap.String("detail", detail), zap.Error(err))
}

// recordRemovals notes the sources and tables whose changes no longer reach the target.
func (s *Service) recordRemovals(ctx context.Context, task string, changes []*pb.TaskChange) {
	var removed []string
	for _, change := range changes {
		if change.Kind == pb.TaskChange_RemoveSource || change.Kind == pb.TaskChange_RemoveTable {
			removed = append(removed, strings.TrimSpace(change.Source+" "+change.Table))
		}
	}
	if len(removed) > 0 {
		s.record(ctx, task, "an operator has taken tables out of the task", strings.Join(removed, ", "))
	}
}
