//go:build linux && soak

package e2e

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

var (
	soakFaults = flag.Int("faults", 1000, "how many faults to deal")
	soakSeed   = flag.Uint64("seed", 0, "picks the faults; zero draws a seed")
)

const soakLease = 500 * time.Millisecond

// soak is four supervised members on an ensemble, each with links of its own.
type soak struct {
	*cluster.Cluster
	*rand.Rand
	t        *testing.T
	zoo      zooCluster
	ensemble *testenv.Ensemble
	admin    testenv.Admin
	relays   map[string][]*testenv.Relay
	ids      []string
	// history is shown after a failure.
	history []string
}

func (s *soak) note(format string, args ...any) {
	s.history = append(s.history, time.Now().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

// A fault is dealt to a member, and returns what mends it, or nil.
type soakFault struct {
	weight int
	deal   func(s *soak, id string) (mend func())
}

// The faults of one layer wait for each other, so that member and guard, or a
// majority of servers, are not down together by accident.
var memberFaults = map[string]soakFault{
	"kill the member": {4, func(s *soak, id string) func() { return s.end(id, syscall.SIGKILL) }},
	"stop the member": {3, func(s *soak, id string) func() { return s.end(id, syscall.SIGTERM) }},
	"kill the host":   {2, func(s *soak, id string) func() { s.KillHost(id); return s.end(id, syscall.SIGKILL) }},
	"kill the guard":  {3, (*soak).killGuard},
	"freeze the member": {4, func(s *soak, id string) func() {
		s.Members[id].Signal(syscall.SIGSTOP)
		return func() { s.Members[id].Signal(syscall.SIGCONT) }
	}},
	"freeze the guard": {2, func(s *soak, id string) func() {
		guard := s.Guard(id)
		_ = syscall.Kill(guard, syscall.SIGSTOP)
		return func() {
			if slices.Contains(testenv.Children(s.Members[id].PID()), guard) {
				_ = syscall.Kill(guard, syscall.SIGCONT)
			}
		}
	}},
	"black-hole the member": {4, func(s *soak, id string) func() {
		s.eachRelay(id, (*testenv.Relay).BlackHole)
		return func() { s.eachRelay(id, (*testenv.Relay).Heal) }
	}},
	"reset its connection": {2, func(s *soak, id string) func() { s.eachRelay(id, (*testenv.Relay).Reset); return nil }},
	"lose a reply": {2, func(s *soak, id string) func() {
		s.eachRelay(id, func(r *testenv.Relay) { r.LoseReply("/lease") })
		return nil
	}},
	"delete a node": {4, func(s *soak, _ string) func() {
		// The operator's own server may be down, and the faults go on meanwhile.
		go s.admin.TryDeleteTree(s.zoo.node([]string{"active", "lease", "members", "epoch"}[s.IntN(4)]))
		return nil
	}},
}

var serverFaults = map[string]func(*soak, *testenv.ZooKeeper) (mend func()){
	"kill a server": func(s *soak, server *testenv.ZooKeeper) func() {
		server.Kill()
		return func() { server.Start(s.t) }
	},
	"freeze a server": func(_ *soak, server *testenv.ZooKeeper) func() {
		server.Process().Signal(syscall.SIGSTOP)
		return func() { server.Process().Signal(syscall.SIGCONT) }
	},
	"cut a server off": func(s *soak, server *testenv.ZooKeeper) func() { return s.ensemble.CutOff(server) },
}

func (s *soak) eachRelay(id string, do func(*testenv.Relay)) {
	for _, relay := range s.relays[id] {
		do(relay)
	}
}

func (s *soak) launch(id string) {
	var addresses []string
	s.eachRelay(id, func(r *testenv.Relay) { addresses = append(addresses, r.Address) })
	s.ActorFlags = []string{"-drain", []string{"0s", "100ms", "1h"}[s.IntN(3)]}
	s.Launch(id, s.MemberCommand(id, s.Actor(), "--store="+s.zoo.url(addresses...), "--stop-timeout=700ms"))
	s.Guard(id)
}

func (s *soak) end(id string, sig syscall.Signal) func() {
	s.Members[id].Signal(sig)
	return func() {
		s.Members[id].ExitCode()
		s.launch(id)
	}
}

// killGuard ends the member, unless an earlier fault has let the term's deadline pass. Then it gets a new guard.
func (s *soak) killGuard(id string) func() {
	member := s.Members[id]
	replaced := func() int { return strings.Count(member.Stderr(), "started another guard") }
	before := replaced()
	_ = syscall.Kill(s.Guard(id), syscall.SIGKILL)
	return func() {
		testenv.Wait(s.t, id+" to exit or to replace its guard", func() bool { return member.Exited() || replaced() > before })
		s.end(id, syscall.SIGTERM)()
	}
}

func (s *soak) dealToMember() string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(memberFaults)) {
		names = append(names, slices.Repeat([]string{name}, memberFaults[name].weight)...)
	}
	name, id := names[s.IntN(len(names))], s.Latest().ID
	if s.IntN(4) == 0 {
		id = s.ids[s.IntN(len(s.ids))]
	}
	mend := memberFaults[name].deal(s, id)
	lasts := time.Duration(s.Int64N(int64(soakLease * 3 / 2)))
	s.note("%s %s, for %v", name, id, lasts)
	time.Sleep(lasts)
	if mend != nil {
		mend()
	}
	return name
}

