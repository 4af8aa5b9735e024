//go:build linux && soak

package e2e

import (
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
	"github.com/baton-ha/baton/internal/testenv/pgcluster"
)

var (
	postgresFaults = flag.Int("postgres-faults", 200, "how many faults to deal to PostgreSQL")
	postgresRedis  = flag.Bool("postgres-redis", false, "use a Redis that does not sync each write as the store, in place of ZooKeeper")
	postgresFlags  = flag.String("postgres-flags", "", "further flags for baton postgres, to show that a weaker setting fails the soak")
)

// postgresSoak is three hosts under writers that never stop.
type postgresSoak struct {
	*pgcluster.Cluster
	*rand.Rand
	t       *testing.T
	store   soakStore
	writers *pgcluster.Writers
	// storeDown is set while the store is killed.
	storeDown bool
	dealt     map[string]int
	outlasted int
	// slowest is the longest time from the last repair to a whole cluster.
	slowest time.Duration
}

// soakStore is a store's server that a soak can crash.
type soakStore struct {
	testenv.Place
	kill, start func()
}

func startSoakStore(t *testing.T) soakStore {
	if *postgresRedis {
		server := testenv.StartRedis(t, "appendonly yes", "appendfsync everysec")
		return soakStore{server.Place(), func() { server.Process.Kill() }, server.Start}
	}
	server := testenv.StartZooKeeper(t)
	return soakStore{server.Place(), server.Kill, func() { server.Start(t); server.Await(t) }}
}

// A postgresFault is dealt to a host, and returns what mends it, or nil.
type postgresFault struct {
	name   string
	weight int
	deal   func(s *postgresSoak, h *pgcluster.Host) (mend func())
}

func killing(name string, weight int, part pgcluster.Part) postgresFault {
	return postgresFault{"kill " + name, weight, func(_ *postgresSoak, h *pgcluster.Host) func() { h.KillPart(part); return nil }}
}

func freezing(name string, weight int, part pgcluster.Part) postgresFault {
	return postgresFault{"freeze " + name, weight, func(_ *postgresSoak, h *pgcluster.Host) func() {
		h.Freeze(part)
		return func() { h.Thaw(part) }
	}}
}

// Writes need not go on while one of these lasts.
const cutAndKill, killStore = "cut from both servers, and then kill the host", "kill the store"

var postgresFaultKinds = []postgresFault{
	killing("PostgreSQL", 3, pgcluster.Postgres),
	killing("the postmaster", 1, pgcluster.Postmaster),
	killing("the postmaster's children", 1, pgcluster.Backends),
	killing("the member", 2, pgcluster.Member),
	killing("the guard", 1, pgcluster.Guard),
	killing("member and guard", 3, pgcluster.Baton),
	freezing("PostgreSQL", 3, pgcluster.Postgres),
	freezing("the member", 2, pgcluster.Member),
	freezing("the guard", 1, pgcluster.Guard),
	freezing("member and guard", 3, pgcluster.Baton),
	freezing("the host", 3, pgcluster.Everything),
	{"kill the host", 5, func(_ *postgresSoak, h *pgcluster.Host) func() { h.Kill(); return nil }},
	{"stop the member", 2, func(_ *postgresSoak, h *pgcluster.Host) func() {
		h.Signal(pgcluster.Member, syscall.SIGTERM)
		return nil
	}},
	{"cut from the store", 3, func(_ *postgresSoak, h *pgcluster.Host) func() { h.CutFromStore(); return h.HealStore }},
	{"cut from both servers", 3, func(_ *postgresSoak, h *pgcluster.Host) func() { h.CutFromPeers(); return h.HealPeers }},
	{"cut from one server", 3, func(s *postgresSoak, h *pgcluster.Host) func() {
		other := s.Others(h)[s.IntN(2)]
		s.Note("the other is %s", other)
		s.Cut(h, other)
		return func() { s.Heal(h, other) }
	}},
	{"cut from all but clients", 2, func(_ *postgresSoak, h *pgcluster.Host) func() {
		h.CutFromStore()
		h.CutFromPeers()
		return func() { h.HealStore(); h.HealPeers() }
	}},
	// These two are the orders of events that lose a commit, or give two primaries, under a careless failover.
	{cutAndKill, 2, func(s *postgresSoak, h *pgcluster.Host) func() {
		h.CutFromPeers()
		s.pause(2.5)
		h.Kill()
		time.Sleep(2 * s.Lease)
		return h.HealPeers
	}},
	{"freeze member and guard, and cut from one server", 2, func(s *postgresSoak, h *pgcluster.Host) func() {
		other := s.Others(h)[s.IntN(2)]
		h.Freeze(pgcluster.Baton)
		s.Cut(h, other)
		return func() { s.Heal(h, other); h.Thaw(pgcluster.Baton) }
	}},
	{killStore, 2, (*postgresSoak).killStore},
	{"hand over", 5, (*postgresSoak).handOver},
}

func (s *postgresSoak) killStore(*pgcluster.Host) func() {
	s.store.kill()
	s.storeDown = true
	return func() {
		if s.storeDown {
			s.storeDown = false
			s.store.start()
		}
	}
}

// handOver does not wait, so that other faults hit the switchover. The command may well be refused.
func (s *postgresSoak) handOver(h *pgcluster.Host) func() {
	args := s.Command("handover")
	if named := s.IntN(2) == 0; named && h != s.lastWritten() {
		args = append(args, "--to", h.ID)
	}
	cmd := cluster.Command(s.Binary, args...)
	testenv.Must(s.t, cmd.Start())
	return func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
}

