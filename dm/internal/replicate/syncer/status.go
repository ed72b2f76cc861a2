package syncer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shardmerge/dm/dm/internal/replicate/flow"
	"github.com/shardmerge/dm/dm/internal/replicate/unit"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pb"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

const (
	stageBlocked     = "blocked"
	upstreamPatience = 2 * time.Second
)

// progress is what a run shows of itself. It is replaced, never changed.
type progress struct {
	flow.Progress
	// awaiting says what a run that is starting waits for.
	awaiting string
	// retrying says why DDL on the target is being tried again.
	retrying      string
	retryingSince time.Time
	// preparing is set while a first copy lists its tables and creates them.
	preparing bool
}

func (r *run) publish() {
	shown := progress{Progress: r.flow.Progress(), retrying: r.ddl.journal.Retrying()}
	if shown.retrying != "" {
		shown.retryingSince = cmp.Or(r.syncer.shown.Load().retryingSince, time.Now())
	}
	if shown.Enrolling {
		shown.awaiting = "the master to enrol the shards, which it does once it can read the target and no ruled DDL or column rename is running there; a stock dm-master never does"
	}
	r.syncer.counter.rows.Add(shown.Rows - r.shown.Rows)
	r.syncer.counter.statements.Add(shown.Statements - r.shown.Statements)
	r.shown = shown.Progress
	r.tendErrands(&shown.Progress)
	r.syncer.shown.Store(&shown)
}

// Status reports on the replication. upstream is nil while the source is not connected.
func (s *Syncer) Status(ctx context.Context, upstream *binlog.Source) *pb.SubTaskStatus {
	shown, queued := s.withQueue(ctx)
	rows, rate, recent := s.counter.read()
	events := rows + s.counter.statements.Load()
	sync := &pb.SyncStatus{
		TotalEvents: events, TotalTps: rate, RecentTps: recent, TotalRows: rows, TotalRps: rate, RecentRps: recent,
		BinlogType: "remote", SecondsBehindMaster: s.lag(shown), Warnings: shown.warnings(),
	}
	if s.env.Relay != nil {
		sync.BinlogType = "local"
	}
	if shown.Applied.File != "" {
		sync.SyncerBinlog, sync.SyncerBinlogGtid, sync.SyncerPosition = shown.Applied.String(), shown.Applied.GTID(), positionOf(shown.Applied)
	}
	for _, stop := range slices.Concat(shown.Listed, shown.Copies.Refused) {
		sync.HeldShards = append(sync.HeldShards, s.describe(stop))
	}
	for _, table := range shown.Diverged {
		sync.DivergedTables = append(sync.DivergedTables, s.describeDiverged(table))
	}
	// Stock dmctl prints only stock's fields.
	if i := slices.IndexFunc(sync.HeldShards, func(held *pb.HeldShard) bool { return held.Stage == stageBlocked }); i >= 0 {
		sync.BlockDDLOwner, sync.ConflictMsg, sync.BlockingDDLs = sync.HeldShards[i].Shard, sync.HeldShards[i].Reason, sync.HeldShards[i].DDLs
	}
	if upstream != nil {
		s.compareWithUpstream(ctx, upstream, shown, sync)
	}
	status := &pb.SubTaskStatus{Unit: pb.UnitType_Sync, Status: &pb.SubTaskStatus_Sync{Sync: sync}, Retrying: unit.Text(shown.retrying)}
	if shown.retrying != "" {
		status.RetryingSince = shown.retryingSince.Format(time.RFC3339)
	}
	shown.showCopies(status)
	status.Copies, sync.Synced = append(status.Copies, queued...), sync.Synced && len(queued) == 0
	if shown.Frozen != nil {
		status.Stage, status.Result = pb.Stage_Paused, unit.Failure(shown.Frozen)
	}
	return status
}

func positionOf(at binlog.Location) *pb.BinlogPosition {
	return &pb.BinlogPosition{File: at.File, Offset: at.Offset}
}

