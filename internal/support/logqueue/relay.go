package logqueue

import (
	"log/slog"
	"time"
)

// stall is how long a log may take no record before it counts as unread.
const stall = time.Second

// Relay logs another program's text, whatever the logger's level. It waits for a
// log that is slow, and drops the record only if the log has stalled.
func Relay(logger *slog.Logger, message string, attrs ...slog.Attr) {
	h := New(logger).Handler().(handler)
	record := slog.NewRecord(time.Now(), slog.LevelInfo, message, 0)
	record.AddAttrs(attrs...)
	q := h.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	// The other half is for those who cannot wait.
	for len(q.entries) >= capacity/2 {
		left := stall - time.Since(q.moved)
		if left <= 0 {
			q.dropped++
			return
		}
		if q.taken == nil {
			q.taken = make(chan struct{})
		}
		taken := q.taken
		q.mu.Unlock()
		select {
		case <-taken:
		case <-time.After(left):
		}
		q.mu.Lock()
	}
	q.add(entry{h.Handler, record})
}
