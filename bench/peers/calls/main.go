//go:build bench

// Command calls takes the measures of JavaCalls.java, with package zookeeper or with go-zookeeper.
//
//	calls baton|go-zookeeper SERVER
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

func connect(library, server string) map[string]func(path string) {
	data := make([]byte, 100)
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

func main() {
	calls := connect(os.Args[1], os.Args[2])
	for {
		var kind, path string
		var count, inFlight int
		must(fmt.Scanln(&kind, &path, &count, &inFlight))
		began, call := time.Now(), calls[kind]
		var callers sync.WaitGroup
		for range inFlight {
			callers.Go(func() {
				for range count / inFlight {
					call(path)
				}
			})
		}
		callers.Wait()
		fmt.Println(time.Since(began).Nanoseconds())
	}
}
