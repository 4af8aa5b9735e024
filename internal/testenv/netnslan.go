//go:build linux

package testenv

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

// LANStore is the URL of a LAN's store.
const LANStore = "redis://10.1.0.1:6379"

// LAN is hosts in namespaces, on two bridges. Clients use eth0, in 10.0.0.0/24 and fd00::/64.
// The store is reached by eth1, in 10.1.0.0/24.
type LAN struct {
	// Switch has the bridges, and the store.
	Switch *Namespace
	hosts  int
}

// Host is a machine on a LAN. It answers a Prober at every address that it has.
type Host struct {
	*Namespace
	// MAC is that of eth0.
	Name, MAC string
	lan       *LAN
}

// NewLAN returns a LAN with no hosts.
func NewLAN(t testing.TB) *LAN {
	t.Helper()
	l := &LAN{Switch: NewNamespace(t)}
	// With a querier, the bridge sends a multicast only to the ports that have joined its group.
	l.Switch.IP("link add br0 up type bridge mcast_query_response_interval 1 mcast_querier 1",
		"link add br1 address 02:00:00:00:01:01 up type bridge", "address add 10.1.0.1/24 dev br1")
	return l
}

// StartStore starts the server of LANStore.
func (l *LAN) StartStore() {
	t := l.Switch.t
	t.Helper()
	server := Start(t, l.Switch.Enter(exec.Command("redis-server", "--bind", "10.1.0.1", "--protected-mode", "no",
		"--save", "", "--appendonly", "yes", "--appendfsync", "always", "--dir", t.TempDir())))
	Wait(t, "the store", func() bool { return strings.Contains(server.Stdout(), "Ready to accept connections") })
}

// Add connects a host. The first is 10.0.0.2 and fd00::2.
func (l *LAN) Add(name string) *Host {
	t := l.Switch.t
	t.Helper()
	l.hosts++
	number := l.hosts + 1
	h := &Host{Namespace: NewNamespace(t), Name: name, MAC: fmt.Sprintf("02:00:00:00:00:%02x", number), lan: l}
	l.Switch.IP(
		fmt.Sprintf("link add %s0 up master br0 type veth peer name eth0 address %s netns %d", name, h.MAC, h.pid),
		fmt.Sprintf("link add %s1 up master br1 type veth peer name eth1 netns %d", name, h.pid))
	h.IP("link set eth0 up", "link set eth1 up", fmt.Sprintf("address add 10.0.0.%d/24 dev eth0", number),
		fmt.Sprintf("address add fd00::%d/64 dev eth0", number), fmt.Sprintf("address add 10.1.0.%d/24 dev eth1", number))
	Wait(t, "the links of "+name, func() bool {
		return strings.Count(h.IP("link show")+l.Switch.IP("link show "+name+"0", "link show "+name+"1"), "state UP") == 4
	})
	go answerProbes(h.listenUDP(probePort), name)
	return h
}

// Cut drops all that passes between the host and the store, and leaves its links up.
func (h *Host) Cut() { h.lan.Switch.IP("link set " + h.Name + "1 nomaster") }

// Isolate is Cut for both networks.
func (h *Host) Isolate() {
	h.lan.Switch.IP("link set "+h.Name+"0 nomaster", "link set "+h.Name+"1 nomaster")
}

// Heal undoes Cut and Isolate.
func (h *Host) Heal() {
	h.lan.Switch.IP("link set "+h.Name+"0 master br0", "link set "+h.Name+"1 master br1")
}

// Has reports whether an address is on any of the host's interfaces.
func (h *Host) Has(address string) bool { return h.IP("address show to "+address) != "" }
