package control

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pb"
)

const (
	lastWaitPoll = 250 * time.Millisecond
	// reasonsShown keeps the answer short when a whole fleet of shards is held.
	reasonsShown = 10
)

// WaitTask returns once all that the sources had committed at the call is in the target, and
// nothing is held, being copied or diverged. After the timeout the error is dmerr.NotCaughtUp, and
// each source's result says what is missing.
func (s *Service) WaitTask(ctx context.Context, selection Selection, timeout time.Duration) ([]SourceResult, error) {
	deadline := time.Now().Add(timeout)
	_, selected, err := s.selectTask(ctx, selection)
	if err != nil {
		return nil, err
	}
	subtasks, err := s.subtasksOf(ctx, selection.Task)
	if err != nil {
		return nil, err
	}
	if subtasks[0].Mode == config.ModeFull {
		return nil, dmerr.BadRequest.New("task %q has task-mode full, so it never catches up with its sources", selection.Task).
			Fix("Look for the stage Finished in `query-status`, then compare the rows with `verify-task`.")
	}
	sources, err := s.sourcesOf(ctx, subtasks)
	if err != nil {
		return nil, err
	}
	goals := make([]*goal, len(selected))
	for i, id := range selected {
		if sources[id] == nil {
			return nil, dmerr.Overtaken.New("this command was overtaken on source %q by a later `stop-task`", id).Fix("Repeat it.")
		}
		db, err := dbconn.Upstream(sources[id].From)
		if err != nil {
			return nil, err
		}
		defer func() { _ = db.Close() }()
		goals[i] = &goal{source: id, upstream: binlog.Source{DB: db, Config: sources[id].From, Flavor: sources[id].Flavor}}
	}
	for pause := firstPoll; ; pause = min(2*pause, lastWaitPoll) {
		cluster, _, err := s.selectTask(ctx, Selection{selection.Task, selected})
		if err != nil {
			return nil, err
		}
		results := each(goals, func(g *goal) SourceResult {
			result := resultOf(cluster, g.source)
			result.Err = g.check(ctx, func() *SourceStatus { return s.sourceStatus(ctx, cluster, g.source, selection.Task) })
			if result.Err == nil {
				result.Text = "everything up to " + g.head.String() + " is in the target"
			}
			return result
		})
		if !slices.ContainsFunc(results, func(r SourceResult) bool { return r.Err != nil }) {
			return results, nil
		}
		if time.Now().After(deadline) || !rpc.Pause(ctx, pause) {
			return results, dmerr.NotCaughtUp.New("task %q has not caught up within %s", selection.Task, timeout).
				Fix("Do not cut over yet. Each entry of sources says what is missing.")
		}
	}
}

// goal is how far one source has to be applied.
type goal struct {
	source   string
	upstream binlog.Source
	// head is a position of the server that server identifies. Both are zero until the source has answered.
	head   binlog.Location
	server string
}

// check returns nil if the goal is reached, and otherwise what is missing.
func (g *goal) check(ctx context.Context, ask func() *SourceStatus) error {
	if g.server == "" {
		if _, err := g.aim(ctx); err != nil {
			return err
		}
	}
	for {
		status := ask()
		if status.Err != nil {
			return status.Err
		}
		var subtask *pb.SubTaskStatus
		if len(status.Subtasks) > 0 {
			subtask = status.Subtasks[0]
		}
		if reasons := missing(subtask, g.head); len(reasons) > 0 {
			// After a failover the worker's positions may never come to the former server's.
			_, _ = g.aim(ctx) // The reasons say more than a failure here would.
			return dmerr.NotCaughtUp.New("%s", strings.Join(reasons, "; ")).Fix("`query-status` gives the way out of each wait.")
		}
		if moved, err := g.aim(ctx); err != nil || !moved {
			return err
		}
	}
}

// aim takes the end of the source's binlog for the goal, unless the goal is of that server already.
func (g *goal) aim(ctx context.Context) (moved bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	server, err := g.upstream.Identity(ctx)
	if err != nil || server == g.server {
		return false, dbconn.Explain(dmerr.Upstream, g.upstream.Config, err)
	}
	head, err := g.upstream.Head(ctx)
	if err != nil {
		return false, dbconn.Explain(dmerr.Upstream, g.upstream.Config, err)
	}
	g.head, g.server = head, server
	return true, nil
}

// missing lists what keeps a subtask from having all that precedes head in the target.
func missing(status *pb.SubTaskStatus, head binlog.Location) []string {
	var reasons []string
	note := func(format string, args ...any) { reasons = append(reasons, fmt.Sprintf(format, args...)) }
	for _, failure := range status.GetResult().GetErrors() {
		note("the subtask has paused on an error: %s", failure.Message)
	}
	if status.GetRetrying() != "" {
		note("the subtask is retrying: %s", status.Retrying)
	}
	sync := status.GetSync()
	switch {
	case status.GetUnit() == pb.UnitType_Dump || status.GetUnit() == pb.UnitType_Load:
		note("the full copy is not finished")
	case sync.GetSyncerPosition() == nil:
		note("the subtask is %s, and has not said how far it has come", status.GetStage())
	case sync.MasterPosition == nil:
		note("the worker cannot read the end of the source's binlog")
	case point(sync.MasterPosition).Before(point(sync.SyncerPosition)):
		note("the subtask is at %s, which is not in the source's present binlog", sync.SyncerBinlog)
	// A stock worker's position stays short of the events that open a file, although it says synced.
	case point(sync.SyncerPosition).Before(head.Point()) && (!sync.Synced || point(sync.MasterPosition).Before(head.Point())):
		note("the subtask is %s and has applied the binlog up to %s, short of %s", status.Stage, sync.SyncerBinlog, head)
	}
	for _, held := range sync.GetHeldShards() {
		note("shard %s is held (%s)", held.Shard, held.Stage)
	}
	for _, table := range status.GetCopies() {
		if table.State != "finished" {
			note("the copy into %s is not finished (%s)", table.Target, table.State)
		}
	}
	for _, table := range sync.GetDivergedTables() {
		note("table %s is diverged: %s", schema.Name{Schema: table.Database, Table: table.Table}, table.Reason)
	}
	if left := len(reasons) - reasonsShown; left > 0 {
		reasons = append(reasons[:reasonsShown], fmt.Sprintf("and %d more", left))
	}
	return reasons
}

func point(position *pb.BinlogPosition) binlog.Point {
	return binlog.NewLocation(0, position.File, position.Offset, "").Point()
}
