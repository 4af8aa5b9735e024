package sidecar

import (
	"net/http"
	"reflect"
	"strconv"
	"time"

	"github.com/baton-ha/baton/fence"
	"github.com/baton-ha/baton/internal/memberhttp"
)

type roleLine struct {
	memberhttp.Description
	TimeoutMillis int64 `json:"timeout_ms"`
}

func (a *API) role(w http.ResponseWriter, r *http.Request) {
	send, limit := memberhttp.OpenStream(w), timeout(a.member)
	beat := time.NewTicker(limit / 4)
	defer beat.Stop()
	var last roleLine
	for due := true; ; {
		state := a.member.State()
		line := roleLine{memberhttp.Describe(a.member, state), limit.Milliseconds()}
		if (due || !reflect.DeepEqual(line, last)) && !send(line) {
			return
		}
		var stopping <-chan struct{}
		if last, due = line, false; state.Term != nil {
			stopping = state.Term.Context().Done()
		}
		select {
		case <-state.Changed:
		case <-stopping:
		case <-beat.C:
			due = true
		case <-r.Context().Done():
			return
		}
	}
}

// giveUp is for a service that cannot start its work. Another member may do better.
func (a *API) giveUp(w http.ResponseWriter, r *http.Request) {
	if term := a.member.Term(); term == nil || r.Header.Get(fence.TokenHeader) != strconv.FormatInt(term.Token(), 10) {
		memberhttp.WriteError(w, http.StatusConflict, "the header "+fence.TokenHeader+" does not have the token of a present term of this member")
		return
	}
	a.service.log.Error("giving up the role, because the service could not take it up; see the service's log")
	a.service.backOff(faultService)
	w.WriteHeader(http.StatusNoContent)
}
