package memberhttp

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/baton-ha/baton"
)

const maxHolds, maxWait = 512, time.Minute

// Holds answers GET /hold on one port.
type Holds struct {
	member *baton.Member
	from   []netip.Prefix
	open   chan struct{}

	requests                *prometheus.CounterVec
	given, standby, refused prometheus.Counter
}

// NewHolds takes the port's name for the metric, and the networks besides loopback that may call.
func NewHolds(m *baton.Member, port string, from []netip.Prefix) *Holds {
	requests := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "baton_hold_requests_total", Help: "The requests for a hold: given, answered as a standby, or refused.",
		ConstLabels: prometheus.Labels{"group": m.Group().Name(), "id": m.ID(), "port": port},
	}, []string{"result"})
	return &Holds{
		member: m, from: from, open: make(chan struct{}, maxHolds), requests: requests,
		given: requests.WithLabelValues("given"), standby: requests.WithLabelValues("standby"), refused: requests.WithLabelValues("refused"),
	}
}

// Collector returns the count of requests.
func (h *Holds) Collector() prometheus.Collector { return h.requests }

// NoTime says why a member can give no hold at all, or nothing.
func NoTime(m *baton.Member) string {
	// A stop may come at any moment, and would not wait for the time that a line had promised.
	if m.Config().StopTimeout < time.Millisecond {
		return "a hold could promise no time, because --stop-timeout is 0; raise it to what a job needs"
	}
	return ""
}

func (h *Holds) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	began := time.Now()
	refuse := func(code int, message string) {
		h.refused.Inc()
		WriteError(w, code, message)
	}
	wait, err := time.ParseDuration(cmp.Or(r.URL.Query().Get("wait"), "0"))
	switch refusal := h.RefuseCaller(r); {
	case refusal != "":
		refuse(http.StatusForbidden, refusal)
		return
	case r.Method != http.MethodGet:
		refuse(http.StatusMethodNotAllowed, "a hold is a stream; use GET, or ask /active")
		return
	case NoTime(h.member) != "":
		refuse(http.StatusConflict, NoTime(h.member))
		return
	case err != nil || wait < 0 || wait > maxWait:
		refuse(http.StatusBadRequest, "wait is not a time of up to a minute; write one such as 5s")
		return
	}
	select {
	case h.open <- struct{}{}:
		defer func() { <-h.open }()
	default:
		refuse(http.StatusTooManyRequests, fmt.Sprintf("%d holds are open, which is the limit; close each when its job ends", maxHolds))
		return
	}
	// The server's time limits are for requests that end by themselves.
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Time{})
	_ = control.SetWriteDeadline(time.Now().Add(wait + writeTimeout))

	ctx, cancel := context.WithTimeout(r.Context(), wait)
	defer cancel()
	term, release, state := AwaitHold(ctx, h.member)
	if term == nil {
		h.standby.Inc()
		Answer(w, h.member, false, state)
		return
	}
	h.given.Inc()
	finished := false
	defer func() { release(finished) }()
	finished = Hold{Member: h.member, Term: term, Began: began}.Stream(r.Context(), w)
}

// AwaitHold takes a hold. It waits while the role is on its way: to or from this member,
// or with nobody. If it returns no term, the state may name who is active.
func AwaitHold(ctx context.Context, m *baton.Member) (term *baton.Term, release func(finished bool), state baton.State) {
	for {
		if state = m.State(); state.Term != nil {
			if term, release = takeHold(m); term != nil {
				return term, release, state
			}
			state.Term, state.Switching = nil, true
		}
		if !state.Switching {
			return nil, nil, state
		}
		select {
		case <-state.Changed:
		case <-ctx.Done():
			return nil, nil, state
		}
	}
}

// takeHold holds on a goroutine of its own. A handler aborts its request by a panic,
// which inside the hold would make the term's end unclean.
func takeHold(m *baton.Member) (term *baton.Term, release func(finished bool)) {
	held, ended := make(chan *baton.Term), make(chan bool)
	go func() {
		defer close(held)
		_ = m.Hold(context.Background(), func(_ context.Context, term *baton.Term) error { // A refusal shows as a nil term.
			held <- term
			return baton.Outcome{Clean: <-ended}
		})
	}()
	return <-held, func(finished bool) {
		ended <- finished
		<-held
	}
}
