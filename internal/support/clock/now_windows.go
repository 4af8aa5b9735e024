package clock

import (
	"time"

	"golang.org/x/sys/windows"
)

// The system's uptime ticks every 16 ms, so it only sets the origin. Go's own
// monotonic clock counts sleep on Windows.
var boot = time.Now().Add(-windows.DurationSinceBoot())

// Now returns the time since the host started.
func Now() time.Duration { return time.Since(boot) }
