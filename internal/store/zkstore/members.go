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
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/zk"
)

// A registration's name holds all that the election needs, so that one listing replaces
// a read per member: ID,PROCESS,HEALTH,PRIORITY,LEASE_MS,JOINED_MS,SEQUENCE.
func namePrefix(m format.Member) string {
	health := "up"
	if m.Unhealthy {
		health = "down"
	}
	return fmt.Sprintf("%s,%s,%s,%d,%d,%d,", url.QueryEscape(m.ID), m.Process, health, m.Priority, m.Lease, m.Joined.UnixMilli())
}

type parsedName struct {
	format.Registration
	joined, sequence int64
}

func parseRegistration(name string) (parsedName, bool) {
	fields := strings.Split(name, ",")
	if len(fields) != 7 {
		return parsedName{}, false
	}
	id, err := url.QueryUnescape(fields[0])
	var numbers [4]int64
	for i := range numbers {
		if err == nil {
			numbers[i], err = strconv.ParseInt(fields[3+i], 10, 64)
		}
	}
	parsed := parsedName{joined: numbers[2], sequence: numbers[3], Registration: format.Registration{
		Key: name, ID: id, Process: fields[1], Priority: int(numbers[0]), Lease: format.Millis(numbers[1]).Duration(),
		Unhealthy: fields[2] != "up",
	}}
	// The server's counter sticks at its top, or goes negative inside a
	// transaction. From then on the time of joining gives the order.
	if parsed.sequence < 0 {
		parsed.sequence = math.MaxInt32
	}
	return parsed, err == nil && parsed.Process != "" && parsed.Lease >= format.MinLease && parsed.Lease <= format.MaxLease
}

func registrationPath(group, key string) string {
	if key == store.Marker.Key {
		return child(group, markerNode)
	}
	return child(group, membersNode+"/"+key)
}

// Members implements store.Driver.
func (s *Store) Members(ctx context.Context, group string, query store.MemberQuery) (store.Members, error) {
	return withReader(ctx, s, func(ctx context.Context, conn *zk.Conn) (store.Members, error) {
		if query.Only != nil {
			return find(ctx, conn, group, query.Only, query.Describe, s.watcherIf(query.Watch))
		}
		all, err := list(ctx, conn, group, s.watcherIf(query.Watch))
		if err != nil || !query.Describe {
			return store.Members{Registrations: all, Session: conn.Session}, err
		}
		return find(ctx, conn, group, all, true, nil)
	})
}

func list(ctx context.Context, conn *zk.Conn, group string, w *zk.Watcher) ([]format.Registration, error) {
	names, err := children(ctx, conn, child(group, membersNode), w)
	sorted := make([]parsedName, 0, len(names))
	for _, name := range names {
		if parsed, ok := parseRegistration(name); ok {
			sorted = append(sorted, parsed)
		}
	}
	slices.SortFunc(sorted, func(a, b parsedName) int {
		if a.sequence != b.sequence {
			return cmp.Compare(a.sequence, b.sequence)
		}
		return cmp.Or(cmp.Compare(a.joined, b.joined), cmp.Compare(a.Key, b.Key))
	})
	registrations := make([]format.Registration, len(sorted))
	for i, parsed := range sorted {
		registrations[i] = parsed.Registration
	}
	return registrations, err
}

// find returns those of the registrations that exist, in the same order.
func find(ctx context.Context, conn *zk.Conn, group string, wanted []format.Registration, describe bool, w *zk.Watcher) (store.Members, error) {
	var paths []string
	for _, r := range wanted {
		paths = append(paths, registrationPath(group, r.Key))
	}
	if w != nil {
		// This read only sets the watch for broadcasts.
		paths = append(paths, child(group, membersNode))
	}
	found, present := store.Members{Described: make(map[string]format.Member), Session: conn.Session}, make([]bool, len(wanted))
	err := readEach(ctx, conn, paths, w, func(i int, node zk.Node, err error) error {
		if i == len(wanted) || err != nil && !errors.Is(err, zk.ErrDenied) {
			return err
		}
		if present[i] = true; !describe {
			return nil
		}
		// The name is all that is known of a member with other credentials.
		r := wanted[i]
		member := format.Member{ID: r.ID, Process: r.Process, Priority: r.Priority, Lease: format.MillisOf(r.Lease), Unhealthy: r.Unhealthy}
		if err == nil {
			if err := format.Decode("the node "+conn.Abs(paths[i]), node.Data, &member); err != nil {
				return err
			}
		}
		found.Described[r.Key] = member
		return nil
	})
	for i, r := range wanted {
		if present[i] {
			found.Registrations = append(found.Registrations, r)
		}
	}
	return found, err
}

// removals returns the steps that delete every registration of a process. The listing
// finds one whose create reply was lost, and one of an abandoned session.
func removals(ctx context.Context, conn *zk.Conn, group, process string) (ops []zk.Op, err error) {
	names, err := children(ctx, conn, child(group, membersNode), nil)
	for _, name := range names {
		if strings.Contains(name, ","+process+",") {
			ops = append(ops, zk.Delete(registrationPath(group, name), zk.AnyVersion))
		}
	}
	return ops, err
}

// Register implements store.Driver.
func (s *Store) Register(ctx context.Context, group string, member format.Member, replace bool) (format.Registered, error) {
	// Otherwise a later Load could end the session, as one that only observers have used.
	s.client.Serve(member.Lease.Duration())
	create := zk.Create(registrationPath(group, namePrefix(member)), format.Encode(member), zk.EphemeralSequential)
	return withConn(ctx, s, func(ctx context.Context, conn *zk.Conn) (none format.Registered, err error) {
		for err == nil {
			var ops []zk.Op
			if replace {
				if ops, err = removals(ctx, conn, group, member.Process); err != nil {
					break
				}
			}
			var results []zk.Result
			if results, err = conn.Commit(ctx, append(ops, create)...); err == nil {
				key := results[len(ops)].Name
				conn.Restrict(Path(group), registrationPath(group, key))
				// A record from a backup has an old time, so only a new node shows the server's clock.
				node, _, err := conn.Exists(ctx, registrationPath(group, key), nil)
				return format.Registered{Registration: member.Registration(key), Session: conn.Session, Time: node.Created}, err
			}
			// Either the parent is missing, or someone has removed an old registration.
			if errors.Is(err, zk.ErrNoNode) {
				err = ignoreMissing(conn.MakePath(ctx, child(group, membersNode)))
			}
		}
		return none, err
	})
}

// Unregister implements store.Driver.
func (s *Store) Unregister(ctx context.Context, group string, target format.Registration) error {
	_, err := withConn(ctx, s, func(ctx context.Context, conn *zk.Conn) (_ any, err error) {
		ops := []zk.Op{zk.Delete(registrationPath(group, target.Key), zk.AnyVersion)}
		if target.Key == "" {
			ops, err = removals(ctx, conn, group, target.Process)
		}
		for _, op := range ops {
			if _, err := conn.Commit(ctx, op); ignoreMissing(err) != nil {
				return nil, err
			}
		}
		return nil, err
	})
	return err
}
