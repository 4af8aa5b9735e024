package session

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"
)

// voidPath is a node that never exists.
const voidPath = "/zookeeper/baton-void"

// ZooKeeper's operation codes.
const (
	opCreate          = 1
	opDelete          = 2
	opExists          = 3
	opSetData         = 5
	opSetACL          = 7
	opMulti           = 14
	opCreateContainer = 19
	opSetAuth         = 100
	opSetWatches      = 101
)

var (
	errNotZooKeeper = errors.New("what answers there is not a ZooKeeper client port")
	errHungUp       = errors.New("the server hung up; it may be starting, out of its quorum, at its connection limit, or expecting TLS or a client certificate")
)

// socket is the connection as the library sees it. The library writes one whole
// frame at a time: length, xid, operation, body.
type socket struct {
	net.Conn
	link *Link
	// replies saves the two system calls that the library makes for each.
	replies  *bufio.Reader
	greeting []byte
	written  bool
	restored bool
	// early is set if a request has gone out before the watches were restored.
	early atomic.Bool
}

func newSocket(conn net.Conn, link *Link) *socket {
	return &socket{Conn: conn, link: link, replies: bufio.NewReader(conn)}
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.replies.Read(p)
	if n > 0 {
		s.link.heard.Store(int64(time.Since(s.link.born)))
	}
	// Its reply would write the library's zxid while the restoring reads it.
	if s.early.Load() && err == nil {
		select {
		case <-s.link.restored:
		case <-s.link.dead:
			n, err = 0, net.ErrClosed
		}
	}
	if !s.link.greeted.Load() && !s.readGreeting(p[:n]) {
		n, err = 0, errNotZooKeeper
	}
	if errors.Is(err, io.EOF) {
		s.link.cut(errHungUp)
	} else if err != nil {
		s.link.cut(err)
	}
	return n, err
}

// readGreeting takes the granted timeout, which the library keeps to itself,
// from the first reply: length, protocol version, timeout.
func (s *socket) readGreeting(more []byte) bool {
	s.greeting = append(s.greeting, more...)
	// The library would allocate whatever another protocol's first bytes spell.
	if len(s.greeting) >= 4 && binary.BigEndian.Uint32(s.greeting) > 256 {
		return false
	}
	if len(s.greeting) >= 12 {
		s.link.Timeout = time.Duration(binary.BigEndian.Uint32(s.greeting[8:])) * time.Millisecond
		s.link.greeted.Store(true)
	}
	return true
}

func (s *socket) Write(frame []byte) (int, error) {
	size := len(frame)
	if s.written && !s.link.open.Load() {
		op := binary.BigEndian.Uint32(frame[8:])
		// The library sends nothing else until its credentials are answered.
		if s.link.restores && !s.restored && op != opSetAuth {
			s.early.Store(true)
		}
		switch op {
		case opSetWatches:
			if !s.restored {
				s.restored = true
				close(s.link.restored)
			}
		case opCreate, opDelete, opSetData, opSetACL, opMulti, opCreateContainer:
			// No caller has this link yet, so the write was queued for an earlier one.
			frame = void(frame)
		}
	}
	s.written = true
	if _, err := s.Conn.Write(frame); err != nil {
		s.link.cut(err)
		return 0, err
	}
	return size, nil
}

// void returns a request under the same xid that fails and changes nothing.
func void(frame []byte) []byte {
	request := binary.BigEndian.AppendUint32(nil, uint32(4+4+4+len(voidPath)+1))
	request = append(request, frame[4:8]...)
	request = binary.BigEndian.AppendUint32(request, opExists)
	request = binary.BigEndian.AppendUint32(request, uint32(len(voidPath)))
	return append(append(request, voidPath...), 0)
}

func (s *socket) Close() error {
	s.link.cut(errHungUp)
	return nil
}
