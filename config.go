package baton

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"strconv"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/role/health"
)

// Defaults for a Config's zero values.
const (
	DefaultLease       = 10 * time.Second
	DefaultStopTimeout = 10 * time.Second
	DefaultHookTimeout = 30 * time.Second
)

// forever is the longest time limit. A longer one could overflow a deadline.
const forever = 20 * 365 * 24 * time.Hour

// Config describes a member. Its zero value works.
type Config struct {
	// ID names the member to people. It defaults to the host's name, with the
	// process ID on the file store. Members that share an ID still exclude each other.
	ID string
	// Address tells others where to reach the member's service.
	Address string
	// Metadata is shown in the group's [Status]. It may have up to 16 KiB.
	Metadata map[string]string

	// Lease is the longest that the group goes without an active member after a
	// crash. An outage of the store shorter than half of it costs nothing. It
	// defaults to 10 s, and may be from 200 ms to an hour.
	Lease time.Duration
	// StopTimeout is how long the work may take to return once its context is
	// done. The lease is renewed for that long, plus HookTimeout if OnStandby is
	// set, and then left to run out. It defaults to 10 s.
	StopTimeout time.Duration
	// OnOverrun is called, on its own goroutine, if the work is still running
	// when that time or its term ends. Another member may soon be active, so a
	// program that cannot risk that should exit here.
	OnOverrun func()

	// Health decides whether the member is fit for the role.
	Health Health

	// Priority orders the standbys, higher first.
	Priority int
	// Progress, if set, says how up to date the member's service is, as a position in a log does. It
	// is called each time that the role is free, and the highest number comes before any priority or
	// Order. A member whose call fails, or takes longer than the Timeout of its Health, does not take
	// the role. Run refuses to join a member of baton's first release.
	Progress func(ctx context.Context) (int64, error)
	// Order, if set, orders them in place of the priority: it returns a negative number if a comes
	// before b. Ties go by priority, then arrival. Give every member the same one;
	// a difference can slow a takeover, but never makes two members active.
	Order func(a, b Candidate) int
	// PreemptAfter, if set, makes the member ask for a handover once it has stood
	// by a holder of a lower priority for that long. It leaves a term
	// alone that an operator's handover began.
	PreemptAfter time.Duration
	// ReclaimDelay is how much longer the member waits after an unclean end, so
	// that the last holder can come back first. Give every member the same one.
	ReclaimDelay time.Duration
	// TakeoverDelay is how long the member holds the role before it starts.
	TakeoverDelay time.Duration

	// Accept, if set, is called first in each term, and declines it by failing. The member then
	// releases the role and backs off as after a failed OnActive, but nobody fences it.
	Accept func(ctx context.Context, term *Term) error
	// Fence makes sure that a member whose term ended unclean can do no more
	// harm. It is called for each such member since work last started, which may
	// be this one, and may be called for a member again. It must succeed.
	Fence func(ctx context.Context, term *Term, id, address string) error
	// OnActive is called next, and must succeed before the work starts. After a
	// failure of either, the member gives up the role and counts as unhealthy for
	// a time that doubles from 0.5 s to 30 s.
	OnActive func(ctx context.Context, term *Term) error
	// OnStandby undoes OnActive, even one that failed. It is called after the
	// work and before the release, or after the term has lapsed. Its failure
	// makes the term's end unclean, and the member unhealthy until a retry succeeds.
	// It is also called on joining, with a term that is over, if the last term under
	// this ID was never released or its OnStandby failed, in another process too.
	OnStandby func(ctx context.Context, term *Term) error
	// OnFollow is called on a standby when the work of a member with another ID has started, and again
	// when the standby's health has failed and recovered. After a failure it is repeated, with a
	// warning in the status, until it succeeds or that member's term is over.
	OnFollow func(ctx context.Context, id, address string, token int64) error
	// HandsOff allows [Group.PauseHandsOff]. Set it if the service that the hooks switch lives on when
	// this process exits. It has no effect if the ID changes with each restart.
	HandsOff bool
	// HookTimeout ends the context of each of these hooks. It defaults to 30 s.
	// They run on the goroutine of [Member.Run], so never two at once.
	HookTimeout time.Duration

	// Once makes [Member.Run] take one term, and behave as [Group.Lock] does. Wait is
	// then as in [LockConfig].
	Once bool
	Wait time.Duration
}

// Health is a check that runs for as long as the member does. The member starts
// out unhealthy. While it is, it does not stand; if it is active, it gives way.
type Health struct {
	// Check returns nil if the service works. If it is nil, the member is healthy.
	// The status shows an error's text only if it is a [PublicError].
	Check func(ctx context.Context) error
	// Interval is the time from one check to the next, 1 s by default. One that
	// takes longer than Timeout, 2 s by default, has failed.
	Interval, Timeout time.Duration
	// Rise is how many passes in a row make the member healthy, 2 by default, and
	// Fall how many failures make it unhealthy, 3 by default.
	Rise, Fall int
}

func (h Health) check() health.Check {
	return health.Check{Probe: h.Check, Interval: h.Interval, Timeout: h.Timeout, Rise: h.Rise, Fall: h.Fall}
}

// Candidate is a member as others see it.
type Candidate struct {
	ID, Address string
	Priority    int
	// Metadata must not be changed.
	Metadata map[string]string
}

func candidateOf(m format.Member) Candidate {
	return Candidate{ID: m.ID, Address: m.Address, Priority: m.Priority, Metadata: m.Metadata}
}

// complete checks c and fills in its defaults. oneHost says that all members share a host's name.
func (c *Config) complete(oneHost bool) error {
	if c.ID == "" {
		host, err := os.Hostname()
		if err != nil {
			return fmt.Errorf("find the host's name: %w; set the member ID", err)
		}
		if c.ID = host; oneHost || c.Once {
			c.ID, c.HandsOff = c.ID+"-"+strconv.Itoa(os.Getpid()), false
		}
	}
	// The record counts in milliseconds.
	c.Lease = format.MillisOf(cmp.Or(c.Lease, DefaultLease)).Duration()
	c.StopTimeout, c.HookTimeout = cmp.Or(c.StopTimeout, DefaultStopTimeout), cmp.Or(c.HookTimeout, DefaultHookTimeout)
	c.Metadata = maps.Clone(c.Metadata)
	for name, length := range map[string]*time.Duration{
		"stop timeout": &c.StopTimeout, "hook timeout": &c.HookTimeout,
		"time before preemption": &c.PreemptAfter, "reclaim delay": &c.ReclaimDelay, "takeover delay": &c.TakeoverDelay,
	} {
		if *length < 0 {
			return fmt.Errorf("the %s is negative; give a length of time, or zero for the default", name)
		}
		*length = min(*length, forever)
	}
	return c.Health.check().Validate()
}
