package testdb

import (
	"bytes"
	"sync"
)

// Fault is what a Proxy does to a client's packet that matches a Trap.
type Fault int

const (
	// Cut closes the connection; the server never sees the packet.
	Cut Fault = iota
	// Hang withholds the packet until Trap.Release, then delivers it, even if the client has gone by then.
	Hang
	// SwallowReply delivers the packet, and closes the connection when the server answers.
	SwallowReply
	// HangReply delivers the packet, and withholds the server's answer until Trap.Release.
	HangReply
)

func (f Fault) strikesReply() bool { return f == SwallowReply || f == HangReply }

// Trap is a fault that waits for its packet. It springs once.
type Trap struct {
	fault    Fault
	match    func(payload []byte) bool
	sprung   chan struct{}
	released chan struct{}
	release  sync.Once
	over     chan struct{}
}

// Sprung is closed when the fault strikes: at the packet for Cut and Hang, else at the server's answer
// to its last statement, or to the first that fails or returns rows.
func (t *Trap) Sprung() <-chan struct{} { return t.sprung }

// Release lets through what Hang or HangReply withholds.
func (t *Trap) Release() { t.release.Do(func() { close(t.released) }) }

// Deliver releases a trap that has sprung, and waits until the server has answered its packet or
// the connection has been cut.
func (t *Trap) Deliver() {
	t.Release()
	<-t.over
}

// Containing matches the packets that hold text, in any letter case.
func Containing(text string) func(payload []byte) bool {
	lower := bytes.ToLower([]byte(text))
	return func(payload []byte) bool { return bytes.Contains(bytes.ToLower(payload), lower) }
}
