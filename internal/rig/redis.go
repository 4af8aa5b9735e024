//go:build linux

package rig

import (
	"os/exec"
	"strings"
	"testing"
)

// StartRedis starts an empty server for one test, and returns its address.
func StartRedis(t testing.TB) string {
	t.Helper()
	NeedServer(t)
	address := FreeAddress(t)
	server := Start(t, exec.Command("redis-server", "--bind", "127.0.0.1", "--port", Port(address), "--dir", t.TempDir(), "--save", ""))
	Wait(t, "Redis", func() bool { return strings.Contains(server.Stdout(), "Ready to accept connections") })
	return address
}
