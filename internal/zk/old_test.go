//go:build linux

package zk

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
)

func TestOnZooKeeper35OnlyPersistentWatchesAreMissing(t *testing.T) {
	server, ctx := testenv.SharedZooKeeper(t), testenv.Context(t)
	relay := testenv.NewOldRelay(t, server.Address)
	client, conn := lastingClient(t, relay.Address)
	err := conn.AddWatch(ctx, "/", true, &Watcher{})
	if !conn.Old || !errors.Is(err, ErrUnsupported) || !strings.Contains(err.Error(), "3.6 or later") {
		t.Errorf("a persistent watch returned %v", err)
	}

	testenv.Must(t, conn.MakeContainers(ctx, "/a/b"))
	_, err = conn.Commit(ctx, Create("/a/c", []byte("c"), Ephemeral), Set("/a/b", []byte("b"), 0))
	testenv.Must(t, err)
	names, found := []string{"/a", "/a/b", "/a/c", "/missing"}, make([]string, 4)
	testenv.Must(t, conn.GetEach(ctx, names, func(i int, node Node, err error) error {
		found[i] = string(node.Data)
		return ignoreMissing(err)
	}))
	testenv.Must(t, conn.ListEach(ctx, names, func(i int, children []string, err error) error {
		found[i] += strings.Join(slices.Sorted(slices.Values(children)), ",")
		return ignoreMissing(err)
	}))
	if !slices.Equal(found, []string{"b,c", "b", "c", ""}) {
		t.Errorf("the reads found %q", found)
	}

	w, changed := NewWatcher()
	for _, name := range names[:3] {
		_, err = conn.Get(ctx, name, w)
		testenv.Must(t, err)
	}
	whileAway(relay, func() { server.Admin(t).Put(conn.Abs("/a/b"), "new") })
	conn = nextConn(t, client, conn)
	testenv.Receive(t, "the event", changed)
	awaitWatches(t, server, 2)
	client.Forget(w)
	awaitWatches(t, server, 0)
	if !conn.Alive() || conn.Number != 2 || conn.Session != 1 {
		t.Errorf("this is connection %d, of session %d", conn.Number, conn.Session)
	}
}
