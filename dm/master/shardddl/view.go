package shardddl

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/shardmerge/dm/dm/internal/sql/merge"
	"github.com/shardmerge/dm/dm/pb"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// ViewQuery chooses locks, and how much of each is shown.
type ViewQuery struct {
	// LockOrTask is empty for all tasks. Unless it names one lock, only those that are listed are shown.
	LockOrTask string
	// Match keeps the shards whose names have it, in any letter case and without their backticks.
	Match string
	// Shards bounds how many of each group are named. Zero stands for a few.
	Shards int
}

// Views is Explain as values.
func (o *Optimist) Views(ctx context.Context, query ViewQuery) (views []*pb.LockView, err error) {
	err = o.do(ctx, func(c *coordinator) error {
		locks, err := c.selectLocks(query.LockOrTask)
		if err != nil {
			return err
		}
		for _, l := range locks {
			if !c.consult(l, func() {
				if l.ID() == query.LockOrTask || l.Listed() {
					views = append(views, l.view(query))
				}
			}) {
				views = append(views, &pb.LockView{
					ID: l.ID(), Task: l.task.name, Mode: l.mode(), Target: l.Head().Table.String(),
					HeldCount: int32(len(l.heldAtFault(""))), Fault: l.faultError().Error(),
				})
			}
		}
		return nil
	})
	return views, err
}

func (l *lock) view(query ViewQuery) *pb.LockView {
	view := &pb.LockView{ID: l.ID(), Task: l.task.name, Mode: l.mode(), Target: l.Head().Table.String()}
	reports := l.report()
	slices.SortStableFunc(reports, func(a, b optimism.GroupReport) int { return cmp.Compare(rank(a), rank(b)) })
	bare := strings.NewReplacer("`", "")
	match := strings.ToLower(bare.Replace(query.Match))
	for _, report := range reports {
		count := int32(len(report.Shards))
		if view.ShardCount += count; report.Hold != nil {
			view.HeldCount += count
		}
		report.Shards = slices.DeleteFunc(report.Shards, func(shard optimism.Shard) bool {
			return match != "" && !strings.Contains(strings.ToLower(bare.Replace(shard.String())), match)
		})
		if len(report.Shards) == 0 {
			continue
		}
		// Each held group costs several trial rulings, so only so many are worked out.
		if view.GroupCount++; view.GroupCount <= explainedGroups {
			view.Groups = append(view.Groups, l.viewGroup(report, cmp.Or(query.Shards, explainedShards)))
		}
	}
	if plan := l.Plan(); plan != nil {
		view.Running = sqlOf(plan.Statements)
	}
	if ruleable := l.ruleable(); ruleable.Plan() == nil && l.Listed() {
		request := &pb.UnlockDDLLockRequest{ID: l.ID(), Op: pb.UnlockDDLLockOp_SkipLock, ActionGiven: true, ForceRemove: true}
		view.Force = forceRemove(ruleable).view(request, l.forceCommand())
	}
	return view
}

func (l *lock) viewGroup(report optimism.GroupReport, named int) *pb.SchemaGroup {
	group, hold := &pb.SchemaGroup{ShardCount: int32(len(report.Shards))}, report.Hold
	differs := func(d merge.Difference, kind string) {
		group.Differences = append(group.Differences, &pb.SchemaDifference{Subject: d.Subject, Shard: d.Shard, Target: d.Target, Kind: kind})
	}
	if hold != nil {
		slices.SortStableFunc(report.Shards, func(a, b optimism.Shard) int { return l.Member(a).Since.Compare(l.Member(b).Since) })
		group.Stage, group.DDLs = cmp.Or(string(hold.Stage), stageRunning), l.Member(report.Shards[0]).DDLs
		group.WaitingFor, group.Refusal = hold.WaitingFor, hold.Refusal
		for _, obstacle := range hold.Obstacles {
			differs(obstacle, "conflict")
		}
		if l.ruleable().Plan() == nil {
			group.Ways = l.viewWays(report.Shards[0])
		}
	}
	for _, difference := range report.Differences {
		differs(difference, map[bool]string{true: "waived", false: "served"}[difference.Waived])
	}
	for _, shard := range report.Shards[:min(len(report.Shards), named)] {
		entry := &pb.GroupShard{Shard: shard.String()}
		if member := l.Member(shard); hold != nil {
			entry.Since, entry.Position = member.Since.Format(time.RFC3339), member.At
		}
		group.Shards = append(group.Shards, entry)
	}
	return group
}

func (l *lock) viewWays(shard optimism.Shard) []*pb.WayOut {
	request := func(op pb.UnlockDDLLockOp) *pb.UnlockDDLLockRequest {
		return &pb.UnlockDDLLockRequest{
			ID: l.ID(), Op: op, ActionGiven: true, Sources: []string{shard.Source}, Database: shard.Schema, Table: shard.Table, At: l.Member(shard).At,
		}
	}
	ways := l.waysOut(shard)
	return []*pb.WayOut{
		ways.skip.view(request(pb.UnlockDDLLockOp_SkipLock), l.Command(shard, optimism.Skip)),
		ways.exec.view(request(pb.UnlockDDLLockOp_ExecLock), l.Command(shard, optimism.Exec)),
	}
}

func (w way) view(request *pb.UnlockDDLLockRequest, command string) *pb.WayOut {
	return &pb.WayOut{Request: request, Command: command, Obstacle: w.obstacle, Released: int32(w.Ruling.Count), TargetDDLs: w.Statements, Risks: w.Risks}
}
