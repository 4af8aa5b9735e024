//go:build linux

package e2e

import (
	"strings"
	"testing"

	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

// watchedRedis is a master and a replica under three sentinels. The first sentinel is on the
// master's side of any partition: it hears neither the replica nor the other two.
type watchedRedis struct {
	master, replica *testenv.Redis
	sentinels       []*testenv.Redis
	// replication carries the master's writes to the replica.
	replication *testenv.Relay
	url         string
}

func startWatchedRedis(t *testing.T) watchedRedis {
	const rights = " on >secret ~* &* +@all"
	w := watchedRedis{master: testenv.StartRedis(t, "user app"+rights, "user far"+rights, "user near"+rights)}
	w.replication = testenv.NewRelay(t, w.master.Address)
	w.replica = testenv.StartRedis(t, "user default off", "user app"+rights, "user far"+rights,
		"masteruser far", "masterauth secret", "replicaof 127.0.0.1 "+testenv.Port(w.replication.Address))
	testenv.Wait(t, "the replica", func() bool { return strings.Contains(w.master.Do("INFO", "replication"), "state=online") })
	// Only the last one starts a failover, so no vote is split, and none comes before failOver.
	sentinel := func(user, quorum string, lines ...string) string {
		w.sentinels = append(w.sentinels, testenv.StartSentinel(t, append([]string{
			"sentinel monitor main 127.0.0.1 " + testenv.Port(w.master.Address) + " " + quorum, "sentinel auth-user main " + user,
			"sentinel auth-pass main secret", "sentinel down-after-milliseconds main 600000",
		}, lines...)...))
		return w.sentinels[len(w.sentinels)-1].Address
	}
	addresses := []string{sentinel("near", "9", "sentinel announce-port "+testenv.Port(testenv.FreeAddress(t))), sentinel("far", "9"), sentinel("far", "1")}
	for _, s := range w.sentinels[1:] {
		testenv.Wait(t, "the sentinels to meet", func() bool {
			return strings.Contains(s.Do("INFO", "sentinel"), "slaves=1,sentinels=3") && strings.Contains(s.Do("SENTINEL", "REPLICAS", "main"), "master-link-status\nok")
		})
	}
	w.url = "redis+sentinel://app:secret@" + strings.Join(addresses, ",") + "/main"
	return w
}

// cutOff leaves the master alive, for members and the first sentinel only.
func (w watchedRedis) cutOff() {
	w.master.Do("ACL", "SETUSER", "default", "off")
	w.master.Do("--user", "app", "--pass", "secret", "ACL", "DELUSER", "far")
	w.replication.Reset()
}

// failOver waits for the sentinels to replace a master that they cannot reach.
func (w watchedRedis) failOver(t *testing.T) {
	w.sentinels[2].Do("SENTINEL", "SET", "main", "down-after-milliseconds", "3000", "failover-timeout", "5000")
	for _, s := range w.sentinels[1:] {
		testenv.Wait(t, "the failover", func() bool {
			return strings.HasSuffix(s.Do("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main"), testenv.Port(w.replica.Address))
		})
	}
}

func TestWritesThatALaggingReplicaLacksCountForNothing(t *testing.T) {
	t.Parallel()
	w := startWatchedRedis(t)
	c := cluster.New(t, program(t), w.url, sturdy)
	term := c.JoinThree()
	assertContains(t, c.Baton("doctor").Stdout(), "1 of 3 voters may fail; seen serving: 3", w.replica.Address)
	w.replication.BlackHole()
	c.Members["a"].AwaitLog("0 of the 1 replicas needed")
	c.Members["a"].AwaitLog("no longer active")
	c.Members["b"].AwaitLog("cannot take part")

	// A replica that knows its link is broken is promoted all the same.
	w.replication.Edit(func([]byte) []byte { return nil })
	w.replication.Reset()
	w.replication.Heal()
	for _, s := range w.sentinels[1:] {
		testenv.Wait(t, "the broken link to be seen", func() bool { return strings.Contains(s.Do("SENTINEL", "REPLICAS", "main"), "master-link-status\nerr") })
	}
	assertRefused(t, c.Baton("doctor"), 1, "0 of the 1 replicas needed")
	w.master.Process.Kill()
	assertEqual(t, "the last term on the old master", c.Latest().Token, term.Token)
	w.failOver(t)
	c.AwaitWhole(term)
	c.AwaitMembers("a", "b", "c")
}

func TestMembersOutliveAFailoverThatLosesATerm(t *testing.T) {
	t.Parallel()
	w := startWatchedRedis(t)
	c := cluster.New(t, program(t), w.url+"?replicas=0", sturdy)
	c.ActorFlags = []string{"-drain=1h"}
	first := c.JoinThree("--stop-timeout=0")
	assertContains(t, c.Baton("doctor").Stdout(), "no replica confirms a write")
	w.replication.BlackHole()
	assertRefused(t, c.Operate("handover"), 1, "ended unclean")
	lost := c.AwaitWhole(first)
	w.master.Process.Kill()
	w.replication.Reset()
	w.failOver(t)
	c.AwaitWhole(lost)
	assertContains(t, c.Members["a"].Stderr()+c.Members["b"].Stderr()+c.Members["c"].Stderr(), "data may have been lost")
}

func TestAMasterThatIsCutOffButAliveKeepsNobodyActive(t *testing.T) {
	t.Parallel()
	for name, option := range map[string]string{"confirmed": "", "unconfirmed": "?replicas=0"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := startWatchedRedis(t)
			c := cluster.New(t, program(t), w.url+option, sturdy)
			c.Join("a")
			c.AwaitWhole(testenv.Term{})
			w.cutOff()
			w.failOver(t)
			assertContains(t, w.master.Do("--user", "app", "--pass", "secret", "ROLE"), "master")
			assertContains(t, w.sentinels[0].Do("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main"), testenv.Port(w.master.Address))

			// b has never seen the old master, so it would take over beside an a that stayed there.
			c.Join("b", "--store=redis://app:secret@"+w.replica.Address)
			c.AwaitMembers("a", "b")
			c.AwaitActAfter(clock.Now() + 3*sturdy/2)
			assertEqual(t, "the token on the new master", c.Status().Active.Token, c.Latest().Token)
		})
	}
}

