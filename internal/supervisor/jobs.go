//go:build linux || darwin

package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/supervisor/guard"
)

var (
	// ErrCutOff is returned for a job that its guard has stopped. It matches baton.ErrTermLost.
	ErrCutOff error = termLost("the job was stopped, because the term is ending")
	// errDeadline is why a guard stops a step that the member has not asked it to.
	errDeadline error = termLost("the lease could not be renewed in time")
)

type termLost string

func (e termLost) Error() string      { return string(e) }
func (termLost) Is(target error) bool { return target == baton.ErrTermLost }

// jobStep is the part of a term in which a guard takes jobs.
type jobStep struct {
	conn  *guard.Conn
	token int64
	// over is closed once none of its jobs is left.
	over chan struct{}
	// stopping is the term's context, and killed is set if a job then ignored its TERM.
	stopping context.Context
	killed   atomic.Bool
}

// SetJobs gives a supervisor that has no command its work, which starts its processes
// through Launch. It comes before Run.
func (s *Supervisor) SetJobs(work func(context.Context, *baton.Term) error) { s.jobs = work }

// workOnJobs runs the work while the guard takes jobs. Whichever ends first ends the other.
func (s *Supervisor) workOnJobs(ctx context.Context, term lease, work func(context.Context) error) baton.Outcome {
	step := &jobStep{conn: s.guard.Load(), token: term.Token(), over: make(chan struct{}), stopping: ctx}
	step.conn.Send(startCommand)
	s.jobStep.Store(step)
	workCtx, cancel := context.WithCancelCause(ctx)
	returned := make(chan struct{})
	var failure error
	go func() {
		defer close(returned)
		failure = work(workCtx)
	}()
	end, err := s.wait(step.conn, term, guard.StepCommand, returned)
	cancel(errDeadline)
	close(step.over)
	<-returned
	switch {
	case failure != nil:
		s.failure = failure
		return baton.Outcome{Reason: "the work failed"}
	case err != nil:
		return baton.Outcome{Reason: err.Error()}
	case end.Killed || step.killed.Load():
		return baton.Outcome{Reason: "a job was killed"}
	case ctx.Err() == nil:
		// The guard's deadline came a moment before the renewal that moved it.
		return baton.Outcome{Clean: true, Reason: errDeadline.Error()}
	}
	return baton.Outcome{Clean: true}
}

// Launch runs a job, for the work that SetJobs was given, and returns its exit.
// If ctx is done first, the job and its descendants get TERM, and KILL after the
// grace. It returns once they are gone.
func (s *Supervisor) Launch(ctx context.Context, job guard.Job) (guard.JobExit, error) {
	step := s.jobStep.Load()
	exit, err := step.conn.RunJob(ctx, step.token, job, step.over)
	switch {
	case exit.Failure != "":
		return exit, errors.New(exit.Failure)
	case exit.Asked:
		if exit.Code == guard.ExitKilled && step.stopping.Err() != nil {
			step.killed.Store(true)
		}
		return exit, ErrCutOff
	}
	return exit, err
}

// LaunchLogged is Launch for a job whose stdout and stderr go to log, line by line, and to run.
// What the job's orphans print after its end goes only to log.
func (s *Supervisor) LaunchLogged(ctx context.Context, job guard.Job, log *slog.Logger, run io.Writer) (guard.JobExit, error) {
	output, jobEnd, err := newOutput(log, run)
	if err != nil {
		return guard.JobExit{}, fmt.Errorf("make a pipe for the command's output: %w", err)
	}
	s.outputs.Go(output.relay)
	defer output.finish()
	return s.Launch(ctx, job.WithOutput(jobEnd))
}

// flushOutputs gives a slow log a moment for the jobs' last lines.
func (s *Supervisor) flushOutputs() {
	flushed := make(chan struct{})
	go func() {
		s.outputs.Wait()
		close(flushed)
	}()
	select {
	case <-flushed:
	case <-time.After(time.Second):
	}
}
