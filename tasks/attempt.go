package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/queue"
	"github.com/baton-ha/baton/internal/support/panics"
	"github.com/baton-ha/baton/zookeeper"
)

const (
	// watchAfter saves quick tasks the cost of watching for a cancellation.
	watchAfter = 100 * time.Millisecond
	// maxLost keeps a task that takes its worker down from going round for ever.
	maxLost = 20
)

// CommandError is the failure of a handler that runs a command. The task keeps its exit code
// and the last 4 KiB of its stderr. If Cause matches [baton.ErrTermLost], the command was
// stopped because the worker's hold is ending, and the task runs again without a failure.
type CommandError struct {
	Cause    error
	ExitCode int
	Stderr   []byte
}

func (e *CommandError) Error() string { return fmt.Sprint(e.Cause) }

// Unwrap returns the cause.
func (e *CommandError) Unwrap() error { return e.Cause }

// permanentError is a failure that is not retried.
type permanentError struct{ error }

// attempt runs an assignment, and returns the task's new state, or nil if the assignment is
// void. Unless it is finished, the assignment stays in the store until the hold ends.
func (w *Worker) attempt(ctx context.Context, hold *zookeeper.Hold, a queue.Assignment) (next *queue.Record, finished bool) {
	switch task, err := w.nodes.TaskOf(ctx, a); {
	// The process may have been frozen since the assignment came.
	case ctx.Err() != nil || hold.Check() != nil:
		return nil, false
	case errors.Is(err, ErrNoTask) || err == nil && (task.State != queue.Pending || task.Round != a.Round):
		return nil, true
	case err != nil:
		w.member.Logger().Error("cannot read a task, which keeps one of this worker's places until it restarts", "task", a.ID, "error", err)
		return nil, false
	case a.Attempt-task.Base-task.Failures > maxLost:
		return w.conclude(a, task, nil, permanentError{fmt.Errorf("%d workers were lost or stopped while they had it", maxLost)}), true
	default:
		return w.handle(ctx, a, task)
	}
}

func (w *Worker) handle(ctx context.Context, a queue.Assignment, task queue.Record) (next *queue.Record, finished bool) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(watchAfter, func() {
		// Only a cancellation changes an assigned task. If the watch fails, the result is still refused.
		if w.nodes.AwaitChange(ctx, task) == nil {
			cancel(ErrCancelled)
		}
	}).Stop()
	if task.TimeLimit > 0 {
		defer time.AfterFunc(task.TimeLimit.Duration(), func() { cancel(ErrTimeLimit) }).Stop()
	}
	var result []byte
	err := panics.Call(func() (err error) {
		result, err = w.config.Handle(ctx, Attempt{a.ID, a.Attempt, task.Payload})
		return err
	})
	command, isCommand := errors.AsType[*CommandError](err)
	// A handler that was told to stop may return nil with its work half done.
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, ErrCancelled):
		return nil, true
	case errors.Is(cause, ErrTimeLimit):
		err = &CommandError{Cause: cause, Stderr: cmp.Or(command, new(CommandError)).Stderr}
	case cause != nil || isCommand && errors.Is(command, baton.ErrTermLost):
		w.member.Logger().Warn("a task was cut off, and will run again", "task", a.ID, "attempt", a.Attempt, "reason", cmp.Or(cause, err))
		return nil, false
	case err == nil && len(result) > queue.MaxResult:
		err = permanentError{fmt.Errorf("the result is %w; keep it within %d bytes, or store it elsewhere and return its address", ErrTooLarge, queue.MaxResult)}
	}
	return w.conclude(a, task, result, err), true
}

// conclude returns the task as an attempt's result or error leaves it.
func (w *Worker) conclude(a queue.Assignment, task queue.Record, result []byte, err error) *queue.Record {
	task.Attempt, task.Worker, task.Error, task.ExitCode, task.Stderr = a.Attempt, w.member.ID(), "", 0, ""
	if err == nil {
		task.State, task.Result = queue.Done, result
	} else {
		task.Error = strings.ToValidUTF8(err.Error()[:min(len(err.Error()), queue.MaxDetail)], "?")
		if command, ok := errors.AsType[*CommandError](err); ok {
			stderr := command.Stderr[max(len(command.Stderr)-queue.MaxDetail, 0):]
			task.ExitCode, task.Stderr = command.ExitCode, strings.ToValidUTF8(string(stderr), "?")
		}
		_, permanent := errors.AsType[permanentError](err)
		if task.Failures++; permanent || task.Failures > task.Retries {
			task.State = queue.Failed
		}
		w.member.Logger().Warn("a task's attempt has failed", "task", a.ID, "attempt", a.Attempt, "final", task.Ended(), "error", err)
	}
	if task.Ended() {
		task.Finished = format.Stamp(time.Now())
	}
	return &task
}
