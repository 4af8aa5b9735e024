package cron

import (
	"slices"
	"sync"
)

// leastTail is how much output OnFailure gets, unless the job keeps more.
const leastTail = 64 << 10

// Tail is a writer that holds the last 64 KiB of a run's output, or [Job.KeepOutput] bytes if
// that is more. It is safe for concurrent use. A nil Tail discards all.
type Tail struct {
	mu      sync.Mutex
	limit   int
	data    []byte
	written int64
}

// Write never fails.
func (t *Tail) Write(p []byte) (int, error) {
	if t == nil {
		return len(p), nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.limit = max(t.limit, leastTail)
	t.written += int64(len(p))
	t.data = append(t.data, lastBytes(p, t.limit)...)
	// Cutting only at twice the limit copies each byte once at most.
	if len(t.data) >= 2*t.limit {
		t.data = append(t.data[:0], lastBytes(t.data, t.limit)...)
	}
	return len(p), nil
}

// Bytes returns a copy of what it holds.
func (t *Tail) Bytes() []byte {
	if t == nil {
		return nil
	}
	data, _ := t.last(MaxKeepOutput)
	return data
}

// last returns up to count bytes, and how many have ever been written.
func (t *Tail) last(count int) (data []byte, written int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(lastBytes(t.data, min(count, t.limit))), t.written
}

func lastBytes(data []byte, count int) []byte { return data[max(len(data)-count, 0):] }
