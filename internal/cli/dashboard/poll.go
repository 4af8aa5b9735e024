package dashboard

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// parallelReads hides the round trips to a distant store.
	parallelReads = 64
	// pollTimeout starts with a poll's turn, so the wait for other groups takes none of it.
	pollTimeout = 15 * time.Second
	pollTick    = 100 * time.Millisecond

	// A group is read this often while its own page is open, while any page is, and while none is.
	pageInterval, overviewInterval, idleInterval = time.Second, 2 * time.Second, time.Minute
	// intervalPerGroup bounds the load of a store with many groups.
	intervalPerGroup = 4 * time.Millisecond
	// openFor is how long a page counts as open after it has asked for data.
	openFor = 10 * time.Second
)

// poll is a read that is repeated. Dashboard.mu guards it.
type poll struct {
	read  func(context.Context)
	turns *semaphore.Weighted
	began time.Time
	busy  bool
}

func (d *Dashboard) interval(g *group) time.Duration {
	switch spread := time.Duration(len(d.groups)) * intervalPerGroup; {
	case time.Since(g.viewed) < openFor:
		return pageInterval
	case time.Since(d.viewed) < openFor:
		return max(overviewInterval, spread)
	default:
		return max(idleInterval, spread)
	}
}

// startDuePolls queues them behind those that wait already, so no group is passed over however slow the store is.
func (d *Dashboard) startDuePolls(ctx context.Context, running *sync.WaitGroup) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, g := range d.groups {
		interval := d.interval(g)
		for _, p := range g.polls {
			if !p.busy && time.Since(p.began) >= interval {
				p.busy = true
				running.Go(func() { d.runPoll(ctx, p, interval == pageInterval) })
			}
		}
	}
}

// runPoll lets a group whose page is open go ahead of the others.
func (d *Dashboard) runPoll(ctx context.Context, p *poll, urgent bool) {
	if !urgent {
		if p.turns.Acquire(ctx, 1) != nil {
			return
		}
		defer p.turns.Release(1)
	}
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	began := time.Now()
	p.read(ctx)
	d.mu.Lock()
	defer d.mu.Unlock()
	p.began, p.busy = began, false
}
