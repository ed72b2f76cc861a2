package store

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

// Fenced writes to etcd only while Guard holds: for a master its election key, for a worker its
// lease and binding.
type Fenced struct {
	Client *clientv3.Client
	Guard  []clientv3.Cmp
}

// Commit applies ops in one transaction and returns its revision. The error is dmerr.Fenced if the
// guard no longer holds.
func (f Fenced) Commit(ctx context.Context, ops ...clientv3.Op) (int64, error) {
	if len(ops) == 0 {
		// etcd answers an empty transaction from local, possibly stale, state. A read makes it
		// consult the quorum.
		ops = []clientv3.Op{clientv3.OpGet(FormatKey, clientv3.WithCountOnly())}
	}
	reply, err := f.run(ctx, ops)
	if err != nil {
		return 0, err
	}
	return reply.Header.Revision, nil
}

// CommitIf is Commit under further conditions. It reports whether those held.
func (f Fenced) CommitIf(ctx context.Context, conditions []clientv3.Cmp, ops ...clientv3.Op) (bool, error) {
	reply, err := f.run(ctx, []clientv3.Op{clientv3.OpTxn(conditions, ops, nil)})
	if err != nil {
		return false, err
	}
	return reply.Responses[0].GetResponseTxn().Succeeded, nil
}

// Check returns dmerr.Fenced if the guard no longer holds.
func (f Fenced) Check(ctx context.Context) error {
	_, err := f.Commit(ctx)
	return err
}

func (f Fenced) run(ctx context.Context, ops []clientv3.Op) (*clientv3.TxnResponse, error) {
	reply, err := f.Client.Txn(ctx).If(f.Guard...).Then(ops...).Commit()
	if err != nil {
		return nil, fmt.Errorf("etcd transaction: %w", err)
	}
	if !reply.Succeeded {
		return nil, dmerr.Fenced.New("this process has lost its role to another, so its write was refused").
			Fix("Run the command again; list-member shows who holds the role now.")
	}
	return reply, nil
}

// Transient reports whether err is a failure of etcd that passes by itself: no quorum, a lost
// connection, a compacted revision or a timeout.
func Transient(err error) bool {
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, rpctypes.ErrCompacted) ||
		errors.Is(err, rpctypes.ErrTooManyRequests) || errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return true
	}
	code := status.Code(err)
	if etcdErr := (rpctypes.EtcdError{}); errors.As(err, &etcdErr) {
		code = etcdErr.Code()
	}
	return code == codes.Unavailable || code == codes.DeadlineExceeded
}
