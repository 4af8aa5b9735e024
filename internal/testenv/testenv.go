//go:build linux

// Package testenv runs real servers and processes for tests and benchmarks, and
// breaks them. Everything listens on loopback and dies with the test.
package testenv

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"
)

// waitTimeout is how long a condition may take. It is far above any real wait, so
// that it tests nothing about speed.
const waitTimeout = 45 * time.Second

// buildTimeout allows for an empty cache on a busy machine.
const buildTimeout = 10 * time.Minute

var (
	// scratch holds what the tests of one package share.
	scratch string

	mu       sync.Mutex
	atExit   []func()
	programs = make(map[string]string)
)

// Main runs a package's tests, and then removes what they shared.
func Main(m *testing.M) {
	// Under nohup or a shell's &, children would inherit these as ignored.
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	forgetClusters()
	var err error
	if scratch, err = os.MkdirTemp("", "baton-test-"); err != nil {
		panic(err)
	}
	code := m.Run()
	for _, cleanUp := range slices.Backward(atExit) {
		cleanUp()
	}
	_ = os.RemoveAll(scratch)
	os.Exit(code)
}

// Wait polls until done reports true, and fails the test if it never does.
func Wait(t testing.TB, what string, done func() bool) {
	t.Helper()
	began := time.Now()
	for !done() {
		waited := time.Since(began)
		if waited > waitTimeout {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(min(2*time.Millisecond+waited/20, 100*time.Millisecond))
	}
}

// Receive returns a channel's next value, or the zero value once it is closed, and
// fails the test if neither comes. Like Wait, it is for the test's own goroutine.
func Receive[T any](t testing.TB, what string, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(waitTimeout):
		t.Fatalf("gave up waiting for %s", what)
	}
	return value
}

// Await runs a call that blocks, such as a WaitGroup's Wait, and fails the test if it never returns.
func Await(t testing.TB, what string, call func()) {
	t.Helper()
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		call()
	}()
	Receive(t, what, returned)
}

// Context returns a context for a test's calls. It ends with the test, or long after they should have.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 4*waitTimeout)
	t.Cleanup(cancel)
	return ctx
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// FreeAddress reserves a loopback port for the rest of the process. It is below
// the ephemeral ports, so that no client takes it while its server restarts.
func FreeAddress(t testing.TB) string {
	t.Helper()
	for range 1000 {
		address := "127.0.0.1:" + strconv.Itoa(10000+rand.N(20000))
		// Test processes claim a TCP port by holding the UDP port of that number.
		claim, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		mu.Lock()
		atExit = append(atExit, func() { _ = claim.Close() })
		mu.Unlock()
		if isFree(address) {
			return address
		}
	}
	t.Fatal("found no free port")
	return ""
}

func isFree(address string) bool {
	// A child forked meanwhile would keep the port until its exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	listener, err := net.Listen("tcp", address)
	return err == nil && listener.Close() == nil
}

// Build compiles a main package of this module, once, and returns the program.
func Build(t testing.TB, pkg string, flags ...string) string {
	t.Helper()
	if UseReleased && pkg == "cmd/baton" {
		return Released(t)
	}
	mu.Lock()
	defer mu.Unlock()
	key := fmt.Sprint(pkg, flags)
	if programs[key] == "" {
		program := filepath.Join(scratch, strconv.Itoa(len(programs)), filepath.Base(pkg))
		build := exec.Command("go", append([]string{"build", "-o", program}, flags...)...)
		// As a release is built, so that the two share the compiler's cache.
		if pkg == "cmd/baton" {
			build.Args = append(build.Args, "-tags=urfave_cli_no_template,grpcnotrace")
		}
		if !slices.Contains(flags, "-race") {
			build.Args, build.Env = append(build.Args, "-trimpath"), append(os.Environ(), "CGO_ENABLED=0")
		}
		build.Args = append(build.Args, "github.com/baton-ha/baton/"+pkg)
		outputWithin(t, buildTimeout, build)
		programs[key] = program
	}
	return programs[key]
}

// NeedServer skips a test under -short, which is the only way to go without a server.
func NeedServer(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("this test needs a server, so -short leaves it out")
	}
}

// Source returns the path of a file in this repository.
func Source(name string) string {
	_, here, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(here), "..", "..", name)
}

// ReadSource returns a file of this repository.
func ReadSource(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(Source(name))
	Must(t, err)
	return string(data)
}
