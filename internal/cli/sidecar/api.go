// Package sidecar is the port that a service's client calls, as docs/reference/sidecar.md describes it.
// It adds no mechanism: holds and checkpoints are the member's, and jobs are package cron's.
package sidecar

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/memberhttp"
)

const (
	// versionHeader lets a client tell a standby's 503 from that of some other program.
	versionHeader = "Baton-Sidecar"

	maxStreams, maxRuns = 128, 256
	// minTimeout keeps a short lease from dropping a service at each pause of its collector.
	minTimeout = time.Second
)

// Options describe the member that the port belongs to.
type Options struct {
	// From are the networks besides loopback that may call.
	From []netip.Prefix
	// Required keeps the member from the role while its service is not connected, even if there are no jobs.
	Required bool
	// Supervised says that the service runs only during terms. It then has Grace to connect.
	Supervised bool
	Grace      time.Duration
}

// API answers the port.
type API struct {
	member  *baton.Member
	holds   *memberhttp.Holds
	service *service
	mux     http.ServeMux
	streams chan struct{}
	// open is done when the streams must end.
	open  context.Context
	close context.CancelFunc
}

// New gives a scheduler to a member that is not yet running.
func New(m *baton.Member, options Options) (*API, error) {
	if reason := memberhttp.NoTime(m); reason != "" {
		return nil, fmt.Errorf("--sidecar cannot be used: %s", reason)
	}
	scheduler, err := cron.New(m)
	if err != nil {
		return nil, err
	}
	m.Follow()
	a := &API{member: m, holds: memberhttp.NewHolds(m, "sidecar", options.From), streams: make(chan struct{}, maxStreams)}
	a.open, a.close = context.WithCancel(context.Background())
	if a.service, err = newService(m, scheduler, options); err != nil {
		return nil, err
	}
	a.mux.Handle("GET /hold", a.holds)
	a.mux.HandleFunc("GET /role", a.stream(a.role))
	a.mux.HandleFunc("DELETE /role", a.giveUp)
	a.mux.HandleFunc("GET /checkpoints/{key...}", a.checkpoint)
	a.mux.HandleFunc("PUT /checkpoints/{key...}", a.checkpoint)
	a.mux.HandleFunc("DELETE /checkpoints/{key...}", a.checkpoint)
	a.mux.HandleFunc("POST /jobs", a.stream(a.service.connect))
	a.mux.HandleFunc("POST /connections/{id}", a.service.answerPing)
	a.mux.HandleFunc("DELETE /connections/{id}", a.service.leave)
	a.mux.HandleFunc("GET /runs/{id}", a.service.takeRun)
	a.mux.HandleFunc("POST /runs/{id}", a.service.report)
	a.mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		memberhttp.WriteError(w, http.StatusNotFound, "this port has no such request; /active, /status and /metrics are on that of --http")
	})
	return a, nil
}

// Collectors returns the metrics of the port and of the jobs.
func (a *API) Collectors() []prometheus.Collector {
	return []prometheus.Collector{a.holds.Collector(), a.service.scheduler.Collector()}
}

// Close ends the streams, once the member has left.
func (a *API) Close() { a.close() }

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set(versionHeader, "1")
	// A hold checks its caller itself, and counts the refusal.
	if refusal := a.holds.RefuseCaller(r); refusal != "" && r.URL.Path != "/hold" {
		memberhttp.WriteError(w, http.StatusForbidden, "this port is for those who may take a hold, and "+refusal)
		return
	}
	a.mux.ServeHTTP(w, r)
}

// IsStream reports whether a request is one that stays open, other than a plain hold. Their number is limited.
func IsStream(r *http.Request) bool {
	return r.URL.Path == "/jobs" || r.Method == http.MethodGet && (r.URL.Path == "/role" || strings.HasPrefix(r.URL.Path, "/runs/"))
}

func (a *API) stream(serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case a.streams <- struct{}{}:
			defer func() { <-a.streams }()
		default:
			memberhttp.WriteError(w, http.StatusTooManyRequests, fmt.Sprintf("%d streams are open, which is the limit; use one client in each process", maxStreams))
			return
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(a.open, cancel)()
		serve(w, r.WithContext(ctx))
	}
}

// timeout is how long either side may be silent.
func timeout(m *baton.Member) time.Duration { return max(m.Config().Lease, minTimeout) }
