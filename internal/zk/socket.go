package zk

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"time"
)

// voidPath is a node that never exists.
const voidPath = "/zookeeper/baton-void"

// maxReply bounds the memory that one reply can take.
var maxReply = 64 << 20

// codeTooLarge is the error that stands in for a larger reply. No server has this code.
const codeTooLarge = -1000

// ZooKeeper's operation codes.
const (
	opCreate          = 1
	opDelete          = 2
	opExists          = 3
	opSetData         = 5
	opSetACL          = 7
	opMulti           = 14
	opCreateContainer = 19
	opSetWatches      = 101
)

var (
	errNotZooKeeper = errors.New("what answers there is not a ZooKeeper client port")
	errHungUp       = errors.New("the server hung up; it may be starting, out of its quorum, at its connection limit, or expecting TLS or a client certificate")
)

// socket is the connection as the library sees it. The library writes one whole
// frame at a time: length, xid, operation, body.
//
// The library reads and writes its last zxid from two goroutines without a lock.
// So it is shown none, and the socket fills in the session's where one is sent.
type socket struct {
	net.Conn
	conn *Conn
	// replies saves the two system calls that the library makes for each.
	replies *bufio.Reader
	// unread is what is left of the current reply.
	unread int
	// resumeFrom is the session's zxid as the last connection left it.
	resumeFrom        uint64
	written, restored bool
}

func newSocket(raw net.Conn, conn *Conn) *socket {
	return &socket{Conn: raw, conn: conn, replies: bufio.NewReader(raw), resumeFrom: conn.session.zxid.Load()}
}

func (s *socket) Read(p []byte) (n int, err error) {
	if s.unread == 0 {
		err = s.beginReply()
	}
	if err == nil {
		n, err = s.replies.Read(p[:min(len(p), s.unread)])
		s.unread -= n
	}
	if n > 0 {
		s.conn.heard.Store(int64(time.Since(s.conn.born)))
	}
	if errors.Is(err, io.EOF) {
		s.conn.cut(errHungUp)
	} else if err != nil {
		s.conn.cut(err)
	}
	return n, err
}

// beginReply takes the zxid out of the next reply: length, xid, zxid.
func (s *socket) beginReply() error {
	if !s.conn.greeted.Load() {
		return s.beginGreeting()
	}
	head, err := s.replies.Peek(16)
	if err != nil {
		return err
	}
	s.unread = 4 + int(binary.BigEndian.Uint32(head))
	// Events and pings have a negative xid. A reply from before the watches were
	// restored would move the zxid past events that have not been sent.
	xid, zxid := int32(binary.BigEndian.Uint32(head[4:])), int64(binary.BigEndian.Uint64(head[8:]))
	if xid >= 0 && zxid > 0 && s.conn.open.Load() {
		s.conn.session.zxid.Store(uint64(zxid))
	}
	clear(head[8:])
	if s.unread > maxReply {
		return s.skipReply(xid)
	}
	return nil
}

// skipReply leaves only an error of a reply, where the library would hang up on every caller.
func (s *socket) skipReply(xid int32) error {
	const headerSize = 20 // Length, xid, zxid, error.
	if _, err := io.CopyN(io.Discard, s, int64(s.unread-headerSize)); err != nil {
		return err
	}
	rest, err := s.replies.Peek(headerSize)
	if err == nil {
		_, err = binary.Encode(rest, binary.BigEndian, [...]int32{headerSize - 4, xid, 0, 0, codeTooLarge})
	}
	return err
}

// beginGreeting takes the granted timeout, which the library keeps to itself,
// from the first reply: length, protocol version, timeout.
func (s *socket) beginGreeting() error {
	head, err := s.replies.Peek(4)
	if err != nil {
		return err
	}
	// The library would allocate whatever another protocol's first bytes spell.
	length := binary.BigEndian.Uint32(head)
	if length > 256 {
		return errNotZooKeeper
	}
	if head, err = s.replies.Peek(12); err != nil {
		return err
	}
	s.unread = 4 + int(length)
	s.conn.Timeout = time.Duration(binary.BigEndian.Uint32(head[8:])) * time.Millisecond
	s.conn.greeted.Store(true)
	return nil
}

func (s *socket) Write(frame []byte) (int, error) {
	if _, err := s.Conn.Write(s.amend(frame)); err != nil {
		s.conn.cut(err)
		return 0, err
	}
	return len(frame), nil
}

// amend returns what is sent in place of frame.
func (s *socket) amend(frame []byte) []byte {
	if !s.written {
		s.written = true
		return s.withZxid(frame, 8) // After the length and the protocol version.
	}
	switch binary.BigEndian.Uint32(frame[8:]) {
	case opSetWatches:
		if !s.conn.restores {
			// The library ran late, and found watches that were set on this very connection.
			return void(frame)
		}
		if !s.restored {
			s.restored = true
			close(s.conn.restored)
		}
		return s.withZxid(frame, 12)
	case opCreate, opDelete, opSetData, opSetACL, opMulti, opCreateContainer:
		if !s.conn.open.Load() {
			// No caller has this connection yet, so the write was queued for an earlier one.
			return void(frame)
		}
	}
	return frame
}

func (s *socket) withZxid(frame []byte, offset int) []byte {
	frame = slices.Clone(frame)
	binary.BigEndian.PutUint64(frame[offset:], s.resumeFrom)
	return frame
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
	s.conn.cut(errHungUp)
	return nil
}
