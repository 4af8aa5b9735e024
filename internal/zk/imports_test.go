//go:build linux

package zk

import (
	"os/exec"
	"strings"
	"testing"
)

func TestOnlyTestsAndBenchmarksImportAnotherZooKeeperClient(t *testing.T) {
	// Imports leaves out those of test files.
	out, err := exec.Command("go", "list", "-tags=bench,interop,soak", "-f", "{{.ImportPath}} {{.Imports}}", "../../...").Output()
	if err != nil || !strings.Contains(string(out), "internal/testenv [") {
		t.Fatalf("go list printed %q: %v", out, err)
	}
	for line := range strings.Lines(string(out)) {
		if pkg, imports, _ := strings.Cut(line, " "); strings.Contains(imports, "go-zookeeper") && !strings.Contains(pkg, "/bench/") {
			t.Errorf("%s imports go-zookeeper", pkg)
		}
	}
}
