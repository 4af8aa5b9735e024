package zk

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/baton-ha/baton/internal/zk/proto"
)

// noteHeard reads from a connection's socket. Part of a long reply is a sign of life too.
type noteHeard struct{ conn *Conn }

func (h noteHeard) Read(p []byte) (int, error) {
	n, err := h.conn.raw.Read(p)
	if n > 0 {
		h.conn.heard.Store(int64(h.conn.age()))
	}
	return n, err
}

// An idle connection pings after a third of the session timeout, and waits as long again.
// That leaves the last third for finding another server.
func (conn *Conn) pingInterval() time.Duration { return conn.Timeout / 3 }

// checkSilenceAt needs conn.mu. One timer serves all calls, so most of them never touch it.
func (conn *Conn) checkSilenceAt(due time.Duration) {
	if conn.silenceDue = due; conn.silence == nil {
		conn.silence = time.AfterFunc(due-conn.age(), conn.checkSilence)
	} else {
		conn.silence.Reset(due - conn.age())
	}
}

// checkSilence cuts the connection if the server has left a call waiting for too long, even one whose
// caller has given up. A server that answers other calls is busy, not gone.
func (conn *Conn) checkSilence() {
	conn.mu.Lock()
	now, heard := conn.age(), time.Duration(conn.heard.Load())
	next := conn.lastSent + conn.pingInterval()
	idle := next <= now
	if idle {
		next = now + conn.pingInterval()
	}
	for _, c := range conn.pending {
		due := max(c.sent, heard) + c.timeout
		if next = min(next, due); due <= now {
			conn.session.latency.observe(c.timeout)
			conn.cut(errSilent)
			break
		}
	}
	if conn.life.Err() == nil {
		conn.checkSilenceAt(next)
	}
	conn.mu.Unlock()
	if idle {
		conn.post(proto.Request{Op: proto.OpPing}, conn.pingInterval())
	}
}

// latency remembers the slowest recent call, so that a server that is always
// slow is not taken for a silent one.
type latency struct{ slowest atomic.Int64 }

func (l *latency) observe(took time.Duration) {
	l.slowest.Store(max(int64(took), l.slowest.Load()/8*7))
}

// silenceTimeout leaves most of the caller's time for trying another server.
func (conn *Conn) silenceTimeout(ctx context.Context) time.Duration {
	deadline, ok := ctx.Deadline()
	if !ok {
		return 2 * conn.pingInterval()
	}
	// A deadline may have been used up in a queue, so no call has much less than a fresh renewal.
	least := conn.session.client.renewalInterval()
	// One of low priority waits until a renewal has gone out, which judges for itself.
	if !isLowPriority(ctx) {
		least /= 3
	}
	timeout := max(time.Until(deadline)/5, least, time.Duration(conn.session.latency.slowest.Load())*3/2, 25*time.Millisecond)
	return min(timeout, 2*conn.pingInterval())
}
