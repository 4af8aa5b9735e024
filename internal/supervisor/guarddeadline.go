//go:build linux || darwin

package supervisor

import (
	"sync"
	"time"

	"github.com/baton-ha/baton/internal/support/clock"
)

// guardDeadline follows the expiry that a guard is sure to have been told of.
type guardDeadline struct {
	mu    sync.Mutex
	token int64
	node  string
	// known is zero between terms.
	sent, known time.Duration
}

func (d *guardDeadline) announce(o order) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.sent = max(d.sent, o.Deadlines.Expire); o.Token != d.token || o.Node != d.node {
		// The guard starts nothing before it has read this.
		d.token, d.node, d.sent, d.known = o.Token, o.Node, o.Deadlines.Expire, o.Deadlines.Expire
	}
}

// ask comes before a ping, and returns what to call when that is answered.
func (d *guardDeadline) ask() (answered func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	sent := d.sent
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.known != 0 {
			d.known = max(d.known, sent)
		}
	}
}

func (d *guardDeadline) lift() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.known = 0
}

func (d *guardDeadline) passed() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.known != 0 && clock.Now() >= d.known
}
