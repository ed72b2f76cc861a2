package shardddl

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/pb"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// Every held shard is named, but only the first few of each state repeat its reason and commands,
// which keeps a reply about thousands of shards within gRPC's limit.
const detailedShards = 20

// stageRunning stands for ConflictPending, whose wire text is empty.
const stageRunning = "waiting for the target"

func texts(differences []merge.Difference) []string {
	lines := make([]string, len(differences))
	for i, difference := range differences {
		lines[i] = difference.String()
	}
	return lines
}

func names(shards []optimism.Shard) []string {
	lines := make([]string, len(shards))
	for i, shard := range shards {
		lines[i] = shard.String()
	}
	return lines
}

// held describes the lock's held shards, of one source or of all.
func (l *lock) held(reports []optimism.GroupReport, source string) []*pb.HeldShard {
	var held []*pb.HeldShard
	for _, report := range reports {
		if report.Hold == nil {
			continue
		}
		differences, detailed := texts(report.Hold.Obstacles), 0
		var ways *ways
		for _, shard := range report.Shards {
			if source != "" && shard.Source != source {
				continue
			}
			member := l.Member(shard)
			entry := &pb.HeldShard{
				Shard: shard.String(), Source: shard.Source, Database: shard.Schema, Table: shard.Table, LockID: l.ID(),
				Stage: string(report.Hold.Stage), DDLs: member.DDLs, Since: member.Since.Format(time.RFC3339), Position: member.At,
			}
			if report.Hold.Stage == optimism.ConflictPending {
				entry.Stage = stageRunning
			}
			if detailed++; detailed <= detailedShards {
				entry.Differences, entry.WaitingFor, entry.Reason = differences, report.Hold.WaitingFor, report.Hold.Reason()
				if ways == nil {
					ways = l.waysOut(shard)
				}
				entry.Commands = ways.commands(l, shard)
			}
			held = append(held, entry)
		}
	}
	return held
}

// report is Report, with why a plan has not ended.
func (l *lock) report() []optimism.GroupReport {
	reports := l.Report()
	for _, report := range reports {
		if failing := l.retrying(); failing != nil && report.Hold != nil {
			report.Hold.WaitingFor += ", which is being " + failing.String()
		}
	}
	return reports
}

// ShowLocks lists the locks that hold a shard or whose shards differ from the target.
func (o *Optimist) ShowLocks(ctx context.Context, task string, sources []string) (locks []*pb.DDLLock, err error) {
	err = o.do(ctx, func(c *coordinator) error {
		for _, l := range c.runningLocks(task) {
			if len(sources) > 0 && !slices.ContainsFunc(l.Shards(), func(s optimism.Shard) bool { return slices.Contains(sources, s.Source) }) {
				continue
			}
			if !c.consult(l, func() { locks = append(locks, l.entries()...) }) {
				locks = append(locks, &pb.DDLLock{ID: l.ID(), Task: l.task.name, Mode: l.mode(), Held: l.heldAtFault("")})
			}
		}
		return nil
	})
	return locks, err
}

// entries lists a lock as stock DM does: once for each detected shard, or else once with no owner.
func (l *lock) entries() []*pb.DDLLock {
	if !l.Listed() {
		return nil
	}
	reports, head := l.report(), l.Head()
	first := &pb.DDLLock{ID: l.ID(), Task: head.Task, Mode: l.mode(), Held: l.held(reports, "")}
	var synced, unsynced, detected []optimism.Shard
	for _, report := range reports {
		behind := slices.ContainsFunc(report.Differences, func(d merge.Difference) bool { return !d.Waived })
		arrived := report.Hold != nil
		if head.Pessimistic && arrived || !head.Pessimistic && !arrived && !behind {
			synced = append(synced, report.Shards...)
		} else {
			unsynced = append(unsynced, report.Shards...)
		}
		if arrived && report.Hold.Stage == optimism.ConflictDetected {
			detected = append(detected, report.Shards...)
		}
		for _, difference := range report.Differences {
			if difference.Waived {
				first.Waivers = append(first.Waivers, optimism.Summarise(report.Shards, 3)+": "+difference.String())
			}
		}
	}
	first.Synced, first.Unsynced = slices.Sorted(slices.Values(names(synced))), slices.Sorted(slices.Values(names(unsynced)))
	if head.Plan != nil {
		first.Running = sqlOf(head.Plan.Statements)
	}
	if head.Pessimistic {
		if shard, ok := owner(l.Lock, "", ""); ok {
			first.Owner, first.DDLs = shard.Source, l.Member(shard).DDLs
		}
		return []*pb.DDLLock{first}
	}
	entries := []*pb.DDLLock{first}
	for i, shard := range detected[:min(len(detected), 3)] {
		if i > 0 {
			entries = append(entries, &pb.DDLLock{ID: first.ID, Task: first.Task, Mode: first.Mode, Synced: first.Synced, Unsynced: first.Unsynced})
		}
		entries[i].Owner, entries[i].DDLs = shard.String(), l.Member(shard).DDLs
	}
	return entries
}

