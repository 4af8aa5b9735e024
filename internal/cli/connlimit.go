//go:build linux || darwin

package cli

import (
	"container/list"
	"context"
	"net"
	"net/http"
	"sync"

	"github.com/baton-ha/baton/internal/cli/sidecar"
)

// connLimit makes room for a new connection by closing the one whose last request is
// oldest. If the new one had to wait, idle or slow callers could fail a health check.
type connLimit struct {
	max int

	mu sync.Mutex
	// closable has the connections that serve no hold, oldest first.
	closable list.List
	// open has nil for a connection that serves a hold.
	open map[net.Conn]*list.Element
}

type connKey struct{}

// limitConnections must allow more connections than a port allows holds and other streams.
func limitConnections(server *http.Server, limit int) {
	l, next := &connLimit{max: limit, open: make(map[net.Conn]*list.Element)}, server.Handler
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		if oldest := l.add(conn); oldest != nil {
			_ = oldest.Close() // Its caller may have gone already.
		}
		return context.WithValue(ctx, connKey{}, conn)
	}
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.remove(conn)
		}
	}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn := r.Context().Value(connKey{}).(net.Conn)
		// Closing a hold would release the role under a running job.
		if l.touch(conn, r.URL.Path == "/hold" || sidecar.IsStream(r)) {
			defer l.touch(conn, false)
			next.ServeHTTP(w, r)
		}
	})
}

// add returns the connection that must make room, if any.
func (l *connLimit) add(conn net.Conn) (oldest net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open[conn] = l.closable.PushBack(conn); len(l.open) > l.max {
		oldest = l.closable.Front().Value.(net.Conn)
		l.remove(oldest)
	}
	return oldest
}

// touch makes a connection the newest, and reports whether it is still open.
func (l *connLimit) touch(conn net.Conn, holding bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, open := l.open[conn]; !open {
		return false
	}
	l.remove(conn)
	if l.open[conn] = nil; !holding {
		l.open[conn] = l.closable.PushBack(conn)
	}
	return true
}

func (l *connLimit) remove(conn net.Conn) {
	if element := l.open[conn]; element != nil {
		l.closable.Remove(element)
	}
	delete(l.open, conn)
}
