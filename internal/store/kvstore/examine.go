package kvstore

import (
	"cmp"
	"context"
	"time"

	"github.com/baton-ha/baton/internal/store"
)

const examineTimeout = 10 * time.Second

func (d *driver) Examine(ctx context.Context, lease time.Duration) (diagnosis store.Diagnosis) {
	ctx, cancel := context.WithTimeout(ctx, examineTimeout)
	defer cancel()
	hosts, err := dialPrimary(ctx, d.hosts)
	if err != nil {
		return store.Diagnosis{Failure: err}
	}
	defer hosts.close()
	// Its commits do not go through checkAlone, because an examination must mark no server.
	conn := hosts.own.conn
	server, err := conn.Probe(ctx)
	if err := cmp.Or(err, server.Refusal, server.Standby); err != nil {
		return store.Diagnosis{Failure: err}
	}
	if diagnosis.Failure = conn.Examine(ctx, &diagnosis); diagnosis.Failure != nil {
		return diagnosis
	}
	hosts.examine(ctx, &diagnosis)
	if forecaster, grows := conn.(Forecaster); grows {
		forecaster.Forecast(ctx, lease, &diagnosis)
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
	diagnosis.Failure = cmp.Or(diagnosis.Failure, probe(nil, ""))
	return diagnosis
}

func notifies(ctx context.Context, listener Listener, probe func(data []byte, text string) error) (arrived bool) {
	ctx, cancel := context.WithTimeout(ctx, maxTimeout)
	defer cancel()
	sent := newID()
	// Whatever the error, the warning is the same.
	_ = listener.Listen(ctx, func() { _ = probe(nil, sent) }, func(text string) {
		if text == sent {
			arrived = true
			cancel()
		}
	})
	return arrived
}
