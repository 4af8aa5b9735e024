//go:build linux

// Command contender is CuratorPeer's twin for the recipes that hold. It logs acts
// while it holds, and goes to the back of the queue at each line on stdin.
//
// Arguments: SERVERS PATH latch|selector|mutex ID ACTS
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/zookeeper"
)

func main() {
	path, recipe, id := os.Args[2], os.Args[3], os.Args[4]
	acts, err := os.OpenFile(os.Args[5], os.O_WRONLY|os.O_APPEND, 0)
	must(err)
	client, err := zookeeper.Open(os.Args[1], zookeeper.WithSessionTimeout(4*time.Second))
	must(err)
	orders := make(chan struct{})
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			orders <- struct{}{}
		}
	}()
	act := func(_ context.Context, hold *zookeeper.Hold) error {
		// The time comes before the check, so a freeze between them is no overlap.
		for now := clock.Now(); hold.Check() == nil; now = clock.Now() {
			fmt.Fprintln(acts, "+", hold.Token(), id, os.Getpid(), int64(now))
			select {
			case <-orders:
				return nil
			case <-time.After(5 * time.Millisecond):
			}
		}
		return nil
	}
	for ctx := context.Background(); ; {
		switch recipe {
		case "latch":
			must(client.LeaderLatch(path, id).Run(ctx, act))
		case "selector":
			must(client.LeaderSelector(path, id).Run(ctx, act))
		default:
			hold, err := client.Mutex(path).Lock(ctx)
			must(err)
			must(act(ctx, hold))
			must(hold.Release(ctx))
		}
	}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
