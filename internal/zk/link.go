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

// Link is one connection of one session. Once it has died, its calls fail.
type Conn struct {
	// Number and Session count this client's links and sessions, from 1.
	Number, Session uint64
	// Server is the host and port as they were named.
	Server string
	// Timeout is the session timeout that the server granted.
	Timeout time.Duration
	// Owner is the session's ID, which its ephemeral nodes show.
	Owner int64

	session     *session
	conn        net.Conn
	patience    time.Duration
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

func newLink(s *session, conn net.Conn, server string, patience time.Duration) *Conn {
	l := &Conn{
		Session: s.number, Server: server, session: s, conn: conn, patience: patience,
		born: time.Now(), restores: s.watching.Load(), restored: make(chan struct{}), dead: make(chan struct{}),
		slots: semaphore.NewWeighted(lowPriorityBytes),
	}
	l.contacts.vouched = clock.Now()
	l.handshake = time.AfterFunc(patience, func() { l.cut(errSilent) })
	return l
}

// SinceOutage returns the link's age if no server could be reached before it, and otherwise zero.
func (l *Conn) SinceOutage() time.Duration {
	if !l.afterOutage {
		return 0
	}
	return time.Since(l.born)
}

// Dead is closed when the connection has died.
func (l *Conn) Dead() <-chan struct{} { return l.dead }

// SessionOver is closed when the session has expired, or has been given up.
func (l *Conn) SessionOver() <-chan struct{} { return l.session.ctx.Done() }

// Alive reports whether the link is still of use.
func (l *Conn) Alive() bool {
	select {
	case <-l.dead:
		return false
	default:
		return l.session.ctx.Err() == nil
	}
}

// cut closes the connection, which makes the library dial again.
func (l *Conn) cut(cause error) {
	l.mu.Lock()
	first := l.cause == nil
	if first {
		l.cause = cause
		close(l.dead)
	}
	l.mu.Unlock()
	if first {
		_ = l.conn.Close() // It is being abandoned.
		l.session.linkDied(l, cause)
	}
}

// enter counts a call, unless the link is dead.
func (l *Conn) enter() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	alive := l.Alive()
	if alive {
		l.calls.Add(1)
	}
	return alive
}

func (l *Conn) lost() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	cause := l.cause
	if cause == nil {
		cause = errSessionOver
	}
	return fmt.Errorf("%w to %s: %w", ErrLinkLost, l.Server, cause)
}

// call is send for a small request.
func call[T any](ctx context.Context, l *Conn, do func(*zk.Conn) (T, error)) (T, error) {
	return send(ctx, l, 0, do)
}

// send runs a library call, which takes no context, on its own goroutine. It
// leaves a server that is silent for too much of the caller's time.
func send[T any](ctx context.Context, l *Conn, size int, do func(*zk.Conn) (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	var none T
	if err := ctx.Err(); err != nil {
		return none, err
	}
	release, err := l.takeSlot(ctx, size)
	if err != nil {
		return none, err
	}
	if !l.enter() {
		release()
		return none, fmt.Errorf("%w, so %w", l.lost(), ErrNotSent)
	}
	done := make(chan result, 1)
	answered := l.expectAnswer(l.silenceTimeout(ctx))
	go func() {
		defer l.calls.Done()
		// The request is ahead of others until it is answered, even if its caller has left.
		defer release()
		value, err := do(l.session.conn)
		answered()
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		// A reply from after the link's death may be to a voided request.
		if !l.Alive() {
			return none, l.lost()
		}
		return r.value, r.err
	case <-l.dead:
		return none, l.lost()
	case <-ctx.Done():
		return none, fmt.Errorf("%s has not answered: %w", l.Server, ctx.Err())
	}
}

// expectAnswer cuts the link if the server stays silent for too long, even after
// the caller has given up. A server that answers other calls is busy, not gone.
func (l *Conn) expectAnswer(patience time.Duration) (answered func()) {
	sent := time.Since(l.born)
	var timer *time.Timer
	var mu sync.Mutex
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(patience, func() {
		mu.Lock()
		defer mu.Unlock()
		switch silent := time.Since(l.born) - max(sent, time.Duration(l.heard.Load())); {
		case timer == nil || !l.Alive():
		case silent < patience:
			timer.Reset(patience - silent)
		default:
			l.session.latency.observe(patience)
			l.cut(errSilent)
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
		if l.Alive() {
			l.session.latency.observe(time.Since(l.born) - sent)
		}
	}
}

// latency remembers the slowest recent call, so that a server that is always
// slow is not taken for a silent one.
type latency struct{ slowest atomic.Int64 }

func (l *latency) observe(took time.Duration) {
	l.slowest.Store(max(int64(took), l.slowest.Load()/8*7))
}

// silenceTimeout leaves most of the caller's time for trying another server.
func (l *Conn) silenceTimeout(ctx context.Context) time.Duration {
	deadline, ok := ctx.Deadline()
	if !ok {
		return time.Hour // The library notices after two thirds of the session timeout.
	}
	timeout := max(time.Until(deadline)/5, time.Duration(l.session.latency.slowest.Load())*3/2, 25*time.Millisecond)
	if isLowPriority(ctx) {
		// By then a renewal has gone out, which judges for itself.
		timeout = max(timeout, l.session.client.renewalInterval())
	}
	return timeout
}
