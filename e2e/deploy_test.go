//go:build linux

package e2e

import (
	"debug/elf"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

func mustRun(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var out strings.Builder
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &out, &out, time.Minute
	testenv.Must(t, cmd.Start())
	// It may be a build with a cold cache.
	defer time.AfterFunc(10*time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	if err := cmd.Wait(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, &out)
	}
	return out.String()
}

func TestFlagsWinOverTheEnvironmentAndThatOverTheFile(t *testing.T) {
	t.Parallel()
	c := onFiles(t, endless)
	config := writeFile(t, "store: "+c.Store+`
group: billing
id: file
priority: 1
advertise: file
log-format: json
metadata: {a: "1,2", b: 3}
command: [sh, -c, 'echo "running as $BATON_ID"; sleep 600']
`)
	cmd := cluster.Command(c.Binary, "run", "--config", config, "--id", "flag")
	cmd.Env = append(cmd.Env, "BATON_ID=variable", "BATON_PRIORITY=2")
	p := c.Launch("flag", cmd)
	awaitOutput(t, p, "running as flag")
	m := c.Status().Members[0]
	assertEqual(t, "the member", fmt.Sprint(m.Priority, " ", m.Address, " ", m.Metadata), "2 file map[a:1,2 b:3]")
	assertContains(t, mustRun(t, cluster.Command(c.Binary, "history", "--config", config)), "flag")
	for line := range strings.Lines(p.Stderr()) {
		assertEqual(t, "that a line is JSON", json.Valid([]byte(line)), true)
	}
	assertRefused(t, c.Baton("run", "--config", writeFile(t, "group: g\nleese: 1s\n")), 2, `line 2: the key "leese" is unknown; did you mean "lease"?`)
	assertRefused(t, c.Baton("run", "--config", writeFile(t, "group: g\nlease: 10\n")), 2, `, key lease: --lease "10" is not`)
	mustRun(t, cluster.Command(c.Binary, "run", "--store", c.Store, "--config", writeFile(t, "group: g\nhealth-http: nonsense\n"), "--health-cmd=true", "true"))
}

func TestAnIdleStandbyLogsNothing(t *testing.T) {
	t.Parallel()
	c := onZooKeeper(t, sturdy)
	c.Join("a")
	term := c.AwaitWhole(testenv.Term{})
	b := joinSidecar(t, c.Cluster, "b", "--health-cmd=true", "--health-interval=100ms")
	b.await("/standby", 200)
	b.AwaitLog("msg=healthy")
	b.AwaitLog("standing by")
	before := b.Stderr()
	c.AssertLasts(term, 0.8)
	assertEqual(t, "the log", b.Stderr(), before)
}

func TestThePackageInstallsAndFailsOver(t *testing.T) {
	z, dist, root := onZooKeeper(t, endless), t.TempDir(), t.TempDir()
	build := exec.Command(testenv.Source("scripts/dist"), dist, "linux/"+runtime.GOARCH)
	build.Env = append(os.Environ(), "VERSION=1.2.3")
	mustRun(t, build)
	mustRun(t, exec.Command("dpkg-deb", "--extract", filepath.Join(dist, "baton_1.2.3_"+runtime.GOARCH+".deb"), root))
	assertContains(t, mustRun(t, exec.Command("tar", "-tf", filepath.Join(dist, "baton_1.2.3_linux_"+runtime.GOARCH+".tar.gz"))), "/baton\n")
	z.Binary = filepath.Join(root, "usr/bin/baton")
	assertContains(t, z.Baton("--version").Stdout(), "1.2.3")
	binary, err := elf.Open(z.Binary)
	testenv.Must(t, err)
	defer binary.Close()
	assertEqual(t, "that the binary is static", binary.Section(".interp"), nil)

	// The members are started as the unit would, with a socket that stands for systemd's.
	unit, err := os.ReadFile(filepath.Join(root, "lib/systemd/system/baton@.service"))
	testenv.Must(t, err)
	assertContains(t, string(unit), "\nUser=baton-%i\n", "\nRestart=always\n", "\nOOMPolicy=continue\n", "\nTimeoutStartSec=infinity\n")
	assertEqual(t, "that an exit code can keep the unit down", strings.Contains(string(unit), "RestartPrevent"), false)
	helper, err := os.ReadFile(filepath.Join(root, "lib/systemd/system/baton-user@.service"))
	testenv.Must(t, err)
	mustRun(t, exec.Command("test", "-x", root+string(regexp.MustCompile(`ExecStart=(\S+)`).FindSubmatch(helper)[1])))
	line := strings.Fields(string(regexp.MustCompile(`ExecStart=(.*)`).FindSubmatch(unit)[1]))
	systemd, err := net.ListenPacket("unixgram", filepath.Join(root, "notify"))
	testenv.Must(t, err)
	defer systemd.Close()
	start := func(id, settings string) *testenv.Process {
		command, _ := json.Marshal(z.Actor())
		args := strings.Fields(strings.ReplaceAll(strings.Join(line[1:], " "), "/etc/baton/%i", root+"/etc/baton/"+id))
		testenv.Must(t, os.WriteFile(args[len(args)-1], fmt.Appendf(nil, "group: billing\nlease: 10m\nid: %s\ncommand: %s\n%s", id, command, settings), 0o600))
		cmd := cluster.Command(root+line[0], args...)
		cmd.Dir, cmd.Env = root, append(cmd.Env, "NOTIFY_SOCKET="+systemd.LocalAddr().String())
		return z.Launch(id, cmd)
	}
	assertRefused(t, start("forgetful", ""), 2, "no store is set")
	for _, id := range []string{"a", "b"} {
		start(id, "store: "+z.Store)
		testenv.Must(t, systemd.SetDeadline(time.Now().Add(time.Minute)))
		message := make([]byte, 100)
		n, _, err := systemd.ReadFrom(message)
		testenv.Must(t, err)
		assertEqual(t, "the notification", string(message[:n]), "READY=1")
	}
	term := z.AwaitWhole(testenv.Term{})
	z.Members[term.ID].Kill()
	z.AwaitWhole(term)

	example := filepath.Join(root, "usr/share/doc/baton/examples/example.yaml")
	assertContains(t, z.Baton("status", "--config", example).Stdout(), "Group:  billing")
}

// unitLines returns the command lines of a key of the packaged unit, as systemd would give them to a shell.
func unitLines(t *testing.T, c *cluster.Cluster, key, config string) (commands []string) {
	for _, line := range regexp.MustCompile(`(?m)^`+key+`=(.*)`).FindAllStringSubmatch(testenv.ReadSource(t, "packaging/baton@.service"), -1) {
		commands = append(commands, "exec "+strings.NewReplacer("/usr/bin/baton", c.Binary, "/etc/baton/%i.yaml", config).Replace(line[1]))
	}
	return commands
}

func TestTheUnitRunsAndReloadsCronAndWorkers(t *testing.T) {
	t.Parallel()
	c, log, folder := onZooKeeper(t, endless).Cluster, newHookLog(t), t.TempDir()
	// configure gives a packaged example this test's store and group, and other values.
	configure := func(name string, replacements ...string) string {
		replacer := strings.NewReplacer(append(replacements, "zk://zk1,zk2,zk3/prod", c.Store+"\nid: "+name+"\nlease: 10m")...)
		saveText(t, filepath.Join(folder, name), replacer.Replace(testenv.ReadSource(t, "packaging/"+name+".yaml")))
		return filepath.Join(folder, name)
	}
	start := func(config string) *testenv.Process {
		return c.Launch(filepath.Base(config), cluster.Command("sh", "-c", unitLines(t, c, "ExecStart", config)[0]))
	}
	reload := func(p *testenv.Process, config string) (last *testenv.Process) {
		for _, line := range unitLines(t, c, "ExecReload", config) {
			cmd := cluster.Command("sh", "-c", line)
			cmd.Env = append(cmd.Env, fmt.Sprint("MAINPID=", p.PID()))
			if last = testenv.Start(t, cmd); last.ExitCode() != 0 {
				break
			}
		}
		return last
	}

	first, second := writeFile(t, "* * * * * ? "+log.note("first")), writeFile(t, "bad")
	config := configure("cron", "/etc/baton/nightly.d", first, "mode: cron", "")
	member := start(config)
	awaitNote(t, log, "cron first")
	configure("cron", "/etc/baton/nightly.d", second, "10s", "20s")
	assertRefused(t, reload(member, config), 2, second+": line 1")
	member.AwaitLog("the old jobs stay")
	saveText(t, second, "* * * * * ? "+log.note("second"))
	assertEqual(t, "the reload's exit code", reload(member, config).ExitCode(), 0)
	awaitNote(t, log, "cron second")
	member.AwaitLog("need a restart: stop-timeout")

	config = configure("task-worker", "thumbs\n", cluster.Group+"\n", "/opt/thumbs/thumbnail", "rev")
	worker := start(config)
	worker.AwaitLog("joined")
	assertEqual(t, "the reload's exit code", reload(worker, config).ExitCode(), 0)
	assertEqual(t, "the result", task(c, "result", "--wait=30s", strings.TrimSpace(task(c, "submit", "abc\n").Stdout())).Stdout(), "cba\n")

	assertRefused(t, c.Baton("run", "--config", config), 2, "use baton start")
	assertRefused(t, c.Baton("start", "--config", writeFile(t, "mode: worker")), 2, "use run, postgres, cron or task-worker")
	assertRefused(t, c.Baton("start", "--config", writeFile(t, "concurrency: 2")), 2, "add 'mode: task-worker'")
}

func TestPackagedGroupsCannotReadEachOthersSecrets(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("only root can make users")
	}
	// The users are made in an /etc of the test's own.
	script := `set -eu; umask 022; cd "$1"; chmod 755 .
		mkdir baton; echo root:x:0:0::/: >passwd; echo root:x:0: >group; cp /etc/ld.so.cache .
		echo BATON_AUTH=:secret >baton/a.env
		echo 'store: redis://user@cache # or redis://:password@cache' >baton/a.yaml
		echo 'store: redis://:secret@cache' >baton/b.yaml
		echo 'store: postgres://db/app?user=c&password=secret' >baton/c.yaml
		mount --bind . /etc
		for group in a b c a; do "$2" $group; done
		for user in baton-a baton-b baton-c; do
			setpriv --reuid $user --regid $user --init-groups sh -c 'cd /etc/baton; echo $0: $(grep -ls . *)' $user
		done`
	cmd := exec.Command("unshare", "--mount", "sh", "-c", script, "sh", t.TempDir(), testenv.Source("packaging/prepare-user"))
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}
	assertEqual(t, "what each user can read", mustRun(t, cmd), "baton-a: a.yaml\nbaton-b: a.yaml b.yaml\nbaton-c: a.yaml c.yaml\n")
}

