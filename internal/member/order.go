package member

import (
	"context"
	"slices"
	"sync"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

// ordered is a group whose line is sorted by the user's function.
type ordered struct {
	store.Group
	order func(a, b format.Member) int

	mu sync.Mutex
	// members saves reading a seat twice, as seats never change.
	members map[string]format.Member
}

func (o *ordered) Line(ctx context.Context, watch bool) ([]format.Seat, error) {
	seats, err := o.Group.Line(ctx, watch)
	if err != nil {
		return nil, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	unknown := slices.DeleteFunc(slices.Clone(seats), func(s format.Seat) bool { return o.members[s.Key].Process != "" })
	members, err := o.Describe(ctx, unknown)
	if err != nil {
		return nil, err
	}
	for _, seat := range seats {
		if known, ok := o.members[seat.Key]; ok {
			members[seat.Key] = known
		}
	}
	o.members = members
	seats = slices.DeleteFunc(seats, func(s format.Seat) bool { return members[s.Key].Process == "" })
	slices.SortStableFunc(seats, election.ByPriority)
	slices.SortStableFunc(seats, func(a, b format.Seat) int { return o.order(members[a.Key], members[b.Key]) })
	return seats, nil
}
