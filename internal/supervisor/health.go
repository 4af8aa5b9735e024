//go:build linux || darwin

package supervisor

import (
	"context"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/support/retry"
)

// unhealthy is the reason for a stop that matches baton.ErrUnhealthy.
type unhealthy string

func (e unhealthy) Error() string      { return string(e) }
func (unhealthy) Is(target error) bool { return target == baton.ErrUnhealthy }

// checkCommand gives up the term if its command turns unhealthy before ctx is done.
func (s *Supervisor) checkCommand(ctx context.Context, term *baton.Term) {
	if s.health.Probe == nil || s.config.Command.Empty() || !retry.Sleep(ctx, s.config.HealthGrace) {
		return
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s.health.Monitor(ctx, nil, func(verdict error) {
		s.log.Warn("the command is unhealthy", "error", verdict)
		term.Resign(unhealthy(format.CheckReason(verdict)))
		stop()
	})
}

// stillHealthy checks a sidecar's service once. A hold that closes because the
// service has died looks like that of a job that has finished.
func (s *Supervisor) stillHealthy() bool {
	if s.health.Probe == nil {
		return true
	}
	err := s.health.Once(context.Background())
	if err != nil {
		s.log.Warn("the service failed its check at the term's end, so its jobs may not have finished", "error", err)
	}
	return err == nil
}
