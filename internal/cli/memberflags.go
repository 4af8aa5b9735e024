//go:build linux || darwin

package cli

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/role/health"
	"github.com/baton-ha/baton/internal/role/shell"
	"github.com/baton-ha/baton/internal/supervisor"
	"github.com/baton-ha/baton/internal/supervisor/guard"
)

// memberFlags are those of every command that joins a group.
func memberFlags() []cli.Flag {
	return slices.Concat(
		storeFlags(""),
		logFlags(),
		category("Member",
			stringFlag("group", "", "the `NAME` of the group to join (required)"),
			fallback("the host's name, with the PID on a file store", stringFlag("id", "", "this member's `ID`")),
			checkedFlag("lease", leaseDuration, baton.DefaultLease.String(), "the longest `TIME` with no active member after a host dies; at least 200ms"),
			checkedFlag("stop-timeout", anyDuration, baton.DefaultStopTimeout.String(), "the `TIME` from TERM to KILL, and that open holds get"),
			stringFlag("advertise", "", "the `ADDRESS` at which others reach this member's service"),
			listFlag("metadata", "a `KEY=VALUE` to show in the status; may be repeated"),
			stringFlag("http", "", "the `ADDRESS` at which to answer /active, /standby, /ready, /hold, /status and /metrics"),
			listFlag("hold-from", "a `NETWORK` besides loopback that may take holds; may be repeated")),
		category("Policy",
			stringFlag("priority", "0", "standbys with a higher `NUMBER` take over first"),
			stringFlag("progress-cmd", "", "a shell `COMMAND` that prints how up to date the service is; the highest number comes before any priority"),
			checkedFlag("preempt-after", optional(positiveDuration), "", "ask a holder of a lower priority for the role, after standing by for this `TIME`"),
			checkedFlag("reclaim-delay", anyDuration, "0s", "after an unclean end, give the last holder this `TIME` to come back"),
			checkedFlag("takeover-delay", anyDuration, "0s", "hold the role for this `TIME` before starting")),
		category("Hooks",
			stringFlag("accept-cmd", "", "a shell `COMMAND` that runs first in each term, and declines it by failing"),
			stringFlag("fence", "", "a shell `COMMAND` that must succeed after an unclean end, before anything starts"),
			stringFlag("on-active", "", "a shell `COMMAND` that must succeed at the start of each term"),
			stringFlag("on-standby", "", "a shell `COMMAND` to run at the end of each term, before the release"),
			stringFlag("on-follow", "", "a shell `COMMAND` to run on a standby when another member has become active"),
			checkedFlag("hook-timeout", positiveDuration, baton.DefaultHookTimeout.String(), "the `TIME` after which a hook is killed")),
		category("Health",
			stringFlag("health-cmd", "", "a shell `COMMAND` that exits with 0 while the service works"),
			stringFlag("health-http", "", "a `URL` that answers 2xx or 3xx while the service works"),
			stringFlag("health-tcp", "", "an `ADDRESS` that accepts connections while the service works"),
			checkedFlag("health-interval", positiveDuration, health.DefaultInterval.String(), "the `TIME` from one check to the next"),
			checkedFlag("health-timeout", positiveDuration, health.DefaultTimeout.String(), "the `TIME` after which a check has failed"),
			checkedFlag("health-rise", count, strconv.Itoa(health.DefaultRise), "the `NUMBER` of passes in a row that make the member healthy"),
			checkedFlag("health-fall", count, strconv.Itoa(health.DefaultFall), "the `NUMBER` of failures in a row that make it unhealthy")),
	)
}

// supervisorConfig reads the plain values. Those of flags that the command lacks are zero.
func supervisorConfig(c *cli.Command) supervisor.Config {
	return supervisor.Config{
		Member: baton.Config{
			ID: text(c, "id"), Address: text(c, "advertise"), Lease: duration(c, "lease"),
			// The library would take zero for its default.
			StopTimeout:  max(duration(c, "stop-timeout"), time.Nanosecond),
			PreemptAfter: duration(c, "preempt-after"), ReclaimDelay: duration(c, "reclaim-delay"), TakeoverDelay: duration(c, "takeover-delay"),
			Health: baton.Health{
				Interval: duration(c, "health-interval"), Timeout: duration(c, "health-timeout"),
				Rise: number(c, "health-rise"), Fall: number(c, "health-fall"),
			},
		},
		Hooks:       guard.Hooks{Fence: text(c, "fence"), OnActive: text(c, "on-active"), OnStandby: text(c, "on-standby"), Timeout: duration(c, "hook-timeout")},
		Commands:    shell.Commands{Accept: text(c, "accept-cmd"), OnFollow: text(c, "on-follow"), Health: text(c, "health-cmd"), Progress: text(c, "progress-cmd")},
		HealthGrace: duration(c, "health-grace"),
		Restart:     c.Bool("restart"), LogFormat: logFormat(c), Env: publicEnvironment(),
	}
}

// memberConfig reads the member flags, but for those of the store, the log and the port.
func memberConfig(c *cli.Command) (config supervisor.Config, err error) {
	config = supervisorConfig(c)
	m := &config.Member
	if text(c, "group") == "" {
		return config, usagef("no group is named; give every copy of the service the same --group NAME")
	}
	if err := checkShell(c); err != nil {
		return config, err
	}
	if m.Priority, err = strconv.Atoi(text(c, "priority")); err != nil {
		return config, usagef("--priority %q is not a whole number; write one such as 10", text(c, "priority"))
	}
	m.Metadata = make(map[string]string)
	for _, pair := range c.StringSlice("metadata") {
		key, value, ok := strings.Cut(strings.TrimSpace(pair), "=")
		if !ok {
			return config, usagef("--metadata %q has no '='; write it as KEY=VALUE", pair)
		}
		if earlier, repeated := m.Metadata[key]; repeated && earlier != value {
			return config, usagef("--metadata has the key %.40q twice, with different values; keep one", key)
		}
		m.Metadata[key] = value
	}
	m.Health.Check, err = healthProbe(c)
	return config, err
}

var probeFlags = []string{"health-cmd", "health-http", "health-tcp"}

// healthProbe is nil for --health-cmd, which the supervisor runs.
func healthProbe(c *cli.Command) (probe health.Probe, err error) {
	given := slices.DeleteFunc(slices.Clone(probeFlags), func(flag string) bool { return text(c, flag) == "" })
	if c.Bool("no-health") {
		given = append(given, "no-health")
	}
	switch {
	case len(given) > 1:
		return nil, usagef("--%s and --%s are both set; keep one", given[0], given[1])
	case text(c, "health-http") != "":
		probe, err = health.HTTP(text(c, "health-http"))
	case text(c, "health-tcp") != "":
		probe, err = health.TCP(text(c, "health-tcp"))
	}
	if err != nil {
		return nil, usagef("bad --%s: %w", given[0], err)
	}
	return probe, nil
}

func holdNetworks(c *cli.Command) (networks []netip.Prefix, err error) {
	for _, given := range strings.FieldsFunc(strings.Join(c.StringSlice("hold-from"), ","), func(r rune) bool { return r == ',' || r <= ' ' }) {
		network, err := netip.ParsePrefix(given)
		if address, notOne := netip.ParseAddr(given); notOne == nil {
			network, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			return nil, usagef("--hold-from %q is not a network; write one such as 172.17.0.0/16", given)
		}
		networks = append(networks, network)
	}
	return networks, nil
}
