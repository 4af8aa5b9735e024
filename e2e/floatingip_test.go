//go:build linux && failover

package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

var floatingAddresses = []string{"10.0.0.50", "10.0.0.51", "fd00::50", "fd00::51"}

// floatingLAN has two hosts for members. Its test fails if both ever answer one probe.
type floatingLAN struct {
	*cluster.Cluster
	t            *testing.T
	lan          *testenv.LAN
	a, b, client *testenv.Host
	// witness sees every host that has an address.
	witness *testenv.Prober
	// command is nil for sidecars.
	command []string
}

func onLAN(t *testing.T, lease time.Duration) *floatingLAN {
	t.Parallel()
	binary, lan := testenv.Build(t, "cmd/baton"), testenv.NewLAN(t)
	lan.StartStore()
	f := &floatingLAN{Cluster: cluster.New(t, binary, testenv.LANStore, lease), t: t, lan: lan, a: lan.Add("a"), b: lan.Add("b"), client: lan.Add("client")}
	f.Flags = []string{"--floating-ip=10.0.0.50/24,10.0.0.51", "--floating-ip=fd00::50/64", "--floating-ip=fd00::51/64", "--health-interval=50ms"}
	f.witness = lan.Add("witness").ProbeAll(2*time.Millisecond, floatingAddresses...)
	t.Cleanup(func() {
		if doubles := f.witness.Doubles(time.Time{}); len(doubles) > 0 {
			t.Errorf("two hosts answered %d probes, first %+v", len(doubles), doubles[0])
		}
	})
	f.command = []string{"sleep", "infinity"}
	return f
}

func onLANWithEachKind(t *testing.T, lease time.Duration, test func(*testing.T, *floatingLAN)) {
	t.Parallel()
	t.Run("command", func(t *testing.T) { test(t, onLAN(t, lease)) })
	t.Run("sidecar", func(t *testing.T) {
		f := onLAN(t, lease)
		f.command, f.Flags = nil, append(f.Flags, "--no-health")
		test(t, f)
	})
}

func (f *floatingLAN) launch(h *testenv.Host, flags ...string) *testenv.Process {
	return f.Launch(h.Name, h.Enter(f.MemberCommand(h.Name, f.command, flags...)))
}

func (f *floatingLAN) join(h *testenv.Host, flags ...string) *testenv.Process {
	f.t.Helper()
	p := f.launch(h, flags...)
	p.AwaitLog("msg=healthy")
	return p
}

// joinBoth makes a active, and b a standby.
func (f *floatingLAN) joinBoth(flagsOfA ...string) {
	f.t.Helper()
	f.join(f.a, flagsOfA...).AwaitLog("msg=active")
	f.witness.Await(f.a)
	f.join(f.b)
}

// operate returns the output of an operator's command, whatever its code.
func (f *floatingLAN) operate(args ...string) string {
	f.t.Helper()
	p := testenv.Start(f.t, f.lan.Switch.Enter(cluster.Command(f.Binary, append(args, "--store", f.Store, "--group", cluster.Group)...)))
	p.ExitCode()
	return p.Stdout() + p.Stderr()
}

func (f *floatingLAN) awaitReport(command, text string) {
	f.t.Helper()
	testenv.Wait(f.t, text+" in the "+command, func() bool { return strings.Contains(f.operate(command), text) })
}

// keeper returns the PID of the process that holds a member's addresses.
func (f *floatingLAN) keeper(h *testenv.Host) int {
	f.t.Helper()
	for _, pid := range testenv.Children(f.Guard(h.Name)) {
		if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid)); string(name) == "baton-address\n" {
			return pid
		}
	}
	f.t.Fatalf("no process holds the addresses of %s", h.Name)
	return 0
}

func (f *floatingLAN) device(h *testenv.Host) string {
	return regexp.MustCompile(`baton-\w+`).FindString(h.IP("link show"))
}

// assertResolves has the client forget the addresses, and find them again.
func (f *floatingLAN) assertResolves(h *testenv.Host) {
	f.t.Helper()
	prober := f.client.Probe(20*time.Millisecond, floatingAddresses...)
	for _, address := range floatingAddresses {
		// Only an answer makes an entry reachable. An announcement that comes first leaves it stale.
		testenv.Wait(f.t, h.Name+" to answer a neighbour for "+address, func() bool {
			f.client.IP("neighbour flush to " + address)
			prober.Await(h)
			return strings.Contains(f.client.IP("neighbour show "+address), h.MAC+" REACHABLE")
		})
	}
}

