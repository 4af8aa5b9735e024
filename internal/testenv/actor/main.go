//go:build linux

// Command actor is a badly behaved service for tests. It and a grandchild, which
// leaves its session, each log an act every few milliseconds.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/baton-ha/baton/internal/support/clock"
)

// lifetime ends an actor that a failing test has left behind.
const lifetime = 15 * time.Minute

func main() {
	path := flag.String("acts", "", "the log of acts")
	drain := flag.Duration("drain", 0, "how long to go on after TERM")
	stubborn := flag.Bool("stubborn", false, "make the grandchild ignore TERM")
	generation := flag.Int("generation", 0, "0 for the command, 1 for its child, 2 for the grandchild")
	flag.Parse()

	acts, err := os.OpenFile(*path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		log.Fatal(err)
	}
	terms := make(chan os.Signal, 1)
	signal.Notify(terms, syscall.SIGTERM)
	if *generation != 1 {
		act(acts)
	}
	if *generation < 2 {
		child := exec.Command(os.Args[0], append(os.Args[1:], fmt.Sprint("-generation=", *generation+1))...)
		child.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		if err := child.Start(); err != nil {
			log.Fatal(err)
		}
	}
	if *generation == 1 {
		return
	}
	for end, ticks := time.After(lifetime), time.Tick(5*time.Millisecond); ; {
		select {
		case <-terms:
			if *generation == 0 || !*stubborn {
				end, terms = time.After(*drain), nil
			}
		case <-ticks:
			act(acts)
		case <-end:
			act(acts)
			return
		}
	}
}

func act(acts *os.File) {
	fmt.Fprintln(acts, "+", os.Getenv("BATON_TOKEN"), os.Getenv("BATON_ID"), os.Getpid(), int64(clock.Now()))
}
