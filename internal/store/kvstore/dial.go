package kvstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/baton-ha/baton/internal/support/retry"
)

// errMoved marks the news that the first connection may no longer be on the one primary.
var errMoved = errors.New("the primary has changed")

// endIfMoved is given the errors of a second connection, and ends the first if that must not go on with its server.
func (first *connection) endIfMoved(err error) {
	if first != nil && errors.Is(err, errMoved) {
		first.end(err)
	}
}

// startDial needs d.mu. It is given the first connection if this is to be the second.
func (s *slot) startDial(first *connection) <-chan struct{} {
	if s.dialing != nil || s.live() != nil {
		return s.dialing
	}
	s.backoff.Max = s.timeout() / 4
	var pause time.Duration
	// A server that takes connections and then fails each call must be spared too.
	if s.current != nil && time.Since(s.current.born) > time.Second {
		s.backoff.Reset()
	} else if s.current != nil || s.failure != nil {
		pause = s.backoff.Next()
	}
	s.current = nil
	if s.spawn(func() { s.keep(first, pause) }) {
		s.dialing = make(chan struct{})
	}
	return s.dialing
}

// keep dials a connection after a pause, and closes it when it has ended.
func (s *slot) keep(first *connection, pause time.Duration) {
	parent := s.open
	if first != nil {
		parent = first.alive
	}
	retry.Sleep(parent, pause)
	var c *connection
	err := s.try(parent, func(ctx context.Context) (err error) {
		c, err = s.dialUntilAnswered(ctx, first)
		return err
	})
	first.endIfMoved(err)
	s.mu.Lock()
	if err == nil {
		s.current, s.count = c, s.count+1
		c.number, c.born, c.afterOutage = s.count, time.Now(), c.afterOutage || s.failure != nil
		if c.alive, c.end = context.WithCancelCause(parent); first == nil {
			s.follow(c)
		}
	}
	close(s.dialing)
	s.dialing, s.failure = nil, err
	s.mu.Unlock()
	if err != nil {
		return
	}
	if first == nil {
		s.watches.NotifyAll(reconnected)
	}
	<-c.alive.Done()
	// The call under way ends with the connection.
	s.turn <- struct{}{}
	<-s.turn
	c.Close()
	if first != nil {
		// The server may have gone or been demoted. If so, the probe ends the first connection too.
		_ = s.first.do(first.alive, func(ctx context.Context, first *connection) error { return first.learn(ctx) })
	}
}

// dialUntilAnswered starts more dials beside a silent one, up to four at a time, if terms may depend
// on it. A dial that began in an outage can stay silent long after that has ended.
func (d *driver) dialUntilAnswered(ctx context.Context, first *connection) (*connection, error) {
	d.mu.Lock()
	timeout, urgent := d.timeout(), first == nil && d.shortestLease > 0
	d.mu.Unlock()
	if !urgent {
		return d.dial(ctx, first)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	won, failed, decided := make(chan *connection), make(chan error, 1), make(chan struct{})
	defer close(decided)
	attempt := func(ctx context.Context, extra bool) error {
		c, err := d.dial(ctx, nil)
		if err == nil {
			c.afterOutage = extra
			select {
			case won <- c:
			case <-decided:
				c.Close()
			}
		}
		return err
	}
	d.background.Go(func() { failed <- attempt(ctx, false) })
	for ticks := time.Tick(timeout / 4); ; {
		select {
		case c := <-won:
			return c, nil
		case err := <-failed:
			return nil, err
		case <-ticks:
			d.background.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, timeout)
				defer cancel()
				_ = attempt(ctx, true) // A server may refuse these only because there are several.
			})
		}
	}
}

func (d *driver) dial(ctx context.Context, first *connection) (*connection, error) {
	hosts, err := dialPrimary(ctx, d.hosts)
	if err != nil {
		return nil, err
	}
	c := &connection{Conn: hosts.own.conn, hosts: hosts, first: first}
	if err = c.learn(ctx); err == nil && first != nil {
		err = d.checkSameServer(ctx, c)
	}
	if err != nil {
		c.Close()
	}
	return c, err
}

// checkSameServer fails unless a new second connection has reached the server of the first. A proxy
// or a floating address may lead elsewhere by now, and a checkpoint from there could be out of date.
func (d *driver) checkSameServer(ctx context.Context, second *connection) (err error) {
	here, there := second.origin, second.first.origin
	same := here.ID == there.ID && !here.promotedSince(there)
	if same && here.ID == "" {
		same, err = d.seesWrite(ctx, second)
	}
	if err == nil && !same {
		return fmt.Errorf("%w: a new connection has reached another server", errMoved)
	}
	return err
}

// seesWrite is for a server that hides its ID. Both connections have found a primary,
// which copies nobody, so the first sees a write of the second's only if they share it.
func (d *driver) seesWrite(ctx context.Context, second *connection) (bool, error) {
	key := Key{marks, "connection~" + newID()}
	if err := edit(ctx, second, false, Edit{Key: key, Data: mark()}); err != nil {
		return false, err
	}
	found, err := d.first.get(ctx, key)
	return len(found) > 0, cmp.Or(err, edit(ctx, second, false, Edit{Key: key}))
}
