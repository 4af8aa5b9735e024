//go:build linux

package testenv

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"
)

// Ensemble is ZooKeeper servers that reach each other only through relays, so
// that one can be cut off from the others while its clients still reach it.
type Ensemble struct {
	// Servers have the IDs 1, 2 and so on. Observers come last.
	Servers []*ZooKeeper
	// relays holds the relays that carry each server's traffic with its peers.
	relays map[*ZooKeeper][]*Relay
}

// StartEnsemble starts voters and observers, with further lines for each zoo.cfg.
func StartEnsemble(t testing.TB, voters, observers int, lines ...string) *Ensemble {
	t.Helper()
	e := NewEnsemble(t, voters, observers, lines...)
	for _, server := range e.Servers {
		server.Start(t)
	}
	e.Await(t)
	return e
}

// StartReadOnlyEnsemble starts three voters that serve reads without a quorum, and soon notice its loss.
func StartReadOnlyEnsemble(t testing.TB) *Ensemble {
	t.Helper()
	e := NewEnsemble(t, 3, 0, "tickTime=500", "initLimit=40", "syncLimit=8", "maxSessionTimeout=600000",
		"localSessionsEnabled=true", "localSessionsUpgradingEnabled=true")
	for _, server := range e.Servers {
		server.JavaFlags = append(server.JavaFlags, "-Dreadonlymode.enabled=true")
		server.Start(t)
	}
	e.AwaitQuorum(t)
	return e
}

// AwaitQuorum waits until every server serves, and none is read-only.
func (e *Ensemble) AwaitQuorum(t testing.TB) {
	t.Helper()
	Wait(t, "every server to be in the quorum", func() bool {
		return !slices.ContainsFunc(e.Servers, func(z *ZooKeeper) bool { return slices.Contains([]string{"", "read-only"}, z.Mode()) })
	})
}

// NewEnsemble configures the servers without starting them.
func NewEnsemble(t testing.TB, voters, observers int, lines ...string) *Ensemble {
	t.Helper()
	e := &Ensemble{relays: make(map[*ZooKeeper][]*Relay)}
	type ports struct{ quorum, election string }
	size := voters + observers
	// routes[i][j] is where server i finds server j, or listens itself.
	routes := make([][]ports, size)
	for i := range size {
		e.Servers = append(e.Servers, NewZooKeeper(t, lines...))
		e.Servers[i].SetID(t, i+1)
		routes[i] = make([]ports, size)
		for j := range size {
			routes[i][j] = ports{FreeAddress(t), FreeAddress(t)}
		}
	}
	for i, from := range e.Servers {
		for j, to := range e.Servers {
			route, role := routes[i][j], "participant"
			if j >= voters {
				role = "observer"
			}
			from.Configure(t, fmt.Sprintf("server.%d=%s:%s:%s", j+1, route.quorum, Port(route.election), role))
			if i == j {
				from.Configure(t, "peerType="+role)
				continue
			}
			quorum, election := NewRelayAt(t, route.quorum, routes[j][j].quorum), NewRelayAt(t, route.election, routes[j][j].election)
			// A follower retries a refusal from a leader that is not ready, but a relay
			// has already accepted, and its hanging up would start the election again.
			quorum.update(func() { quorum.redialFor = 2 * time.Second })
			// A caller says where to call it back, which must be a relay too.
			election.Edit(func(greeting []byte) []byte {
				return bytes.ReplaceAll(greeting, []byte(routes[i][i].election), []byte(routes[j][i].election))
			})
			e.relays[from] = append(e.relays[from], quorum, election)
			e.relays[to] = append(e.relays[to], quorum, election)
		}
	}
	return e
}

// Port returns the port of host:port.
func Port(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

// SetID writes the server's myid.
func (z *ZooKeeper) SetID(t testing.TB, id int) {
	t.Helper()
	Must(t, os.WriteFile(filepath.Join(z.DataFolder(), "myid"), []byte(strconv.Itoa(id)), 0o600))
}

// Await waits until every server serves.
func (e *Ensemble) Await(t testing.TB) {
	t.Helper()
	for _, server := range e.Servers {
		server.Await(t)
	}
}

// InMode waits for a server that is the "leader", a "follower" or an "observer".
func (e *Ensemble) InMode(t testing.TB, mode string) *ZooKeeper {
	t.Helper()
	found := -1
	Wait(t, "a server in the mode "+mode, func() bool {
		found = slices.IndexFunc(e.Servers, func(z *ZooKeeper) bool { return z.Mode() == mode })
		return found >= 0
	})
	return e.Servers[found]
}

// Addresses returns the client ports of all servers but those given.
func (e *Ensemble) Addresses(except ...*ZooKeeper) []string {
	var addresses []string
	for _, server := range e.Servers {
		if !slices.Contains(except, server) {
			addresses = append(addresses, server.Address)
		}
	}
	return addresses
}

// CutOff silences the traffic between a server and its peers, and returns what heals them.
func (e *Ensemble) CutOff(server *ZooKeeper) (heal func()) {
	for _, relay := range e.relays[server] {
		relay.BlackHole()
	}
	return func() {
		for _, relay := range e.relays[server] {
			relay.Heal()
		}
	}
}
