//go:build linux

package zk

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/zk/proto"
)

// scripted is the server's end of a connection, which a test plays by hand.
type scripted struct{ net.Conn }

func ints(values ...int32) (encoded []byte) {
	for _, value := range values {
		encoded = binary.BigEndian.AppendUint32(encoded, uint32(value))
	}
	return encoded
}

func replyFrame(xid int32, code proto.Code, body ...byte) []byte {
	return append(ints(int32(16+len(body)), xid, 0, 1, int32(code)), body...)
}

var noChildren = ints(0)

// next returns the next request's xid and type, or zeros if the client has hung up.
func (s scripted) next() (int32, proto.Op) {
	var header struct{ Length, Xid, Op int32 }
	if binary.Read(s, binary.BigEndian, &header) != nil {
		return 0, 0
	}
	_, _ = io.CopyN(io.Discard, s, int64(header.Length-8))
	return header.Xid, proto.Op(header.Op)
}

func (s scripted) send(data ...[]byte) { _, _ = s.Write(slices.Concat(data...)) }

// scriptedServer grants every session, and answers the requests that open a connection with a code.
func scriptedServer(t *testing.T, code proto.Code) (*Client, <-chan scripted) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	opened := make(chan scripted, 100)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			s := scripted{conn}
			s.next()
			s.send(ints(36, 0, 60_000, 0, 1, 16, 0, 0, 0, 0))
			for op := proto.OpSync; op != proto.OpMultiRead && op != 0; {
				var xid int32
				xid, op = s.next()
				s.send(replyFrame(xid, code, append(ints(-1), 1, 0, 0, 0, 0)...))
			}
			opened <- s
		}
	}()
	config := target(listener.Addr().String())
	config.SessionTimeout = time.Minute
	client := connect(t, config)
	// This runs before Close, which would wait for an answer.
	t.Cleanup(func() {
		_ = listener.Close()
		for len(opened) > 0 {
			_ = (<-opened).Close()
		}
	})
	return client, opened
}

func scriptedConn(t *testing.T) (*Client, *Conn, scripted) {
	client, opened := scriptedServer(t, proto.OK)
	conn, server := liveConn(t, client), testenv.Receive(t, "a connection", opened)
	t.Cleanup(func() { _ = server.Close() })
	return client, conn, server
}

// begin starts a call, and returns once the server has its request.
func (s scripted) begin(call func() error) (xid int32, result <-chan error) {
	done := make(chan error, 1)
	go func() { done <- call() }()
	xid, _ = s.next()
	return xid, done
}

func listing(ctx context.Context, conn *Conn, w *Watcher) func() error {
	return func() error {
		_, err := conn.Children(ctx, "/node", w)
		return err
	}
}

func TestABadServerCostsOnlyItsConnection(t *testing.T) {
	for name, c := range map[string]struct {
		answer func(first, second int32) []byte
		want   error
	}{
		"an unknown xid":        {func(_, second int32) []byte { return replyFrame(second+1, proto.NoNode) }, proto.ErrMalformed},
		"an unasked ping":       {func(_, _ int32) []byte { return replyFrame(proto.PingXid, proto.OK) }, proto.ErrMalformed},
		"a success out of turn": {func(_, second int32) []byte { return replyFrame(second, proto.OK, noChildren...) }, proto.ErrMalformed},
		"a truncated reply":     {func(first, _ int32) []byte { return replyFrame(first, proto.OK, ints(2, 0)...) }, proto.ErrMalformed},
		"a false count":         {func(first, _ int32) []byte { return replyFrame(first, proto.OK, ints(math.MaxInt32)...) }, proto.ErrMalformed},
		"a truncated event":     {func(_, _ int32) []byte { return replyFrame(proto.EventXid, proto.OK, ints(1, 3, 9)...) }, proto.ErrMalformed},
		"a negative length":     {func(first, _ int32) []byte { return ints(-5, first, 0, 0, 0) }, proto.ErrMalformed},
		"a hang-up in a header": {func(first, _ int32) []byte { return ints(20, first) }, errHungUp},
		"a hang-up in a body":   {func(first, _ int32) []byte { return ints(60<<20, first, 0, 0, 0, 0) }, errHungUp},
		"another protocol":      {func(_, _ int32) []byte { return []byte("HTTP/1.1 400 Bad Request\r\n\r\n") }, errHungUp},
	} {
		t.Run(name, func(t *testing.T) {
			before := goleak.IgnoreCurrent()
			t.Cleanup(func() { goleak.VerifyNone(t, before) })
			client, conn, server := scriptedConn(t)
			first, firstResult := server.begin(listing(t.Context(), conn, nil))
			second, secondResult := server.begin(listing(LowPriority(t.Context()), conn, &Watcher{}))
			if server.send(c.answer(first, second)); errors.Is(c.want, errHungUp) {
				_ = server.Close()
			}
			for _, result := range []<-chan error{firstResult, secondResult} {
				if err := testenv.Receive(t, "a call to fail", result); !errors.Is(err, ErrLinkLost) || !errors.Is(err, c.want) {
					t.Errorf("a call returned %v", err)
				}
			}
			if next := nextConn(t, client, conn); next.Session != conn.Session || watchedPaths(next) != 0 {
				t.Errorf("session %d followed, and watches %d paths", next.Session, watchedPaths(next))
			}
		})
	}
}

