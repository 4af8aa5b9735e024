package kvstore

import (
	"context"
	"iter"
	"slices"

	"github.com/baton-ha/baton/internal/support/batch"
)

// A request stays within these, because other calls wait behind it, and servers limit its size.
const (
	maxItems = 256
	maxBytes = 256 << 10
)

// joinedCall is a call that shares its requests with the others of its kind that are waiting.
type joinedCall[Request, Result any] func(context.Context, Request) (Result, error)

// join makes a joinedCall of a function that returns a result for each request.
func join[Request, Result any](s *slot, run func(context.Context, *connection, []Request) ([]Result, error)) joinedCall[Request, Result] {
	type outcome struct {
		result Result
		err    error
	}
	queue := &batch.Queue[Request, outcome]{Limit: maxItems}
	queue.Run = func(ctx context.Context, requests []Request) []outcome {
		results, err := call(ctx, s, func(ctx context.Context, c *connection) ([]Result, error) { return run(ctx, c, requests) })
		outcomes := make([]outcome, len(requests))
		for i := range outcomes {
			if outcomes[i].err = err; err == nil {
				outcomes[i].result = results[i]
			}
		}
		return outcomes
	}
	return func(ctx context.Context, request Request) (Result, error) {
		o, err := queue.Do(ctx, request)
		if err != nil {
			o.err = s.unanswered(err)
		}
		return o.result, o.err
	}
}

// chunks splits items into requests.
func chunks[T interface{ size() int }](items []T) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for rest := items; len(rest) > 0; {
			n := 0
			for size := 0; n < min(len(rest), maxItems) && size < maxBytes; n++ {
				size += rest[n].size()
			}
			if !yield(rest[:n:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}

func (e Edit) size() int { return len(e.Bucket) + len(e.Name) + len(e.Data) + len(e.Was) }

func (w Write) size() int {
	size := len(w.Is) + len(w.Becomes)
	for _, edit := range w.Edits {
		size += edit.size()
	}
	return size
}

// get returns those of the entries that exist. The keys may repeat.
func (c *connection) get(ctx context.Context, keys ...Key) (map[Key]Entry, error) {
	found := make(map[Key]Entry, len(keys))
	for some := range slices.Chunk(distinct(keys), maxItems) {
		entries, err := c.Get(ctx, some)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			found[entry.Key] = entry
		}
	}
	return found, nil
}

// get is the same, as a call of its own.
func (s *slot) get(ctx context.Context, keys ...Key) (map[Key]Entry, error) {
	return call(ctx, s, func(ctx context.Context, c *connection) (map[Key]Entry, error) { return c.get(ctx, keys...) })
}

// list returns the entries of each bucket. The buckets may repeat.
func (c *connection) list(ctx context.Context, buckets []string, withData bool) (map[string][]Entry, error) {
	if len(buckets) == 0 {
		return nil, nil
	}
	entries, err := c.List(ctx, distinct(buckets), withData)
	found := make(map[string][]Entry)
	for _, entry := range entries {
		found[entry.Bucket] = append(found[entry.Bucket], entry)
	}
	return found, err
}

func distinct[T comparable](items []T) (kept []T) {
	seen := make(map[T]bool, len(items))
	for _, item := range items {
		if !seen[item] {
			seen[item], kept = true, append(kept, item)
		}
	}
	return kept
}

// edit commits edits that depend on no record.
func edit(ctx context.Context, conn Conn, durable bool, edits ...Edit) error {
	_, err := conn.Commit(ctx, Batch{Writes: []Write{{Edits: edits}}, Durable: durable})
	return err
}

// commitAll commits writes that need no confirmation, in as many requests as it takes.
func (c *connection) commitAll(ctx context.Context, writes []Write) error {
	for some := range chunks(writes) {
		if _, err := c.Commit(ctx, Batch{Writes: some}); err != nil {
			return err
		}
	}
	return nil
}