func (s *postgresSoak) lastWritten() *pgcluster.Host {
	commits := s.writers.Commits()
	return commits[len(commits)-1].Host
}

func (s *postgresSoak) note(format string, args ...any) {
	s.Note(format, args...)
	s.t.Logf(time.Now().Format("15:04:05.000 ")+format, args...)
}

func (s *postgresSoak) pause(leases float64) {
	time.Sleep(time.Duration(s.Float64() * leases * float64(s.Lease)))
}

// deal picks a fault, and for half of them the primary as the victim.
func (s *postgresSoak) deal() (name string, mend func()) {
	var lots []postgresFault
	for _, fault := range postgresFaultKinds {
		lots = append(lots, slices.Repeat([]postgresFault{fault}, fault.weight)...)
	}
	fault, primary := lots[s.IntN(len(lots))], s.lastWritten()
	victim := append(s.Others(primary), primary, primary)[s.IntN(4)]
	s.dealt[fault.name]++
	s.note("%s: %s (the last write went to %s)", fault.name, victim, primary)
	repair := fault.deal(s, victim)
	return fault.name, func() {
		s.Note("mend %s: %s", fault.name, victim)
		if repair != nil {
			repair()
		}
		s.revive(victim)
	}
}

// revive does what a service manager would.
func (s *postgresSoak) revive(hosts ...*pgcluster.Host) {
	for _, h := range hosts {
		if h.Exited() {
			s.Note("restart %s, which exited with %d", h, h.ExitCode())
			h.Restart()
		}
	}
}

// round deals some faults that overlap, and mends them in any order.
func (s *postgresSoak) round(faults int) {
	var mends []func()
	for range faults {
		_, mend := s.deal()
		mends = append(mends, mend)
		s.pause(1.2)
	}
	s.pause(2.5)
	for _, i := range s.Perm(len(mends)) {
		mends[i]()
		s.pause(0.4)
	}
}

// outlast deals one fault to a whole cluster, and mends it only once writes go on in spite of it.
func (s *postgresSoak) outlast() {
	name, mend := s.deal()
	defer mend()
	// By then a primary that has lost its term has stopped.
	dealt := time.Now()
	if noticed := dealt.Add(3 * s.Lease / 2); name != cutAndKill && name != killStore {
		commit := s.writers.AwaitCommit(noticed)
		s.outlasted++
		s.note("%s takes writes %v after the fault", commit.Host, commit.Acked.Sub(dealt).Round(time.Millisecond))
	}
}

// awaitWhole waits, with no operator's help, for a primary that takes writes, streams to both standbys, and has a successor.
func (s *postgresSoak) awaitWhole() (primary *pgcluster.Host) {
	began := time.Now()
	testenv.Wait(s.t, "the cluster to recover", func() bool {
		s.revive(s.Hosts()...)
		asked := time.Now()
		time.Sleep(100 * time.Millisecond)
		commit, written := s.writers.FirstAfter(asked)
		primary = commit.Host
		return written && primary.Answers("SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming' AND replay_lsn IS NOT NULL", "2") &&
			(*postgresFlags != "" || s.StoredSynchronous(primary) != nil)
	})
	took := time.Since(began)
	s.slowest = max(s.slowest, took)
	s.note("whole under %s after %v", primary, took.Round(time.Millisecond))
	return primary
}

func TestSoakPostgres(t *testing.T) {
	random := soakRand(t)
	store := startSoakStore(t)
	s := &postgresSoak{
		Cluster: pgcluster.New(t, testenv.Build(t, "cmd/baton"), store.Place, time.Second),
		Rand:    random, t: t, store: store, dealt: make(map[string]int),
	}
	s.Flags = strings.Fields(*postgresFlags)
	s.JoinThree()
	s.writers = s.StartWriters()
	defer func() {
		if t.Failed() && !s.storeDown {
			t.Logf("status:\n%s", s.Operate("status").Stdout())
		}
	}()
	began := time.Now()
	for left, whole := *postgresFaults, false; left > 0; {
		faults := min(left, []int{1, 1, 1, 2, 2, 3}[s.IntN(6)])
		left -= faults
		if s.IntN(2) == 0 && whole && faults == 1 {
			s.outlast()
		} else {
			s.round(faults)
		}
		// One round in three hits a cluster that has not recovered.
		if whole = s.IntN(3) > 0; whole {
			s.awaitWhole()
		} else {
			s.revive(s.Hosts()...)
			s.pause(1)
		}
	}
	// A fault can take some leases to show, and the last check needs a primary that stays.
	s.awaitWhole()
	time.Sleep(5 * s.Lease)
	primary := s.awaitWhole()
	s.writers.Verify(primary, s.Others(primary)...)

	commits := s.writers.Commits()
	var changes int
	for i := 1; i < len(commits); i++ {
		if commits[i].Host != commits[i-1].Host {
			changes++
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.dealt)) {
		t.Logf("%3d %s", s.dealt[name], name)
	}
	t.Logf("%d faults in %v: %d acknowledged rows, %d changes of primary, %d faults left until writes went on, slowest recovery %v",
		*postgresFaults, time.Since(began).Round(time.Second), len(commits), changes, s.outlasted, s.slowest.Round(time.Millisecond))
}
