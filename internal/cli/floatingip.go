//go:build linux || darwin

package cli

import (
	"cmp"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/role/floatingip"
	"github.com/baton-ha/baton/internal/supervisor"
)

func floatingIPFlags() []cli.Flag {
	return category("Floating address",
		listFlag("floating-ip", "an `ADDRESS` such as 192.0.2.50/24 that only the active member's host has; may be repeated"),
		fallback("the one in the address's network", stringFlag("interface", "", "the `NAME` of the interface on which to answer for it")))
}

// addFloatingIP gives config the role of --floating-ip, if that is set.
func addFloatingIP(c *cli.Command, config *supervisor.Config) error {
	addresses, err := floatingip.ParseAddresses(strings.FieldsFunc(strings.Join(c.StringSlice("floating-ip"), ","), func(r rune) bool { return r == ',' || r <= ' ' }))
	switch {
	case err != nil:
		return usagef("--floating-ip %w", err)
	case len(addresses) == 0 && text(c, "interface") != "":
		return usagef("--interface is set, but there is no address to put on it; add --floating-ip")
	case len(addresses) == 0:
		return nil
	}
	role, err := floatingip.New(floatingip.Config{
		Group: text(c, "group"), Addresses: addresses, Interface: text(c, "interface"), Lease: cmp.Or(config.Member.Lease, baton.DefaultLease),
	})
	if err != nil {
		return usagef("cannot use --floating-ip: %w", err)
	}
	config.Roles = append(config.Roles, role)
	// The address goes when baton does, so the service cannot stay active without it.
	config.Member.HandsOff = false
	return nil
}
