package sidecar

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/memberhttp"
)

var (
	errCutOff   = errors.New("the service was cut off during a run")
	errStuck    = errors.New("a job that was told to stop has not returned")
	errNotTaken = errors.New("the service answers its pings, but did not take the run; check its client")
	// errUnstarted is that of an offer whose connection was dropped. Another may be made.
	errUnstarted = errors.New("the run was not started")
)

// offer is the line that tells a service of a run.
type offer struct {
	Type      string    `json:"type"`
	ID        string    `json:"run"`
	Job       string    `json:"job"`
	Scheduled time.Time `json:"scheduled"`
	Attempt   int       `json:"attempt"`
	Trigger   string    `json:"trigger,omitempty"`
	Token     int64     `json:"token"`
}

// run is one offer to one connection. The service's lock guards all from finish on.
type run struct {
	job        context.Context
	term       *baton.Term
	connection *connection
	// taken is closed when the service has asked for the hold, and over when that has ended.
	taken, over chan struct{}

	// finish is nil until it is taken.
	finish context.CancelFunc
	// result is errCutOff until there is a report. returned is set once the job is known to have returned.
	result   error
	returned bool
}

// do is every job's function.
func (s *service) do(ctx context.Context, job cron.Run) error {
	select {
	case s.slots <- struct{}{}:
		defer func() { <-s.slots }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	err := errUnstarted
	for errors.Is(err, errUnstarted) {
		err = s.offer(ctx, job)
	}
	if !errors.Is(err, errCutOff) {
		return err
	}
	if ctx.Err() != nil && job.Term.Context().Err() == nil {
		err = errStuck
		s.log.Error("giving up the role, because a job that was told to stop has not returned; make it check its hold", "job", job.Job)
	}
	// Only the next term closes an interrupted run, and it has the service reset its work.
	s.resign(job.Term, err)
	return &cron.CommandError{Cause: fmt.Errorf("%w: %w", baton.ErrTermLost, errCutOff)}
}

// choose returns the connection with the fewest runs. One that is leaving gets only what was claimed before it said so.
// It needs the lock.
func (s *service) choose() (best *connection) {
	for _, c := range s.connections {
		if c.open.Err() == nil && (best == nil || best.leaving && !c.leaving || best.leaving == c.leaving && c.runs < best.runs) {
			best = c
		}
	}
	return best
}

// offer returns only when the service can no longer take the run for valid.
func (s *service) offer(ctx context.Context, job cron.Run) error {
	id, r := rand.Text(), &run{job: ctx, term: job.Term, taken: make(chan struct{}), over: make(chan struct{}), result: errCutOff}
	s.change(func() {
		if r.connection = s.choose(); r.connection != nil {
			s.runs[id] = r
			r.connection.runs++
		}
	})
	c := r.connection
	if c == nil {
		return errCutOff
	}
	defer s.change(func() { c.runs-- })
	var refusal error
	// A silent connection is dropped sooner, and so is not taken for a faulty client.
	offers, timeUp := c.offers, time.After(2*timeout(s.member))
	for waiting := true; waiting; {
		waiting = false
		select {
		case offers <- offer{"run", id, job.Job, job.Scheduled, job.Attempt, job.Trigger, job.Term.Token()}:
			offers, waiting = nil, true
		case <-r.taken:
		case <-c.open.Done():
			refusal = errUnstarted
		case <-timeUp:
			refusal = errNotTaken
		case <-ctx.Done():
			refusal = context.Cause(ctx)
		}
	}
	// Under the lock, a run is either taken or withdrawn.
	s.mu.Lock()
	taken := r.finish != nil
	if !taken {
		delete(s.runs, id)
	}
	if s.mu.Unlock(); !taken {
		return refusal
	}
	<-r.over
	s.mu.Lock()
	defer s.mu.Unlock()
	// A job that was told to stop, and has, was not cut off.
	if delete(s.runs, id); r.returned && ctx.Err() != nil && job.Term.Context().Err() == nil {
		return context.Cause(ctx)
	}
	return r.result
}

func (s *service) takeRun(w http.ResponseWriter, request *http.Request) {
	began := time.Now()
	ctx, finish := context.WithCancel(request.Context())
	defer finish()
	s.mu.Lock()
	r := s.runs[request.PathValue("id")]
	free := r != nil && r.finish == nil && request.Method == http.MethodGet
	if free {
		r.finish = finish
	}
	if s.mu.Unlock(); !free {
		memberhttp.WriteError(w, http.StatusNotFound, "the run has been taken or withdrawn; do not start it")
		return
	}
	close(r.taken)
	defer close(r.over)
	memberhttp.Hold{
		Member: s.member, Term: r.term, Began: began, Job: r.job,
		Deadline: func() time.Time { return s.deadlineOf(r.connection) },
	}.Stream(ctx, w)
}

func (s *service) report(w http.ResponseWriter, request *http.Request) {
	var body struct {
		Outcome cron.Outcome `json:"outcome"`
		Error   string       `json:"error"`
	}
	if err := readBody(w, request, &body); err != nil {
		memberhttp.WriteError(w, http.StatusBadRequest, err.Error())
		return
	}
	if !slices.Contains([]cron.Outcome{cron.Succeeded, cron.Failed, cron.Interrupted}, body.Outcome) {
		memberhttp.WriteError(w, http.StatusBadRequest, fmt.Sprintf("%.40q is not an outcome; send succeeded, failed or interrupted", body.Outcome))
		return
	}
	s.mu.Lock()
	r := s.runs[request.PathValue("id")]
	open := r != nil && r.finish != nil && !r.returned
	if open {
		switch r.returned = true; body.Outcome {
		case cron.Succeeded:
			r.result = nil
		case cron.Failed:
			r.result = fmt.Errorf("%.2000s", body.Error)
		}
		r.finish()
	}
	if s.mu.Unlock(); !open {
		memberhttp.WriteError(w, http.StatusNotFound, "the run is not under way; if it was, it has been recorded as interrupted")
		return
	}
	w.WriteHeader(http.StatusNoContent)
}
