//go:build linux || darwin

package guard

import (
	"sync"
	"time"

	"github.com/baton-ha/baton/internal/support/clock"
)

// knownExpiry follows, for the member, the expiry that its guard is sure to have been told of.
type knownExpiry struct {
	mu    sync.Mutex
	token int64
	node  string
	// known is zero between terms.
	sent, known time.Duration
	// finishing is set if the latest step is the term's last.
	finishing bool
}

func (e *knownExpiry) announce(r Request) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.sent = max(e.sent, r.Deadlines.Expire); r.Token != e.token || r.Node != e.node {
		// The guard starts nothing before it has read this.
		e.token, e.node, e.sent, e.known = r.Token, r.Node, r.Deadlines.Expire, r.Deadlines.Expire
	}
}

// ask comes before a ping, and returns what to call when that is answered.
func (e *knownExpiry) ask() (answered func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	sent := e.sent
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.known != 0 {
			e.known = max(e.known, sent)
		}
	}
}

func (e *knownExpiry) stepBegins(last bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.finishing = last
}

func (e *knownExpiry) stepEnded() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.finishing {
		e.known = 0
	}
}

func (e *knownExpiry) passed() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.known != 0 && clock.Now() >= e.known
}
