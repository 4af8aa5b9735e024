//go:build linux

package testenv

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"testing"
	"time"
)

// frame is a ZooKeeper request, or near enough a reply.
func frame(xid, operation uint32, body string) []byte {
	var data []byte
	for _, field := range []uint32{uint32(8 + len(body)), xid, operation} {
		data = binary.BigEndian.AppendUint32(data, field)
	}
	return append(data, body...)
}

const opRead, opMulti = 4, 14

// relayed returns a relay, and both ends of a connection through it on which a ZooKeeper session has begun.
func relayed(t *testing.T) (relay *Relay, client, server net.Conn) {
	t.Parallel()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	Must(t, err)
	defer listener.Close()
	// After the relay's own clean-up, which must not need their help.
	t.Cleanup(func() { _, _ = client.Close(), server.Close() })
	relay = NewRelay(t, listener.Addr().String())
	client, err = net.Dial("tcp", relay.Address)
	Must(t, err)
	deadline := time.Now().Add(waitTimeout)
	Must(t, listener.SetDeadline(deadline))
	server, err = listener.Accept()
	Must(t, err)
	Must(t, client.SetDeadline(deadline))
	Must(t, server.SetDeadline(deadline))
	pass(t, client, server, frame(0, 0, string(make([]byte, 36))))
	return relay, client, server
}

func send(t *testing.T, from net.Conn, frames ...[]byte) {
	t.Helper()
	_, err := from.Write(slices.Concat(frames...))
	Must(t, err)
}

// pass sends frames in one write, and waits for them to arrive.
func pass(t *testing.T, from, to net.Conn, frames ...[]byte) {
	t.Helper()
	send(t, from, frames...)
	expect(t, to, slices.Concat(frames...))
}

func expect(t *testing.T, at net.Conn, want []byte) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(at, got); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("got %.80q, want %.80q: %v", got, want, err)
	}
}

func expectHangUp(t *testing.T, at net.Conn) {
	t.Helper()
	if got, err := io.ReadAll(at); len(got) > 0 || err != nil {
		t.Fatalf("got %.80q, want a hang-up: %v", got, err)
	}
}

func TestTheTrapLosesTheRightReplyHoweverTCPCutsTheFrames(t *testing.T) {
	long := string(make([]byte, 100<<10))
	for name, frames := range map[string]struct{ before, body string }{
		"behind a read":              {string(frame(1, opRead, "bait")), "bait"},
		"behind another transaction": {string(frame(1, opMulti, "other")), "bait"},
		"longer than a read":         {"", long + "bait"},
	} {
		t.Run(name, func(t *testing.T) {
			relay, client, server := relayed(t)
			lost := relay.LoseReply("bait")
			pass(t, client, server, []byte(frames.before), frame(2, opMulti, frames.body))
			Receive(t, "the trap", lost)
			// An earlier reply must neither end the connection nor hide the one that does.
			send(t, server, frame(1, 0, long))
			pass(t, client, server, frame(3, opRead, "/baton/"))
			send(t, server, frame(2, 0, ""))
			expectHangUp(t, client)
		})
	}
}

func TestTheTrapNeedsAllItsTextsInOneTransaction(t *testing.T) {
	relay, client, server := relayed(t)
	relay.LoseReply("one", "two")
	pass(t, client, server, frame(1, opMulti, "one"), frame(2, opMulti, "two"))
	pass(t, server, client, frame(1, 0, ""), frame(2, 0, ""))
}

func TestHoldBackKeepsOneWholeRequest(t *testing.T) {
	relay, client, server := relayed(t)
	held, deliver := relay.HoldBack("late")
	early, late := frame(1, opRead, "early"), frame(2, opMulti, "late"+string(make([]byte, 100<<10)))
	send(t, client, early, late)
	expect(t, server, early)
	Wait(t, "the request to be held", held)
	delivered := make(chan struct{})
	go func() {
		defer close(delivered)
		deliver()
	}()
	expect(t, server, late)
	send(t, server, frame(2, 0, ""))
	Receive(t, "the delivery", delivered)
}

func TestARelayClosesThoughItsServerHasStoppedReading(t *testing.T) {
	_, client, _ := relayed(t)
	// More than the kernel's buffers hold, and less than the relay's.
	for range 400 {
		send(t, client, frame(1, opMulti, string(make([]byte, 60<<10))))
	}
}
