//go:build linux && bench

package bench

import (
	"fmt"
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
	const warmUps, runs = 4, 15
	server, program := stockZooKeeper(t), testenv.Build(t, "bench/peers/calls", "-tags=bench")
	names := []string{"baton", "Java", "go-zookeeper"}
	peers := []measurer{
		startMeasurer(t, exec.Command(program, "baton", server.Address)),
		startMeasurer(t, exec.Command("java", append(testenv.Curator(t, "bench/peers/JavaCalls.java"), server.Address)...)),
		startMeasurer(t, exec.Command(program, "go-zookeeper", server.Address)),
	}
	server.Admin(t).Put("/node", strings.Repeat("x", 100))
	for _, measure := range []struct {
		kind            string
		count, inFlight int
	}{{"read", 80 * 256, 256}, {"write", 40 * 256, 256}, {"read", 3000, 1}, {"write", 500, 1}} {
		costs := make([]cost, len(peers))
		for run := range warmUps + runs {
			// Each has its turn at following each other's garbage.
			for turn := range peers {
				i := (run + turn) % len(peers)
				costs[i].add(t, run >= warmUps, peers[i], server, measure.kind, "/node", measure.count, measure.inFlight)
			}
		}
		title := fmt.Sprintf("%ss, %d in flight", measure.kind, measure.inFlight)
		for i, c := range costs {
			report(title+", "+names[i], fmt.Sprintf("%.0f a second; each takes %s", float64(measure.count)/c.times.median().Seconds(), c.processor(measure.count)))
		}
		ours, best := costs[0].times.median(), min(costs[1].times.median(), costs[2].times.median())
		judge(title+": level with the faster peer", ours <= best, "%.2f times its speed", float64(best)/float64(ours))
	}
}
