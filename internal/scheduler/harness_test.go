package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/baton-ha/baton/internal/cronexpr"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/member"
	"github.com/baton-ha/baton/internal/outside"
	"github.com/baton-ha/baton/internal/store/memstore"
	"github.com/baton-ha/baton/internal/testenv/virtual"
)

// world is a group on virtual time, which starts at midnight UTC.
type world struct {
	*testing.T
	server *memstore.Server
	began  time.Time
	lease  time.Duration
	// offset is that of the next host's clock.
	offset time.Duration
	// idleTerms is how many of the next terms end at once.
	idleTerms atomic.Int32

	mu     sync.Mutex
	starts []Run
	log    strings.Builder
}

func inWorld(t *testing.T, test func(*world)) {
	t.Parallel()
	virtual.Test(t, func(t *testing.T) {
		w := &world{T: t, began: time.Now(), lease: 10 * time.Second}
		w.server = memstore.NewServer(func() time.Duration { return time.Since(w.began) })
		test(w)
	})
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(line)
}

func (w *world) logged(text string) int {
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Count(w.log.String(), text)
}

// until lets time pass up to a number of seconds from the start.
func (w *world) until(seconds float64) {
	time.Sleep(time.Duration(seconds*float64(time.Second)) - time.Since(w.began))
	synctest.Wait()
}

// job takes some time, unless it is stopped.
func (w *world) job(expression string, takes time.Duration, policy Policy) Job {
	times, err := cronexpr.Parse(expression, cronexpr.Options{Zone: "UTC"})
	w.must(err)
	return Job{Name: "job", Schedule: times, Policy: policy, FailureTimeout: time.Minute, Do: func(ctx context.Context, run Run) error {
		w.mu.Lock()
		w.starts = append(w.starts, run)
		w.mu.Unlock()
		select {
		case <-time.After(takes):
		case <-ctx.Done():
		}
		return nil
	}}
}

func (w *world) started() []Run {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.starts)
}

type host struct {
	*Scheduler
	*memstore.Client
	offset atomic.Int64
	leave  context.CancelFunc
	failed chan error
}

func (w *world) join(id string, jobs ...Job) *host {
	h := &host{Client: w.server.Connect(), failed: make(chan error, 1)}
	h.offset.Store(int64(w.offset))
	m, err := member.New(group.New(h.Client), member.Config{Group: "g", ID: id, Lease: w.lease, Logger: slog.New(slog.NewTextHandler(w, nil))})
	w.must(err)
	h.Scheduler, err = New(m, jobs)
	w.must(err)
	h.Wall = func() time.Time { return time.Now().Add(time.Duration(h.offset.Load())) }
	var ctx context.Context
	ctx, h.leave = context.WithCancel(w.Context())
	var running sync.WaitGroup
	running.Go(func() {
		_ = m.Run(ctx, func(ctx context.Context, term *member.Term) member.Outcome {
			if w.idleTerms.Add(-1) >= 0 {
				return member.Outcome{Clean: true}
			}
			err := h.Work(ctx, term)
			if err != nil {
				h.failed <- err
			}
			return member.Outcome{Clean: err == nil, Leave: err != nil}
		})
	})
	w.Cleanup(func() {
		running.Wait()
		_ = h.Close()
	})
	synctest.Wait()
	return h
}

func (w *world) group() *outside.Group {
	client := w.server.Connect()
	w.Cleanup(func() { _ = client.Close() })
	return outside.NewGroup(group.New(client), nil, "g")
}

func (w *world) history() []JobEntry {
	entries, err := History(w.Context(), w.group(), "")
	w.must(err)
	return entries
}

// assertHistory compares entries written as "SECOND MEMBER OUTCOME".
func (w *world) assertHistory(want ...string) {
	w.Helper()
	var got []string
	for _, e := range w.history() {
		line := fmt.Sprint(e.Scheduled.Sub(w.began).Seconds(), " ", e.Member, " ", e.Outcome)
		if e.Count > 0 {
			line += fmt.Sprintf(" %d until %v", e.Count, e.Until.Sub(w.began).Seconds())
		}
		got = append(got, line)
	}
	if !slices.Equal(got, want) {
		w.Fatalf("the history is\n%q, want\n%q", got, want)
	}
}

func (w *world) assertNoneTwice() {
	w.Helper()
	seen := make(map[string]bool)
	for _, run := range w.started() {
		key := fmt.Sprint(run.Job, run.Scheduled.Unix(), run.Attempt)
		if seen[key] {
			w.Fatalf("%s started twice for %v", run.Job, run.Scheduled)
		}
		seen[key] = true
	}
}

// assertMetric compares the sum of a metric's series.
func (w *world) assertMetric(h *host, name string, want float64) {
	w.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(h.Collector())
	families, err := registry.Gather()
	w.must(err)
	for _, family := range families {
		if family.GetName() == "baton_cron_"+name {
			sum := 0.0
			for _, series := range family.GetMetric() {
				sum += cmp.Or(series.GetGauge().GetValue(), series.GetCounter().GetValue())
			}
			equal(w, name, sum, want)
			return
		}
	}
	w.Errorf("there is no metric %s", name)
}

// receive has a deadline, as members that renew would keep virtual time going for ever.
func receive[T any](w *world, from <-chan T) (value T) {
	w.Helper()
	select {
	case value = <-from:
	case <-time.After(time.Hour):
		w.Fatal("nothing came")
	}
	return value
}

func equal[T comparable](w *world, what string, got, want T) {
	w.Helper()
	if got != want {
		w.Errorf("%s is %v, want %v", what, got, want)
	}
}
