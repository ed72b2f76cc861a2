package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/compare"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/source/snapshot"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
	"github.com/shardmerge/dm/dm/pb"
)

const pollInterval = 50 * time.Millisecond

// lag is what was last learnt of a source's worker.
type lag struct {
	// halted says why the worker applies nothing, so that waiting is futile.
	halted string
	sync   *pb.SyncStatus
	copies []*pb.TableCopy
	// stalledAt is a position at which it has been waited for in vain.
	stalledAt *string
}

func (l *lag) stalled() bool { return l.stalledAt != nil && *l.stalledAt == l.sync.GetSyncerBinlog() }

// excuse says why a shard's rows may lag however long one waits, if they may.
func (l *lag) excuse(shard *compare.Table, target schema.Name) string {
	source := shard.Source
	switch {
	case slices.ContainsFunc(l.sync.GetHeldShards(), func(held *pb.HeldShard) bool {
		return held.Database == shard.Name.Schema && held.Table == shard.Name.Table
	}):
		return "shard " + shard.String() + " is held"
	case slices.ContainsFunc(l.copies, func(c *pb.TableCopy) bool { return c.State != "finished" && c.Target == target.String() }):
		return "source " + source + " is copying the table"
	case l.halted != "":
		return "source " + source + " " + l.halted
	case l.stalled():
		return "source " + source + " stands still"
	}
	return ""
}

// observe asks a worker where it is. A worker that does not answer is a finding, not an error.
func (r *run) observe(ctx context.Context, u *upstream) error {
	asking, cancel := context.WithTimeout(ctx, r.stall)
	defer cancel()
	status, err := r.Status(asking, u.subtask.SourceID)
	u.lag.sync, u.lag.copies, u.lag.halted = status.GetSync(), status.GetCopies(), ""
	switch stage := status.GetStage(); {
	case err != nil:
		u.lag.halted = "has no worker that answers (" + dmerr.From(err).Message + ")"
	case stage == pb.Stage_Finished:
		u.lag.halted = "has finished its copy, and does not follow the binlog"
	case stage == pb.Stage_InvalidStage:
		u.lag.halted = "is not running"
	case stage != pb.Stage_Running && stage != pb.Stage_Resuming && stage != pb.Stage_New:
		u.lag.halted = "is " + strings.ToLower(stage.String())
	case status.GetUnit() == pb.UnitType_Dump || status.GetUnit() == pb.UnitType_Load || u.subtask.Mode == config.ModeFull:
		u.lag.halted = "is still being copied"
	}
	return ctx.Err()
}

// catchUp waits until the workers of some shards have applied what their sources hold now.
func (r *run) catchUp(ctx context.Context, shards []*compare.Table) error {
	activity := *r.activity.Load()
	defer r.doing(activity)
	heads := map[*upstream]binlog.Location{}
	for _, shard := range shards {
		u := r.sourceOf(shard)
		if _, asked := heads[u]; asked {
			continue
		}
		var err error
		if u.subtask.Mode == config.ModeFull {
			heads[u] = binlog.Location{} // there may be no binlog
		} else if heads[u], err = snapshot.Visible(ctx, binlog.Source{DB: u.db, Config: u.source.From, Flavor: u.source.Flavor}); err != nil {
			return dbconn.Explain(dmerr.Upstream, u.source.From, err)
		}
	}
	for u, head := range heads {
		r.doing(fmt.Sprintf("%s, waiting for source %s to reach %s", activity, u.subtask.SourceID, head))
		if err := r.await(ctx, u, head); err != nil {
			return err
		}
	}
	return nil
}

// await waits for as long as the worker moves.
func (r *run) await(ctx context.Context, u *upstream, head binlog.Location) error {
	var previous *pb.SyncStatus
	moved, active := time.Now(), time.Now()
	for {
		if err := r.observe(ctx, u); err != nil {
			return err
		}
		sync := u.lag.sync
		noting := u.lag.halted == "" && slices.ContainsFunc(u.lag.copies, func(c *pb.TableCopy) bool { return c.Reason == string(checkpoint.Noting) })
		if !noting && (reached(sync.GetSyncerPosition(), head) || sync.GetSynced() && reached(sync.GetMasterPosition(), head)) {
			u.lag.stalledAt = nil
			return nil
		}
		if u.lag.halted != "" || u.lag.stalled() {
			return nil
		}
		if noting || sync.GetSyncerBinlog() != previous.GetSyncerBinlog() {
			moved, active = time.Now(), time.Now()
		}
		// The position rests during a long transaction, while the count of rows goes on.
		if sync.GetTotalRows() != previous.GetTotalRows() {
			active = time.Now()
		}
		previous = sync
		patience := 20 * r.stall
		if len(sync.GetHeldShards()) > 0 {
			patience = r.stall / 5
		}
		if time.Since(active) > r.stall || time.Since(moved) > patience {
			at := sync.GetSyncerBinlog()
			u.lag.stalledAt = &at
			return nil
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func reached(at *pb.BinlogPosition, head binlog.Location) bool {
	return at != nil && !binlog.NewLocation(head.Era, at.File, at.Offset, "").Point().Before(head.Point())
}

// notes returns what a reader of the verdicts should know of a source.
func (u *upstream) notes(differences bool) []string {
	const shown = 10
	var notes []string
	source, held := u.subtask.SourceID, u.lag.sync.GetHeldShards()
	for _, shard := range held[:min(len(held), shown)] {
		notes = append(notes, fmt.Sprintf("Shard %s is held (%s), so its later rows are not in the target yet; see query-status.", shard.Shard, shard.Stage))
	}
	if len(held) > shown {
		notes = append(notes, fmt.Sprintf("%d more shards of source %s are held.", len(held)-shown, source))
	}
	switch {
	case u.lag.halted != "":
		notes = append(notes, fmt.Sprintf("Source %s %s, so rows that changed meanwhile count as differences.", source, u.lag.halted))
	case u.lag.stalled():
		notes = append(notes, fmt.Sprintf("Source %s stands still at %s, so later rows count as differences; see query-status.", source, *u.lag.stalledAt))
	}
	if !differences {
		return notes
	}
	if len(u.subtask.FilterRules)+len(u.source.Filters) > 0 {
		notes = append(notes, fmt.Sprintf("Source %s has event filters, which may explain differences.", source))
	}
	if len(u.subtask.ExpressionFilters) > 0 {
		notes = append(notes, fmt.Sprintf("Source %s has expression filters, which may explain differences.", source))
	}
	if u.subtask.Mode == config.ModeIncremental {
		notes = append(notes, fmt.Sprintf("Source %s is replicated incrementally: rows older than its start position were not copied by this task.", source))
	}
	return notes
}
