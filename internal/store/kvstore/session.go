package kvstore

import (
	"context"
	"errors"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/retry"
)

const (
	// A session is as long as the lease, within the limits of a stock ZooKeeper.
	minSession, maxSession = 4 * time.Second, 40 * time.Second
	// closeTimeout bounds the wait for a server that is out of reach. The session then runs out instead.
	closeTimeout = 500 * time.Millisecond
)

// heartbeat is a session's entry. The session lives until that is older than its timeout.
type heartbeat struct {
	Timeout format.Millis `json:"timeout_ms"`
}

func (h heartbeat) Validate() error {
	if h.Timeout <= 0 {
		return errors.New("it has no timeout")
	}
	return nil
}

func isAlive(session Entry) bool {
	var h heartbeat
	// One of a later format is not this release's to judge.
	return format.Decode(session.Name, session.Data, &h) != nil || session.Age < h.Timeout.Duration()
}

// heartbeat begins the session if need be, makes it as long as the lease, and returns one beat.
func (d *driver) heartbeat(lease time.Duration) Edit {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.sessionTimeout == 0 {
		d.spawn(d.keepSession)
		d.spawn(d.watchHosts)
	}
	d.sessionTimeout = min(max(d.sessionTimeout, lease, minSession), maxSession)
	return Edit{Key: Key{Sessions, d.session}, Data: format.Encode(heartbeat{format.MillisOf(d.sessionTimeout)}), Lifetime: d.sessionTimeout}
}

// keepSession also deletes dead sessions. Each client does so once, which is as often as they arise.
func (d *driver) keepSession() {
	for sweep := true; ; sweep = false {
		d.mu.Lock()
		d.heartbeats.Note(d.sessionTimeout)
		pause := d.sessionTimeout / 3
		d.mu.Unlock()
		if !retry.Sleep(d.open, pause) {
			return
		}
		// Even a refusal may be mended, so only Close ends the tries.
		_ = retry.Do(d.open, retry.Backoff{First: minTimeout, Max: minTimeout}, func(err error) bool { return errors.Is(err, store.ErrClosed) }, func() error {
			return d.second.do(d.open, func(ctx context.Context, c *connection) error { return d.beat(ctx, c, sweep) })
		})
	}
}

func (d *driver) beat(ctx context.Context, c *connection, sweep bool) error {
	if d.leaving.Load() {
		return nil
	}
	writes := []Write{{Edits: []Edit{d.heartbeat(0)}}}
	if sweep {
		entries, err := c.List(ctx, []string{Sessions}, true)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if entry.Name != d.session && !isAlive(entry) {
				writes = append(writes, Write{Edits: []Edit{{Key: entry.Key}}})
			}
		}
	}
	return c.commitAll(ctx, writes)
}

// liveSessions tells which of the registrations' sessions are alive. This client's is, even if its heartbeat is late.
func (d *driver) liveSessions(ctx context.Context, c *connection, registrations []registration) (map[string]bool, error) {
	var keys []Key
	for _, r := range registrations {
		if r.Session != d.session {
			keys = append(keys, Key{Sessions, r.Session})
		}
	}
	entries, err := c.get(ctx, keys...)
	alive := map[string]bool{d.session: true}
	for key, entry := range entries {
		alive[key.Name] = isAlive(entry)
	}
	return alive, err
}

func (d *driver) endSession() {
	d.mu.Lock()
	begun := d.sessionTimeout > 0 && d.first.live() != nil
	d.mu.Unlock()
	if d.leaving.Swap(true) || !begun {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = d.second.do(ctx, func(ctx context.Context, c *connection) error {
		return edit(ctx, c, false, Edit{Key: Key{Sessions, d.session}})
	})
}
