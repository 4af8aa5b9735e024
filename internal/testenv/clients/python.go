//go:build linux

// Package clients gives the command lines of the scenario services: one small program
// for each client of the sidecar, written as a user would write it. Each reads
// BATON_SIDECAR, and takes one of these:
//
//	serve LOG ID JOB_MILLIS  runs listeners and the job "tick" until TERM, and logs their events
//	hold                     takes one hold, and exits with 0 if active, 3 if standby, or 4
//	bench N                  prints the median microseconds of N holds
package clients

import (
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
)

// Python returns the command line of the Python service that uses threads.
func Python(t testing.TB) []string {
	t.Helper()
	return python("with_threads.py")
}

// PythonAsyncio returns the command line of the Python service that uses asyncio.
func PythonAsyncio(t testing.TB) []string {
	t.Helper()
	return python("with_asyncio.py")
}

// env becomes Python, so a signal to the process reaches the service. -B keeps caches out of the tree.
func python(program string) []string {
	return []string{
		"/usr/bin/env", "PYTHONPATH=" + testenv.Source("clients/python"),
		"/usr/bin/python3", "-B", testenv.Source("internal/testenv/clients/python/" + program),
	}
}
