//go:build linux

package testenv

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// Namespace is a network namespace of one test. It has no way to the host's network.
type Namespace struct {
	t testing.TB
	// pid is that of a process that keeps it.
	pid int
}

// NewNamespace returns a namespace with only a loopback interface. It needs root.
func NewNamespace(t testing.TB) *Namespace {
	t.Helper()
	NeedServer(t)
	if os.Geteuid() != 0 {
		t.Fatal("this test makes network namespaces, so run it as root")
	}
	cmd := exec.Command("sleep", "infinity")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	n := &Namespace{t: t, pid: Start(t, cmd).PID()}
	// A new namespace copies some settings from the host. Without DAD, addresses work at once.
	for _, scope := range []string{"all", "default"} {
		for _, key := range []string{"ipv4/conf/%s/arp_ignore", "ipv4/conf/%s/rp_filter", "ipv4/conf/%s/forwarding", "ipv6/conf/%s/accept_dad"} {
			n.Set(fmt.Sprintf(key, scope), "0")
		}
	}
	n.IP("link set lo up")
	return n
}

func (n *Namespace) path() string { return fmt.Sprintf("/proc/%d/ns/net", n.pid) }

// Enter makes a command run in the namespace, with the PID that it is started with.
func (n *Namespace) Enter(cmd *exec.Cmd) *exec.Cmd {
	entered := exec.Command("nsenter", slices.Concat([]string{"--net=" + n.path(), "--", cmd.Path}, cmd.Args[1:])...)
	entered.Env, entered.Dir = cmd.Env, cmd.Dir
	return entered
}

// IP runs some commands of ip(8), which must succeed, and returns their output.
func (n *Namespace) IP(commands ...string) string {
	n.t.Helper()
	cmd := n.Enter(exec.Command("ip", "-batch", "-"))
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	return output(n.t, cmd)
}

// Do calls a function whose sockets will belong to the namespace.
func (n *Namespace) Do(call func() error) error {
	runtime.LockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	Must(n.t, err)
	defer home.Close()
	there, err := os.Open(n.path())
	Must(n.t, err)
	defer there.Close()
	Must(n.t, unix.Setns(int(there.Fd()), unix.CLONE_NEWNET))
	defer func() {
		Must(n.t, unix.Setns(int(home.Fd()), unix.CLONE_NEWNET))
		runtime.UnlockOSThread()
	}()
	return call()
}

// Set writes a file below the namespace's /proc/sys/net.
func (n *Namespace) Set(key, value string) {
	n.t.Helper()
	Must(n.t, n.Do(func() error { return os.WriteFile("/proc/sys/net/"+key, []byte(value), 0) }))
}

// listenUDP returns a socket for IPv4 and IPv6, which lasts as long as the test.
func (n *Namespace) listenUDP(port int) (conn *net.UDPConn) {
	n.t.Helper()
	Must(n.t, n.Do(func() (err error) { conn, err = net.ListenUDP("udp", &net.UDPAddr{Port: port}); return err }))
	n.t.Cleanup(func() { _ = conn.Close() })
	return conn
}
