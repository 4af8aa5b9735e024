//go:build linux

package e2e

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/testenv"
)

// TestEnsemble shares three voters and an observer among its cases, in turn, and
// runs alone, because four servers fill the machine.
func TestEnsemble(t *testing.T) {
	program(t)
	ensemble := testenv.StartEnsemble(t, 3, 1)
	for _, c := range []struct {
		name  string
		lease time.Duration
		test  func(*testing.T, *testenv.Ensemble, zooCluster)
	}{
		{"doctor", lease, doctorOnAnEnsemble},
		{"nodes deleted by hand", lease, nodesDeletedByHand},
		{"the active's follower is cut off", lease, serverCutOff("follower")},
		{"the active's observer is cut off", lease, serverCutOff("observer")},
		{"the active's leader is cut off", lease, serverCutOff("leader")},
		{"each follower goes silent", sturdy, followersGoSilent},
		{"the quorum is lost for three leases", lease, quorumLost},
		{"the leader is killed again and again", 10 * time.Second, leaderKilled},
	} {
		t.Run(c.name, func(inner *testing.T) {
			ensemble.Await(inner)
			z := onServer(inner, ensemble.Servers[0], c.lease)
			z.Store = z.url(ensemble.Addresses()...)
			c.test(inner, ensemble, z)
		})
	}
}

func nodesDeletedByHand(t *testing.T, _ *testenv.Ensemble, z zooCluster) {
	admin := z.server.Admin(t)
	z.JoinThree()
	for _, node := range []string{"active", "the holder's registration", "lease", "members", ""} {
		z.AwaitMembers("a", "b", "c")
		term := z.AwaitActAfter(clock.Now())
		if node == "the holder's registration" {
			seats, _, err := admin.Children(z.node("members"))
			testenv.Must(t, err)
			node = "members/" + seats[slices.IndexFunc(seats, func(s string) bool { return strings.HasPrefix(s, term.ID+",") })]
		}
		admin.DeleteTree(z.node(node))
		z.AwaitWhole(term)
	}
	assertOneSeatEach(t, z, "a", "b", "c")
}

func serverCutOff(mode string) func(*testing.T, *testenv.Ensemble, zooCluster) {
	return func(t *testing.T, e *testenv.Ensemble, z zooCluster) {
		island := e.InMode(t, mode)
		z.Store, z.ActorFlags = z.url(e.Addresses(island)...), []string{"-drain=1h"}
		term, reader := z.JoinThree("--store="+z.url(island.Address)), island.Admin(t)

		heal := e.CutOff(island)
		defer heal()
		if exists, _, err := reader.Exists(z.node("active")); !exists || err != nil {
			t.Fatalf("the server that is cut off should still answer reads, but said %v, %v", exists, err)
		}
		if next := z.AwaitNext(term); next.ID == "a" {
			t.Error("the member on the minority's side took over")
		}
		z.AssertGone(term)
		heal()
		assertStandsAgain(t, z.Cluster)
	}
}

func followersGoSilent(t *testing.T, e *testenv.Ensemble, z zooCluster) {
	// The leader is left out, so that the member is always on a server that gets frozen.
	leader := e.InMode(t, "leader")
	a := z.Join("a", "--store="+z.url(e.Addresses(leader)...), "--log-level=debug")
	term := z.AwaitWhole(testenv.Term{})
	for range 3 {
		_, latest, _ := strings.Cut(a.Stderr()[strings.LastIndex(a.Stderr(), "connected to ZooKeeper"):], "server=")
		server := e.Servers[slices.IndexFunc(e.Servers, func(s *testenv.ZooKeeper) bool { return strings.HasPrefix(latest, s.Address) })]
		func() {
			server.Process().Signal(syscall.SIGSTOP)
			defer server.Process().Signal(syscall.SIGCONT)
			z.AssertLasts(term, 1.1)
		}()
	}
}

func quorumLost(t *testing.T, e *testenv.Ensemble, z zooCluster) {
	z.ActorFlags = []string{"-drain=1h"}
	term := z.JoinThree()
	e.Servers[0].Kill()
	e.Servers[1].Kill()
	lost := clock.Now()
	time.Sleep(3 * lease)
	z.AssertGone(term)
	if last := z.Latest(); last.Last > lost+lease {
		t.Errorf("%s acted %v after the quorum was lost", last.ID, last.Last-lost)
	}
	e.Servers[0].Start(t)
	e.Servers[1].Start(t)
	z.AwaitNext(term)
	z.AwaitMembers("a", "b", "c")
}

func leaderKilled(t *testing.T, e *testenv.Ensemble, z zooCluster) {
	term := z.JoinThree()
	for range repeats(20) {
		leader := e.InMode(t, "leader")
		leader.Kill()
		e.InMode(t, "leader")
		leader.Start(t)
		e.Await(t)
	}
	z.AssertLasts(term, 1)
}

type checkup struct {
	Servers          []store.Server
	Quorum           store.Quorum
	Session          int `json:"session_timeout_ms"`
	ShortestLease    int `json:"shortest_lease_ms"`
	Warnings, Unseen []string
	Error            string
}

func (c checkup) roles() string {
	var roles []string
	for _, server := range c.Servers {
		roles = append(roles, server.Role)
	}
	slices.Sort(roles)
	return strings.Join(roles, ",")
}

