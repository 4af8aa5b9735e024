package cluster

import (
	"slices"
	"time"
)

// Sender is the primary's view of one standby's connection.
type Sender struct {
	// Name is the standby's application_name.
	Name              string
	Streaming         bool
	Flushed, Replayed LSN
	// Counts is set if its confirmations may acknowledge a commit.
	Counts bool
}

// Chooser picks a primary's synchronous standby.
type Chooser struct {
	// Stall is how long a standby may confirm nothing while there is log to confirm.
	// Grace is how long the synchronous one may be disconnected.
	Stall, Grace time.Duration

	tracks map[string]*track
	// present is when the synchronous standby was last connected.
	present time.Duration
}

type track struct {
	flushed LSN
	// moved is when it last had everything, or confirmed more.
	moved time.Duration
	// goal is what the primary had at goalAt. reachedAt is the goalAt of the last goal that the standby reached.
	goal              LSN
	goalAt, reachedAt time.Duration
	reached           bool
}

func (c *Chooser) observe(now time.Duration, flushed LSN, senders []Sender) {
	tracks := make(map[string]*track)
	for _, s := range senders {
		if !s.Streaming {
			continue
		}
		t := c.tracks[s.Name]
		if t == nil {
			t = &track{moved: now, goal: flushed, goalAt: now}
		}
		if s.Flushed > t.flushed || s.Flushed >= flushed {
			t.flushed, t.moved = s.Flushed, now
		}
		if s.Flushed >= t.goal {
			t.reached, t.reachedAt, t.goal, t.goalAt = true, t.goalAt, flushed, now
		}
		tracks[s.Name] = t
	}
	c.tracks = tracks
}

// Choose returns the standby that should be synchronous, or zero for none. current is the one that is.
func (c *Chooser) Choose(now time.Duration, flushed LSN, senders []Sender, peers []Peer, current Server) Server {
	c.observe(now, flushed, senders)
	var best *Peer
	for _, p := range peers {
		// One that is behind would hold up every commit until it has caught up.
		t := c.tracks[p.Server().Name()]
		if p.Eligible && t != nil && t.reached && now-t.reachedAt < c.Stall/2 &&
			(best == nil || p.Priority > best.Priority || p.Priority == best.Priority && t.flushed > c.tracks[best.Server().Name()].flushed) {
			best = &p
		}
	}
	t := c.tracks[current.Name()]
	if t != nil || current == (Server{}) {
		c.present = now
	}
	switch {
	case current == Server{}:
	case t == nil:
		// A primary that is dying loses its senders first. Dropping the standby then would leave nobody to promote.
		if now-c.present < c.Grace && slices.ContainsFunc(peers, func(p Peer) bool { return p.Server() == current }) {
			return current
		}
	case now-t.moved >= c.Stall:
	case best == nil:
		// Even one that cannot take the role keeps a second copy of each commit.
		return current
	case slices.ContainsFunc(peers, func(p Peer) bool { return p.Server() == current && p.Eligible && p.Priority >= best.Priority }):
		return current
	}
	if c.present = now; best == nil {
		return Server{}
	}
	return best.Server()
}
