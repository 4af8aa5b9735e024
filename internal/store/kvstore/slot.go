package kvstore

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/retry"
)

const (
	minTimeout, maxTimeout = 250 * time.Millisecond, 3 * time.Second
	// maxStretch doublings of the timeout let a slow server be reached at all.
	maxStretch = 4
	firstPause = 5 * time.Millisecond
)

// connection is a Conn in use. Any error ends it, so that no later call on it can overtake
// one whose outcome is unknown.
type connection struct {
	// Conn is that of hosts.own.
	Conn
	hosts  *hosts
	number uint64
	born   time.Time
	alive  context.Context
	end    context.CancelCauseFunc
	// afterOutage is set if the dial before its own failed.
	afterOutage bool
	// origin is what the first probe found.
	origin probe
	// first is set on a second connection, which ends with that one.
	first *connection

	// Only the call whose turn it is uses these. passedBarrier is set by the first replication barrier.
	probe         probe
	passedBarrier bool
}

func (c *connection) Commit(ctx context.Context, batch Batch) ([]bool, error) {
	if batch.Durable {
		if err := c.hosts.checkAlone(ctx); err != nil {
			return nil, err
		}
	}
	return c.Conn.Commit(ctx, batch)
}

func (c *connection) Close() { c.hosts.close() }

// slot has one connection at a time, which it dials when a call needs one.
type slot struct {
	*driver
	// turn is full while a call is under way. Those that wait for it are served in order.
	turn chan struct{}

	// driver.mu guards the rest.
	current *connection
	count   uint64
	// dialing is closed when the dial under way has ended.
	dialing chan struct{}
	failure error
	backoff retry.Backoff
	// stretch lasts until no request has been slow for a while.
	stretch  int
	lastSlow time.Time
}

func newSlot(d *driver) *slot {
	return &slot{driver: d, turn: make(chan struct{}, 1), backoff: retry.Backoff{First: firstPause}}
}

// timeout is how long a silent server is waited for. It leaves a holder the time to connect again. It needs d.mu.
func (d *driver) timeout() time.Duration {
	return min(max(cmp.Or(d.shortestLease, time.Hour)/4, minTimeout), maxTimeout)
}

// try gives a request its deadline, and the next one more time if it has used that up.
func (s *slot) try(ctx context.Context, request func(context.Context) error) error {
	s.mu.Lock()
	usual := s.timeout()
	limit := usual << s.stretch
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	began := time.Now()
	err := request(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	took := time.Since(began)
	if took > usual/2 {
		s.lastSlow = time.Now()
	}
	switch {
	case err != nil && took > limit*3/4:
		s.stretch = min(s.stretch+1, maxStretch)
		if deadline, _ := ctx.Deadline(); !time.Now().Before(deadline) {
			// A caller must not take this for its own deadline.
			return fmt.Errorf("the server did not answer within %v", limit)
		}
	case err == nil && time.Since(s.lastSlow) > 4*limit:
		s.stretch = 0
	}
	return err
}

// noteCommit ends the stretch once a swap has been quick. After an outage, the longer timeout would
// otherwise use up the time that a holder needs to connect again in the next. It needs d.mu.
func (s *slot) noteCommit(took time.Duration) {
	if took < s.timeout()/2 {
		s.stretch = 0
	}
}

// live returns the connection, or nil. It needs d.mu.
func (s *slot) live() *connection {
	if s.current == nil || s.current.alive.Err() != nil {
		return nil
	}
	return s.current
}

// connect waits for the connection that serves this slot's calls, and returns the slot that
// owns it. It gives up at once only if a person must step in.
func (s *slot) connect(ctx context.Context) (*slot, *connection, error) {
	for tried := (*slot)(nil); ; {
		s.mu.Lock()
		owner, first := s, s.first.live()
		// The second connection needs the first. Observers have no term to protect, and do without it.
		if first == nil || s.shortestLease == 0 {
			owner, first = s.first, nil
		}
		c, failure := owner.live(), owner.failure
		if c != nil {
			s.mu.Unlock()
			return owner, c, nil
		} else if tried == owner && store.Permanent(failure) {
			s.mu.Unlock()
			return nil, nil, failure
		}
		dialing := owner.startDial(first)
		s.mu.Unlock()
		select {
		case <-dialing:
			tried = owner
		case <-s.open.Done():
			return nil, nil, store.ErrClosed
		case <-ctx.Done():
			return nil, nil, s.unanswered(ctx.Err())
		}
	}
}

// unanswered explains why a caller's time has run out.
func (s *slot) unanswered(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if failure := cmp.Or(s.first.failure, s.failure); failure != nil {
		return fmt.Errorf("no connection: %w (%w)", failure, err)
	}
	return fmt.Errorf("the server has not answered: %w", err)
}

// call makes requests in its turn. They go on if the caller gives up, because breaking
// them off would cost every other caller the connection.
func call[T any](ctx context.Context, s *slot, requests func(context.Context, *connection) (T, error)) (none T, err error) {
	if err := s.usable(ctx); err != nil {
		return none, err
	}
	s, c, err := s.connect(ctx)
	if err != nil {
		return none, err
	}
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return none, s.unanswered(ctx.Err())
	}
	if err := cmp.Or(s.usable(ctx), context.Cause(c.alive)); err != nil {
		<-s.turn
		return none, err
	}
	var value T
	done := make(chan error, 1)
	go func() {
		defer func() { <-s.turn }()
		err := s.try(c.alive, func(ctx context.Context) (err error) {
			value, err = requests(ctx, c)
			return err
		})
		if err != nil {
			c.first.endIfMoved(err)
			c.end(err)
			// A request that the connection's end has cut short knows no cause.
			err = context.Cause(c.alive)
		}
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil && s.open.Err() != nil {
			err = store.ErrClosed
		}
		return value, err
	case <-ctx.Done():
		return none, s.unanswered(ctx.Err())
	}
}

// do is call, for requests without a result.
func (s *slot) do(ctx context.Context, requests func(context.Context, *connection) error) error {
	_, err := call(ctx, s, func(ctx context.Context, c *connection) (struct{}, error) { return struct{}{}, requests(ctx, c) })
	return err
}

func (d *driver) usable(ctx context.Context) error {
	if d.open.Err() != nil {
		return store.ErrClosed
	}
	return ctx.Err()
}
