//go:build linux

package e2e

import (
	"fmt"
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

// awaitRefusal waits until a member without a fence has declined the role, or has taken it.
func awaitRefusal(t *testing.T, c *cluster.Cluster, id string, last testenv.Term) {
	t.Helper()
	testenv.Wait(t, id+" to decline", func() bool {
		if c.Latest().Token != last.Token {
			t.Fatalf("%s became active with no fence", c.Latest().ID)
		}
		for _, member := range c.Status().Members {
			if member.ID == id && !member.Healthy {
				return true
			}
		}
		return false
	})
}

func TestAMemberWithoutAFenceWaitsForOneThatIsOwed(t *testing.T) {
	onEachStore(t, endless, func(t *testing.T, c *cluster.Cluster) {
		a := c.Join("a", "--fence=false", "--advertise=a:80")
		term := c.AwaitWhole(testenv.Term{})
		b := c.Join("b", "--fence=false")
		a.Kill()
		b.AwaitLog("a hook failed")
		d := c.Join("d")
		awaitRefusal(t, c, "d", term)
		assertContains(t, d.Stderr(), "requires a fence", "unfenced=[a]")
		assertEqual(t, "who is unfenced", fmt.Sprint(c.Status().Unfenced), "[{a a:80}]")
		assertContains(t, c.Operate("status").Stdout(), "Fence:  owed for a", "baton fenced")
		assertRefused(t, c.Operate("fenced", "b"), 1, `no fence is owed for "b"`)

		c.MustOperate("fenced", "a")
		assertPrevious(t, c.AwaitWhole(term), "a", false)
		testenv.Wait(t, "all to be healthy", func() bool {
			members := c.Status().Members
			return len(members) == 2 && members[0].Healthy && members[1].Healthy
		})
		assertEqual(t, "the number of the unfenced", len(c.Status().Unfenced), 0)
	})
}

func TestAMarkCoversOneTermAndAFenceCanBeForgotten(t *testing.T) {
	t.Parallel()
	c := onFiles(t, endless)
	crash := func(last testenv.Term) testenv.Term {
		term := c.AwaitWhole(last)
		c.Members["a"].Kill()
		c.Members["a"].AwaitLog("released=true")
		return term
	}
	c.Join("a", "--fence=false")
	first := crash(testenv.Term{})
	c.MustOperate("fenced", "a")
	// Its own fence would fail, so it starts only by the mark.
	c.Join("a", "--fence=false")
	second := crash(first)
	c.Join("b")
	awaitRefusal(t, c, "b", second)
	assertRefused(t, c.Operate("lock", "--wait=0", "--", "true"), 1, "fence is owed")
	c.MustOperate("fenced", "--forget")
	assertEqual(t, "the successor", c.AwaitWhole(second).ID, "b")
}
