//go:build linux

package zkstore_test

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/store/zkstore"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/zk"
)

func TestATermOutlastsANameThatFailsAndOneThatMoves(t *testing.T) {
	const lease = 3 * time.Second
	server, port := testenv.SharedZooKeeper(t), testenv.Port(testenv.FreeAddress(t))
	old := testenv.NewRelayAt(t, "127.0.0.2:"+port, server.Address)
	testenv.NewRelayAt(t, "127.0.0.3:"+port, server.Address)
	var moved atomic.Bool
	// No URL can name a resolver.
	store.Register("lookup", func(_ string, options storeurl.Options) (store.Driver, error) {
		return zkstore.Open(zk.Config{
			Target: zk.Target{Servers: []string{"unknown:" + port, "service:" + port}, Chroot: testenv.Chroot()}, Logger: options.Logger,
			Lookup: func(ctx context.Context, host string) ([]string, error) {
				if host == "unknown" {
					<-ctx.Done()
					return nil, ctx.Err()
				}
				return []string{map[bool]string{false: "127.0.0.2", true: "127.0.0.3"}[moved.Load()]}, nil
			},
		}), nil
	})
	client, err := baton.Open("lookup://", baton.WithLogger(slog.New(slog.DiscardHandler)))
	testenv.Must(t, err)
	defer client.Close()
	member, err := client.Group("g").NewMember(baton.Config{Lease: lease})
	testenv.Must(t, err)
	testenv.Must(t, member.Run(testenv.Context(t), func(ctx context.Context, _ *baton.Term) error {
		moved.Store(true)
		old.BlackHole()
		select {
		case <-ctx.Done():
			t.Error(context.Cause(ctx))
		case <-time.After(3 * lease / 2):
		}
		return nil
	}))
}