func (p *progress) warnings() []string {
	var warnings []string
	if p.awaiting != "" {
		warnings = append(warnings, "waiting for "+p.awaiting)
	}
	for _, table := range p.Vacated {
		warnings = append(warnings, fmt.Sprintf(
			"%s went away at %s during what looks like an online schema change, so %s is kept for its copy: swap that copy in upstream, or drop it there",
			table.Name, table.Position, table.Target))
	}
	for _, slow := range p.Slow {
		warnings = append(warnings, unit.Text(slow.Name.String()+" is behind the other tables: "+slow.Cause.Error()))
	}
	for _, shard := range p.Withheld {
		warnings = append(warnings, "the target lacks rows of "+shard.String()+" that were skipped at a collision; once no two shards share their keys, `dmctl resync` brings them")
	}
	for _, warning := range p.Warnings {
		warnings = append(warnings, unit.Text(warning))
	}
	return warnings
}

func (s *Syncer) describe(stop flow.Stopped) *pb.HeldShard {
	held := &pb.HeldShard{
		Shard: optimism.Shard{Source: s.tables.Source, Name: stop.Name}.String(), Source: s.tables.Source,
		Database: stop.Name.Schema, Table: stop.Name.Table, Since: stop.Since.Format(time.RFC3339), Position: stop.At,
		Stage: "waiting", WaitingFor: stop.WaitsFor, Reason: "waiting for " + stop.WaitsFor,
	}
	for _, text := range stop.Text {
		held.DDLs = append(held.DDLs, unit.Text(text))
	}
	task := optimism.ShellWord(s.tables.Task)
	if stop.State == flow.Blocked {
		held.Stage, held.WaitingFor, held.Reason = stageBlocked, "the operator's repair", unit.Text(stop.Cause.Error())
		held.Commands = []string{"dmctl resume-task " + task}
		if binlogLost(stop.Cause) && !stop.Skippable {
			held.Commands = []string{s.resyncCommand(schema.Name{})}
		}
	}
	if stop.Collision != nil {
		// A skip works too, but loses the row.
		held.WaitingFor = "the key to be free"
		held.Commands = []string{s.resyncCommand(stop.Collision.Plan.Table().Target)}
	} else if stop.Skippable {
		held.Commands = append(held.Commands,
			fmt.Sprintf("dmctl binlog skip %s -s %s -b %s", task, optimism.ShellWord(s.tables.Source), optimism.ShellWord(stop.Event)))
		held.Warning = "binlog skip passes the change over for good: the target will lack it"
	}
	return held
}

func (s *Syncer) describeDiverged(table flow.Diverged) *pb.DivergedTable {
	resync := s.resyncCommand(table.Target)
	if table.Extra {
		resync += " --delete-extra --keep-retired"
		table.Reason += "; the resync deletes the rows that no shard has and that are not on record as retired, and with --dry-run lists them"
	}
	return &pb.DivergedTable{
		Source: s.tables.Source, Database: table.Name.Schema, Table: table.Name.Table, Target: table.Target.String(),
		Reason: unit.Text(table.Reason), Since: table.Since.Format(time.RFC3339), Position: table.Position,
		Commands: []string{resync, "dmctl verify-task " + optimism.ShellWord(s.tables.Task)},
	}
}

// compareWithUpstream adds what only the source knows. A source that does not answer leaves it out.
func (s *Syncer) compareWithUpstream(ctx context.Context, upstream *binlog.Source, shown *progress, sync *pb.SyncStatus) {
	ctx, cancel := context.WithTimeout(ctx, upstreamPatience)
	defer cancel()
	if head, err := upstream.Head(ctx); err == nil {
		sync.MasterBinlog, sync.MasterBinlogGtid, sync.MasterPosition = head.String(), head.GTID(), positionOf(head)
		sync.Synced = shown.Settled() && shown.awaiting == "" && shown.retrying == "" && sync.MasterBinlog == sync.SyncerBinlog
	}
	if warning := shown.expiry(ctx, upstream).warning(); warning != "" {
		sync.Warnings = append(sync.Warnings, warning)
	}
}
