package syncer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shardmerge/dm/dm/internal/replicate/unit"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pb"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

const (
	stageBlocked     = "blocked"
	upstreamPatience = 2 * time.Second
	// A pinned binlog is warned of when it has lived through this share of the time that it is kept.
	expiryWarning = 0.5
)

// progress is what a run shows of itself. It is replaced, never changed.
type progress struct {
	// applied is the place before which every shard's changes are in the target.
	applied binlog.Location
	// oldest is the time of the oldest change that is known and not applied, or 0.
	oldest uint32
	stops  stops
	frozen error
	// awaiting says what a run that is starting waits for.
	awaiting string
}

// stops sums up the stopped shards. A rollout changes them at every tick, so the thousands that a
// lock may hold, which the master describes, are only counted.
type stops struct {
	count int
	// first pins the binlog.
	first stopped
	// since is when the longest-stopped shard stopped.
	since time.Time
	// listed holds the blocked and the waiting shards, in binlog order.
	listed []stopped
}

// stopped is a stopped shard, as the status needs it.
type stopped struct {
	name schema.Name
	place
	since      time.Time
	text       []string
	unreadable bool
	blocked    error
	// waitsFor is empty if the lock holds the shard, in which case the master describes it.
	waitsFor string
}

func (r *run) publish() {
	shown := progress{stops: r.shown.Load().stops, frozen: r.frozen()}
	if r.statusStale || r.replace || len(r.stopped) != shown.stops.count {
		shown.stops, r.statusStale = r.describeStops(), false
	}
	floor := r.applied
	switch {
	case r.applying != nil, r.broken != nil:
		shown.oldest = r.oldest
	case len(r.pending.changes) > 0:
		shown.oldest = r.pending.origins[0].time
	default:
		floor = r.flowingFloor()
		r.applied = floor
	}
	for _, rd := range []*reader{r.head, r.lane} {
		if rd != nil && rd.stream != nil && (rd == r.lane || len(rd.events()) > 0) {
			shown.oldest = older(shown.oldest, rd.time)
		}
	}
	if shown.stops.count > 0 {
		floor, shown.oldest = earlier(floor, shown.stops.first.cursor), older(shown.oldest, shown.stops.first.time)
	}
	shown.applied = floor.From
	r.shown.Store(&shown)
}

