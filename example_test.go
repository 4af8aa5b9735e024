package baton_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"

	"github.com/baton-ha/baton"
)

// openTemporary stands in for baton.Open("zk://zk1,zk2,zk3/prod").
func openTemporary() (client *baton.Client, cleanUp func()) {
	folder, err := os.MkdirTemp("", "baton-example-")
	if err != nil {
		log.Fatal(err)
	}
	if client, err = baton.Open("file://" + folder); err != nil {
		log.Fatal(err)
	}
	return client, func() {
		if err := errors.Join(client.Close(), os.RemoveAll(folder)); err != nil {
			log.Fatal(err)
		}
	}
}

// Every copy of the service runs this. One at a time gets to send invoices.
func Example() {
	client, cleanUp := openTemporary()
	defer cleanUp()

	member, err := client.Group("billing").NewMember(baton.Config{ID: "a"})
	if err != nil {
		fmt.Println(err)
		return
	}
	err = member.Run(context.Background(), func(_ context.Context, term *baton.Term) error {
		for invoice := 1; invoice <= 2; invoice++ {
			if err := term.Check(); err != nil {
				return err
			}
			fmt.Println("sent invoice", invoice)
		}
		return nil
	})
	fmt.Println("resigned:", err)
	// Output:
	// sent invoice 1
	// sent invoice 2
	// resigned: <nil>
}

// The context says when to stop, and its cause says why.
func ExampleMember_Run() {
	client, cleanUp := openTemporary()
	defer cleanUp()
	member, _ := client.Group("billing").NewMember(baton.Config{})

	ctx, shutDown := context.WithCancel(context.Background()) // Usually signal.NotifyContext.
	defer shutDown()
	err := member.Run(ctx, func(ctx context.Context, _ *baton.Term) error {
		shutDown()
		<-ctx.Done()
		if errors.Is(context.Cause(ctx), baton.ErrTermLost) {
			fmt.Println("dropping everything")
		} else {
			fmt.Println("finishing the batch; the lease is still being renewed")
		}
		return nil
	})
	fmt.Println(err)
	// Output:
	// finishing the batch; the lease is still being renewed
	// <nil>
}

// A handler that runs on every member asks whether this one is active.
func ExampleMember_Term() {
	client, cleanUp := openTemporary()
	defer cleanUp()
	member, _ := client.Group("billing").NewMember(baton.Config{})

	handler := func(w http.ResponseWriter, _ *http.Request) {
		if member.Term() == nil {
			http.Error(w, "standby", http.StatusServiceUnavailable)
		}
	}
	request := func() {
		response := httptest.NewRecorder()
		handler(response, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(response.Code)
	}

	request()
	_ = member.Run(context.Background(), func(context.Context, *baton.Term) error {
		request()
		return nil
	})
	// Output:
	// 503
	// 200
}

// A new term learns whether the last one may have left work half done.
func ExampleTerm_Previous() {
	client, cleanUp := openTemporary()
	defer cleanUp()
	a, _ := client.Group("billing").NewMember(baton.Config{ID: "a"})
	b, _ := client.Group("billing").NewMember(baton.Config{ID: "b"})

	_ = a.Run(context.Background(), func(context.Context, *baton.Term) error { return errors.New("disk full") })
	_ = b.Run(context.Background(), func(_ context.Context, term *baton.Term) error {
		if id, clean := term.Previous(); !clean {
			fmt.Println("resetting what", id, "left in flight")
		}
		return nil
	})
	// Output: resetting what a left in flight
}

func ExampleGroup_Status() {
	client, cleanUp := openTemporary()
	defer cleanUp()
	group := client.Group("billing")
	member, _ := group.NewMember(baton.Config{ID: "a", Address: "127.0.0.1:8080"})

	_ = member.Run(context.Background(), func(ctx context.Context, _ *baton.Term) error {
		status, err := group.Status(ctx)
		if err == nil && status.Active != nil {
			fmt.Println(status.Active.ID, "is active at", status.Active.Address)
		}
		return err
	})
	// Output: a is active at 127.0.0.1:8080
}

// An operator's program moves the role, and returns when the successor has started.
func ExampleGroup_Handover() {
	client, cleanUp := openTemporary()
	defer cleanUp()
	group := client.Group("billing")
	ctx, stop := context.WithCancel(context.Background())
	var members sync.WaitGroup
	defer members.Wait()
	defer stop()

	ids := []string{"a", "b"}
	for status, err := range group.Watch(ctx) {
		if err != nil {
			continue // The watch goes on when the store is back.
		}
		if len(status.Members) == 2 {
			break
		}
		// Start a, and then b once a is active.
		if len(ids) == 2 || len(ids) == 1 && status.Active != nil {
			member, _ := group.NewMember(baton.Config{ID: ids[0]})
			ids = ids[1:]
			members.Go(func() {
				_ = member.Run(ctx, func(ctx context.Context, _ *baton.Term) error { <-ctx.Done(); return nil })
			})
		}
	}

	active, err := group.Handover(ctx, "b")
	fmt.Println(active.ID, err)
	history, _ := group.History(ctx)
	fmt.Println(history[0].ID, "ended because", history[0].Reason)
	// Output:
	// b <nil>
	// a ended because the member was asked to hand over
}

// Hooks surround the work, and a health check decides whether the member stands.
func ExampleConfig() {
	client, cleanUp := openTemporary()
	defer cleanUp()
	say := func(text string) func(context.Context, *baton.Term) error {
		return func(context.Context, *baton.Term) error { fmt.Println(text); return nil }
	}
	member, _ := client.Group("billing").NewMember(baton.Config{
		Health:    baton.Health{Rise: 1, Check: func(context.Context) error { return nil }}, // Usually db.PingContext.
		OnActive:  say("promoting the replica"),
		OnStandby: say("demoting it"),
	})
	_ = member.Run(context.Background(), say("working"))
	// Output:
	// promoting the replica
	// working
	// demoting it
}
