//go:build linux

package zk

import (
	"errors"
	"strings"
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
)

func TestOnZooKeeper35OnlyPersistentWatchesAreMissing(t *testing.T) {
	relay := testenv.NewOldRelay(t, testenv.SharedZooKeeper(t).Address)
	client, ctx := connect(t, target(relay.Address)), testenv.Context(t)
	conn := liveConn(t, client)
	err := conn.AddWatch(ctx, "/", true, &Watcher{})
	if !conn.Old || !errors.Is(err, ErrUnsupported) || !strings.Contains(err.Error(), "3.6 or later") {
		t.Errorf("a persistent watch gave %v", err)
	}
}
