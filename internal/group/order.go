package group

import (
	"context"
	"slices"
	"sync"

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

func (o *ordered) Candidates(ctx context.Context, watch bool) ([]format.Registration, error) {
	seats, err := o.Group.Candidates(ctx, watch)
	if err != nil {
		return nil, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	unknown := slices.DeleteFunc(slices.Clone(seats), func(s format.Registration) bool { return o.members[s.Key].Process != "" })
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
	seats = slices.DeleteFunc(seats, func(s format.Registration) bool { return members[s.Key].Process == "" })
	slices.SortStableFunc(seats, format.ByPriority)
	slices.SortStableFunc(seats, func(a, b format.Registration) int { return o.order(members[a.Key], members[b.Key]) })
	return seats, nil
}
