//go:build linux

package testenv

import (
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/baton-ha/baton/internal/support/clock"
)

// Curator compiles a Java program of this repository against Debian's Curator, once, and
// returns the arguments that make java run it.
func Curator(t testing.TB, source string) []string {
	t.Helper()
	NeedServer(t)
	jars := Jars(t, "curator-recipes", "curator-framework", "curator-client", "curator-x-discovery",
		"jackson-databind", "jackson-core", "jackson-annotations", "guava", "zookeeper", "slf4j-nop")
	class := strings.TrimSuffix(filepath.Base(source), ".java")
	mu.Lock()
	defer mu.Unlock()
	if programs[source] == "" {
		folder := filepath.Join(scratch, class)
		output(t, exec.Command("javac", "-J-XX:TieredStopAtLevel=1", "-nowarn", "-cp", jars, "-d", folder, Source(source)))
		programs[source] = folder
	}
	return []string{"-cp", programs[source] + ":" + jars, class}
}

// JavaClockOffset is what to add to System.nanoTime, which leaves out the host's sleep, for the log of acts.
func JavaClockOffset(t testing.TB) string {
	var monotonic unix.Timespec
	Must(t, unix.ClockGettime(unix.CLOCK_MONOTONIC, &monotonic))
	return strconv.FormatInt(int64(clock.Now())-monotonic.Nano(), 10)
}
