// Package memberhttp is what a member's two ports share: its state as JSON, and holds.
package memberhttp

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/fence"
)

// RouteHeader is batonhttp's.
const RouteHeader = "Baton-Route"

// StateName returns a member's state in one word.
func StateName(s baton.State) string {
	switch {
	case s.Term != nil:
		return "active"
	case s.Holding:
		return "switching"
	case !s.Joined || !s.Connected:
		return "offline"
	case !s.Healthy:
		return "unhealthy"
	case s.Cordoned:
		return "cordoned"
	}
	return "standby"
}

type holder struct {
	ID      string `json:"id"`
	Address string `json:"address"`
}

// Description is what a member says of itself to a caller.
type Description struct {
	ID     string  `json:"id"`
	State  string  `json:"state"`
	Token  int64   `json:"token,omitempty"`
	Active *holder `json:"active"`

	Reason  string    `json:"reason,omitempty"`
	Since   time.Time `json:"since,omitzero"`
	NextTry time.Time `json:"next_try,omitzero"`
	Warning string    `json:"warning,omitempty"`
}

// Describe takes one of the member's states.
func Describe(m *baton.Member, state baton.State) Description {
	d := Description{ID: m.ID(), State: StateName(state), Warning: state.Warning}
	switch d.State {
	case "unhealthy":
		d.Reason, d.Since, d.NextTry = state.Reason, state.Since, state.NextTry
	case "offline":
		// The store's own error could tell a caller without a login of the store's users and hosts.
		d.Reason = "it has not joined its group, or cannot reach the store; see its log"
	case "cordoned":
		d.Reason = "an operator has cordoned it; /status says who and why"
	}
	if state.Term != nil {
		d.Token, d.Active = state.Term.Token(), &holder{m.ID(), m.Config().Address}
	} else if state.Other != nil {
		d.Active = &holder{state.Other.ID, state.Other.Address}
	}
	return d
}

// Answer sends the member's description, with 200 or 503.
func Answer(w http.ResponseWriter, m *baton.Member, ok bool, state baton.State) {
	d := Describe(m, state)
	if state.Term != nil {
		w.Header().Set(fence.TokenHeader, strconv.FormatInt(d.Token, 10))
	}
	w.Header().Set(RouteHeader, cmp.Or(d.Active, &holder{ID: d.ID}).ID)
	code := http.StatusServiceUnavailable
	if ok {
		code = http.StatusOK
	}
	WriteJSON(w, code, d)
}

// WriteError answers with a message.
func WriteError(w http.ResponseWriter, code int, message string) {
	WriteJSON(w, code, map[string]string{"error": message})
}

// WriteJSON answers with a value.
func WriteJSON(w http.ResponseWriter, code int, body any) {
	WriteHeader(w, code, "application/json")
	_ = json.NewEncoder(w).Encode(body) // A caller that has gone needs no answer.
}

// WriteHeader begins an answer that must be neither cached nor taken for a page.
func WriteHeader(w http.ResponseWriter, code int, contentType string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(code)
}
