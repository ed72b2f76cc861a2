package control

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/check/verify"
	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pb"
)

// ResyncRequest asks for target tables to be made equal to their shards.
type ResyncRequest struct {
	Task string
	// Target is zero for all tables.
	Target schema.Name
	// DeleteExtra also deletes the rows that no shard has. KeepRetired spares those of dropped and truncated shards.
	DeleteExtra, KeepRetired bool
	// DryRun only compares. Wait returns when the tables are done, and not when they have begun.
	DryRun, Wait bool
}

// Resync has the task's workers mend the tables, and reports as it goes. The last report is Done.
func (s *Service) Resync(ctx context.Context, request ResyncRequest, report func(*pb.ResyncResponse) error) error {
	cluster, _, err := s.selectTask(ctx, Selection{Task: request.Task})
	if err != nil {
		return err
	}
	options, err := s.verifyOptions(ctx, request.Task)
	if err != nil {
		return err
	}
	sources := slices.Sorted(maps.Keys(options.Sources))
	if options.Target = request.Target; request.Target != (schema.Name{}) {
		if sources, err = verify.Feeding(ctx, options); err != nil {
			return err
		}
	}
	if request.DryRun {
		return verify.Run(ctx, options, func(found *pb.VerifyTaskResponse) error { return report(foreseen(found, request)) })
	}
	if err := canResync(cluster, options.Subtasks[0], sources); err != nil {
		return err
	}
	w := &resyncWatch{Service: s, request: request, id: fence.Token(), sources: sources}
	if err := w.post(ctx, cluster); err != nil {
		return err
	}
	s.logger.Info("resync asked for", zap.String("task", request.Task), zap.Stringer("target", request.Target), zap.Bool("delete-extra", request.DeleteExtra))
	return w.follow(ctx, report)
}

func canResync(cluster *scheduler.Cluster, subtask *config.Subtask, sources []string) error {
	if subtask.Mode == config.ModeFull {
		return dmerr.BadRequest.New("task %q has task-mode full, and a resync needs the binlog", subtask.Name).
			Fix("Run `stop-task`, and `start-task` with task-mode all: that copies what differs, and keeps up from there.")
	}
	for _, source := range sources {
		if worker := cluster.WorkerOf(source); worker != nil && !worker.Native {
			return dmerr.Unsupported.New("source %q is served by %q, a stock worker, which cannot resync", source, worker.Name).
				Fix("Replace that worker with this project's dm-worker.")
		}
	}
	return nil
}

// foreseen turns a comparison's findings into what a resync would do about them.
func foreseen(found *pb.VerifyTaskResponse, request ResyncRequest) *pb.ResyncResponse {
	reply := &pb.ResyncResponse{Result: true, Progress: found.Progress, Done: found.Done}
	if found.Done {
		reply.Msg = "A dry run: nothing was changed. " + found.Msg
	}
	for _, verdict := range found.Tables {
		table := &pb.TableResync{Target: verdict.Target, Inserted: verdict.Missing, Updated: verdict.Changed, Extra: verdict.Extra + verdict.Retired, Notes: verdict.Differences}
		if request.DeleteExtra && request.KeepRetired {
			table.Deleted, table.Extra = verdict.Extra, verdict.Retired
		} else if request.DeleteExtra {
			table.Deleted, table.Extra = table.Extra, 0
		}
		reply.Tables = append(reply.Tables, table)
	}
	return reply
}

// resyncWatch follows one request. The request is stored, so it outlasts the watch and this master.
type resyncWatch struct {
	*Service
	request ResyncRequest
	id      string
	sources []string
}

func (w *resyncWatch) post(ctx context.Context, cluster *scheduler.Cluster) error {
	task := w.request.Task
	var failed []string
	for _, source := range w.sources {
		// A source whose binlog is lost has paused itself. One that an operator has paused stays so.
		if status, _ := w.subtaskStatus(ctx, source, task); cluster.Tasks[task][source] == pb.Stage_Running && status.GetStage() == pb.Stage_Paused {
			failed = append(failed, source)
		}
	}
	request := store.Resync{Target: w.request.Target, DeleteExtra: w.request.DeleteExtra, KeepRetired: w.request.KeepRetired}
	if err := w.askResync(ctx, task, w.sources, w.id, request); err != nil || len(failed) == 0 {
		return err
	}
	_, err := w.ResumeTask(ctx, Selection{task, failed})
	return err
}

func (s *Service) askResync(ctx context.Context, task string, sources []string, id string, request store.Resync) error {
	var puts []clientv3.Op
	for _, source := range sources {
		puts = append(puts, request.Put(task, source, id))
	}
	_, err := s.store.Commit(ctx, puts...)
	return err
}

