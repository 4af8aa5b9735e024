// Package clock reads the clock that leases are counted on. It is monotonic,
// goes on while the host sleeps, and is the same for all processes of a host.
package clock

import (
	"sync/atomic"
	"time"
)

// tolerance is how far Go's wall and monotonic clocks may move apart before
// Quick asks the system again.
const tolerance = 500 * time.Microsecond

// anchor ties one reading of Go's clocks to one of the lease clock.
type anchor struct {
	monotonic time.Time
	wall      int64
	uptime    time.Duration
}

var current atomic.Pointer[anchor]

// Quick is Now, to within a millisecond, without a system call. Go's monotonic
// clock stops while the host sleeps and the wall clock does not, so the system
// need only be asked when the two have moved apart.
func Quick() time.Duration {
	now := time.Now()
	if a := current.Load(); a != nil {
		elapsed := now.Sub(a.monotonic)
		if (time.Duration(now.UnixNano()-a.wall) - elapsed).Abs() < tolerance {
			return a.uptime + elapsed
		}
	}
	uptime := Now()
	// A pause between the two readings would skew every later answer.
	if time.Since(now) < tolerance/4 {
		current.Store(&anchor{monotonic: now, wall: now.UnixNano(), uptime: uptime})
	}
	return uptime
}
