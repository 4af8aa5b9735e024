package proc

import (
	"context"
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestKillAllLeavesNothingOfATreeThatKeepsForking(t *testing.T) {
	reaper, err := NewReaper()
	if err != nil {
		t.Fatal(err)
	}
	// Each hop starts the next in a new session and exits, up to a bound.
	const script = `hop='[ "$1" -gt 0 ] && setsid sh -c "$0" "$0" $(($1 - 1)) &'
		sh -c "$hop" "$hop" 2000
		for i in 1 2 3; do (setsid sh -c 'trap "" TERM; sleep 100 & sleep 100' &); done
		echo >/proc/$$/fd/$1; sleep 100`
	defer func(old func() bool) { kernelListsChildren = old }(kernelListsChildren)
	for _, lists := range []bool{kernelListsChildren(), false} {
		kernelListsChildren = func() bool { return lists }
		// Every descendant inherits the pipe, so it closes only when all are dead.
		alive, held, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		if _, err := unix.FcntlInt(held.Fd(), unix.F_SETFD, 0); err != nil {
			t.Fatal(err)
		}
		child, err := reaper.Start(Spec{Path: "/bin/sh", Args: []string{"sh", "-c", script, "sh", fmt.Sprint(held.Fd())}, Env: os.Environ()})
		if err != nil {
			t.Fatal(err)
		}
		held.Close()
		if _, err := alive.Read(make([]byte, 1)); err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		err = reaper.KillAll(ctx, child.PID)
		cancel()
		_ = alive.SetReadDeadline(time.Now().Add(time.Second))
		if _, readErr := io.ReadAll(alive); err != nil || readErr != nil || child.Code != 137 {
			t.Errorf("with lists %v: KillAll %v, pipe %v, exit code %d", lists, err, readErr, child.Code)
		}
		alive.Close()
	}
}
