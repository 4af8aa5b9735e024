package proc

import (
	"runtime"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

var withheld atomic.Pointer[[]uintptr]

// Withhold keeps ambient capabilities from the children that a Reaper starts. This process keeps them.
func Withhold(capabilities ...uintptr) { withheld.Store(&capabilities) }

// lowerAmbient readies the calling thread for a fork, since each has its own capabilities.
// The goroutine stays on that thread until it calls done.
func lowerAmbient() (done func()) {
	runtime.LockOSThread()
	if capabilities := withheld.Load(); capabilities != nil {
		for _, capability := range *capabilities {
			_ = unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_LOWER, capability, 0, 0) // It fails only if the kernel has none.
		}
	}
	return runtime.UnlockOSThread
}
