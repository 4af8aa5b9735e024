//go:build bench

// Command toolkit takes the measures of CuratorToolkit.java, with package zookeeper.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/baton-ha/baton/zookeeper"
)

var (
	ctx     = context.Background()
	clients [4]*zookeeper.Client
	loaded  *zookeeper.Cache
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func release(hold *zookeeper.Hold) { must(0, hold.Release(ctx)) }

func main() {
	for i := range clients {
		clients[i] = must(zookeeper.Open(os.Args[1]))
	}
	measures := map[string]func(string, int) time.Duration{"mutex": mutex, "latch": latch, "cache": cache}
	for {
		var measure, path string
		var count int
		must(fmt.Scanln(&measure, &path, &count))
		fmt.Println(measures[measure](path, count).Nanoseconds())
	}
}

func mutex(path string, count int) time.Duration {
	began := time.Now()
	var users sync.WaitGroup
	for _, client := range clients {
		users.Go(func() {
			for range count / len(clients) {
				release(must(client.Mutex(path).Lock(ctx)))
			}
		})
	}
	users.Wait()
	return time.Since(began) / time.Duration(count)
}

func latch(path string, count int) time.Duration {
	times := make([]time.Duration, count)
	leader := must(clients[1].LeaderLatch(path, "").Lead(ctx))
	for i := range times {
		var next *zookeeper.Hold
		led := make(chan time.Time, 1)
		go func() {
			next = must(clients[i%2].LeaderLatch(path, "").Lead(ctx))
			led <- time.Now()
		}()
		time.Sleep(10 * time.Millisecond)
		began := time.Now()
		release(leader)
		times[i] = (<-led).Sub(began)
		leader = next
	}
	release(leader)
	slices.Sort(times)
	return times[count/2]
}

func cache(path string, count int) time.Duration {
	if loaded != nil {
		loaded.Close()
	}
	began := time.Now()
	loaded = must(clients[0].ChildrenCache(path))
	must(0, loaded.Ready(ctx))
	took := time.Since(began)
	if size := len(loaded.Nodes()); size != count {
		log.Fatalf("the cache has %d nodes", size)
	}
	return took
}
