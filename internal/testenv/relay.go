//go:build linux

package testenv

import (
	"bytes"
	"encoding/binary"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/zk/proto"
)

// Relay forwards TCP connections to one address, and fails on demand.
type Relay struct {
	Address string

	mu      sync.Mutex
	changed *sync.Cond
	target  string
	// conns are the clients' connections, and servers those to the target.
	conns, servers map[net.Conn]bool
	stalled        bool
	closed         bool
	delay          time.Duration
	// redialFor is how long to wait for a target that is not listening.
	redialFor time.Duration
	edit      func([]byte) []byte
	// old is set by NewOldRelay.
	old bool
	// trap picks the request whose reply is lost; sprung is closed when one was.
	trap     func(request []byte) bool
	sprung   chan struct{}
	dropNext bool
	// lastOp is the type of the request after whose reply a connection is dropped, and dropped is closed then.
	lastOp  proto.Op
	dropped chan struct{}
	// detour may take a request. Its keep is given the connection to the server once the relay has let go of that.
	detour func(request []byte) (keep func(server net.Conn))
}

// NewRelay forwards to target until the test ends.
func NewRelay(t testing.TB, target string) *Relay {
	t.Helper()
	return NewRelayAt(t, FreeAddress(t), target)
}

// addedAfter35 are multiRead, getEphemerals, getAllChildrenNumber, setWatches2, addWatch and whoAmI.
var addedAfter35 = []uint32{22, 103, 104, 105, 106, 107}

const unknownOpcode = 9999

// NewOldRelay makes a ZooKeeper server look like 3.5. It renumbers the requests that 3.5 lacks, and
// so the server does what 3.5 does with them: it answers Unimplemented, out of turn, and hangs up.
func NewOldRelay(t testing.TB, target string) *Relay {
	t.Helper()
	r := NewRelay(t, target)
	r.update(func() { r.old = true })
	return r
}

// NewRelayAt is NewRelay on a given loopback address.
func NewRelayAt(t testing.TB, address, target string) *Relay {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	Must(t, err)
	r := &Relay{Address: address, target: target, conns: make(map[net.Conn]bool), servers: make(map[net.Conn]bool)}
	r.changed = sync.NewCond(&r.mu)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { r.serve(client) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		r.update(func() {
			r.closed = true
			// A write to a server that has stopped reading would never return.
			for server := range r.servers {
				_ = server.Close()
			}
		})
		r.Reset()
		Await(t, "the relay to close", running.Wait)
	})
	return r
}

func (r *Relay) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	r.changed.Broadcast()
}

// BlackHole makes every connection, new ones too, go silent. As on a real
// network, what was sent meanwhile arrives after Heal.
func (r *Relay) BlackHole() { r.update(func() { r.stalled = true }) }

// Heal ends a BlackHole.
func (r *Relay) Heal() { r.update(func() { r.stalled = false }) }

// Redirect sends new connections to another address, as a floating address would.
func (r *Relay) Redirect(target string) { r.update(func() { r.target = target }) }

// Edit changes the first bytes that each client sends. If it returns nil, the
// client is disconnected.
func (r *Relay) Edit(edit func([]byte) []byte) { r.update(func() { r.edit = edit }) }

// Delay adds latency to each direction.
func (r *Relay) Delay(delay time.Duration) { r.update(func() { r.delay = delay }) }

// Reset closes the present connections.
func (r *Relay) Reset() {
	r.update(func() {
		for conn := range r.conns {
			_ = conn.Close()
		}
		clear(r.conns)
	})
}

// Connections counts the clients that are connected.
func (r *Relay) Connections() (count int) {
	r.update(func() { count = len(r.conns) })
	return count
}

// LoseReply lets the next ZooKeeper write that holds all of the texts reach
// the server, and drops its reply, and then the client's next request too. The
// channel is closed when the transaction has been sent.
func (r *Relay) LoseReply(texts ...string) <-chan struct{} {
	sprung := make(chan struct{})
	r.update(func() {
		r.sprung = sprung
		r.trap = func(request []byte) bool {
			const remove, setData, multi, create2 = 2, 5, 14, 15
			matches := len(request) >= 12 && slices.Contains([]uint32{remove, setData, multi, create2}, binary.BigEndian.Uint32(request[8:]))
			for _, text := range texts {
				matches = matches && bytes.Contains(request, []byte(text))
			}
			return matches
		}
	})
	return sprung
}

// DropAfterReply makes the next ZooKeeper request of a type its connection's last. Its reply
// arrives, and then a frame at which the client has to hang up. The channel is closed at that.
func (r *Relay) DropAfterReply(op proto.Op) <-chan struct{} {
	dropped := make(chan struct{})
	r.update(func() { r.lastOp, r.dropped = op, dropped })
	return dropped
}

// HoldBack keeps the next request that holds a text, as a slow network might even after its client
// has hung up. deliver sends it on, and returns once the server has answered.
func (r *Relay) HoldBack(text string) (held func() bool, deliver func()) {
	var request []byte
	var server net.Conn
	r.update(func() {
		r.detour = func(data []byte) func(net.Conn) {
			if !bytes.Contains(data, []byte(text)) {
				return nil
			}
			request, r.detour = bytes.Clone(data), nil
			return func(to net.Conn) { server = to }
		}
	})
	held = func() (held bool) {
		r.update(func() { held = server != nil })
		return held
	}
	return held, func() {
		defer server.Close()
		_ = server.SetDeadline(time.Now().Add(waitTimeout))
		_, _ = server.Write(request)
		_, _ = server.Read(make([]byte, 1))
	}
}

