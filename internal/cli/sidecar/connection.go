package sidecar

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/memberhttp"
)

var (
	errOtherJobs = errors.New("another process is connected with other jobs; give all processes of a sidecar the same, or give each service its own sidecar and group")
	errHungUp    = errors.New("the service has closed its connection")
	errSilent    = errors.New("the service has not answered its pings")
	errLeft      = errors.New("the service is shutting down")
)

// connection is one process of the service. The service's lock guards all from deadline on.
type connection struct {
	id string
	// open is done once the connection has been dropped.
	open   context.Context
	drop   context.CancelCauseFunc
	offers chan offer

	// deadline is when it will be dropped. No run of it is valid for longer, so a frozen service is not waited for.
	deadline time.Time
	leaving  bool
	runs     int
}

type line struct {
	Type          string `json:"type"`
	Connection    string `json:"connection,omitempty"`
	TimeoutMillis int64  `json:"timeout_ms,omitempty"`
	Reason        string `json:"reason,omitempty"`
}

// connect serves one connection for as long as it lasts.
func (s *service) connect(w http.ResponseWriter, r *http.Request) {
	limit := timeout(s.member)
	c := &connection{id: rand.Text(), offers: make(chan offer)}
	c.open, c.drop = context.WithCancelCause(context.Background())
	defer c.drop(nil)
	specs, jobs, err := readJobs(w, r)
	if err == nil {
		c.deadline = time.Now().Add(limit)
		s.change(func() { err = s.add(c, specs, jobs) })
	}
	if err != nil {
		s.logRefusal(err)
		code := http.StatusBadRequest
		if errors.Is(err, errOtherJobs) {
			code = http.StatusConflict
			// Its client tries again for as long as it runs.
			s.member.SetWarning("a process of its service is refused, because it names other jobs than the one that is connected")
			s.unwarn.Reset(recheck)
		}
		memberhttp.WriteError(w, code, err.Error())
		return
	}
	s.log.Info("the service has connected", "jobs", len(jobs))
	send := memberhttp.OpenStream(w)
	send(line{Type: "connected", Connection: c.id, TimeoutMillis: limit.Milliseconds()})
	cause := s.converse(r.Context(), c, send)
	s.change(func() { s.remove(c, cause) })
	send(line{Type: "closed", Reason: cause.Error()})
}

// logRefusal spares the log a client that tries again and again.
func (s *service) logRefusal(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err.Error() != s.refusal || time.Since(s.refused) > time.Minute {
		s.refusal, s.refused = err.Error(), time.Now()
		s.log.Error("refusing the service's jobs", "error", err)
	}
}

// add needs the lock.
func (s *service) add(c *connection, specs []jobSpec, jobs []cron.Job) error {
	if len(s.connections) > 0 && !slices.Equal(specs, s.specs) {
		return errOtherJobs
	}
	for i := range jobs {
		jobs[i].Do = s.do
	}
	if err := s.scheduler.Replace(jobs...); err != nil {
		return err
	}
	s.connections, s.specs = append(s.connections, c), specs
	return nil
}

// remove needs the lock.
func (s *service) remove(c *connection, cause error) {
	c.drop(cause)
	if s.connections = slices.DeleteFunc(s.connections, func(other *connection) bool { return other == c }); len(s.connections) == 0 {
		_ = s.scheduler.Forget() // That is shorter than the digest which it replaces.
	}
	if c.leaving {
		s.log.Info("the service has disconnected")
	} else {
		s.log.Warn("the service has disconnected", "cause", cause)
	}
}

// converse returns why the connection has ended.
func (s *service) converse(ctx context.Context, c *connection, send func(any) bool) error {
	ping := time.NewTicker(timeout(s.member) / 4)
	defer ping.Stop()
	for listening := true; listening; {
		left := time.Until(s.deadlineOf(c))
		if left <= 0 {
			return errSilent
		}
		select {
		case <-ping.C:
			listening = send(line{Type: "ping"})
		case offer := <-c.offers:
			listening = send(offer)
		case <-time.After(left):
		case <-c.open.Done():
			return context.Cause(c.open)
		case <-ctx.Done():
			return errHungUp
		}
	}
	return errHungUp
}

func (s *service) deadlineOf(c *connection) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return c.deadline
}

// find needs the lock. A connection whose deadline has passed stays lost, as its runs have been taken for ended.
func (s *service) find(r *http.Request) *connection {
	for _, c := range s.connections {
		if c.id == r.PathValue("id") && time.Now().Before(c.deadline) {
			return c
		}
	}
	return nil
}

func answerFor(w http.ResponseWriter, c *connection) {
	if c == nil {
		memberhttp.WriteError(w, http.StatusNotFound, "the connection has been dropped; connect again")
	} else {
		w.WriteHeader(http.StatusNoContent)
	}
}

func (s *service) answerPing(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	c := s.find(r)
	if c != nil {
		c.deadline = time.Now().Add(timeout(s.member))
	}
	s.mu.Unlock()
	answerFor(w, c)
}

// leave begins a clean end of a connection.
func (s *service) leave(w http.ResponseWriter, r *http.Request) {
	var c *connection
	s.change(func() {
		if c = s.find(r); c == nil || c.leaving {
			return
		}
		c.leaving = true
		var ending *baton.Term
		// This comes before the fault, which would make the end unclean. A command with no jobs ends its term by exiting.
		if term := s.member.Term(); term != nil && !s.connected() && (!s.Supervised || s.missing() != "") {
			ending = term
			term.Resign(errLeft)
		}
		go s.dismiss(c, ending)
	})
	answerFor(w, c)
}

// dismiss drops a connection once it is not needed. ending is the term that ends with it, if any.
func (s *service) dismiss(c *connection, ending *baton.Term) {
	// A sidecar checks its service as the term ends. A supervised one must exit first.
	if ending != nil && !s.Supervised {
		select {
		case <-ending.Done():
		case <-c.open.Done():
		}
	}
	if ending != nil {
		s.await(c.open, func() bool { return !s.working })
	} else {
		// No drain limits these runs. They lapse once the connection is dropped.
		ctx, cancel := context.WithTimeout(c.open, s.member.Config().StopTimeout)
		defer cancel()
		s.await(ctx, func() bool { return c.runs == 0 })
	}
	c.drop(errLeft)
}
