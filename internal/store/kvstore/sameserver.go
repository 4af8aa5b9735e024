package kvstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
)

// errMoved marks the news that the first connection may no longer be on the one primary.
var errMoved = errors.New("the primary has changed")

// checkSameServer fails unless a new second connection has reached the server of the first. A proxy
// or a floating address may lead elsewhere by now, and a checkpoint from there could be out of date.
func (d *driver) checkSameServer(ctx context.Context, second *connection) (err error) {
	here, there := second.origin, second.first.origin
	same := here.ID == there.ID && !here.promotedSince(there)
	if same && here.ID == "" {
		same, err = d.seesWrite(ctx, second)
	}
	if err == nil && !same {
		return fmt.Errorf("%w: a new connection has reached another server", errMoved)
	}
	return err
}

// seesWrite is for a server that hides its ID. Both connections have found a primary,
// which copies nobody, so the first sees a write of the second's only if they share it.
func (d *driver) seesWrite(ctx context.Context, second *connection) (bool, error) {
	key := Key{marks, "connection~" + newID()}
	if err := edit(ctx, second, false, Edit{Key: key, Data: mark()}); err != nil {
		return false, err
	}
	found, err := call(ctx, d.first, func(ctx context.Context, first *connection) ([]Entry, error) { return first.Get(ctx, []Key{key}) })
	return len(found) > 0, cmp.Or(err, edit(ctx, second, false, Edit{Key: key}))
}
