//go:build linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

// unprivileged returns a function that makes commands of a user who is not root,
// and a copy of baton which that user can run.
func unprivileged(t *testing.T) (command func(string, ...string) *exec.Cmd, baton string) {
	folder := t.TempDir()
	baton = filepath.Join(folder, "baton")
	mustRun(t, exec.Command("install", "-m", "755", program(t), baton))
	mustRun(t, exec.Command("chmod", "755", filepath.Dir(folder)))
	var user *syscall.Credential
	if os.Geteuid() == 0 {
		user = &syscall.Credential{Uid: 65534, Gid: 65534}
		testenv.Must(t, os.Chown(folder, 65534, 65534))
	}
	return func(program string, args ...string) *exec.Cmd {
		cmd := cluster.Command(program, args...)
		cmd.Dir = folder
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: user}
		return cmd
	}, baton
}

// inspectAncestors is a script that prints what it can read of each process between
// itself and the test. A job's keeper is never told the password.
var inspectAncestors = fmt.Sprintf(`pid=$PPID
while [ $pid != %d ]; do
	cat /proc/$pid/environ /proc/$pid/cmdline; echo
	if [ "$(tr '\0' '\n' </proc/$pid/cmdline | sed -n 2p)" != job-keeper ]; then
		true </proc/$pid/mem && state=open || state=closed
		echo "memory $state"
	fi
	pid=$(awk '/^PPid:/ { print $2 }' /proc/$pid/status)
done 2>/dev/null
echo "inspected by $(id -u)."`, os.Getpid())

func TestTheCommandCannotReadThePasswordFromBaton(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t, "requirepass hunter2", "appendonly yes", "appendfsync always")
	plain, secret := "redis://"+server.Address, "redis://:hunter2@"+server.Address
	command, baton := unprivileged(t)
	config := filepath.Join(t.TempDir(), "config")
	testenv.Must(t, os.WriteFile(config, []byte("store: "+secret), 0o644))
	mustRun(t, exec.Command("chmod", "a+rX", "-R", filepath.Dir(config)))
	for name, test := range map[string]struct {
		variable string
		args     []string
	}{
		"auth":     {"BATON_AUTH=:hunter2", []string{"run", "--store", plain}},
		"variable": {"BATON_STORE=" + secret, []string{"lock"}},
		"flag":     {"BATON_ID=a", []string{"run", "--store", secret}},
		"file":     {"BATON_CONFIG=" + config, []string{"run"}},
		"cron":     {"BATON_AUTH=:hunter2", []string{"cron", "run", "--store", plain, "--schedule", "* * * * * ?"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			inspect := func(cmd *exec.Cmd) string {
				cmd.Args = slices.Concat(cmd.Args, test.args, []string{"--"}, shell(`eval "$INSPECT"`))
				// A failure prints these, so they are not the developer's.
				cmd.Env = []string{"PATH=/usr/bin:/bin", "GORACE=atexit_sleep_ms=0", "BATON_GROUP=" + name, "INSPECT=" + inspectAncestors, test.variable}
				p := testenv.Start(t, cmd)
				done := regexp.MustCompile(`inspected by \d+\.`)
				report := p.Stdout
				if name == "cron" {
					report = p.Stderr
				}
				testenv.Wait(t, "the command's report", func() bool { return done.MatchString(report()) })
				p.Signal(syscall.SIGTERM)
				p.ExitCode()
				assertNoSecret(t, "what the command read", report())
				return done.Split(report(), 2)[0]
			}
			assertEqual(t, "the number of processes with closed memory", strings.Count(inspect(command(baton)), "memory closed"), 2)
			if os.Geteuid() == 0 {
				// Root may read any process, and finds the variables blanked.
				assertContains(t, inspect(cluster.Command(baton)), "BATON_GROUP="+name)
			}
		})
	}
}

// Programs in a container write to /proc/1/fd/1, which the kernel closes along with the memory.
func TestAMemberWithNoSecretStaysOpenToItsUser(t *testing.T) {
	t.Parallel()
	command, baton := unprivileged(t)
	script := `readlink "/proc/$(awk '/^PPid:/ { print $2 }' /proc/$PPID/status)/fd/0"`
	store := "--store=file://" + filepath.Join(filepath.Dir(baton), "store")
	p := testenv.Start(t, command(baton, append([]string{"lock", store, "--group=g", "--"}, shell(script)...)...))
	assertEqual(t, "the exit code", p.ExitCode(), 0)
	assertEqual(t, "the member's stdin", p.Stdout(), os.DevNull+"\n")
}

func TestAPasswordDoesNotStayInTheProcessList(t *testing.T) {
	t.Parallel()
	silent := testenv.NewRelay(t, testenv.FreeAddress(t))
	silent.BlackHole()
	at := silent.Address
	for _, args := range [][]string{
		{"run", "--store", "redis://:hunter2@" + at, "--group=g", "--health-http=http://u:hunter2@" + at, "--on-active", "psql 'postgres://u:hunter2@" + at + "/db' -c ''"},
		{"lock", "--store=postgres://" + at + "/db?user=u&password=hunter2", "--group=g", "true"},
		{"cron", "run", "-store", "mysql://u:hunter2@" + at + "/db", "--group=g", "--schedule=@daily", "true"},
		{"task", "worker", "--store", "u:hunter 2@" + at, "--group=g", "true"},
		{"zk", "latch", "--store=u:hunter2@" + at, "/leader", "true"},
		{"watch", "--group=g", "--store", "zk://u:hunter2@" + at},
		{"ui", "--listen=127.0.0.1:0", "--store", "zk://u:hunter2@" + at},
	} {
		p := testenv.Start(t, cluster.Command(program(t), args...))
		testenv.Wait(t, "ps to show "+args[0]+" with its store and no password", func() bool {
			line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", p.PID()))
			return strings.Contains(string(line), at) && !strings.Contains(string(line), "hunter")
		})
		p.Kill()
	}
}
