package election

import (
	"context"

	"github.com/baton-ha/baton/internal/format"
)

// Group is what a driver needs of a store to answer a [Call].
type Group interface {
	Read(ctx context.Context, watch bool) (format.Snapshot, error)
	Swap(ctx context.Context, swap format.Swap) (format.Revision, error)
	Register(ctx context.Context, member format.Member) (format.Registered, error)
	Reregister(ctx context.Context, member format.Member) (format.Registered, error)
	Unregister(ctx context.Context, registration format.Registration) error
	Candidates(ctx context.Context, watch bool) ([]format.Registration, error)
	Watch(ctx context.Context, targets format.Targets) (format.Presence, error)
}

// Perform makes the call. It is for drivers: the machine itself does no I/O.
func (call Call) Perform(ctx context.Context, group Group) Reply {
	reply := Reply{ID: call.ID}
	switch call.Op {
	case OpRead:
		reply.Snapshot, reply.Err = group.Read(ctx, call.Watch)
	case OpSwap:
		reply.Revision, reply.Err = group.Swap(ctx, call.Swap)
	case OpRegister:
		register := group.Register
		if call.News {
			register = group.Reregister
		}
		reply.Registered, reply.Err = register(ctx, call.Member)
	case OpUnregister:
		reply.Err = group.Unregister(ctx, call.Registration)
	case OpCandidates:
		reply.Candidates, reply.Err = group.Candidates(ctx, call.Watch)
	case OpWatch:
		reply.Presence, reply.Err = group.Watch(ctx, call.Targets)
	}
	return reply
}
