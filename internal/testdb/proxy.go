package testdb

import (
	"bufio"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shardmerge/dm/internal/proc"
)

// Proxy stands on loopback in front of a MySQL-protocol server and injects faults.
// It reads the clients' packets, so they must use neither TLS nor compression.
type Proxy struct {
	Host string
	Port int

	server   string
	listener net.Listener
	closed   chan struct{}
	close    sync.Once

	mu     sync.Mutex
	traps  []*Trap
	links  map[*link]struct{}
	down   bool
	silent bool
	// refusal, if set, answers the packets that it matches.
	refusal *refusal
	// delay is added to each request's round trip.
	delay atomic.Int64
}

// link is one client's connection and its counterpart to the server.
type link struct {
	client, server net.Conn
	awaitingReply  atomic.Pointer[exchange]
	// silent loses all that is sent either way.
	silent atomic.Bool
	// ended is closed when no more replies are relayed.
	ended chan struct{}
}

// exchange is a trapped packet that the server has been sent.
type exchange struct {
	trap     *Trap
	query    bool
	answered chan struct{}
}

// StartProxy starts a proxy for the server at addr.
func StartProxy(addr string) (*Proxy, error) {
	listener, err := net.Listen("tcp", proc.Loopback(0))
	if err != nil {
		return nil, err
	}
	p := &Proxy{
		Host: "127.0.0.1", Port: listener.Addr().(*net.TCPAddr).Port,
		server: addr, listener: listener, closed: make(chan struct{}), links: map[*link]struct{}{},
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client)
		}
	}()
	return p, nil
}

// Proxy starts a proxy for the server that closes when the test ends.
func (s *Server) Proxy(t testing.TB) *Proxy {
	t.Helper()
	p, err := StartProxy(s.Addr())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

// Addr returns host:port.
func (p *Proxy) Addr() string { return proc.Loopback(p.Port) }

// Trap arms a fault for the next client packet that matches. A payload is the command byte and its
// argument, such as the SQL text. Calls of match never overlap, so it may count packets.
func (p *Proxy) Trap(fault Fault, match func(payload []byte) bool) *Trap {
	t := &Trap{fault: fault, match: match, sprung: make(chan struct{}), released: make(chan struct{}), over: make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.traps = append(p.traps, t)
	return t
}

// CutAll closes every open connection.
func (p *Proxy) CutAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.close()
	}
	clear(p.links)
}

// SetDown makes the server unreachable, closing the open connections, or reachable again.
func (p *Proxy) SetDown(down bool) {
	p.mu.Lock()
	p.down = down
	p.mu.Unlock()
	if down {
		p.CutAll()
	}
}

// SetSilent makes the open connections, and those made until it is called with false, lose all that
// is sent on them for good, as when a firewall forgets them.
func (p *Proxy) SetSilent(silent bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.silent = silent; silent {
		for l := range p.links {
			l.silent.Store(true)
		}
	}
}

type refusal struct {
	match func(payload []byte) bool
	reply []byte
}

// Refuse answers the queries that match with a server's error, until the function that it returns
// is called. The server never sees them.
func (p *Proxy) Refuse(code uint16, message string, match func(payload []byte) bool) (end func()) {
	return p.answer(errorPacket(code, message), match)
}

// Acknowledge is Refuse with a success for an answer.
func (p *Proxy) Acknowledge(match func(payload []byte) bool) (end func()) {
	const autocommit = 2
	return p.answer([]byte{7, 0, 0, 1, 0, 0, 0, autocommit, 0, 0, 0}, match)
}

// SetDelay makes each request's round trip so much longer, as a distant server's is.
func (p *Proxy) SetDelay(delay time.Duration) { p.delay.Store(int64(delay)) }

func (p *Proxy) answer(reply []byte, match func(payload []byte) bool) (end func()) {
	set := func(r *refusal) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.refusal = r
	}
	set(&refusal{match, reply})
	return func() { set(nil) }
}

