//go:build linux || darwin

package cli

import (
	"net"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton/internal/cli/sidecar"
	"github.com/baton-ha/baton/internal/supervisor"
)

// sidecarAPI returns what adds the port of --sidecar to a member, or nil. unchecked says that no flag has chosen a health check.
func sidecarAPI(c *cli.Command, config *supervisor.Config, unchecked bool) (func(*supervisor.Supervisor, *preparedMember) error, error) {
	if text(c, "sidecar") == "" {
		return nil, nil
	}
	from, err := holdNetworks(c)
	if err != nil {
		return nil, err
	}
	address, err := sidecarAddress(text(c, "sidecar"), len(from) > 0)
	if err != nil {
		return nil, err
	}
	options := sidecar.Options{From: from, Supervised: !config.Command.Empty(), Grace: config.HealthGrace}
	if options.Required = unchecked && !options.Supervised; options.Supervised {
		name := variable("sidecar") + "="
		config.Env = append(slices.DeleteFunc(config.Env, func(entry string) bool { return strings.HasPrefix(entry, name) }), name+address)
	}
	return func(_ *supervisor.Supervisor, a *preparedMember) error {
		api, err := sidecar.New(a.member, options)
		if err != nil {
			return err
		}
		run := a.run
		a.collectors, a.run = api.Collectors(), func() error {
			listener, err := listen("sidecar", address)
			if err != nil {
				return err
			}
			defer serve(listener, api, logger(c))()
			defer api.Close()
			a.member.Logger().Info("answering the service", "address", listener.Addr().String())
			return run()
		}
		return nil
	}, nil
}

// sidecarAddress takes the forms that the clients do, as they read the same variable.
func sidecarAddress(given string, open bool) (string, error) {
	host, port, ok := splitAddress(strings.TrimSuffix(strings.TrimPrefix(given, "http://"), "/"))
	switch {
	case !ok:
		return "", usagef("--sidecar %q is not an address and a port; write one such as 127.0.0.1:8009", given)
	case host == "" && !open:
		host = "127.0.0.1"
	case !open && !isLoopback(net.JoinHostPort(host, port)):
		return "", usagef("--sidecar %s is not on loopback, and the port has no login; use 127.0.0.1:%s, or name the networks that may call it with --hold-from", given, port)
	}
	return net.JoinHostPort(host, port), nil
}
