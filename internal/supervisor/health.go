//go:build linux || darwin

package supervisor

import (
	"context"
	"time"
)

// checkCommand returns a channel that is closed if the running command turns unhealthy.
func (s *Supervisor) checkCommand(ctx context.Context) (unhealthy <-chan struct{}, stop func()) {
	if s.health.Probe == nil || s.config.Command.Empty() {
		return nil, func() {}
	}
	failed := make(chan struct{})
	ctx, stop = context.WithCancel(ctx)
	go func() {
		select {
		case <-time.After(s.config.HealthGrace):
		case <-ctx.Done():
			return
		}
		s.health.Monitor(ctx, nil, func(verdict error) {
			s.log.Warn("the command is unhealthy", "error", verdict)
			stop()
			close(failed)
		})
	}()
	return failed, stop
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
