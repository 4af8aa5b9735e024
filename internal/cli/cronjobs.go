//go:build linux || darwin

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/cli/crontab"
	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/supervisor"
	"github.com/baton-ha/baton/internal/supervisor/guard"
)

// cronCommandJob is a job whose work is a process.
type cronCommandJob struct {
	crontab.Job
	process guard.Job
}

// cronCommands returns the one job of --schedule, or those of --crontab.
func cronCommands(c *cli.Command, args []string) (jobs []cronCommandJob, warnings []string, err error) {
	switch expression := text(c, "schedule"); {
	case len(crontabPaths(c)) == 0 && (expression == "" || len(args) == 0):
		return nil, nil, usagef("there is no job to run; give --schedule 'EXPRESSION' and a command after --, or --crontab FILE")
	case len(crontabPaths(c)) == 0:
		job, err := singleJob(c, expression, args)
		return []cronCommandJob{job}, nil, err
	case expression != "" || len(args) > 0 || text(c, "name") != "":
		return nil, nil, usagef("--crontab has the schedules, names and commands; drop --schedule, --name and the command")
	}
	return crontabCommands(c)
}

// crontabPaths takes a lone empty value for none, so that one can undo the config file's.
func crontabPaths(c *cli.Command) (paths []string) {
	for _, path := range c.StringSlice("crontab") {
		paths = append(paths, strings.TrimSpace(path))
	}
	if slices.Equal(paths, []string{""}) {
		return nil
	}
	return paths
}

// crontabCommands reads the files together. Each has its own variables.
func crontabCommands(c *cli.Command) (jobs []cronCommandJob, warnings []string, err error) {
	paths := crontabPaths(c)
	if err := refuseSameFile(paths); err != nil {
		return nil, nil, err
	}
	_, defaults, err := jobSettings(c)
	if err != nil {
		return nil, nil, err
	}
	options := crontab.Options{System: c.Bool("system-crontab"), Defaults: defaults}
	for _, path := range paths {
		content, err := storeurl.ReadText(path)
		if err != nil {
			return nil, nil, usagef("bad --crontab: %w", err)
		}
		options.Path = path
		file, err := crontab.Parse(content, options)
		if err != nil {
			return nil, nil, usagef("%s: %w", path, err)
		}
		options.Earlier = append(options.Earlier, file.Jobs...)
		for _, warning := range file.Warnings {
			warnings = append(warnings, path+": "+warning)
		}
		for _, job := range file.Jobs {
			process, err := crontabProcess(job)
			if err != nil {
				return nil, nil, usagef("%s: line %d: %w", path, job.Line, err)
			}
			jobs = append(jobs, cronCommandJob{job, process})
		}
	}
	return jobs, warnings, nil
}

// refuseSameFile leaves a file that cannot be found to its reader.
func refuseSameFile(paths []string) error {
	files := make([]os.FileInfo, len(paths))
	for i, path := range paths {
		files[i], _ = os.Stat(path)
		if first := slices.IndexFunc(files[:i], func(file os.FileInfo) bool { return os.SameFile(file, files[i]) }); first >= 0 {
			return usagef("--crontab %s and %s are the same file, whose jobs would run twice; keep one", paths[first], path)
		}
	}
	return nil
}

func singleJob(c *cli.Command, expression string, args []string) (job cronCommandJob, err error) {
	if job.Settings, _, err = jobSettings(c); err != nil {
		return job, err
	}
	job.Schedule, job.Script = expression, strings.Join(args, " ")
	job.Name = cmp.Or(job.Name, job.DefaultName(job.Script))
	if job.Times, err = job.ParseSchedule(); err != nil {
		return job, usagef("bad --schedule: %w", err)
	}
	if job.process.Command, err = supervisor.FindCommand(args); err != nil {
		return job, badUsage(err)
	}
	return job, nil
}