// assertNothingLeft looks for whatever could make a host answer.
func (f *floatingLAN) assertNothingLeft(h *testenv.Host) {
	f.t.Helper()
	state := h.IP("address show", "neighbour show proxy", "maddress show dev eth0")
	for _, trace := range append([]string{"baton", "ff02::1:ff00:50"}, floatingAddresses...) {
		if strings.Contains(state, trace) {
			f.t.Errorf("%s still has %s:\n%s", h.Name, trace, state)
		}
	}
}

func TestFloatingIPIsAnnouncedAtAHandover(t *testing.T) {
	onLANWithEachKind(t, endless, func(t *testing.T, f *floatingLAN) {
		f.joinBoth()
		// The client sends nothing, so only an announcement can change what it knows.
		for _, address := range floatingAddresses {
			f.client.IP("neighbour replace " + address + " lladdr " + f.a.MAC + " dev eth0 nud stale")
		}
		f.operate("handover")
		f.assertNothingLeft(f.a)
		for _, address := range floatingAddresses {
			testenv.Wait(t, "the announcement of "+address, func() bool { return strings.Contains(f.client.IP("neighbour show "+address), f.b.MAC) })
		}
		f.assertResolves(f.b)

		f.Members["b"].Signal(syscall.SIGTERM)
		assertEqual(t, "the exit code", f.Members["b"].ExitCode(), 0)
		f.assertNothingLeft(f.b)
		f.witness.Await(f.a)
		if log := f.Members["a"].Stderr() + f.Members["b"].Stderr(); regexp.MustCompile(`WARN.*floating`).MatchString(log) {
			t.Errorf("a term's end was taken for a fault:\n%s", log)
		}
	})
}

func TestFloatingIPIsNeverOnTwoHosts(t *testing.T) {
	t.Parallel()
	// Each fault stops some of the holder's processes, and then kills some.
	for name, fault := range map[string]struct{ stop, kill string }{
		"cut off":                   {},
		"member frozen":             {stop: "member"},
		"guard frozen":              {stop: "guard"},
		"both frozen":               {stop: "member guard"},
		"keeper frozen":             {stop: "keeper"},
		"all frozen":                {stop: "member guard keeper"},
		"member killed":             {kill: "member"},
		"guard killed":              {kill: "guard"},
		"both killed":               {stop: "member guard", kill: "guard member"},
		"both killed keeper frozen": {stop: "member guard keeper", kill: "guard member"},
	} {
		t.Run(name, func(t *testing.T) {
			onLANWithEachKind(t, lease, func(t *testing.T, f *floatingLAN) {
				f.joinBoth()
				pids := map[string]int{"member": f.Members["a"].PID(), "guard": f.Guard("a"), "keeper": f.keeper(f.a)}
				if fault.stop+fault.kill == "" {
					f.a.Cut()
				}
				for process := range strings.FieldsSeq(fault.stop) {
					testenv.Must(t, syscall.Kill(pids[process], syscall.SIGSTOP))
				}
				for process := range strings.FieldsSeq(fault.kill) {
					testenv.Must(t, syscall.Kill(pids[process], syscall.SIGKILL))
				}
				f.witness.Await(f.b)
				f.assertNothingLeft(f.a)
				// A member that comes back must not bring the addresses with it.
				f.a.Heal()
				f.Members["a"].Signal(syscall.SIGCONT)
				f.assertResolves(f.b)
				f.assertNothingLeft(f.a)
			})
		})
	}
}

func TestFloatingIPIsCoveredFromItsFirstInstant(t *testing.T) {
	f := onLAN(t, lease)
	// The hook stops all three well before the guard has looked for new process groups.
	member := f.launch(f.a, `--on-active=kill -STOP $(cut -d' ' -f4 /proc/$PPID/stat) $PPID $(cat /proc/$PPID/task/*/children)`)
	testenv.Wait(t, "the hook", func() bool { return testenv.Stat(member.PID())[0] == "T" && len(f.witness.Since(time.Time{})) > 0 })
	f.join(f.b)
	f.witness.Await(f.b)
	f.assertNothingLeft(f.a)
}

func TestFloatingIPDoesNotWaitForAHookThatHangs(t *testing.T) {
	onLANWithEachKind(t, lease, func(t *testing.T, f *floatingLAN) {
		f.joinBoth("--on-standby=echo demoting >&2; sleep infinity", "--hook-timeout=10m")
		f.a.Cut()
		f.witness.Await(f.b)
		f.assertNothingLeft(f.a)
		f.Members["a"].AwaitLog("demoting")
	})
}

