// Package dashboard serves one read-only page of all the groups in a store.
package dashboard

import (
	"context"
	"embed"
	"encoding/json"
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/retry"
	"github.com/baton-ha/baton/tasks"
	"github.com/baton-ha/baton/zookeeper"
)

const (
	listInterval = time.Second
	readTimeout  = 4 * time.Second
)

//go:embed page
var embedded embed.FS

// Dashboard follows a store, so that open pages add nothing to its load.
type Dashboard struct {
	client *baton.Client
	// tree is nil unless nodes may be browsed.
	tree *zookeeper.Client

	mu        sync.Mutex
	groups    map[string]*group
	listError string
	// stale is set while the list comes from a server without a quorum.
	stale bool
}

type group struct {
	baton.Status
	History []baton.HistoryEntry `json:"history"`
	Tasks   *tasks.Overview      `json:"tasks,omitempty"`
	Error   string               `json:"error,omitempty"`
	stop    context.CancelFunc
}

// New returns a dashboard that is empty until it is run.
func New(client *baton.Client, tree *zookeeper.Client) *Dashboard {
	return &Dashboard{client: client, tree: tree, groups: make(map[string]*group), listError: "connecting"}
}

// Run follows the store until ctx is done.
func (d *Dashboard) Run(ctx context.Context) {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	queues, _ := tasks.Open(d.client.Group("any")) // Other stores have no tasks.
	if queues != nil {
		defer queues.Close()
	}
	for ctx.Err() == nil {
		listing, cancel := context.WithTimeout(ctx, readTimeout)
		listing, stale := store.AllowStale(listing)
		names, err := d.client.Groups(listing)
		cancel()

		d.mu.Lock()
		d.listError, d.stale = describe(err), stale.Load()
		for name, g := range d.groups {
			if _, listed := slices.BinarySearch(names, name); err == nil && !listed && !d.stale {
				g.stop()
				delete(d.groups, name)
			}
		}
		for _, name := range names {
			if d.groups[name] == nil {
				ctx, stop := context.WithCancel(ctx)
				g := &group{Status: baton.Status{Group: name}, Error: "reading", stop: stop}
				d.groups[name] = g
				watchers.Go(func() { d.follow(ctx, d.client.Group(name), g) })
			}
		}
		d.mu.Unlock()
		if !stale.Load() {
			d.countTasks(ctx, queues, names)
		}
		retry.Sleep(ctx, listInterval)
	}
}

func (d *Dashboard) follow(ctx context.Context, source *baton.Group, g *group) {
	for status, err := range source.Watch(ctx) {
		var history []baton.HistoryEntry
		if err == nil {
			history, err = source.History(ctx)
		}
		d.mu.Lock()
		if g.Error = describe(err); status.Group != "" {
			g.Status, g.History = status, history
		}
		d.mu.Unlock()
	}
}

// countTasks leaves the last count standing after a failure, which the list of groups reports.
func (d *Dashboard) countTasks(ctx context.Context, queues *tasks.Queue, names []string) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	for i := 0; i < len(names) && queues != nil; i++ {
		queue, err := queues.Sibling(names[i])
		if err != nil {
			continue
		}
		if overview, err := queue.Overview(ctx); err == nil {
			d.mu.Lock()
			if g := d.groups[names[i]]; overview.Backlog+len(overview.Workers) > 0 || g.Tasks != nil {
				g.Tasks = &overview
			}
			d.mu.Unlock()
		}
	}
}

func describe(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// Handler serves the page and its data.
func (d *Dashboard) Handler() http.Handler {
	page, _ := fs.Sub(embedded, "page") // It fails only for a malformed name.
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(page))
	mux.HandleFunc("GET /state.json", d.state)
	mux.HandleFunc("GET /node.json", d.node)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

func (d *Dashboard) state(w http.ResponseWriter, _ *http.Request) {
	state := struct {
		Store  string    `json:"store"`
		Now    time.Time `json:"now"`
		Error  string    `json:"error,omitempty"`
		Stale  bool      `json:"stale,omitempty"`
		Tree   bool      `json:"tree"`
		Groups []group   `json:"groups"`
	}{Store: d.client.Store(), Now: time.Now(), Tree: d.tree != nil, Groups: []group{}}
	d.mu.Lock()
	state.Error, state.Stale = d.listError, d.stale
	for _, name := range slices.Sorted(maps.Keys(d.groups)) {
		state.Groups = append(state.Groups, *d.groups[name])
	}
	d.mu.Unlock()
	answer(w, http.StatusOK, state)
}

func answer(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // A page that has gone needs no answer.
}