// soakRand logs the flag that repeats its numbers.
func soakRand(t *testing.T) *rand.Rand {
	seed := *soakSeed
	if seed == 0 {
		seed = rand.Uint64N(1 << 32)
	}
	t.Logf("-seed %d", seed)
	return rand.New(rand.NewPCG(seed, 0))
}

func TestSoak(t *testing.T) {
	s := &soak{Rand: soakRand(t), t: t, ids: []string{"a", "b", "c", "d"}, relays: make(map[string][]*testenv.Relay)}
	defer func() {
		if t.Failed() {
			t.Logf("the last faults:\n%s", strings.Join(s.history[max(len(s.history)-10, 0):], "\n"))
		}
	}()
	s.ensemble = testenv.StartEnsemble(t, 3, 1)
	s.zoo = zooCluster{chroot: testenv.Chroot()}
	s.Cluster = cluster.New(t, testenv.Build(t, "cmd/baton"), s.zoo.url(s.ensemble.Addresses()...), soakLease)
	s.admin = s.ensemble.Servers[3].Admin(t)
	for _, id := range s.ids {
		for _, address := range s.ensemble.Addresses() {
			s.relays[id] = append(s.relays[id], testenv.NewRelay(t, address))
		}
		s.launch(id)
	}

	dealt := make(map[string]int)
	count := 0
	dealToMember := func() {
		name := s.dealToMember()
		dealt[name]++
		// These two may find nothing to act on, so they come on top of the count.
		if name != "lose a reply" && name != "delete a node" {
			count++
		}
	}
	for count < *soakFaults {
		// Every round must find the group working again by itself.
		s.AwaitActAfter(clock.Now())
		testenv.Must(t, testenv.Judge(s.Terms()))
		if s.IntN(25) > 0 {
			dealToMember()
			continue
		}
		s.ensemble.Await(t)
		name, server := slices.Sorted(maps.Keys(serverFaults))[s.IntN(len(serverFaults))], s.ensemble.Servers[s.IntN(4)]
		if s.IntN(3) == 0 {
			server = s.ensemble.InMode(t, "leader")
		}
		s.note("%s at %s", name, server.Address)
		mend := serverFaults[name](s, server)
		dealt[name]++
		count++
		for range s.IntN(6) {
			dealToMember()
		}
		mend()
	}
	s.AwaitActAfter(clock.Now())
	testenv.Must(t, testenv.Judge(s.Terms()))
	t.Logf("%d terms and no overlap through these faults: %v", len(s.Terms()), dealt)
}
