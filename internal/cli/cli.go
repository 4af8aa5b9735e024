//go:build linux || darwin

// Package cli is baton's command line.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime/debug"
	"strings"
	"time"

	"github.com/urfave/cli/v3"
)

// Exit codes. That of a supervised command is passed on as it is.
const (
	exitFailure  = 1
	exitUsage    = 2
	exitNoActive = 3
	exitStale    = 4
)

// version is set by the linker in a release.
var version string

// exit ends the program with a code and, if it has one, a message.
type exit struct {
	code  int
	cause error
}

func (e exit) Error() string { return fmt.Sprint(e.cause) }

func (e exit) Unwrap() error { return e.cause }

// failure gives an error the general code, unless it has one.
func failure(err error) error {
	if _, coded := errors.AsType[exit](err); err == nil || coded {
		return err
	}
	return exit{exitFailure, err}
}

// exitWith passes on the code of a supervised command, unless there is an error.
func exitWith(code int, err error) error {
	if err == nil && code != 0 {
		return exit{code: code}
	}
	return err
}

func badUsage(err error) error {
	if err == nil {
		return nil
	}
	return exit{exitUsage, err}
}

func usagef(format string, args ...any) error { return badUsage(fmt.Errorf(format, args...)) }

// Main runs the command line and returns the exit code.
func Main(args []string) int {
	err := dispatch(args)
	if err == nil {
		return 0
	}
	result, ok := errors.AsType[exit](err)
	if !ok {
		// Only the parser's errors have no code.
		result = exit{exitUsage, fmt.Errorf("%w; see baton --help", err)}
	}
	if result.cause != nil {
		complain(result.cause)
	}
	return result.code
}

// identityForm is an identity of an ACL, whose @ does not follow a password.
const identityForm = `[\s"](sasl|x509):[^\s"]*`

var (
	// credentials matches those of a store's URL that was given in the wrong place.
	credentials = regexp.MustCompile(identityForm + `|[^\s"/:=]*:[^\s"/][^\s"]*@|\?\w+=[^\s"]*`)
	identity    = regexp.MustCompile(`^` + identityForm)
	// nameOptions are those in a store's name.
	nameOptions = regexp.MustCompile(`^([?&](context|kubeconfig|prefix|replicas|schema|tls)=[^&@]*)+$`)
)

func maskCredentials(text string) string {
	return credentials.ReplaceAllStringFunc(text, func(match string) string {
		if nameOptions.MatchString(match) || identity.MatchString(match) {
			return match
		}
		return "***"
	})
}

// complain prints one line, and does not wait long for a pipe that nobody reads.
func complain(err error) {
	written := make(chan struct{})
	go func() {
		defer close(written)
		fmt.Fprintln(os.Stderr, "baton:", printable(maskCredentials(strings.ReplaceAll(err.Error(), "\n", "; "))))
	}()
	select {
	case <-written:
	case <-time.After(time.Second):
	}
}

func warn(format string, args ...any) { complain(fmt.Errorf("warning: "+format, args...)) }

// runCommandLine leaves out the commands that are not called. Setting them all up would cost a member a megabyte.
func runCommandLine(args []string) error {
	command := root()
	if len(args) > 1 {
		if called := command.Command(args[1]); called != nil {
			command.Commands = []*cli.Command{called}
		}
	}
	return command.Run(context.Background(), args)
}

func root() *cli.Command {
	command := &cli.Command{
		Name:    "baton",
		Usage:   "keep exactly one of several copies of a service active",
		Version: findVersion(),
		Description: `Examples:
   baton demo
   baton run --store zk://zk1,zk2,zk3/prod --group billing -- ./billing-server
   baton status --store zk://zk1,zk2,zk3/prod

Exit codes: 0 success, 1 failure, 2 bad usage or settings, 3 no active member, 4 a stale status.`,
		Commands: []*cli.Command{
			runCommand(), postgresCommand(), startCommand(), lockCommand(), cronCommand(), taskCommand(), checkpointCommand(),
			statusCommand(), historyCommand(), watchCommand(), uiCommand(),
			handoverCommand(), cordonCommand(), uncordonCommand(), pauseCommand(), resumeCommand(), fencedCommand(), acceptLossCommand(),
			moveCommand(), removeCommand(), zkCommand(), doctorCommand(), demoCommand(),
		},
		EnableShellCompletion:           true,
		ConfigureShellCompletionCommand: func(completion *cli.Command) { completion.Hidden = false },
		// Main prints errors and chooses the code.
		ExitErrHandler: func(context.Context, *cli.Command, error) {},
		OnUsageError: func(_ context.Context, c *cli.Command, err error, _ bool) error {
			return usagef("%w; see %s --help", err, c.FullName())
		},
		Action: listCommands,
	}
	complete(command)
	return command
}

// listCommands is the action of a command that only has others below it.
func listCommands(_ context.Context, c *cli.Command) error {
	if name := c.Args().First(); name != "" {
		return usagef("there is no command %q; did you mean %q? See %s --help", name, cli.SuggestCommand(c.Commands, name), c.FullName())
	}
	if c == c.Root() {
		return cli.ShowRootCommandHelp(c)
	}
	return cli.ShowSubcommandHelp(c)
}

// complete gives a command and those below it the config file and the common checks, and their errors an exit code.
func complete(command *cli.Command) {
	command.HideHelpCommand = len(command.Commands) == 0
	flagError, action := checkFlags(command), command.Action
	command.Action = func(ctx context.Context, c *cli.Command) error {
		fromFile, err := applyConfig(c)
		if err = cmp.Or(flagError(), err, checkArguments(c)); err == nil {
			err = action(ctx, c)
		}
		return failure(blameConfig(c, fromFile, err))
	}
	for _, sub := range command.Commands {
		complete(sub)
	}
}

func findVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" && info.Main.Version != "" {
		return info.Main.Version
	}
	return "devel"
}
