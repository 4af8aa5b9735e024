//go:build linux

package e2e

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

// assertOneSeatEach waits until the store holds one node per member, and no orphan.
func assertOneSeatEach(t *testing.T, z zooCluster, ids ...string) {
	t.Helper()
	z.AwaitMembers(ids...)
	children, _, err := z.server.Admin(t).Children(z.node("members"))
	testenv.Must(t, err)
	assertEqual(t, "the number of nodes in "+strings.Join(children, " "), len(children), len(ids))
}

func TestLostReplies(t *testing.T) {
	t.Parallel()
	t.Run("to the create of a registration", func(t *testing.T) {
		z := onZooKeeper(t, endless)
		z.Join("a")
		relay, through := z.relayed(t)
		lost := relay.LoseReply("/members/")
		z.Join("b", through)
		testenv.Receive(t, "the lost reply", lost)
		assertOneSeatEach(t, z, "a", "b")
	})
	t.Run("to a renewal", func(t *testing.T) {
		z := onZooKeeper(t, sturdy)
		relay, through := z.relayed(t)
		term := z.JoinThree(through)
		testenv.Receive(t, "the lost reply", relay.LoseReply("/lease"))
		z.AssertLasts(term, 1)
	})
	t.Run("to a takeover", func(t *testing.T) {
		z := onZooKeeper(t, endless)
		relay, through := z.relayed(t)
		z.Join("a")
		term := z.AwaitWhole(testenv.Term{})
		z.Join("b", through)
		z.Join("c")
		lost := relay.LoseReply("/active")
		z.Members["a"].Signal(syscall.SIGTERM)
		testenv.Receive(t, "the lost reply", lost)
		next := z.AwaitWhole(term)
		assertEqual(t, "the successor", next.ID, "b")
		assertPrevious(t, next, "a", true)
		assertOneSeatEach(t, z, "b", "c")
	})
	t.Run("to a release", func(t *testing.T) {
		z := onZooKeeper(t, endless)
		relay, through := z.relayed(t)
		term := z.JoinThree(through)
		lost := relay.LoseReply("released")
		z.Members["a"].Signal(syscall.SIGTERM)
		testenv.Receive(t, "the lost reply", lost)
		assertPrevious(t, z.AwaitWhole(term), "a", true)
		assertOneSeatEach(t, z, "b", "c")
	})
}

func TestAMemberWaitsForAStoreThatIsDownAndSaysWhy(t *testing.T) {
	t.Parallel()
	z := onServer(t, testenv.NewZooKeeper(t), lease)
	a := z.Launch("a", z.MemberCommand("a", z.Actor()))
	a.AwaitLog("connection refused")
	quitter := z.Launch("b", z.MemberCommand("b", z.Actor()))
	quitter.AwaitLog("connection refused")
	quitter.Signal(syscall.SIGTERM)
	assertEqual(t, "the exit code of one that gives up", quitter.ExitCode(), 0)
	assertEqual(t, "the number of terms with no store", len(z.Terms()), 0)
	z.server.Start(t)
	z.AwaitWhole(testenv.Term{})
}

func TestALoneMemberComesBackWithANewTermAfterItsSessionExpired(t *testing.T) {
	t.Parallel()
	z := onZooKeeper(t, lease)
	a, admin := z.Join("a"), z.server.Admin(t)
	term := z.AwaitWhole(testenv.Term{})
	a.Signal(syscall.SIGSTOP)
	testenv.Wait(t, "the session to expire", func() bool {
		exists, _, err := admin.Exists(z.node("active"))
		return err == nil && !exists
	})
	a.Signal(syscall.SIGCONT)
	assertPrevious(t, z.AwaitWhole(term), "a", false)
	assertOneSeatEach(t, z, "a")
}

func TestASteadyRoundTripOfAFifthOfALeaseKeepsTheTerm(t *testing.T) {
	t.Parallel()
	z := onZooKeeper(t, sturdy)
	relay, through := z.relayed(t)
	z.Join("b")
	first := z.AwaitWhole(testenv.Term{})
	relay.Delay(sturdy / 10)
	z.Join("a", through)
	z.Members["b"].Signal(syscall.SIGTERM)
	z.AssertLasts(z.AwaitWhole(first), 2)
}

func TestTwoProcessesUnderOneIDExcludeEachOtherAndARestartWorks(t *testing.T) {
	onEachStore(t, endless, func(t *testing.T, c *cluster.Cluster) {
		first := c.Join("twin")
		term := c.AwaitWhole(testenv.Term{})
		c.Join("twin").AwaitLog("duplicate ID")
		c.AssertLasts(term, float64(time.Second)/float64(endless))
		for range 2 {
			second := c.Members["twin"]
			first.Kill()
			c.Join("twin")
			term, first = c.AwaitWhole(term), second
		}
		assertEqual(t, "the number of terms", len(c.Terms()), 3)
	})
}

func TestASessionShorterOrLongerThanTheLeaseChangesNoDeadline(t *testing.T) {
	t.Parallel()
	for _, granted := range []string{"1000", "60000"} {
		t.Run(granted, func(t *testing.T) {
			server := testenv.StartZooKeeper(t, "tickTime=250", "minSessionTimeout="+granted, "maxSessionTimeout="+granted)
			z := onServer(t, server, sturdy)
			z.ActorFlags = []string{"-drain=1h"}
			term := z.JoinThree()
			z.Members["a"].Signal(syscall.SIGSTOP)
			z.AwaitNext(term)
			z.AssertGone(term)
			assertEqual(t, "the warning's presence", strings.Contains(z.Members["b"].Stderr(), "maxSessionTimeout"), granted == "1000")
		})
	}
}

func TestASilentAndARefusingAddressDoNotCostTheTerm(t *testing.T) {
	t.Parallel()
	z := onZooKeeper(t, sturdy)
	silent, _ := z.relayed(t)
	working, _ := z.relayed(t)
	silent.BlackHole()
	z.Join("a", "--store="+z.url(silent.Address, testenv.FreeAddress(t), working.Address))
	term := z.AwaitWhole(testenv.Term{})
	for range 4 {
		working.Reset()
		z.AssertLasts(term, 0.5)
	}
}

func TestAfterFiveResignationsACrashIsFollowedAtOnce(t *testing.T) {
	t.Parallel()
	z := onZooKeeper(t, endless)
	ids := strings.Split("abcdefg", "")
	for _, id := range ids {
		z.Join(id)
	}
	term, admin := z.AwaitWhole(testenv.Term{}), z.server.Admin(t)
	for turn, want := range ids[1:] {
		if turn < 5 {
			admin.DeleteTree(z.node("active"))
		} else {
			z.Members[term.ID].Kill()
		}
		term = z.AwaitWhole(term)
		assertEqual(t, "the successor", term.ID, want)
	}
}
