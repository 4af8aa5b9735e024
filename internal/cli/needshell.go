//go:build linux || darwin

package cli

import (
	"os"

	"github.com/urfave/cli/v3"
)

var shellFlags = []string{"accept-cmd", "fence", "on-active", "on-standby", "on-follow", "on-failure", "health-cmd", "progress-cmd"}

// checkShell refuses a hook in an image that has no shell. It might otherwise first fail in a failover.
func checkShell(c *cli.Command) error {
	if _, err := os.Stat("/bin/sh"); err == nil {
		return nil
	}
	for _, flag := range shellFlags {
		if text(c, flag) != "" {
			return usagef("--%s needs /bin/sh, which is missing; copy baton into an image that has a shell", flag)
		}
	}
	return nil
}