func TestAnUpgradeNamesTheFilesThatWouldStopAMember(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	for name, text := range map[string]string{
		"systemd/system/baton@cron.service": "ExecStart=/usr/bin/baton cron run --require-store --config /etc/baton/%i.yaml\n",
		"baton/old.yaml":                    "Require_Store: true\r\n",
		"baton/new.yaml":                    "# require-store: true\nstore: localhost\n",
		"baton/one-host.yaml":               "store: 'local'\n",
		"baton/new.env":                     "BATON_REQUIRE_STORE=true\n",
		"passwd":                            "baton:x:999:999::/var/lib/baton:/usr/sbin/nologin\n",
	} {
		path := filepath.Join(root, "etc", name)
		testenv.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		testenv.Must(t, os.WriteFile(path, []byte(text), 0o600))
	}
	cmd := exec.Command("sh", testenv.Source("packaging/postinst"), "configure")
	cmd.Env = append(os.Environ(), "DPKG_ROOT="+root)
	out := mustRun(t, cmd)
	assertContains(t, out, "baton@cron.service", "old.yaml", "baton@one-host keeps the user baton", "the user baton-NAME")
	kept, _ := filepath.Glob(filepath.Join(root, "etc/systemd/system/*.d/*.conf"))
	if len(kept) != 1 || !strings.Contains(kept[0], "baton@one-host.service.d") {
		t.Fatalf("the drop-ins are %q", kept)
	}
	dropIn, err := os.ReadFile(kept[0])
	testenv.Must(t, err)
	assertContains(t, string(dropIn), "\nUser=baton\n")
	assertEqual(t, "that a harmless file is named", strings.Contains(out, "/new."), false)
}

