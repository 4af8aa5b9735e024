package zookeeper_test

import (
	"context"
	"fmt"
	"log"

	"github.com/baton-ha/baton/zookeeper"
)

func ExampleMutex() {
	ctx := context.Background()
	client, err := zookeeper.Open("localhost/prod")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	hold, err := client.Mutex("/locks/migration").Lock(ctx)
	if err != nil {
		log.Print(err)
		return
	}
	for step := 1; step <= 3 && hold.Check() == nil; step++ {
		fmt.Println("step", step, "with the token", hold.Token())
	}
	log.Print(hold.Release(ctx))
}

func ExampleClient_WatchTree() {
	client, err := zookeeper.Open("localhost/prod")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	for event, err := range client.WatchTree(context.Background(), "/config") {
		switch {
		case err != nil:
			log.Print(err)
		case event.Kind == zookeeper.Watching:
			fmt.Println("anything may have changed, so read it all")
		case event.Kind != zookeeper.Missed:
			fmt.Println(event.Kind, event.Path)
		}
	}
}

// Each instance registers itself, and follows the others.
func ExampleClient_Register() {
	ctx := context.Background()
	client, err := zookeeper.Open("localhost/prod")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	if _, err := client.Register(ctx, "/services/web/app1", []byte("app1:8080")); err != nil {
		log.Print(err)
		return
	}
	instances, _ := client.ChildrenCache("/services/web") // It fails only for a bad path.
	for event := range instances.Events(ctx) {
		fmt.Println(event.Kind, event.Node.Path, string(event.Node.Data))
	}
}
