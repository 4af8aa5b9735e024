//go:build linux || darwin

package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/queue"
	"github.com/baton-ha/baton/internal/role/shell"
	"github.com/baton-ha/baton/internal/supervisor"
	"github.com/baton-ha/baton/internal/supervisor/guard"
	"github.com/baton-ha/baton/tasks"
)

func taskWorkerCommand() *cli.Command {
	return &cli.Command{
		Name:      "worker",
		Usage:     "run a command for each task, and stand for master",
		ArgsUsage: "-- COMMAND [ARGUMENT...]",
		Description: `The command gets the payload on stdin, and BATON_TASK_ID and BATON_ATTEMPT. If it exits
with 0, its stdout is the result. A task runs at least once, so the command must be safe
to repeat. TERM gives running commands --stop-timeout to finish.

Example:
   baton task worker --store zk://zk1,zk2,zk3/prod --group thumbs --concurrency 4 -- ./thumbnail`,
		StopOnNthArg: new(1),
		Flags: append(workerFlags(), category("Tasks",
			checkedFlag("concurrency", count, "1", "the `NUMBER` of tasks to run at once"),
			checkedFlag("keep-for", positiveDuration, "24h", "the `TIME` for which the master keeps tasks that have ended"))...),
		Action: taskWorker,
	}
}

// workerFlags hides those that a worker refuses. Without them, it would ignore a config file's hooks unseen.
func workerFlags() []cli.Flag {
	flags := requireEnsemble(memberFlags())
	for _, flag := range flags {
		if text, ok := flag.(*cli.StringFlag); ok {
			text.Hidden = text.Category == "Hooks" || text.Name == "health-cmd"
		}
	}
	return flags
}

func taskWorker(ctx context.Context, c *cli.Command) error {
	config, err := memberConfig(c)
	if err != nil {
		return err
	}
	if hooks := config.Hooks; hooks.Fence+hooks.OnActive+hooks.OnStandby != "" || config.Commands != (shell.Commands{}) {
		return usagef("a worker runs no hooks and no --health-cmd, because it works whether or not it is the master; drop them")
	}
	args := commandOf(c)
	if len(args) == 0 {
		return usagef("there is no command to run for each task; put it after --")
	}
	command, err := supervisor.FindCommand(args)
	if err != nil {
		return badUsage(err)
	}
	return join(c, config, func(group *baton.Group, config supervisor.Config) (a preparedMember, err error) {
		if a.member, err = group.NewMember(config.Member); err != nil {
			return a, err
		}
		// The master needs a moment to stop, even if the commands get none.
		if err := a.member.Extend(baton.Extension{Overtime: guard.JobGrace}); err != nil {
			return a, err
		}
		// The guard covers the worker's hold. The master's writes are fenced, and need none.
		config.Member.ID = a.member.ID()
		sup := supervisor.ForRecipe(config, a.member.Logger())
		worker, err := tasks.NewWorker(a.member, tasks.WorkerConfig{
			Concurrency: number(c, "concurrency"), KeepFor: duration(c, "keep-for"), Handle: runTask(sup, command, group.Name()),
		})
		if err != nil {
			return a, err
		}
		a.collectors, a.run = []prometheus.Collector{worker.Collector()}, func() error {
			_, err := sup.RunRecipe(ctx, supervisor.Recipe{Acquire: worker.Register, Jobs: worker.Serve, Around: worker.RunWith, Rejoin: true})
			if errors.Is(err, context.Canceled) {
				return nil
			}
			return err
		}
		return a, nil
	})
}

func runTask(sup *supervisor.Supervisor, command guard.Command, group string) func(context.Context, tasks.Attempt) ([]byte, error) {
	return func(ctx context.Context, attempt tasks.Attempt) ([]byte, error) {
		exit, err := sup.Launch(ctx, guard.Job{
			// One byte more shows that the result is too large.
			Command: command, Stdin: attempt.Payload, Stdout: queue.MaxResult + 1, Stderr: queue.MaxDetail,
			Env: []string{"BATON_GROUP=" + group, "BATON_TASK_ID=" + attempt.ID, "BATON_ATTEMPT=" + strconv.Itoa(attempt.Number)},
		})
		// A command that was stopped for printing too much has failed for that, whatever its code.
		if err == nil && exit.Code != 0 && len(exit.Stdout) <= queue.MaxResult {
			err = fmt.Errorf("the command exited with code %d", exit.Code)
		}
		if err != nil {
			return nil, &tasks.CommandError{Cause: err, ExitCode: exit.Code, Stderr: exit.Stderr}
		}
		return exit.Stdout, nil
	}
}