func TestRedisRestartsWithoutPersistence(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	c := cluster.New(t, program(t), "redis://"+server.Address, lease)
	assertContains(t, c.Baton("doctor").Stdout(), "no persistence", "checkpoints are refused")
	c.ActorFlags = []string{"-drain=1h"}
	c.JoinThree()
	for _, wipe := range []func(){server.Restart, func() { server.Do("FLUSHALL") }} {
		term := c.AwaitActAfter(clock.Now())
		wipe()
		c.AwaitWhole(term)
		c.AwaitMembers("a", "b", "c")
	}
	for id, member := range c.Members {
		assertEqual(t, "that "+id+" took the loss for a handover", strings.Contains(member.Stderr(), "hand over"), false)
	}
}

func TestAPostgresStandbyIsPromotedBesideItsPrimary(t *testing.T) {
	t.Parallel()
	primary := testenv.StartPostgres(t)
	replication := testenv.NewRelay(t, primary.Address)
	standby := primary.StartStandby(replication.Address)
	c := cluster.New(t, program(t), "postgres://baton@"+standby.Address+","+primary.Address+"/postgres", sturdy)
	awaitStandby := func(state string) {
		testenv.Wait(t, "the standby", func() bool { return primary.Query("SELECT sync_state FROM pg_stat_replication") == state })
	}
	awaitStandby("async")
	assertContains(t, c.Baton("doctor").Stdout(), "no replica confirms a write")
	primary.Query("ALTER SYSTEM SET synchronous_standby_names = '*'")
	primary.Query("SELECT pg_reload_conf()")
	awaitStandby("sync")

	c.Join("a", "--store=postgres://baton@"+primary.Address+"/postgres")
	term := c.AwaitWhole(testenv.Term{})
	c.Join("b")
	replication.BlackHole()
	standby.Query("SELECT pg_promote()")
	assertEqual(t, "the successor", c.AwaitWhole(term).ID, "b")
	c.AssertGone(term)
}

func TestAPostgresPrimaryThatGoesOnConfirmingKeepsNobodyActive(t *testing.T) {
	t.Parallel()
	primary := testenv.StartPostgres(t)
	promoted := primary.StartStandby(primary.Address, "-c", "cluster_name=s1")
	primary.StartStandby(primary.Address, "-c", "cluster_name=s2")
	primary.Query("ALTER SYSTEM SET synchronous_standby_names = 'FIRST 1 (s1, s2)'")
	primary.Query("SELECT pg_reload_conf()")
	testenv.Wait(t, "the standbys", func() bool {
		return primary.Query("SELECT sync_state FROM pg_stat_replication ORDER BY application_name") == "sync\npotential"
	})
	c := cluster.New(t, program(t), "postgres://baton@"+promoted.Address+","+primary.Address+"/postgres", sturdy)
	// a cannot reach the standby, so only b can tell it of the promotion.
	c.Join("a", "--store=postgres://baton@"+primary.Address+","+testenv.FreeAddress(t)+"/postgres")
	term := c.AwaitWhole(testenv.Term{})
	// b stands by on the old primary, and so makes no durable write.
	c.Join("b")
	c.Launch("c", c.MemberCommand("c", c.Actor(), "--store=postgres://baton@"+promoted.Address+"/postgres")).AwaitLog("cannot take part")
	promoted.Query("SELECT pg_promote()")
	c.AwaitWhole(term)
	c.AssertGone(term)
	c.Members["a"].AwaitLog("has been replaced")
}
