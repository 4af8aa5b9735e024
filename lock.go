package baton

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/baton-ha/baton/internal/member"
)

// ErrLocked means that [Group.Lock] has given up: another holds the group, or an
// operator has paused it or cordoned the ID.
var ErrLocked = member.ErrLocked

// LockConfig describes one call of [Group.Lock]. Its zero value is ready to use.
type LockConfig struct {
	// ID names the caller in the status and the history. It defaults to the host's
	// name and the PID, and need not be unique.
	ID string
	// Lease, StopTimeout and OnOverrun are as in [Config].
	Lease, StopTimeout time.Duration
	OnOverrun          func()
	// Wait is how long to wait for another holder. Zero is until ctx is done, and a
	// negative value is not at all. The lease of a holder that has died is always waited out.
	Wait time.Duration
}

// Lock takes the group's term once, calls work on the calling goroutine, and releases
// the term when that has returned. Callers are served in order of arrival. It is not reentrant.
//
// It returns the error of work. If the lock is lost, the context of work ends, and Lock
// fails with [ErrTermLost], or [ErrHandover] if an operator has asked for that, whatever
// work returns. If work was never called, the error is [ErrLocked], that of ctx, or the store's.
func (g *Group) Lock(ctx context.Context, config LockConfig, work func(ctx context.Context, term *Term) error) error {
	m, err := g.newMember(Config{ID: config.ID, Lease: config.Lease, StopTimeout: config.StopTimeout, OnOverrun: config.OnOverrun}, true)
	if err != nil {
		return err
	}
	var result error
	err = m.RunOnce(ctx, cmp.Or(config.Wait, member.Forever), func(ctx context.Context, term *member.Term) member.Outcome {
		result = work(ctx, (*Term)(term))
		outcome := member.Outcome{Clean: true, Reason: reasonFinished}
		if result != nil {
			outcome = member.Outcome{Reason: reasonFailed}
		}
		// After a freeze, the clock knows of the loss before the context does.
		if cause := cmp.Or(term.Check(), context.Cause(ctx)); cause != nil && !errors.Is(cause, ErrLeaving) {
			if outcome.Reason = ""; errors.Is(result, context.Canceled) || errors.Is(result, cause) {
				result, outcome.Clean = nil, true
			}
			result = errors.Join(cause, result)
		}
		return outcome
	})
	return cmp.Or(result, err)
}
