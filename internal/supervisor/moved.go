//go:build linux || darwin

package supervisor

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/member"
	"github.com/baton-ha/baton/internal/supervisor/guard"
)

// These have moved to package guard, and stay here until their callers follow.
type (
	Command = guard.Command
	Hooks   = guard.Hooks
	Job     = guard.Job
)

const (
	GuardArgument  = guard.Argument
	KeeperArgument = guard.JobReaperArgument
)

var (
	Shell    = guard.Shell
	FindUser = guard.FindUser
	Guard    = guard.Main
	Keep     = guard.ReapJob
)

func hookError(end guard.ExitStatus, timeout time.Duration) error {
	err := end.HookError(timeout)
	if text, ok := errors.AsType[format.Storable](err); ok {
		return fmt.Errorf("%w%s", member.Storable(text), strings.TrimPrefix(err.Error(), string(text)))
	}
	return err
}