func doctor(t *testing.T, z zooCluster, code int, args ...string) (report checkup) {
	t.Helper()
	p := z.Baton(append([]string{"doctor", "--json"}, args...)...)
	assertEqual(t, "the exit code after "+p.Stderr(), p.ExitCode(), code)
	testenv.Must(t, json.Unmarshal([]byte(p.Stdout()), &report))
	return report
}

// withoutWords returns a slow way to a server, on which no four-letter word works.
// ZooKeeper's own setting always allows srvr.
func withoutWords(t *testing.T, server *testenv.ZooKeeper) string {
	relay := testenv.NewRelay(t, server.Address)
	relay.Delay(25 * time.Millisecond)
	relay.Edit(func(first []byte) []byte {
		if !bytes.HasPrefix(first, []byte{0}) {
			return nil
		}
		return first
	})
	return relay.Address
}

func doctorOnAnEnsemble(t *testing.T, e *testenv.Ensemble, z zooCluster) {
	report := doctor(t, z, 0, "--lease=1m")
	assertEqual(t, "the roles", report.roles(), "follower,follower,leader,observer")
	assertEqual(t, "the quorum", report.Quorum, store.Quorum{Rule: "majority", Voters: 3, MayFail: 1, SeenUp: 3})
	assertEqual(t, "the session timeout", report.Session, 40_000)
	assertContains(t, strings.Join(report.Warnings, "\n"), "maxSessionTimeout")
	assertContains(t, z.Baton("doctor").Stdout(), "1 of 3 voters may fail", "Write latency:", "Shortest lease:")

	var wordless []string
	for _, server := range e.Servers[1:] {
		wordless = append(wordless, withoutWords(t, server))
	}
	report = doctor(t, z, 0, "--lease=200ms", "--store="+z.url(append(wordless, testenv.FreeAddress(t))...))
	assertEqual(t, "the roles", report.roles(), "down,not probed,observer,voter,voter")
	assertEqual(t, "the quorum", report.Quorum, store.Quorum{Rule: "majority", Voters: 3, MayFail: 1, SeenUp: 2})
	assertContains(t, strings.Join(report.Unseen, "\n"), "who leads", "the state of server 1")
	assertContains(t, strings.Join(report.Warnings, "\n"), "is not serving", "too short for this latency")
	if report.ShortestLease < 500 {
		t.Errorf("a round trip of 50 ms supports a lease of %d ms", report.ShortestLease)
	}
	assertEqual(t, "the number of nodes left behind", len(z.server.Admin(t).Tree(z.chroot)), 0)
}

func TestDoctorWarnsOfAnEvenSizeAndSeesAReadOnlyServer(t *testing.T) {
	ensemble := testenv.NewEnsemble(t, 2, 0)
	for _, server := range ensemble.Servers {
		server.JavaFlags = append(server.JavaFlags, "-Dreadonlymode.enabled=true")
		server.Start(t)
	}
	ensemble.InMode(t, "follower")
	z := onServer(t, ensemble.InMode(t, "leader"), lease)
	z.Store = z.url(ensemble.Addresses()...)
	assertContains(t, strings.Join(doctor(t, z, 0).Warnings, "\n"), "an even size of 2", "one server's failure")

	ensemble.Servers[0].Kill()
	ensemble.InMode(t, "read-only")
	report := doctor(t, z, 1)
	assertEqual(t, "the roles", report.roles(), "down,read-only")
	assertContains(t, strings.Join(report.Unseen, "\n"), "size and quorum", "write latency")

	survivor := ensemble.Servers[1]
	survivor.Kill()
	survivor.Configure(t, "localSessionsEnabled=true")
	survivor.Start(t)
	survivor.Await(t)
	assertEqual(t, "the role, without words", doctor(t, z, 1, "--store="+withoutWords(t, survivor)).roles(), "read-only")
}

func TestDoctorCountsGroupsAndWeights(t *testing.T) {
	// The heavy server is a quorum by itself, and the only one.
	ensemble := testenv.NewEnsemble(t, 3, 0, "group.1=1:2:3", "weight.1=5", "weight.2=1", "weight.3=1")
	ensemble.Servers[0].Start(t)
	ensemble.Servers[1].Start(t)
	z := onServer(t, ensemble.InMode(t, "leader"), lease)
	quorum := doctor(t, z, 0).Quorum
	assertEqual(t, "the quorum", quorum, store.Quorum{Rule: "most of the weight in most of 1 groups", Voters: 3, MayFail: 0, SeenUp: 1})
}

func TestDoctorOnOneServerAndOnFiles(t *testing.T) {
	t.Parallel()
	z := onZooKeeper(t, lease)
	assertContains(t, z.Baton("doctor").Stdout(), "standalone; 0 of 1 voters", "run three or five")
	doctor(t, z, 0, "--store="+z.url(z.server.Address, testenv.NewRelay(t, z.server.Address).Address))
	assertContains(t, doctor(t, z, 1, "--store="+z.url(z.server.Address, testenv.StartZooKeeper(t).Address)).Error, "not of one ensemble")
	assertContains(t, onFiles(t, lease).Baton("doctor").Stdout(), "this host only", "Shortest lease:")
}
