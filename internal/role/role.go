// Package role takes a term through its life: the takeover delay, acceptance, fencing,
// promotion, the work, the drain of holds, and demotion. Between terms it follows the active member.
//
// [Machine] decides what comes next, and has no goroutines, clock or I/O. Its driver
// carries out each action, through a [Role], and reports back. The machine promises that:
//
//  1. The work starts only after every fence and the promotion have succeeded.
//  2. No fence, promotion or work starts once the term has been told to stop.
//  3. Every promotion, even one that failed, is followed by a demotion.
//  4. The election hears that the term has ended, and so may release it, only after the
//     work has returned, the holds have ended or the term has, and the demotion was tried.
//  5. A demotion that failed keeps the member from standing until a retry has succeeded.
//     So does one that an earlier process left undone.
//  6. Under a hands-off pause a demotion is put off, but stays pending, and the term ends unclean.
//  7. A term that is not accepted has fenced and promoted nothing, and is owed no fence.
package role

import (
	"context"

	"github.com/baton-ha/baton/internal/format"
)

// Role is what a term switches on and off. T is the driver's type for a term.
// A call must be safe to repeat. Only Check and Progress are ever called beside another.
type Role[T any] interface {
	// Steps says which of the other methods may be called.
	Steps() Steps
	// Accept declines the term by failing.
	Accept(ctx context.Context, term T) error
	// Fence makes sure that an earlier holder can do no more harm.
	Fence(ctx context.Context, term T, id, address string) error
	// Promote makes the service active.
	Promote(ctx context.Context, term T) error
	// Demote undoes Promote, even one that failed. The term may be over, or an earlier process's.
	Demote(ctx context.Context, term T) error
	// Check returns nil if the service is fit to be active.
	Check(ctx context.Context) error
	// Follow makes the service a standby of another member's.
	Follow(ctx context.Context, id, address string, token int64) error
	// Progress says how up to date the service is.
	Progress(ctx context.Context) (int64, error)
}

// Steps are those that a role has. They matter even if they would do nothing: a member
// with a fence makes its group require one, and one that demotes must look up its past.
type Steps struct{ Accept, Fence, Promote, Demote, Follow, Check, Progress bool }

// The names of the steps in logs and in the history.
const (
	HookFence   = "fence"
	HookPromote = "on-active"
	HookFollow  = "on-follow"
	HookDemote  = format.HookStandby
)