func older(a, b uint32) uint32 {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

func (r *run) describeStops() stops {
	all := stops{count: len(r.stopped)}
	var first *shard
	var listed []*shard
	for s := range r.stopped {
		if first == nil || inBinlogOrder(s, first) < 0 {
			first = s
		}
		if since := s.Stopped.Since; all.since.IsZero() || since.Before(all.since) {
			all.since = since
		}
		if s.stop.blocked != nil || r.waitsFor(s.stop) != "" {
			listed = append(listed, s)
		}
	}
	if first != nil {
		all.first = r.describeStop(first)
	}
	slices.SortFunc(listed, inBinlogOrder)
	for _, s := range listed {
		all.listed = append(all.listed, r.describeStop(s))
	}
	return all
}

// inBinlogOrder compares stopped shards.
func inBinlogOrder(a, b *shard) int {
	if order := a.stop.cursor.Next.Compare(b.stop.cursor.Next); order != 0 {
		return order
	}
	return cmp.Compare(a.name.Table, b.name.Table)
}

func (r *run) describeStop(s *shard) stopped {
	why := s.stop
	return stopped{
		name: s.name, place: why.place, since: s.Stopped.Since, text: why.text,
		unreadable: why.unreadable, blocked: why.blocked, waitsFor: r.waitsFor(why),
	}
}

func (r *run) waitsFor(why *stop) string {
	switch {
	case why.follows != nil:
		return why.follows.name.String() + ", which this statement also names, to get here"
	case why.question != nil && (why.question.kind == execute || !r.inLocks()):
		return "the target to finish the DDL"
	case why.question != nil && len(why.question.steps) == 0:
		return "the task's other sources to start, so that it is known whether the target is shared"
	default:
		return ""
	}
}

// awaiting shows what the run waits for, until the function that it returns is called.
func (r *run) awaiting(what string) func() {
	shown := *r.shown.Load()
	shown.awaiting = what
	r.shown.Store(&shown)
	return r.publish
}

// Status reports on the replication. upstream is nil while the source is not connected.
func (s *Syncer) Status(ctx context.Context, upstream *binlog.Source) *pb.SubTaskStatus {
	shown := s.shown.Load()
	rows, rate, recent := s.counter.read()
	events := rows + s.counter.statements.Load()
	sync := &pb.SyncStatus{
		TotalEvents: events, TotalTps: rate, RecentTps: recent, TotalRows: rows, TotalRps: rate, RecentRps: recent,
		BinlogType: "remote", SecondsBehindMaster: shown.lag(),
	}
	if shown.applied.File != "" {
		sync.SyncerBinlog, sync.SyncerBinlogGtid = shown.applied.String(), shown.applied.GTID()
	}
	if shown.awaiting != "" {
		sync.Warnings = append(sync.Warnings, "waiting for "+shown.awaiting)
	}
	for _, stop := range shown.stops.listed {
		sync.HeldShards = append(sync.HeldShards, s.describe(stop))
	}
	// Stock dmctl prints only stock's fields.
	if i := slices.IndexFunc(sync.HeldShards, func(held *pb.HeldShard) bool { return held.Stage == stageBlocked }); i >= 0 {
		sync.BlockDDLOwner, sync.ConflictMsg, sync.BlockingDDLs = sync.HeldShards[i].Shard, sync.HeldShards[i].Reason, sync.HeldShards[i].DDLs
	}
	if upstream != nil {
		s.compareWithUpstream(ctx, upstream, shown, sync)
	}
	status := &pb.SubTaskStatus{Unit: pb.UnitType_Sync, Status: &pb.SubTaskStatus_Sync{Sync: sync}}
	if shown.frozen != nil {
		status.Stage, status.Result = pb.Stage_Paused, unit.Failure(shown.frozen)
	}
	return status
}

func (p *progress) lag() int64 {
	if p.oldest == 0 {
		return 0
	}
	return max(0, time.Now().Unix()-int64(p.oldest))
}

func (s *Syncer) describe(stop stopped) *pb.HeldShard {
	held := &pb.HeldShard{
		Shard: optimism.Shard{Source: s.tables.Source, Name: stop.name}.String(), Source: s.tables.Source,
		Database: stop.name.Schema, Table: stop.name.Table, Since: stop.since.Format(time.RFC3339), Position: stop.at,
		Stage: "waiting", WaitingFor: stop.waitsFor, Reason: "waiting for " + stop.waitsFor,
	}
	for _, text := range stop.text {
		held.DDLs = append(held.DDLs, unit.Text(text))
	}
	if stop.blocked != nil {
		held.Stage, held.WaitingFor, held.Reason = stageBlocked, "the operator's repair", unit.Text(stop.blocked.Error())
		task := optimism.ShellWord(s.tables.Task)
		held.Commands = []string{"dmctl resume-task " + task}
		if !stop.unreadable {
			held.Commands = append(held.Commands,
				fmt.Sprintf("dmctl binlog skip %s -s %s -b %s", task, optimism.ShellWord(s.tables.Source), optimism.ShellWord(eventOf(stop.at))))
			held.Warning = "binlog skip passes the change over for good: the target will lack it"
		}
	}
	return held
}

// compareWithUpstream adds what only the source knows. A source that does not answer leaves it out.
func (s *Syncer) compareWithUpstream(ctx context.Context, upstream *binlog.Source, shown *progress, sync *pb.SyncStatus) {
	ctx, cancel := context.WithTimeout(ctx, upstreamPatience)
	defer cancel()
	if head, err := upstream.Head(ctx); err == nil {
		sync.MasterBinlog, sync.MasterBinlogGtid = head.String(), head.GTID()
		sync.Synced = shown.stops.count == 0 && shown.awaiting == "" && sync.MasterBinlog == sync.SyncerBinlog
	}
	if shown.stops.count == 0 || shown.stops.first.time == 0 {
		return
	}
	pin := shown.stops.first
	age := time.Since(time.Unix(int64(pin.time), 0))
	if kept, err := upstream.Expiry(ctx); err == nil && kept > 0 && age.Seconds() > expiryWarning*kept.Seconds() {
		sync.Warnings = append(sync.Warnings, fmt.Sprintf(
			"%s needs the binlog from %s on, which is %s old, and the source lets it expire after %s: release the shard, or raise binlog_expire_logs_seconds",
			pin.name, pin.at, span(age), span(kept)))
	}
}

func span(d time.Duration) string {
	const day = 24 * time.Hour
	if d < 2*day {
		return d.Round(time.Second).String()
	}
	return fmt.Sprintf("%d days", d/day)
}
