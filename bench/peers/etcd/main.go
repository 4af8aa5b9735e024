//go:build linux && bench

// Command etcd is a member of etcd's own election, through its JSON gateway. It
// logs acts while it leads, and resigns at each line on stdin. Like etcd's Go
// client, it renews every third of the lease, and trusts it from the reply.
//
//	etcd ADDRESS PATH ID ACTS
package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/baton-ha/baton/internal/support/clock"
)

// ttl is the shortest that a stock server grants.
const ttl = 2 * time.Second

type object = map[string]any

func call(method string, request object) (reply object) {
	body, _ := json.Marshal(request)
	response, err := http.Post("http://"+os.Args[1]+"/v3/"+method, "application/json", bytes.NewReader(body))
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil || reply["error"] != nil {
		log.Fatal(method, ": ", err, reply["error"])
	}
	return reply
}

func main() {
	path, id := []byte(os.Args[2]), os.Args[3]
	acts, err := os.OpenFile(os.Args[4], os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		log.Fatal(err)
	}
	lease := call("lease/grant", object{"TTL": ttl.Seconds()})["ID"]
	var validUntil atomic.Int64
	validUntil.Store(int64(clock.Now() + ttl))
	go func() {
		for range time.Tick(ttl / 3) {
			if result, _ := call("lease/keepalive", object{"ID": lease})["result"].(object); result["TTL"] == nil {
				log.Fatal("the lease has expired")
			}
			validUntil.Store(int64(clock.Now() + ttl))
		}
	}()
	resign := make(chan struct{})
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			resign <- struct{}{}
		}
	}()
	go func() {
		for call("lease/timetolive", object{"ID": lease, "keys": true})["keys"] == nil {
			time.Sleep(5 * time.Millisecond)
		}
		log.Print("joined")
	}()
	for {
		leader := call("election/campaign", object{"name": path, "lease": lease, "value": []byte(id)})["leader"].(object)
		for resigning := false; ; {
			// The time comes before the check, so a freeze between them is no overlap.
			if now := int64(clock.Now()); now < validUntil.Load() {
				fmt.Fprintln(acts, "+", leader["rev"], id, os.Getpid(), now)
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
		call("election/resign", object{"leader": leader})
		time.Sleep(20 * time.Millisecond)
	}
}
