package kvstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/retry"
)

// ReplacedEntry names the entry that marks the primary of a timeline as replaced. A server
// that has a TimelineNumber must take no writes, and count as a standby, once it has that entry.
func ReplacedEntry(timeline int64) Key {
	return Key{marks, "replaced:" + strconv.FormatInt(timeline, 10)}
}

// hosts are the connections to a primary and its standbys. An old primary can go on confirming writes after
// a failover, so each durable write is preceded by a look at the others. Like a Conn, it gets one call at a time.
type hosts struct {
	all []*host
	// own is the primary that was chosen. It is not asked again.
	own *host
	// answers has room for one from each host.
	answers chan answer
	alive   context.Context
	end     context.CancelFunc
}

// host has its latest answer.
type host struct {
	Host
	answer
	// asking is set while a question has the connection.
	asking bool
}

// answer has either a connection and what its server has said, or an error.
type answer struct {
	from *host
	conn Conn
	Server
	err error
	// silent is set if the error came too late to wait for.
	silent bool
}

func (h *host) isPrimary() bool { return h.err == nil && h.Standby == nil }

// dialPrimary connects to the only host, or to the one primary among several.
func dialPrimary(ctx context.Context, list []Host) (_ *hosts, err error) {
	hs := &hosts{answers: make(chan answer, len(list))}
	hs.alive, hs.end = context.WithCancel(context.Background())
	for _, h := range list {
		hs.all = append(hs.all, &host{Host: h, answer: answer{err: errors.New("it has not answered")}})
	}
	if len(list) == 1 {
		hs.own = hs.all[0]
		hs.own.conn, err = hs.own.Dial(ctx)
	} else {
		hs.survey(ctx)
		hs.own, err = hs.choose()
	}
	if err != nil {
		hs.close()
		return nil, err
	}
	return hs, nil
}

// choose returns the primary of the highest timeline.
func (hs *hosts) choose() (*host, error) {
	primaries := slices.DeleteFunc(slices.Clone(hs.all), func(h *host) bool { return !h.isPrimary() })
	if len(primaries) == 0 {
		var causes []string
		for _, h := range hs.all {
			if store.Permanent(h.err) {
				return nil, h.err
			}
			causes = append(causes, fmt.Sprintf("%s: %v", h.Address, cmp.Or(h.err, h.Standby)))
		}
		return nil, errors.New("no server takes writes: " + strings.Join(causes, "; "))
	}
	newest := slices.MaxFunc(primaries, func(a, b *host) int { return cmp.Compare(a.TimelineNumber, b.TimelineNumber) })
	for _, h := range primaries {
		if h.Refusal != nil {
			return nil, fmt.Errorf("%s: %w", h.Address, h.Refusal)
		}
		if h.ID != newest.ID && (h.TimelineNumber == newest.TimelineNumber || h.TimelineNumber == 0) {
			return nil, fmt.Errorf("%s and %s both take writes; stop the one that is not the primary, or make it read-only", newest.Address, h.Address)
		}
	}
	return newest, nil
}

// survey probes the other hosts. Once it knows a primary, it waits for a part of
// ctx's time only, and not at all for a host that was silent the last time.
func (hs *hosts) survey(ctx context.Context) {
	hs.collect()
	defer hs.collect()
	deadline, _ := ctx.Deadline()
	limit := time.Until(deadline)
	grace, cancel := context.WithTimeout(ctx, limit/3)
	defer cancel()
	var awaited []*host
	for _, h := range hs.all {
		if h == hs.own || h.asking {
			continue
		}
		h.asking = true
		go hs.ask(h, h.conn, limit/3, max(limit, maxTimeout))
		if !h.silent {
			awaited = append(awaited, h)
		}
	}
	for slices.ContainsFunc(awaited, func(h *host) bool { return h.asking }) {
		if slices.ContainsFunc(hs.all, (*host).isPrimary) {
			ctx = grace
		}
		if !hs.receive(ctx) {
			return
		}
	}
}

