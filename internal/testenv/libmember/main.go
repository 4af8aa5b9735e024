//go:build linux

// Command libmember is a user of the library, for tests and benchmarks. While it
// is active it logs acts, and a line on stdin makes it resign and join again.
//
//	libmember STORE LEASE ID ACTS
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/support/clock"
)

func main() {
	log.Fatal(run(os.Args[1], os.Args[2], os.Args[3], os.Args[4]))
}

func run(store, leaseText, id, actsPath string) error {
	lease, err := time.ParseDuration(leaseText)
	if err != nil {
		return err
	}
	acts, err := os.OpenFile(actsPath, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	client, err := baton.Open(store)
	if err != nil {
		return err
	}
	member, err := client.Group("billing").NewMember(baton.Config{ID: id, Lease: lease})
	if err != nil {
		return err
	}
	resign := make(chan struct{})
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			resign <- struct{}{}
		}
	}()
	work := func(ctx context.Context, term *baton.Term) error {
		for resigning := false; ; {
			// The time comes before the check, so a freeze between them is no overlap.
			if now := clock.Now(); term.Check() == nil {
				fmt.Fprintln(acts, "+", term.Token(), id, os.Getpid(), int64(now))
			}
			if resigning {
				return nil
			}
			select {
			case <-ctx.Done():
				return nil
			case <-resign:
				resigning = true
			case <-time.After(10 * time.Millisecond):
			}
		}
	}
	for {
		if err := member.Run(context.Background(), work); err != nil {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
}