func TestFloatingIPCanBeBoundByTheService(t *testing.T) {
	onLANWithEachKind(t, endless, func(t *testing.T, f *floatingLAN) {
		// The server exits if it cannot bind them all.
		server := "redis-server --save '' --protected-mode no --bind " + strings.Join(floatingAddresses, " ")
		if f.command == nil {
			f.Flags = append(f.Flags, "--on-active="+server+" &")
		} else {
			f.command = shell("exec " + server)
		}
		f.joinBoth()
		for _, h := range []*testenv.Host{f.a, f.b} {
			f.witness.Await(h)
			for _, address := range floatingAddresses {
				testenv.Wait(t, "a connection to "+address, func() bool {
					return f.client.Do(func() error {
						conn, err := net.DialTimeout("tcp", net.JoinHostPort(address, "6379"), time.Second)
						if err == nil {
							err = conn.Close()
						}
						return err
					}) == nil
				})
			}
			f.operate("handover")
		}
	})
}

func TestFloatingIPOutlastsACommandThatIsStopping(t *testing.T) {
	f := onLAN(t, endless)
	done := filepath.Join(t.TempDir(), "done")
	f.command = shell(`trap 'echo stopping; until [ -e ` + done + ` ]; do sleep 0.02; done; exit' TERM; echo started; while sleep 0.02; do :; done`)
	f.joinBoth()
	awaitOutput(t, f.Members["a"], "started")
	f.Members["a"].Signal(syscall.SIGTERM)
	awaitOutput(t, f.Members["a"], "stopping")
	f.assertResolves(f.a)
	testenv.Must(t, os.WriteFile(done, nil, 0o600))
	f.witness.Await(f.b)
}

func TestFloatingIPGoesWithACommandThatExits(t *testing.T) {
	f := onLAN(t, endless)
	f.command = shell("exit 3")
	member := f.launch(f.a)
	assertEqual(t, "the exit code", member.ExitCode(), 3)
	f.assertNothingLeft(f.a)
	assertContains(t, f.operate("history"), "the command exited with code 3")
	if strings.Contains(member.Stderr(), "resigning") {
		t.Errorf("the command's exit was taken for the keeper's:\n%s", member.Stderr())
	}
}

func TestFloatingIPIsPutBack(t *testing.T) {
	f := onLAN(t, endless)
	f.joinBoth()
	device := f.device(f.a)
	for _, removal := range []string{"address del 10.0.0.51/32 dev ", "address del fd00::50/128 dev ", "address flush dev ", "link set down dev ", "link del dev "} {
		f.a.IP(removal + device)
		f.witness.Await(f.a)
		testenv.Wait(t, "the device to be up", func() bool { return f.a.IP("link show up dev "+device) != "" })
	}
	f.assertResolves(f.a)
	assertEqual(t, "the number of terms", strings.Count(f.Members["a"].Stderr()+f.Members["b"].Stderr(), "msg=active"), 1)
	// The device that was made again goes as the first would.
	f.Members["a"].Signal(syscall.SIGKILL)
	f.witness.Await(f.b)
	f.assertNothingLeft(f.a)
}

func TestFloatingIPFollowsANewHardwareAddress(t *testing.T) {
	f := onLAN(t, endless)
	f.joinBoth()
	f.client.IP("neighbour replace 10.0.0.50 lladdr " + f.a.MAC + " dev eth0 nud stale")
	f.a.MAC = "02:00:00:00:00:aa"
	f.a.IP("link set eth0 address " + f.a.MAC)
	testenv.Wait(t, "an announcement", func() bool { return strings.Contains(f.client.IP("neighbour show 10.0.0.50"), f.a.MAC) })
	f.assertResolves(f.a)
}

func TestFloatingIPIsGivenUpAtOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fault  func(*floatingLAN)
		reason string
	}{
		"link down":     {func(f *floatingLAN) { f.a.IP("link set eth0 down") }, "the interface eth0 is down"},
		"no carrier":    {func(f *floatingLAN) { f.lan.Switch.IP("link set a0 down") }, "the interface eth0 is down"},
		"link removed":  {func(f *floatingLAN) { f.a.IP("link del eth0") }, "the interface eth0 is "},
		"network left":  {func(f *floatingLAN) { f.a.IP("address del 10.0.0.2/24 dev eth0") }, "no address in the network of 10.0.0.50"},
		"keeper killed": {func(f *floatingLAN) { _ = syscall.Kill(f.keeper(f.a), syscall.SIGKILL) }, "holds the floating address has died"},
	} {
		t.Run(name, func(t *testing.T) {
			// Neither the lease nor the health check can be what ends the term.
			f := onLAN(t, endless)
			f.joinBoth("--health-interval=1h", "--health-rise=1")
			c.fault(f)
			f.witness.Await(f.b)
			f.assertNothingLeft(f.a)
			assertContains(t, f.operate("history"), c.reason)
		})
	}
}

