package group

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/memstore"
)

// stalling never answers a swap of the group "new".
type stalling struct{ store.Driver }

func (d stalling) Swap(ctx context.Context, swaps []store.Swap) []store.Result {
	if swaps[0].Group == "new" {
		<-ctx.Done()
	}
	return d.Driver.Swap(ctx, swaps)
}

func TestARenewalDoesNotWaitForGroupsThatStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		client := New(stalling{memstore.NewServer(func() time.Duration { return 0 }).Connect()})
		hold := func(group string) error {
			h := client.Group(group, Options{})
			from, err := h.Read(ctx, false)
			if err != nil {
				return err
			}
			to := format.Record{State: format.Held, Process: "p", Token: 1, Lease: 1000}
			if from.Record != nil {
				to = from.Record.Renew(time.Now())
			}
			_, err = h.Swap(ctx, format.Swap{From: from, To: to})
			return err
		}
		if err := hold("old"); err != nil {
			t.Fatal(err)
		}
		go func() { _ = hold("new") }()
		synctest.Wait()
		if err := hold("old"); err != nil {
			t.Errorf("the renewal returned %v", err)
		}
	})
}
