package batonhttp

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/fence"
)

const (
	maxHolds = 512
	maxWait  = time.Minute
	// writeTimeout is how long a line may wait for a caller that does not read.
	writeTimeout = time.Second
)

// holdLine is one line of the stream.
type holdLine struct {
	// State is active, then draining, then ended.
	State string `json:"state"`
	Token int64  `json:"token"`
	// ValidMillis is how long the job may go on if no other line comes.
	ValidMillis int64  `json:"valid_ms"`
	Reason      string `json:"reason,omitempty"`
}

func (e *endpoints) hold(w http.ResponseWriter, r *http.Request) {
	wait, err := time.ParseDuration(cmp.Or(r.URL.Query().Get("wait"), "0"))
	switch refusal := e.refuseCaller(r); {
	case refusal != "":
		writeError(w, http.StatusForbidden, refusal)
		return
	case r.Method != http.MethodGet:
		writeError(w, http.StatusMethodNotAllowed, "a hold is a stream; use GET, or ask /active")
		return
	case e.member.Config().StopTimeout < time.Millisecond:
		// A stop may come at any moment, and would not wait for the time that a line had promised.
		writeError(w, http.StatusConflict, "a hold could promise no time, because --stop-timeout is 0; raise it to what a job needs")
		return
	case err != nil || wait < 0 || wait > maxWait:
		writeError(w, http.StatusBadRequest, "wait is not a time of up to a minute; write one such as 5s")
		return
	}
	select {
	case e.holds <- struct{}{}:
		defer func() { <-e.holds }()
	default:
		writeError(w, http.StatusTooManyRequests, fmt.Sprintf("%d holds are open, which is the limit; close each when its job ends", maxHolds))
		return
	}
	// The server's time limits are for requests that end by themselves.
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Time{})
	_ = control.SetWriteDeadline(time.Now().Add(wait + writeTimeout))

	ctx, cancel := context.WithTimeout(r.Context(), wait)
	defer cancel()
	term, release, state := awaitHold(ctx, e.member)
	if term == nil {
		e.answer(w, false, state)
		return
	}
	finished := false
	defer func() { release(finished) }()
	w.Header().Set(fence.TokenHeader, strconv.FormatInt(term.Token(), 10))
	endAtNginx(w)
	writeHeader(w, http.StatusOK, "application/x-ndjson")
	listening := true
	finished = e.stream(r.Context(), term, func(line holdLine) {
		// A job that does not read still holds.
		if listening {
			_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
			listening = json.NewEncoder(w).Encode(line) == nil && control.Flush() == nil
		}
	})
}

// awaitHold takes a hold. It waits while the role is on its way: to or from this member,
// or with nobody. If it returns no term, the state may name who is active.
func awaitHold(ctx context.Context, m *baton.Member) (term *baton.Term, release func(finished bool), state baton.State) {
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

// stream reports whether the caller let go in time.
func (e *endpoints) stream(ctx context.Context, term *baton.Term, send func(holdLine)) bool {
	config := e.member.Config()
	// A handover may begin at any moment, and then leaves a job only the stop timeout.
	longest := min(config.Lease, config.StopTimeout)
	beat := time.NewTicker(max(longest/4, time.Millisecond))
	defer beat.Stop()
	line, draining := holdLine{State: "active", Token: term.Token()}, term.Context().Done()
	var overdue <-chan time.Time
	var stopBy time.Time
	for {
		_, left := term.Left()
		left = min(left, longest)
		if !stopBy.IsZero() {
			left = min(left, time.Until(stopBy))
		}
		if term.Check() != nil || left <= 0 {
			send(holdLine{State: "ended", Token: term.Token(), Reason: context.Cause(term.Context()).Error()})
			return false
		}
		line.ValidMillis = left.Milliseconds()
		send(line)
		select {
		case <-ctx.Done():
			return true
		case <-draining:
			line.State, line.Reason = "draining", context.Cause(term.Context()).Error()
			draining, stopBy, overdue = nil, time.Now().Add(config.StopTimeout), time.After(config.StopTimeout)
		case <-beat.C:
		case <-overdue:
		case <-term.Done():
		}
	}
}
