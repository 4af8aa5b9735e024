//go:build linux || darwin

package supervisor

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/member"
)

// JobsWork is work that starts its processes through Launch.
type JobsWork func(context.Context, *member.Term) error

// Job is a command that runs beside others, under the guard.
type Job struct {
	Command Command
	// Env is added to the guard's environment, and the term's variables to that.
	Env []string
	// Folder is where it runs, and User as whom, unless they are empty.
	Folder, User string
	Stdin        []byte
	// Stdout and Stderr, if set, are how many bytes to return of the start of the one
	// and the end of the other. Such a job's descendants die with it.
	Stdout, Stderr int
}

// Exit is how a job has ended.
type Exit struct {
	Code           int
	Stdout, Stderr []byte
}

// jobStep is the part of a term in which a guard takes jobs.
type jobStep struct {
	guard *guardLink
	token int64
	// over is closed once none of its jobs is left.
	over chan struct{}
	// stopping is the term's context, and killed is set if a job then ignored its TERM.
	stopping context.Context
	killed   atomic.Bool
}

// SetJobs gives a supervisor that has no command its work. It comes before Run.
func (s *Supervisor) SetJobs(work JobsWork) { s.jobs = work }

// workOnJobs runs the work while the guard takes jobs. Whichever ends first ends the other.
func (s *Supervisor) workOnJobs(ctx context.Context, term tenure, work func(context.Context) error) member.Outcome {
	step := &jobStep{guard: s.begin(order{Kind: orderStart, Step: stepCommand}), token: term.Token(), over: make(chan struct{}), stopping: ctx}
	s.jobStep.Store(step)
	workCtx, cancel := context.WithCancelCause(ctx)
	returned := make(chan struct{})
	var failure error
	go func() {
		defer close(returned)
		failure = work(workCtx)
	}()
	end, err := s.oversee(step.guard, term, stepCommand, returned, nil)
	cancel(election.ErrNotRenewed)
	close(step.over)
	<-returned
	switch {
	case failure != nil:
		s.failure = failure
		return member.Outcome{Reason: "the work failed"}
	case err != nil:
		return member.Outcome{Reason: err.Error()}
	case end.Killed || step.killed.Load():
		return member.Outcome{Reason: "a job was killed"}
	case ctx.Err() == nil:
		// The guard's deadline came a moment before the renewal that moved it.
		return member.Outcome{Clean: true, Reason: election.ErrNotRenewed.Error()}
	}
	return member.Outcome{Clean: true}
}

// Launch runs a job, for the work that SetJobs was given, and returns its exit.
// If ctx is done first, the job and its descendants get TERM, and KILL after the
// grace. It returns once they are gone.
func (s *Supervisor) Launch(ctx context.Context, job Job) (Exit, error) {
	step, id, ended := s.jobStep.Load(), s.jobIDs.Add(1), make(chan jobEnding, 1)
	step.guard.jobs.Store(id, ended)
	defer step.guard.jobs.Delete(id)
	stop := ctx.Done()
	next, turn := order{Kind: orderJob, Token: step.token, JobID: id, Job: &job}, step.guard.unanswered
	for {
		select {
		case turn <- struct{}{}:
			step.guard.send(next)
			turn = nil
		case <-stop:
			if turn != nil {
				return Exit{}, context.Cause(ctx)
			}
			stop, next, turn = nil, order{Kind: orderStopJob, JobID: id}, step.guard.unanswered
		case <-step.over:
			if len(ended) == 0 {
				return Exit{}, member.ErrCutOff
			}
		case report := <-ended:
			end, exit := report.Ending, Exit{report.Ending.Code, report.Stdout, report.Stderr}
			switch {
			case end.Failure != "":
				return exit, errors.New(end.Failure)
			case end.Asked:
				if end.Code == exitKilled && step.stopping.Err() != nil {
					step.killed.Store(true)
				}
				return exit, member.ErrCutOff
			}
			return exit, nil
		}
	}
}
