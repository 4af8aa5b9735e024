//go:build linux || darwin

package demo

import (
	"fmt"
	"os"
	"time"

	"github.com/baton-ha/baton/internal/support/clock"
)

// WorkerArgument is the first argument that makes the binary the demo's service.
const WorkerArgument = "demo-worker"

const actInterval = 2 * time.Millisecond

// Work reports an act every 2 ms, knowing nothing of baton, until it is killed.
func Work() error {
	for {
		if _, err := fmt.Println(os.Getenv("BATON_ID"), os.Getenv("BATON_TOKEN"), int64(clock.Now())); err != nil {
			return err
		}
		time.Sleep(actInterval)
	}
}

// parseAct reads a line from a worker as a term of that one act.
func parseAct(line string) (t term, err error) {
	_, err = fmt.Sscan(line, &t.id, &t.token, &t.first)
	t.last = t.first
	return t, err
}
