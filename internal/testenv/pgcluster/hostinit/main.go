//go:build linux

// Command hostinit is to a test's host what init is to a real one. It starts the commands that arrive
// on its input, and adopts their orphans, so that every process of the host stays below it.
// It kills them all when its input ends, as it does even if the test is killed.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/baton-ha/baton/internal/testenv"
)

type request struct {
	Args, Env []string
	Dir, Log  string
	User      *syscall.Credential
}

func main() {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		log.Fatal(err)
	}
	exits := make(chan os.Signal, 1)
	// A report to a test that has died must not end this process.
	signal.Notify(exits, syscall.SIGCHLD, syscall.SIGPIPE)
	requests := make(chan request)
	go func() {
		defer close(requests)
		for input := json.NewDecoder(os.Stdin); ; {
			var r request
			if input.Decode(&r) != nil {
				return
			}
			requests <- r
		}
	}()
	for {
		select {
		case <-exits:
			reap()
		case r, open := <-requests:
			if !open {
				killAll()
				return
			}
			fmt.Println("started", start(r), 0)
		}
	}
}

// start returns 0 if the command could not be started.
func start(r request) int {
	output, err := os.OpenFile(r.Log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		log.Print(err)
		return 0
	}
	defer output.Close()
	nothing, _ := os.Open(os.DevNull)
	defer nothing.Close()
	pid, err := syscall.ForkExec(r.Args[0], r.Args, &syscall.ProcAttr{
		Dir: r.Dir, Env: r.Env, Files: []uintptr{nothing.Fd(), output.Fd(), output.Fd()},
		Sys: &syscall.SysProcAttr{Setsid: true, Credential: r.User},
	})
	if err != nil {
		fmt.Fprintln(output, r.Args[0], err)
	}
	return pid
}

// reap reports whether any child is left.
func reap() bool {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 {
			return err != syscall.ECHILD
		}
		fmt.Println("exited", pid, status.ExitStatus())
	}
}

func killAll() {
	for reap() {
		for _, pid := range testenv.Children(os.Getpid()) {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		time.Sleep(time.Millisecond)
	}
}
