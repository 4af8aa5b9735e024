package member

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/role/health"
)

// Defaults for a Config's zero values.
const (
	DefaultLease       = 10 * time.Second
	DefaultStopTimeout = 10 * time.Second
	DefaultHookTimeout = 30 * time.Second
)

// Forever is the longest time limit. A longer one could overflow a deadline.
const Forever = 20 * 365 * 24 * time.Hour

// Config describes a member. Only Group and Logger are required.
type Config struct {
	Group    string
	ID       string
	Address  string
	Priority int
	Metadata map[string]string
	Lease    time.Duration
	// StopTimeout is the time that work and holds get to end. The lease is renewed
	// for Overtime more.
	StopTimeout, Overtime time.Duration
	Logger                *slog.Logger
	// Once is set for RunOnce, whose callers are many and brief: they share IDs, and log no routine.
	Once bool

	Health                                    health.Check
	PreemptAfter, ReclaimDelay, TakeoverDelay time.Duration
	// Order, if set, sorts the line. Ties keep the usual order.
	Order func(a, b format.Member) int
	Hooks Hooks

	// OnJoin is called when a Run has its seat. It must not block.
	OnJoin func()
	// OnDeadlines is called when a term begins, and when it is renewed. It must not block.
	OnDeadlines func(*Term)
	// OnOverrun is called, on a goroutine of its own, for work that outlasts its
	// stop timeout or its term.
	OnOverrun func(*Term)
	// OnHold is called before a hold is given, and after it has ended. It must not block.
	OnHold func(open bool)
	// BeforeRenew holds back each renewal, and cancels it by failing.
	BeforeRenew func(context.Context) error

	// restartKey is set if the ID changes with each restart, and a hook may be owed.
	restartKey string
}

// Hooks run around each term's work, in this order. Any may be nil. They keep
// their own time limits.
type Hooks struct {
	// Fence is called for each holder that may have left work running.
	Fence    func(context.Context, *Term, format.Holder) error
	Activate func(context.Context, *Term) error
	// Finish ends every term, and may amend its outcome. It is told whether
	// Activate's turn had come.
	Finish func(term *Term, activated bool, outcome Outcome) Outcome
	// Retry does, between terms, what Finish or an earlier process with this ID has left owed.
	Retry func(context.Context, *Term) error
}

// complete checks c and fills in its defaults.
func (c *Config) complete(s *group.Client) error {
	if err := format.ValidateGroup(c.Group); err != nil {
		return err
	}
	if c.ID == "" {
		host, err := os.Hostname()
		if err != nil {
			return fmt.Errorf("find the host's name: %w; set the member ID", err)
		}
		shared := s.OneHost()
		if shared && c.Hooks.Retry != nil {
			c.restartKey = restartKey(c.Address)
		}
		if shared || c.Once {
			host += "-" + strconv.Itoa(os.Getpid())
		}
		c.ID = host
	}
	c.Lease = cmp.Or(c.Lease, DefaultLease)
	for name, length := range map[string]*time.Duration{
		"stop timeout": &c.StopTimeout, "hook timeout": &c.Overtime,
		"time before preemption": &c.PreemptAfter, "reclaim delay": &c.ReclaimDelay, "takeover delay": &c.TakeoverDelay,
	} {
		if *length < 0 {
			return fmt.Errorf("the %s is negative; give a length of time, or zero for the default", name)
		}
		*length = min(*length, Forever)
	}
	if c.StopTimeout+c.Overtime == 0 {
		c.StopTimeout = DefaultStopTimeout
	}
	return c.Health.Validate()
}
