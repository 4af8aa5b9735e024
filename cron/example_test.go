package cron_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/cron"
)

func Example() {
	client, err := baton.Open("local")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	member, err := client.Group("nightly").NewMember(baton.Config{StopTimeout: 10 * time.Minute})
	if err != nil {
		log.Print(err)
		return
	}
	scheduler, err := cron.New(member, cron.Job{
		Name: "invoices", Schedule: "30 2 * * *", Zone: "America/New_York", TimeLimit: time.Hour,
		Do: func(_ context.Context, run cron.Run) error {
			fmt.Println("invoicing for", run.Scheduled, "with the token", run.Term.Token())
			return nil
		},
	})
	if err == nil {
		err = member.Run(context.Background(), scheduler.Work)
	}
	log.Print(err)
}

func ExampleJob_Next() {
	// New York's clocks skip 02:30 on this day.
	job := cron.Job{Schedule: "30 2 * * *", Zone: "America/New_York"}
	fmt.Println(job.Next(time.Date(2027, 3, 14, 0, 0, 0, 0, time.UTC)))
	// Output: 2027-03-14 03:00:00 -0400 EDT <nil>
}
