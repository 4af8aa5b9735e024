// Package logqueue keeps a log that nobody reads from blocking its writers. A
// member stuck on a full pipe could neither renew its lease nor stop its work.
package logqueue

import (
	"context"
	"log/slog"
	"os"
	"sync"
	"time"
)

const (
	capacity     = 1024
	flushTimeout = time.Second
)

// New returns a logger that hands records to logger's handler in the
// background, and drops them when too many are waiting.
func New(logger *slog.Logger) *slog.Logger {
	if _, queued := logger.Handler().(handler); queued {
		return logger
	}
	return slog.New(handler{Handler: logger.Handler(), queue: new(queue)})
}

// Stderr returns such a logger for standard error, in "text" or "json".
func Stderr(format string, level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if format == "json" {
		return New(slog.New(slog.NewJSONHandler(os.Stderr, options)))
	}
	return New(slog.New(slog.NewTextHandler(os.Stderr, options)))
}

// Flush waits a short while for the records of a logger from New to be written.
func Flush(logger *slog.Logger) {
	h, queued := logger.Handler().(handler)
	if !queued {
		return
	}
	h.queue.mu.Lock()
	drained := h.queue.drained
	h.queue.mu.Unlock()
	if drained != nil {
		select {
		case <-drained:
		case <-time.After(flushTimeout):
		}
	}
}

type handler struct {
	slog.Handler
	queue *queue
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.Handler.WithAttrs(attrs), h.queue}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.Handler.WithGroup(name), h.queue}
}

func (h handler) Handle(_ context.Context, record slog.Record) error {
	h.queue.push(entry{h.Handler, record.Clone()})
	return nil
}

type entry struct {
	handler slog.Handler
	record  slog.Record
}

type queue struct {
	mu      sync.Mutex
	entries []entry
	dropped int
	// drained is nil unless a goroutine is writing.
	drained chan struct{}
	// moved is when the log last began to take a record, and taken, if set, is closed when entries is emptied.
	moved time.Time
	taken chan struct{}
}

func (q *queue) push(e entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.entries) == capacity {
		q.dropped++
		return
	}
	q.add(e)
}

// add needs mu.
func (q *queue) add(e entry) {
	if q.dropped > 0 {
		e.record.AddAttrs(slog.Int("dropped_lines", q.dropped))
		q.dropped = 0
	}
	q.entries = append(q.entries, e)
	if q.drained == nil {
		q.drained, q.moved = make(chan struct{}), time.Now()
		go q.drain()
	}
}

func (q *queue) drain() {
	for {
		q.mu.Lock()
		batch := q.entries
		if q.entries = nil; q.taken != nil {
			close(q.taken)
			q.taken = nil
		}
		if len(batch) == 0 {
			close(q.drained)
			q.drained = nil
			q.mu.Unlock()
			return
		}
		q.mu.Unlock()
		for _, e := range batch {
			_ = e.handler.Handle(context.Background(), e.record) // A failed log has nowhere to be reported.
			q.mu.Lock()
			q.moved = time.Now()
			q.mu.Unlock()
		}
	}
}
