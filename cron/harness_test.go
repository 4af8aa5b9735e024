package cron

import (
	"cmp"
	"context"
	"crypto/rand"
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

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/memstore"
	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/testenv/virtual"
)

// world is a group on virtual time, which starts at midnight UTC.
type world struct {
	*testing.T
	server *memstore.Server
	began  time.Time
	lease  time.Duration
	// offset is that of the next host's clock, and zone, if set, is its time zone.
	offset time.Duration
	zone   *time.Location
	// idleTerms is how many of the next terms end at once.
	idleTerms atomic.Int32
	// intercept, if set, is in the way of the next connections' writes and listings.
	intercept func(connection *memstore.Client, space string, put func() error) error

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

// job completes a job that takes some time, unless it is stopped.
func (w *world) job(schedule string, takes time.Duration, job Job) Job {
	job.Name, job.Schedule, job.Zone, job.FailureTimeout = "job", schedule, "UTC", time.Minute
	job.Do = func(ctx context.Context, run Run) error {
		w.mu.Lock()
		w.starts = append(w.starts, run)
		w.mu.Unlock()
		select {
		case <-time.After(takes):
		case <-ctx.Done():
		}
		return nil
	}
	return job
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

// opening passes a connection through baton.Open, which takes only a URL.
var opening sync.Map

func init() {
	store.Register("crontest", func(key string, _ storeurl.Options) (store.Driver, error) {
		connection, _ := opening.LoadAndDelete(key)
		return connection.(store.Driver), nil
	})
}

type faulty struct {
	*memstore.Client
	intercept func(connection *memstore.Client, space string, put func() error) error
}

func (f faulty) Put(ctx context.Context, folder store.Folder, entries []format.Value, fence func(store.Blob) error) error {
	return f.intercept(f.Client, strings.TrimPrefix(folder.Name, "space-"), func() error { return f.Client.Put(ctx, folder, entries, fence) })
}

// List takes the same way, under the name "list SPACE".
func (f faulty) List(ctx context.Context, folder store.Folder) (names []string, err error) {
	err = f.intercept(f.Client, "list "+strings.TrimPrefix(folder.Name, "space-"), func() error {
		names, err = f.Client.List(ctx, folder)
		return err
	})
	return names, err
}

func (w *world) connect() (*baton.Group, *memstore.Client) {
	key, connection := rand.Text(), w.server.Connect()
	if opening.Store(key, connection); w.intercept != nil {
		opening.Store(key, faulty{connection, w.intercept})
	}
	client, err := baton.Open("crontest://"+key, baton.WithLogger(slog.New(slog.NewTextHandler(w, nil))))
	w.must(err)
	w.Cleanup(func() { _ = client.Close() })
	return client.Group("g"), connection
}

func (w *world) join(id string, jobs ...Job) *host {
	group, connection := w.connect()
	h := &host{Client: connection, failed: make(chan error, 1)}
	h.offset.Store(int64(w.offset))
	m, err := group.NewMember(baton.Config{ID: id, Lease: w.lease})
	w.must(err)
	parsed := make([]*parsedJob, len(jobs))
	for i, job := range jobs {
		parsed[i], err = job.parse()
		if w.must(err); w.zone != nil {
			parsed[i].schedule = parsed[i].schedule.In(w.zone)
		}
	}
	h.Scheduler, err = newScheduler(m, &jobSet{parsed, digest(parsed)})
	w.must(err)
	h.wall = func() time.Time { return time.Now().Add(time.Duration(h.offset.Load())) }
	var ctx context.Context
	ctx, h.leave = context.WithCancel(w.Context())
	var running sync.WaitGroup
	running.Go(func() {
		_ = m.Run(ctx, func(ctx context.Context, term *baton.Term) error {
			if w.idleTerms.Add(-1) >= 0 {
				return baton.Outcome{Clean: true}
			}
			err := h.Work(ctx, term)
			if err != nil {
				h.failed <- err
			}
			return err
		})
	})
	w.Cleanup(running.Wait)
	synctest.Wait()
	return h
}

func (w *world) group() *baton.Group {
	group, _ := w.connect()
	return group
}

func (w *world) history() []Entry {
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
		if e.Count > 1 {
			line += fmt.Sprintf(" %d until %v", e.Count, e.Until.Sub(w.began).Seconds())
		}
		if e.Manual {
			line += " manual"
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
