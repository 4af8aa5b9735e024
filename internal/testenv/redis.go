//go:build linux

package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Redis is a server or a sentinel. Its default user needs no password, unless its settings say so.
type Redis struct {
	Address string
	// Process is that of the last start.
	Process *Process

	t               testing.TB
	program, config string
}

// StartRedis starts an empty server for one test, without persistence unless the lines ask for it.
func StartRedis(t testing.TB, lines ...string) *Redis {
	t.Helper()
	return startRedis(t, "redis-server", append([]string{`save ""`, "repl-diskless-sync-delay 0"}, lines...))
}

// StartSentinel starts a sentinel for one test.
func StartSentinel(t testing.TB, lines ...string) *Redis {
	t.Helper()
	return startRedis(t, "redis-sentinel", lines)
}

func startRedis(t testing.TB, program string, lines []string) *Redis {
	t.Helper()
	NeedServer(t)
	folder := t.TempDir()
	r := &Redis{Address: FreeAddress(t), t: t, program: program, config: filepath.Join(folder, "redis.conf")}
	lines = append([]string{"bind 127.0.0.1", "port " + Port(r.Address), `dir "` + folder + `"`}, lines...)
	Must(t, os.WriteFile(r.config, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
	r.Start()
	return r
}

// Start starts a server that has been killed.
func (r *Redis) Start() {
	r.t.Helper()
	r.Process = Start(r.t, exec.Command(r.program, r.config))
	Wait(r.t, r.program, func() bool {
		log := r.Process.Stdout()
		if r.Process.Exited() {
			r.t.Fatalf("%s has exited:\n%s%s", r.program, log, r.Process.Stderr())
		}
		return strings.Contains(log, "Ready to accept connections") || strings.Contains(log, "Sentinel ID is")
	})
}

// Restart kills the server and starts it again. It then has its append-only file or, without
// one, the snapshot of the last SAVE, as after a power cut.
func (r *Redis) Restart() {
	r.t.Helper()
	r.Process.Kill()
	r.Start()
}

// Do returns the reply to a command, which must succeed.
func (r *Redis) Do(words ...string) string {
	r.t.Helper()
	return output(r.t, exec.Command("redis-cli", append([]string{"-e", "-h", "127.0.0.1", "-p", Port(r.Address)}, words...)...))
}
