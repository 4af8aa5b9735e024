//go:build bench

// Command calls takes the measures of JavaCalls.java, with package zookeeper, with go-zookeeper or with no library.
//
//	calls baton|go-zookeeper|bare SERVER
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/baton-ha/baton/zookeeper"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

var data = make([]byte, 100)

// measure makes count calls of a kind.
type measure func(kind, path string, count, inFlight int)

func connect(library, server string) map[string]func(path string) {
	if library == "baton" {
		// Programs pass a context that can end, which costs more than the background one.
		ctx, cancel := context.WithCancel(context.Background())
		time.AfterFunc(time.Hour, cancel)
		client := must(zookeeper.Open(server))
		return map[string]func(string){
			"read":  func(path string) { must(client.Get(ctx, path)) },
			"write": func(path string) { must(client.Set(ctx, path, data, zookeeper.AnyVersion)) },
		}
	}
	conn, _, err := zk.Connect([]string{server}, zookeeper.DefaultSessionTimeout)
	must(0, err)
	return map[string]func(string){
		"read": func(path string) {
			_, _, err := conn.Get(path)
			must(0, err)
		},
		"write": func(path string) { must(conn.Set(path, data, -1)) },
	}
}

func concurrently(calls map[string]func(path string)) measure {
	return func(kind, path string, count, inFlight int) {
		call := calls[kind]
		var callers sync.WaitGroup
		for range inFlight {
			callers.Go(func() {
				for range count / inFlight {
					call(path)
				}
			})
		}
		callers.Wait()
	}
}

func main() {
	var take measure
	if library, server := os.Args[1], os.Args[2]; library == "bare" {
		take = bare(server)
	} else {
		take = concurrently(connect(library, server))
	}
	for {
		var kind, path string
		var count, inFlight int
		must(fmt.Scanln(&kind, &path, &count, &inFlight))
		began := time.Now()
		take(kind, path, count, inFlight)
		fmt.Println(time.Since(began).Nanoseconds())
	}
}
