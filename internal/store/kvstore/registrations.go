package kvstore

import (
	"context"
	"time"

	"github.com/baton-ha/baton/internal/format"
)

// registration is what this client knows of the seat of one of its processes. The client's
// heartbeat keeps any of its seats alive, so it must remove those that no member wants.
type registration struct {
	handle *group
	// key is that of the seat that is wanted, or empty.
	key string
	// stale is set if another may be stored.
	stale bool
	// failed is when a Register last failed on its way. It may still be applied later.
	failed time.Time
}

// maxDelivery is how long Linux goes on resending what was written to a socket.
const maxDelivery = 16 * time.Minute

func (r registration) mayLand() bool { return time.Since(r.failed) < maxDelivery }

type registrationID struct{ group, process string }

func (g *group) track(process string, change func(*registration)) {
	g.store.mu.Lock()
	defer g.store.mu.Unlock()
	g.store.track(registrationID{g.name, process}, change)
}

// track needs s.mu.
func (s *Store) track(id registrationID, change func(*registration)) {
	r := s.registrations[id]
	change(&r)
	if r.key == "" && !r.stale && !r.mayLand() {
		delete(s.registrations, id)
		return
	}
	if s.registrations[id] = r; !r.stale {
		return
	}
	if s.cleanUp == nil {
		s.cleanUp = make(chan struct{}, 1)
		s.spawn(s.removeAbandoned)
	}
	select {
	case s.cleanUp <- struct{}{}:
	default:
	}
}

// abandon passes over the seats of other clients, whose members may be active by the time of a retry.
func (g *group) abandon(target format.Registration, stillStored bool) {
	g.track(target.Process, func(r *registration) {
		if r.key != "" && (target.Key == "" || target.Key == r.key) {
			r.key, r.stale = "", r.stale || stillStored
		}
	})
}

// abandonAll needs s.mu. A member that leaves during an outage may not get as far as Unregister.
func (g *group) abandonAll() {
	for id, r := range g.store.registrations {
		if r.handle == g && r.key != "" {
			g.store.track(id, func(r *registration) { r.key, r.stale = "", true })
		}
	}
}

func (s *Store) removeAbandoned() {
	for pause := minPatience; ; {
		select {
		case <-s.cleanUp:
			pause = minPatience
		case <-time.After(pause):
			pause = min(2*pause, maxRecheck)
		case <-s.open.Done():
			return
		}
		for name, processes := range s.doubtful() {
			g := &group{store: s, name: name}
			// After a failure they are still doubtful.
			_ = do(s.open, s, func(ctx context.Context, l *link) error { return g.removeUnwanted(ctx, l, processes) })
		}
	}
}

// doubtful returns, by group, the processes that may have an unwanted seat.
func (s *Store) doubtful() map[string][]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	processes := make(map[string][]string)
	for id, r := range s.registrations {
		if r.stale || !r.failed.IsZero() {
			processes[id.group] = append(processes[id.group], id.process)
		}
	}
	return processes
}

func (g *group) removeUnwanted(ctx context.Context, l *link, processes []string) error {
	wanted := make(map[string]string)
	g.store.mu.Lock()
	for _, process := range processes {
		wanted[process] = g.store.registrations[registrationID{g.name, process}].key
	}
	g.store.mu.Unlock()
	err := g.removeIf(ctx, l, processes, func(s seat) bool { return s.Session == g.store.session && s.Key != wanted[s.Process] })
	if err != nil {
		return err
	}
	for _, process := range processes {
		// A seat that was abandoned meanwhile has been spared.
		g.track(process, func(r *registration) {
			if r.stale = r.key != wanted[process]; !r.mayLand() {
				r.failed = time.Time{}
			}
		})
	}
	return nil
}
