package zk

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/zk/proto"
)

// maxReply bounds the memory that one reply can take.
var maxReply = 64 << 20

// maxDirectWrite fits in any socket's empty buffer.
const maxDirectWrite = 2 << 10

// call is a request on its way. It is only ever in its own connection's buffer, so nothing can send it twice.
type call struct {
	request proto.Request
	xid     int32
	// timeout is how long the server may be silent, after the time sent.
	sent, timeout time.Duration
	// weight is what it has of the connection's slots. It keeps them until it is answered, even if its caller has left.
	weight int64
	watch  *watchRequest

	// done is closed once the reply's body, or err, is set.
	done chan struct{}
	body []byte
	err  error
}

// do sends a request and waits for its reply. A server's refusal is a proto.Code.
func (conn *Conn) do(ctx context.Context, request proto.Request) (proto.Reply, error) {
	c, err := conn.newCall(ctx, request.Size())
	if err != nil {
		return proto.Reply{}, err
	}
	if c.request = request; conn.enqueue(c) {
		conn.send()
	}
	return conn.await(ctx, c)
}

func (conn *Conn) newCall(ctx context.Context, size int) (*call, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if size > MaxRequest {
		return nil, tooLarge(size)
	}
	weight, err := conn.takeSlots(ctx, size)
	if err != nil {
		return nil, err
	}
	return &call{timeout: conn.silenceTimeout(ctx), weight: weight, done: make(chan struct{})}, nil
}

// post sends a request whose reply need not be waited for. It never blocks.
func (conn *Conn) post(request proto.Request, timeout time.Duration) *call {
	c := &call{request: request, timeout: timeout, done: make(chan struct{})}
	if conn.enqueue(c) {
		conn.flush.Send()
	}
	return c
}

// enqueue gives a call its place in the order, or fails it.
func (conn *Conn) enqueue(c *call) bool {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if conn.life.Err() != nil || conn.session.ctx.Err() != nil && c.request.Op != proto.OpCloseSession {
		conn.finish(c, fmt.Errorf("%w, so %w", conn.lost(), ErrNotSent))
		return false
	}
	switch c.request.Op {
	case proto.OpPing:
		c.xid = proto.PingXid
	case proto.OpAuth:
		c.xid = proto.AuthXid
	default:
		// Past the top it starts again, because negative xids are reserved.
		conn.xid = conn.xid%math.MaxInt32 + 1
		c.xid = conn.xid
	}
	c.sent = conn.age()
	conn.pending, conn.unsent, conn.lastSent = append(conn.pending, c), c.request.AppendFrame(conn.unsent, c.xid), c.sent
	if due := c.sent + c.timeout; due < conn.silenceDue {
		conn.checkSilenceAt(due)
	}
	return true
}

// send gets what is enqueued written. A lone small request is written at once, to save a switch of goroutines:
// all before it have been answered, so the write cannot block. Others are left to share a system call.
func (conn *Conn) send() {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if len(conn.pending) == 1 && len(conn.unsent) <= maxDirectWrite {
		conn.write()
	}
	if len(conn.unsent) > 0 {
		conn.flush.Send()
	}
}

// write needs conn.mu, and lets go of it meanwhile. If another write is under way, that one's caller sees to the rest.
func (conn *Conn) write() {
	frames := conn.unsent
	if conn.writing || len(frames) == 0 {
		return
	}
	conn.unsent, conn.writing = nil, true
	conn.mu.Unlock()
	if _, err := conn.raw.Write(frames); err != nil {
		conn.cut(err)
	}
	conn.mu.Lock()
	if conn.writing = false; conn.unsent == nil && cap(frames) <= 64<<10 {
		conn.unsent = frames[:0]
	}
}

func (conn *Conn) writeRequests() {
	for {
		select {
		case <-conn.flush:
		case <-conn.Dead():
			return
		}
		// Callers that one read has woken go first, so that their requests share a write.
		if conn.coalescingDelay() > 0 {
			runtime.Gosched()
		}
		conn.mu.Lock()
		if conn.write(); len(conn.unsent) > 0 && !conn.writing {
			conn.flush.Send()
		}
		conn.mu.Unlock()
	}
}

