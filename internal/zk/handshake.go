package zk

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/baton-ha/baton/internal/zk/proto"
)

var (
	errHasQuorum = errors.New("the server has a quorum")
	errNoQuorum  = errors.New("the server has no quorum")
)

// greet opens the session on a new connection, or resumes it.
func (s *session) greet(conn *Conn, timeout time.Duration) error {
	defer context.AfterFunc(s.ctx, func() { conn.cut(errSessionOver) })()
	asked := s.granted
	asked.Timeout, asked.ReadOnly = s.asked, s.readOnly
	_ = conn.raw.SetDeadline(time.Now().Add(timeout)) // It fails only on a closed connection.
	granted, err := proto.Connect(conn.raw, asked, s.zxid)
	switch {
	case err != nil:
		return explainHangUp(err)
	case granted.Timeout == 0 && asked.ID == 0:
		return errHungUp
	case granted.Timeout == 0, asked.ID != 0 && granted.ID != asked.ID:
		s.end()
		return errSessionOver
	case granted.ReadOnly && !s.readOnly:
		return errNoQuorum
	case !granted.ReadOnly && s.readOnly:
		// If this is lost, the session expires by itself.
		_, _ = conn.raw.Write(proto.Request{Op: proto.OpCloseSession}.AppendFrame(nil, 1))
		return errHasQuorum
	case !s.readOnly:
		s.granted = granted
	}
	conn.Timeout, conn.Owner, conn.ReadOnly, conn.Old = granted.Timeout, granted.ID, granted.ReadOnly, s.old
	conn.mu.Lock()
	defer conn.mu.Unlock()
	conn.checkSilenceAt(conn.age() + conn.pingInterval())
	_ = conn.raw.SetDeadline(time.Time{})
	return nil
}

// open prepares a connection whose handshake is done, and publishes it.
func (s *session) open(conn *Conn, dialTimeout time.Duration) error {
	ctx, cancel := context.WithTimeout(conn.life, 10*dialTimeout)
	defer cancel()
	timeout := conn.silenceTimeout(ctx)
	// All these share one round trip, for which a takeover may be waiting.
	calls, err := conn.authenticate(ctx, timeout)
	if err != nil {
		return err
	}
	calls = append(calls, s.watches.moveTo(conn, s.zxid, timeout)...)
	if conn.ReadOnly {
		calls = append(calls, conn.post(proto.Request{Op: proto.OpPing}, timeout))
	} else {
		// A server that lags would show older data than the last one did.
		calls = append(calls, conn.post(proto.Sync(), timeout))
	}
	if !s.old {
		// No request tells the version. An old server hangs up at a new one, which now costs no caller its call.
		calls = append(calls, conn.post(proto.MultiRead(proto.OpGetData, nil), timeout))
	}
	for _, c := range calls {
		<-c.done // The checks of silence bound this.
		s.old = s.old || errors.Is(c.err, proto.Unimplemented)
		err = cmp.Or(err, c.err)
	}
	if err != nil {
		return conn.explainRefusal(err)
	}
	s.stopExpiry()
	s.mu.Lock()
	s.safeUntil.Store(min(s.safeUntil.Load(), int64(conn.contacts.confirmed+conn.Timeout)))
	s.lastOpen = conn
	s.mu.Unlock()
	conn.open.Store(true)
	s.client.publish(conn)
	return nil
}
