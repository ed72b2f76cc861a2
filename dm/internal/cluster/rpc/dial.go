package rpc

import (
	"context"
	"crypto/tls"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
)

// reconnectGrace is how long a connection that has failed before gets for one more attempt.
const reconnectGrace = 250 * time.Millisecond

// A connection that has been quiet for pingInterval, the least that gRPC allows, is pinged, and is
// given up if nothing arrives for pingTimeout more. A slow call on a live peer is never cut off.
const (
	pingInterval = 10 * time.Second
	pingTimeout  = 10 * time.Second
)

// NoticeSilence makes a client give up a connection whose peer has gone silent. It pings only
// during calls, as a stock server hangs up on a client that does so between them.
func NoticeSilence() grpc.DialOption {
	return grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingInterval, Timeout: pingTimeout})
}

// QuickReconnect replaces gRPC's backoff, which grows to minutes and would outlast a peer's restart.
func QuickReconnect() grpc.DialOption {
	return grpc.WithConnectParams(grpc.ConnectParams{
		Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.5, Jitter: 0.2, MaxDelay: 500 * time.Millisecond},
		MinConnectTimeout: 5 * time.Second,
	})
}

// Pool keeps one connection per address.
type Pool struct {
	credentials credentials.TransportCredentials

	mu    sync.Mutex
	conns map[string]*grpc.ClientConn
}

// NewPool returns a pool that dials with the TLS settings, or in clear if they are nil.
func NewPool(settings *tls.Config) *Pool {
	pool := &Pool{credentials: insecure.NewCredentials(), conns: map[string]*grpc.ClientConn{}}
	if settings != nil {
		pool.credentials = credentials.NewTLS(settings)
	}
	return pool
}

// Conn returns the connection to addr, after waiting for it to come up or to fail. If it is not
// ready, a call on it fails at once and gives the reason.
func (p *Pool) Conn(ctx context.Context, addr string) (conn *grpc.ClientConn, ready bool, err error) {
	if conn, err = p.dial(HostPort(addr)); err != nil {
		return nil, false, err
	}
	state := conn.GetState()
	if state == connectivity.TransientFailure {
		// The peer may have come back since, and the state changes only on success.
		conn.ResetConnectBackoff()
		grace, cancel := context.WithTimeout(ctx, reconnectGrace)
		defer cancel()
		conn.WaitForStateChange(grace, state)
		state = conn.GetState()
	}
	for state == connectivity.Idle || state == connectivity.Connecting {
		conn.Connect()
		if !conn.WaitForStateChange(ctx, state) {
			break
		}
		state = conn.GetState()
	}
	return conn, state == connectivity.Ready, nil
}

func (p *Pool) dial(addr string) (*grpc.ClientConn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if conn := p.conns[addr]; conn != nil {
		return conn, nil
	}
	conn, err := grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(p.credentials), QuickReconnect(), NoticeSilence(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		return nil, err
	}
	p.conns[addr] = conn
	return conn, nil
}

// Close ends every connection.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		_ = conn.Close()
	}
}

// HostPort strips the scheme that an address may have.
func HostPort(addr string) string {
	if _, rest, ok := strings.Cut(addr, "://"); ok {
		return rest
	}
	return addr
}

const revisionHeader = "dm-seen-revision"

// WithRevision asks a worker to answer only once it has seen etcd at this revision, so that a
// status reflects the change just made. A stock worker ignores the request.
func WithRevision(ctx context.Context, revision int64) context.Context {
	return metadata.AppendToOutgoingContext(ctx, revisionHeader, strconv.FormatInt(revision, 10))
}

// Revision returns what the caller gave WithRevision, or zero.
func Revision(ctx context.Context) int64 {
	values := metadata.ValueFromIncomingContext(ctx, revisionHeader)
	if len(values) == 0 {
		return 0
	}
	revision, _ := strconv.ParseInt(values[0], 10, 64)
	return revision
}

// Pause waits for d, and reports whether ctx is still alive.
func Pause(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	}
	return ctx.Err() == nil
}
