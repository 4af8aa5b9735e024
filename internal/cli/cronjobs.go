//go:build linux || darwin

package cli

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton/internal/cli/crontab"
	"github.com/baton-ha/baton/internal/supervisor"
	"github.com/baton-ha/baton/internal/supervisor/guard"
)

// cronCommandJob is a job whose work is a process.
type cronCommandJob struct {
	crontab.Job
	process guard.Job
}

// cronCommands returns the one job of --schedule, or those of --crontab. again is set for a reload.
func cronCommands(c *cli.Command, again bool) (jobs []cronCommandJob, warnings []string, err error) {
	args := commandOf(c)
	switch expression := text(c, "schedule"); {
	case len(crontabPaths(c)) == 0 && (expression == "" || len(args) == 0):
		return nil, nil, usagef("there is no job to run; give --schedule 'EXPRESSION' and a command after --, or --crontab FILE")
	case len(crontabPaths(c)) == 0:
		job, err := singleJob(c, expression, args)
		if err == nil && job.Times.Never() {
			warnings = []string{crontab.NeverFires(job.Times)}
		}
		return []cronCommandJob{job}, warnings, err
	case expression != "" || len(args) > 0 || text(c, "name") != "":
		return nil, nil, usagef("--crontab has the schedules, names and commands; drop --schedule, --name and the command")
	}
	return crontabCommands(c, again)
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

func crontabCommands(c *cli.Command, again bool) (jobs []cronCommandJob, warnings []string, err error) {
	_, defaults, err := jobSettings(c)
	if err != nil {
		return nil, nil, err
	}
	paths := crontabPaths(c)
	table, err := crontab.Read(paths, crontab.Options{System: c.Bool("system-crontab"), Defaults: defaults, Again: again})
	if err != nil {
		return nil, nil, badUsage(err)
	}
	for _, job := range table.Jobs {
		process, err := crontabProcess(job)
		if err != nil {
			return nil, nil, usagef("%s: %w", job.Path, &crontab.LineError{Path: job.Path, Line: job.Line, Cause: err})
		}
		jobs = append(jobs, cronCommandJob{job, process})
	}
	if warnings = table.Warnings; len(jobs) == 0 {
		none := "there is no job in " + strings.Join(paths, " or ") + "; add a line such as: 30 2 * * * /usr/local/bin/backup"
		// A reload must end the last job too, once its line is gone.
		if warnings = append([]string{none}, warnings...); !again {
			return nil, nil, usagef("%s", strings.Join(warnings[:min(len(warnings), 4)], "\n"))
		}
	}
	if slices.ContainsFunc(jobs, func(job cronCommandJob) bool { return len(job.Mail.To) > 0 }) {
		if _, err := findSendmail(); err != nil {
			warnings = append(warnings, "MAILTO is set, but "+err.Error())
		}
	}
	return jobs, warnings, nil
}

func singleJob(c *cli.Command, expression string, args []string) (job cronCommandJob, err error) {
	if job.Settings, _, err = jobSettings(c); err != nil {
		return job, err
	}
	job.Schedule, job.Script = expression, strings.Join(args, " ")
	if job.Name == "" {
		job.Name, job.Label = job.DefaultName(job.Script), crontab.ProgramOf(args)
	}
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