func (l *lock) mode() string {
	if l.Head().Pessimistic {
		return "pessimistic"
	}
	return "optimistic"
}

func sqlOf(statements []schema.Statement) []string {
	lines := make([]string, len(statements))
	for i, statement := range statements {
		lines[i] = statement.SQL
	}
	return lines
}

// Annotate adds to a subtask's status the shards that its locks hold.
func (o *Optimist) Annotate(ctx context.Context, source string, status *pb.SubTaskStatus) {
	ctx, cancel := context.WithTimeout(ctx, statusPatience)
	defer cancel()
	// Without the coordinator the worker's own account still stands.
	_ = o.do(ctx, func(c *coordinator) error {
		if c.source(status.Name, source) == nil {
			return nil
		}
		sync := status.GetSync()
		if sync == nil {
			sync = &pb.SyncStatus{}
		}
		for _, l := range c.runningLocks(status.Name) {
			if !c.consult(l, func() { l.annotate(source, status, sync) }) {
				held := l.heldAtFault(source)
				sync.HeldShards, sync.Synced = append(sync.HeldShards, held...), sync.Synced && len(held) == 0
				sync.Warnings = append(sync.Warnings, l.faultError().Error())
			}
		}
		if err := c.tasks[status.Name].target.Trouble(); err != nil {
			sync.Warnings = append(sync.Warnings, "the master cannot use the target, and keeps trying: "+err.Error())
		}
		if status.GetSync() == nil && len(sync.HeldShards) > 0 {
			status.Status = &pb.SubTaskStatus_Sync{Sync: sync}
		}
		return nil
	})
}

func (l *lock) annotate(source string, status *pb.SubTaskStatus, sync *pb.SyncStatus) {
	if !l.Holds() {
		return
	}
	held := l.held(l.report(), source)
	if len(held) == 0 {
		return
	}
	if failing := l.retrying(); failing != nil && status.Retrying == "" {
		status.Retrying, status.RetryingSince = l.Plan().Statements[0].SQL+": "+failing.last.Error(), failing.since.Format(time.RFC3339)
	}
	sync.HeldShards, sync.Synced = append(sync.HeldShards, held...), false
	status.UnresolvedDDLLockID = l.ID()
	shown := held[max(0, slices.IndexFunc(held, func(h *pb.HeldShard) bool { return h.Stage == string(optimism.ConflictDetected) }))]
	if shown.Stage == stageRunning {
		return
	}
	shard := optimism.Shard{Source: source, Name: schema.Name{Schema: shown.Database, Table: shown.Table}}
	sync.BlockingDDLs, sync.BlockDDLOwner = shown.DDLs, shown.Shard
	sync.ConflictMsg = l.conflict(shard, optimism.ConflictStage(shown.Stage), shown.Differences).Error()
}

// selectLocks finds a lock by its ID, the locks of a task, or all.
func (c *coordinator) selectLocks(name string) ([]*lock, error) {
	if t := c.tasks[name]; name == "" || t != nil && len(t.sources) > 0 {
		return c.runningLocks(name), nil
	}
	l, err := c.findLock(name)
	return []*lock{l}, err
}

// History lists the rulings on a lock, on a task's locks or on all, oldest first.
func (o *Optimist) History(ctx context.Context, lockOrTask string) (rulings []*pb.Ruling, err error) {
	err = o.do(ctx, func(c *coordinator) error {
		locks, err := c.selectLocks(lockOrTask)
		if err != nil {
			return err
		}
		for _, l := range locks {
			for _, ruling := range l.Head().History {
				entry := &pb.Ruling{
					LockID: l.ID(), Time: ruling.Time.Format(time.RFC3339), Operator: ruling.Operator, Action: string(ruling.Action),
					ShardCount: int32(ruling.Count), DDLs: ruling.DDLs, Outcome: ruling.Outcome,
				}
				if ruling.ForceRemove {
					entry.Action += " --force-remove"
				}
				for _, shard := range ruling.Shards {
					entry.Shards = append(entry.Shards, shard.String()+" at "+shard.At)
				}
				rulings = append(rulings, entry)
			}
		}
		slices.SortStableFunc(rulings, func(a, b *pb.Ruling) int { return strings.Compare(a.Time, b.Time) })
		return nil
	})
	return rulings, err
}

// ColumnMaps says, by source and shard, where values go when not to the column of their own name.
func (o *Optimist) ColumnMaps(ctx context.Context, task string) (map[string]map[schema.Name]map[string]string, error) {
	all := map[string]map[schema.Name]map[string]string{}
	return all, o.do(ctx, func(c *coordinator) error {
		for _, l := range c.runningLocks(task) {
			for shard, columns := range l.ColumnMaps() {
				if all[shard.Source] == nil {
					all[shard.Source] = map[schema.Name]map[string]string{}
				}
				all[shard.Source][shard.Name] = columns
			}
		}
		return nil
	})
}

func noSuchTask(task string) error {
	return dmerr.TaskMissing.New("no task named %q is running in a shard mode", task).
		Fix("`dmctl query-status` lists the tasks. Without shard-mode every DDL is passed on to the target.")
}
