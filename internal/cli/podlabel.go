//go:build linux || darwin

package cli

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton/internal/role/podlabel"
	"github.com/baton-ha/baton/internal/supervisor"
)

func podLabelFlags() []cli.Flag {
	return category("Kubernetes",
		boolFlag("label-pod", "keep the label role.baton-ha.github.io/GROUP=active on the active member's pod, which is $POD_NAME or else the host's name"))
}

// addPodLabel gives config the role of --label-pod, if that is set.
func addPodLabel(ctx context.Context, c *cli.Command, config *supervisor.Config) error {
	if !c.Bool("label-pod") {
		return nil
	}
	host, _ := os.Hostname()
	// With setHostnameAsFQDN, the pod's domain follows its name.
	host, _, _ = strings.Cut(host, ".")
	role, err := podlabel.New(ctx, text(c, "group"), cmp.Or(strings.TrimSpace(os.Getenv("POD_NAME")), host), logger(c))
	if err != nil {
		return usagef("cannot use --label-pod: %w", err)
	}
	config.Roles = append(config.Roles, role)
	return nil
}
