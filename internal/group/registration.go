package group

import (
	"context"
	"errors"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/retry"
)

// maxDelivery is how long Linux goes on resending what was written to a socket.
const maxDelivery = 16 * time.Minute

// registrations is what a handle knows of those of one process.
type registrations struct {
	// only is set if there is known to be no other.
	only format.Registration
	// mayLand is set once a Register has failed on its way, and so could still be applied.
	mayLand bool
}

// Register adds a member at the end of the list until its session ends, and removes any
// other registration that this client has made for its process.
func (h *Handle) Register(ctx context.Context, member format.Member) (format.Registered, error) {
	h.mu.Lock()
	h.holding = false
	h.mu.Unlock()
	return h.Reregister(ctx, member)
}

// Reregister is Register for a member whose term, if it has one, goes on.
func (h *Handle) Reregister(ctx context.Context, member format.Member) (format.Registered, error) {
	abandoned := h.client.reclaim(process{h.name, member.Process})
	h.mu.Lock()
	known, replace := h.registered[member.Process]
	if !replace {
		known = new(registrations)
		h.registered[member.Process] = known
	}
	known.mayLand = known.mayLand || abandoned != nil && abandoned.mayLand
	h.cache.remove(known.only)
	known.only = format.Registration{}
	h.mu.Unlock()

	registered, err := h.driver.Register(ctx, h.name, member, replace || abandoned != nil)
	h.mu.Lock()
	defer h.mu.Unlock()
	if err != nil {
		known.mayLand = known.mayLand || !store.Permanent(err) && !errors.Is(err, store.ErrBusy)
		return registered, err
	}
	if known.only = registered.Registration; h.cache.add(known.only) {
		h.fire(format.MembersChanged)
	}
	return registered, nil
}

// Unregister removes a registration or, if it has no key, all those of its process.
func (h *Handle) Unregister(ctx context.Context, target format.Registration) error {
	h.mu.Lock()
	known := h.registered[target.Process]
	// A key spares the store a search of the list.
	if target.Key == "" && known != nil && known.only.Key != "" && !known.mayLand {
		target = known.only
	}
	h.mu.Unlock()
	if err := h.driver.Unregister(ctx, h.name, target); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if known != nil && target.Covers(format.Registration{Process: target.Process, Key: known.only.Key}) {
		if target = known.only; !known.mayLand {
			delete(h.registered, target.Process)
		}
	}
	if h.cache.remove(target) {
		h.fire(format.MembersChanged)
	}
	return nil
}

type process struct{ group, name string }

// removal is the work of removing the registrations of a member that has left.
type removal struct {
	mayLand bool
	cancel  context.CancelFunc
	done    chan struct{}
}

// abandon removes a process's registrations, however long the store is out of reach. The
// session may outlive the outage, and each of them would delay every takeover. It needs c.mu.
func (c *Client) abandon(p process, mayLand bool) {
	if c.open.Err() != nil {
		return
	}
	ctx, cancel := context.WithCancel(c.open)
	r := &removal{mayLand, cancel, make(chan struct{})}
	c.removals[p] = r
	go func() {
		defer close(r.done)
		defer cancel()
		backoff := retry.Backoff{First: 100 * time.Millisecond, Max: 5 * time.Second}
		for until := time.Now().Add(maxDelivery); ; {
			err := retry.Do(ctx, backoff, store.Permanent, func() error {
				return c.driver.Unregister(ctx, p.group, format.Registration{Process: p.name})
			})
			if err != nil || !mayLand || time.Now().After(until) || !retry.Sleep(ctx, backoff.Next()) {
				break
			}
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.removals[p] == r {
			delete(c.removals, p)
		}
	}()
}

// reclaim ends a process's removal, if it has one, so that it cannot hit the next registration.
func (c *Client) reclaim(p process) *removal {
	c.mu.Lock()
	r := c.removals[p]
	c.mu.Unlock()
	if r != nil {
		r.cancel()
		<-r.done
	}
	return r
}
