//go:build linux || darwin

package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/tasks"
)

func taskCommand() *cli.Command {
	return &cli.Command{
		Name:  "task",
		Usage: "submit tasks, run them on workers, and collect their results",
		Description: `A task runs at least once, and has exactly one result. The store must be ZooKeeper.

Examples:
   export BATON_STORE=zk://zk1,zk2,zk3/prod BATON_GROUP=shout
   baton task worker -- tr a-z A-Z &
   baton task result --wait 1m "$(baton task submit hello)"`,
		Commands: []*cli.Command{
			taskSubmitCommand(), taskWorkerCommand(), taskResultCommand(), taskListCommand(),
			taskChangeCommand("cancel", "end a task that is pending or running", "cancelled", (*tasks.Queue).Cancel),
			taskChangeCommand("retry", "queue a failed or cancelled task again", "queued again", (*tasks.Queue).Retry),
		},
		Action: listCommands,
	}
}

// queueCommand completes a command that uses a group's queue, if the group passes check.
func queueCommand(check func(context.Context, *baton.Group) error, command *cli.Command, act func(context.Context, *cli.Command, *tasks.Queue) error) *cli.Command {
	groupCommand(command, func(ctx context.Context, c *cli.Command, group *baton.Group) error {
		queue, err := tasks.Open(group)
		if err != nil {
			return badUsage(err)
		}
		defer queue.Close()
		if err := check(ctx, group); err != nil {
			return err
		}
		return act(ctx, c, queue)
	})
	requireEnsemble(command.Flags)
	return command
}

func taskID(c *cli.Command) string { return strings.ToLower(argument(c)) }

func taskChangeCommand(name, usage, done string, change func(*tasks.Queue, context.Context, string) error) *cli.Command {
	return queueCommand(requireGroup, &cli.Command{
		Name: name, Usage: usage, ArgsUsage: "TASK",
		Description: "Example:\n   baton task " + name + " --group thumbs 5f1c0a9be2d34c7788a01b6e",
	}, func(ctx context.Context, c *cli.Command, queue *tasks.Queue) error {
		_, err := ask(ctx, func(ctx context.Context) (any, error) { return nil, change(queue, ctx, taskID(c)) })
		if err == nil {
			_, err = fmt.Println(taskID(c), "is", done)
		}
		return err
	})
}

func taskResultCommand() *cli.Command {
	return queueCommand(requireGroup, &cli.Command{
		Name:      "result",
		Usage:     "print a task's result, as it was written",
		ArgsUsage: "TASK",
		Description: `It exits with 1 unless the task is done, and then says why.

Example:
   baton task result --store zk://zk1/prod --group thumbs --wait 5m 5f1c0a9be2d34c7788a01b6e > thumb.png`,
		Flags: []cli.Flag{checkedFlag("wait", optional(anyDuration), "", "wait up to this `TIME` for the task to end")},
	}, taskResult)
}

func taskResult(ctx context.Context, c *cli.Command, queue *tasks.Queue) error {
	if text(c, "wait") != "" {
		waiting, cancel := context.WithTimeout(ctx, duration(c, "wait"))
		defer cancel()
		if _, err := queue.Wait(waiting, taskID(c)); err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
	task, err := ask(ctx, func(ctx context.Context) (tasks.Task, error) { return queue.Get(ctx, taskID(c)) })
	if err != nil {
		return err
	}
	if task.State != tasks.Done {
		return errors.New(whyNoResult(task))
	}
	_, err = os.Stdout.Write(task.Result)
	return err
}

func whyNoResult(task tasks.Task) string {
	switch task.State {
	case tasks.Failed:
		return strings.TrimSuffix(fmt.Sprintf("the task %s has failed in attempt %d: %s: %s", task.ID, task.Attempt, task.Error, strings.TrimSpace(task.Stderr)), ": ")
	case tasks.Cancelled:
		return "the task " + task.ID + " was cancelled"
	}
	return fmt.Sprintf("the task %s is still %s; give --wait more time, and check that a worker runs", task.ID, task.State)
}

func taskListCommand() *cli.Command {
	return queueCommand(requireGroup, &cli.Command{
		Name:  "list",
		Usage: "list the tasks in order of submission",
		Description: `Example:
   baton task list --store zk://zk1/prod --group thumbs --state failed`,
		Flags: []cli.Flag{
			checkedFlag("state", optional(oneOf("pending", "running", "done", "failed", "cancelled")), "", "show only this `STATE`: pending, running, done, failed or cancelled"),
			boolFlag("json", "print JSON"),
		},
	}, taskList)
}

func taskList(ctx context.Context, c *cli.Command, queue *tasks.Queue) error {
	wanted := tasks.State(strings.ToLower(text(c, "state")))
	all, err := queue.List(ctx)
	if err != nil {
		return err
	}
	all = slices.DeleteFunc(all, func(task tasks.Task) bool { return wanted != "" && task.State != wanted })
	return show(c, all, func(out *table) {
		if len(all) == 0 {
			out.line("No tasks.")
		} else {
			out.row("ID", "STATE", "ATTEMPT", "WORKER", "SUBMITTED", "ERROR")
		}
		for _, task := range all {
			reason, _, _ := strings.Cut(task.Error, "\n")
			out.row(task.ID, string(task.State), strconv.Itoa(task.Attempt), task.Worker, timestamp(task.Submitted), reason)
		}
	})
}
