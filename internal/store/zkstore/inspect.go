package zkstore

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/zk"
)

// parallelReads hides the round trips of reading a large group's members.
const parallelReads = 32

func (g *group) Inspect(ctx context.Context) (format.Inspection, error) {
	return withLink(ctx, g.client, func(link *zk.Conn) (format.Inspection, error) {
		var inspection format.Inspection
		record, node, err := g.load(ctx, link, nil)
		if err == nil && record != nil && record.State == format.Held {
			var now time.Time
			if now, err = g.serverTime(ctx, link); err == nil {
				record, node, err = g.load(ctx, link, nil)
				inspection.Age = max(now.Sub(node.Modified), 0)
			}
		}
		if err != nil {
			return inspection, err
		}
		inspection.Snapshot = snapshotOf(link, record, node)
		seats, err := g.line(ctx, link, nil)
		if err != nil {
			return inspection, err
		}
		members, err := g.describe(ctx, link, seats)
		for _, seat := range seats {
			if member, present := members[seat.Key]; present {
				inspection.Members = append(inspection.Members, member)
			}
		}
		return inspection, err
	})
}

// serverTime reads the clock that stamps the record, by a transaction that
// leaves nothing behind. Its commit also shows that this server is up to date.
func (g *group) serverTime(ctx context.Context, link *zk.Conn) (time.Time, error) {
	probe := g.path + "/clock-" + rand.Text()
	results, err := link.Commit(ctx,
		zk.Create(probe, nil, zk.Ephemeral),
		zk.Set(probe, nil, zk.AnyVersion),
		zk.Delete(probe, zk.AnyVersion))
	if _, refused := errors.AsType[*zk.Refusal](err); refused {
		// An observer that may not write has only its own clock.
		return time.Now(), nil
	} else if err != nil {
		return time.Time{}, err
	}
	return results[1].Modified, nil
}

// readEach calls found, one at a time, for each of the nodes that exists.
func readEach(ctx context.Context, link *zk.Conn, paths []string, found func(i int, node zk.Node, err error) error) error {
	var reads errgroup.Group
	var mu sync.Mutex
	reads.SetLimit(parallelReads)
	for i, path := range paths {
		reads.Go(func() error {
			node, err := link.Get(ctx, path, nil)
			if errors.Is(err, zk.ErrNoNode) {
				return nil
			}
			mu.Lock()
			defer mu.Unlock()
			return found(i, node, err)
		})
	}
	return reads.Wait()
}

func (g *group) Describe(ctx context.Context, seats []format.Registration) (map[string]format.Member, error) {
	return withLink(ctx, g.client, func(link *zk.Conn) (map[string]format.Member, error) { return g.describe(ctx, link, seats) })
}

func (g *group) describe(ctx context.Context, link *zk.Conn, seats []format.Registration) (map[string]format.Member, error) {
	paths := make([]string, len(seats))
	for i, seat := range seats {
		paths[i] = g.members + "/" + seat.Key
	}
	members := make(map[string]format.Member)
	return members, readEach(ctx, link, paths, func(i int, node zk.Node, err error) error {
		// The name is all that is known of a member with other credentials.
		seat := seats[i]
		member := format.Member{ID: seat.ID, Process: seat.Process, Priority: seat.Priority, Lease: format.MillisOf(seat.Lease), Unhealthy: seat.Unhealthy}
		if err == nil {
			err = format.Decode("the node "+link.Abs(paths[i]), node.Data, &member)
		} else if errors.Is(err, zk.ErrDenied) {
			err = nil
		}
		members[seat.Key] = member
		return err
	})
}

func (g *group) History(ctx context.Context) ([]format.HistoryEntry, error) {
	return withLink(ctx, g.client, func(link *zk.Conn) (history []format.HistoryEntry, err error) {
		paths, err := children(ctx, link, g.history, nil)
		if err != nil {
			return nil, err
		}
		for i, name := range paths {
			paths[i] = g.history + "/" + name
		}
		err = readEach(ctx, link, paths, func(i int, node zk.Node, err error) error {
			var past format.HistoryEntry
			if err == nil && format.Decode(paths[i], node.Data, &past) == nil {
				history = append(history, past)
			}
			return err
		})
		return history, err
	})
}
