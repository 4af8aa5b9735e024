// Package dashboard serves read-only pages of the groups in a store.
package dashboard

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/queue"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/retry"
	"github.com/baton-ha/baton/zookeeper"
)

const (
	listInterval = time.Second
	readTimeout  = 4 * time.Second
)

// Dashboard reads a store for all its pages, so a second one adds little to the load. It polls, because
// a slow store then only makes the data older. Watches would each have a deadline, and all fail together.
type Dashboard struct {
	client *baton.Client
	// tree is nil unless nodes may be browsed.
	tree          *zookeeper.Client
	jobDifference func(baton.Status) string
	// Each kind of read has its own turns, so that a large queue cannot delay a status.
	statusTurns, jobTurns, taskTurns *semaphore.Weighted

	mu     sync.Mutex
	groups map[string]*group
	list   freshness
	// viewed is when a page last asked for data.
	viewed time.Time
}

// New returns a dashboard that is empty until it is run. jobDifference says how the members' jobs differ, if they do.
func New(client *baton.Client, tree *zookeeper.Client, jobDifference func(baton.Status) string) *Dashboard {
	return &Dashboard{
		client: client, tree: tree, jobDifference: jobDifference, groups: make(map[string]*group),
		statusTurns: semaphore.NewWeighted(parallelReads), jobTurns: semaphore.NewWeighted(parallelReads / 2), taskTurns: semaphore.NewWeighted(parallelReads),
	}
}

// Run follows the store until ctx is done.
func (d *Dashboard) Run(ctx context.Context) {
	queues, _ := queue.Open(d.client.Group("any").Driver(), "any", nil) // Other stores have no tasks.
	if queues != nil {
		defer queues.Close()
	}
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() {
		for retry.Sleep(ctx, pollTick) {
			d.startDuePolls(ctx, &running)
		}
	})
	for ctx.Err() == nil {
		d.listGroups(ctx, queues)
		retry.Sleep(ctx, listInterval)
	}
}

func (d *Dashboard) listGroups(ctx context.Context, queues *queue.Queue) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	ctx, stale := store.AllowStale(ctx)
	asked := time.Now()
	names, err := d.client.Groups(ctx)
	if err == nil && stale.Load() {
		err = errNoQuorum
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	d.list.note(asked, err)
	for name := range d.groups {
		if _, listed := slices.BinarySearch(names, name); err == nil && !listed {
			delete(d.groups, name)
		}
	}
	for _, name := range names {
		if d.groups[name] == nil {
			d.groups[name] = d.newGroup(name, queues)
		}
	}
}
