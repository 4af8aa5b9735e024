package zk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/errgroup"
)

const (
	// A new session costs the server a commit, and no term waits for it.
	newSessionTimeout = time.Second
	closeTimeout      = 500 * time.Millisecond
)

// session is one zk.Conn, which is never allowed to open a second session.
type session struct {
	client *Client
	number uint64
	asked  time.Duration
	// ctx is done when the session is over for this client.
	ctx context.Context
	end context.CancelFunc
	// library may be used once connected is closed.
	library   *zk.Conn
	connected chan struct{}
	watches   watchTable
	latency   latency
	opening   sync.WaitGroup

	authenticated atomic.Bool
	// ownACL admits the credentials alone, once learnDigest has found it.
	ownACL atomic.Pointer[[]ACL]
	// watching is set once the library holds a watch, and so will restore
	// watches on every later connection.
	watching  atomic.Bool
	safeUntil atomic.Int64
	// zxid is that of the last reply on an open connection.
	zxid atomic.Uint64

	mu sync.Mutex
	// dialed is the latest connection, and lastOpen the latest that callers were given.
	dialed, lastOpen *Conn
	downSince        time.Time
	expiry           *time.Timer
}

func newSession(client *Client, number uint64, timeout time.Duration) *session {
	s := &session{client: client, number: number, asked: timeout, connected: make(chan struct{}), downSince: time.Now()}
	s.ctx, s.end = context.WithCancel(context.Background())
	return s
}

func (s *session) run() {
	library, events, err := zk.Connect([]string{"unused:1"}, s.asked,
		zk.WithHostProvider(provider{s.ctx}), zk.WithDialer(s.dial), zk.WithEventCallback(s.handle),
		zk.WithLogger(silence{}), zk.WithLogInfo(false))
	if err != nil {
		panic("baton: zk.Connect fails only for an empty server list: " + err.Error())
	}
	s.library = library
	close(s.connected)

	<-s.ctx.Done()
	s.client.replace(s)
	s.mu.Lock()
	conn := s.dialed
	if s.expiry != nil {
		s.expiry.Stop()
	}
	s.mu.Unlock()
	hangUp := func() {
		if conn != nil {
			conn.cut(errSessionOver)
		}
	}
	if conn != nil && !conn.open.Load() {
		hangUp()
	}
	giveUp := time.AfterFunc(closeTimeout, hangUp)
	defer giveUp.Stop()
	go library.Close() // It waits a second for an answer that a dead connection never gives.
	for range events {
		// The library closes this channel last of all.
	}
	hangUp()
	s.opening.Wait()
}

// dial is the library's dialer. It chooses the server itself, and returns only
// with a connection or at the session's end.
func (s *session) dial(string, string, time.Duration) (net.Conn, error) {
	for s.ctx.Err() == nil {
		s.mu.Lock()
		down, resumed := time.Since(s.downSince), s.lastOpen != nil
		s.mu.Unlock()
		// Brisk while a term can still be saved, then slower for slow servers.
		timeout := min(max(s.client.shortestLease()/16, 50*time.Millisecond, down/4), 5*time.Second)
		if !resumed {
			timeout = max(timeout, newSessionTimeout)
		}
		pause := min(max(down/16, 5*time.Millisecond), 500*time.Millisecond)
		raw, server, err := s.client.servers.dialNext(s.ctx, timeout, pause)
		if err != nil {
			s.client.noteFailure(err)
			continue
		}
		conn := newConn(s, raw, server, timeout)
		s.mu.Lock()
		s.dialed = conn
		s.mu.Unlock()
		// run may have looked for a connection to cut just before this one was stored.
		if s.ctx.Err() != nil {
			conn.cut(errSessionOver)
			break
		}
		return newSocket(raw, conn), nil
	}
	return nil, errSessionOver
}

// handle gets every event. The library's own channel drops them when it is full.
func (s *session) handle(event zk.Event) {
	switch {
	case event.Type != zk.EventSession:
		s.watches.fire(event)
	case event.State == zk.StateExpired:
		s.end()
	case event.State == zk.StateHasSession:
		s.mu.Lock()
		conn := s.dialed
		s.mu.Unlock()
		conn.handshake.Stop()
		s.opening.Go(func() {
			if err := s.open(conn); err != nil {
				conn.cut(err)
			}
		})
	}
}

// open prepares a connection whose handshake is done, and publishes it.
func (s *session) open(conn *Conn) error {
	<-s.connected
	ctx, cancel := context.WithTimeout(s.ctx, 10*conn.dialTimeout)
	defer cancel()
	// A reply that came before the watches are restored would move the zxid that
	// they are restored from, and their events would be lost.
	if conn.restores {
		select {
		case <-conn.restored:
		case <-conn.dead:
		case <-ctx.Done():
			return errSilent
		}
	}
	if _, err := call(ctx, conn, s.prepare); err != nil {
		return err
	}
	s.mu.Lock()
	previous := s.lastOpen
	s.mu.Unlock()
	// Until the last connection's calls have left the library's queue, the socket must
	// go on voiding writes.
	if previous != nil {
		previous.calls.Wait()
	}

	s.mu.Lock()
	alive := conn.Alive()
	if alive {
		s.safeUntil.Store(min(s.safeUntil.Load(), int64(conn.contacts.confirmed+conn.Timeout)))
		conn.Owner = s.library.SessionID()
		conn.open.Store(true)
		s.lastOpen = conn
		if s.expiry != nil {
			s.expiry.Stop()
		}
	}
	s.mu.Unlock()
	if alive {
		s.client.publish(conn)
		if s.client.config.FollowConfig {
			s.client.followConfig(conn)
		}
	}
	return nil
}

func (s *session) prepare(library *zk.Conn) (string, error) {
	config := s.client.config
	// The library repeats credentials on later connections by itself.
	if config.User != "" && !s.authenticated.Load() {
		if err := library.AddAuth("digest", []byte(config.User+":"+config.Password)); err != nil {
			return "", fmt.Errorf("authenticate as %s: %w", config.User, err)
		}
		s.authenticated.Store(true)
	}
	// The two share a round trip, for which a dead member's guard is waiting.
	var watch errgroup.Group
	if !s.watching.Load() {
		// This watch never fires. It makes restoring the first step of every reconnect.
		watch.Go(func() error {
			_, _, _, err := library.ExistsW(voidPath)
			if err == nil {
				s.watching.Store(true)
			}
			return err
		})
	}
	// A server that lags would show older data than the last one did.
	_, err := library.Sync("/")
	return "", cmp.Or(watch.Wait(), err)
}

// connDied starts the session's own clock: no server tells a client that it
// cannot reach, or that it refuses for having seen a higher zxid.
func (s *session) connDied(conn *Conn, cause error) {
	if !errors.Is(cause, errSessionOver) {
		s.client.noteFailure(fmt.Errorf("%s: %w", conn.Server, cause))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.ctx.Err() != nil:
	case conn == s.lastOpen:
		s.downSince = time.Now()
		s.expiry = time.AfterFunc(conn.Timeout, s.end)
	case s.lastOpen == nil && s.expiry == nil && conn.greeted.Load():
		s.expiry = time.AfterFunc(conn.Timeout, s.end)
	}
}

// provider leaves the choice of server to dial.
type provider struct{ session context.Context }

func (provider) Init([]string) error { return nil }
func (provider) Len() int            { return 1 }
func (provider) Connected()          {}

// Next reports the end of a round only when the session is over: that is the one
// place where the library sleeps, and where it notices Close.
func (p provider) Next() (string, bool) { return "", p.session.Err() != nil }

type silence struct{}

func (silence) Printf(string, ...any) {}
