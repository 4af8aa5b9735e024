package kvstore

import (
	"context"
	"sync"
	"time"

	"github.com/baton-ha/baton/internal/store"
)

const examineTimeout = 10 * time.Second

// Examine implements store.Store.
func (s *Store) Examine(ctx context.Context, _ time.Duration) (diagnosis store.Diagnosis) {
	ctx, cancel := context.WithTimeout(ctx, examineTimeout)
	defer cancel()
	conn, err := s.backend.Dial(ctx)
	if err != nil {
		return store.Diagnosis{Failure: err}
	}
	defer conn.Close()
	if _, diagnosis.Failure = conn.Probe(ctx); diagnosis.Failure != nil {
		return diagnosis
	}
	if diagnosis.Failure = conn.Examine(ctx, &diagnosis); diagnosis.Failure != nil {
		return diagnosis
	}
	probe := func(data []byte, notice string) error {
		_, err := conn.Write(ctx, Write{Edits: []Edit{{Bucket: marks, Key: "doctor", Data: data}}, Durable: data != nil, Notice: notice})
		return err
	}
	diagnosis.TimeWrites(ctx, func() error { return probe(mark(), "") })
	if listener, listens := conn.(Listener); listens && diagnosis.Failure == nil && !hears(ctx, listener, probe) {
		diagnosis.Warn("notices do not arrive, so a takeover or handover may come up to %v late; allow them, and connect to the server and not through a pooler", maxRecheck)
	}
	if err := probe(nil, ""); diagnosis.Failure == nil {
		diagnosis.Failure = err
	}
	return diagnosis
}

func hears(ctx context.Context, listener Listener, probe func(data []byte, notice string) error) bool {
	ctx, cancel := context.WithTimeout(ctx, maxPatience)
	var listening sync.WaitGroup
	defer listening.Wait()
	defer cancel()
	sent, ready, heard := newID(), make(chan struct{}), make(chan struct{})
	listening.Go(func() {
		defer cancel()
		_ = listener.Listen(ctx, func() { close(ready) }, func(notice string) { // Whatever the cause, the warning is the same.
			if notice == sent {
				close(heard)
			}
		})
	})
	select {
	case <-ready:
		if probe(nil, sent) != nil {
			return false
		}
	case <-ctx.Done():
	}
	select {
	case <-heard:
		return true
	case <-ctx.Done():
		return false
	}
}
