package proto

import (
	"errors"
	"io"
	"time"
)

// ErrNotZooKeeper is a first answer in another protocol.
var ErrNotZooKeeper = errors.New("what answers there is not a ZooKeeper client port")

// Session is what the two sides tell each other in the handshake.
type Session struct {
	// Timeout is zero in the answer to a session that has expired.
	Timeout time.Duration
	// ID is zero to ask for a new session.
	ID       int64
	Password [16]byte
	// ReadOnly says that the client accepts a server without a quorum, or that the server is one.
	ReadOnly bool
}

// Connect makes the handshake. A server that has not got as far as lastZxid hangs up.
func Connect(conn io.ReadWriter, asked Session, lastZxid int64) (Session, error) {
	const protocolVersion, longestAnswer = 0, 256
	request := encoder{}.int32(protocolVersion).int64(lastZxid).int32(int32(asked.Timeout.Milliseconds())).
		int64(asked.ID).buffer(asked.Password[:]).bool(asked.ReadOnly)
	if _, err := conn.Write(encoder{}.buffer(request)); err != nil {
		return Session{}, err
	}
	answer := make([]byte, longestAnswer)
	if _, err := io.ReadFull(conn, answer[:4]); err != nil {
		return Session{}, err
	}
	length := (&decoder{rest: answer}).int32()
	if length < 0 || length > longestAnswer {
		return Session{}, ErrNotZooKeeper
	}
	if _, err := io.ReadFull(conn, answer[:length]); err != nil {
		return Session{}, err
	}
	d := decoder{rest: answer[:length]}
	_, granted := d.int32(), Session{Timeout: time.Duration(max(d.int32(), 0)) * time.Millisecond, ID: d.int64()}
	copy(granted.Password[:], d.buffer())
	if granted.ReadOnly = len(d.rest) > 0 && d.bool(); d.err != nil {
		return Session{}, ErrNotZooKeeper
	}
	return granted, nil
}
