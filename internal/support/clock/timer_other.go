//go:build !linux

package clock

func newSystemTimer() systemTimer { return newSteppedTimer() }
