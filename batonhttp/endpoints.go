// Package batonhttp connects a member to HTTP: endpoints for load balancers and
// monitoring, and middleware that sends each request to the active member.
package batonhttp

import (
	"context"
	"net/http"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/singleflight"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/memberhttp"
)

// RouteHeader names the member to send a request to: the one that holds the role,
// or else the one that answers, where a request can wait for the next holder.
const RouteHeader = memberhttp.RouteHeader

const statusTimeout = 4 * time.Second

// EndpointsOptions change what [Endpoints] serves. The zero value works.
type EndpointsOptions struct {
	// HoldFrom are the networks besides loopback that may call /hold, though not through a proxy.
	HoldFrom []netip.Prefix
	// Collectors are served on /metrics beside the member's own.
	Collectors []prometheus.Collector
}

type endpoints struct {
	member *baton.Member
	// reads keeps callers of /status from multiplying the store's load.
	reads singleflight.Group
}

// Endpoints returns a handler for these paths:
//
//	/active   200 with the token while the member serves; else 503 and who does
//	/standby  200 while it could take over
//	/ready    200 while it serves, or has joined and is healthy
//	/hold     a stream that keeps the role from being released while it is open
//	/status   the group's [baton.Status]
//	/metrics  for Prometheus
//
// None of them authenticates its caller. Give the server a ReadHeaderTimeout.
func Endpoints(m *baton.Member, options EndpointsOptions) http.Handler {
	e, holds := &endpoints{member: m}, memberhttp.NewHolds(m, "http", options.HoldFrom)
	e.member.Follow()
	registry := prometheus.NewRegistry()
	registry.MustRegister(Collector(m), holds.Collector())
	registry.MustRegister(options.Collectors...)

	mux := http.NewServeMux()
	for path, passes := range map[string]func(baton.State) bool{
		"/active":  func(s baton.State) bool { return s.Term != nil },
		"/standby": func(s baton.State) bool { return memberhttp.StateName(s) == "standby" },
		"/ready":   func(s baton.State) bool { return s.Term != nil || s.Healthy && s.Connected && (s.Joined || s.Holding) },
	} {
		check := func(w http.ResponseWriter, _ *http.Request) {
			state := m.State()
			memberhttp.Answer(w, m, passes(state), state)
		}
		mux.HandleFunc("GET "+path, check)
		// HAProxy asks so by default.
		mux.HandleFunc("OPTIONS "+path, check)
	}
	mux.Handle("GET /hold", holds)
	mux.HandleFunc("GET /status", e.status)
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true}))
	return mux
}

func (e *endpoints) status(w http.ResponseWriter, _ *http.Request) {
	status, err, _ := e.reads.Do("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), statusTimeout)
		defer cancel()
		return e.member.Group().Status(ctx)
	})
	if err != nil {
		memberhttp.WriteError(w, http.StatusServiceUnavailable, err.Error())
		return
	}
	memberhttp.WriteJSON(w, http.StatusOK, status)
}
