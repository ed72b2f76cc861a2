package control

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/guard"
	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/pb"
)

// fanOut bounds how many workers or databases one action talks to at a time.
const fanOut = 32

// SourceResult is how an action ended on one source.
type SourceResult struct {
	Source string
	// Worker is empty while the source has none.
	Worker string
	// Text is the worker's answer, or a remark on a success.
	Text string
	Err  error
}

// WorkerRefusal is an error as a worker has worded it, with its code and remedy.
type WorkerRefusal string

func (r WorkerRefusal) Error() string { return string(r) }

// answered returns the result with the outcome of a call on its worker.
func (r SourceResult) answered(answer *pb.CommonWorkerResponse, err error) SourceResult {
	switch {
	case err != nil:
		r.Err = err
	case answer.Result:
		r.Text = answer.Msg
	default:
		r.Err = WorkerRefusal(answer.Msg)
	}
	return r
}

func resultOf(cluster *scheduler.Cluster, source string) SourceResult {
	result := SourceResult{Source: source}
	if worker := cluster.WorkerOf(source); worker != nil {
		result.Worker = worker.Name
	}
	return result
}

// each calls f on all items side by side, and returns the results in their order. If f panics so
// does each, on the goroutine of the call, which the front end guards.
func each[In, Out any](items []In, f func(In) Out) []Out {
	results := make([]Out, len(items))
	var group errgroup.Group
	group.SetLimit(fanOut)
	for i, item := range items {
		group.Go(guard.Func(func() error {
			results[i] = f(item)
			return nil
		}))
	}
	if err := group.Wait(); err != nil {
		panic(dmerr.From(err).Message)
	}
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

// askWorkers passes a command about a task to the workers of its sources.
func (s *Service) askWorkers(ctx context.Context, selection Selection,
	call func(ctx context.Context, client pb.WorkerClient, source string) (*pb.CommonWorkerResponse, error),
) ([]SourceResult, error) {
	cluster, sources, err := s.selectTask(ctx, selection)
	if err != nil {
		return nil, err
	}
	return each(sources, func(source string) SourceResult {
		result, worker := resultOf(cluster, source), cluster.WorkerOf(source)
		if worker == nil {
			result.Err = scheduler.NoWorker(source)
			return result
		}
		answer, err := callWorker(ctx, s.peers, worker, s.patience(),
			func(ctx context.Context, client pb.WorkerClient) (*pb.CommonWorkerResponse, error) {
				return call(ctx, client, source)
			})
		return result.answered(answer, err)
	}), nil
}
