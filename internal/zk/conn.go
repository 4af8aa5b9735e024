package zk

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/semaphore"

	"github.com/baton-ha/baton/internal/support/clock"
)

var (
	errSessionOver = errors.New("the session is over")
	errSilent      = errors.New("the server does not answer")
	// ErrLinkLost matches the error of a call whose connection has died.
	ErrLinkLost = errors.New("lost the connection")
	// ErrNotSent matches it too if that was before the call.
	ErrNotSent = errors.New("nothing was sent")
)

// Conn is one connection of one session. Once it has died, its calls fail.
type Conn struct {
	// Number and Session count this client's connections and sessions, from 1.
	Number, Session uint64
	// Server is the host and port as they were named.
	Server string
	// Timeout is the session timeout that the server granted.
	Timeout time.Duration
	// Owner is the session's ID, which its ephemeral nodes show.
	Owner int64

	session     *session
	raw         net.Conn
	dialTimeout time.Duration
	handshake   *time.Timer
	greeted     atomic.Bool
	afterOutage bool
	// restores is set if the library has watches, and restored is closed when it
	// has asked to restore them.
	restores bool
	restored chan struct{}
	open     atomic.Bool
	// heard is when the server last sent anything, since born.
	born     time.Time
	heard    atomic.Int64
	contacts contacts
	slots    *semaphore.Weighted

	mu    sync.Mutex
	calls sync.WaitGroup
	dead  chan struct{}
	cause error
}

func newConn(s *session, raw net.Conn, server string, timeout time.Duration) *Conn {
	conn := &Conn{
		Session: s.number, Server: server, session: s, raw: raw, dialTimeout: timeout,
		born: time.Now(), restores: s.watching.Load(), restored: make(chan struct{}), dead: make(chan struct{}),
		slots: semaphore.NewWeighted(lowPriorityBytes),
	}
	conn.contacts.confirmed = clock.Now()
	conn.handshake = time.AfterFunc(timeout, func() { conn.cut(errSilent) })
	return conn
}

// SinceOutage returns the connection's age if no server could be reached before it, and otherwise zero.
func (conn *Conn) SinceOutage() time.Duration {
	if !conn.afterOutage {
		return 0
	}
	return time.Since(conn.born)
}

// Dead is closed when the connection has died.
func (conn *Conn) Dead() <-chan struct{} { return conn.dead }

// SessionOver is closed when the session has expired, or has been given up.
func (conn *Conn) SessionOver() <-chan struct{} { return conn.session.ctx.Done() }

// Alive reports whether the connection is still of use.
func (conn *Conn) Alive() bool {
	select {
	case <-conn.dead:
		return false
	default:
		return conn.session.ctx.Err() == nil
	}
}

// cut closes the connection, which makes the library dial again.
func (conn *Conn) cut(cause error) {
	conn.mu.Lock()
	first := conn.cause == nil
	if first {
		conn.cause = cause
		close(conn.dead)
	}
	conn.mu.Unlock()
	if first {
		_ = conn.raw.Close() // It is being abandoned.
		conn.session.connDied(conn, cause)
	}
}

// enter counts a call, unless the connection is dead.
func (conn *Conn) enter() bool {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	alive := conn.Alive()
	if alive {
		conn.calls.Add(1)
	}
	return alive
}

func (conn *Conn) lost() error {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	cause := conn.cause
	if cause == nil {
		cause = errSessionOver
	}
	return fmt.Errorf("%w to %s: %w", ErrLinkLost, conn.Server, cause)
}

// call is send for a small request.
func call[T any](ctx context.Context, conn *Conn, do func(*zk.Conn) (T, error)) (T, error) {
	return send(ctx, conn, 0, do)
}

// send runs a library call, which takes no context, on its own goroutine. It
// leaves a server that is silent for too much of the caller's time.
func send[T any](ctx context.Context, conn *Conn, size int, do func(*zk.Conn) (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	var none T
	if err := ctx.Err(); err != nil {
		return none, err
	}
	release, err := conn.takeSlot(ctx, size)
	if err != nil {
		return none, err
	}
	if !conn.enter() {
		release()
		return none, fmt.Errorf("%w, so %w", conn.lost(), ErrNotSent)
	}
	done := make(chan result, 1)
	answered := conn.expectAnswer(conn.silenceTimeout(ctx))
	go func() {
		defer conn.calls.Done()
		// The request is ahead of others until it is answered, even if its caller has left.
		defer release()
		value, err := do(conn.session.library)
		answered()
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		// A reply from after the connection's death may be to a voided request.
		if !conn.Alive() {
			return none, conn.lost()
		}
		return r.value, r.err
	case <-conn.dead:
		return none, conn.lost()
	case <-ctx.Done():
		return none, fmt.Errorf("%s has not answered: %w", conn.Server, ctx.Err())
	}
}

// expectAnswer cuts the connection if the server stays silent for too long, even after
// the caller has given up. A server that answers other calls is busy, not gone.
func (conn *Conn) expectAnswer(timeout time.Duration) (answered func()) {
	sent := time.Since(conn.born)
	var timer *time.Timer
	var mu sync.Mutex
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(timeout, func() {
		mu.Lock()
		defer mu.Unlock()
		switch silent := time.Since(conn.born) - max(sent, time.Duration(conn.heard.Load())); {
		case timer == nil || !conn.Alive():
		case silent < timeout:
			timer.Reset(timeout - silent)
		default:
			conn.session.latency.observe(timeout)
			conn.cut(errSilent)
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
		if conn.Alive() {
			conn.session.latency.observe(time.Since(conn.born) - sent)
		}
	}
}

// latency remembers the slowest recent call, so that a server that is always
// slow is not taken for a silent one.
type latency struct{ slowest atomic.Int64 }

func (conn *latency) observe(took time.Duration) {
	conn.slowest.Store(max(int64(took), conn.slowest.Load()/8*7))
}

// silenceTimeout leaves most of the caller's time for trying another server.
func (conn *Conn) silenceTimeout(ctx context.Context) time.Duration {
	deadline, ok := ctx.Deadline()
	if !ok {
		return time.Hour // The library notices after two thirds of the session timeout.
	}
	// A deadline may have been used up in a queue, so no call has much less than a fresh renewal.
	least := conn.session.client.renewalInterval()
	// One of low priority waits until a renewal has gone out, which judges for itself.
	if !isLowPriority(ctx) {
		least /= 3
	}
	return max(time.Until(deadline)/5, least, time.Duration(conn.session.latency.slowest.Load())*3/2, 25*time.Millisecond)
}