// strayUser returns the first word of a command if that can only be a user's name.
func strayUser(job crontab.Job) string {
	words := strings.Fields(job.Script)
	if job.User != "" || len(words) < 2 || strings.Contains(words[0], "/") {
		return ""
	}
	for _, folder := range filepath.SplitList(cmp.Or(job.Env["PATH"], os.Getenv("PATH"))) {
		if _, err := os.Stat(filepath.Join(folder, words[0])); err == nil {
			return ""
		}
	}
	if _, err := user.Lookup(words[0]); err != nil {
		return ""
	}
	return words[0]
}

// crontabProcess runs a line as cron would: by SHELL, as its user, in HOME.
func crontabProcess(job crontab.Job) (process guard.Job, err error) {
	if name := strayUser(job); name != "" {
		return process, fmt.Errorf("%s is a user and not a command; give --system-crontab, or remove the column of users", name)
	}
	shell := cmp.Or(job.Env["SHELL"], "/bin/sh")
	if process.Command, err = supervisor.FindCommand([]string{shell, "-c", job.Script}); err != nil {
		return process, fmt.Errorf("SHELL: %w", err)
	}
	env := map[string]string{"SHELL": shell}
	home := os.Getenv("HOME")
	if job.User != "" {
		account, other, err := guard.FindUser(job.User)
		if err != nil {
			return process, err
		}
		home, env["HOME"], env["LOGNAME"], env["USER"] = account.HomeDir, account.HomeDir, job.User, job.User
		if other {
			process.User = job.User
		}
	}
	// A service's account often has no home.
	if _, err := os.Stat(home); err != nil {
		home = ""
	}
	maps.Copy(env, job.Env)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		process.Env = append(process.Env, name+"="+env[name])
	}
	process.Folder, process.Stdin = cmp.Or(job.Env["HOME"], home), []byte(job.Stdin)
	return process, nil
}

// job returns the job with functions that launch its processes.
func (j cronCommandJob) job(sup *supervisor.Supervisor, m *baton.Member, hookTimeout time.Duration) cron.Job {
	launch := func(ctx context.Context, process guard.Job, run cron.Run, variables ...string) error {
		process.Env = slices.Concat(process.Env, variables, []string{
			"BATON_JOB=" + run.Job, "BATON_SCHEDULED_TIME=" + run.Scheduled.Format(time.RFC3339), "BATON_ATTEMPT=" + strconv.Itoa(run.Attempt),
		})
		switch exit, err := sup.Launch(ctx, process); {
		case err != nil:
			return &cron.CommandError{Cause: err}
		case exit.Code != 0:
			return &cron.CommandError{Cause: fmt.Errorf("the command exited with code %d", exit.Code), ExitCode: exit.Code}
		}
		return nil
	}
	job := j.Settings.Job
	// The jobs' digest is public, so it takes in the variables' names but not their values.
	job.Version = fmt.Sprintf("%q", append(slices.Sorted(maps.Keys(j.Env)), j.User, j.Script, j.Stdin, j.FailureScript))
	job.Do = func(ctx context.Context, run cron.Run) error { return launch(ctx, j.process, run) }
	if j.FailureScript == "" {
		return job
	}
	hook := j.process
	hook.Command, hook.Stdin = guard.Shell(j.FailureScript), nil
	job.FailureTimeout = hookTimeout
	job.OnFailure = func(ctx context.Context, run cron.Run, failure error) {
		outcome, code := cron.Failed, ""
		switch command, ok := errors.AsType[*cron.CommandError](failure); {
		case ok && command.ExitCode != 0:
			code = strconv.Itoa(command.ExitCode)
		case errors.Is(failure, cron.ErrTimeLimit):
			outcome = cron.TimedOut
		case errors.Is(failure, cron.ErrInterrupted):
			outcome = cron.Interrupted
		}
		if err := launch(ctx, hook, run, "BATON_OUTCOME="+string(outcome), "BATON_EXIT_CODE="+code); err != nil {
			m.HookFailed("on-failure", cmp.Or(context.Cause(ctx), err))
		}
	}
	return job
}
