package memstore

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

type handle struct {
	*Server
	client  *Client
	name    string
	watcher store.Watcher
	closed  bool
}

// locked runs a call as the server would: alone, and only for a connected client.
func locked[T any](ctx context.Context, h *handle, call func() (T, error)) (T, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var none T
	if h.client.down != nil {
		return none, h.client.down
	}
	if err := ctx.Err(); err != nil {
		return none, err
	}
	return call()
}

// peek returns the group's data without leaving a trace of a group that has none.
func (h *handle) peek() *groupData {
	if data := h.groups[h.name]; data != nil {
		return data
	}
	return new(groupData)
}

func (h *handle) revision() format.Revision {
	data := h.peek()
	return format.Revision{Epoch: data.epoch, Version: strconv.FormatInt(data.version, 10), Connection: h.client.link}
}

func (h *handle) Read(ctx context.Context, watch bool) (format.Snapshot, error) {
	return locked(ctx, h, func() (format.Snapshot, error) {
		if watch {
			h.watcher.WatchRecord()
		}
		record := h.peek().record
		trace := record == nil && h.groups[h.name] != nil
		return format.Snapshot{Revision: h.revision(), Record: record, Remnant: trace, Session: h.client.session, Recovery: h.recovery()}, nil
	})
}

func (h *handle) Swap(ctx context.Context, swap format.Swap) (format.Revision, error) {
	return locked(ctx, h, func() (format.Revision, error) {
		if swap.From.Revision != h.revision() {
			return format.Revision{}, store.ErrConflict
		}
		data := h.data(h.name)
		if data.record == nil {
			data.epoch = h.nextUnique()
		}
		data.record, data.written = &swap.To, h.now()
		data.version++
		if swap.Takes() || swap.Releases() {
			h.removeMarker(h.name)
		}
		if swap.Takes() {
			data.marker = new(h.client.owner())
		}
		if past, ok := swap.Retires(); ok {
			data.history[past.Slot()] = past
		}
		if swap.UpdatesPolicy() {
			h.tell(h.name, (*store.Watcher).PolicyChanged)
		}
		h.tell(h.name, (*store.Watcher).RecordChanged)
		return h.revision(), nil
	})
}

func (h *handle) Register(ctx context.Context, member format.Member) (format.Registered, error) {
	return locked(ctx, h, func() (format.Registered, error) {
		h.removeSeats(h.name, func(s seat) bool { return s.member.Process == member.Process })
		data, key := h.data(h.name), h.nextUnique()
		data.seats = append(data.seats, seat{key: key, member: member, owner: h.client.owner(), taker: h})
		h.tell(h.name, func(w *store.Watcher) { w.SeatChanged(key) })
		return format.Registered{Registration: member.Registration(key), Session: h.client.session}, nil
	})
}

func (h *handle) Unregister(ctx context.Context, doomed format.Registration) error {
	_, err := locked(ctx, h, func() (struct{}, error) {
		h.removeSeats(h.name, func(s seat) bool { return doomed.Covers(s.member.Registration(s.key)) })
		return struct{}{}, nil
	})
	return err
}

func (h *handle) Candidates(ctx context.Context, watch bool) ([]format.Registration, error) {
	return locked(ctx, h, func() ([]format.Registration, error) {
		if watch {
			h.watcher.WatchLine()
		}
		var seats []format.Registration
		for _, s := range h.peek().seats {
			seats = append(seats, s.member.Registration(s.key))
		}
		return seats, nil
	})
}

func (h *handle) Watch(ctx context.Context, targets format.Targets) (format.Presence, error) {
	return locked(ctx, h, func() (format.Presence, error) {
		data, watched := h.peek(), slices.Clone(targets.Registrations)
		if targets.Marker {
			watched = append(watched, format.Registration{Key: markerKey})
		}
		present := h.watcher.WatchSeats(watched, func(key string) bool {
			return key == markerKey && data.marker != nil || slices.ContainsFunc(data.seats, func(s seat) bool { return s.key == key })
		})
		return format.Presence{Present: present, Session: h.client.session}, nil
	})
}

func (h *handle) Describe(ctx context.Context, seats []format.Registration) (map[string]format.Member, error) {
	return locked(ctx, h, func() (map[string]format.Member, error) {
		members := make(map[string]format.Member)
		for _, s := range h.peek().seats {
			if slices.Contains(seats, s.member.Registration(s.key)) {
				members[s.key] = s.member
			}
		}
		return members, nil
	})
}

func (h *handle) History(ctx context.Context) ([]format.HistoryEntry, error) {
	return locked(ctx, h, func() ([]format.HistoryEntry, error) { return slices.Collect(maps.Values(h.peek().history)), nil })
}

func (h *handle) Inspect(ctx context.Context) (format.Inspection, error) {
	return locked(ctx, h, func() (format.Inspection, error) {
		data := h.peek()
		inspection := format.Inspection{Snapshot: format.Snapshot{Revision: h.revision(), Record: data.record}, Age: h.now() - data.written}
		for _, s := range data.seats {
			inspection.Members = append(inspection.Members, s.member)
		}
		return inspection, nil
	})
}

func (h *handle) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.handles = slices.DeleteFunc(h.handles, func(other *handle) bool { return other == h })
	if h.closed = true; h.client.down == nil {
		h.client.removeAbandoned()
	}
}
