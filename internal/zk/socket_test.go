package zk

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/baton-ha/baton/internal/testenv"
)

// wire is a connection whose server's part is written beforehand.
type wire struct {
	net.Conn
	replies io.Reader
	sent    []byte
}

func (w *wire) Read(p []byte) (int, error) { return w.replies.Read(p) }

func (w *wire) Write(p []byte) (int, error) {
	w.sent = slices.Clone(p)
	return len(p), nil
}

func frameOf(t *testing.T, fields ...any) []byte {
	var body bytes.Buffer
	for _, field := range fields {
		testenv.Must(t, binary.Write(&body, binary.BigEndian, field))
	}
	return append(binary.BigEndian.AppendUint32(nil, uint32(body.Len())), body.Bytes()...)
}

func TestTheZxidIsHiddenFromTheLibraryAndKeptOnceTheConnectionIsOpen(t *testing.T) {
	for name, pace := range map[string]func(io.Reader) io.Reader{"in pieces": iotest.OneByteReader, "together": iotest.HalfReader} {
		t.Run(name, func(t *testing.T) {
			steps := []struct {
				open bool
				xid  int32
				zxid int64
				want uint64
			}{{false, 1, 5, 0}, {true, 2, 6, 6}, {true, -1, -1, 6}, {true, -2, 7, 6}, {true, 3, 0, 6}, {true, 4, 8, 8}}
			greeting := frameOf(t, int32(0), int32(4000), int64(77))
			replies := bytes.NewBuffer(slices.Clone(greeting))
			for _, step := range steps {
				replies.Write(frameOf(t, step.xid, step.zxid, []byte("the rest")))
			}
			conn := &Conn{session: new(session)}
			s := newSocket(&wire{replies: pace(replies)}, conn)
			expect := func(want []byte) {
				t.Helper()
				got := make([]byte, len(want))
				if _, err := io.ReadFull(s, got); !bytes.Equal(got, want) {
					t.Fatalf("the library read %x, want %x: %v", got, want, err)
				}
			}
			expect(greeting)
			for _, step := range steps {
				conn.open.Store(step.open)
				expect(frameOf(t, step.xid, int64(0), []byte("the rest")))
				if got := conn.session.zxid.Load(); got != step.want {
					t.Errorf("after xid %d the session's zxid is %d, want %d", step.xid, got, step.want)
				}
			}
		})
	}
}

func TestAConnectionResumesFromTheZxidThatTheLastOneLeft(t *testing.T) {
	greet := func(zxid int64) []byte { return frameOf(t, int32(0), zxid, int32(4000)) }
	restore := func(zxid int64) []byte { return frameOf(t, int32(1), int32(opSetWatches), zxid, []byte("paths")) }
	for restores, want := range map[bool][]byte{true: restore(6), false: void(restore(0))} {
		conn, server := &Conn{session: new(session), restores: restores, restored: make(chan struct{})}, new(wire)
		conn.session.zxid.Store(6)
		s := newSocket(server, conn)
		send := func(frame, want []byte) {
			t.Helper()
			if _, err := s.Write(frame); !bytes.Equal(server.sent, want) {
				t.Errorf("with restores %t the server got %x, want %x: %v", restores, server.sent, want, err)
			}
		}
		send(greet(0), greet(6))
		send(restore(0), want)
		// Many watches take several requests, and the connection may open between them.
		conn.open.Store(true)
		conn.session.zxid.Store(9)
		send(restore(0), want)
	}
}
