//go:build linux

package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

// assertPrevious checks what a running command was told of the term before.
func assertPrevious(t *testing.T, term testenv.Term, id string, clean bool) {
	t.Helper()
	env, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", term.PIDs[0]))
	testenv.Must(t, err)
	assertContains(t, string(env), "BATON_PREVIOUS_ID="+id+"\x00", fmt.Sprintf("BATON_PREVIOUS_CLEAN=%v\x00", clean))
}

// kill is that of one of the active member's processes.
type kill struct {
	victim   func(*cluster.Cluster, testenv.Term) int
	exitCode int
}

var kills = map[string]kill{
	"command": {func(_ *cluster.Cluster, term testenv.Term) int { return term.PIDs[0] }, 137},
	"member":  {func(c *cluster.Cluster, term testenv.Term) int { return c.Members[term.ID].PID() }, -1},
	"guard":   {func(c *cluster.Cluster, term testenv.Term) int { return c.Guard(term.ID) }, 1},
}

func TestAKillIsFollowedWithoutWaitingOutTheLease(t *testing.T) {
	t.Parallel()
	for name, kill := range kills {
		t.Run(name, func(t *testing.T) { onEachStore(t, endless, kill.twice) })
	}
}

func (k kill) twice(t *testing.T, c *cluster.Cluster) {
	term := c.JoinThree()
	for _, left := range [][]string{{"b", "c"}, {"c"}} {
		testenv.Must(t, syscall.Kill(k.victim(c, term), syscall.SIGKILL))
		next := c.AwaitWhole(term)
		c.AssertGone(term)
		assertEqual(t, "the successor", next.ID, left[0])
		assertPrevious(t, next, term.ID, false)
		assertEqual(t, "the exit code", c.Members[term.ID].ExitCode(), k.exitCode)
		c.AwaitMembers(left...)
		term = next
	}
}

func TestAStandbyWhoseMemberOrGuardIsKilledLeavesTheLine(t *testing.T) {
	onEachStore(t, endless, killedStandby)
}

func killedStandby(t *testing.T, c *cluster.Cluster) {
	term := c.JoinThree()
	c.Join("d")
	c.Members["b"].Kill()
	testenv.Must(t, syscall.Kill(c.Guard("c"), syscall.SIGKILL))
	c.AwaitMembers("a", "d")
	c.Members["a"].Signal(syscall.SIGINT)
	assertEqual(t, "the successor", c.AwaitNext(term).ID, "d")
}

func TestTheSuccessorWaitsForADrainThreeLeasesLong(t *testing.T) {
	onEachStore(t, sturdy, longDrain)
}

func longDrain(t *testing.T, c *cluster.Cluster) {
	c.ActorFlags = []string{"-drain", (3 * sturdy).String()}
	term := c.JoinThree("--stop-timeout=1m")
	asked := clock.Now()
	c.Members["a"].Signal(syscall.SIGTERM)
	next := c.AwaitWhole(term)
	if drained := c.Refresh(term).Last - asked; drained < 3*sturdy {
		t.Errorf("the drain was cut short after %v", drained)
	}
	c.AssertGone(term)
	assertPrevious(t, next, "a", true)
	assertEqual(t, "the exit code", c.Members["a"].ExitCode(), 0)
}

func TestACommandThatIgnoresTermIsKilled(t *testing.T) {
	onEachStore(t, endless, ignoredTerm)
}

func ignoredTerm(t *testing.T, c *cluster.Cluster) {
	c.ActorFlags = []string{"-drain=1h"}
	term := c.JoinThree("--stop-timeout=200ms")
	c.Members["a"].Signal(syscall.SIGTERM)
	assertPrevious(t, c.AwaitWhole(term), "a", false)
	assertEqual(t, "the exit code", c.Members["a"].ExitCode(), 1)
	assertContains(t, c.Members["a"].Stderr(), "raise --stop-timeout")
}

// assertStandsAgain stops the others, and waits for a's next term.
func assertStandsAgain(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	c.AwaitMembers("a", "b", "c")
	before := c.Latest()
	c.Members["b"].Kill()
	c.Members["c"].Kill()
	testenv.Wait(t, "a's next term", func() bool { return c.Latest().ID == "a" && c.Latest().Token >= before.Token })
}

