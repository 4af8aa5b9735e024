package proto

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
)

// ErrTooLarge is a reply that was skipped. The stream is intact.
var ErrTooLarge = errors.New("the reply is too large")

// Frame is a message from the server, after the handshake.
type Frame struct {
	Xid  int32
	Zxid int64
	Code Code
	Body []byte
}

// ReadFrame reads one. If its body has more than limit bytes, it returns the rest with ErrTooLarge.
func ReadFrame(r *bufio.Reader, limit int) (Frame, error) {
	const lengthSize, headerSize = 4, 16
	header, err := r.Peek(lengthSize + headerSize)
	if err != nil {
		return Frame{}, err
	}
	d := decoder{rest: header}
	length, frame := int(d.int32()), Frame{Xid: d.int32(), Zxid: d.int64(), Code: Code(d.int32())}
	if length < headerSize {
		return Frame{}, ErrMalformed
	}
	_, _ = r.Discard(len(header)) // It is buffered.
	size := length - headerSize
	if size > limit {
		if _, err := r.Discard(size); err != nil {
			return Frame{}, err
		}
		return frame, ErrTooLarge
	}
	// Memory is taken as the bytes come, and not on the word of the length.
	for len(frame.Body) < size {
		have := len(frame.Body)
		more := min(size-have, max(have, 256<<10))
		frame.Body = slices.Grow(frame.Body, more)[:have+more]
		if _, err := io.ReadFull(r, frame.Body[have:]); err != nil {
			return Frame{}, err
		}
	}
	return frame, nil
}

// Stat is what the server knows of a node. Its times are in milliseconds since 1970.
type Stat struct {
	Czxid, Mzxid, Ctime, Mtime  int64
	Version, Cversion, Aversion int32
	EphemeralOwner              int64
	DataLength, NumChildren     int32
	Pzxid                       int64
}

func (d *decoder) stat() Stat {
	return Stat{d.int64(), d.int64(), d.int64(), d.int64(), d.int32(), d.int32(), d.int32(), d.int64(), d.int32(), d.int32(), d.int64()}
}

// Reply has those fields set that its request asks for.
type Reply struct {
	// Path is the one that a create has made.
	Path string
	// Data is a node's, or a token of SASL.
	Data     []byte
	Stat     Stat
	Children []string
	ACL      []ACL
	// Steps has one result for each step of a Multi or a MultiRead, and Code is set in one that has failed.
	Steps []Reply
	Code  Code
}

// Decode reads the body of the request's reply, whose code was OK.
func (r Request) Decode(body []byte) (Reply, error) {
	d := decoder{rest: body}
	var reply Reply
	if r.Op == OpMulti || r.Op == OpMultiRead {
		reply.Steps = d.steps(r.steps)
	} else {
		reply = d.reply(r.Op)
	}
	if d.err != nil {
		return Reply{}, d.err
	}
	return reply, nil
}

func (d *decoder) reply(op Op) (r Reply) {
	switch op {
	case OpCreate:
		r.Path = d.string()
	case OpCreate2, OpCreateContainer, OpCreateTTL:
		r.Path, r.Stat = d.string(), d.stat()
	case OpExists, OpSetData, OpSetACL:
		r.Stat = d.stat()
	case OpGetData:
		r.Data, r.Stat = d.buffer(), d.stat()
	case OpGetChildren:
		r.Children = d.strings()
	case OpGetChildren2:
		r.Children, r.Stat = d.strings(), d.stat()
	case OpGetACL:
		r.ACL, r.Stat = d.acl(), d.stat()
	case OpSASL:
		r.Data = d.buffer()
	case opError:
		r.Code = Code(d.int32())
	}
	return r
}

// steps takes their number from the request, so a reply cannot ask for memory by having many.
func (d *decoder) steps(count int) []Reply {
	steps := make([]Reply, count)
	for i := 0; d.err == nil; i++ {
		op, done, _ := Op(d.int32()), d.bool(), d.int32()
		switch {
		case done != (i == count):
			d.fail()
		case done:
			return steps
		case !slices.Contains([]Op{OpCreate, OpCreate2, OpDelete, OpCheck, OpSetData, OpGetData, OpGetChildren, opError}, op):
			d.fail()
		default:
			steps[i] = d.reply(op)
			// One node in a cache must not keep the whole reply alive.
			steps[i].Data = bytes.Clone(steps[i].Data)
		}
	}
	return nil
}

// EventType says what has happened to a watched node.
type EventType int32

// The types of event.
const (
	NodeCreated EventType = iota + 1
	NodeDeleted
	NodeDataChanged
	NodeChildrenChanged
)

// DecodeEvent reads the body of a frame with EventXid.
func DecodeEvent(body []byte) (EventType, string, error) {
	d := decoder{rest: body}
	kind, _, path := EventType(d.int32()), d.int32(), d.string()
	return kind, path, d.err
}
