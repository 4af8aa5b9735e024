package zkstore

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/zk"
)

const (
	removalTimeout = 10 * time.Second
	removalPause   = 500 * time.Millisecond
)

// ownSeats holds, by process, the prefixes of the seats that a handle may have in the store.
// A prefix finds a seat whose create reply was lost, and misses a later one of the same process.
type ownSeats struct {
	mu       sync.Mutex
	prefixes map[string][]string
}

func (o *ownSeats) add(process, prefix string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.prefixes == nil {
		o.prefixes = make(map[string][]string)
	}
	o.prefixes[process] = append(o.prefixes[process], prefix)
}

func (o *ownSeats) forget(process string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.prefixes, process)
}

func (o *ownSeats) takeAll() (all []string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, prefixes := range o.prefixes {
		all = append(all, prefixes...)
	}
	clear(o.prefixes)
	return all
}

// removeAbandoned removes a closed handle's seats, however long the store is out of reach.
// The session may outlive the outage, and each such seat would delay every takeover.
func (s *Store) removeAbandoned(g *group) {
	prefixes := g.own.takeAll()
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(prefixes) == 0 || s.open.Err() != nil {
		return
	}
	s.removing.Go(func() {
		for s.open.Err() == nil {
			if err := g.removePrefixed(s.open, prefixes); err == nil || store.Permanent(err) {
				return
			}
			select {
			case <-time.After(removalPause):
			case <-s.open.Done():
			}
		}
	})
}

func (g *group) removePrefixed(ctx context.Context, prefixes []string) error {
	ctx, cancel := context.WithTimeout(ctx, removalTimeout)
	defer cancel()
	_, err := withLink(ctx, g.client, func(link *zk.Conn) (none struct{}, err error) {
		names, err := children(ctx, link, g.members, nil)
		for _, name := range names {
			if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
				_, failure := link.Commit(ctx, zk.Delete(g.members+"/"+name, zk.AnyVersion))
				err = errors.Join(err, ignoreMissing(failure))
			}
		}
		return none, err
	})
	return err
}
