package memberhttp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/fence"
)

// writeTimeout is how long a line may wait for a caller that does not read.
const writeTimeout = time.Second

// OpenStream begins an answer of JSON lines. Once send has reported false, it sends no more.
func OpenStream(w http.ResponseWriter) (send func(line any) bool) {
	control, listening := http.NewResponseController(w), true
	// The server's time limits are for requests that end by themselves.
	_ = control.SetReadDeadline(time.Time{})
	endAtNginx(w)
	WriteHeader(w, http.StatusOK, "application/x-ndjson")
	return func(line any) bool {
		if listening {
			_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
			listening = json.NewEncoder(w).Encode(line) == nil && control.Flush() == nil
		}
		return listening
	}
}

type holdLine struct {
	// State is active, then draining, then ended.
	State string `json:"state"`
	Token int64  `json:"token"`
	// ValidMillis is how long the job may go on if no other line comes. UntilMillis is the
	// same end, counted from the request, for a caller that may read the line late.
	ValidMillis int64  `json:"valid_ms"`
	UntilMillis int64  `json:"until_ms"`
	Reason      string `json:"reason,omitempty"`
	// HookMillis, in the first line, is how long a service may take to start a term's work.
	HookMillis int64 `json:"hook_timeout_ms,omitempty"`
}

// Hold tells a caller how long it may act. Whoever makes one must keep the role from being released until Stream returns.
type Hold struct {
	Member *baton.Member
	Term   *baton.Term
	// Began is a time after the caller sent its request.
	Began time.Time
	// Job, if set, ends the hold when it is done. The caller then has the stop timeout to let go.
	Job context.Context
	// Deadline, if set, is a further limit. It may move later, but not once it has passed.
	Deadline func() time.Time
}

var errSilent = errors.New("the service has not answered in time")

// Stream reports whether the caller let go in time, which ends ctx. If not, all that it was promised has run out.
func (h Hold) Stream(ctx context.Context, w http.ResponseWriter) bool {
	term, config := h.Term, h.Member.Config()
	w.Header().Set(fence.TokenHeader, strconv.FormatInt(term.Token(), 10))
	// A job that does not read still holds, so a failure to send changes nothing.
	send := OpenStream(w)
	// A handover may begin at any moment, and then leaves a job only the stop timeout.
	longest := min(config.Lease, config.StopTimeout)
	line, draining := holdLine{State: "active", Token: term.Token(), HookMillis: config.HookTimeout.Milliseconds()}, term.Context().Done()
	end := func(cause error) {
		if line.State != "ended" {
			line = holdLine{State: "ended", Token: term.Token(), Reason: cause.Error()}
			send(line)
		}
	}
	var cancelled <-chan struct{}
	if h.Job != nil {
		cancelled = h.Job.Done()
	}
	// stopBy is set once, by the drain or by the job's end.
	var stopBy time.Time
	for {
		// This comes first, so that a pause here makes the promise shorter and not longer.
		now := time.Now()
		_, left := term.Left()
		left = min(left, longest)
		if !stopBy.IsZero() {
			left = min(left, time.Until(stopBy))
		}
		if h.Deadline != nil {
			left = min(left, h.Deadline().Sub(now))
		}
		if term.Check() != nil || left <= 0 {
			end(cmp.Or(context.Cause(term.Context()), term.Check(), errSilent))
			return false
		}
		if line.State != "ended" {
			line.ValidMillis, line.UntilMillis = left.Milliseconds(), (now.Sub(h.Began) + left).Milliseconds()
			send(line)
			line.HookMillis = 0
		}
		select {
		case <-ctx.Done():
			return true
		case <-draining:
			if draining, stopBy = nil, cmp.Or(stopBy, time.Now().Add(config.StopTimeout)); line.State != "ended" {
				line.State, line.Reason = "draining", context.Cause(term.Context()).Error()
			}
		case <-cancelled:
			cancelled, stopBy = nil, cmp.Or(stopBy, time.Now().Add(config.StopTimeout))
			end(context.Cause(h.Job))
		case <-time.After(max(min(longest/4, left), time.Millisecond)):
		case <-term.Done():
		}
	}
}
