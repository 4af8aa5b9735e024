// Package virtual runs tests on virtual time.
package virtual

import (
	"runtime/debug"
	"testing"
	"testing/synctest"
	"time"
)

// Test is synctest's, with a deadline in real time. While a member renews its lease,
// synctest does not see a wait that never ends as a deadlock.
func Test(t *testing.T, test func(*testing.T)) {
	defer time.AfterFunc(2*time.Minute, func() {
		debug.SetTraceback("all")
		panic("gave up waiting for " + t.Name())
	}).Stop()
	synctest.Test(t, test)
}
