package cron_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/batontest"
	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/testenv/virtual"
)

func newMember(t *testing.T) *baton.Member {
	m, err := batontest.NewStore(t).Client().Group("g").NewMember(baton.Config{ID: "a"})
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestAJobRunsWithItsTermAndShowsInTheHistory(t *testing.T) {
	virtual.Test(t, func(t *testing.T) {
		m, failure := newMember(t), errors.New("the password hunter2 is wrong")
		var reported error
		scheduler, err := cron.New(m, cron.Job{
			Name: "bill", Schedule: "0/30 * * * * ?", Zone: "Asia/Tokyo",
			Do: func(ctx context.Context, run cron.Run) error {
				if time.Sleep(time.Second); run.Scheduled.Second() == 0 {
					return failure
				}
				return run.Term.Set(ctx, "last", []byte(run.Scheduled.Format(time.TimeOnly)))
			},
			OnFailure: func(_ context.Context, _ cron.Run, err error) { reported = err },
		})
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 90500*time.Millisecond)
		defer cancel()
		if err := m.Run(ctx, scheduler.Work); err != nil || !errors.Is(reported, failure) {
			t.Fatalf("Run returned %v, and OnFailure was given %v", err, reported)
		}
		if last, err := m.Group().Get(t.Context(), "last"); string(last) != "09:01:30" {
			t.Errorf("the last run stored %q: %v", last, err)
		}
		history, err := cron.History(t.Context(), m.Group(), "bill")
		if err != nil || len(history) != 3 {
			t.Fatalf("the history is %+v: %v", history, err)
		}
		for i, want := range []cron.Outcome{cron.Succeeded, cron.Failed, cron.Succeeded} {
			if e := history[i]; e.Outcome != want || e.Member != "a" || e.Count != 1 || *e.DurationMillis != 1000 || !e.Started.Equal(e.Scheduled) {
				t.Errorf("entry %d is %+v", i, e)
			}
		}
		if _, err := cron.History(t.Context(), m.Group(), "bil"); !errors.Is(err, cron.ErrNoJob) {
			t.Errorf("a mistyped name gave %v", err)
		}
	})
}

func TestBadJobsAreRefused(t *testing.T) {
	good := cron.Job{Name: "bill", Schedule: "@daily", Do: func(context.Context, cron.Run) error { return nil }}
	for want, spoil := range map[string]func(*cron.Job){
		"job name":           func(j *cron.Job) { j.Name = "a/b" },
		"two jobs are named": func(j *cron.Job) { j.Name = good.Name },
		"set Do":             func(j *cron.Job) { j.Do = nil },
		"MON#3":              func(j *cron.Job) { j.Schedule = "0 30 17 ? * 2#3" },
		"no time zone":       func(j *cron.Job) { j.Zone = "Mars" },
		"no dialect":         func(j *cron.Job) { j.Dialect = "aws" },
		"out of range":       func(j *cron.Job) { j.CatchUp = -time.Second },
		"overlap policy":     func(j *cron.Job) { j.Overlap = "queue" },
		"negative":           func(j *cron.Job) { j.TimeLimit = -1 },
	} {
		bad := good
		bad.Name = "other"
		spoil(&bad)
		if _, err := cron.New(newMember(t), good, bad); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	m := newMember(t)
	_, first := cron.New(m, good)
	if _, second := cron.New(m, good); first != nil || second == nil {
		t.Errorf("two schedulers for one member gave %v and %v", first, second)
	}
}

// The expected digest is what the released baton cron run shows for this job. With
// another, members would report each other's jobs as different during an upgrade.
func TestTheDigestOfJobsIsThatOfTheLastRelease(t *testing.T) {
	m := newMember(t)
	_, err := cron.New(m, cron.Job{
		Name: "bill", Schedule: "30 2 * * *", Zone: "Asia/Tokyo", RandomDelay: 30 * time.Minute, Rerun: true, TimeLimit: 90 * time.Second,
		Version: `["RANDOM_DELAY" "" "true" "" "true"]`, Do: func(context.Context, cron.Run) error { return nil },
	})
	if err != nil {
		t.Fatal(err)
	}
	err = m.Run(t.Context(), func(ctx context.Context, _ *baton.Term) error {
		status, err := m.Group().Status(ctx)
		if len(status.Members) != 1 || status.Members[0].Metadata["baton.cron"] != "1:1281db10a86f" {
			t.Errorf("the members are %+v", status.Members)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
