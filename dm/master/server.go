package master

import (
	"context"
	"errors"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/metrics"
	"github.com/shardmerge/dm/dm/internal/cluster/election"
	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/internal/front/console"
	"github.com/shardmerge/dm/dm/internal/replicate/unit"
	"github.com/shardmerge/dm/dm/pb"
)

// server is the Master service: it translates each call into an action of package control. Its
// methods run on the leader, in a context that route has tied to the term. They answer a refusal
// with result false and the reason, never with a gRPC error.
type server struct {
	pb.UnimplementedMasterServer

	cfg      *config.Master
	logger   *zap.Logger
	election *election.Election
	// peers holds the connections to workers and to other masters.
	peers   *rpc.Pool
	metrics metrics.Set
	console *console.Console
	// fail ends the program.
	fail func(error)
	// term is nil while another master leads.
	term atomic.Pointer[term]
}

// refusal renders an error for a reply's msg.
func refusal(err error) string {
	if !errors.As(err, new(*dmerr.Error)) && !errors.As(err, new(control.WorkerRefusal)) {
		err = dmerr.From(err)
	}
	return unit.Text(err.Error())
}

// outcome returns a reply's result and msg: the text, or the refusal if there is an error.
func outcome(text string, err error) (bool, string) {
	if err != nil {
		return false, refusal(err)
	}
	return true, unit.Text(text)
}

func sourceReplies(results []control.SourceResult) []*pb.CommonWorkerResponse {
	replies := make([]*pb.CommonWorkerResponse, len(results))
	for i, result := range results {
		replies[i] = &pb.CommonWorkerResponse{Source: result.Source, Worker: result.Worker}
		replies[i].Result, replies[i].Msg = outcome(result.Text, result.Err)
	}
	return replies
}

// UnlockDDLLock rules on the shards that a lock holds. The coordinator gets the whole request: with
// ForceRemove it releases every held shard, and needs no source, database or table.
func (s *server) UnlockDDLLock(ctx context.Context, request *pb.UnlockDDLLockRequest) (*pb.UnlockDDLLockResponse, error) {
	reply := &pb.UnlockDDLLockResponse{}
	reply.Result, reply.Msg = outcome(actions(ctx).UnlockLock(ctx, request))
	return reply, nil
}

// RuleDDLLock is UnlockDDLLock under a name that a stock master does not know.
func (s *server) RuleDDLLock(ctx context.Context, request *pb.UnlockDDLLockRequest) (*pb.UnlockDDLLockResponse, error) {
	return s.UnlockDDLLock(ctx, request)
}

// ShowDDLLocks lists the locks of a task, or of all tasks.
func (s *server) ShowDDLLocks(ctx context.Context, request *pb.ShowDDLLocksRequest) (*pb.ShowDDLLocksResponse, error) {
	locks, err := actions(ctx).Locks(ctx, control.Selection{Task: request.Task, Sources: request.Sources})
	reply := &pb.ShowDDLLocksResponse{Locks: locks}
	if reply.Result, reply.Msg = outcome("", err); err == nil && len(locks) == 0 {
		reply.Msg = "no DDL lock exists" // Scripts written for stock DM match on this.
	}
	return reply, nil
}

// ExplainDDLLock says why shards are held, and what each way out would do.
func (s *server) ExplainDDLLock(ctx context.Context, request *pb.LockReportRequest) (*pb.LockReportResponse, error) {
	text, err := actions(ctx).ExplainLock(ctx, request.ID)
	reply := &pb.LockReportResponse{Text: unit.Text(text)}
	if err == nil {
		reply.Locks, err = actions(ctx).LockViews(ctx, control.LockQuery{LockOrTask: request.ID})
	}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}

// DDLLockHistory lists past rulings.
func (s *server) DDLLockHistory(ctx context.Context, request *pb.LockReportRequest) (*pb.DDLLockHistoryResponse, error) {
	rulings, err := actions(ctx).LockHistory(ctx, request.ID)
	reply := &pb.DDLLockHistoryResponse{Rulings: rulings}
	if err == nil {
		reply.Events, err = actions(ctx).Events(ctx, request.ID)
	}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}

// CheckDDL says what would happen if shards ran a DDL now.
func (s *server) CheckDDL(ctx context.Context, request *pb.CheckDDLRequest) (*pb.CheckDDLResponse, error) {
	verdicts, err := actions(ctx).CheckDDL(ctx, control.Selection{Task: request.Task, Sources: request.Sources}, request.Sql)
	reply := &pb.CheckDDLResponse{Verdicts: verdicts}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}
