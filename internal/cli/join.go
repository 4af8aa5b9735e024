//go:build linux || darwin

package cli

import (
	"context"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/batonhttp"
	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/supervisor"
)

// supervise runs a supervisor until it exits. If it has jobs, addJobs gives them to it, and amends the member.
func supervise(ctx context.Context, c *cli.Command, config supervisor.Config, addJobs func(*supervisor.Supervisor, *preparedMember) error) error {
	return join(c, config, func(group *baton.Group, config supervisor.Config) (a preparedMember, err error) {
		sup, err := supervisor.New(group, config)
		if err != nil {
			return a, err
		}
		a.member, a.run = sup.Member(), func() error { return exitWith(sup.Run(ctx)) }
		if addJobs != nil {
			err = addJobs(sup, &a)
		}
		return a, err
	})
}

// preparedMember is a member that is ready to run.
type preparedMember struct {
	member     *baton.Member
	collectors []prometheus.Collector
	run        func() error
	// wrap, if set, amends what the member answers on its port.
	wrap func(http.Handler) http.Handler
}

// join opens the store and the port of the member that prepare makes, and runs it.
func join(c *cli.Command, config supervisor.Config, prepare func(*baton.Group, supervisor.Config) (preparedMember, error)) error {
	log := logger(c)
	holdFrom, err := holdNetworks(c)
	if err != nil {
		return err
	}
	client, settings, err := openClient(c, log)
	if err != nil {
		return err
	}
	defer client.Close()
	config.Store = settings
	a, err := prepare(client.Group(text(c, "group")), config)
	if err == nil {
		joined := sync.OnceFunc(func() { announceJoin(settings.URL, log) })
		err = a.member.Extend(baton.Extension{Run: func(ctx context.Context) {
			if awaitJoin(ctx, a.member) {
				joined()
			}
		}})
	}
	if err != nil {
		return badUsage(err)
	}
	if address := text(c, "http"); address != "" {
		listener, err := listen("http", address)
		if err != nil {
			return err
		}
		endpoints := batonhttp.Endpoints(a.member, batonhttp.EndpointsOptions{HoldFrom: holdFrom, Collectors: a.collectors})
		if a.wrap != nil {
			endpoints = a.wrap(endpoints)
		}
		defer serve(listener, endpoints, log)()
		a.member.Logger().Info("answering HTTP", "address", listener.Addr().String())
	}
	return a.run()
}

// awaitJoin reports false if ctx is done before the member has joined.
func awaitJoin(ctx context.Context, member *baton.Member) bool {
	for state := member.State(); !state.Joined && state.Terms == 0; state = member.State() {
		select {
		case <-state.Changed:
		case <-ctx.Done():
			return member.State().Terms > 0
		}
	}
	return true
}

func announceJoin(url string, log *slog.Logger) {
	if storeurl.WithoutSecrets(url) != url && slices.ContainsFunc(os.Args, func(arg string) bool { return strings.HasSuffix(arg, url) }) {
		log.Warn("every user of this host can see the password in --store while baton starts; use --auth-file or " + authVariable)
	}
	// A standby is as ready as it will get. A socket that blocks must not keep the member from leaving.
	go func() {
		if _, err := daemon.SdNotify(false, daemon.SdNotifyReady); err != nil {
			log.Warn("cannot tell systemd that the member has joined", "error", err)
		}
	}()
}
