package dbconn

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"time"
)

// ErrSilent is the cause of an error on a connection whose peer neither answers nor closes it.
var ErrSilent = errors.New("the link is silent")

// A link is given up after so many waits in a row with no sign of life. Waits are counted, not
// timed, so that a process that was itself frozen does not blame its peer.
const quietWaits = 7

// quietWait is a variable for the tests.
var quietWait = 3 * time.Second

const (
	dialTimeout = 10 * time.Second
	// writeChunk is the most that is written under one deadline, so a slow link is not a silent one.
	writeChunk = 256 << 10
)

// link is a connection that fails instead of hanging.
type link struct {
	*net.TCPConn
	// working reports whether the server has been seen at work for this connection since a time.
	// It is nil where only bytes are a sign of life.
	working func(since time.Time) bool
	silence atomic.Pointer[net.OpError]
}

// Dial connects to a server that never pauses for long, such as one that sends heartbeats. A read
// or write on which it stays silent fails with ErrSilent.
func Dial(ctx context.Context, addr string) (net.Conn, error) {
	l := &link{}
	if err := l.dial(ctx, addr); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *link) dial(ctx context.Context, addr string) error {
	// The probes notice a dead host where a load balancer hides it from the process list.
	keepAlive := net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 3}
	conn, err := (&net.Dialer{Timeout: dialTimeout, KeepAliveConfig: keepAlive}).DialContext(ctx, "tcp", addr)
	l.TCPConn, _ = conn.(*net.TCPConn)
	return err
}

func (l *link) Read(p []byte) (int, error) {
	// The driver's check of an idle connection would trip over an old deadline.
	defer func() { _ = l.SetReadDeadline(time.Time{}) }()
	for waits := 0; waits < quietWaits; waits++ {
		began := time.Now()
		if err := l.SetReadDeadline(began.Add(quietWait)); err != nil {
			return 0, err
		}
		if n, err := l.TCPConn.Read(p); !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		if l.working != nil && l.working(began) {
			waits = -1
		}
	}
	return 0, l.giveUp("read")
}

func (l *link) Write(p []byte) (written int, err error) {
	for waits := 0; written < len(p); waits++ {
		if waits == quietWaits {
			return written, l.giveUp("write")
		}
		if err := l.SetWriteDeadline(time.Now().Add(quietWait)); err != nil {
			return written, err
		}
		n, err := l.TCPConn.Write(p[written:min(len(p), written+writeChunk)])
		if written += n; err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return written, err
		}
		if n > 0 {
			waits = -1
		}
	}
	return written, nil
}

func (l *link) giveUp(op string) error {
	cause := fmt.Errorf("%w: no sign of life for %s", ErrSilent, quietWaits*quietWait)
	err := &net.OpError{Op: op, Net: "tcp", Addr: l.RemoteAddr(), Err: cause}
	l.silence.Store(err)
	return err
}
