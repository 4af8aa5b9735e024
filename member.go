package baton

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync/atomic"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/role"
	"github.com/baton-ha/baton/internal/role/health"
	"github.com/baton-ha/baton/internal/support/logqueue"
)

const reasonFinished, reasonFailed = "the work finished", "the work failed"

// ErrDemotionPending means that [Member.Run] has ended before [Config.OnStandby] succeeded.
var ErrDemotionPending = errors.New("the on-standby hook has not succeeded, so the service may still be active; check it, or start this member again to repeat the hook")

// Member is one candidate for a group's active role.
type Member struct {
	group      *Group
	config     Config
	process    string
	extensions []Extension
	log        *slog.Logger
	clock      leaseClock

	// The two machines outlast a Run. The election belongs to the elector, and
	// the terms' life and the past to the runner.
	election *election.Machine
	life     *role.Machine
	past     past

	running atomic.Bool
	// lastElector is that of the latest Run.
	lastElector atomic.Pointer[elector]
	description description
	// term is the latest, which may be over.
	term  atomic.Pointer[Term]
	state publishedState
	// fencePending is set while the member does not stand, because it has no fence and one is owed.
	fencePending atomic.Bool
	// following is done once the member is to watch the record at all times.
	following context.Context
	follow    context.CancelFunc
	// insteadOfTakeover is set for a move, which writes a seal when its turn comes. It always fails.
	insteadOfTakeover func(context.Context, format.Snapshot) error
}

// NewMember checks config and returns a member, which joins when it is run.
func (g *Group) NewMember(config Config) (*Member, error) {
	if err := format.ValidateGroup(g.name); err != nil {
		return nil, err
	}
	info := g.store.Driver().Info()
	m := &Member{group: g, config: config, process: format.NewProcess(), clock: newLeaseClock(info.Now)}
	m.following, m.follow = context.WithCancel(context.Background())
	if err := m.config.complete(info.OneHost); err != nil {
		return nil, err
	}
	if config.ID == "" && info.OneHost && config.OnStandby != nil {
		m.past.key = restartKey(config.Address)
	}
	if config = m.config; config.Progress != nil {
		m.process += format.RankedSuffix
	}
	if config.OnFollow != nil {
		m.follow()
	}
	self := format.Member{
		ID: config.ID, Process: m.process, Address: config.Address,
		Priority: config.Priority, Lease: format.MillisOf(config.Lease), Metadata: config.Metadata, Lock: config.Once, HandsOff: config.HandsOff,
	}
	if err := self.Validate(); err != nil {
		return nil, err
	}
	m.description.self = self
	m.log = g.log.With("group", g.name, "id", config.ID)
	m.life = role.New(role.Config{
		Steps: role.Steps{
			Accept: config.Accept != nil, Fence: config.Fence != nil, Promote: config.OnActive != nil, Demote: config.OnStandby != nil, Follow: config.OnFollow != nil,
		},
		TakeoverDelay: config.TakeoverDelay, HandsOff: config.HandsOff,
	})
	m.election = election.New(election.Config{
		Self: self, StopTimeout: config.StopTimeout, PreemptAfter: config.PreemptAfter, ReclaimDelay: config.ReclaimDelay,
		Staged: m.life.Staged(), ProgressTimeout: min(cmp.Or(config.Health.Timeout, health.DefaultTimeout), time.Hour),
	})
	if config.OnStandby != nil {
		m.election.StopTimeout += config.HookTimeout
	}
	return m, nil
}

// Group returns the member's group.
func (m *Member) Group() *Group { return m.group }

// ID returns the member's ID.
func (m *Member) ID() string { return m.config.ID }

// Process returns the random name that tells the member from others with its ID.
func (m *Member) Process() string { return m.process }

// Config returns the member's settings, with the defaults of its ID, its lease and its timeouts filled in.
func (m *Member) Config() Config {
	config := m.config
	config.Metadata = maps.Clone(config.Metadata)
	return config
}

// Logger returns a logger that names the member and its group, and never blocks.
func (m *Member) Logger() *slog.Logger { return m.log }

// Term returns the member's term if its work has started and it is valid now, and
// otherwise nil. A release does not wait for code that only asks; use [Member.Hold]
// for a job that must not overlap with a successor.
func (m *Member) Term() *Term {
	if term := m.term.Load(); term != nil && term.started.Load() && term.Check() == nil {
		return term
	}
	return nil
}

// Run joins the group and calls work, on the calling goroutine, each time that
// the member becomes active. It waits for a store that is out of reach.
//
// The context given to work is done when it must stop, and [context.Cause] says
// why. The role is released only after work has returned, so work must wait for
// any goroutines that it started.
//
// After a lost term, a handover or a failed hook the member stands again. Run
// leaves the group and returns when:
//
//   - work returns by itself. Run returns its error.
//   - ctx is done. Run returns nil, unless work failed while stopping.
//   - the store refuses the member or cannot be read before it has joined, or
//     the client is closed. Run returns the cause.
//
// Work can overrule this by returning an [Outcome].
//
// If [Config.OnStandby] has not succeeded by then, Run returns [ErrDemotionPending]. Run may be
// called again after it has returned, but not concurrently, and repeats that hook first.
func (m *Member) Run(ctx context.Context, work func(ctx context.Context, term *Term) error) error {
	if m.config.Once {
		return m.runOnce(ctx, work)
	}
	return m.run(ctx, func(term *Term) (Outcome, error) { return m.runOutcome(ctx, term, work(term.ctx, term)) })
}

// runOutcome returns what the result of its work means for a term, and for the caller of Run.
func (m *Member) runOutcome(ctx context.Context, term *Term, err error) (Outcome, error) {
	if outcome, ok := errors.AsType[Outcome](err); ok {
		return outcome, nil
	}
	// The work may have watched Run's context, which ends a moment sooner.
	cause := cmp.Or(context.Cause(term.ctx), ctx.Err())
	if errors.Is(err, ctx.Err()) || cause != nil && (errors.Is(err, context.Canceled) || errors.Is(err, cause) || errors.Is(err, ErrTermLost)) {
		err = nil
	}
	outcome := Outcome{Clean: err == nil, Leave: cause == nil || ctx.Err() != nil}
	// The error's text is not stored: it may hold the application's secrets.
	if err != nil {
		outcome.Reason = reasonFailed
	} else if cause == nil {
		outcome.Reason = reasonFinished
	}
	if err != nil && !outcome.Leave {
		m.log.Warn("the work failed while stopping", "error", err)
		return outcome, nil
	}
	return outcome, err
}

// run drives the terms on this goroutine until the member has left. The last error of work comes before the store's.
func (m *Member) run(ctx context.Context, work func(*Term) (Outcome, error)) error {
	if !m.running.CompareAndSwap(false, true) {
		return errors.New("this member is already running; make one member for each concurrent Run")
	}
	defer m.running.Store(false)
	if ctx.Err() != nil {
		return nil
	}
	defer logqueue.Flush(m.log)

	e := newElector(ctx, m)
	defer e.close()
	defer context.AfterFunc(ctx, func() { e.send(election.Leave{}) })()
	defer context.AfterFunc(m.following, func() { e.send(election.Follow{}) })()
	r := runner{elector: e, work: work}
	r.run()
	err := cmp.Or(r.result, e.err)
	if m.life.Pending() {
		return errors.Join(err, ErrDemotionPending)
	}
	return err
}
