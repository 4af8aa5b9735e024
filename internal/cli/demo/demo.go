//go:build linux || darwin

// Package demo shows failovers among three real members, and measures them.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/support/retry"
)

// Group is the group that the demo's members join.
const Group = "baton-demo"

const (
	lease     = time.Second
	timeLimit = 15 * time.Second
	// pause lets a reader follow the timeline.
	pause = 600 * time.Millisecond
)

var ids = []string{"alpha", "bravo", "charlie"}

// fault is a signal for the active member.
type fault struct {
	name, description string
	signal            syscall.Signal
}

var faults = []fault{
	{"crash", "kill -9 %s; its guard kills the worker and releases the role", syscall.SIGKILL},
	{"freeze", "kill -STOP %s; its guard stops the worker before the lease runs out", syscall.SIGSTOP},
	{"clean stop", "kill -TERM %s; it stops the worker and releases the role", syscall.SIGTERM},
}

type show struct {
	*cluster
	out   io.Writer
	group *baton.Group
	began time.Duration
}

// Run plays the demo. settings are the variables that lead a member to client's store.
func Run(ctx context.Context, out io.Writer, client *baton.Client, settings []string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeLimit, errors.New("the time is up; the store or this host may be too slow for a lease of 1s"))
	defer cancel()
	members, err := newCluster(settings)
	if err != nil {
		return err
	}
	shutDown := sync.OnceFunc(members.shutDown)
	defer shutDown()
	s := &show{cluster: members, out: out, group: client.Group(Group), began: clock.Now()}
	fmt.Fprintf(out, "Three members on %s, lease %v.\nThe active one runs a worker that acts every %v. A gap is the time between two workers' acts.\n\n",
		client.Store(), lease, actInterval)

	for _, id := range ids {
		if err := s.start(id); err != nil {
			return err
		}
	}
	s.say("started alpha, bravo and charlie")
	terms, err := s.awaitTerms(ctx, 1)
	if err != nil {
		return err
	}
	s.say("%s is active, with token %d", terms[0].id, terms[0].token)
	var gaps []time.Duration
	for _, fault := range faults {
		gap, err := s.inject(ctx, fault)
		if err != nil {
			return fmt.Errorf("%s: %w", fault.name, err)
		}
		gaps = append(gaps, gap)
	}
	shutDown()
	return s.summarize(gaps)
}

func (s *show) say(format string, args ...any) {
	fmt.Fprintf(s.out, "%6.2fs  %s\n", (clock.Now() - s.began).Seconds(), fmt.Sprintf(format, args...))
}

func (s *show) inject(ctx context.Context, fault fault) (time.Duration, error) {
	if err := s.awaitFullGroup(ctx); err != nil {
		return 0, err
	}
	time.Sleep(pause)
	terms, _ := s.snapshot()
	last := len(terms) - 1
	victim := terms[last].id
	fmt.Fprintln(s.out)
	s.say("%s: %s", fault.name, fmt.Sprintf(fault.description, victim))
	s.signal(victim, fault.signal)
	terms, err := s.awaitTerms(ctx, last+2)
	if err != nil {
		return 0, err
	}
	next := terms[last+1]
	gap := next.first - terms[last].last
	s.say("%s is active, with token %d, after a gap of %s", next.id, next.token, milliseconds(gap))
	switch fault.signal {
	case syscall.SIGKILL:
		s.say("restarted %s as a standby", victim)
		err = s.start(victim)
	case syscall.SIGSTOP:
		s.say("thawed %s, which finds its term over and stands by", victim)
		s.signal(victim, syscall.SIGCONT)
	}
	return gap, err
}

func (s *show) awaitTerms(ctx context.Context, count int) (terms []term, err error) {
	err = s.await(ctx, func() bool {
		terms, _ = s.snapshot()
		return len(terms) >= count
	})
	return terms, err
}

func (s *show) awaitFullGroup(ctx context.Context) error {
	return s.await(ctx, func() bool {
		status, err := s.group.Status(ctx)
		return err == nil && len(status.Members) >= len(ids)
	})
}

func (s *show) await(ctx context.Context, done func() bool) error {
	for !done() {
		if _, err := s.snapshot(); err != nil {
			return err
		}
		if !retry.Sleep(ctx, 10*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
	return nil
}

func (s *show) summarize(gaps []time.Duration) error {
	terms, err := s.snapshot()
	if err != nil {
		return err
	}
	fmt.Fprintf(s.out, "\n%-12s %10s\n", "Fault", "Gap")
	for i, gap := range gaps {
		fmt.Fprintf(s.out, "%-12s %10s\n", faults[i].name, milliseconds(gap))
	}
	for i := 1; i < len(terms); i++ {
		if before, after := terms[i-1], terms[i]; after.first <= before.last || after.token <= before.token {
			return fmt.Errorf("the terms of %s and %s overlapped or were out of order; this is a bug in baton", before.id, after.id)
		}
	}
	fmt.Fprintln(s.out, "\nNo two workers overlapped, and every token was higher than the last.")
	return nil
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }
