package zk

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/baton-ha/baton/internal/support/clock"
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
	// ReadOnly is set if the server has no quorum, so that its data may be stale. Session is then zero.
	ReadOnly bool
	// Old is set if the server may be older than 3.6, and so lack multi-read and persistent watches.
	Old bool

	session     *session
	raw         net.Conn
	afterOutage bool
	// open is set once the watches are restored, just before callers get the connection.
	open atomic.Bool
	zxid atomic.Int64
	// heard is when the server last sent anything. It and the other times here count from born.
	born     time.Time
	heard    atomic.Int64
	contacts contacts
	slots    *semaphore.Weighted
	// life ends, with the cause, when the connection dies.
	life context.Context
	kill context.CancelCauseFunc

	mu  sync.Mutex
	xid int32
	// pending are the calls that have no reply yet, in the order of their sending.
	pending []*call
	// unsent are the frames that wait for the socket. Whoever sets writing takes them.
	unsent  []byte
	writing bool
	flush   Signal
	// silence runs checkSilence at silenceDue.
	silence              *time.Timer
	silenceDue, lastSent time.Duration
}

func newConn(s *session, raw net.Conn, server string) *Conn {
	conn := &Conn{
		Session: s.number, Server: server, session: s, raw: raw, born: time.Now(),
		slots: semaphore.NewWeighted(lowPriorityBytes), flush: NewSignal(),
	}
	conn.life, conn.kill = context.WithCancelCause(context.Background())
	conn.contacts.confirmed = clock.Now()
	return conn
}

func (conn *Conn) age() time.Duration { return time.Since(conn.born) }

// SinceOutage returns the connection's age if no server could be reached before it, and otherwise zero.
func (conn *Conn) SinceOutage() time.Duration {
	if !conn.afterOutage {
		return 0
	}
	return conn.age()
}

// Zxid returns the latest transaction that the server is known to have applied.
func (conn *Conn) Zxid() int64 { return conn.zxid.Load() }

// Dead is closed when the connection has died.
func (conn *Conn) Dead() <-chan struct{} { return conn.life.Done() }

// SessionOver is closed when the session has expired, or has been given up.
func (conn *Conn) SessionOver() <-chan struct{} { return conn.session.ctx.Done() }

// Alive reports whether the connection is still of use.
func (conn *Conn) Alive() bool { return conn.life.Err() == nil && conn.session.ctx.Err() == nil }

// cut closes the connection. It takes no lock, and leaves the rest to the session's goroutine.
func (conn *Conn) cut(cause error) {
	conn.kill(cause)
	_ = conn.raw.Close() // It is being abandoned.
}

func (conn *Conn) lost() error {
	cause := context.Cause(conn.life)
	if cause == nil {
		cause = errSessionOver
	}
	return fmt.Errorf("%w to %s: %w", ErrLinkLost, conn.Server, cause)
}
