//go:build linux

package testenv

import (
	"crypto/rand"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Jars returns a class path of Debian's Java libraries.
func Jars(t testing.TB, names ...string) string {
	t.Helper()
	var paths []string
	for _, name := range names {
		path := "/usr/share/java/" + name + ".jar"
		if _, err := os.Stat(path); err != nil {
			t.Fatalf("%v; make test installs Debian's packages, and go test -short needs none", err)
		}
		paths = append(paths, path)
	}
	return strings.Join(paths, ":")
}

// ZooKeeper is one server from Debian's package, with stock timing and fsync on.
type ZooKeeper struct {
	// Address is its client port.
	Address string
	// JavaFlags take effect at the next Start.
	JavaFlags []string

	folder  string
	process *Process
}

// NewZooKeeper configures a server, with further lines for its zoo.cfg.
func NewZooKeeper(t testing.TB, lines ...string) *ZooKeeper {
	t.Helper()
	NeedServer(t)
	z := &ZooKeeper{
		Address: FreeAddress(t), folder: t.TempDir(),
		// A server that starts fast matters more here than one that peaks high.
		JavaFlags: []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m"},
	}
	Must(t, os.MkdirAll(z.DataFolder(), 0o700))
	host, port, _ := net.SplitHostPort(z.Address)
	z.Configure(t, append([]string{
		"tickTime=2000", "initLimit=10", "syncLimit=5", "dataDir=" + z.DataFolder(),
		"clientPortAddress=" + host, "clientPort=" + port, "maxClientCnxns=0", "preAllocSize=4096",
		"admin.enableServer=false", "4lw.commands.whitelist=*",
	}, lines...)...)
	t.Cleanup(func() {
		if z.Kill(); t.Failed() && z.process != nil {
			log := z.process.Stderr()
			lines := slices.DeleteFunc(strings.Split(log, "\n"), func(line string) bool { return strings.HasPrefix(line, "\tat ") })
			t.Logf("ZooKeeper %s:\n%s", z.Address, strings.Join(lines[max(0, len(lines)-6):], "\n"))
		}
	})
	return z
}

// StartZooKeeper starts a server for one test, and waits until it serves.
func StartZooKeeper(t testing.TB, lines ...string) *ZooKeeper {
	t.Helper()
	z := NewZooKeeper(t, lines...)
	z.Start(t)
	z.Await(t)
	return z
}

var sharedLines, sharedJavaFlags []string

// ConfigureShared adds to the settings of the shared server, before the tests run.
func ConfigureShared(lines []string, javaFlags ...string) {
	sharedLines, sharedJavaFlags = lines, javaFlags
}

// SharedZooKeeper returns a server that the tests of a package share, and so must not stop.
func SharedZooKeeper(t testing.TB) *ZooKeeper {
	t.Helper()
	return share(t, "zookeeper", func(t testing.TB) *ZooKeeper {
		z := NewZooKeeper(t, sharedLines...)
		z.JavaFlags = append(z.JavaFlags, sharedJavaFlags...)
		z.Start(t)
		z.Await(t)
		// A test with credentials would otherwise make the chroots' parent, and close it to the others.
		admin := z.Admin(t)
		defer admin.session.close()
		admin.Put("/test", "")
		return z
	})
}

// Chroot returns a path that no other test uses.
func Chroot() string { return "/test/" + strings.ToLower(rand.Text()[:10]) }

// Configure appends to zoo.cfg, where the last of two settings wins.
func (z *ZooKeeper) Configure(t testing.TB, lines ...string) {
	t.Helper()
	path := filepath.Join(z.folder, "zoo.cfg")
	old, _ := os.ReadFile(path)
	Must(t, os.WriteFile(path, append(old, strings.Join(lines, "\n")+"\n"...), 0o600))
}

// DataFolder holds the server's snapshots and logs.
func (z *ZooKeeper) DataFolder() string { return filepath.Join(z.folder, "data") }

// Start starts the server without waiting for it.
func (z *ZooKeeper) Start(t testing.TB) {
	t.Helper()
	classes := Jars(t, "zookeeper", "slf4j-simple", "netty-codec", "netty-resolver", "netty-transport-native-unix-common")
	args := append([]string{"-cp", classes, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dzookeeper.jmx.log4j.disable=true"}, z.JavaFlags...)
	args = append(args, "org.apache.zookeeper.server.quorum.QuorumPeerMain", filepath.Join(z.folder, "zoo.cfg"))
	z.process = start(t, exec.Command("java", args...), z.folder)
}

// Await waits until the server serves clients.
func (z *ZooKeeper) Await(t testing.TB) {
	t.Helper()
	Wait(t, "ZooKeeper at "+z.Address, func() bool {
		if z.process.Exited() {
			t.Fatalf("ZooKeeper has exited:\n%s", z.process.Stderr())
		}
		return z.Mode() != ""
	})
}

// Kill ends the server as a crash would.
func (z *ZooKeeper) Kill() {
	if z.process != nil {
		z.process.Kill()
	}
}

// Process returns the running server.
func (z *ZooKeeper) Process() *Process { return z.process }

// Ask sends a four-letter word, and returns nothing if there is no answer.
func (z *ZooKeeper) Ask(word string) string {
	conn, err := net.DialTimeout("tcp", z.Address, time.Second)
	if err != nil {
		return ""
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(2 * time.Second))
	_, _ = io.WriteString(conn, word)
	answer, _ := io.ReadAll(conn)
	return string(answer)
}

var modeLine = regexp.MustCompile(`Mode: (\S+)`)

// Mode returns "standalone", "leader", "follower" or "observer", or nothing if
// the server does not serve.
func (z *ZooKeeper) Mode() string {
	if match := modeLine.FindStringSubmatch(z.Ask("srvr")); match != nil {
		return match[1]
	}
	return ""
}

// Metric returns one of the server's counters, such as zk_watch_count.
func (z *ZooKeeper) Metric(t testing.TB, name string) int {
	t.Helper()
	match := regexp.MustCompile(name + `\t(\d+)`).FindStringSubmatch(z.Ask("mntr"))
	if match == nil {
		t.Fatalf("the server reports no %s", name)
	}
	value, err := strconv.Atoi(match[1])
	Must(t, err)
	return value
}
