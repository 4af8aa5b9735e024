//go:build linux || darwin

package guard

import (
	"os"
	"strconv"
	"sync/atomic"
	"syscall"

	"github.com/baton-ha/baton/internal/supervisor/proc"
)

// job is one that is under way.
type job struct {
	reaper *proc.Child
	asked  atomic.Bool
}

func (j *job) stop() {
	// One that has exited by itself keeps its outcome.
	if !j.reaper.HasExited() {
		j.asked.Store(true)
		j.reaper.Terminate()
	}
}

func (l *loop) startJob(a StartJob) {
	j := new(job)
	streams, err := openStreams(a.Job, l.null)
	if err == nil {
		// A job whose output is returned takes its descendants with it.
		sweep := strconv.FormatBool(a.Job.Stdout+a.Job.Stderr > 0)
		j.reaper, err = l.watchdog.Start(proc.Spec{
			Path:  proc.Self(),
			Args:  append([]string{os.Args[0], JobReaperArgument, sweep, a.Job.Folder, a.Job.User, a.Job.Command.Path}, a.Job.Command.Args...),
			Env:   WithVariables(WithVariables(inheritance(a.Job), a.Job.Env...), a.Env...),
			Files: streams.files, ParentDeath: syscall.SIGKILL, TakesGroup: true,
		})
	}
	// The job has its own copies.
	if closeAll(streams.jobEnds); err != nil {
		l.answers = append(l.answers, JobExit{ID: a.ID, ExitStatus: ExitStatus{Code: ExitCannotRun, Failure: err.Error()}})
		return
	}
	l.jobs[a.ID] = j
	go func() {
		select {
		case <-j.reaper.Exited:
		case <-streams.full:
			// A closed pipe does not end a job that ignores its failed writes.
			j.reaper.Signal(syscall.SIGTERM)
			<-j.reaper.Exited
		}
		streams.wait()
		status := ExitStatus{Code: j.reaper.Code, Asked: j.asked.Load()}
		if streams.flooded {
			status.Failure = "the command was stopped after it had printed 1 GiB to stderr"
		}
		l.inputs <- JobExit{status, a.ID, streams.stdout, streams.stderr}
	}()
}
