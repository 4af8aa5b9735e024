// Package panics turns a job's panic, or the exit of its goroutine, into an error.
package panics

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// Call returns a job's error, or one that says how else it ended.
func Call(job func() error) error {
	done := make(chan error)
	go func() {
		err := errors.New("its goroutine exited")
		defer func() {
			if value := recover(); value != nil {
				err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
			}
			done <- err
		}()
		err = job()
	}()
	return <-done
}
