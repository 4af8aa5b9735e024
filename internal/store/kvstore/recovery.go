package kvstore

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/support/clock"
)

// probeInterval is how long a changed setting or clock of the server may go unnoticed.
const probeInterval = 30 * time.Second

// No server tells when it was promoted. So the first member to reach it writes
// this entry, whose age is at most that of the promotion.
var timelineKey = Key{marks, "timeline"}

type timelineMark struct {
	Timeline string `json:"timeline"`
	Promoted bool   `json:"promoted"`
}

func (m timelineMark) Validate() error {
	if m.Timeline == "" {
		return errors.New("it has no timeline")
	}
	return nil
}

// probe is what a connection has learnt of its server.
type probe struct {
	Server
	// at is the lease clock after the probe.
	at time.Duration
	// stamped is set if the timeline's entry is up to date, and stampAge is its age.
	stamped  bool
	stampAge time.Duration
}

func (c *connection) learn(ctx context.Context) error {
	server, err := c.Probe(ctx)
	if err := cmp.Or(err, server.Refusal, server.Standby); err != nil {
		return err
	}
	p := probe{Server: server}
	if p.Timeline != "" {
		entries, err := c.Get(ctx, []Key{timelineKey})
		if err != nil {
			return err
		}
		for _, entry := range entries {
			var found timelineMark
			p.stamped = format.Decode(entry.Name, entry.Data, &found) == nil && found.Timeline == p.Timeline
			// The entry of another timeline has come here by replication, or in a backup.
			if p.Promoted = p.Promoted || found.Promoted || !p.stamped; p.stamped {
				p.stampAge = entry.Age
			}
		}
	}
	if p.at = clock.Now(); c.origin.at == 0 {
		c.origin = p
	} else if p.promotedSince(c.probe) {
		return errors.New("the server has been promoted again")
	}
	c.probe = p
	return nil
}

// promotedSince reports whether the server has been a replica since an earlier probe, which need not break a connection.
func (p probe) promotedSince(earlier probe) bool { return p.Promoted && p.Timeline != earlier.Timeline }

func (c *connection) refresh(ctx context.Context) error {
	if clock.Now()-c.probe.at < probeInterval {
		return nil
	}
	return c.learn(ctx)
}

// stamp returns the edit, if any, that brings the timeline's entry up to date.
func (p probe) stamp() []Edit {
	if p.Timeline == "" || p.stamped {
		return nil
	}
	return []Edit{{Key: timelineKey, Data: format.Encode(timelineMark{p.Timeline, p.Promoted})}}
}

// recovery leaves Guessed to its caller. It also returns the server's time.
func (c *connection) recovery() (format.Recovery, time.Time) {
	p := c.probe
	if p.Synced && !p.Promoted && !p.Opaque {
		return format.Recovery{}, p.Time.Add(clock.Now() - p.at)
	}
	ago := p.Uptime
	if p.Promoted && (p.Synced || p.stampAge < ago) {
		ago = p.stampAge
	}
	// A start or a promotion would have ended the connection.
	ago, elapsed := max(ago, p.at-c.origin.at), clock.Now()-p.at
	return format.Recovery{Lossy: true, Ago: ago + elapsed}, p.Time.Add(elapsed)
}