// ask tries a new connection if the old one fails, since a promotion may have come with a restart.
func (hs *hosts) ask(h *host, conn Conn, grace, limit time.Duration) {
	ctx, cancel := context.WithTimeout(hs.alive, limit)
	defer cancel()
	began, a := time.Now(), answer{from: h, conn: conn}
	if a.conn != nil {
		a.probe(ctx)
	}
	if a.conn == nil {
		if a.conn, a.err = h.Dial(ctx); a.err == nil {
			a.probe(ctx)
		}
	}
	a.silent = a.err != nil && time.Since(began) > grace
	hs.answers <- a
}

func (a *answer) probe(ctx context.Context) {
	if a.Server, a.err = a.conn.Probe(ctx); a.err != nil {
		a.conn.Close()
		a.conn = nil
	}
}

// receive takes in one answer, and reports false if ctx was done first.
func (hs *hosts) receive(ctx context.Context) bool {
	select {
	case a := <-hs.answers:
		a.from.answer, a.from.asking = a, false
		return true
	case <-ctx.Done():
		return false
	}
}

// collect takes in the answers that have come already.
func (hs *hosts) collect() {
	for len(hs.answers) > 0 {
		hs.receive(context.Background())
	}
}

// checkAlone fails if there is another primary, and marks each old one as replaced, which stops the
// members that see only that. The error ends the connection, so a standby's wait starts after the mark.
func (hs *hosts) checkAlone(ctx context.Context) error {
	if len(hs.all) == 1 {
		return nil
	}
	hs.survey(ctx)
	newest, err := hs.choose()
	if err != nil {
		return err
	}
	for _, old := range hs.all {
		if old.isPrimary() && old.ID != newest.ID {
			promoted := fmt.Errorf("%w: %s has been promoted in place of %s", errMoved, newest.Address, old.Address)
			if err := hs.markReplaced(ctx, old, old.TimelineNumber); err != nil {
				return fmt.Errorf("%w, which could not be marked as replaced: %s; stop it", promoted, err.Error())
			}
			return promoted
		}
	}
	return nil
}

func (hs *hosts) markReplaced(ctx context.Context, old *host, timeline int64) error {
	for old.asking {
		if !hs.receive(ctx) {
			return ctx.Err()
		}
	}
	if old.conn == nil {
		return errors.New("the connection has broken")
	}
	return edit(ctx, old.conn, false, Edit{Key: ReplacedEntry(timeline), Data: mark()})
}

// watchHosts makes standbys look for a second primary too, though they write nothing durable.
// A member that sees only the promoted server takes over a lease later, so the mark must stop
// the old holder's renewals within a tenth of one.
func (d *driver) watchHosts() {
	for len(d.hosts) > 1 && d.open.Err() == nil {
		canMark, err := call(d.open, d.first, func(ctx context.Context, c *connection) (bool, error) {
			// Without timelines, nobody can tell which is the old primary.
			if c.hosts.own.TimelineNumber == 0 {
				return false, nil
			}
			return true, c.hosts.checkAlone(ctx)
		})
		if err == nil && !canMark {
			return
		}
		pause := cmp.Or(d.lease(), format.MaxLease) / 20
		if store.Permanent(err) {
			pause = max(pause, minTimeout)
		}
		retry.Sleep(d.open, min(pause, time.Second))
	}
}

// examine describes the other hosts.
func (hs *hosts) examine(ctx context.Context, d *store.Diagnosis) {
	hs.survey(ctx)
	for _, h := range hs.all {
		row := store.Server{Address: h.Address, Role: "primary"}
		switch {
		case h == hs.own:
			continue
		case h.err != nil:
			row.Role, row.Note = "unreachable", h.err.Error()
			d.Miss("the role of %s, whose promotion members here would not notice", h.Address)
		case h.Standby != nil:
			row.Role, row.Note = "replica", h.Standby.Error()
		case h.ID != hs.own.ID:
			d.Warn("%s still takes writes, although %s has been promoted; members will mark it as replaced", h.Address, hs.own.Address)
		}
		d.Servers = append(d.Servers, row)
	}
}

func (hs *hosts) close() {
	hs.end()
	for _, h := range hs.all {
		for h.asking {
			hs.receive(context.Background())
		}
		if h.conn != nil {
			h.conn.Close()
		}
	}
}
