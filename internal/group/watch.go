package group

import (
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

// recheckedByRenewal is the longest lease whose renewals come as often as a store's rechecks.
const recheckedByRenewal = 20 * time.Second

// watch waits for the next change of the record, the list or the policy, and for the removal of
// any of the registrations. It comes before the read that it goes with, or a change in between
// would be missed.
func (h *Handle) watch(change format.Change, registrations ...format.Registration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.watching |= change
	for _, r := range registrations {
		if !slices.Contains(h.processes, r.Process) {
			h.processes = append(h.processes, r.Process)
			h.watchers[r.Process] = append(h.watchers[r.Process], h)
		}
	}
}

// notify passes a store's notification on to the handles that wait for it.
func (g *shared) notify(n store.Notification) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if n.Recheck {
		g.noteUnwatched()
		g.recheck()
	}
	if n.Change&format.Reconnected != 0 {
		g.cache.drop()
		for _, h := range g.handles {
			h.options.Notify(format.Reconnected)
		}
	}
	if change := n.Change & (format.PolicyChanged | format.RecordChanged); change != 0 {
		g.fire(change)
	}
	if n.Change&format.MembersChanged == 0 {
		return
	}
	if n.Process != store.Marker.Process {
		g.noteUnwatched()
		g.fire(format.MembersChanged)
	}
	var concerned []*Handle
	if n.Process != "" {
		concerned = slices.Clone(g.watchers[n.Process])
	} else if !n.ListOnly {
		concerned = g.firstWatchers()
	}
	for _, h := range concerned {
		h.fireProcesses()
	}
}

// recheck stands in for lost notifications. It spares holders, whose renewals would show
// a change of policy as soon, and of which one client may have thousands. Like all that
// follows, it needs g.mu.
func (g *shared) recheck() {
	due := func(h *Handle) bool { return !h.holding || h.options.Lease > recheckedByRenewal }
	for _, h := range g.handles {
		if due(h) && h.watching&(format.PolicyChanged|format.RecordChanged) != 0 {
			h.options.Notify(format.RecordChanged)
		}
	}
	if slices.ContainsFunc(g.handles, func(h *Handle) bool { return due(h) && h.watching&format.MembersChanged != 0 }) {
		g.fire(format.MembersChanged)
	}
	for _, h := range g.firstWatchers() {
		if due(h) {
			h.fireProcesses()
		}
	}
}

// fire ends the handles' watches for a change, and notifies those that had one.
func (g *shared) fire(change format.Change) {
	for _, h := range g.handles {
		if watched := h.watching & change; watched != 0 {
			h.watching &^= watched
			h.options.Notify(watched)
		}
	}
}

// fireProcesses ends all of a handle's watches on processes, since it will set them anew.
func (h *Handle) fireProcesses() {
	if len(h.processes) > 0 {
		h.unwatchProcesses()
		h.options.Notify(format.MembersChanged)
	}
}

func (h *Handle) unwatchProcesses() {
	for _, process := range h.processes {
		h.watchers[process] = slices.DeleteFunc(h.watchers[process], func(other *Handle) bool { return other == h })
		if len(h.watchers[process]) == 0 {
			delete(h.watchers, process)
		}
	}
	h.processes = nil
}

// firstWatchers returns the handles to wake for a change that may concern any registration. Of a long
// list, those are the watchers of the first few that are watched: no other turn can come before theirs.
func (g *shared) firstWatchers() (handles []*Handle) {
	if len(g.cache.list) <= longList {
		return g.handles
	}
	watched := 0
	for _, r := range g.cache.list {
		if watchers := g.watchers[r.Process]; !r.Unhealthy && len(watchers) > 0 {
			handles = append(handles, watchers...)
			if watched++; watched == headLength {
				break
			}
		}
	}
	return handles
}

// noteUnwatched is called once the store may not report the next change of the list. Nothing would
// then tell those who read the cache of what it has missed, so they are woken when it expires.
func (g *shared) noteUnwatched() {
	g.cache.unwatched = true
	if !g.cache.usable() || g.cache.timed {
		return
	}
	g.cache.timed = true
	time.AfterFunc(time.Until(g.cache.expires), func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.fire(format.MembersChanged)
	})
}

// fireMisplaced wakes the members that watch one who has turned out to be behind them. The cache
// can put those that registered together in another order than the store, and the first would sleep through its turn.
func (g *shared) fireMisplaced(list []format.Registration) {
	if len(g.handles) == 1 {
		return
	}
	position := make(map[string]int, len(list))
	for i, r := range list {
		position[r.Process] = i
	}
	for _, h := range g.handles {
		for process := range h.registered {
			own, listed := position[process]
			if listed && h.options.Order == nil && slices.ContainsFunc(h.processes, func(other string) bool { return position[other] > own }) {
				h.fireProcesses()
			}
		}
	}
}
