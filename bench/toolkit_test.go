//go:build linux && bench

package bench

import (
	"fmt"
	"io"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/zookeeper"
)

// measurer is a process that takes a measure for each line that it is sent.
type measurer struct {
	*testenv.Process
	orders  io.Writer
	answers io.Reader
}

func startMeasurer(t *testing.T, cmd *exec.Cmd) measurer {
	orders, err := cmd.StdinPipe()
	testenv.Must(t, err)
	answers, err := cmd.StdoutPipe()
	testenv.Must(t, err)
	return measurer{testenv.Start(t, cmd), orders, answers}
}

func (m measurer) take(t *testing.T, order ...any) (took time.Duration) {
	_, err := fmt.Fprintln(m.orders, order...)
	testenv.Must(t, err)
	_, err = fmt.Fscanln(m.answers, &took)
	testenv.Must(t, err)
	return took
}

// fill makes a node with children of 100 bytes.
func fill(t *testing.T, client *zookeeper.Client, children int) string {
	parent, err := client.Create(t.Context(), testenv.Chroot(), nil, zookeeper.CreateOptions{Parents: true})
	testenv.Must(t, err)
	ops := slices.Repeat([]zookeeper.Op{zookeeper.CreateOp(parent+"/n-", make([]byte, 100), zookeeper.Sequential)}, children)
	for batch := range slices.Chunk(ops, 1000) {
		_, err := client.Multi(t.Context(), batch...)
		testenv.Must(t, err)
	}
	return parent
}

func TestToolkit(t *testing.T) {
	const warmUps, runs = 4, 15
	server := stockZooKeeper(t)
	client, err := zookeeper.Open(server.Address)
	testenv.Must(t, err)
	defer client.Close()
	for _, measure := range []struct {
		name, title string
		count       int
		target      float64
	}{{"mutex", "Mutex hand-off among 4 clients", 1000, 1.5}, {"latch", "Latch handover", 100, 1}, {"cache", "Loading 10,000 children", 10_000, 3}} {
		t.Run(measure.name, func(t *testing.T) {
			peers := []measurer{
				startMeasurer(t, exec.Command(testenv.Build(t, "bench/peers/toolkit", "-tags=bench"), server.Address)),
				startMeasurer(t, exec.Command("java", append(testenv.Curator(t, "bench/peers/CuratorToolkit.java"), server.Address)...)),
			}
			var costs [2]cost
			var memory [2]float64
			for run := range warmUps + runs {
				for i, peer := range peers {
					// A new path each time, so that no watch is left over from the last.
					path := testenv.Chroot()
					if measure.name == "cache" {
						path = fill(t, client, measure.count)
					}
					costs[i].add(t, run >= warmUps, peer, server, measure.name, path, measure.count)
					// The JVM is at its smallest after the first run.
					if run == 0 {
						memory[i] = pss(t, peer.PID())
					}
				}
			}
			ours, theirs := costs[0].times.median(), costs[1].times.median()
			judge(fmt.Sprintf("%s: %v times as fast as Curator", measure.title, measure.target), float64(ours)*measure.target <= float64(theirs), "median %v against %v, %.2f times the speed",
				ours.Round(time.Microsecond), theirs.Round(time.Microsecond), float64(theirs)/float64(ours))
			report(measure.title+", processor time for each", costs[0].processor(measure.count)+"; Curator "+costs[1].processor(measure.count))
			judge(measure.title+": half of Curator's memory", memory[0] <= memory[1]/2, "%.1f MiB against %.1f MiB; at the end %.1f against %.1f",
				memory[0], memory[1], pss(t, peers[0].PID()), pss(t, peers[1].PID()))
		})
	}
}