func TestFloatingIPIsNotTakenWithALinkThatIsDown(t *testing.T) {
	f := onLAN(t, endless)
	f.a.IP("link set eth0 down")
	f.launch(f.a, "--interface=eth0")
	f.awaitReport("status", "the interface eth0 is down")
	f.assertNothingLeft(f.a)
	f.a.IP("link set eth0 up", "address add fd00::2/64 dev eth0")
	f.assertResolves(f.a)

	// The check of b has not noticed, so b has to decline.
	f.join(f.b, "--health-interval=1h", "--health-rise=1")
	f.lan.Switch.IP("link set b0 down")
	testenv.Wait(t, "b to lose its carrier", func() bool { return !strings.Contains(f.b.IP("link show eth0"), "state UP") })
	f.Members["a"].Signal(syscall.SIGTERM)
	f.Members["b"].AwaitLog("declining")
	f.assertNothingLeft(f.b)
}

func TestFloatingIPIsFoundUnderStrictSettings(t *testing.T) {
	t.Parallel()
	for _, setting := range []string{"ipv4/conf/all/arp_ignore=1", "ipv4/conf/eth0/arp_ignore=2", "ipv4/conf/all/rp_filter=1", "ipv4/conf/all/arp_filter=1", "ipv6/conf/default/disable_ipv6=1"} {
		t.Run(strings.ReplaceAll(setting, "/", "."), func(t *testing.T) {
			f := onLAN(t, endless)
			key, value, _ := strings.Cut(setting, "=")
			f.a.Set(key, value)
			f.join(f.a).AwaitLog("msg=active")
			f.assertResolves(f.a)
			for _, address := range floatingAddresses {
				f.client.IP("neighbour change " + address + " lladdr " + f.a.MAC + " dev eth0 nud probe")
				testenv.Wait(t, "an answer to a unicast probe", func() bool { return strings.Contains(f.client.IP("neighbour show "+address), "REACHABLE") })
			}
		})
	}
}

func TestFloatingIPIsDefendedAgainstANewcomer(t *testing.T) {
	f := onLAN(t, endless)
	f.join(f.a).AwaitLog("msg=active")
	// An announcement would fail DAD too, but there is none from 3.2 s to 6.3 s after the first.
	time.Sleep(3500 * time.Millisecond)
	f.client.Set("ipv6/conf/eth0/accept_dad", "1")
	f.client.Set("ipv6/conf/eth0/router_solicitation_delay", "0")
	f.client.IP("address add fd00::50/64 dev eth0")
	testenv.Wait(t, "DAD to fail", func() bool { return strings.Contains(f.client.IP("address show dev eth0"), "dadfailed") })
}

func TestFloatingIPSharesAHost(t *testing.T) {
	f := onLAN(t, endless)
	f.join(f.a).AwaitLog("msg=active")
	// A second member of the group, as during an upgrade.
	second := f.Launch("a2", f.a.Enter(f.MemberCommand("a2", f.command)))
	second.AwaitLog("msg=healthy")
	f.operate("handover")
	second.AwaitLog("msg=active")

	const group = "--group=a-name-that-is-longer-than-any-interface-may-have"
	rival := f.Launch("rival", f.a.Enter(f.MemberCommand("rival", f.command, group)))
	assertEqual(t, "the exit code", rival.ExitCode(), 2)
	assertContains(t, rival.Stderr(), "10.0.0.50 is already on "+f.device(f.a)+", for another group")

	// This one is on both interfaces.
	f.Launch("other", f.a.Enter(f.MemberCommand("other", f.command, group, "--floating-ip=fd00::60,10.1.0.60/24")))
	f.client.Probe(20*time.Millisecond, "fd00::60", "10.1.0.60").Await(f.a)
	f.assertResolves(f.a)
}

func TestFloatingIPKeepsAStandbyWithACopyFromStanding(t *testing.T) {
	f := onLAN(t, endless)
	f.join(f.b).AwaitLog("msg=active")
	f.join(f.a)
	f.a.Isolate()
	f.lan.Switch.IP("link set a1 master br1")
	f.a.IP("address add 10.0.0.51/24 dev eth0")
	f.awaitReport("status", "10.0.0.51 is already on eth0")
}

func TestFloatingIPRefusesHandsOff(t *testing.T) {
	f := onLAN(t, endless)
	f.command, f.Flags = nil, append(f.Flags, "--no-health")
	f.joinBoth()
	assertContains(t, f.operate("pause", "--hands-off"), "a sidecar with no floating address")
}

