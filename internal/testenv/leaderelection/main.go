//go:build linux

// Command leaderelection is a candidate of client-go's own election. It logs acts while it
// leads, resigns at each line on stdin, and releases and exits on TERM. It is a module of its
// own, which keeps the typed client out of the module graphs of baton's users.
//
//	leaderelection KUBECONFIG NAMESPACE LEASE ID ACTS DURATION RENEW_DEADLINE RETRY
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// lock notes what the package does not tell its caller: that it has read the Lease, and the number of its term.
type lock struct {
	resourcelock.Interface
	joined      func()
	transitions atomic.Int64
}

func (l *lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	defer l.joined()
	return l.Interface.Get(ctx)
}

func (l *lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	l.transitions.Store(int64(record.LeaderTransitions))
	return l.Interface.Update(ctx, record)
}

func main() {
	if len(os.Args) != 9 || os.Args[1] == "" {
		log.Fatal("usage: leaderelection KUBECONFIG NAMESPACE LEASE ID ACTS DURATION RENEW_DEADLINE RETRY")
	}
	id, acts := os.Args[4], must(os.OpenFile(os.Args[5], os.O_WRONLY|os.O_APPEND, 0))
	settings := must(clientcmd.RESTConfigFromKubeConfig(must(os.ReadFile(os.Args[1]))))
	// The default of five requests a second would slow a short retry.
	settings.QPS = -1
	l := &lock{joined: sync.OnceFunc(func() { log.Print("joined") }), Interface: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: os.Args[2], Name: os.Args[3]},
		Client:     must(coordination.NewForConfig(settings)),
		LockConfig: resourcelock.ResourceLockConfig{Identity: id},
	}}
	config := leaderelection.LeaderElectionConfig{
		Lock: l, ReleaseOnCancel: true,
		LeaseDuration: must(time.ParseDuration(os.Args[6])), RenewDeadline: must(time.ParseDuration(os.Args[7])), RetryPeriod: must(time.ParseDuration(os.Args[8])),
	}
	resign := make(chan struct{})
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			resign <- struct{}{}
		}
	}()
	running, stop := signal.NotifyContext(context.Background(), unix.SIGTERM)
	defer stop()
	for running.Err() == nil {
		ctx, cancel := context.WithCancel(running)
		config.Callbacks = leaderelection.LeaderCallbacks{OnStoppedLeading: func() {}, OnStartedLeading: func(ctx context.Context) {
			defer cancel()
			term := l.transitions.Load()
			lead(ctx, resign, func(now int64) { fmt.Fprintln(acts, "+", term, id, os.Getpid(), now) })
		}}
		leaderelection.RunOrDie(ctx, config)
		cancel()
		// Longer than the others' jittered retry, so that one of them takes over.
		select {
		case <-time.After(3 * config.RetryPeriod):
		case <-running.Done():
		}
	}
}

// lead acts until ctx ends, which is all that the package gives its caller to go by.
func lead(ctx context.Context, resign <-chan struct{}, act func(now int64)) {
	for resigning := false; ; {
		// The time comes before the check, so a freeze between them is no overlap.
		var now unix.Timespec
		_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now)
		if ctx.Err() != nil {
			return
		}
		if act(now.Nano()); resigning {
			return
		}
		select {
		case <-resign:
			resigning = true
		case <-time.After(10 * time.Millisecond):
		}
	}
}
