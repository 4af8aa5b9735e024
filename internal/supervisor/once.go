//go:build linux || darwin

package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/member"
)

// ErrStopped keeps a script from taking a command that was cut short for one that has done its work.
var ErrStopped = errors.New("told to stop before the command had finished")

// runOnce runs the command for one term.
func (s *Supervisor) runOnce(ctx context.Context) error {
	var cutShort error
	err := s.member.RunOnce(ctx, s.config.Wait, func(ctx context.Context, term *member.Term) member.Outcome {
		outcome := s.work(ctx, term)
		switch cause := cmp.Or(context.Cause(ctx), term.Check(), errors.New(outcome.Reason)); {
		case outcome.Leave:
			// The command has ended by itself.
		case errors.Is(cause, election.ErrLeaving):
			cutShort = ErrStopped
		default:
			cutShort = fmt.Errorf("the lock was lost before the command had finished: %w", cause)
		}
		return outcome
	})
	if err != nil && ctx.Err() != nil {
		return ErrStopped
	}
	return cmp.Or(cutShort, err)
}
