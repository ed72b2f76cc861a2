package httpapi

import (
	"cmp"
	"context"
	"math"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/internal/front/httpapi/spec"
	"github.com/shardmerge/dm/dm/internal/front/web"
	"github.com/shardmerge/dm/dm/pb"
)

func (a api) ListLocks(ctx context.Context, request spec.ListLocksRequestObject) (spec.ListLocksResponseObject, error) {
	views, err := a.actions(ctx).LockViews(ctx, control.LockQuery{LockOrTask: value(request.Params.Task)})
	return spec.ListLocks200JSONResponse{Total: len(views), Data: each(views, lockJSON)}, err
}

func (a api) GetLock(ctx context.Context, request spec.GetLockRequestObject) (spec.GetLockResponseObject, error) {
	view, err := a.actions(ctx).LockView(ctx, control.LockQuery{LockOrTask: request.LockID, Match: value(request.Params.Match), Shards: math.MaxInt})
	if err != nil {
		return nil, err
	}
	return spec.GetLock200JSONResponse(lockJSON(view)), nil
}

func (a api) ExplainLock(ctx context.Context, request spec.ExplainLockRequestObject) (spec.ExplainLockResponseObject, error) {
	text, err := a.actions(ctx).ExplainLock(ctx, request.LockID)
	return spec.ExplainLock200JSONResponse{Text: text}, err
}

func (a api) UnlockLock(ctx context.Context, request spec.UnlockLockRequestObject) (spec.UnlockLockResponseObject, error) {
	body := request.Body
	unlock := &pb.UnlockDDLLockRequest{
		ID: request.LockID, Op: pb.UnlockDDLLockOp_SkipLock, ActionGiven: true, Operator: web.Operator(ctx),
		Database: value(body.Schema), Table: value(body.Table), At: value(body.At), ForceRemove: value(body.ForceRemove), DryRun: value(body.DryRun),
	}
	if body.Action == spec.UnlockActionExec {
		unlock.Op = pb.UnlockDDLLockOp_ExecLock
	}
	if source := value(body.SourceName); source != "" {
		unlock.Sources = []string{source}
	}
	text, err := a.actions(ctx).UnlockLock(ctx, unlock)
	return spec.UnlockLock200JSONResponse{Text: text}, err
}

func (a api) ListRulings(ctx context.Context, request spec.ListRulingsRequestObject) (spec.ListRulingsResponseObject, error) {
	task, lock := value(request.Params.Task), value(request.Params.Lock)
	if task != "" && lock != "" {
		return nil, dmerr.BadRequest.New("both a task and a lock are named").Fix("Give one of the two.")
	}
	rulings, err := a.actions(ctx).LockHistory(ctx, cmp.Or(task, lock))
	return spec.ListRulings200JSONResponse{Total: len(rulings), Data: each(rulings, func(r *pb.Ruling) spec.Ruling {
		return spec.Ruling{
			LockID: r.LockID, Time: r.Time, Operator: r.Operator, Action: r.Action, Outcome: r.Outcome,
			ShardCount: int(r.ShardCount), Shards: list(r.Shards), Ddls: list(r.DDLs),
		}
	})}, err
}

func (a api) CheckDDL(ctx context.Context, request spec.CheckDDLRequestObject) (spec.CheckDDLResponseObject, error) {
	verdicts, err := a.actions(ctx).CheckDDL(ctx, control.Selection{Task: request.TaskName, Sources: value(request.Body.SourceNameList)}, request.Body.SQL)
	return spec.CheckDDL200JSONResponse{Total: len(verdicts), Data: each(verdicts, func(v *pb.DDLVerdict) spec.DDLVerdict {
		return spec.DDLVerdict{Shard: v.Shard, LockID: v.LockID, Verdict: v.Verdict, Reason: v.Reason, TargetDdls: list(v.TargetDDLs)}
	})}, err
}

func lockJSON(view *pb.LockView) spec.Lock {
	lock := spec.Lock{
		ID: view.ID, Task: view.Task, Mode: view.Mode, Target: view.Target, Running: list(view.Running), Fault: optional(view.Fault),
		ShardCount: int(view.ShardCount), HeldCount: int(view.HeldCount), GroupCount: int(view.GroupCount), Groups: each(view.Groups, groupJSON),
	}
	if view.Force != nil {
		lock.Force = new(wayJSON(view.Force))
	}
	return lock
}

func groupJSON(group *pb.SchemaGroup) spec.SchemaGroup {
	return spec.SchemaGroup{
		ShardCount: int(group.ShardCount), Stage: group.Stage, Ddls: list(group.DDLs), WaitingFor: group.WaitingFor, Refusal: group.Refusal,
		Ways: each(group.Ways, wayJSON),
		Shards: each(group.Shards, func(s *pb.GroupShard) spec.GroupShard {
			return spec.GroupShard{Shard: s.Shard, Since: s.Since, Position: s.Position}
		}),
		Differences: each(group.Differences, func(d *pb.SchemaDifference) spec.Difference {
			return spec.Difference{Subject: d.Subject, Shard: d.Shard, Target: d.Target, Kind: d.Kind}
		}),
	}
}

func wayJSON(way *pb.WayOut) spec.WayOut {
	r := way.Request
	request := spec.Unlock{
		Action: spec.UnlockActionSkip, SourceName: optional(strings.Join(r.Sources, "")), Schema: optional(r.Database), Table: optional(r.Table),
		At: optional(r.At), ForceRemove: optional(r.ForceRemove),
	}
	if r.Op == pb.UnlockDDLLockOp_ExecLock {
		request.Action = spec.UnlockActionExec
	}
	return spec.WayOut{Request: request, Command: way.Command, Obstacle: way.Obstacle, Released: int(way.Released), TargetDdls: list(way.TargetDDLs), Risks: list(way.Risks)}
}
