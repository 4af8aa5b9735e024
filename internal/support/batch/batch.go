// Package batch joins the requests that arrive while an earlier one is under way.
package batch

import (
	"context"
	"sync"
	"time"
)

// burst is the size of a batch that shows that more requests are on their way.
const burst = 16

// Queue runs one batch at a time. A request that finds it idle runs at once, alone, on its
// caller's goroutine. Set the exported fields before the first use.
type Queue[Request, Result any] struct {
	// Run returns one result for each request. Its context is done when those of all callers are.
	Run func(context.Context, []Request) []Result
	// Limit is the most requests in a batch.
	Limit int
	// Linger is the pause after a large batch, which lets the rest of a burst join the next.
	Linger time.Duration

	mu      sync.Mutex
	busy    bool
	waiting []*call[Request, Result]
}

type call[Request, Result any] struct {
	ctx     context.Context
	request Request
	result  chan Result
}

// Do returns the request's result, or the error of ctx. In that case the request may have run.
func (q *Queue[Request, Result]) Do(ctx context.Context, request Request) (none Result, err error) {
	if err := ctx.Err(); err != nil {
		return none, err
	}
	q.mu.Lock()
	if !q.busy {
		q.busy = true
		q.mu.Unlock()
		defer func() {
			if calls := q.take(); calls != nil {
				go q.drain(calls)
			}
		}()
		return q.Run(ctx, []Request{request})[0], nil
	}
	c := &call[Request, Result]{ctx, request, make(chan Result, 1)}
	q.waiting = append(q.waiting, c)
	q.mu.Unlock()
	select {
	case result := <-c.result:
		return result, nil
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// take returns the next batch, or nil if the queue has become idle.
func (q *Queue[Request, Result]) take() (calls []*call[Request, Result]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.waiting) > 0 && len(calls) < q.Limit {
		if c := q.waiting[0]; c.ctx.Err() == nil {
			calls = append(calls, c)
		}
		q.waiting[0], q.waiting = nil, q.waiting[1:]
	}
	q.busy = calls != nil
	return calls
}

func (q *Queue[Request, Result]) drain(calls []*call[Request, Result]) {
	for ; calls != nil; calls = q.take() {
		q.run(calls)
		if len(calls) >= burst && len(calls) < q.Limit {
			time.Sleep(q.Linger)
		}
	}
}

func (q *Queue[Request, Result]) run(calls []*call[Request, Result]) {
	requests, contexts := make([]Request, len(calls)), make([]context.Context, len(calls))
	for i, c := range calls {
		requests[i], contexts[i] = c.request, c.ctx
	}
	ctx, cancel := whileAny(contexts)
	defer cancel()
	for i, result := range q.Run(ctx, requests) {
		calls[i].result <- result
	}
}

// whileAny returns a context that is done when all of the others are. It has the latest of
// their deadlines, because a driver tells a silent server from a caller that has left.
func whileAny(contexts []context.Context) (context.Context, context.CancelFunc) {
	var latest time.Time
	for _, ctx := range contexts {
		deadline, ok := ctx.Deadline()
		if !ok {
			deadline = time.Now().Add(time.Hour)
		}
		if deadline.After(latest) {
			latest = deadline
		}
	}
	joined, cancel := context.WithDeadline(context.Background(), latest)
	go func() {
		for _, ctx := range contexts {
			select {
			case <-ctx.Done():
			case <-joined.Done():
				return
			}
		}
		if time.Now().Before(latest) {
			cancel()
		}
	}()
	return joined, cancel
}
