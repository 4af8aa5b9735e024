package zk

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-ha/baton/internal/zk/proto"
)

const (
	// A new session costs the server a commit, and no term waits for it.
	newSessionTimeout = time.Second
	closeTimeout      = 500 * time.Millisecond
	// deniedPause keeps wrong credentials from flooding a server or a KDC.
	deniedPause = time.Second
)

// session is one of ZooKeeper's, over one connection after another.
type session struct {
	client  *Client
	servers *rotation
	number  uint64
	asked   time.Duration
	// readOnly sessions are only for servers without a quorum, and are made anew on each connection.
	readOnly bool
	// ctx is done when the session is over for this client.
	ctx     context.Context
	end     context.CancelFunc
	watches watchTable
	latency latency
	// ownACL admits the credentials alone, once learnACL has found it.
	ownACL    atomic.Pointer[[]ACL]
	safeUntil atomic.Int64

	// These belong to run. granted is what the server knows the session by, and zxid the latest that callers may have seen.
	granted   proto.Session
	zxid      int64
	downSince time.Time
	// old is set once a server has hung up at a request of ZooKeeper 3.6.
	old bool

	mu sync.Mutex
	// lastOpen is the latest connection that callers were given.
	lastOpen *Conn
	// expiry runs while there is none.
	expiry *time.Timer
}

func newSession(client *Client, servers *rotation, number uint64, timeout time.Duration) *session {
	s := &session{client: client, servers: servers, number: number, asked: timeout, downSince: time.Now()}
	s.ctx, s.end = context.WithCancel(context.Background())
	return s
}

func (s *session) run() {
	defer s.client.replace(s)
	defer s.stopExpiry()
	for denied := false; s.ctx.Err() == nil; {
		down := time.Since(s.downSince)
		// Brisk while a term can still be saved, then slower for slow servers.
		timeout := min(max(s.client.shortestLease()/16, 50*time.Millisecond, down/4), 5*time.Second)
		if s.lastOpen == nil {
			timeout = max(timeout, newSessionTimeout)
		}
		pause := min(max(down/16, 5*time.Millisecond), 500*time.Millisecond)
		if denied {
			pause = deniedPause
		}
		raw, server, err := s.servers.dialNext(s.ctx, timeout, pause)
		wasOpen := false
		if err == nil {
			conn := newConn(s, raw, server)
			err, wasOpen = fmt.Errorf("%s: %w", server, s.serve(conn, timeout)), conn.open.Load()
		}
		if denied = errors.Is(err, ErrDenied); s.ctx.Err() == nil {
			s.client.noteFailure(err, wasOpen)
		}
	}
}

// serve is the whole life of a connection. It returns why that has ended.
func (s *session) serve(conn *Conn, timeout time.Duration) error {
	if err := s.greet(conn, timeout); err != nil {
		conn.cut(err)
		return err
	}
	var running sync.WaitGroup
	var failure error
	running.Go(conn.writeRequests)
	running.Go(func() {
		if failure = s.open(conn, timeout); failure != nil {
			conn.cut(failure)
		} else if s.client.config.FollowConfig && !s.readOnly {
			s.client.followConfig(conn)
		}
	})
	running.Go(func() { s.closeAtEnd(conn) })
	conn.readReplies()
	running.Wait()
	// Replies from before the watches were restored would move the zxid past events that were never sent.
	if conn.open.Load() && !s.readOnly {
		s.zxid, s.downSince = max(s.zxid, conn.Zxid()), time.Now()
	}
	s.startExpiry(conn.Timeout)
	// A server that refuses something then hangs up, which may be noticed first.
	if failure != nil && !errors.Is(failure, ErrLinkLost) && !errors.Is(failure, context.Canceled) {
		return failure
	}
	return context.Cause(conn.life)
}

// closeAtEnd has the server delete the session's ephemeral nodes at once.
func (s *session) closeAtEnd(conn *Conn) {
	select {
	case <-conn.Dead():
	case <-s.ctx.Done():
		giveUp := time.AfterFunc(closeTimeout, func() { conn.cut(errSessionOver) })
		defer giveUp.Stop()
		<-conn.post(proto.Request{Op: proto.OpCloseSession}, closeTimeout).done
		conn.cut(errSessionOver)
	}
}

// startExpiry starts the session's own clock: no server tells a client that it
// cannot reach, or that it refuses for having seen a higher zxid.
func (s *session) startExpiry(timeout time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.expiry == nil && !s.readOnly {
		s.expiry = time.AfterFunc(timeout, s.end)
	}
}

func (s *session) stopExpiry() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.expiry != nil {
		s.expiry.Stop()
		s.expiry = nil
	}
}
