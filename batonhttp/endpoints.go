// Package batonhttp connects a member to HTTP: endpoints for load balancers and
// monitoring, and middleware that sends each request to the active member.
package batonhttp

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/singleflight"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/fence"
)

// RouteHeader names the member to send a request to: the one that holds the role,
// or else the one that answers, where a request can wait for the next holder.
const RouteHeader = "Baton-Route"

const statusTimeout = 4 * time.Second

// EndpointsOptions change what [Endpoints] serves. The zero value works.
type EndpointsOptions struct {
	// HoldFrom are the networks besides loopback that may call /hold, though not through a proxy.
	HoldFrom []netip.Prefix
	// Collectors are served on /metrics beside the member's own.
	Collectors []prometheus.Collector
}

type endpoints struct {
	EndpointsOptions
	member *baton.Member
	// reads keeps callers of /status from multiplying the store's load.
	reads singleflight.Group
	holds chan struct{}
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
	e := &endpoints{EndpointsOptions: options, member: m, holds: make(chan struct{}, maxHolds)}
	e.member.Follow()
	registry := prometheus.NewRegistry()
	registry.MustRegister(Collector(m))
	registry.MustRegister(options.Collectors...)

	mux := http.NewServeMux()
	for path, passes := range map[string]func(baton.State) bool{
		"/active":  func(s baton.State) bool { return s.Term != nil },
		"/standby": func(s baton.State) bool { return stateName(s) == "standby" },
		"/ready":   func(s baton.State) bool { return s.Term != nil || s.Healthy && s.Connected && (s.Joined || s.Holding) },
	} {
		check := func(w http.ResponseWriter, _ *http.Request) {
			state := m.State()
			e.answer(w, passes(state), state)
		}
		mux.HandleFunc("GET "+path, check)
		// HAProxy asks so by default.
		mux.HandleFunc("OPTIONS "+path, check)
	}
	mux.HandleFunc("GET /hold", e.hold)
	mux.HandleFunc("GET /status", e.status)
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true}))
	return mux
}

func stateName(s baton.State) string {
	switch {
	case s.Term != nil:
		return "active"
	case s.Holding:
		return "switching"
	case !s.Joined || !s.Connected:
		return "offline"
	case !s.Healthy:
		return "unhealthy"
	case s.Cordoned:
		return "cordoned"
	}
	return "standby"
}

type holder struct {
	ID      string `json:"id"`
	Address string `json:"address"`
}

func (e *endpoints) answer(w http.ResponseWriter, ok bool, state baton.State) {
	self := holder{e.member.ID(), e.member.Config().Address}
	body := struct {
		ID     string  `json:"id"`
		State  string  `json:"state"`
		Token  int64   `json:"token,omitempty"`
		Active *holder `json:"active"`

		Reason  string    `json:"reason,omitempty"`
		Since   time.Time `json:"since,omitzero"`
		NextTry time.Time `json:"next_try,omitzero"`
		Warning string    `json:"warning,omitempty"`
	}{ID: self.ID, State: stateName(state), Warning: state.Warning}
	switch body.State {
	case "unhealthy":
		body.Reason, body.Since, body.NextTry = state.Reason, state.Since, state.NextTry
	case "offline":
		// The store's own error could tell a caller without a login of the store's users and hosts.
		body.Reason = "it has not joined its group, or cannot reach the store; see its log"
	case "cordoned":
		body.Reason = "an operator has cordoned it; /status says who and why"
	}
	if term := state.Term; term != nil {
		body.Token, body.Active = term.Token(), &self
		w.Header().Set(fence.TokenHeader, strconv.FormatInt(term.Token(), 10))
	} else if state.Other != nil {
		body.Active = &holder{state.Other.ID, state.Other.Address}
	}
	w.Header().Set(RouteHeader, cmp.Or(body.Active, &self).ID)
	code := http.StatusServiceUnavailable
	if ok {
		code = http.StatusOK
	}
	writeJSON(w, code, body)
}

func (e *endpoints) status(w http.ResponseWriter, _ *http.Request) {
	status, err, _ := e.reads.Do("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), statusTimeout)
		defer cancel()
		return e.member.Group().Status(ctx)
	})
	if err != nil {
		writeError(w, http.StatusServiceUnavailable, err.Error())
		return
	}
	writeJSON(w, http.StatusOK, status)
}

func writeError(w http.ResponseWriter, code int, message string) {
	writeJSON(w, code, map[string]string{"error": message})
}

func writeJSON(w http.ResponseWriter, code int, body any) {
	writeHeader(w, code, "application/json")
	_ = json.NewEncoder(w).Encode(body) // A caller that has gone needs no answer.
}

func writeHeader(w http.ResponseWriter, code int, contentType string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(code)
}
