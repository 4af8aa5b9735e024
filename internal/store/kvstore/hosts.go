package kvstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/retry"
)

// Host is one of the servers of a URL that names a primary and its standbys.
type Host struct {
	Address string
	// Dial connects whatever the server's role is.
	Dial func(ctx context.Context) (HostConn, error)
}

// HostConn is a connection to a Host.
type HostConn interface {
	Conn
	Role(ctx context.Context) (Role, error)
}

// Role is what a Host is at present.
type Role struct {
	// Standby is why it takes no writes, or nil for a primary.
	Standby error
	// Server is the same for all addresses of a server.
	Server string
	// Timeline is higher on a promoted standby than on its old primary, or zero if that cannot be known.
	Timeline int64
}

// ReplacedEntry names the entry that marks the primary of a timeline as replaced. A server
// that has a timeline must take no writes, and count as a standby, once it has that entry.
func ReplacedEntry(timeline int64) Key {
	return Key{marks, "replaced:" + strconv.FormatInt(timeline, 10)}
}

// primary is the connection to the host that takes writes. An old primary can go on confirming
// them after a failover, so each durable write is preceded by a look at the other hosts.
type primary struct {
	HostConn
	own    *peer
	others []*peer
	// examining is set if no server may be marked.
	examining bool
}

type peer struct {
	Host
	// idle holds the connection, or nil for none, while it is not in use.
	idle  chan HostConn
	alive context.Context
	end   context.CancelFunc

	mu   sync.Mutex
	last answer
	// silent is set if the last question failed, and too late to wait for.
	silent bool
}

// answer has err set if the role is not known.
type answer struct {
	Role
	peer *peer
	err  error
}

func (a answer) isPrimary() bool { return a.err == nil && a.Standby == nil }

// DialPrimary connects to the one primary among the hosts.
func DialPrimary(ctx context.Context, hosts []Host) (Conn, error) {
	p := new(primary)
	for _, host := range hosts {
		other := &peer{Host: host, idle: make(chan HostConn, 1)}
		other.alive, other.end = context.WithCancel(context.Background())
		other.last = answer{peer: other, err: errors.New("it has not answered")}
		other.idle <- nil
		p.others = append(p.others, other)
	}
	chosen, err := choose(p.survey(ctx))
	if err != nil {
		p.Close()
		return nil, err
	}
	p.own, p.HostConn = chosen.peer, <-chosen.peer.idle
	p.others = slices.DeleteFunc(p.others, func(other *peer) bool { return other == p.own })
	p.own.end()
	if listener, listens := p.HostConn.(Listener); listens {
		return struct {
			*primary
			Listener
		}{p, listener}, nil
	}
	return p, nil
}

// choose returns the primary of the highest timeline.
func choose(answers []answer) (answer, error) {
	primaries := slices.DeleteFunc(slices.Clone(answers), func(a answer) bool { return !a.isPrimary() })
	if len(primaries) == 0 {
		var causes []string
		for _, a := range answers {
			if store.Permanent(a.err) {
				return answer{}, a.err
			}
			causes = append(causes, fmt.Sprintf("%s: %v", a.peer.Address, cmp.Or(a.err, a.Standby)))
		}
		return answer{}, errors.New("no server takes writes: " + strings.Join(causes, "; "))
	}
	newest := slices.MaxFunc(primaries, func(a, b answer) int { return cmp.Compare(a.Timeline, b.Timeline) })
	for _, a := range primaries {
		if a.Server != newest.Server && (a.Timeline == newest.Timeline || a.Timeline == 0) {
			return answer{}, fmt.Errorf("%s and %s both take writes; stop the one that is not the primary, or make it read-only", newest.peer.Address, a.peer.Address)
		}
	}
	return newest, nil
}

// survey asks the other hosts for their roles. Once it knows a primary, it waits for a part
// of ctx's time only, and not at all for a host that was silent the last time.
func (p *primary) survey(ctx context.Context) []answer {
	deadline, _ := ctx.Deadline()
	limit := time.Until(deadline)
	grace, cancel := context.WithTimeout(ctx, limit/3)
	defer cancel()
	answered, awaited := make(chan *peer, len(p.others)), make(map[*peer]bool)
	for _, other := range p.others {
		if other.ask(limit/3, max(limit, maxTimeout), answered) {
			awaited[other] = true
		}
	}
	for waiting := true; ; {
		var answers []answer
		for _, other := range p.others {
			other.mu.Lock()
			answers = append(answers, other.last)
			other.mu.Unlock()
		}
		if !waiting || len(awaited) == 0 {
			return answers
		}
		until := ctx.Done()
		if p.own != nil || slices.ContainsFunc(answers, answer.isPrimary) {
			until = grace.Done()
		}
		select {
		case other := <-answered:
			delete(awaited, other)
		case <-until:
			waiting = false
		}
	}
}

