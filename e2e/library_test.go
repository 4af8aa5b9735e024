//go:build linux

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

func liveHeap() uint64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

// This test runs alone, because it counts the whole process's goroutines.
func TestManyJoinsLeavesAndCancelledWaitsLeakNothing(t *testing.T) {
	server := testenv.StartZooKeeper(t)
	client, err := baton.Open(server.Address, baton.WithLogger(slog.New(slog.DiscardHandler)))
	testenv.Must(t, err)
	defer client.Close()
	run := func(ctx context.Context, group string, work func(context.Context, *baton.Term) error) error {
		member, err := client.Group(group).NewMember(baton.Config{Lease: endless})
		if err != nil {
			return err
		}
		return member.Run(ctx, work)
	}
	limited := testenv.Context(t)
	churn := func(rounds int) {
		for round := range rounds {
			testenv.Must(t, run(limited, "free", func(context.Context, *baton.Term) error { return nil }))
			// The waits end at every stage of joining.
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(round%40)*200*time.Microsecond)
			testenv.Must(t, run(ctx, "held", func(context.Context, *baton.Term) error { return errors.New("a second active") }))
			cancel()
		}
	}
	testenv.Must(t, run(limited, "held", func(ctx context.Context, _ *baton.Term) error {
		churn(100)
		goroutines, heap, watches := runtime.NumGoroutine(), liveHeap(), server.Metric(t, "zk_watch_count")
		churn(repeats(1000))
		testenv.Wait(t, "the goroutines to end", func() bool { return runtime.NumGoroutine() <= goroutines })
		// One watch kept per join would be 180 bytes each.
		if grown := int64(liveHeap() - heap); grown > 100<<10 {
			t.Errorf("the heap grew by %d bytes", grown)
		}
		if now := server.Metric(t, "zk_watch_count"); now > watches+2 {
			t.Errorf("the server's watches went from %d to %d", watches, now)
		}
		assertEqual(t, "the number of ephemeral nodes", server.Metric(t, "zk_ephemerals_count"), 2)
		return ctx.Err()
	}))
}

// steppable builds the library member with a wall clock that USR1 and USR2 move
// by three hours, since a test must not set the machine's.
func steppable(t *testing.T) string {
	root, err := exec.CommandContext(testenv.Context(t), "go", "env", "GOROOT").Output()
	testenv.Must(t, err)
	timeFile := filepath.Join(strings.TrimSpace(string(root)), "src", "time", "time.go")
	source, err := os.ReadFile(timeFile)
	testenv.Must(t, err)
	const reading = "\tsec, nsec, mono := runtimeNow()\n"
	if strings.Count(string(source), reading) != 1 {
		t.Fatal("time.Now has changed; bring this test up to date")
	}
	hook, err := filepath.Abs("../internal/testenv/libmember/step.go")
	testenv.Must(t, err)
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {
		timeFile: writeFile(t, strings.Replace(string(source), reading, reading+"\tsec += WallStep\n", 1)+"\nvar WallStep int64\n"),
		hook: writeFile(t, `package main
			import ("log"; "os"; "os/signal"; "syscall"; "time")
			func init() {
				steps := make(chan os.Signal, 1)
				signal.Notify(steps, syscall.SIGUSR1, syscall.SIGUSR2)
				go func() {
					for step := range steps {
						time.WallStep = map[os.Signal]int64{syscall.SIGUSR1: 3 * 3600, syscall.SIGUSR2: -3 * 3600}[step]
						log.Print("stepped to ", time.WallStep)
					}
				}()
			}`),
	}})
	testenv.Must(t, err)
	return testenv.Build(t, "internal/testenv/libmember", "-overlay", writeFile(t, string(overlay)))
}

// This test runs alone, because it compiles much of the standard library.
func TestWallClockStepsLeaveTheTermAloneAndTokensRising(t *testing.T) {
	z := onZooKeeper(t, sturdy)
	member := steppable(t)
	start := func(id string) (*testenv.Process, io.Writer) {
		cmd := cluster.Command(member, z.Store, sturdy.String(), id, z.Path)
		orders, err := cmd.StdinPipe()
		testenv.Must(t, err)
		p := testenv.Start(t, cmd)
		p.AwaitLog("joined")
		return p, orders
	}
	a, toA := start("a")
	term := z.AwaitNext(testenv.Term{})
	b, toB := start("b")
	for _, step := range []syscall.Signal{syscall.SIGUSR2, syscall.SIGUSR1} {
		a.Signal(step)
		b.Signal(syscall.SIGUSR1 + syscall.SIGUSR2 - step)
		z.AssertLasts(term, 1)
	}
	a.AwaitLog("stepped to 10800")
	b.AwaitLog("stepped to -10800")

	// The tokens go from b's clock to a's, six hours ahead, and back to b.
	for _, holder := range []io.Writer{toA, toB, toA} {
		z.AwaitMembers("a", "b")
		_, err := fmt.Fprintln(holder, "resign")
		testenv.Must(t, err)
		term = z.AwaitNext(term)
	}
	if ahead := time.Until(time.UnixMilli(term.Token)); term.ID != "b" || ahead < 2*time.Hour {
		t.Errorf("%s has a token %v ahead of the time", term.ID, ahead)
	}
}
