// Package member drives the election: it gives the state machine a clock and a
// store, and runs the user's work during each term.
package member

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/baton-ha/baton/internal/clock"
	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/logqueue"
	"github.com/baton-ha/baton/internal/store"
)

// Defaults for a Config's zero values.
const (
	DefaultLease       = 10 * time.Second
	DefaultStopTimeout = 10 * time.Second
)

// Forever is the longest time limit. A longer one could overflow a deadline.
const Forever = 100 * 365 * 24 * time.Hour

// Config describes a member. Only Group and Logger are required.
type Config struct {
	Group       string
	ID          string
	Address     string
	Priority    int
	Metadata    map[string]string
	Lease       time.Duration
	StopTimeout time.Duration
	Logger      *slog.Logger

	// OnJoin is called when a Run has its seat. It must not block.
	OnJoin func()
	// OnOverrun is called, on a goroutine of its own, for work that outlasts its
	// stop timeout or its term.
	OnOverrun func(*Term)
	// BeforeRenew holds back each renewal, and cancels it by failing.
	BeforeRenew func(context.Context) error
}

// Work is what the active member does. It must return once ctx is done.
type Work func(ctx context.Context, term *Term) Outcome

// Outcome says how work ended.
type Outcome struct {
	Clean bool
	// Reason is stored with the release. It defaults to why the work was stopped.
	Reason string
	// Leave makes Run return rather than stand again.
	Leave bool
}

// Member is one candidate in a group.
type Member struct {
	config  Config
	store   store.Store
	log     *slog.Logger
	machine *election.Machine
	// exact and quick read the same clock.
	exact, quick func() time.Duration

	running atomic.Bool
	term    atomic.Pointer[Term]
}

// New checks config and returns a member. It does no I/O.
func New(s store.Store, config Config) (*Member, error) {
	if err := store.ValidateGroup(config.Group); err != nil {
		return nil, err
	}
	if config.ID == "" {
		id, err := defaultID(s)
		if err != nil {
			return nil, err
		}
		config.ID = id
	}
	if config.Lease == 0 {
		config.Lease = DefaultLease
	}
	if config.StopTimeout == 0 {
		config.StopTimeout = DefaultStopTimeout
	}
	if config.StopTimeout < 0 {
		return nil, fmt.Errorf("the stop timeout %v is negative; give the time that the work needs to stop", config.StopTimeout)
	}
	self := store.Member{
		ID: config.ID, Process: strings.ToLower(rand.Text()[:16]), Address: config.Address,
		Priority: config.Priority, Lease: store.MillisOf(config.Lease), Metadata: maps.Clone(config.Metadata),
	}
	if err := self.Validate(); err != nil {
		return nil, err
	}
	m := &Member{
		config: config, store: s, exact: clock.Now, quick: clock.Quick,
		log:     logqueue.New(config.Logger).With("group", config.Group, "id", config.ID),
		machine: election.New(election.Config{Self: self, StopTimeout: min(config.StopTimeout, Forever)}),
	}
	if clocked, ok := s.(store.Clocked); ok {
		m.exact, m.quick = clocked.Now, clocked.Now
	}
	return m, nil
}

func defaultID(s store.Store) (string, error) {
	host, err := os.Hostname()
	if err != nil {
		return "", fmt.Errorf("find the host's name: %w; set the member ID", err)
	}
	if _, shared := s.(store.OneHost); shared {
		return host + "-" + strconv.Itoa(os.Getpid()), nil
	}
	return host, nil
}

// Self returns what the member registers as.
func (m *Member) Self() store.Member { return m.machine.Self }

// Logger returns a logger that names the member and never blocks.
func (m *Member) Logger() *slog.Logger { return m.log }

// Term returns the term that is valid now, or nil.
func (m *Member) Term() *Term {
	if term := m.term.Load(); term != nil && term.Check() == nil {
		return term
	}
	return nil
}

// Run joins the group and calls work, on this goroutine, for each term. It
// leaves and returns nil when ctx is done or an outcome says so.
func (m *Member) Run(ctx context.Context, work Work) error {
	if !m.running.CompareAndSwap(false, true) {
		return errors.New("this member is already running; make one member for each concurrent Run")
	}
	defer m.running.Store(false)
	if ctx.Err() != nil {
		return nil
	}
	defer logqueue.Flush(m.log)

	l := newLoop(ctx, m)
	go l.run()
	for term := range l.terms {
		l.perform(term, work)
	}
	return l.err
}

// perform runs the work of one term and reports its end, even in a panic.
func (l *loop) perform(term *Term, work Work) {
	returned := false
	defer func() {
		if !returned {
			// The work's other goroutines may still be acting, so the lease must run out.
			term.end(election.ErrNotRenewed)
			l.send(election.Disown{}, election.Leave{}, election.WorkEnded{Reason: "the work panicked"})
			<-l.terms
		}
	}()
	outcome := work(term.ctx, term)
	returned = true
	term.end(errTermOver)
	ended := election.WorkEnded{Clean: outcome.Clean, Reason: outcome.Reason}
	if outcome.Leave {
		l.send(election.Leave{}, ended)
	} else {
		l.send(ended)
	}
}