func (conn *Conn) await(ctx context.Context, c *call) (proto.Reply, error) {
	select {
	case <-c.done:
		return conn.result(c)
	case <-ctx.Done():
		return proto.Reply{}, conn.unanswered(ctx)
	}
}

func (conn *Conn) unanswered(ctx context.Context) error {
	return fmt.Errorf("%s has not answered: %w", conn.Server, ctx.Err())
}

// result is for a call that is done.
func (conn *Conn) result(c *call) (proto.Reply, error) {
	if c.err != nil {
		return proto.Reply{}, c.err
	}
	reply, err := c.request.Decode(c.body)
	if err != nil {
		conn.cut(err)
		return reply, conn.lost()
	}
	return reply, nil
}

func (conn *Conn) finish(c *call, err error) {
	if c.err = err; c.weight > 0 {
		conn.slots.Release(c.weight)
	}
	close(c.done)
}

// readReplies returns when the connection has died, and all its calls have failed.
func (conn *Conn) readReplies() {
	replies := bufio.NewReaderSize(noteHeard{conn}, 32<<10)
	for conn.life.Err() == nil {
		if err := conn.readReply(replies); err != nil {
			conn.cut(explainHangUp(err))
		} else if replies.Buffered() == 0 {
			time.Sleep(conn.coalescingDelay())
		}
	}
	conn.mu.Lock()
	unanswered := conn.pending
	conn.pending, conn.unsent = nil, nil
	conn.silence.Stop()
	conn.mu.Unlock()
	lost := conn.lost()
	for _, c := range unanswered {
		conn.session.watches.answered(c.watch, lost)
		conn.finish(c, lost)
	}
}

// coalescingDelay lets the replies to a long backlog gather, since a server writes each by itself. They
// then share a read, and the next requests share a write and the server's fsync.
func (conn *Conn) coalescingDelay() time.Duration {
	const longBacklog, longestDelay = 64, 2 * time.Millisecond
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if len(conn.pending) < longBacklog {
		return 0
	}
	// A fast server must not run out of work meanwhile.
	return min((conn.age()-conn.pending[0].sent)/4, longestDelay)
}

func (conn *Conn) readReply(replies *bufio.Reader) error {
	frame, err := proto.ReadFrame(replies, maxReply)
	if err != nil && !errors.Is(err, proto.ErrTooLarge) {
		return err
	}
	if frame.Xid == proto.EventXid {
		kind, path, err := proto.DecodeEvent(frame.Body)
		if err == nil {
			conn.session.watches.fire(kind, path)
		}
		return err
	}
	c := conn.takePending(frame)
	if c == nil {
		return proto.ErrMalformed
	}
	if frame.Zxid > conn.zxid.Load() {
		conn.zxid.Store(frame.Zxid)
	}
	if c.body = frame.Body; err == nil {
		err = frame.Code.Err()
	}
	// This comes before the next frame, which may be the watch's event.
	conn.session.watches.answered(c.watch, err)
	conn.finish(c, err)
	return nil
}

// takePending nearly always finds the first. A server refuses some requests out of turn. But one that
// serves a request out of turn has dropped another, which would wait for as long as the connection lasts.
func (conn *Conn) takePending(frame proto.Frame) *call {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	inTurn := frame.Xid > 0 && frame.Code == proto.OK
	i := slices.IndexFunc(conn.pending, func(c *call) bool { return c.xid == frame.Xid || inTurn && c.xid > 0 })
	if i < 0 || conn.pending[i].xid != frame.Xid {
		return nil
	}
	c := conn.pending[i]
	copy(conn.pending[1:], conn.pending[:i])
	conn.pending[0], conn.pending = nil, conn.pending[1:]
	conn.session.latency.observe(conn.age() - c.sent)
	return c
}
