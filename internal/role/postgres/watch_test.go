//go:build linux || darwin

package postgres

import (
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/role/postgres/cluster"
)

func TestWhenTheStoresWordIsDoubted(t *testing.T) {
	recovered := time.Now()
	before, after := recovered.Add(-time.Second), recovered.Add(time.Second)
	state := func(beat int64, at time.Time) *cluster.State {
		return &cluster.State{Version: cluster.Version{Term: 5}, Reading: cluster.Reading{Beat: beat, At: at}}
	}
	seen := func(beat int64, writtenAfter, asked time.Time) view {
		return view{Stored: cluster.Stored{State: state(beat, after)}, writtenAfter: writtenAfter, asked: asked}
	}
	restart := baton.Takeover{Recovered: recovered}
	for name, test := range map[string]struct {
		view     view
		state    *cluster.State
		takeover baton.Takeover
		want     cluster.Doubt
	}{
		"a store that loses nothing":        {view{}, state(3, before), baton.Takeover{}, cluster.Trusted},
		"no state":                          {view{}, nil, baton.Takeover{}, cluster.Lost},
		"a loss since":                      {seen(3, after, after), state(3, after), baton.Takeover{Loss: 1}, cluster.Lost},
		"seen to change since the restart":  {seen(3, after, after), state(3, before), restart, cluster.Trusted},
		"changed since the last read":       {seen(2, before, after), state(3, before), restart, cluster.Trusted},
		"not seen to change":                {seen(3, before, after), state(3, after), restart, cluster.Restarted},
		"older than what was seen":          {seen(4, after, after), state(3, after), restart, cluster.Restarted},
		"later only by a clock that is off": {view{}, state(3, recovered.Add(clockSlack/2)), restart, cluster.Restarted},
		"much later by the primary's clock": {view{}, state(3, recovered.Add(2*clockSlack)), restart, cluster.Trusted},
	} {
		if got := test.view.doubtIn(test.state, test.takeover); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}
