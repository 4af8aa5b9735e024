//go:build linux || darwin

package supervise

import (
	"context"
	"errors"
	"os"
	"syscall"

	"github.com/baton-ha/baton/internal/member"
	"github.com/baton-ha/baton/internal/proc"
)

// runShell runs a script as the member's own child, for work outside a term. Its
// process group is killed if ctx is done first.
func (s *Supervisor) runShell(ctx context.Context, script string, variables []string, output *os.File) (code int, err error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return 0, err
	}
	defer null.Close()
	command := Shell(script)
	s.forking.Lock()
	child, err := s.reaper.Start(proc.Spec{
		Path: command.Path, Args: command.Args, Env: withVariables(s.config.Env, variables...), Files: []*os.File{null, output, output},
	})
	s.forking.Unlock()
	if err != nil {
		return 0, err
	}
	select {
	case <-child.Exited:
		return child.ExitCode(), nil
	case <-ctx.Done():
		child.SignalGroup(syscall.SIGKILL)
		return 0, ctx.Err()
	}
}

// retryStandby runs the on-standby hook for a term that is over, or for an earlier process's.
func (s *Supervisor) retryStandby(ctx context.Context, term *member.Term) error {
	ctx, cancel := context.WithTimeout(ctx, s.config.Hooks.Timeout)
	defer cancel()
	variables := s.identity()
	if term != nil {
		variables = s.variables(term)
	}
	code, err := s.runShell(ctx, s.config.Hooks.OnStandby, variables, os.Stderr)
	if timedOut := errors.Is(err, context.DeadlineExceeded); err == nil || timedOut {
		return ending{Code: code, TimedOut: timedOut}.hookError(s.config.Hooks.Timeout)
	}
	return err
}
