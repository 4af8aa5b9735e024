//go:build linux || darwin

package supervisor

import (
	"github.com/baton-ha/baton/internal/supervisor/guard"

	"context"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/baton-ha/baton/internal/supervisor/proc"
)

// CheckArgument is the first argument that makes the binary the keeper of one health
// command. The second is its script.
const CheckArgument = "check-keeper"

// KeepCheck runs a health command, leaves nothing of it behind, and returns its exit code.
// The member cannot do that itself: it also adopts orphans that are not the check's, such
// as those of a whole container.
func KeepCheck(script string) (code int, err error) {
	proc.SetName("baton-check")
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	reaper, err := proc.NewReaper()
	if err != nil {
		return guard.ExitCannotRun, err
	}
	watchdog, err := proc.NewWatchdog(reaper)
	if err != nil {
		return guard.ExitCannotRun, err
	}
	command := Shell(script)
	check, err := watchdog.Start(proc.Spec{Path: command.Path, Args: command.Args, Env: os.Environ()})
	if err != nil {
		return guard.ExitCannotRun, err
	}
	select {
	case <-check.Exited:
		code = check.ExitCode()
	case <-stop:
		code = guard.ExitKilled
	}
	_ = guard.KillAll(reaper, check.PID) // What cannot be killed does not change the check's result.
	return code, nil
}

// runCheck runs the health command under a keeper. That is the member's own child, as
// checks also run between terms.
func (s *Supervisor) runCheck(ctx context.Context, output *os.File) (code int, err error) {
	self, err := proc.Self()
	if err != nil {
		return 0, err
	}
	null, err := os.Open(os.DevNull)
	if err != nil {
		return 0, err
	}
	defer null.Close()
	// The keeper gets its TERM when this thread ends, which must mean that the member has.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	s.forking.Lock()
	keeper, err := s.reaper.Start(proc.Spec{
		Path: self, Args: []string{os.Args[0], CheckArgument, s.config.HealthCommand}, Env: guard.WithVariables(s.config.Env, s.identity()...),
		Files: []*os.File{null, output, output}, ParentDeath: syscall.SIGTERM,
	})
	s.forking.Unlock()
	if err != nil {
		return 0, err
	}
	select {
	case <-keeper.Exited:
		return keeper.ExitCode(), nil
	case <-ctx.Done():
	}
	keeper.Signal(syscall.SIGTERM)
	select {
	case <-keeper.Exited:
	case <-time.After(guard.KillTimeout):
		keeper.Signal(syscall.SIGKILL)
	}
	return 0, ctx.Err()
}
