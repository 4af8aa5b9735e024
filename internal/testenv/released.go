//go:build linux

package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// releasedCommit is the last release, whose members must go on sharing groups with this tree's.
const releasedCommit = "0a0d637b4e04b14733b62a1b61987d8c5667f072"

// UseReleased makes Build return the released baton in place of this tree's.
var UseReleased bool

// Released builds baton as it was released, once, from the repository's history.
func Released(t testing.TB) string {
	t.Helper()
	return share(t, "released", func(t testing.TB) string {
		git := func(args ...string) *exec.Cmd {
			return exec.CommandContext(Context(t), "git", append([]string{"-C", Source(".")}, args...)...)
		}
		if out, err := git("cat-file", "-e", releasedCommit+"^{commit}").CombinedOutput(); err != nil {
			t.Fatalf("the released commit %s is not in this clone; the tests need git and the whole history (git fetch --unshallow): %v\n%s", releasedCommit, err, out)
		}
		folder := t.TempDir()
		archive, program := filepath.Join(folder, "source.tar"), filepath.Join(folder, "baton")
		output(t, git("archive", "-o", archive, releasedCommit))
		output(t, exec.Command("tar", "-xf", archive, "-C", folder))
		// With -trimpath, Go's cache knows the packages again in the next run's folder.
		build := exec.Command("go", "build", "-C", folder, "-trimpath", "-buildvcs=false", "-o", program, "./cmd/baton")
		build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
		outputWithin(t, buildTimeout, build)
		return program
	})
}
