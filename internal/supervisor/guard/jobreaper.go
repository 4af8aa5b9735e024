//go:build linux || darwin

package guard

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/baton-ha/baton/internal/supervisor/proc"
)

// JobReaperArgument is the first argument that makes the binary the reaper of one
// job. Whether to sweep, a folder, a user, a program and its arguments follow.
const JobReaperArgument = "job-keeper"

// ReapJob is the reaper's main function, and returns the job's exit code. A job reaper
// adopts its job's orphans, so that one job can be stopped whole while others run.
// Those of a job that exits by itself are swept or else pass to the guard, until the term ends.
func ReapJob(sweep bool, folder, user string, command Command) (code int, err error) {
	// It signals its process group, which must hold only the job.
	group := os.Getpid()
	if syscall.Getpgrp() != group {
		return ExitCannotRun, errNotByHand
	}
	runtime.LockOSThread()
	proc.SetName("baton-job")
	Survive(syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT)
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	reaper, err := proc.NewReaper()
	if err != nil {
		return ExitCannotRun, err
	}
	if folder != "" {
		if err := os.Chdir(folder); err != nil {
			return ExitCannotRun, fmt.Errorf("enter the job's folder: %w", err)
		}
	}
	spec := proc.Spec{Path: command.Path, Args: command.Args, Env: os.Environ(), Group: group, ParentDeath: syscall.SIGKILL}
	if spec.User, err = credential(user); err != nil {
		return ExitCannotRun, err
	}
	job, err := reaper.Start(spec)
	if err != nil {
		return ExitCannotRun, err
	}
	select {
	case <-job.Exited:
		// Where the group is all there is to kill, this process would die too, and its code be lost.
		if sweep && proc.CanFindDescendants {
			_ = reaper.KillAll(context.Background(), group)
		}
		return job.Code, nil
	case <-stop:
	}
	// The whole group, since a shell does not pass TERM on.
	_ = syscall.Kill(-group, syscall.SIGTERM) // What misses it is killed below.
	_ = syscall.Kill(-group, syscall.SIGCONT)
	// Programs such as timeout make a group of their own.
	job.SignalGroup(syscall.SIGTERM)
	grace, cancel := context.WithTimeout(context.Background(), JobGrace)
	defer cancel()
	ended := reaper.TerminateOrphans(grace, 0, func(pid int) proc.Treatment {
		if its, _ := syscall.Getpgid(pid); its == group || its == job.PID {
			return proc.Await
		}
		return proc.Terminate
	})
	if ended && proc.CanFindDescendants {
		return job.Code, nil
	}
	// A job that cannot be killed must not be taken for one that has ended.
	_ = reaper.KillAll(context.Background(), group)
	return ExitKilled, nil
}
