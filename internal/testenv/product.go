//go:build linux

package testenv

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// Product runs a build once for the tests of a package, and returns the path of what it made.
// The name is that of the file or folder, and build returns the command that makes it at a path.
func Product(t testing.TB, name string, build func(path string) *exec.Cmd) string {
	t.Helper()
	NeedServer(t)
	mu.Lock()
	defer mu.Unlock()
	if programs[name] == "" {
		path := filepath.Join(scratch, name)
		outputWithin(t, buildTimeout, build(path))
		programs[name] = path
	}
	return programs[name]
}
