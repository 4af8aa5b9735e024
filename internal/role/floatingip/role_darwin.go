package floatingip

import (
	"errors"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/role"
	"github.com/baton-ha/baton/internal/role/shell"
)

var errNeedsLinux = errors.New("it needs Linux, whose kernel takes the address from a member that is frozen or dead; on macOS, route clients by --http")

// Role is never made here.
type Role struct{ role.Role[*baton.Term] }

// New fails.
func New(Config) (*Role, error) { return nil, errNeedsLinux }

// Attach fails.
func (*Role) Attach(shell.Runner) error { return errNeedsLinux }

// Main fails.
func Main([]string) error { return errNeedsLinux }
