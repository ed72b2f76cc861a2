package store

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

const (
	// Attempts are short because the next one may reach another master.
	leaseCallTimeout = 2 * time.Second
	renewRetryPause  = 100 * time.Millisecond
	// longestRenewPause bounds how long a silent etcd goes unnoticed, however long the lease is.
	longestRenewPause = 10 * time.Second
)

// ErrLeaseLost is the cause with which the context of a Lease ends when the lease does.
var ErrLeaseLost = errors.New("the etcd lease ran out")

// Lease is an etcd lease that renews itself.
type Lease struct {
	ID  clientv3.LeaseID
	cli *clientv3.Client
	end context.CancelCauseFunc
	// failing is when the renewals began to fail, or nil.
	failing atomic.Pointer[time.Time]
}

// NewLease takes a lease of ttl seconds and renews it until ctx ends. The context that it returns
// also ends when etcd says that the lease is gone, or has not confirmed it for a whole ttl.
func NewLease(ctx context.Context, cli *clientv3.Client, ttl int64, logger *zap.Logger) (*Lease, context.Context, error) {
	asked := time.Now()
	call, cancel := context.WithTimeout(ctx, leaseCallTimeout)
	defer cancel()
	granted, err := cli.Grant(call, ttl)
	if err != nil {
		return nil, nil, fmt.Errorf("taking an etcd lease: %w", err)
	}
	held, end := context.WithCancelCause(ctx)
	lease := &Lease{ID: granted.ID, cli: cli, end: end}
	go lease.renew(held, asked, time.Duration(granted.TTL)*time.Second, logger)
	return lease, held, nil
}

func (l *Lease) renew(ctx context.Context, asked time.Time, ttl time.Duration, logger *zap.Logger) {
	// The time runs from the request, so that it is up here no later than in etcd.
	expiry := time.AfterFunc(ttl-time.Since(asked), func() { l.end(ErrLeaseLost) })
	defer expiry.Stop()
	interval := min(ttl/4, longestRenewPause)
	for pause := interval; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		asked := time.Now()
		call, cancel := context.WithTimeout(ctx, min(ttl/3, leaseCallTimeout))
		_, err := l.cli.KeepAliveOnce(call, l.ID)
		cancel()
		switch {
		case err == nil:
			expiry.Reset(ttl - time.Since(asked))
			if pause = interval; l.failing.Swap(nil) != nil {
				logger.Info("etcd answers again")
			}
		case errors.Is(err, rpctypes.ErrLeaseNotFound):
			l.end(ErrLeaseLost)
		default:
			if pause = renewRetryPause; ctx.Err() == nil && l.failing.CompareAndSwap(nil, &asked) {
				logger.Warn("etcd does not answer; trying again until the lease runs out", zap.Error(err))
			}
		}
	}
}

// Unanswered returns since when etcd has not renewed the lease although asked to, or nil.
func (l *Lease) Unanswered() *time.Time { return l.failing.Load() }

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