// refused returns the reply to a packet that is refused, or nil.
func (p *Proxy) refused(packet []byte) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refusal == nil || !isQuery(packet) || !p.refusal.match(packet[header:]) {
		return nil
	}
	return p.refusal.reply
}

// Redirect sends new connections to the server at addr, as a failover behind one address does.
func (p *Proxy) Redirect(addr string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.server = addr
}

// Close stops the proxy. Withheld packets are dropped.
func (p *Proxy) Close() {
	p.close.Do(func() { close(p.closed) })
	_ = p.listener.Close()
	p.SetDown(true)
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	p.mu.Lock()
	addr := p.server
	p.mu.Unlock()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	l := &link{client: client, server: server, ended: make(chan struct{})}
	defer l.close()

	p.mu.Lock()
	down := p.down
	p.links[l] = struct{}{}
	l.silent.Store(p.silent)
	p.mu.Unlock()
	if !down {
		var requests sync.WaitGroup
		requests.Go(func() { p.relayRequests(l) })
		// Not even the server's hanging up gets through a silent link.
		if p.relayReplies(l); l.silent.Load() {
			requests.Wait()
		}
	}
	p.mu.Lock()
	delete(p.links, l)
	p.mu.Unlock()
}

func (p *Proxy) relayRequests(l *link) {
	defer l.close()
	for {
		packet, err := readPacket(l.client)
		if err != nil {
			return
		}
		if l.silent.Load() {
			continue
		}
		time.Sleep(time.Duration(p.delay.Load()))
		if reply := p.refused(packet); reply != nil {
			if _, err := l.client.Write(reply); err != nil {
				return
			}
		} else if t := p.takeTrap(l, packet[header:]); t != nil {
			if !p.relayTrapped(l, t, packet) {
				return
			}
		} else if _, err := l.server.Write(packet); err != nil {
			return
		}
	}
}

// relayTrapped reports whether the connection goes on. It waits for the server's answer even if the
// client has gone, because a server abandons the rest of a packet once its connection is closed.
func (p *Proxy) relayTrapped(l *link, t *Trap, packet []byte) bool {
	defer close(t.over)
	if !t.fault.strikesReply() && !p.spring(t) {
		return false
	}
	sent := &exchange{trap: t, query: isQuery(packet), answered: make(chan struct{})}
	l.awaitingReply.Store(sent)
	if _, err := l.server.Write(packet); err != nil {
		return false
	}
	select {
	case <-sent.answered:
		return true
	case <-l.ended:
		return false
	}
}

func (p *Proxy) relayReplies(l *link) {
	defer close(l.ended)
	replies := bufio.NewReaderSize(l.server, 64<<10)
	for {
		if _, err := replies.Peek(1); err != nil {
			return
		}
		sent, read := l.awaitingReply.Swap(nil), readBuffered
		if sent != nil && sent.query {
			read = readToLastResult
		}
		reply, err := read(replies)
		if err != nil {
			return
		}
		if sent != nil {
			close(sent.answered)
			if sent.trap.fault.strikesReply() && !p.spring(sent.trap) {
				return
			}
		}
		if l.silent.Load() {
			continue
		}
		if _, err := l.client.Write(reply); err != nil {
			return
		}
	}
}

func (p *Proxy) takeTrap(l *link, payload []byte) *Trap {
	p.mu.Lock()
	defer p.mu.Unlock()
	// A packet read just before a cut gets no answer, and would waste a trap that was armed after it.
	if _, open := p.links[l]; !open {
		return nil
	}
	for i, t := range p.traps {
		if t.match(payload) {
			p.traps = slices.Delete(p.traps, i, i+1)
			return t
		}
	}
	return nil
}

// spring carries out a fault, and reports whether the connection goes on afterwards.
func (p *Proxy) spring(t *Trap) bool {
	close(t.sprung)
	if t.fault == Cut || t.fault == SwallowReply {
		return false
	}
	select {
	case <-t.released:
		return true
	case <-p.closed:
		return false
	}
}

func (l *link) close() {
	_ = l.client.Close()
	_ = l.server.Close()
}
