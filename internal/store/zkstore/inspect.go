package zkstore

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton-ha/baton/internal/session"
	"github.com/baton-ha/baton/internal/store"
)

// parallelReads hides the round trips of reading a large group's members.
const parallelReads = 32

func (g *group) Inspect(ctx context.Context) (store.Inspection, error) {
	return withLink(ctx, g.client, func(link *session.Link) (store.Inspection, error) {
		var inspection store.Inspection
		record, node, err := g.load(ctx, link, nil)
		if err == nil && record != nil && record.State == store.Held {
			var now time.Time
			if now, err = g.serverTime(ctx, link); err == nil {
				record, node, err = g.load(ctx, link, nil)
				inspection.Age = max(now.Sub(node.Modified), 0)
			}
		}
		if err != nil {
			return inspection, err
		}
		if record != nil {
			inspection.Record = &record.Record
		}
		inspection.Members, err = g.readMembers(ctx, link)
		return inspection, err
	})
}

// serverTime reads the clock that stamps the record, by a transaction that
// leaves nothing behind. Its commit also shows that this server is up to date.
func (g *group) serverTime(ctx context.Context, link *session.Link) (time.Time, error) {
	probe := g.path + "/clock-" + rand.Text()
	results, err := link.Commit(ctx,
		session.Create(probe, nil, session.Ephemeral),
		session.Set(probe, nil, session.AnyVersion),
		session.Delete(probe, session.AnyVersion))
	if _, refused := errors.AsType[*session.Refusal](err); refused {
		// An observer that may not write has only its own clock.
		return time.Now(), nil
	} else if err != nil {
		return time.Time{}, err
	}
	return results[1].Modified, nil
}

func (g *group) readMembers(ctx context.Context, link *session.Link) ([]store.Member, error) {
	seats, err := g.line(ctx, link, nil)
	if err != nil {
		return nil, err
	}
	found := make([]*store.Member, len(seats))
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for i, seat := range seats {
		reads.Go(func() error {
			path := g.members + "/" + seat.Key
			node, err := link.Get(ctx, path, nil)
			if errors.Is(err, session.ErrDenied) {
				found[i] = &store.Member{ID: seat.ID, Process: seat.Process, Priority: seat.Priority, Lease: store.MillisOf(seat.Lease)}
				return nil
			}
			if err != nil {
				return ignoreMissing(err)
			}
			found[i] = new(store.Member)
			return store.Decode("the node "+link.Abs(path), node.Data, found[i])
		})
	}
	err = reads.Wait()
	var members []store.Member
	for _, member := range found {
		if member != nil {
			members = append(members, *member)
		}
	}
	return members, err
}
