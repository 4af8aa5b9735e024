//go:build linux || darwin

package cli

import (
	"github.com/baton-ha/baton/internal/cli/demo"
	"github.com/baton-ha/baton/internal/role/floatingip"
	"github.com/baton-ha/baton/internal/role/postgres"
	"github.com/baton-ha/baton/internal/role/shell"
	"github.com/baton-ha/baton/internal/supervisor/guard"
)

// dispatch runs one of the processes that baton starts for itself, or else the command line.
func dispatch(args []string) error {
	switch {
	case len(args) == 3 && args[1] == guard.Argument:
		return failure(guard.Main(args[2]))
	case len(args) > 6 && args[1] == guard.JobReaperArgument:
		code, err := guard.ReapJob(args[2] == "true", args[3], args[4], guard.Command{Path: args[5], Args: args[6:]})
		return exit{code, err}
	case len(args) == 3 && args[1] == shell.CheckArgument:
		code, err := shell.ReapCheck(args[2])
		return exit{code, err}
	case len(args) > 1 && args[1] == floatingip.KeeperArgument:
		return failure(floatingip.Main(args[2:]))
	case len(args) == 5 && args[1] == postgres.DemotionArgument:
		return failure(postgres.RunDemotion(args[2], args[3], args[4]))
	case len(args) == 2 && args[1] == demo.WorkerArgument:
		return failure(demo.Work())
	}
	return runCommandLine(args)
}
