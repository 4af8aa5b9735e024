package kvstore

import (
	"context"
	"sync"
	"time"

	"github.com/baton-ha/baton/internal/store"
)

const examineTimeout = 10 * time.Second

func (d *driver) Examine(ctx context.Context, _ time.Duration) (diagnosis store.Diagnosis) {
	ctx, cancel := context.WithTimeout(ctx, examineTimeout)
	defer cancel()
	conn, err := d.backend.Dial(ctx)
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
	probe := func(data []byte, text string) error {
		write := Write{Edits: []Edit{{Key: Key{marks, "doctor"}, Data: data}}, Notification: text}
		_, err := conn.Commit(ctx, Batch{Writes: []Write{write}, Durable: data != nil})
		return err
	}
	diagnosis.TimeWrites(ctx, func() error { return probe(mark(), "") })
	if listener, listens := conn.(Listener); listens && diagnosis.Failure == nil && !notifies(ctx, listener, probe) {
		diagnosis.Warn("notices do not arrive, so a takeover or handover may come up to %v late; allow them, and connect to the server and not through a pooler", maxRecheck)
	}
	if err := probe(nil, ""); diagnosis.Failure == nil {
		diagnosis.Failure = err
	}
	return diagnosis
}

func notifies(ctx context.Context, listener Listener, probe func(data []byte, text string) error) bool {
	ctx, cancel := context.WithTimeout(ctx, maxTimeout)
	var listening sync.WaitGroup
	defer listening.Wait()
	defer cancel()
	sent, ready, notified := newID(), make(chan struct{}), make(chan struct{})
	listening.Go(func() {
		defer cancel()
		_ = listener.Listen(ctx, func() { close(ready) }, func(text string) { // Whatever the cause, the warning is the same.
			if text == sent {
				close(notified)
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
	case <-notified:
		return true
	case <-ctx.Done():
		return false
	}
}
