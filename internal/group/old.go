package group

import (
	"context"
	"time"

	"github.com/baton-ha/baton/internal/store"
)

// oldInfo serves the drivers that have yet to move to store.Driver.
type oldInfo struct {
	store.Driver
	old store.Store
}

func (o oldInfo) Info() store.Info {
	info := store.Info{Name: o.old.Name()}
	_, info.OneHost = o.old.(store.OneHost)
	if moving, ok := o.old.(store.Moving); ok {
		info.Servers = moving.Servers()
	}
	return info
}

func (o oldInfo) Examine(ctx context.Context, lease time.Duration) store.Diagnosis {
	return o.old.Examine(ctx, lease)
}
func (o oldInfo) Close() error                                  { return o.old.Close() }
func (o oldInfo) Watch(string, func(store.Notification)) func() { return func() {} }
