package master

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/pb"
)

const (
	statusTimeout = 5 * time.Second
	firstPoll     = 5 * time.Millisecond
	lastPoll      = 80 * time.Millisecond
	// fanOut bounds how many workers or databases one command talks to at a time.
	fanOut = 32
)

// each calls f on all items side by side, and returns the results in their order.
func each[In, Out any](items []In, f func(In) Out) []Out {
	results := make([]Out, len(items))
	var group errgroup.Group
	group.SetLimit(fanOut)
	for i, item := range items {
		group.Go(func() error {
			results[i] = f(item)
			return nil
		})
	}
	_ = group.Wait()
	return results
}

// callWorker makes one call on a worker.
func callWorker[Reply any](ctx context.Context, peers *rpc.Pool, worker *scheduler.Worker, timeout time.Duration,
	call func(context.Context, pb.WorkerClient) (*Reply, error),
) (*Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, _, err := peers.Conn(ctx, worker.Addr)
	if err == nil {
		var reply *Reply
		if reply, err = call(ctx, pb.NewWorkerClient(conn)); err == nil {
			return reply, nil
		}
	}
	return nil, dmerr.WorkerDown.Wrap(err, "worker %q at %s does not answer", worker.Name, worker.Addr).
		Fix("Restart it. If it stays away, its source moves to a free worker when its lease runs out.")
}

// queryWorker asks the worker of a source about a task, or about all of them.
func (s *server) queryWorker(ctx context.Context, cluster *scheduler.Cluster, source, task string) (*pb.QueryStatusResponse, error) {
	worker := cluster.WorkerOf(source)
	if worker == nil {
		return nil, scheduler.NoWorker(source)
	}
	return callWorker(ctx, s.peers, worker, statusTimeout, func(ctx context.Context, client pb.WorkerClient) (*pb.QueryStatusResponse, error) {
		return client.QueryStatus(ctx, &pb.QueryStatusRequest{Name: task})
	})
}

// sourceReply starts the part of a reply that is about one source.
func sourceReply(cluster *scheduler.Cluster, source string) *pb.CommonWorkerResponse {
	reply := &pb.CommonWorkerResponse{Source: source}
	if worker := cluster.WorkerOf(source); worker != nil {
		reply.Worker = worker.Name
	}
	return reply
}

// verdict judges a worker's status after a change. If the wait is not over, err is what to report
// should it never be.
type verdict func(status *pb.QueryStatusResponse, waited time.Duration) (over bool, err error)

// await polls the workers of the sources until they have carried out the change at a revision.
func (s *server) await(ctx context.Context, cluster *scheduler.Cluster, revision int64, task string, sources []string, judge verdict) []*pb.CommonWorkerResponse {
	ctx, began := rpc.WithRevision(ctx, revision), time.Now()
	return each(sources, func(source string) *pb.CommonWorkerResponse {
		reply := sourceReply(cluster, source)
		for pause := firstPoll; ; pause = min(2*pause, lastPoll) {
			status, err := s.queryWorker(ctx, cluster, source, task)
			if err != nil {
				// The change stands, and there is nobody whom it could have failed on.
				reply.Result, reply.Msg = true, "The change is stored, and the source's next worker will follow it. "+refusal(err)
				return reply
			}
			waited := time.Since(began)
			if over, err := judge(status, waited); over || waited > time.Duration(s.cfg.RPCTimeout) || !rpc.Pause(ctx, pause) {
				reply.Result, reply.Msg = outcome("", err)
				return reply
			}
		}
	})
}

// askWorkers passes a command about a task to the workers of its sources.
func (s *server) askWorkers(ctx context.Context, task string, named []string,
	call func(ctx context.Context, client pb.WorkerClient, source string) (*pb.CommonWorkerResponse, error),
) ([]*pb.CommonWorkerResponse, error) {
	cluster, sources, err := s.selectTask(ctx, task, named)
	if err != nil {
		return nil, err
	}
	return each(sources, func(source string) *pb.CommonWorkerResponse {
		reply, worker := sourceReply(cluster, source), cluster.WorkerOf(source)
		if worker == nil {
			reply.Msg = refusal(scheduler.NoWorker(source))
			return reply
		}
		answer, err := callWorker(ctx, s.peers, worker, time.Duration(s.cfg.RPCTimeout),
			func(ctx context.Context, client pb.WorkerClient) (*pb.CommonWorkerResponse, error) {
				return call(ctx, client, source)
			})
		if reply.Result, reply.Msg = answer.GetResult(), answer.GetMsg(); err != nil {
			reply.Msg = refusal(err)
		}
		return reply
	}), nil
}

// selectTask returns the cluster, and the sources that a command about one task applies to.
func (s *server) selectTask(ctx context.Context, task string, named []string) (*scheduler.Cluster, []string, error) {
	if task == "" {
		return nil, nil, dmerr.BadRequest.New("no task is named").Fix("Give the task's name; `query-status` lists them.")
	}
	cluster, err := scheduler.Load(ctx, s.etcd)
	if err != nil {
		return nil, nil, err
	}
	sources, err := cluster.Select(task, named)
	return cluster, sources, err
}

// HandleError passes a binlog command on. As on stock DM, a source's refusal shows only in its entry.
func (s *server) HandleError(ctx context.Context, request *pb.HandleErrorRequest) (*pb.HandleErrorResponse, error) {
	sources, err := s.askWorkers(ctx, request.Task, request.Sources, func(ctx context.Context, client pb.WorkerClient, _ string) (*pb.CommonWorkerResponse, error) {
		return client.HandleError(ctx, &pb.HandleWorkerErrorRequest{Op: request.Op, Task: request.Task, BinlogPos: request.BinlogPos, Sqls: request.Sqls})
	})
	reply := &pb.HandleErrorResponse{Sources: sources}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}

// OperateSchema passes a binlog-schema command on, in the same way.
func (s *server) OperateSchema(ctx context.Context, request *pb.OperateSchemaRequest) (*pb.OperateSchemaResponse, error) {
	sources, err := s.askWorkers(ctx, request.Task, request.Sources, func(ctx context.Context, client pb.WorkerClient, source string) (*pb.CommonWorkerResponse, error) {
		return client.OperateSchema(ctx, &pb.OperateWorkerSchemaRequest{
			Op: request.Op, Task: request.Task, Source: source, Database: request.Database, Table: request.Table, Schema: request.Schema,
			Flush: request.Flush, Sync: request.Sync, FromSource: request.FromSource, FromTarget: request.FromTarget,
		})
	})
	reply := &pb.OperateSchemaResponse{Sources: sources}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}
