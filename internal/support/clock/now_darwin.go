package clock

import "golang.org/x/sys/unix"

// On macOS this clock counts sleep.
const systemClock = unix.CLOCK_MONOTONIC
