package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/support/retry"
)

// recheck is how long a backoff or a warning lasts, and how often a member that is kept from the role asks the store again.
const recheck = 2 * time.Second

const (
	faultRequired = "its service is not connected; start the service's client with this sidecar's address, or give the sidecar a health check"
	faultJobs     = "its service is not connected, and the group has jobs; start the service's client with this sidecar's address"
	faultUnknown  = "it has yet to read whether the group has jobs"
	faultService  = "its service could not take up the role; see the service's log"
	faultStore    = "its jobs cannot be run; see its log"
)

// service runs the jobs of the connected service, and keeps the member from the role while they could not run.
type service struct {
	Options
	member    *baton.Member
	scheduler *cron.Scheduler
	log       *slog.Logger
	// slots has a value for each run that is offered or under way.
	slots chan struct{}
	// unwarn ends the warning about a process that is refused.
	unwarn *time.Timer
	// cutOff is the latest term that must end unclean, and why.
	cutOff atomic.Pointer[cutOff]

	mu sync.Mutex
	// connections are in order of arrival. specs are the jobs that they have named, or that the last one did.
	connections []*connection
	specs       []jobSpec
	runs        map[string]*run
	// stored and elsewhere say whether the store, and whether any member, has jobs. stored is nil until it is known.
	stored    *bool
	elsewhere bool
	// working is set while the scheduler works.
	working bool
	// failure keeps the member from the role for a while, so that another gets a turn.
	failure string
	// refusal is the last that was logged, at refused.
	refusal string
	refused time.Time
	// changed is closed, and replaced, at each change of the above.
	changed chan struct{}
}

type cutOff struct {
	term  *baton.Term
	cause error
}

func newService(m *baton.Member, scheduler *cron.Scheduler, options Options) (*service, error) {
	s := &service{
		Options: options, member: m, scheduler: scheduler, log: m.Logger(),
		slots: make(chan struct{}, maxRuns), runs: make(map[string]*run), changed: make(chan struct{}),
	}
	s.unwarn = time.AfterFunc(0, func() { m.SetWarning("") })
	s.change(func() {})
	return s, errors.Join(scheduler.Forget(), m.Extend(baton.Extension{OnEnd: s.endTerm, Run: func(ctx context.Context) {
		var loops sync.WaitGroup
		loops.Go(func() { s.watchMembers(ctx) })
		loops.Go(func() { s.watchStore(ctx) })
		s.serveTerms(ctx)
		loops.Wait()
	}}))
}

// change makes one under the lock, so that the member's fault follows the changes in their order.
func (s *service) change(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	switch {
	case s.failure != "":
		s.member.SetFault(s.failure)
	case s.Supervised:
		s.member.SetFault("")
	default:
		s.member.SetFault(s.missing())
	}
	close(s.changed)
	s.changed = make(chan struct{})
}

// await reports false if ctx is done before the condition, which runs under the lock, is true.
func (s *service) await(ctx context.Context, condition func() bool) bool {
	for ctx.Err() == nil {
		s.mu.Lock()
		met, changed := condition(), s.changed
		if s.mu.Unlock(); met {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return false
}

// connected needs the lock.
func (s *service) connected() bool {
	return slices.ContainsFunc(s.connections, func(c *connection) bool { return !c.leaving })
}

// missing says why the member cannot do without its service, unless that is connected. It needs the lock.
func (s *service) missing() string {
	switch {
	case s.connected():
		return ""
	case len(s.specs) > 0 || s.elsewhere || s.stored != nil && *s.stored:
		return faultJobs
	case s.Required:
		return faultRequired
	case s.stored == nil:
		return faultUnknown
	}
	return ""
}

// watchMembers finds the jobs of a service whose member has never been active, and that the store so does not know.
func (s *service) watchMembers(ctx context.Context) {
	for candidates := range s.member.Group().Candidates(ctx) {
		shown := slices.ContainsFunc(candidates, func(c baton.Candidate) bool { return format.ShowsJobs(c.Metadata) })
		s.change(func() {
			// That member may have stored them meanwhile.
			if s.elsewhere != shown {
				s.elsewhere, s.stored = shown, nil
			}
		})
	}
}

// watchStore reads whether the group has jobs, at those times when that may decide whether the member may stand.
func (s *service) watchStore(ctx context.Context) {
	decides := func() bool {
		return len(s.specs) == 0 && !s.elsewhere && (s.stored == nil || *s.stored)
	}
	for s.await(ctx, decides) {
		jobs, err := cron.List(ctx, s.member.Group())
		found := slices.ContainsFunc(jobs, func(job cron.Summary) bool { return !job.Removed })
		if err == nil {
			s.change(func() { s.stored = &found })
		} else if ctx.Err() == nil {
			s.log.Warn("cannot read whether the group has jobs", "error", err)
		}
		if found || err != nil {
			retry.Sleep(ctx, recheck)
		}
	}
}

// serveTerms runs the scheduler in each term. It does so under a hold, so that neither the member nor its guard releases under a run.
func (s *service) serveTerms(ctx context.Context) {
	for {
		state := s.member.State()
		if state.Term != nil && s.awaitService(state.Term) {
			_ = s.member.Hold(ctx, s.work) // It has logged any failure.
		}
		select {
		case <-state.Changed:
		case <-ctx.Done():
			return
		}
	}
}

// awaitService reports false if the term stops first. Without its service the scheduler would take every job for removed.
func (s *service) awaitService(term *baton.Term) bool {
	if s.Supervised {
		go s.watchCommand(term)
	}
	return s.await(term.Context(), s.connected)
}

// watchCommand ends a term whose command is not connected. A fault would keep the command from being started again.
func (s *service) watchCommand(term *baton.Term) {
	starting, cancel := context.WithTimeout(term.Context(), s.Grace)
	defer cancel()
	s.await(starting, s.connected)
	if s.await(term.Context(), func() bool { return s.missing() == faultJobs }) {
		s.resign(term, fmt.Errorf("%w: %s, or raise --health-grace", baton.ErrUnhealthy, faultJobs))
	}
}

// resign ends a term unclean. A command that has crashed is first given time to end it, with its exit code.
func (s *service) resign(term *baton.Term, cause error) {
	s.cutOff.Store(&cutOff{term, cause})
	if !s.Supervised || retry.Sleep(term.Context(), minTimeout) {
		term.Resign(cause)
	}
}

func (s *service) work(ctx context.Context, term *baton.Term) error {
	s.change(func() { s.working = true })
	defer s.change(func() { s.working = false })
	err := s.scheduler.Work(ctx, term)
	if err != nil {
		s.log.Error("cannot run the jobs", "error", err)
		s.backOff(faultStore)
	}
	return err
}

func (s *service) endTerm(term *baton.Term, outcome baton.Outcome) baton.Outcome {
	if last := s.cutOff.Load(); last != nil && last.term == term {
		// The reason defaults to why the term was stopped, which says as much unless that was a handover.
		if outcome.Clean = false; errors.Is(context.Cause(term.Context()), baton.ErrHandover) {
			outcome.Reason = cmp.Or(outcome.Reason, last.cause.Error())
		}
	}
	return outcome
}

// backOff ends any term, and lets the member stand again a little later.
func (s *service) backOff(failure string) {
	s.change(func() {
		if s.failure == "" {
			s.failure = failure
			time.AfterFunc(recheck, func() { s.change(func() { s.failure = "" }) })
		}
	})
}
