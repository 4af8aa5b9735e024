package member

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/store"
)

// serve performs each term. Between terms it repeats a last hook that is owed,
// and keeps the member out of the line meanwhile: its service may still be active.
func (l *loop) serve(work Work) {
	var (
		owedFor *Term
		retry   <-chan time.Time
		pause   time.Duration
	)
	inherited, forget := l.findInheritance()
	defer forget()
	for {
		select {
		case term, ok := <-l.terms:
			if !ok {
				return
			}
			inherited = nil
			if l.perform(term, work) {
				owedFor, pause, retry = term, firstRest, time.After(firstRest)
			}
		case <-inherited:
			l.log.Warn("this ID's last term was never released, so its service may still be active; running the on-standby hook")
			l.send(election.Bench{Benched: true})
			inherited, retry = nil, time.After(0)
		case <-retry:
			if err := l.config.Hooks.Retry(l.alive, owedFor); err == nil {
				l.log.Info("the on-standby hook has now succeeded")
				l.send(election.Bench{})
				retry = nil
			} else if l.alive.Err() == nil {
				l.HookFailed("on-standby", err)
				pause = longerRest(pause)
				retry = time.After(pause)
			}
		}
	}
}

// findInheritance returns a channel that is closed if an earlier process with this
// ID may have died without running its last hook.
func (l *loop) findInheritance() (found <-chan struct{}, stop func()) {
	if !l.config.Hooks.Inherit {
		return nil, func() {}
	}
	ctx, cancel := context.WithCancel(l.alive)
	inherited, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		group := l.store.Group(l.config.Group, store.GroupOptions{})
		defer group.Close()
		search := inheritance{group: group, self: l.Self()}
		for ctx.Err() == nil {
			unreleased, wait, err := search.look(ctx)
			if err != nil {
				wait = l.config.Lease / 4
			} else if wait == 0 {
				if unreleased {
					close(inherited)
				}
				return
			}
			select {
			case <-time.After(wait):
			case <-ctx.Done():
			}
		}
	}()
	return inherited, func() { cancel(); <-done }
}

type inheritance struct {
	group store.Group
	self  store.Member
	// held is the record under which another process had this ID at the last look.
	held *store.Record
}

// look reports whether the ID's last term went unreleased, or how long until that is known.
func (i *inheritance) look(ctx context.Context) (unreleased bool, wait time.Duration, err error) {
	seen, err := i.group.Inspect(ctx)
	if err != nil || seen.Record == nil {
		return false, 0, err
	}
	if r := seen.Record; r.ID == i.self.ID && r.Process != i.self.Process {
		left := election.TimeLeft(seen)
		switch {
		case left == 0:
			return r.State != store.Released, 0, nil
		case i.held != nil && !i.held.SameSwap(*r):
			// That process lives, and the hook would stop the service under it.
			return false, 0, nil
		}
		i.held = r
		return false, left, nil
	}
	terms, err := i.group.History(ctx)
	terms = slices.DeleteFunc(terms, func(p store.Past) bool { return p.ID != i.self.ID })
	if len(terms) == 0 {
		return false, 0, err
	}
	return slices.MaxFunc(terms, func(a, b store.Past) int { return cmp.Compare(a.Token, b.Token) }).Lapsed(), 0, nil
}
