//go:build linux && cluster

package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
	_ "github.com/baton-ha/baton/stores/etcd"
)

func onEtcd(t *testing.T, lease time.Duration) (*cluster.Cluster, testenv.Place) {
	t.Helper()
	place := testenv.NewPlace(t, "etcd")
	return cluster.New(t, program(t), place.URL(), lease), place
}

func etcdURL(servers ...*testenv.Etcd) string {
	var addresses []string
	for _, server := range servers {
		addresses = append(addresses, server.Address)
	}
	return "etcd://" + strings.Join(addresses, ",")
}

func TestEtcdFaults(t *testing.T) { throughEachFault(t, onEtcd) }

func TestEtcdStoredDataOfEveryFormatOpens(t *testing.T) {
	t.Parallel()
	storedDataOpens(t, "etcd")
}

func TestEtcdJobEverySecondThroughFiftyFaults(t *testing.T) {
	t.Parallel()
	c, _ := onEtcd(t, 500*time.Millisecond)
	jobThroughFiftyFaults(t, c)
}

// The lease is the default, and so are etcd's timeouts.
func TestEtcdTermOutlastsAFaultOfOneServer(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]struct {
		ofLeader bool
		strike   func(*testenv.EtcdCluster, *testenv.Etcd)
	}{
		"leader killed":    {true, func(_ *testenv.EtcdCluster, e *testenv.Etcd) { e.Process.Kill() }},
		"leader frozen":    {true, func(_ *testenv.EtcdCluster, e *testenv.Etcd) { e.Process.Signal(syscall.SIGSTOP) }},
		"leader cut off":   {true, (*testenv.EtcdCluster).CutOff},
		"follower cut off": {false, (*testenv.EtcdCluster).CutOff},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers := testenv.StartEtcdCluster(t)
			victim, others := servers.Leader()
			if !fault.ofLeader {
				victim, others[0] = others[0], victim
			}
			// Each member is connected to the victim, since that is named first.
			c := cluster.New(t, program(t), etcdURL(victim, others[0], others[1]), 10*time.Second)
			term := c.JoinThree()
			fault.strike(servers, victim)
			c.AssertLasts(term, 1)
			c.MustOperate("handover", "--to=c")
			assertEqual(t, "the successor", c.AwaitNext(term).ID, "c")
		})
	}
}

func TestEtcdMemberThatSeesOnlyACutOffServerIsReplaced(t *testing.T) {
	t.Parallel()
	servers := testenv.StartEtcdCluster(t)
	leader, followers := servers.Leader()
	c := cluster.New(t, program(t), etcdURL(followers...), sturdy)
	c.ActorFlags = []string{"-drain=1h"}
	term := c.JoinThree("--store=" + etcdURL(leader))
	servers.CutOff(leader)
	c.AwaitNext(term)
	c.AssertGone(term)
	servers.Heal(leader)
	assertStandsAgain(t, c)
}

// The snapshot shows a's term, so it knows nothing of the holder.
func TestEtcdRestoreUnderAHolderCausesNoOverlap(t *testing.T) {
	t.Parallel()
	server := testenv.StartEtcd(t)
	c := cluster.New(t, program(t), etcdURL(server), sturdy)
	first := c.JoinThree()
	snapshot := server.Snapshot()
	c.MustOperate("handover", "--to=b")
	second := c.AwaitWhole(first)
	server.Restore(snapshot)
	server.Start()
	assertEqual(t, "that the token has risen", c.AwaitWhole(second).Token > second.Token, true)
	c.AssertGone(second)
	c.AwaitMembers("a", "b", "c")
}

func TestEtcdIsMovedToAndFromWithCronAndCheckpoints(t *testing.T) {
	t.Parallel()
	middle, place := onEtcd(t, sturdy)
	stores, starts := []*cluster.Cluster{onFiles(t, sturdy), middle, onFiles(t, sturdy)}, newHookLog(t)
	job := shell(testenv.Build(t, "cmd/baton") + ` checkpoint set "by-$BATON_ID" "$BATON_SCHEDULED_TIME" && ` + starts.note("$BATON_SCHEDULED_TIME"))
	var token int64
	for i, c := range stores {
		id := string(rune('a' + i))
		member := joinCron(c, id, job, everySecond)
		testenv.Wait(t, "a run of "+id+"'s", func() bool {
			return slices.ContainsFunc(cronHistory(t, c), func(e cron.Entry) bool { return e.Member == id && e.Outcome == cron.Succeeded })
		})
		last := token
		token = c.Status().Active.Token
		assertEqual(t, "that the token has risen", token > last, true)
		if i+1 < len(stores) {
			assertContains(t, c.MustOperate("move", "--to="+stores[i+1].Store), "has moved to")
		}
		member.Signal(syscall.SIGTERM)
		member.ExitCode()
	}
	latest := make(map[string]string)
	entries := cronHistory(t, stores[2])
	for i, e := range entries {
		assertEqual(t, "the time of the next entry", e.Scheduled.Sub(entries[0].Scheduled), time.Duration(i)*time.Second)
	}
	for _, line := range starts.lines() {
		id, scheduled, _ := strings.Cut(line, " ")
		assertEqual(t, "the starts of "+scheduled, strings.Count(strings.Join(starts.lines(), "\n"), scheduled), 1)
		latest[id] = scheduled
	}
	for _, id := range []string{"a", "b", "c"} {
		assertEqual(t, "the checkpoint of "+id, strings.TrimSpace(stores[2].Baton("checkpoint", "get", "--group", cluster.Group, "by-"+id).Stdout()), latest[id])
	}
	assertContains(t, middle.MustOperate("remove", "--yes"), "Its seal is kept")
	assertEqual(t, "the group's keys", testenv.SharedEtcd(t).Ctl("get", "--prefix", "--keys-only", place.Name+"/"+cluster.Group), "")
}

func TestEtcdDoctor(t *testing.T) {
	t.Parallel()
	c, place := onEtcd(t, lease)
	p := c.Baton("doctor")
	assertEqual(t, "the exit code", p.ExitCode(), 0)
	assertContains(t, p.Stdout(), place.Address, "leader", "0 of 1 voters may fail", "--auto-compaction-retention", "fills the quota in about")
	assertRefused(t, c.Baton("doctor", "--store=etcd://"+testenv.FreeAddress(t)), 1, "connection refused")
}
