package group

import (
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

// recheckedByRenewal is the longest lease whose renewals come as often as a store's rechecks.
const recheckedByRenewal = 20 * time.Second

// watching is what one handle waits to hear of. Each watch fires once. It is set before the
// read that it goes with, or a change in between would be missed.
type watching struct {
	record, list, policy bool
	// processes only grows until they fire, because an abandoned call may run after a later one.
	processes []string
}

// watchers finds the handles that wait for a change, without a look at those that do not.
type watchers struct {
	record, list []*Handle
	process      map[string][]*Handle
}

func (h *Handle) watchRecord() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.watching.record {
		h.watching.record, h.watchers.record = true, append(h.watchers.record, h)
	}
}

func (h *Handle) watchList() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.watching.list {
		h.watching.list, h.watchers.list = true, append(h.watchers.list, h)
	}
}

func (h *Handle) watchRegistrations(registrations []format.Registration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.watching.policy = true; h.watchers.process == nil {
		h.watchers.process = make(map[string][]*Handle)
	}
	for _, r := range registrations {
		if !slices.Contains(h.watching.processes, r.Process) {
			h.watching.processes = append(h.watching.processes, r.Process)
			h.watchers.process[r.Process] = append(h.watchers.process[r.Process], h)
		}
	}
}

// unwatch needs h.mu, as do the functions that fire.
func (h *Handle) unwatch() {
	h.watchers.record, h.watchers.list = without(h.watchers.record, h), without(h.watchers.list, h)
	h.unwatchProcesses()
}

func (h *Handle) unwatchProcesses() {
	for _, process := range h.watching.processes {
		if h.watchers.process[process] = without(h.watchers.process[process], h); len(h.watchers.process[process]) == 0 {
			delete(h.watchers.process, process)
		}
	}
	h.watching.processes = nil
}

func without(handles []*Handle, h *Handle) []*Handle {
	return slices.DeleteFunc(handles, func(other *Handle) bool { return other == h })
}

// notify passes a store's notification on to the handles that wait for it.
func (g *shared) notify(n store.Notification) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if n.Recheck {
		g.cache.noteUnwatched()
		g.recheck()
	}
	if n.Change&format.Reconnected != 0 {
		g.cache.drop()
		for _, h := range g.handles {
			h.fire(format.Reconnected)
		}
	}
	if n.Change&format.PolicyChanged != 0 {
		for _, h := range g.handles {
			if h.watching.policy {
				h.watching.policy = false
				h.fire(format.PolicyChanged)
			}
		}
	}
	if n.Change&format.RecordChanged != 0 {
		g.fireRecord()
	}
	if n.Change&format.MembersChanged == 0 {
		return
	}
	if n.Process != store.Marker.Process {
		g.cache.noteUnwatched()
		g.fireList()
	}
	if n.Process != "" {
		g.fireProcess(n.Process, everyHandle)
	} else if !n.ListOnly {
		g.fireAnyProcess(everyHandle)
	}
}

func everyHandle(*Handle) bool { return true }

// recheck stands in for lost notifications. It spares holders, whose renewals would show
// a change of policy as soon, and of which one client may have thousands.
func (g *shared) recheck() {
	due := func(h *Handle) bool { return !h.holding || h.options.Lease > recheckedByRenewal }
	for _, h := range g.handles {
		if due(h) && (h.watching.policy || h.watching.record) {
			h.fire(format.RecordChanged)
		}
	}
	if slices.ContainsFunc(g.watchers.list, due) {
		g.fireList()
	}
	g.fireAnyProcess(due)
}

func (h *Handle) fire(change format.Change) {
	if h.options.Notify != nil {
		h.options.Notify(change)
	}
}

func (g *shared) fireRecord() {
	for _, h := range g.watchers.record {
		h.watching.record = false
		h.fire(format.RecordChanged)
	}
	g.watchers.record = g.watchers.record[:0]
}

func (g *shared) fireList() {
	for _, h := range g.watchers.list {
		h.watching.list = false
		h.fire(format.MembersChanged)
	}
	g.watchers.list = g.watchers.list[:0]
}

// fireProcess ends all of a handle's watches on processes, since it will set them anew.
func (g *shared) fireProcess(process string, due func(*Handle) bool) {
	for _, h := range slices.Clone(g.watchers.process[process]) {
		if due(h) {
			h.unwatchProcesses()
			h.fire(format.MembersChanged)
		}
	}
}

// fireAnyProcess is for a change that may concern any registration. Of a long list it wakes
// only the first few that are watched: the turn of the rest cannot come before theirs.
func (g *shared) fireAnyProcess(due func(*Handle) bool) {
	if len(g.cache.list) <= longList {
		for _, h := range g.handles {
			if len(h.watching.processes) > 0 && due(h) {
				h.unwatchProcesses()
				h.fire(format.MembersChanged)
			}
		}
		return
	}
	var first []string
	for _, r := range g.cache.list {
		if !r.Unhealthy && len(g.watchers.process[r.Process]) > 0 {
			if first = append(first, r.Process); len(first) == headLength {
				break
			}
		}
	}
	for _, process := range first {
		g.fireProcess(process, due)
	}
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
			if listed && h.options.Order == nil && slices.ContainsFunc(h.watching.processes, func(other string) bool { return position[other] > own }) {
				h.unwatchProcesses()
				h.fire(format.MembersChanged)
			}
		}
	}
}
