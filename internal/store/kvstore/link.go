package kvstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

const (
	minPatience, maxPatience = 250 * time.Millisecond, 3 * time.Second
	// maxStretch doublings of the patience let a slow server be reached at all.
	maxStretch = 4
	firstPause = 5 * time.Millisecond
)

// link is a connection with its number. Any error ends it, so that no later
// call on it can overtake one whose outcome is unknown.
type link struct {
	Conn
	number uint64
	born   time.Time
	alive  context.Context
	end    context.CancelCauseFunc
	// vouched is set once a durable write has succeeded on it.
	vouched bool
	probe   probe
	// afterOutage is set if the dial before its own failed.
	afterOutage bool
}

// dialer is the state of the one connection. It is guarded by Store.mu.
type dialer struct {
	link  *link
	links uint64
	// dialing is closed when the dial under way has ended.
	dialing chan struct{}
	failure error
	pause   time.Duration
	// stretch lasts until no request has been slow for a while.
	stretch int
	slow    time.Time
}

// patience is how long a silent server is waited for. It leaves a holder the time to connect again.
func (s *Store) patience() time.Duration {
	return min(max(cmp.Or(s.shortest, time.Hour)/4, minPatience), maxPatience)
}

// try gives a request its deadline, and the next one more time if it has used that up.
func (s *Store) try(ctx context.Context, request func(context.Context) error) error {
	s.mu.Lock()
	usual := s.patience()
	limit := usual << s.dialer.stretch
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	began := time.Now()
	err := request(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	took := time.Since(began)
	if took > usual/2 {
		s.dialer.slow = time.Now()
	}
	switch {
	case err != nil && took > limit*3/4:
		s.dialer.stretch = min(s.dialer.stretch+1, maxStretch)
		if deadline, _ := ctx.Deadline(); !time.Now().Before(deadline) {
			// A caller must not take this for its own deadline.
			return fmt.Errorf("the server did not answer within %v", limit)
		}
	case err == nil && time.Since(s.dialer.slow) > 4*limit:
		s.dialer.stretch = 0
	}
	return err
}

// connect waits for a link. It gives up at once only if a person must step in.
func (s *Store) connect(ctx context.Context) (*link, error) {
	for tried := false; ; tried = true {
		s.mu.Lock()
		d := &s.dialer
		if d.link != nil && d.link.alive.Err() == nil {
			defer s.mu.Unlock()
			return d.link, nil
		}
		failure := d.failure
		if tried && store.Permanent(failure) {
			s.mu.Unlock()
			return nil, failure
		}
		if d.dialing == nil && s.spawn(s.dial) {
			d.dialing = make(chan struct{})
		}
		dialing := d.dialing
		s.mu.Unlock()
		select {
		case <-dialing:
		case <-s.open.Done():
			return nil, store.ErrClosed
		case <-ctx.Done():
			return nil, fmt.Errorf("no connection: %w (%w)", cmp.Or(failure, errors.New("the server has not answered")), ctx.Err())
		}
	}
}

func (s *Store) dial() {
	s.mu.Lock()
	d := &s.dialer
	if d.link != nil && time.Since(d.link.born) > time.Second {
		d.pause = 0
	}
	// A server that takes connections and then fails each call must be spared too.
	pause := d.pause
	d.link, d.pause = nil, min(max(2*d.pause, firstPause), s.patience()/4)
	s.mu.Unlock()
	sleep(s.open, pause)

	l := new(link)
	err := s.try(s.open, func(ctx context.Context) (err error) {
		if l.Conn, err = s.backend.Dial(ctx); err != nil {
			return err
		}
		if err = l.learn(ctx); err != nil {
			l.Close()
		}
		return err
	})
	if err == nil {
		defer l.Close()
	}
	s.mu.Lock()
	l.number, l.born, l.afterOutage = d.links+1, time.Now(), d.failure != nil
	if d.failure = err; err == nil {
		l.alive, l.end = context.WithCancelCause(s.open)
		d.link, d.links = l, l.number
		s.follow(l)
	}
	close(d.dialing)
	d.dialing = nil
	s.mu.Unlock()
	if err != nil {
		return
	}
	for _, g := range s.handlesOf("") {
		g.watcher.Tell(format.Reconnected)
	}
	<-l.alive.Done()
	// The call under way ends with the link.
	s.turn <- struct{}{}
	<-s.turn
}

func sleep(ctx context.Context, length time.Duration) {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
}

// call makes requests in its turn. They go on if the caller gives up, because breaking
// them off would cost every member of this client its connection.
func call[T any](ctx context.Context, s *Store, requests func(context.Context, *link) (T, error)) (none T, err error) {
	if err := s.usable(ctx); err != nil {
		return none, err
	}
	l, err := s.connect(ctx)
	if err != nil {
		return none, err
	}
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return none, fmt.Errorf("the server has not answered: %w", ctx.Err())
	}
	if err := cmp.Or(s.usable(ctx), context.Cause(l.alive)); err != nil {
		<-s.turn
		return none, err
	}
	var value T
	done := make(chan error, 1)
	go func() {
		defer func() { <-s.turn }()
		err := s.try(l.alive, func(ctx context.Context) (err error) {
			value, err = requests(ctx, l)
			return err
		})
		if err != nil && !isVerdict(err) {
			l.end(err)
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
		return none, fmt.Errorf("the server has not answered: %w", ctx.Err())
	}
}

// do is call, for requests without a result.
func do(ctx context.Context, s *Store, requests func(context.Context, *link) error) error {
	_, err := call(ctx, s, func(ctx context.Context, l *link) (struct{}, error) { return struct{}{}, requests(ctx, l) })
	return err
}

// isVerdict reports whether err is this package's view of an answer, rather than a failed request.
func isVerdict(err error) bool {
	return errors.Is(err, store.ErrConflict) || errors.Is(err, store.ErrFenced) || errors.Is(err, format.ErrUnreadable) || errors.Is(err, errNoCheckpoints)
}

func (s *Store) usable(ctx context.Context) error {
	if s.open.Err() != nil {
		return store.ErrClosed
	}
	return ctx.Err()
}