// asNobody runs a member as the unit does, with ambient capabilities and the usual /dev/net/tun.
func (f *floatingLAN) asNobody(capabilities string) *exec.Cmd {
	const script = `mount -t tmpfs -o mode=755 tmpfs /dev/net && mknod -m 666 /dev/net/tun c 10 200 && cp "$0" /dev/net/baton &&
		exec setpriv --reuid=65534 --regid=65534 --clear-groups --inh-caps="$CAPS" --ambient-caps="$CAPS" /dev/net/baton "$@"`
	member := f.MemberCommand("a", f.command)
	cmd := exec.Command("unshare", slices.Concat([]string{"--mount", "--propagation=private", "sh", "-c", script}, member.Args)...)
	cmd.Env, cmd.Dir = append(member.Env, "CAPS="+capabilities), "/"
	return f.a.Enter(cmd)
}

func TestFloatingIPNeedsTwoCapabilities(t *testing.T) {
	f := onLAN(t, lease)
	for _, capabilities := range []string{"-all", "+net_admin", "+net_raw"} {
		member := f.Launch("a", f.asNobody(capabilities))
		assertEqual(t, "the exit code with "+capabilities, member.ExitCode(), 2)
		assertContains(t, member.Stderr(), "CAP_NET_ADMIN and CAP_NET_RAW")
	}
	assertContains(t, f.operate("status"), "has no group")

	granted := regexp.MustCompile(`(?m)^AmbientCapabilities=(.*)`).FindStringSubmatch(testenv.ReadSource(t, "packaging/floating-ip.conf"))[1]
	f.command = shell("grep CapPrm /proc/self/status; exec sleep infinity")
	f.a.Set("ipv6/conf/default/disable_ipv6", "1")
	member := f.Launch("a", f.asNobody(strings.NewReplacer("CAP_", "+", " ", ",").Replace(granted)+",+net_bind_service"))
	f.assertResolves(f.a)
	awaitOutput(t, member, "CapPrm")
	inherited, _ := strconv.ParseUint(strings.Fields(member.Stdout())[1], 16, 64)
	assertEqual(t, "the command's capabilities, of which only CAP_NET_BIND_SERVICE is its own,", inherited, 1<<10)

	f.join(f.b)
	for _, pid := range []int{f.keeper(f.a), f.Guard("a"), member.PID()} {
		testenv.Must(t, syscall.Kill(pid, syscall.SIGSTOP))
	}
	f.witness.Await(f.b)
	f.assertNothingLeft(f.a)
}

func TestFloatingIPRefusesBadInput(t *testing.T) {
	f := onLAN(t, lease)
	f.a.IP("address add 10.2.0.2/24 dev eth0", "address add 10.2.0.3/24 dev eth1", "address add 10.0.0.70/32 dev lo")
	f.Flags = nil
	for flags, want := range map[string]string{
		"--floating-ip=10.0.0.50/24 --interface=eth9": `there is no interface "eth9"; this host has eth0 (10.0.0.0/24, 10.2.0.0/24, fd00::/64) and eth1`,
		"--floating-ip=10.0.0.50/24 --interface=eth1": "10.0.0.50 is outside the networks of eth1 (10.1.0.0/24",
		"--floating-ip=10.0.0.50/24 --interface=lo":   "lo is not an Ethernet interface",
		"--floating-ip=10.9.0.50/8":                   "10.9.0.50 is outside the networks of eth0",
		"--floating-ip=fd01::50/64":                   "fd01::50 is outside the networks of eth0",
		"--floating-ip=10.2.0.50/24":                  "choose one with --interface",
		"--floating-ip=10.0.0.2/24":                   "10.0.0.2 is already on eth0",
		"--floating-ip=10.0.0.70/24":                  "10.0.0.70 is already on lo; stop what put it there",
		"--floating-ip=10.0.0.255/24":                 "stands for the whole network",
		"--floating-ip=fd00::/64":                     "stands for the whole network",
		"--floating-ip=10.0.0.50/33":                  "is not an address",
		"--floating-ip=10.0.0.50,10.0.0.50/24":        "is given twice",
		"--floating-ip=fe80::50/64":                   "cannot float",
		"--floating-ip=fd00::50%eth0":                 "has a zone",
		"--floating-ip=::ffff:10.0.0.50":              "write 10.0.0.50",
		"--interface=eth0":                            "add --floating-ip",
	} {
		member := f.launch(f.a, strings.Fields(flags)...)
		assertEqual(t, "the exit code with "+flags, member.ExitCode(), 2)
		assertContains(t, member.Stderr(), want)
	}
	assertContains(t, f.operate("status"), "has no group")
}
