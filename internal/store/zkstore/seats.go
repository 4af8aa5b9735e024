package zkstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/zk"
)

// A seat's name holds all that the election needs, so that one listing replaces
// a read per member: ID,PROCESS,HEALTH,PRIORITY,LEASE_MS,JOINED_MS,SEQUENCE.
func seatPrefix(m format.Member) string {
	health := "up"
	if m.Unhealthy {
		health = "down"
	}
	return fmt.Sprintf("%s,%s,%s,%d,%d,%d,", url.QueryEscape(m.ID), m.Process, health, m.Priority, m.Lease, m.Joined.UnixMilli())
}

type parsedSeat struct {
	format.Registration
	joined, sequence int64
}

func parseSeat(name string) (parsedSeat, bool) {
	fields := strings.Split(name, ",")
	if len(fields) != 7 {
		return parsedSeat{}, false
	}
	id, err := url.QueryUnescape(fields[0])
	var numbers [4]int64
	for i := range numbers {
		if err == nil {
			numbers[i], err = strconv.ParseInt(fields[3+i], 10, 64)
		}
	}
	seat := parsedSeat{joined: numbers[2], sequence: numbers[3], Registration: format.Registration{
		Key: name, ID: id, Process: fields[1], Priority: int(numbers[0]), Lease: format.Millis(numbers[1]).Duration(),
		Unhealthy: fields[2] != "up",
	}}
	// The server's counter sticks at its top, or goes negative inside a
	// transaction. From then on the time of joining gives the order.
	if seat.sequence < 0 {
		seat.sequence = math.MaxInt32
	}
	return seat, err == nil && seat.Process != "" && seat.Lease >= format.MinLease && seat.Lease <= format.MaxLease
}

func (g *group) line(ctx context.Context, link *zk.Conn, w *zk.Watcher) ([]format.Registration, error) {
	names, err := children(ctx, link, g.members, w)
	parsed := make([]parsedSeat, 0, len(names))
	for _, name := range names {
		if seat, ok := parseSeat(name); ok {
			parsed = append(parsed, seat)
		}
	}
	slices.SortFunc(parsed, func(a, b parsedSeat) int {
		if a.sequence != b.sequence {
			return cmp.Compare(a.sequence, b.sequence)
		}
		return cmp.Or(cmp.Compare(a.joined, b.joined), cmp.Compare(a.Key, b.Key))
	})
	seats := make([]format.Registration, len(parsed))
	for i, seat := range parsed {
		seats[i] = seat.Registration
	}
	return seats, err
}

func (g *group) Candidates(ctx context.Context, watch bool) ([]format.Registration, error) {
	return withLink(ctx, g.client, func(link *zk.Conn) ([]format.Registration, error) {
		return g.line(ctx, link, watcherIf(watch, g.onSeats))
	})
}

// removals returns the steps that delete every seat of a process. The listing
// finds a seat whose create reply was lost, and one of an abandoned session.
func (g *group) removals(ctx context.Context, link *zk.Conn, process string) ([]zk.Op, error) {
	names, err := children(ctx, link, g.members, nil)
	var ops []zk.Op
	for _, name := range names {
		if strings.Contains(name, ","+process+",") {
			ops = append(ops, zk.Delete(g.members+"/"+name, zk.AnyVersion))
		}
	}
	return ops, err
}

func (g *group) Register(ctx context.Context, member format.Member) (format.Registered, error) {
	return withLink(ctx, g.client, func(link *zk.Conn) (format.Registered, error) {
		prefix := seatPrefix(member)
		create := zk.Create(g.members+"/"+prefix, format.Encode(member), zk.EphemeralSequential)
		for {
			ops, err := g.removals(ctx, link, member.Process)
			if err != nil {
				return format.Registered{}, err
			}
			// The listing has shown every earlier seat that the process still has.
			if len(ops) == 0 {
				g.own.forget(member.Process)
			}
			g.own.add(member.Process, prefix)
			results, err := link.Commit(ctx, append(ops, create)...)
			if err == nil {
				g.own.forget(member.Process)
				g.own.add(member.Process, prefix)
				key := results[len(ops)].Name
				link.Restrict(g.path, g.members+"/"+key)
				// A record from a backup has an old time, so only a new node shows the server's clock.
				node, _, err := link.Exists(ctx, g.members+"/"+key, nil)
				return format.Registered{Registration: member.Registration(key), Session: link.Session, Time: node.Created}, err
			}
			// Either the parent is missing, or someone has removed an old seat.
			if errors.Is(err, zk.ErrNoNode) {
				err = ignoreMissing(link.MakePath(ctx, g.members))
			}
			if err != nil {
				return format.Registered{}, err
			}
		}
	})
}

func (g *group) Unregister(ctx context.Context, seat format.Registration) error {
	_, err := withLink(ctx, g.client, func(link *zk.Conn) (none struct{}, err error) {
		ops := []zk.Op{zk.Delete(g.members+"/"+seat.Key, zk.AnyVersion)}
		if seat.Key == "" {
			if ops, err = g.removals(ctx, link, seat.Process); err != nil {
				return none, err
			}
		}
		for _, op := range ops {
			if _, err := link.Commit(ctx, op); ignoreMissing(err) != nil {
				return none, err
			}
		}
		if seat.Key == "" {
			g.own.forget(seat.Process)
		}
		return none, nil
	})
	return err
}

func (g *group) Watch(ctx context.Context, targets format.Targets) (format.Presence, error) {
	return withLink(ctx, g.client, func(link *zk.Conn) (format.Presence, error) {
		if _, err := link.Get(ctx, g.members, g.onPolicy); ignoreMissing(err) != nil {
			return format.Presence{}, err
		}
		var paths []string
		if targets.Marker {
			paths = append(paths, g.active)
		}
		for _, seat := range targets.Registrations {
			paths = append(paths, g.members+"/"+seat.Key)
		}
		for _, path := range paths {
			// Unlike a test for existence, a read leaves no watch on a missing node.
			if _, err := link.Get(ctx, path, g.onSeats); err != nil {
				return format.Presence{Session: link.Session}, ignoreMissing(err)
			}
		}
		return format.Presence{Present: true, Session: link.Session}, nil
	})
}
