//go:build linux || darwin

package cli

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/batonhttp"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/member"
	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/supervisor"
	"github.com/baton-ha/baton/internal/support/logqueue"
)

// equip gives a supervisor its jobs, and returns their metrics.
type equip func(*supervisor.Supervisor) ([]prometheus.Collector, error)

// join runs a supervisor, and its port, until it exits. Without jobs, equip is nil.
func join(ctx context.Context, c *cli.Command, config supervisor.Config, equip equip) error {
	return attend(c, config, func(s *group.Client, config supervisor.Config) (a attendance, err error) {
		supervisor, err := supervisor.New(s, config)
		if err != nil {
			return a, err
		}
		if equip != nil {
			a.collectors, err = equip(supervisor)
		}
		a.member, a.run = supervisor.Member(), func() (int, error) { return supervisor.Run(ctx) }
		return a, err
	})
}

// attendance is a member that is ready to run.
type attendance struct {
	member     *member.Member
	collectors []prometheus.Collector
	run        func() (code int, err error)
}

// attend opens the store and the port of the member that prepare makes, and runs it.
func attend(c *cli.Command, config supervisor.Config, prepare func(*group.Client, supervisor.Config) (attendance, error)) error {
	log := config.Member.Logger
	defer logqueue.Flush(log)
	holdFrom, err := holdNetworks(c)
	if err != nil {
		return err
	}
	if config.Store, err = storeSettings(c); err != nil {
		return err
	}
	s, err := group.OpenWith(config.Store, log)
	if err != nil {
		return badUsage(err)
	}
	defer s.Close()
	config.Env = publicEnvironment()
	config.Member.OnJoin = sync.OnceFunc(func() {
		url := config.Store.URL
		if storeurl.WithoutSecrets(url) != url && slices.ContainsFunc(os.Args, func(arg string) bool { return strings.HasSuffix(arg, url) }) {
			log.Warn("every user of this host can see the password in --store while baton starts; use --auth-file or " + authVariable)
		}
		// A standby is as ready as it will get.
		go func() {
			if _, err := daemon.SdNotify(false, daemon.SdNotifyReady); err != nil {
				log.Warn("cannot tell systemd that the member has joined", "error", err)
			}
		}()
	})
	a, err := prepare(s, config)
	if err != nil {
		return badUsage(err)
	}
	if address := text(c, "http"); address != "" {
		listener, err := listen("http", address)
		if err != nil {
			return err
		}
		endpoints := batonhttp.Endpoints((*baton.Member)(a.member), batonhttp.EndpointsOptions{HoldFrom: holdFrom, Collectors: a.collectors})
		defer serve(listener, endpoints, log)()
		a.member.Logger().Info("answering HTTP", "address", listener.Addr().String())
	}
	code, err := a.run()
	if err == nil && code != 0 {
		return exit{code: code}
	}
	return err
}