func (w *resyncWatch) follow(ctx context.Context, report func(*pb.ResyncResponse) error) error {
	var shown string
	var shownAt time.Time
	for began, pause := time.Now(), firstPoll; ; pause = min(2*pause, lastPoll) {
		now, err := w.look(ctx)
		if err != nil {
			return err
		}
		queued := len(now.queued) > 0 && time.Since(began) < w.patience()
		if len(now.obstacles) > 0 || !queued && (!w.request.Wait || len(now.queued)+len(now.busy) == 0) {
			return report(now.verdict(w.request))
		}
		if progress := strings.Join(slices.Concat(now.queued, now.busy[:min(len(now.busy), 4)]), "; "); progress != shown && time.Since(shownAt) > time.Second {
			if err := report(&pb.ResyncResponse{Result: true, Progress: progress}); err != nil {
				return err
			}
			shown, shownAt = progress, time.Now()
		}
		if !rpc.Pause(ctx, pause) {
			return ctx.Err()
		}
	}
}

// resyncState is where a resync stands on all its sources.
type resyncState struct {
	tables map[string]*pb.TableResync
	// queued describes the sources that have not taken the request yet, busy the tables that are not
	// done, and obstacles what will not pass without an operator.
	queued, busy, obstacles []string
}

func (w *resyncWatch) look(ctx context.Context) (*resyncState, error) {
	task, now := w.request.Task, &resyncState{tables: map[string]*pb.TableResync{}}
	cluster, _, err := w.selectTask(ctx, Selection{task, w.sources})
	if err != nil {
		return nil, err
	}
	for _, source := range w.sources {
		// Read before the status, which has the resync by the time that the request is gone.
		stored, err := store.Read(ctx, w.store.Client, clientv3.OpGet(store.Key(store.ResyncPrefix, task, source, w.id)))
		if err != nil {
			return nil, err
		}
		status, err := w.subtaskStatus(ctx, source, task)
		switch failures := status.GetResult().GetErrors(); {
		case cluster.Tasks[task][source] == pb.Stage_Paused:
			now.obstacles = append(now.obstacles, fmt.Sprintf("Source %s is paused; its part goes on after `resume-task`.", source))
		case status.GetStage() == pb.Stage_Paused && len(failures) > 0:
			now.obstacles = append(now.obstacles, fmt.Sprintf("Source %s has stopped: %s. %s", source, failures[0].Message, failures[0].Workaround))
		case err != nil || len(stored[0]) > 0 || status.GetUnit() == pb.UnitType_Sync && status.GetSync().GetSyncerBinlog() == "":
			now.queued = append(now.queued, "waiting for the worker of source "+source)
		default:
			now.add(source, status.Copies, w.request)
		}
	}
	return now, nil
}

func (r *resyncState) add(source string, copies []*pb.TableCopy, request ResyncRequest) {
	for _, c := range copies {
		if request.Target != (schema.Name{}) && c.Target != request.Target.String() {
			continue
		}
		if r.tables[c.Target] == nil {
			r.tables[c.Target] = &pb.TableResync{Target: c.Target}
		}
		table := r.tables[c.Target]
		// Every source counts the same extra rows.
		table.Inserted, table.Updated, table.Deleted, table.Extra = table.Inserted+c.Inserted, table.Updated+c.Updated, table.Deleted+c.Deleted, max(table.Extra, c.Extra)
		switch where := c.Target + " on source " + source; {
		case c.State == "finished":
		case c.State == "failing" && c.Failures >= lastingFailures && request.Wait:
			r.obstacles = append(r.obstacles, fmt.Sprintf("%s fails, and is tried again from time to time: %s", where, c.Error))
		case c.State == "held":
			r.busy = append(r.busy, where+" waits for a shard that is held or blocked, which query-status shows")
		default:
			r.busy = append(r.busy, fmt.Sprintf("%s: %d of about %d rows", where, c.Rows, c.EstimatedRows))
		}
	}
}

// lastingFailures is how often a table must fail running before --wait gives up on it.
const lastingFailures = 4

func (r *resyncState) verdict(request ResyncRequest) *pb.ResyncResponse {
	reply := &pb.ResyncResponse{Done: true, Result: !request.Wait || len(r.obstacles) == 0}
	if !request.Wait {
		lines := slices.Concat([]string{"The resync is stored, and goes on by itself; `query-status` shows it under copies."}, r.queued, r.obstacles)
		reply.Msg = strings.Join(lines, "\n")
		return reply
	}
	var sum pb.TableResync
	for _, target := range slices.Sorted(maps.Keys(r.tables)) {
		table := r.tables[target]
		reply.Tables = append(reply.Tables, table)
		sum.Inserted, sum.Updated, sum.Deleted, sum.Extra = sum.Inserted+table.Inserted, sum.Updated+table.Updated, sum.Deleted+table.Deleted, sum.Extra+table.Extra
	}
	lines := []string{fmt.Sprintf("%d rows inserted, %d updated and %d deleted, in %d tables.", sum.Inserted, sum.Updated, sum.Deleted, len(r.tables))}
	if sum.Extra > 0 {
		lines = append(lines, fmt.Sprintf("%d rows that no shard has were kept, since they may be a dropped shard's; --delete-extra deletes them.", sum.Extra))
	}
	reply.Msg = strings.Join(append(lines, r.obstacles...), "\n")
	return reply
}
