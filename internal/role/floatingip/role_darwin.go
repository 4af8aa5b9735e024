package floatingip

import (
	"errors"

	"github.com/baton-ha/baton/internal/supervisor"
)

var errNeedsLinux = errors.New("it needs Linux, whose kernel takes the address from a member that is frozen or dead; on macOS, route clients by --http")

// New fails.
func New(Config) (supervisor.Role, error) { return nil, errNeedsLinux }

// Main fails.
func Main([]string) error { return errNeedsLinux }
