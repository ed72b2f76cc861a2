package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// Attempts are short because the next one may reach another master.
	leaseCallTimeout = 2 * time.Second
	renewRetryPause  = 100 * time.Millisecond
)

// ErrLeaseLost is the cause with which the context of a Lease ends when the lease does.
var ErrLeaseLost = errors.New("the etcd lease ran out")

// Lease is an etcd lease that renews itself.
type Lease struct {
	ID  clientv3.LeaseID
	cli *clientv3.Client
	end context.CancelCauseFunc
}

// NewLease takes a lease of ttl seconds and renews it until ctx ends. The context that it returns
// also ends when etcd says that the lease is gone, or has not confirmed it for a whole ttl.
func NewLease(ctx context.Context, cli *clientv3.Client, ttl int64) (*Lease, context.Context, error) {
	asked := time.Now()
	call, cancel := context.WithTimeout(ctx, leaseCallTimeout)
	defer cancel()
	granted, err := cli.Grant(call, ttl)
	if err != nil {
		return nil, nil, fmt.Errorf("taking an etcd lease: %w", err)
	}
	held, end := context.WithCancelCause(ctx)
	lease := &Lease{ID: granted.ID, cli: cli, end: end}
	go lease.renew(held, asked, time.Duration(granted.TTL)*time.Second)
	return lease, held, nil
}

func (l *Lease) renew(ctx context.Context, asked time.Time, ttl time.Duration) {
	// The time runs from the request, so that it is up here no later than in etcd.
	expiry := time.AfterFunc(ttl-time.Since(asked), func() { l.end(ErrLeaseLost) })
	defer expiry.Stop()
	for pause := ttl / 4; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		asked = time.Now()
		call, cancel := context.WithTimeout(ctx, min(ttl/3, leaseCallTimeout))
		_, err := l.cli.KeepAliveOnce(call, l.ID)
		cancel()
		switch {
		case err == nil:
			expiry.Reset(ttl - time.Since(asked))
			pause = ttl / 4
		case errors.Is(err, rpctypes.ErrLeaseNotFound):
			l.end(ErrLeaseLost)
		default:
			pause = renewRetryPause
		}
	}
}

// Abandon stops renewing, and leaves the lease's keys to expire or to be put under another lease.
func (l *Lease) Abandon() { l.end(context.Canceled) }

// Revoke deletes the lease's keys now. If it fails, they expire.
func (l *Lease) Revoke() error {
	l.Abandon()
	ctx, cancel := context.WithTimeout(context.Background(), leaseCallTimeout)
	defer cancel()
	if _, err := l.cli.Revoke(ctx, l.ID); err != nil && !errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return fmt.Errorf("revoking the etcd lease: %w", err)
	}
	return nil
}

// Holds is true while key is under this lease.
func (l *Lease) Holds(key string) clientv3.Cmp {
	return clientv3.Compare(clientv3.LeaseValue(key), "=", l.ID)
}
