//go:build linux

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

// billingDemo is examples/billing/demo, in a copy of the repository that any user can read.
type billingDemo struct {
	*exec.Cmd
	t         *testing.T
	temporary string
}

func newBillingDemo(t *testing.T) billingDemo {
	testenv.NeedServer(t)
	root, err := os.MkdirTemp("", "baton-demo-") //nolint:usetesting // Other users cannot enter a test's own folder.
	testenv.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(root) })
	const layOut = `cp -r --parents examples/billing clients/java scripts packaging/nginx.conf "$1" &&
		cp "$2" "$1/baton" && chmod -R a+rX "$1" && mkdir -m 1777 "$1/a tmp"`
	cp := exec.Command("sh", "-c", layOut, "sh", root, testenv.Build(t, "cmd/baton"))
	cp.Dir = testenv.Source(".")
	if out, err := cp.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	d := billingDemo{cluster.Command("examples/billing/demo", "baton"), t, filepath.Join(root, "a tmp")}
	// The demo must not follow the user's own settings.
	d.Dir, d.Env = root, append(d.Env, "TMPDIR="+d.temporary, "BATON_LEASE=wrong", "PGSSLMODE=wrong")
	return d
}

func (d billingDemo) start() *testenv.Process {
	p := testenv.Start(d.t, d.Cmd)
	// A kill would give it no chance to stop its servers.
	d.t.Cleanup(func() {
		p.Signal(syscall.SIGTERM)
		p.ExitCode()
	})
	return p
}

// await has a limit for each step, since all of them together may take longer than one wait.
func (d billingDemo) await(p *testenv.Process, steps ...string) {
	d.t.Helper()
	for _, step := range steps {
		testenv.Wait(d.t, step, func() bool { return p.Exited() || strings.Contains(p.Stdout(), step) })
		if !strings.Contains(p.Stdout(), step) {
			d.t.Fatalf("the demo ended before %q:\n%s", step, p.Stdout())
		}
	}
}

// processes lists those that run in the demo's folder, as all that it starts do.
func (d billingDemo) processes() (found []string) {
	links, _ := filepath.Glob("/proc/[0-9]*/cwd")
	for _, link := range links {
		if folder, _ := os.Readlink(link); strings.HasPrefix(folder, d.temporary) {
			command, _ := os.ReadFile(filepath.Join(filepath.Dir(link), "cmdline"))
			found = append(found, string(command))
		}
	}
	return found
}

func (d billingDemo) assertNothingIsLeft() {
	d.t.Helper()
	files, err := os.ReadDir(d.temporary)
	testenv.Must(d.t, err)
	if left := d.processes(); len(files)+len(left) > 0 {
		d.t.Errorf("the demo left the files %v and the processes %q", files, left)
	}
}

func TestTheBillingExampleDemoShowsAFailover(t *testing.T) {
	d := newBillingDemo(t)
	p := d.start()
	d.await(p, "Starting", "Posting", "Handing over", "Killing", "OK: ")
	assertEqual(t, "the exit code", p.ExitCode(), 0)
	assertEqual(t, "stderr", p.Stderr(), "")
	terms := regexp.MustCompile(`(app\d) is active`).FindAllStringSubmatch(p.Stdout(), -1)
	if len(terms) != 3 || terms[0][1] == terms[1][1] || terms[1][1] == terms[2][1] {
		t.Errorf("the role did not move twice:\n%s", p.Stdout())
	}
	d.assertNothingIsLeft()
	t.Log(p.Stdout())
}

func TestTheBillingExampleDemoRunsForAnOrdinaryUserAndStopsOnASignal(t *testing.T) {
	d := newBillingDemo(t)
	if os.Geteuid() == 0 {
		const nobody = 65534
		d.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	p := d.start()
	d.await(p, "Starting", "Posting", "Handing over")
	if running := d.processes(); len(running) < 8 {
		t.Fatalf("of its servers, the test sees only %q", running)
	}
	p.Signal(syscall.SIGINT)
	assertEqual(t, "the exit code", p.ExitCode(), 130)
	d.assertNothingIsLeft()
}

func TestTheBillingExampleDemoNamesAMissingPackage(t *testing.T) {
	for program, name := range map[string]string{"curl": "curl", "javac": "default-jdk-headless"} {
		d, path := newBillingDemo(t), t.TempDir()
		programs, _ := filepath.Glob("/usr/bin/*")
		for _, found := range programs {
			if filepath.Base(found) != program {
				testenv.Must(t, os.Symlink(found, filepath.Join(path, filepath.Base(found))))
			}
		}
		d.Env = append(d.Env, "PATH="+path)
		assertOneLine(t, d.start(), 1, "apt-get install "+name)
		d.assertNothingIsLeft()
	}
}
