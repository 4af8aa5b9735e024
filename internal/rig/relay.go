//go:build linux

package rig

import (
	"bytes"
	"encoding/binary"
	"net"
	"sync"
	"testing"
	"time"
)

// Relay forwards TCP connections to one address, and fails on demand.
type Relay struct {
	Address string

	mu      sync.Mutex
	changed *sync.Cond
	target  string
	conns   map[net.Conn]bool
	stalled bool
	closed  bool
	delay   time.Duration
	// patience is how long to wait for a target that is not listening.
	patience time.Duration
	edit     func([]byte) []byte
	// trap picks the request whose reply is lost; sprung is closed when one was.
	trap     func(request []byte) bool
	sprung   chan struct{}
	dropNext bool
	// detour may take a request, and with it the connection to the server.
	detour func(request []byte, server net.Conn) bool
}

// NewRelay forwards to target until the test ends.
func NewRelay(t testing.TB, target string) *Relay {
	t.Helper()
	return NewRelayAt(t, FreeAddress(t), target)
}

// NewRelayAt is NewRelay on a given loopback address.
func NewRelayAt(t testing.TB, address, target string) *Relay {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	Must(t, err)
	r := &Relay{Address: address, target: target, conns: make(map[net.Conn]bool)}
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
		r.update(func() { r.closed = true })
		r.Reset()
		running.Wait()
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

// LoseReply lets the next ZooKeeper transaction that holds all of the texts reach
// the server, and drops its reply, and then the client's next request too. The
// channel is closed when the transaction has been sent.
func (r *Relay) LoseReply(texts ...string) <-chan struct{} {
	sprung := make(chan struct{})
	r.update(func() {
		r.sprung = sprung
		r.trap = func(request []byte) bool {
			const multi = 14
			matches := len(request) >= 12 && binary.BigEndian.Uint32(request[8:]) == multi
			for _, text := range texts {
				matches = matches && bytes.Contains(request, []byte(text))
			}
			return matches
		}
	})
	return sprung
}

// HoldBack keeps the next request that holds a text, as a slow network might even after its client
// has hung up. deliver sends it on, and returns once the server has answered.
func (r *Relay) HoldBack(text string) (held func() bool, deliver func()) {
	var request []byte
	var server net.Conn
	r.update(func() {
		r.detour = func(data []byte, to net.Conn) bool {
			if bytes.Contains(data, []byte(text)) {
				request, server, r.detour = bytes.Clone(data), to, nil
			}
			return server != nil
		}
	})
	held = func() (held bool) {
		r.update(func() { held = server != nil })
		return held
	}
	return held, func() {
		defer server.Close()
		_ = server.SetDeadline(time.Now().Add(patience))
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

func (r *Relay) serve(client net.Conn) {
	defer client.Close()
	r.update(func() { r.conns[client] = true })
	defer r.update(func() { delete(r.conns, client) })
	if !r.pass(client) {
		return
	}
	var patience time.Duration
	r.update(func() { patience = r.patience })
	server, err := net.Dial("tcp", r.target)
	for began := time.Now(); err != nil && time.Since(began) < patience; {
		time.Sleep(10 * time.Millisecond)
		server, err = net.Dial("tcp", r.target)
	}
	if err != nil {
		return
	}
	// These are guarded by r.mu.
	doomed, xid := false, uint32(0)
	var replies sync.WaitGroup
	replies.Go(func() {
		defer client.Close()
		r.copy(client, server, client, func(data []byte) []byte {
			switch {
			case !doomed:
				return data
			case holdsReply(data, xid):
				return nil
			}
			// Hanging up at an earlier message could keep the server from reading the request.
			return []byte{}
		})
	})
	greeted, detoured := false, false
	r.copy(server, client, client, func(data []byte) []byte {
		switch {
		case r.detour != nil && r.detour(data, server):
			detoured = true
			return nil
		case !greeted && r.edit != nil:
			data = r.edit(data)
		case greeted && r.dropNext && !doomed && bytes.Contains(data, []byte("/baton/")):
			r.dropNext = false
			return nil
		case r.trap != nil && r.trap(data):
			doomed, xid, r.trap, r.dropNext = true, binary.BigEndian.Uint32(data[4:]), nil, true
			close(r.sprung)
		}
		greeted = true
		return data
	})
	if detoured {
		_ = server.SetReadDeadline(time.Now())
	} else {
		_ = server.Close()
	}
	replies.Wait()
}

// holdsReply looks through whole frames: length, xid, and the rest.
func holdsReply(frames []byte, xid uint32) bool {
	for len(frames) >= 8 {
		if binary.BigEndian.Uint32(frames[4:]) == xid {
			return true
		}
		frames = frames[min(4+int(binary.BigEndian.Uint32(frames)), len(frames)):]
	}
	return false
}

// copy forwards until either end closes or filter, called under r.mu, returns nil.
func (r *Relay) copy(to, from, client net.Conn, filter func([]byte) []byte) {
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
	for {
		n, err := from.Read(buffer)
		if !r.pass(client) || err != nil {
			return
		}
		r.mu.Lock()
		data, delay := filter(buffer[:n]), r.delay
		r.mu.Unlock()
		if data == nil {
			return
		}
		packets <- packet{bytes.Clone(data), time.Now().Add(delay)}
	}
}
