//go:build linux && bench

package bench

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
)

// cost is what the runs of one client have taken.
type cost struct {
	times          samples
	client, server time.Duration
}

// add makes a run, and counts it unless it is for warming up.
func (c *cost) add(t *testing.T, counts bool, peer measurer, server *testenv.ZooKeeper, order ...any) {
	clientBefore, serverBefore := processorTime(t, peer.PID()), processorTime(t, server.Process().PID())
	if took := peer.take(t, order...); counts {
		c.times = append(c.times, took)
		c.client += processorTime(t, peer.PID()) - clientBefore
		c.server += processorTime(t, server.Process().PID()) - serverBefore
	}
}

// processor gives the time for each of the calls in a run, which shows what bounds their rate.
func (c *cost) processor(calls int) string {
	each := func(total time.Duration) float64 { return total.Seconds() * 1e6 / float64(calls*len(c.times)) }
	return fmt.Sprintf("%.1f µs in the client and %.1f in the server", each(c.client), each(c.server))
}

func TestCalls(t *testing.T) {
	const warmUps, runs = 8, 40
	server, program := stockZooKeeper(t), testenv.Build(t, "bench/peers/calls", "-tags=bench")
	names := []string{"baton", "Java", "go-zookeeper", "a bare socket"}
	peers := []measurer{
		startMeasurer(t, exec.Command(program, "baton", server.Address)),
		startMeasurer(t, exec.Command("java", append(testenv.Curator(t, "bench/peers/JavaCalls.java"), server.Address)...)),
		startMeasurer(t, exec.Command(program, "go-zookeeper", server.Address)),
		startMeasurer(t, exec.Command(program, "bare", server.Address)),
	}
	order := rand.New(rand.NewPCG(1, 1))
	server.Admin(t).Put("/node", strings.Repeat("x", 100))
	for _, measure := range []struct {
		kind            string
		count, inFlight int
	}{{"read", 20 * 256, 256}, {"write", 20 * 256, 256}, {"read", 500, 1}, {"write", 200, 1}} {
		t.Run(fmt.Sprint(measure.kind, measure.inFlight), func(t *testing.T) {
			costs := make([]cost, len(peers))
			for run := range warmUps + runs {
				// The runs are short and shuffled, so that all meet the same noise and follow each other's garbage.
				for _, i := range order.Perm(len(peers)) {
					costs[i].add(t, run >= warmUps, peers[i], server, measure.kind, "/node", measure.count, measure.inFlight)
				}
			}
			title := fmt.Sprintf("%ss, %d in flight", measure.kind, measure.inFlight)
			for i, c := range costs {
				report(title+", "+names[i], fmt.Sprintf("%.0f a second; each takes %s", float64(measure.count)/c.times.median().Seconds(), c.processor(measure.count)))
			}
			ours, best := costs[0].times.median(), min(costs[1].times.median(), costs[2].times.median())
			judge(title+": level with the faster peer", ours <= best, "%.2f times its speed", float64(best)/float64(ours))
		})
	}
}
