//go:build linux

package pgcluster

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/baton-ha/baton/internal/testenv"
)

func (c *Cluster) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	c.changed.Broadcast()
}

// Cut makes the network between two hosts go silent. As on a real one, what was sent meanwhile arrives after Heal.
func (c *Cluster) Cut(a, b *Host) { c.setCut(a, b, true) }

// Heal ends a Cut.
func (c *Cluster) Heal(a, b *Host) { c.setCut(a, b, false) }

// setCut takes nil for the store.
func (c *Cluster) setCut(a, b *Host, cut bool) {
	c.t.Helper()
	if a.store == nil || b != nil && b.store == nil {
		c.t.Fatal("a direct host cannot be cut off")
	}
	c.update(func() { c.cuts[[2]*Host{a, b}], c.cuts[[2]*Host{b, a}] = cut, cut })
	a.syncStoreRelay()
}

// CutFromStore makes the network between the host and the store go silent.
func (h *Host) CutFromStore() { h.c.setCut(h, nil, true) }

// HealStore ends a CutFromStore.
func (h *Host) HealStore() { h.c.setCut(h, nil, false) }

// CutFromPeers cuts the host from each of the others. Clients still reach it.
func (h *Host) CutFromPeers() {
	for _, other := range h.c.Others(h) {
		h.c.Cut(h, other)
	}
}

// HealPeers ends the host's cuts from the others.
func (h *Host) HealPeers() {
	for _, other := range h.c.Others(h) {
		h.c.Heal(h, other)
	}
}

func (h *Host) syncStoreRelay() {
	h.c.update(func() {
		switch {
		case h.store == nil:
		case h.down || h.c.cuts[[2]*Host{h, nil}]:
			h.store.BlackHole()
		default:
			h.store.Heal()
		}
	})
}

// boot brings a crashed host back on the network, where it knows none of its old connections.
func (h *Host) boot() {
	h.c.update(func() {
		if h.down {
			h.down = false
			h.boots++
			if h.store != nil {
				h.store.Reset()
			}
		}
	})
	h.syncStoreRelay()
}

// link is a relayed connection to a host's server.
type link struct {
	// from is nil for a client that is on no host.
	from, to *Host
	boots    int
	// closed is the relay's, and is guarded by the cluster's lock.
	closed *bool
}

// relay gives the host an address of its own for other hosts to use.
func (h *Host) relay() {
	t := h.c.t
	h.Advertised = testenv.FreeAddress(t)
	listener, err := net.Listen("tcp", h.Advertised)
	testenv.Must(t, err)
	var running sync.WaitGroup
	var closed bool
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { (&link{to: h, closed: &closed}).serve(client) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		h.c.update(func() { closed = true })
		testenv.Await(t, "the relay of "+h.ID+" to close", running.Wait)
	})
}

func (l *link) serve(client net.Conn) {
	defer client.Close()
	c := l.to.c
	l.from = c.owner(client)
	c.update(func() { l.boots = l.countBoots() })
	if !l.pass() {
		return
	}
	server, err := net.Dial("tcp", l.to.Address)
	if err != nil {
		return
	}
	var copying sync.WaitGroup
	var ended bool
	for _, ends := range [][2]net.Conn{{client, server}, {server, client}} {
		copying.Go(func() {
			l.copy(ends[0], ends[1])
			c.update(func() { ended = true })
		})
	}
	c.mu.Lock()
	for !ended && !l.broken() {
		c.changed.Wait()
	}
	c.mu.Unlock()
	_, _ = client.Close(), server.Close()
	copying.Wait()
}

func (l *link) copy(to, from net.Conn) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if !l.pass() || err != nil {
			return
		}
		// The other direction ends the link, once it has passed on the last words of a closed peer.
		_, _ = to.Write(buffer[:n])
	}
}

func (l *link) countBoots() int {
	if l.from == nil {
		return l.to.boots
	}
	return l.to.boots + l.from.boots
}

func (l *link) broken() bool { return *l.closed || l.boots != l.countBoots() }

// pass waits out a silence, and reports whether the connection still exists.
func (l *link) pass() bool {
	c := l.to.c
	c.mu.Lock()
	defer c.mu.Unlock()
	for !l.broken() && (l.to.down || l.from != nil && (l.from.down || c.cuts[[2]*Host{l.from, l.to}])) {
		c.changed.Wait()
	}
	return !l.broken()
}

// owner finds the host with the other end of a connection. All have one address, so only the kernel can tell.
func (c *Cluster) owner(conn net.Conn) *Host {
	socket := socketName(conn)
	for _, h := range c.Hosts() {
		pids := testenv.Children(h.init.Process.Pid)
		for i := 0; i < len(pids); i++ {
			pids = append(pids, testenv.Children(pids[i])...)
			files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pids[i]))
			for _, file := range files {
				if target, _ := os.Readlink(file); target == socket {
					return h
				}
			}
		}
	}
	return nil
}

// socketName returns what /proc calls the other end of a connection.
func socketName(conn net.Conn) string {
	from, to := fmt.Sprintf(":%04X", conn.RemoteAddr().(*net.TCPAddr).Port), fmt.Sprintf(":%04X", conn.LocalAddr().(*net.TCPAddr).Port)
	// The table is read in pieces, and so can miss a row when others come and go.
	for range 3 {
		table, _ := os.ReadFile("/proc/net/tcp")
		for line := range strings.Lines(string(table)) {
			if !strings.Contains(line, from) {
				continue
			}
			if fields := strings.Fields(line); len(fields) > 9 && strings.HasSuffix(fields[1], from) && strings.HasSuffix(fields[2], to) {
				return "socket:[" + fields[9] + "]"
			}
		}
	}
	return "no socket"
}
