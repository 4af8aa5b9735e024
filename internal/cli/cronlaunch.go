//go:build linux || darwin

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/supervisor"
	"github.com/baton-ha/baton/internal/supervisor/guard"
)

// cronLauncher runs the processes of a member's jobs.
type cronLauncher struct {
	supervisor  *supervisor.Supervisor
	mailer      *mailer
	hookTimeout time.Duration
}

// jobs gives each command the functions that launch its processes.
func (l cronLauncher) jobs(commands []cronCommandJob) []cron.Job {
	jobs := make([]cron.Job, len(commands))
	for i, j := range commands {
		job := j.Settings.Job
		// The jobs' digest is public, so it takes in the variables' names but not their values.
		job.Version = fmt.Sprintf("%q", append(slices.Sorted(maps.Keys(j.Env)), j.User, j.Script, j.Stdin, j.FailureScript))
		job.Do = func(ctx context.Context, run cron.Run) error { return l.run(ctx, j, run) }
		if j.FailureScript != "" {
			job.FailureTimeout = l.hookTimeout
			job.OnFailure = func(ctx context.Context, run cron.Run, failure error) { l.onFailure(ctx, j, run, failure) }
		}
		jobs[i] = job
	}
	return jobs
}

func (l cronLauncher) log(j cronCommandJob) *slog.Logger {
	log := l.supervisor.Member().Logger().With("job", j.Name)
	if j.Label != "" {
		log = log.With("label", j.Label)
	}
	return log
}

func (l cronLauncher) run(ctx context.Context, j cronCommandJob, run cron.Run) error {
	log := l.log(j)
	if len(j.Mail.To) == 0 {
		return l.launch(ctx, j.process, run, log, run.Output)
	}
	var body mailBody
	err := l.launch(ctx, j.process, run, log, io.MultiWriter(run.Output, &body))
	outcome := describeEnd(ctx, err)
	if body.total > 0 && (outcome != "" || !j.Mail.OnlyOnFailure) {
		l.mailer.send(log, j.Mail.From, composeMail(j, run, outcome, &body))
	}
	return err
}

// describeEnd returns nothing for a run that has succeeded.
func describeEnd(ctx context.Context, err error) string {
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, cron.ErrTimeLimit), errors.Is(cause, cron.ErrStopped):
		return string(cron.OutcomeOf(cause))
	case cause != nil, errors.Is(err, supervisor.ErrCutOff):
		return string(cron.Interrupted)
	case exitCodeOf(err) != "":
		return "failed, code " + exitCodeOf(err)
	case err != nil:
		return string(cron.Failed)
	}
	return ""
}

func exitCodeOf(failure error) string {
	if command, ok := errors.AsType[*cron.CommandError](failure); ok && command.ExitCode != 0 {
		return strconv.Itoa(command.ExitCode)
	}
	return ""
}

func (l cronLauncher) onFailure(ctx context.Context, j cronCommandJob, run cron.Run, failure error) {
	var count string
	if missed, ok := errors.AsType[*cron.MissedError](failure); ok {
		count = strconv.FormatInt(missed.Count, 10)
	}
	hook := j.process
	hook.Command, hook.Stdin = guard.Shell(j.FailureScript), run.Output.Bytes()
	hook.Env = slices.Concat(hook.Env, []string{
		"BATON_OUTCOME=" + string(cron.OutcomeOf(failure)), "BATON_EXIT_CODE=" + exitCodeOf(failure), "BATON_MISSED_COUNT=" + count,
	})
	if err := l.launch(ctx, hook, run, l.log(j).With("hook", "on-failure"), io.Discard); err != nil {
		// The guard can end the step before ctx knows of it.
		if errors.Is(err, supervisor.ErrCutOff) && ctx.Err() == nil {
			cron.ReportLater(ctx)
		}
		l.supervisor.Member().HookFailed("on-failure", cmp.Or(context.Cause(ctx), err))
	}
}

func (l cronLauncher) launch(ctx context.Context, process guard.Job, run cron.Run, log *slog.Logger, output io.Writer) error {
	process.Env = slices.Concat(process.Env, []string{
		"BATON_JOB=" + run.Job, "BATON_JOB_LABEL=" + cmp.Or(run.Label, run.Job), "BATON_TRIGGER=" + run.Trigger,
		"BATON_SCHEDULED_TIME=" + run.Scheduled.Format(time.RFC3339), "BATON_ATTEMPT=" + strconv.Itoa(run.Attempt),
	})
	switch exit, err := l.supervisor.LaunchLogged(ctx, process, log, output); {
	case err != nil:
		return &cron.CommandError{Cause: err}
	case exit.Code != 0:
		return &cron.CommandError{Cause: fmt.Errorf("the command exited with code %d", exit.Code), ExitCode: exit.Code}
	}
	return nil
}
