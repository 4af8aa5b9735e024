package session

import (
	"encoding/binary"
	"io"
	"net"
	"testing"
	"testing/synctest"
)

func TestAReplyWaitsUntilTheWatchesAreRestored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := net.Pipe()
		defer server.Close()
		go func() { _, _ = io.Copy(io.Discard, server) }()
		link := &Link{restores: true, restored: make(chan struct{}), dead: make(chan struct{})}
		link.greeted.Store(true)
		s, replies := newSocket(client, link), make(chan struct{}, 2)
		s.written = true
		send := func(op uint32, answered bool, wantReplies int) {
			t.Helper()
			if _, err := s.Write(binary.BigEndian.AppendUint32(make([]byte, 8), op)); err != nil {
				t.Fatal(err)
			}
			if answered {
				go func() { _, _ = server.Write([]byte{0}) }()
				go func() {
					_, _ = s.Read(make([]byte, 1))
					replies <- struct{}{}
				}()
			}
			if synctest.Wait(); len(replies) != wantReplies {
				t.Fatalf("after operation %d the library has %d replies, want %d", op, len(replies), wantReplies)
			}
		}
		send(opSetAuth, true, 1)
		send(opExists, true, 1)
		send(opSetWatches, false, 2)
	})
}
