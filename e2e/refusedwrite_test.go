//go:build linux

package e2e

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

func TestAMemberWhoseWriteIsRefusedStandsAgain(t *testing.T) {
	t.Parallel()
	z := onZooKeeper(t, sturdy)
	client, err := baton.Open(z.Store, baton.WithLogger(slog.New(slog.DiscardHandler)))
	testenv.Must(t, err)
	defer client.Close()
	member, err := client.Group(cluster.Group).NewMember(baton.Config{Lease: sturdy})
	testenv.Must(t, err)
	terms, admin := 0, z.server.Admin(t)
	err = member.Run(testenv.Context(t), func(ctx context.Context, term *baton.Term) error {
		if terms++; terms > 1 {
			return nil
		}
		// A renewal spends the watch from before the term, so that the member is not told of the deletion.
		_, taken, _ := admin.Get(z.node("lease"))
		testenv.Wait(t, "a renewal", func() bool {
			_, now, err := admin.Get(z.node("lease"))
			return err == nil && now.Version > taken.Version
		})
		admin.DeleteTree(z.node("lease"))
		err := term.Set(ctx, "offset", nil)
		assertEqual(t, "whether the write was refused", errors.Is(err, baton.ErrTermLost), true)
		return err
	})
	testenv.Must(t, err)
	assertEqual(t, "the number of terms", terms, 2)
}