func TestARollingUpdateWithBatonAsProcessOne(t *testing.T) {
	t.Parallel()
	c := onZooKeeper(t, endless)
	pod := func(id string) sidecar {
		address := testenv.FreeAddress(t)
		// The hook and the health check each leave an orphan, which must not stay as a zombie.
		member := c.MemberCommand(id, c.Actor(), "--http", address, "--on-active", "true &", "--health-cmd", "true &", "--health-grace=0s")
		cmd := cluster.Command("unshare", append([]string{"--map-root-user", "--pid", "--mount-proc", "--kill-child"}, member.Args...)...)
		cmd.Env = member.Env
		s := sidecar{c.Launch(id, cmd), t, "http://" + address}
		s.await("/ready", 200)
		return s
	}
	old := []sidecar{pod("old-1"), pod("old-2")}
	term := c.AwaitNext(testenv.Term{})
	for i, leaving := range old {
		pod(fmt.Sprint("new-", i+1)).expect("/active", 503)
		init := testenv.Children(leaving.PID())[0]
		testenv.Wait(t, "no zombie", func() bool {
			children := testenv.Children(init)
			return len(children) == 1 && len(testenv.Children(children[0])) == 2
		})
		testenv.Must(t, syscall.Kill(init, syscall.SIGTERM))
		assertEqual(t, "the exit code", leaving.ExitCode(), 0)
		term = c.AwaitNext(term)
	}
	assertEqual(t, "the active member", term.ID, "new-1")
	c.AwaitMembers("new-1", "new-2")
}
