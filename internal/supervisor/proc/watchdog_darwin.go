package proc

import "time"

// Watchdog only starts children on macOS, whose kernel cannot be told to kill them.
type Watchdog struct{ *Reaper }

// NewWatchdog never fails.
func NewWatchdog(reaper *Reaper) (*Watchdog, error) { return &Watchdog{reaper}, nil }

// SetDeadline does nothing.
func (*Watchdog) SetDeadline(time.Duration) {}

// Fire does nothing.
func (*Watchdog) Fire() {}

// Sweep does nothing.
func (*Watchdog) Sweep() {}
