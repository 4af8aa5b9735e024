//go:build linux || darwin

package cli

import (
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/role/health"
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
			fallbackFlag("id", "the host's name, with the PID on a file store", "this member's `ID`"),
			stringFlag("lease", baton.DefaultLease.String(), "the longest `TIME` with no active member after a host dies; at least 200ms"),
			stringFlag("stop-timeout", baton.DefaultStopTimeout.String(), "the `TIME` from TERM to KILL, and that open holds get"),
			stringFlag("advertise", "", "the `ADDRESS` at which others reach this member's service"),
			listFlag("metadata", "a `KEY=VALUE` to show in the status; may be repeated"),
			stringFlag("http", "", "the `ADDRESS` at which to answer /active, /standby, /ready, /hold, /status and /metrics"),
			listFlag("hold-from", "a `NETWORK` besides loopback that may call /hold; may be repeated")),
		category("Policy",
			stringFlag("priority", "0", "standbys with a higher `NUMBER` take over first"),
			stringFlag("preempt-after", "", "ask a holder of a lower priority for the role, after standing by for this `TIME`"),
			stringFlag("reclaim-delay", "0s", "after an unclean end, give the last holder this `TIME` to come back"),
			stringFlag("takeover-delay", "0s", "hold the role for this `TIME` before starting")),
		category("Hooks",
			stringFlag("fence", "", "a shell `COMMAND` that must succeed after an unclean end, before anything starts"),
			stringFlag("on-active", "", "a shell `COMMAND` that must succeed at the start of each term"),
			stringFlag("on-standby", "", "a shell `COMMAND` to run at the end of each term, before the release"),
			stringFlag("hook-timeout", baton.DefaultHookTimeout.String(), "the `TIME` after which a hook is killed")),
		category("Health",
			stringFlag("health-cmd", "", "a shell `COMMAND` that exits with 0 while the service works"),
			stringFlag("health-http", "", "a `URL` that answers 2xx or 3xx while the service works"),
			stringFlag("health-tcp", "", "an `ADDRESS` that accepts connections while the service works"),
			stringFlag("health-interval", health.DefaultInterval.String(), "the `TIME` from one check to the next"),
			stringFlag("health-timeout", health.DefaultTimeout.String(), "the `TIME` after which a check has failed"),
			stringFlag("health-rise", strconv.Itoa(health.DefaultRise), "the `NUMBER` of passes in a row that make the member healthy"),
			stringFlag("health-fall", strconv.Itoa(health.DefaultFall), "the `NUMBER` of failures in a row that make it unhealthy")),
	)
}

// supervisorConfig reads the member flags, but for those of the store, the log and the port.
func supervisorConfig(c *cli.Command) (config supervisor.Config, err error) {
	m := &config.Member
	m.ID, m.Address = text(c, "id"), text(c, "advertise")
	if text(c, "group") == "" {
		return config, usagef("no group is named; give every copy of the service the same --group NAME")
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
		m.Metadata[key] = value
	}
	config.Hooks = guard.Hooks{Fence: text(c, "fence"), OnActive: text(c, "on-active"), OnStandby: text(c, "on-standby")}
	config.LogFormat = logFormat(c)
	for _, setting := range []struct {
		flag  string
		value *time.Duration
		read  func(*cli.Command, string) (time.Duration, error)
	}{
		{"lease", &m.Lease, func(c *cli.Command, _ string) (time.Duration, error) { return lease(c) }},
		{"stop-timeout", &m.StopTimeout, stopTimeout},
		{"reclaim-delay", &m.ReclaimDelay, duration},
		{"takeover-delay", &m.TakeoverDelay, duration},
		{"preempt-after", &m.PreemptAfter, optionalDuration},
		{"hook-timeout", &config.Hooks.Timeout, positiveDuration},
		{"health-interval", &m.Health.Interval, positiveDuration},
		{"health-timeout", &m.Health.Timeout, positiveDuration},
	} {
		if *setting.value, err = setting.read(c, setting.flag); err != nil {
			return config, err
		}
	}
	return config, readHealth(c, &config)
}

var probeFlags = []string{"health-cmd", "health-http", "health-tcp"}

func readHealth(c *cli.Command, config *supervisor.Config) error {
	check := &config.Member.Health
	var riseErr, fallErr error
	check.Rise, riseErr = count(c, "health-rise")
	check.Fall, fallErr = count(c, "health-fall")
	if err := errors.Join(riseErr, fallErr); err != nil {
		return err
	}
	given := slices.DeleteFunc(slices.Clone(probeFlags), func(flag string) bool { return text(c, flag) == "" })
	if c.Bool("no-health") {
		given = append(given, "no-health")
	}
	if len(given) > 1 {
		return usagef("--%s and --%s are both set; keep one", given[0], given[1])
	}
	config.HealthCommand = text(c, "health-cmd")
	for flag, probe := range map[string]func(string) (health.Probe, error){"health-http": health.HTTP, "health-tcp": health.TCP} {
		if slices.Contains(given, flag) {
			var err error
			if check.Check, err = probe(text(c, flag)); err != nil {
				return usagef("bad --%s: %w", flag, err)
			}
		}
	}
	return nil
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
