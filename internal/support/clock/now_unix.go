//go:build linux || darwin

package clock

import (
	"time"

	"golang.org/x/sys/unix"
)

// Now returns the time since the host started.
func Now() time.Duration {
	var ts unix.Timespec
	if err := unix.ClockGettime(systemClock, &ts); err != nil {
		panic("baton: the system has no monotonic clock: " + err.Error())
	}
	return time.Duration(ts.Nano())
}
