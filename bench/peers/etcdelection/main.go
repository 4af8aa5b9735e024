//go:build linux && bench

// Command etcdelection is a member of the election in etcd's Go client. It logs acts
// while it leads and its session lasts, and resigns at each line on stdin.
//
//	etcdelection ADDRESS PATH ID ACTS
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/baton-ha/baton/internal/support/clock"
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	ctx, path, id := context.Background(), os.Args[2], os.Args[3]
	acts, err := os.OpenFile(os.Args[4], os.O_WRONLY|os.O_APPEND, 0)
	must(err)
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{os.Args[1]}})
	must(err)
	// The server raises this to the shortest that it grants, which is 2 s with stock settings.
	session, err := concurrency.NewSession(client, concurrency.WithTTL(1))
	must(err)
	election := concurrency.NewElection(session, path)
	resign := make(chan struct{})
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			resign <- struct{}{}
		}
	}()
	go func() {
		for ; ; time.Sleep(5 * time.Millisecond) {
			lease, err := client.TimeToLive(ctx, session.Lease(), clientv3.WithAttachedKeys())
			if must(err); len(lease.Keys) > 0 {
				log.Printf("joined with a TTL of %d s", lease.GrantedTTL)
				return
			}
		}
	}()
	for {
		must(election.Campaign(ctx, id))
		for resigning := false; ; {
			// The time comes before the check, so a freeze between them is no overlap.
			now := int64(clock.Now())
			select {
			case <-session.Done():
				log.Fatal("the session has ended")
			default:
				fmt.Fprintln(acts, "+", election.Rev(), id, os.Getpid(), now)
			}
			if resigning {
				break
			}
			select {
			case <-resign:
				resigning = true
			case <-time.After(10 * time.Millisecond):
			}
		}
		must(election.Resign(ctx))
		time.Sleep(20 * time.Millisecond)
	}
}
