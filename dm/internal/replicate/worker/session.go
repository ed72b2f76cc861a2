package worker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/version"
	"github.com/shardmerge/dm/dm/internal/cluster/rpc"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/pb"
)

const (
	// callTimeout is short because the next attempt may reach another master.
	callTimeout     = 2 * time.Second
	registerTimeout = 5 * time.Second
	joinPause       = 200 * time.Millisecond
	// complaintInterval spaces out the log lines of a worker that cannot join.
	complaintInterval = 10 * time.Second
)

var errSuperseded = errors.New("a newer process has this worker's name")

// nameTaken is a master's refusal to register this worker, which no retry mends.
type nameTaken string

func (n nameTaken) Error() string { return string(n) }

// session is the time during which this process holds the worker's name.
type session struct {
	lease *store.Lease
	// held ends with the lease, and not with the program: units flush under it.
	held      context.Context
	secretKey []byte
}

// participate goes from one session to the next until ctx ends or the name is refused.
func (w *worker) participate(ctx context.Context) error {
	var (
		last       *session
		complained time.Time
	)
	defer func() {
		w.drain()
		if last == nil {
			return
		}
		if err := last.lease.Revoke(); err != nil {
			w.logger.Warn("cannot leave the cluster; the lease is left to expire", zap.Error(err))
		}
	}()
	for {
		next, err := w.join(ctx, last)
		switch {
		case err == nil:
			last = next
			w.logger.Info("joined the cluster")
			if err := w.follow(ctx, next); ctx.Err() == nil {
				w.logger.Warn("lost its place in the cluster; stopping all subtasks and joining again", zap.Error(err))
				next.lease.Abandon()
			}
		case errors.As(err, new(nameTaken)):
			return err
		case ctx.Err() == nil && time.Since(complained) > complaintInterval:
			complained = time.Now()
			w.logger.Warn("cannot join the cluster; trying again", zap.Strings("masters", w.etcd.Endpoints()), zap.Error(err))
		}
		if !rpc.Pause(ctx, joinPause) {
			return nil
		}
	}
}

func (w *worker) join(ctx context.Context, last *session) (*session, error) {
	secretKey, err := w.register(ctx)
	if err != nil {
		return nil, err
	}
	lease, held, err := store.NewLease(context.WithoutCancel(ctx), w.etcd, w.cfg.KeepAliveTTL, w.logger)
	if err != nil {
		return nil, err
	}
	if err := w.claim(ctx, lease, last); err != nil {
		_ = lease.Revoke() // It expires otherwise.
		return nil, err
	}
	return &session{lease: lease, held: held, secretKey: secretKey}, nil
}

func (w *worker) register(ctx context.Context) (secretKey []byte, err error) {
	for _, addr := range w.etcd.Endpoints() {
		if secretKey, err = w.registerAt(ctx, addr); err == nil || errors.As(err, new(nameTaken)) {
			break
		}
	}
	return secretKey, err
}

func (w *worker) registerAt(ctx context.Context, addr string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, registerTimeout)
	defer cancel()
	conn, _, err := w.masters.Conn(ctx, addr)
	if err != nil {
		return nil, err
	}
	reply, err := pb.NewMasterClient(conn).RegisterWorker(ctx, &pb.RegisterWorkerRequest{Name: w.cfg.Name, Address: w.cfg.AdvertiseAddr})
	switch {
	case err != nil:
		return nil, err
	case reply.Result:
		return reply.SecretKey, nil
	case strings.Contains(reply.Msg, fmt.Sprintf("[code=%d:", dmerr.WorkerNameTaken.Code)):
		return nil, nameTaken(reply.Msg)
	}
	return nil, errors.New(reply.Msg)
}

// claim puts the worker's keys under the lease. A new process takes them from whoever has them,
// which fences its predecessor and keeps the binding. One that has had a session takes them from
// nobody but itself, or the two would depose each other for ever.
func (w *worker) claim(ctx context.Context, lease *store.Lease, last *session) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	key := store.KeepaliveKey(w.cfg.Name)
	var unchanged []clientv3.Cmp
	if last != nil {
		found, err := store.Read(ctx, w.etcd, clientv3.OpGet(key))
		if err != nil {
			return err
		}
		var revision int64
		for _, kv := range found[0] {
			if kv.Lease != int64(last.lease.ID) {
				return errSuperseded
			}
			revision = kv.ModRevision
		}
		unchanged = append(unchanged, clientv3.Compare(clientv3.ModRevision(key), "=", revision))
	}
	reply, err := w.etcd.Txn(ctx).If(unchanged...).Then(
		store.PutJSON(key, store.Keepalive{Worker: w.cfg.Name, Joined: time.Now()}, clientv3.WithLease(lease.ID)),
		clientv3.OpPut(store.NativeWorkerKey(w.cfg.Name), version.Release(), clientv3.WithLease(lease.ID)),
	).Commit()
	if err == nil && !reply.Succeeded {
		return errSuperseded
	}
	return err
}
