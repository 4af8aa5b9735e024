package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/member"
	"github.com/baton-ha/baton/internal/support/panics"
	"github.com/baton-ha/baton/internal/zk"
)

// watchAfter spares quick tasks the watch that tells of a cancellation.
const watchAfter = 100 * time.Millisecond

// CommandError is the failure of a command.
type CommandError struct {
	Cause    error
	ExitCode int
	Stderr   []byte
}

func (e *CommandError) Error() string { return e.Cause.Error() }
func (e *CommandError) Unwrap() error { return e.Cause }

// hopeless is a failure that no retry follows.
type hopeless struct{ error }

// assignment is a ticket on a worker's desk. Only the publisher may look into its lot.
type assignment struct {
	ticket
	lot *lot
}

// outcome is an attempt's end. Without a task, its ticket is just thrown away.
type outcome struct {
	assignment
	task *Task
}

func (s *spell) attempt(t assignment) {
	var task Task
	var err error
	if t.Copy != nil {
		task = *t.Copy
		task.ID = t.ID
	} else {
		err = s.repeat(s.runs, func(ctx context.Context, link *zk.Conn) (err error) {
			task, err = s.read(ctx, link, t.ID, nil)
			return err
		})
	}
	switch {
	// The process may have been frozen since the ticket came.
	case s.runs.Err() != nil || s.hold.Check() != nil:
	case errors.Is(err, ErrNoTask) || err == nil && (task.State != Pending || task.Round != t.Round):
		s.outcomes <- outcome{assignment: t}
	case err != nil:
		// The ticket stays, so that the task is not lost to a worker that cannot read it.
		s.log.Error("cannot read a task, which keeps one of this worker's places until it restarts", "task", t.ID, "error", err)
	case t.Attempt-task.Base-task.Failures > maxLost:
		s.conclude(t, task, nil, hopeless{fmt.Errorf("%d workers were lost or stopped while they had it", maxLost)})
	default:
		s.handle(t, task)
	}
}

func (s *spell) handle(t assignment, task Task) {
	ctx, cancel := context.WithCancelCause(s.runs)
	defer cancel(nil)
	defer time.AfterFunc(watchAfter, func() { s.watchForCancel(ctx, task, cancel) }).Stop()
	if task.TimeLimit > 0 {
		defer time.AfterFunc(task.TimeLimit.Duration(), func() { cancel(ErrTimeLimit) }).Stop()
	}
	var result []byte
	err := panics.Call(func() (err error) {
		result, err = s.Handle(ctx, Attempt{t.ID, t.Attempt, task.Payload})
		return err
	})
	// A handler that was told to stop may return nil with its work half done.
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, ErrCancelled):
		s.outcomes <- outcome{assignment: t}
	case errors.Is(cause, ErrTimeLimit):
		command, _ := errors.AsType[*CommandError](err)
		s.conclude(t, task, nil, &CommandError{Cause: cause, Stderr: cmp.Or(command, new(CommandError)).Stderr})
	case cause != nil || errors.Is(err, member.ErrCutOff):
		s.log.Warn("a task was cut off, and will run again", "task", t.ID, "attempt", t.Attempt, "reason", cmp.Or(cause, err))
	case err == nil && len(result) > MaxResult:
		s.conclude(t, task, nil, hopeless{fmt.Errorf("the result is %w; keep it within %d bytes, or store it elsewhere and return its address", ErrTooLarge, MaxResult)})
	default:
		s.conclude(t, task, result, err)
	}
}

// watchForCancel ends an attempt whose task has changed, which nothing but a cancellation can do.
func (s *spell) watchForCancel(ctx context.Context, task Task, cancel context.CancelCauseFunc) {
	watcher, woken := newWatcher()
	_ = s.repeat(ctx, func(ctx context.Context, link *zk.Conn) error { // The result is refused in any case.
		defer link.Unwatch(s.taskPath(task.ID), watcher)
		for {
			stat, exists, err := link.Exists(ctx, s.taskPath(task.ID), watcher)
			if err == nil && (!exists || stat.Version != task.version) {
				cancel(ErrCancelled)
			}
			if err == nil {
				err = woken.await(ctx, link, nil)
			}
			if err != nil {
				return err
			}
		}
	})
}

func (s *spell) conclude(t assignment, task Task, result []byte, err error) {
	task.Attempt, task.Worker, task.Error, task.ExitCode, task.Stderr = t.Attempt, s.desk.ID, "", 0, ""
	if err == nil {
		task.State, task.Result = Done, result
	} else {
		task.Error = strings.ToValidUTF8(err.Error()[:min(len(err.Error()), MaxDetail)], "?")
		if command, ok := errors.AsType[*CommandError](err); ok {
			task.ExitCode, task.Stderr = command.ExitCode, strings.ToValidUTF8(string(command.Stderr), "?")
		}
		_, final := errors.AsType[hopeless](err)
		if task.Failures++; final || task.Failures > task.Retries {
			task.State = Failed
		}
		s.log.Warn("a task's attempt has failed", "task", t.ID, "attempt", t.Attempt, "final", task.State.Final(), "error", err)
	}
	if task.State.Final() {
		task.Finished = format.Stamp(time.Now())
	}
	s.outcomes <- outcome{t, &task}
}
