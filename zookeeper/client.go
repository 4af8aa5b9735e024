package zookeeper

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-ha/baton/internal/support/logqueue"
	"github.com/baton-ha/baton/internal/zk"
)

// DefaultSessionTimeout is the session timeout without [WithSessionTimeout].
const DefaultSessionTimeout = 10 * time.Second

// Client keeps a session with an ensemble, and opens another when that expires. It
// is safe for concurrent use.
type Client struct {
	session *zk.Client
	name    string
	log     *slog.Logger

	// life is done, with ErrClosed, once Close is called.
	life    context.Context
	end     context.CancelCauseFunc
	mu      sync.Mutex
	running sync.WaitGroup

	states states
	// contenders counts the holders and waiters. While there are any, heartbeats confirm the session.
	contenders atomic.Int64
	// registered has the paths of the registrations.
	registered sync.Map
}

// Open returns a client for a connect string, such as "zk1,zk2,zk3/chroot" or the
// same after "zk://". It connects in the background. All paths are below the chroot,
// which is created when a node needs it.
func Open(connect string, options ...Option) (*Client, error) {
	s := settings{timeout: DefaultSessionTimeout}
	for _, option := range options {
		if option.apply != nil {
			option.apply(&s)
		}
	}
	if s.timeout < 100*time.Millisecond || s.timeout > time.Hour {
		return nil, fmt.Errorf("a session timeout of %v is out of range; choose one from 100ms to 1h", s.timeout)
	}
	if s.Logger == nil {
		s.Logger = slog.Default()
	}
	s.Logger = logqueue.New(s.Logger)
	config, err := zk.ParseURL(connect, s.Options)
	if err != nil {
		return nil, err
	}
	config.SessionTimeout = s.timeout
	c := &Client{session: zk.New(config), name: config.String(), log: s.Logger}
	c.states.now, c.states.readers = Connecting, make(map[*stateReader]bool)
	c.life, c.end = context.WithCancelCause(context.Background())
	c.spawn(c.trackState)
	return c, nil
}

// String names the ensemble and the chroot, without any credentials.
func (c *Client) String() string { return c.name }

// Close ends the session, which removes its ephemeral nodes at once if a server is
// in reach. Release any holds first, because Close does not wait for their work.
func (c *Client) Close() error {
	c.mu.Lock()
	c.end(ErrClosed)
	c.mu.Unlock()
	c.running.Wait()
	c.session.Close()
	logqueue.Flush(c.log)
	return nil
}

// spawn runs work that ends with the client's life, and that Close waits for.
func (c *Client) spawn(work func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() == nil {
		c.running.Go(work)
	} else {
		go work()
	}
}

// bind returns a context that also ends with the client. It has no deadline, which
// the session would take as reason to drop the connection that others rely on.
func (c *Client) bind(ctx context.Context) (context.Context, func()) {
	bound, cancel := context.WithCancelCause(c.life)
	if ctx.Err() != nil {
		cancel(ctx.Err())
	}
	stop := context.AfterFunc(ctx, func() { cancel(ctx.Err()) })
	return bound, func() { stop(); cancel(nil) }
}
