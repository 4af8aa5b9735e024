//go:build linux && clients

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/baton-ha/baton/internal/store/filestore"
	"github.com/baton-ha/baton/internal/testenv"
)

// TestClientPython runs the package's own tests, which start sidecars for themselves.
func TestClientPython(t *testing.T) {
	t.Parallel()
	baton := testenv.Build(t, "cmd/baton")
	files, err := filepath.Glob(testenv.Source("clients/python/tests/test_*.py"))
	if err != nil || len(files) == 0 {
		t.Fatalf("found no tests: %v", err)
	}
	for _, file := range files {
		module := strings.TrimSuffix(filepath.Base(file), ".py")
		t.Run(module, func(t *testing.T) {
			t.Parallel()
			out := pythonStep(t, filepath.Dir(file), "env", "PYTHONPATH=..", "BATON_PROGRAM="+baton,
				"/usr/bin/python3", "-B", "-W", "default", "-m", "unittest", module)
			// Python only prints a leaked socket, and an exception that has ended a thread.
			if !regexp.MustCompile(`^\.+\n-+\nRan \d+ tests in \S+\n\nOK\n$`).MatchString(out) {
				t.Errorf("the tests printed more than their result:\n%s", out)
			}
		})
	}
}

func TestClientPythonWheelRunsTheGuide(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	wheel := strings.TrimSpace(pythonStep(t, folder, testenv.Source("scripts/build-wheel"), "dist", "0.0.0+git20261231.abc1234"))
	assertEqual(t, "the wheel", filepath.Base(wheel), "baton_ha-0.0.0+git20261231.abc1234-py3-none-any.whl")
	pythonStep(t, folder, "/usr/bin/python3", "-m", "venv", "venv")
	python := filepath.Join(folder, "venv/bin/python")
	pythonStep(t, folder, python, "-I", "-m", "pip", "install", "--no-index", "--disable-pip-version-check", wheel)

	_, source, _ := strings.Cut(testenv.ReadSource(t, "docs/guides/python.md"), "```python\n")
	source, _, _ = strings.Cut(source, "```")
	assertEqual(t, "the program's length", strings.Count(source, "\n"), 10)
	testenv.Must(t, os.WriteFile(filepath.Join(folder, "billing.py"), []byte(source), 0o600))

	group := []string{"--store", filestore.URL(filepath.Join(folder, "store")), "--group", "billing"}
	baton, env := testenv.Build(t, "cmd/baton"), append(os.Environ(), "BATON_SIDECAR="+testenv.FreeAddress(t))
	start := func(program string, args ...string) *testenv.Process {
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Env = folder, env
		return testenv.Start(t, cmd)
	}
	sidecar, service := start(baton, append([]string{"run"}, group...)...), start(python, "-I", "billing.py")
	awaitOutput(t, service, "invoicing for")
	service.Signal(syscall.SIGTERM)
	assertEqual(t, "the exit code", service.ExitCode(), 0)
	assertEqual(t, "the log", service.Stderr(), "")
	assertContains(t, pythonStep(t, folder, baton, append([]string{"cron", "history"}, group...)...), "invoices", "succeeded")
	sidecar.Signal(syscall.SIGTERM)
	assertEqual(t, "the sidecar's exit code", sidecar.ExitCode(), 0)

	// Under --strict an ignore that is not needed is an error, so types that decay to Any fail this.
	pythonStep(t, folder, "/usr/bin/mypy", "--strict", "--python-executable", python, "billing.py",
		testenv.Source("clients/python/tests/typed_use.py"))
}

// pythonStep returns the output of a command that must succeed.
func pythonStep(t *testing.T, folder, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(testenv.Context(t), program, args...)
	cmd.Dir, cmd.SysProcAttr = folder, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, out)
	}
	return string(out)
}