func TestAFrozenMemberIsReplacedAndRejoinsWhenThawed(t *testing.T) {
	onEachStore(t, lease, frozenMember)
}

func frozenMember(t *testing.T, c *cluster.Cluster) {
	c.ActorFlags = []string{"-drain=1h"}
	term := c.JoinThree()
	c.Members["a"].Signal(syscall.SIGSTOP)
	next := c.AwaitWhole(term)
	c.AssertGone(term)
	assertPrevious(t, next, "a", false)
	c.Members["a"].Signal(syscall.SIGCONT)
	assertStandsAgain(t, c)
}

func TestAFrozenGuardIsOverruledAndTheMemberStandsAgain(t *testing.T) {
	onEachStore(t, lease, frozenGuard)
}

func frozenGuard(t *testing.T, c *cluster.Cluster) {
	term := c.JoinThree()
	testenv.Must(t, syscall.Kill(c.Guard("a"), syscall.SIGSTOP))
	c.AwaitNext(term)
	c.AssertGone(term)
	assertStandsAgain(t, c)
}

func TestWhenTheWholeHostDiesTheSuccessorWaitsOutTheLease(t *testing.T) {
	onEachStore(t, lease, deadHost)
}

func deadHost(t *testing.T, c *cluster.Cluster) {
	term := c.JoinThree()
	c.KillHost("a")
	next := c.AwaitWhole(term)
	if gap := next.First - c.Refresh(term).Last; gap < lease/10 {
		t.Errorf("the successor started after %v", gap)
	}
	assertPrevious(t, next, "a", false)
}

func TestABlackHoledMemberIsReplacedAndRejoinsWhenHealed(t *testing.T) {
	t.Parallel()
	for name, outlastSession := range map[string]bool{"within its session": false, "past its session": true} {
		t.Run(name, func(t *testing.T) {
			onEachServer(t, lease, func(t *testing.T, c *cluster.Cluster, place testenv.Place) {
				blackHole(t, c, place, outlastSession)
			})
		})
	}
}

func blackHole(t *testing.T, c *cluster.Cluster, place testenv.Place, outlastSession bool) {
	relay := testenv.NewRelay(t, place.Address)
	c.ActorFlags = []string{"-drain=1h"}
	term := c.JoinThree("--store=" + place.Via(relay.Address))
	relay.BlackHole()
	c.AwaitNext(term)
	c.AssertGone(term)
	if outlastSession && strings.HasPrefix(c.Store, "zk:") {
		c.Members["a"].AwaitLog("session has expired")
	} else if outlastSession {
		c.AwaitMembers("b", "c")
	}
	relay.Heal()
	assertStandsAgain(t, c)
}

// The other tests' servers can take both cores for a second as they start, which would add to the outage.
func TestAnOutageOfAThirdOfALeaseCostsNothing(t *testing.T) {
	aloneOnEachServer(t, sturdy, shortOutage)
}

func shortOutage(t *testing.T, c *cluster.Cluster, place testenv.Place) {
	relay := testenv.NewRelay(t, place.Address)
	c.Store = place.Via(relay.Address)
	term := c.JoinThree()
	for round := range 4 {
		relay.BlackHole()
		if round%2 == 1 {
			relay.Reset()
		}
		time.Sleep(sturdy / 3)
		relay.Heal()
		c.AssertLasts(term, 0.45)
	}
	c.AssertLasts(term, 1)
}

func TestAPauseOfAThirdOfALeaseCostsNothing(t *testing.T) {
	onEachStore(t, sturdy, shortPause)
}

func shortPause(_ *testing.T, c *cluster.Cluster) {
	term := c.JoinThree()
	c.Members["a"].Signal(syscall.SIGSTOP)
	time.Sleep(sturdy / 3)
	c.Members["a"].Signal(syscall.SIGCONT)
	c.AssertLasts(term, 1)
}

func TestMembersThatStartTogetherElectOneAtOnce(t *testing.T) {
	onEachStore(t, endless, startTogether)
}

func startTogether(t *testing.T, c *cluster.Cluster) {
	for _, id := range []string{"a", "b", "c", "d"} {
		c.Launch(id, c.MemberCommand(id, c.Actor()))
	}
	c.AwaitMembers("a", "b", "c", "d")
	c.AwaitWhole(testenv.Term{})
	assertEqual(t, "the number of terms", len(c.Terms()), 1)
}
