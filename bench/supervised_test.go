//go:build linux && bench

package bench

import (
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/store/filestore"
	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

// stage is three supervised members, each with its own connection to ZooKeeper.
type stage struct {
	*cluster.Cluster
	t      *testing.T
	relays map[string]*testenv.Relay
	flags  map[string][]string
}

func newStage(t *testing.T, server *testenv.ZooKeeper, store string, lease time.Duration, actorFlags ...string) *stage {
	s := &stage{t: t, relays: make(map[string]*testenv.Relay), flags: make(map[string][]string)}
	url, chroot := filestore.URL(t.TempDir()), testenv.Chroot()
	if store != "file" {
		url = "zk://" + server.Address + chroot
	}
	s.Cluster = cluster.New(t, binary(t), url, lease)
	s.ActorFlags = actorFlags
	for _, id := range []string{"a", "b", "c"} {
		if store == "relayed" {
			s.relays[id] = testenv.NewRelay(t, server.Address)
			s.flags[id] = []string{"--store=zk://" + s.relays[id].Address + chroot}
		}
		s.Join(id, s.flags[id]...)
	}
	return s
}

// measure returns the times from each fault to the successor's first act.
func (s *stage) measure(runs int, fault, mend func(testenv.Term)) (times samples) {
	term := s.AwaitWhole(testenv.Term{})
	for range runs {
		s.AwaitMembers("a", "b", "c")
		settle(min(s.Lease/4, 250*time.Millisecond))
		began := clock.Now()
		fault(term)
		next := s.AwaitWhole(term)
		times = append(times, next.First-began)
		s.AssertGone(term)
		mend(term)
		term = next
	}
	return times
}

func (s *stage) restart(term testenv.Term) {
	s.Members[term.ID].ExitCode()
	s.Join(term.ID, s.flags[term.ID]...)
}

func (s *stage) signal(sig syscall.Signal) func(testenv.Term) {
	return func(term testenv.Term) { s.Members[term.ID].Signal(sig) }
}

func (s *stage) kill(victim string, runs int) samples {
	guard := 0
	found := func(term testenv.Term) { guard = s.Guard(term.ID) }
	found(s.AwaitWhole(testenv.Term{}))
	return s.measure(runs, func(term testenv.Term) {
		pid := map[string]int{"command": term.PIDs[0], "member": s.Members[term.ID].PID(), "guard": guard}[victim]
		testenv.Must(s.t, syscall.Kill(pid, syscall.SIGKILL))
	}, func(term testenv.Term) {
		s.restart(term)
		found(s.Latest())
	})
}

func TestSupervised(t *testing.T) {
	const lease, runs, slack = time.Second, 20, 100 * time.Millisecond
	server := stockZooKeeper(t)
	within := func(t *testing.T, times samples, limit time.Duration) {
		judge(t.Name()+" within "+ms(limit), times.worst() <= limit, "%v", times)
	}
	for _, store := range []string{"zookeeper", "file"} {
		for _, victim := range []string{"command", "member", "guard"} {
			t.Run(store+"/"+victim+" killed", func(t *testing.T) {
				within(t, newStage(t, server, store, lease, "-stubborn").kill(victim, runs), slack)
			})
		}
		t.Run(store+"/TERM with a drain of three leases", func(t *testing.T) {
			s := newStage(t, server, store, lease, "-drain", (3 * lease).String())
			within(t, s.measure(5, s.signal(syscall.SIGTERM), s.restart), 3*lease+slack)
		})
		t.Run(store+"/member frozen", func(t *testing.T) {
			s := newStage(t, server, store, lease, "-drain=1h")
			within(t, s.measure(runs, s.signal(syscall.SIGSTOP), s.signal(syscall.SIGCONT)), lease+slack)
		})
	}
	t.Run("zookeeper/link black-holed", func(t *testing.T) {
		s := newStage(t, server, "relayed", lease, "-drain=1h")
		cut, heal := func(term testenv.Term) { s.relays[term.ID].BlackHole() }, func(term testenv.Term) { s.relays[term.ID].Heal() }
		within(t, s.measure(runs, cut, heal), lease+slack)
	})
	t.Run("zookeeper/out of reach for a third of a lease", func(t *testing.T) {
		s := newStage(t, server, "relayed", lease)
		term := s.AwaitWhole(testenv.Term{})
		for range runs {
			settle(lease / 4)
			s.relays[term.ID].BlackHole()
			time.Sleep(lease / 3)
			s.relays[term.ID].Heal()
			s.AssertLasts(term, 0.75)
		}
		judge(t.Name(), len(s.Terms()) == 1, "%d terms through %d outages", len(s.Terms()), runs)
	})
}
