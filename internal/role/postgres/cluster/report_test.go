package cluster

import (
	"testing"
	"time"

	"github.com/baton-ha/baton"
)

func TestALagIsShownOnlyWhileItIsFresh(t *testing.T) {
	state, now := healthy(), time.Now()
	state.Reading.At, state.Reading.Standbys = now, map[string]LSN{"b": 990}
	for name, test := range map[string]struct {
		active *baton.Active
		age    time.Duration
		shown  bool
	}{
		"just measured":   {&baton.Active{Token: 10}, time.Second, true},
		"a while ago":     {&baton.Active{Token: 10}, 6 * time.Second, false},
		"in the future":   {&baton.Active{Token: 10}, -time.Hour, false},
		"in another term": {&baton.Active{Token: 11}, 0, false},
		"with no primary": {nil, 0, false},
	} {
		b := NewReport(state, baton.Status{Active: test.active}, now.Add(test.age)).Servers[1]
		if !b.Synchronous || b.Streaming != test.shown || (b.Lag != nil) != test.shown || test.shown && *b.Lag != 10 {
			t.Errorf("%s: got %+v", name, b)
		}
	}
}
