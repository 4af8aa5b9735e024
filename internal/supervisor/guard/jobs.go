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
	if !closed(j.reaper.Exited) {
		j.asked.Store(true)
		j.reaper.Terminate()
	}
}

func (l *loop) startJob(a StartJob) {
	j := new(job)
	output, err := newCapture(a.Job)
	if err == nil {
		j.reaper, err = l.startJobReaper(a, output.files)
		output.begin()
	}
	if err != nil {
		l.answers = append(l.answers, JobExit{ID: a.ID, Status: ExitStatus{Code: ExitCannotRun, Failure: err.Error()}})
		return
	}
	l.jobs[a.ID] = j
	go func() {
		select {
		case <-j.reaper.Exited:
		case <-output.full:
			// A closed pipe does not end a job that ignores its failed writes.
			j.reaper.Signal(syscall.SIGTERM)
			<-j.reaper.Exited
		}
		stdout, stderr := output.finish()
		status := ExitStatus{Code: j.reaper.ExitCode(), Asked: j.asked.Load()}
		if output.flooded {
			status.Failure = "the command was stopped after it had printed 1 GiB to stderr"
		}
		l.inputs <- JobExit{a.ID, status, stdout, stderr}
	}()
}

func (l *loop) startJobReaper(a StartJob, output []*os.File) (*proc.Child, error) {
	self, err := proc.Self()
	if err != nil {
		return nil, err
	}
	job, stdin := a.Job, l.null
	if len(job.Stdin) > 0 {
		var feed *os.File
		if stdin, feed, err = os.Pipe(); err != nil {
			return nil, err
		}
		defer stdin.Close()
		go func() {
			defer feed.Close()
			_, _ = feed.Write(job.Stdin) // A job need not read its input.
		}()
	}
	return l.watchdog.Start(proc.Spec{
		Path: self, Args: append([]string{os.Args[0], JobReaperArgument, strconv.FormatBool(output != nil), job.Folder, job.User, job.Command.Path}, job.Command.Args...),
		Env:   WithVariables(WithVariables(inheritance(job), job.Env...), a.Env...),
		Files: append([]*os.File{stdin}, output...), ParentDeath: syscall.SIGKILL, TakesGroup: true,
	})
}