// pass waits out a black hole, and reports whether the connection is still wanted.
func (r *Relay) pass(client net.Conn) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.stalled && !r.closed && r.conns[client] {
		r.changed.Wait()
	}
	return !r.closed && r.conns[client]
}

// dial returns nil if the target cannot be reached, or the relay has closed.
func (r *Relay) dial() (server net.Conn) {
	var retryFor time.Duration
	var target string
	r.update(func() { target, retryFor = r.target, r.redialFor })
	server, err := net.DialTimeout("tcp", target, waitTimeout)
	for began := time.Now(); err != nil && time.Since(began) < retryFor; {
		time.Sleep(10 * time.Millisecond)
		server, err = net.DialTimeout("tcp", target, waitTimeout)
	}
	r.update(func() {
		if err == nil && r.closed {
			_, server = server.Close(), nil
		} else if err == nil {
			r.servers[server] = true
		}
	})
	return server
}

func (r *Relay) serve(client net.Conn) {
	defer client.Close()
	r.update(func() { r.conns[client] = true })
	defer r.update(func() { delete(r.conns, client) })
	if !r.pass(client) {
		return
	}
	server := r.dial()
	if server == nil {
		return
	}
	e := &exchange{Relay: r}
	var replies sync.WaitGroup
	replies.Go(func() {
		defer client.Close()
		r.copy(client, server, client, e.replyLength, e.reply)
	})
	r.copy(server, client, client, e.requestLength, e.request)
	if e.keep != nil {
		_ = server.SetReadDeadline(time.Now())
		replies.Wait()
		r.update(func() { e.keep(server) })
		return
	}
	_ = server.Close()
	replies.Wait()
	r.update(func() { delete(r.servers, server) })
}

// exchange is what a relay knows of one connection. Its methods are called under the relay's lock.
type exchange struct {
	*Relay
	// framed is set for a ZooKeeper client. TCP may join its frames in one read, or
	// split one over several, so they are cut apart before anything looks at them.
	greeted, framed bool
	// doomed is set once the request xid has sprung the trap.
	doomed bool
	xid    uint32
	// last is set once the request xid has been the one of DropAfterReply.
	last bool
	keep func(server net.Conn)
}

func (e *exchange) requestLength(data []byte) int {
	if !e.greeted && len(data) > 0 && data[0] == 0 {
		if len(data) < 8 {
			return 0
		}
		// A connect request has 44 bytes, or 45 with the read-only flag, and begins with the version 0.
		header := binary.BigEndian.Uint64(data)
		e.framed = header == 44<<32 || header == 45<<32
	}
	return e.replyLength(data)
}

func (e *exchange) replyLength(data []byte) int {
	switch {
	case !e.framed:
		return len(data)
	case len(data) < 4 || len(data) < 4+int(binary.BigEndian.Uint32(data)):
		return 0
	}
	return 4 + int(binary.BigEndian.Uint32(data))
}

func (e *exchange) request(data []byte) []byte {
	if e.detour != nil {
		if e.keep = e.detour(data); e.keep != nil {
			return nil
		}
	}
	first := !e.greeted
	e.greeted = true
	switch {
	case first && e.edit != nil:
		return e.edit(data)
	case first || !e.framed || e.doomed:
	case e.last:
		return []byte{}
	case e.lastOp != 0 && proto.Op(binary.BigEndian.Uint32(data[8:])) == e.lastOp:
		e.last, e.xid, e.lastOp = true, binary.BigEndian.Uint32(data[4:]), 0
	case e.old && slices.Contains(addedAfter35, binary.BigEndian.Uint32(data[8:])):
		binary.BigEndian.PutUint32(data[8:], unknownOpcode)
	case e.dropNext && bytes.Contains(data, []byte("/baton/")):
		e.dropNext = false
		return nil
	case e.trap != nil && e.trap(data):
		e.doomed, e.xid, e.trap, e.dropNext = true, binary.BigEndian.Uint32(data[4:]), nil, true
		close(e.sprung)
	}
	return data
}

func (e *exchange) reply(data []byte) []byte {
	switch {
	case e.last && binary.BigEndian.Uint32(data[4:]) == e.xid:
		close(e.dropped)
		return slices.Concat(data, make([]byte, 20))
	case !e.doomed:
		return data
	case len(data) >= 8 && binary.BigEndian.Uint32(data[4:]) == e.xid:
		return nil
	}
	// Hanging up at an earlier message could keep the server from reading the request.
	return []byte{}
}

// copy forwards messages until either end closes or filter returns nil. length is
// that of the first message in what has been read, or zero if more must come.
func (r *Relay) copy(to, from, client net.Conn, length func([]byte) int, filter func([]byte) []byte) {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 1024)
	var writing sync.WaitGroup
	writing.Go(func() {
		for p := range packets {
			time.Sleep(time.Until(p.due))
			if _, err := to.Write(p.data); err != nil {
				_ = from.Close()
			}
		}
	})
	defer writing.Wait()
	defer close(packets)
	buffer := make([]byte, 64<<10)
	var unsent []byte
	for open := true; open; {
		n, err := from.Read(buffer)
		if !r.pass(client) || err != nil {
			return
		}
		unsent = append(unsent, buffer[:n]...)
		r.mu.Lock()
		next := packet{due: time.Now().Add(r.delay)}
		for n := length(unsent); n > 0 && open; n = length(unsent) {
			message := filter(unsent[:n])
			next.data, unsent, open = append(next.data, message...), unsent[n:], message != nil
		}
		r.mu.Unlock()
		if len(next.data) > 0 {
			packets <- next
		}
	}
}
