// Package member drives the election: it gives the state machine a clock and a
// store, and runs the user's work during each term.
package member

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/support/logqueue"
)

// Member is one candidate in a group.
type Member struct {
	config  Config
	store   *group.Client
	log     *slog.Logger
	machine *election.Machine
	// exact and quick read the same clock.
	exact, quick func() time.Duration

	running atomic.Bool
	term    atomic.Pointer[Term]
	// follow is closed once the member is to watch the record at all times.
	follow     chan struct{}
	followOnce sync.Once
	board      board
	rest       time.Duration
	beside     []func(context.Context)
	// owed is the term whose last hook has yet to succeed. It outlasts a Run.
	owed             *Term
	inheritanceKnown bool
	// formerIDs is the default IDs that earlier processes of this member may have had.
	formerIDs []string
}

// New checks config and returns a member. It does no I/O.
func New(s *group.Client, config Config) (*Member, error) {
	if err := config.complete(s); err != nil {
		return nil, err
	}
	self := format.Member{
		ID: config.ID, Process: strings.ToLower(rand.Text()[:16]), Address: config.Address,
		Priority: config.Priority, Lease: format.MillisOf(config.Lease), Metadata: maps.Clone(config.Metadata),
	}
	if err := self.Validate(); err != nil {
		return nil, err
	}
	m := &Member{
		config: config, store: s, exact: clock.Now, quick: clock.Quick, follow: make(chan struct{}),
		log: logqueue.New(config.Logger).With("group", config.Group, "id", config.ID),
		machine: election.New(election.Config{
			Self: self, StopTimeout: config.StopTimeout + config.Overtime,
			PreemptAfter: config.PreemptAfter, ReclaimDelay: config.ReclaimDelay, Ordered: config.Order != nil,
			Staged: config.TakeoverDelay > 0 || config.Hooks.Fence != nil || config.Hooks.Activate != nil,
		}),
	}
	if now := s.VirtualClock(); now != nil {
		m.exact, m.quick = now, now
	}
	return m, nil
}

// Self returns what the member registers as.
func (m *Member) Self() format.Member { return m.machine.Self }

// Config returns the member's settings, with their defaults.
func (m *Member) Config() Config { return m.config }

// Store returns the member's store.
func (m *Member) Store() *group.Client { return m.store }

// Logger returns a logger that names the member and never blocks.
func (m *Member) Logger() *slog.Logger { return m.log }

// Term returns the term that is valid now and whose work has started, or nil.
func (m *Member) Term() *Term {
	if term := m.term.Load(); term != nil && term.started.Load() && term.Check() == nil {
		return term
	}
	return nil
}

// Follow keeps the member's State up to date wherever it is in the line.
func (m *Member) Follow() { m.followOnce.Do(func() { close(m.follow) }) }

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
	go l.run(m.owed != nil)
	if l.serve(work); m.owed != nil {
		return errors.Join(l.err, ErrDemotionOwed)
	}
	return l.err
}
