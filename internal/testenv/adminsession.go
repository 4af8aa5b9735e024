//go:build linux

package testenv

import (
	"bufio"
	"math"
	"net"
	"sync"
	"time"

	"github.com/baton-ha/baton/internal/zk/proto"
)

// adminSession is the least that a client can be: it has no watches, and starts anew with each connection.
// Package zk's own tests use it, so it cannot use that package.
type adminSession struct {
	address string

	mu          sync.Mutex
	closed      bool
	credentials []proto.Request
	// conn is nil while there is no connection.
	conn net.Conn
	// waiting get their replies in order, or are closed.
	waiting []chan proto.Frame
}

const adminTimeout = 30 * time.Second

func (s *adminSession) connected() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.connect() == nil
}

func (s *adminSession) connect() error {
	if s.closed {
		return net.ErrClosed
	} else if s.conn != nil {
		return nil
	}
	conn, err := net.DialTimeout("tcp", s.address, time.Second)
	if err != nil {
		return err
	}
	_ = conn.SetDeadline(time.Now().Add(adminTimeout / 3))
	granted, err := proto.Connect(conn, proto.Session{Timeout: adminTimeout}, 0)
	if err != nil {
		_ = conn.Close()
		return err
	}
	_ = conn.SetDeadline(time.Time{})
	s.conn = conn
	for _, request := range s.credentials {
		s.send(request)
	}
	go s.read(conn, granted.Timeout/3)
	return nil
}

func (s *adminSession) send(request proto.Request) <-chan proto.Frame {
	reply := make(chan proto.Frame, 1)
	s.waiting = append(s.waiting, reply)
	_, _ = s.conn.Write(request.AppendFrame(nil, 1)) // The reader fails too.
	return reply
}

func (s *adminSession) read(conn net.Conn, pingInterval time.Duration) {
	over := make(chan struct{})
	defer close(over)
	go func() {
		for {
			select {
			case <-time.After(pingInterval):
				_, _ = conn.Write(proto.Request{Op: proto.OpPing}.AppendFrame(nil, proto.PingXid))
			case <-over:
				return
			}
		}
	}()
	replies := bufio.NewReader(conn)
	for {
		_ = conn.SetReadDeadline(time.Now().Add(adminTimeout))
		frame, err := proto.ReadFrame(replies, math.MaxInt32)
		if err != nil {
			break
		}
		if frame.Xid != proto.PingXid {
			s.mu.Lock()
			s.waiting[0] <- frame
			s.waiting = s.waiting[1:]
			s.mu.Unlock()
		}
	}
	_ = conn.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, reply := range s.waiting {
		close(reply)
	}
	s.conn, s.waiting = nil, nil
}

func (s *adminSession) do(request proto.Request) (proto.Reply, error) {
	s.mu.Lock()
	if err := s.connect(); err != nil {
		s.mu.Unlock()
		return proto.Reply{}, err
	}
	if request.Op == proto.OpAuth {
		s.credentials = append(s.credentials, request)
	}
	reply := s.send(request)
	s.mu.Unlock()
	frame, answered := <-reply
	switch {
	case !answered:
		return proto.Reply{}, proto.ConnectionLoss
	case frame.Code != proto.OK:
		return proto.Reply{}, frame.Code
	}
	return request.Decode(frame.Body)
}

func (s *adminSession) close() {
	s.mu.Lock()
	conn := s.conn
	if s.closed = true; conn == nil {
		s.mu.Unlock()
		return
	}
	reply := s.send(proto.Request{Op: proto.OpCloseSession})
	s.mu.Unlock()
	select {
	case <-reply:
	case <-time.After(time.Second): // A test may have frozen the server.
	}
	_ = conn.Close()
}
