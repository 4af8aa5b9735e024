//go:build linux || darwin

package shell

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/baton-ha/baton/internal/role/health"
	"github.com/baton-ha/baton/internal/supervisor/guard"
	"github.com/baton-ha/baton/internal/supervisor/proc"
)

// CheckArgument is the first argument that makes the binary the reaper of one health
// command. The second is its script.
const CheckArgument = "check-keeper"

// ReapCheck runs a health command, leaves nothing of it behind, and returns its exit code.
// The member cannot do that itself: it also adopts orphans that are not the check's, such
// as those of a whole container.
func ReapCheck(script string) (code int, err error) {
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
	command := guard.Shell(script)
	check, err := watchdog.Start(proc.Spec{Path: command.Path, Args: command.Args, Env: os.Environ()})
	if err != nil {
		return guard.ExitCannotRun, err
	}
	select {
	case <-check.Exited:
		code = check.Code
	case <-stop:
		code = guard.ExitKilled
	}
	_ = guard.KillAll(reaper, check.PID) // What cannot be killed does not change the check's result.
	return code, nil
}

// runChild runs a script under a reaper. That is the member's own child, as it may run between terms.
func (r Role) runChild(ctx context.Context, script string, env []string, stdout, stderr *os.File) (code int, err error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return 0, err
	}
	defer null.Close()
	// The reaper gets its TERM when this thread ends, which must mean that the member has.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	reaper, err := r.Runner.StartChild(proc.Spec{
		Path: proc.Self(), Args: []string{os.Args[0], CheckArgument, script}, Env: guard.WithVariables(r.Env, env...),
		Files: []*os.File{null, stdout, stderr}, ParentDeath: syscall.SIGTERM,
	})
	if err != nil {
		return 0, err
	}
	select {
	case <-reaper.Exited:
		return reaper.Code, nil
	case <-ctx.Done():
	}
	reaper.Signal(syscall.SIGTERM)
	select {
	case <-reaper.Exited:
	case <-time.After(guard.KillTimeout):
		reaper.Signal(syscall.SIGKILL)
	}
	return 0, ctx.Err()
}

// maxHealthOutput is how much of a failed check's output is logged.
const maxHealthOutput = 256

// Check passes if the health command exits with 0.
func (r Role) Check(ctx context.Context) error {
	code, output, err := r.capture(ctx, r.Commands.Health, maxHealthOutput, nil)
	if err != nil || code == 0 {
		return err
	}
	return health.Failure{Summary: fmt.Sprint("its command exited with code ", code), Err: fmt.Errorf("the health command exited with code %d: %s", code, output)}
}