// ask starts a question unless one is under way, and reports whether its answer is worth waiting for.
func (p *peer) ask(grace, limit time.Duration, answered chan<- *peer) bool {
	var conn HostConn
	select {
	case conn = <-p.idle:
	default:
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	go func() {
		ctx, cancel := context.WithTimeout(p.alive, limit)
		defer cancel()
		began := time.Now()
		conn, found := p.role(ctx, conn)
		p.mu.Lock()
		p.last, p.silent = found, found.err != nil && time.Since(began) > grace
		p.mu.Unlock()
		p.idle <- conn
		answered <- p
	}()
	return !p.silent
}

// role tries a new connection if the old one fails, since a promotion may have come with a restart.
func (p *peer) role(ctx context.Context, conn HostConn) (HostConn, answer) {
	for {
		found, isNew := answer{peer: p}, conn == nil
		if isNew {
			if conn, found.err = p.Dial(ctx); found.err != nil {
				return nil, found
			}
		}
		if found.Role, found.err = conn.Role(ctx); found.err == nil {
			return conn, found
		}
		conn.Close()
		if conn = nil; isNew {
			return nil, found
		}
	}
}

func (p *primary) Commit(ctx context.Context, batch Batch) ([]bool, error) {
	if batch.Durable && !p.examining {
		if err := p.checkAlone(ctx); err != nil {
			return nil, err
		}
	}
	return p.HostConn.Commit(ctx, batch)
}

// checkAlone fails if there is another primary, and marks each old one as replaced, which stops the
// members that see only that. The error ends the connection, so a standby's wait starts after the mark.
func (p *primary) checkAlone(ctx context.Context) error {
	answers := append([]answer{p.own.last}, p.survey(ctx)...)
	newest, err := choose(answers)
	if err != nil {
		return err
	}
	for _, old := range answers {
		if old.isPrimary() && old.Server != newest.Server {
			promoted := fmt.Errorf("%w: %s has been promoted in place of %s", errMoved, newest.peer.Address, old.peer.Address)
			if err := p.markReplaced(ctx, old); err != nil {
				return fmt.Errorf("%w, which could not be marked as replaced: %s; stop it", promoted, err.Error())
			}
			return promoted
		}
	}
	return nil
}

// canMark reports whether there is another host, and a way to tell which is the old primary.
func (p *primary) canMark() bool { return len(p.others) > 0 && p.own.last.Timeline != 0 }

// watchHosts makes standbys look for a second primary too, though they write nothing durable.
// A member that sees only the promoted server takes over a lease later, so the mark must stop
// the old holder's renewals within a tenth of one.
func (d *driver) watchHosts() {
	type severalHosts interface {
		canMark() bool
		checkAlone(context.Context) error
	}
	var useless atomic.Bool
	for d.open.Err() == nil && !useless.Load() {
		err := d.first.do(d.open, func(ctx context.Context, c *connection) error {
			hosts, ok := c.Conn.(severalHosts)
			if useless.Store(!ok || !hosts.canMark()); useless.Load() {
				return nil
			}
			return hosts.checkAlone(ctx)
		})
		pause := cmp.Or(d.lease(), format.MaxLease) / 20
		if store.Permanent(err) {
			pause = max(pause, minTimeout)
		}
		retry.Sleep(d.open, min(pause, time.Second))
	}
}

func (p *primary) markReplaced(ctx context.Context, old answer) error {
	conn := p.HostConn
	if old.peer != p.own {
		select {
		case conn = <-old.peer.idle:
			defer func() { old.peer.idle <- conn }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if conn == nil {
		return errors.New("the connection has broken")
	}
	return edit(ctx, conn, false, Edit{Key: ReplacedEntry(old.Timeline), Data: mark()})
}

func (p *primary) Examine(ctx context.Context, d *store.Diagnosis) error {
	p.examining = true
	if err := p.HostConn.Examine(ctx, d); err != nil {
		return err
	}
	for _, a := range p.survey(ctx) {
		row := store.Server{Address: a.peer.Address, Role: "primary"}
		switch {
		case a.err != nil:
			row.Role, row.Note = "unreachable", a.err.Error()
			d.Miss("the role of %s, whose promotion members here would not notice", a.peer.Address)
		case a.Standby != nil:
			row.Role, row.Note = "replica", a.Standby.Error()
		case a.Server != p.own.last.Server:
			d.Warn("%s still takes writes, although %s has been promoted; members will mark it as replaced", a.peer.Address, p.own.Address)
		}
		d.Servers = append(d.Servers, row)
	}
	return nil
}

func (p *primary) Close() {
	for _, other := range p.others {
		other.end()
		if conn := <-other.idle; conn != nil {
			conn.Close()
		}
	}
	if p.HostConn != nil {
		p.HostConn.Close()
	}
}
