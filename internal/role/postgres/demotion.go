//go:build linux || darwin

package postgres

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/role/postgres/server"
	"github.com/baton-ha/baton/internal/supervisor/guard"
)

// DemotionArgument is the first argument that makes the binary stop a primary. A guard may run a
// newer binary than its own with it, so the arguments that follow must keep their meaning.
const DemotionArgument = "postgres-demote"

// patience leaves half of a hook's time for an immediate stop, and for the user's own hook.
func patience(hookTimeout time.Duration) time.Duration { return hookTimeout / 2 }

// DemotionCommand returns what the guard runs at the end of each term, even if the member is dead or frozen.
func (r *Role) DemotionCommand(hookTimeout time.Duration) (guard.Command, error) {
	self, err := os.Executable()
	return guard.Command{Path: self, Args: []string{self, DemotionArgument, r.server.Programs.Dir, r.server.Dir, patience(hookTimeout).String()}}, err
}

// RunDemotion is that command's main function.
func RunDemotion(binDir, dataDir, patience string) error {
	limit, err := time.ParseDuration(patience)
	if err != nil {
		return errors.New("this part is started by baton itself, not by hand")
	}
	s := server.Server{Programs: &server.Programs{Dir: binDir, Env: os.Environ()}, Dir: dataDir}
	return s.Demote(context.Background(), limit)
}

// shellWord quotes a text for a command that an operator may paste.
func shellWord(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool {
		return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-", r)
	}) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
