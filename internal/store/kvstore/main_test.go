//go:build linux

package kvstore_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/testenv"
	_ "github.com/baton-ha/baton/stores/mysql"
	_ "github.com/baton-ha/baton/stores/postgres"
	_ "github.com/baton-ha/baton/stores/redis"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func open(t *testing.T, url string) *group.Client {
	t.Helper()
	s, err := group.Open(url, storeurl.Options{Logger: slog.New(slog.DiscardHandler)})
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, s.Close()) })
	return s
}

func onEachServer(t *testing.T, test func(t *testing.T, kind string, place testenv.Place)) {
	t.Parallel()
	for _, kind := range testenv.ServerKinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t, kind, testenv.NewPlace(t, kind))
		})
	}
}

// handle is a member's.
type handle struct {
	*group.Handle
	t *testing.T
}

func join(t *testing.T, url string, lease time.Duration) handle {
	return handle{open(t, url).Group("g", group.Options{Lease: lease}), t}
}

func (h handle) read() (snapshot format.Snapshot) {
	h.t.Helper()
	testenv.Wait(h.t, "a read", func() (done bool) {
		var err error
		snapshot, err = h.Read(testenv.Context(h.t), false)
		return err == nil
	})
	return snapshot
}

func (h handle) swap(from format.Snapshot, token int64) error {
	ctx, cancel := context.WithTimeout(h.t.Context(), time.Minute)
	defer cancel()
	_, err := h.Swap(ctx, format.Swap{From: from, To: format.Record{State: format.Held, Process: "p", Token: token, Lease: 1000}})
	return err
}

func assertRefused(t *testing.T, s *group.Client, want string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err := s.Group("g", group.Options{Lease: time.Minute}).Read(ctx, false)
	for _, err := range []error{err, s.Examine(ctx, time.Second).Failure} {
		if !errors.Is(err, store.ErrRefused) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%s: got %v, want a refusal with %q", s.Name(), err, want)
		}
	}
}