func TestARefusalOutOfTurnReachesItsOwnCall(t *testing.T) {
	_, conn, server := scriptedConn(t)
	first, firstResult := server.begin(listing(t.Context(), conn, nil))
	second, secondResult := server.begin(func() error {
		_, err := conn.Commit(t.Context(), Set("/node", nil, AnyVersion))
		return err
	})
	server.send(replyFrame(second, proto.Throttled), replyFrame(first, proto.OK, noChildren...))
	testenv.Must(t, testenv.Receive(t, "the first call", firstResult))
	if err := testenv.Receive(t, "the second call", secondResult); !errors.Is(err, ErrThrottled) || !Passing(err) || !conn.Alive() {
		t.Errorf("the write returned %v", err)
	}
}

func TestAServerThatStopsReadingHoldsUpNoCaller(t *testing.T) {
	client, conn, _ := scriptedConn(t)
	var callers sync.WaitGroup
	// That is more than the sockets hold.
	for range 32 {
		callers.Go(func() {
			if _, err := conn.Commit(t.Context(), Set("/node", make([]byte, 1_000_000), AnyVersion)); !errors.Is(err, errSilent) {
				t.Errorf("a write returned %v", err)
			}
		})
	}
	testenv.Wait(t, "the writes to be stuck", func() bool {
		conn.mu.Lock()
		defer conn.mu.Unlock()
		return len(conn.pending) == 32 && conn.writing
	})
	// A call with a deadline gets past them, and has the silence noticed sooner.
	testenv.Wait(t, "the connection to be cut", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		return errors.Is(conn.Ping(ctx), errSilent)
	})
	testenv.Await(t, "the writes to fail", callers.Wait)
	nextConn(t, client, conn)
}

func TestAServerThatDemandsAuthenticationGivesATypedError(t *testing.T) {
	client, _ := scriptedServer(t, proto.AuthRequired)
	if _, err := client.Conn(testenv.Context(t)); !errors.Is(err, ErrAuthRequired) || !errors.Is(err, ErrDenied) {
		t.Errorf("connecting returned %v", err)
	}
}

func TestARefusedPersistentWatchLeavesNoReadWithoutAWatch(t *testing.T) {
	_, conn, server := scriptedConn(t)
	addWatch := func() error { return conn.AddWatch(t.Context(), "/node", false, &Watcher{}) }
	xid, result := server.begin(addWatch)
	server.send(replyFrame(xid, proto.Throttled))
	if err := testenv.Receive(t, "the refusal", result); !errors.Is(err, ErrThrottled) || !conn.Alive() {
		t.Fatalf("the watch returned %v, and the connection's life is %v", err, conn.Alive())
	}

	xid, _ = server.begin(addWatch)
	reliant, result := server.begin(listing(t.Context(), conn, &Watcher{}))
	server.send(replyFrame(xid, proto.Throttled), replyFrame(reliant, proto.OK, noChildren...))
	if err := testenv.Receive(t, "the read", result); !errors.Is(err, ErrLinkLost) || errors.Is(err, ErrThrottled) {
		t.Errorf("the read returned %v", err)
	}
}

func TestAServerWithoutPersistentWatchesIsAskedOnce(t *testing.T) {
	_, conn, server := scriptedConn(t)
	addWatch := func() error { return conn.AddWatch(testenv.Context(t), "/node", true, &Watcher{}) }
	xid, result := server.begin(addWatch)
	server.send(replyFrame(xid, proto.MarshallingError))
	for _, err := range []error{testenv.Receive(t, "the refusal", result), addWatch()} {
		if !errors.Is(err, ErrUnsupported) || !strings.Contains(err.Error(), "watchManagerName") || !conn.Alive() {
			t.Errorf("the watch returned %v", err)
		}
	}
}

func TestFewRemovalsOfWatchesAreEverAheadOfACall(t *testing.T) {
	const watches = 3 * lowPriorityRequests
	client, conn, server := scriptedConn(t)
	w := &Watcher{}
	for i := range watches {
		xid, result := server.begin(func() error {
			_, _, err := conn.Exists(t.Context(), "/"+strings.Repeat("x", i+1), w)
			return err
		})
		server.send(replyFrame(xid, proto.NoNode))
		testenv.Must(t, testenv.Receive(t, "a read", result))
	}
	client.Forget(w)
	conn.post(proto.Sync(), time.Minute)
	for i := range watches + 1 {
		xid, op := server.next()
		if server.send(replyFrame(xid, proto.OK)); (op == proto.OpRemoveWatches) == (i == lowPriorityRequests) {
			t.Fatalf("request %d is of type %d", i, op)
		}
	}
}

func TestAServerThatHangsUpIsNamedBeforeOneThatIsDown(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			scripted{conn}.next()
			_ = conn.Close()
		}
	}()
	client := connect(t, target(listener.Addr().String(), testenv.FreeAddress(t)))
	testenv.Wait(t, "the hang-up to be named after a refused dial", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		round := client.servers.rounds.Load()
		client.noteFailure(syscall.ECONNREFUSED, false)
		_, err := client.Conn(ctx)
		return round > 1 && errors.Is(err, errHungUp) && errors.Is(lastFailure(client), syscall.ECONNREFUSED)
	})
}

func lastFailure(c *Client) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failure
}
