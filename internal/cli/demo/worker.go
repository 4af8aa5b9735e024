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

// act is one line from a worker.
type act struct {
	id    string
	token int64
	at    time.Duration
}

// Work reports an act every 2 ms, knowing nothing of baton, until it is killed.
func Work() error {
	for {
		if _, err := fmt.Println(os.Getenv("BATON_ID"), os.Getenv("BATON_TOKEN"), int64(clock.Now())); err != nil {
			return err
		}
		time.Sleep(actInterval)
	}
}

func parseAct(line string) (act, error) {
	var a act
	_, err := fmt.Sscan(line, &a.id, &a.token, &a.at)
	return a, err
}
