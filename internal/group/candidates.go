package group

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

// Candidates lists the registrations in the order in which they try for the role: by
// Options.Order, then priority, then arrival. The caller must not change the list. With
// watch set, the next arrival or removal is notified. The end of a long list may be up to
// a second old.
func (h *Handle) Candidates(ctx context.Context, watch bool) ([]format.Registration, error) {
	if watch {
		h.watch(format.MembersChanged)
	}
	// Members share the cache and the listings, so what may be stale stays out of both.
	if store.StaleFlag(ctx) != nil {
		members, err := h.driver.Members(ctx, h.name, store.MemberQuery{Watch: watch})
		slices.SortStableFunc(members.Registrations, format.ByPriority)
		return members.Registrations, err
	}
	var list []format.Registration
	var err error
	// Readings come as new registrations, which the cache would not show in time.
	if !h.options.Progress {
		list, err = h.cached(ctx, watch)
	}
	if list == nil && err == nil {
		query := store.MemberQuery{Watch: watch}
		if h.options.Lease > 0 {
			query.Spare = holderOf
		}
		found, unanswered := h.listings.Do(ctx, query)
		list, err = found.list, cmp.Or(unanswered, found.err)
	}
	if err != nil || h.options.Order == nil && !h.options.Progress {
		return list, err
	}
	return h.order(ctx, list)
}

// holderOf keeps the holder's registration from being removed as dead. Its term may have
// outlasted a late heartbeat.
func holderOf(data store.Blob) (process string, ok bool) {
	record, _ := decode("", data)
	if record != nil && record.State == format.Held {
		process = record.Process
	}
	return process, record != nil
}

type listing struct {
	list []format.Registration
	err  error
}

// list answers all the queries with one listing.
func (g *shared) list(ctx context.Context, queries []store.MemberQuery) []listing {
	var joined store.MemberQuery
	for _, query := range queries {
		if joined.Watch = joined.Watch || query.Watch; query.Spare != nil {
			joined.Spare = query.Spare
		}
	}
	g.mu.Lock()
	g.cache.beginFill(joined.Watch)
	g.mu.Unlock()
	members, err := g.driver.Members(ctx, g.name, joined)
	slices.SortStableFunc(members.Registrations, format.ByPriority)
	g.mu.Lock()
	defer g.mu.Unlock()
	if err != nil {
		g.cache.drop()
	} else {
		g.cache.fill(members.Registrations)
		g.fireMisplaced(members.Registrations)
	}
	if g.cache.unwatched {
		g.noteUnwatched()
	}
	return slices.Repeat([]listing{{slices.Clip(members.Registrations), err}}, len(queries))
}

// cached returns the cache's list, or nil if there is none. It asks the store only about the
// other clients' members among the first few, whose turn could be next.
func (h *Handle) cached(ctx context.Context, watch bool) ([]format.Registration, error) {
	for {
		h.mu.Lock()
		list, foreign, atHead := h.cache.read()
		h.mu.Unlock()
		if len(foreign) == 0 {
			return list, nil
		}
		// A holder that has just gone to the back still asks for a watch, which would wake it at the next six handovers.
		found, err := h.find(ctx, foreign, watch && atHead)
		if err != nil || len(found.Registrations) == len(foreign) {
			return list, err
		}
		if len(found.Registrations) == 0 && len(foreign) == headLength {
			// So many have gone that a listing is quicker.
			return nil, nil
		}
	}
}

// find returns those of the registrations that exist, and takes the others out of the cache.
func (h *Handle) find(ctx context.Context, wanted []format.Registration, watch bool) (store.Members, error) {
	found, err := h.driver.Members(ctx, h.name, store.MemberQuery{Only: wanted, Watch: watch})
	if err != nil {
		return found, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range wanted {
		if !slices.ContainsFunc(found.Registrations, func(other format.Registration) bool { return other.Key == r.Key }) {
			h.cache.remove(r)
		}
	}
	return found, nil
}

// Watch reports whether all of the targets exist, and notifies when one is removed or the
// policy changes. It spares the members of a large group from watching the list and the record.
func (h *Handle) Watch(ctx context.Context, targets format.Targets) (format.Presence, error) {
	wanted := append([]format.Registration{}, targets.Registrations...)
	if targets.Marker {
		wanted = append(wanted, store.Marker)
	}
	h.watch(format.PolicyChanged, wanted...)
	found, err := h.find(ctx, wanted, true)
	return format.Presence{Present: err == nil && len(found.Registrations) == len(wanted), Session: found.Session}, err
}

// Describe returns the members of those registrations that still exist, by key.
func (h *Handle) Describe(ctx context.Context, registrations []format.Registration) (map[string]format.Member, error) {
	members := make(map[string]format.Member)
	if len(registrations) == 0 {
		return members, nil
	}
	found, err := h.driver.Members(ctx, h.name, store.MemberQuery{Only: registrations, Describe: true})
	maps.Copy(members, found.Described)
	return members, err
}

// order returns a copy of the list with what only the members' descriptions can tell.
func (h *Handle) order(ctx context.Context, list []format.Registration) ([]format.Registration, error) {
	h.mu.Lock()
	known := h.described
	h.mu.Unlock()
	members, err := h.Describe(ctx, slices.DeleteFunc(slices.Clone(list), func(r format.Registration) bool { return known[r.Key].Process != "" }))
	if err != nil {
		return nil, err
	}
	for _, r := range list {
		if member, ok := known[r.Key]; ok {
			members[r.Key] = member
		}
	}
	h.mu.Lock()
	h.described = members
	h.mu.Unlock()
	// A ranked member whose registration has just gone has probably replaced it, and must still be waited for.
	list = slices.DeleteFunc(slices.Clone(list), func(r format.Registration) bool { return members[r.Key].Process == "" && !format.Ranked(r.Process) })
	for i, r := range list {
		list[i].Progress = members[r.Key].Progress
	}
	if order := h.options.Order; order != nil {
		slices.SortStableFunc(list, func(a, b format.Registration) int { return order(members[a.Key], members[b.Key]) })
	}
	return list, nil
}
