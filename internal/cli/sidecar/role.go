package sidecar

import (
	"net/http"
	"reflect"
	"time"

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
