//go:build linux && bench

// Package bench measures baton, beside its peers, on real servers. Overlap fails
// a run. A missed target does not: it is reported as missed.
package bench

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func binary(t *testing.T) string { return testenv.Build(t, "cmd/baton") }

// samples are the times of one measure.
type samples []time.Duration

func (s samples) median() time.Duration { return slices.Sorted(slices.Values(s))[len(s)/2] }
func (s samples) worst() time.Duration  { return slices.Max(s) }

func (s samples) String() string {
	return fmt.Sprintf("median %s, worst %s, %d runs", ms(s.median()), ms(s.worst()), len(s))
}

func ms(d time.Duration) string {
	if d >= 100*time.Millisecond {
		return fmt.Sprintf("%d ms", d.Milliseconds())
	}
	return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
}

func report(measure string, result any) { fmt.Printf("RESULT  %s: %v\n", measure, result) }

func judge(target string, met bool, figures string, args ...any) {
	verdict := "MISSED"
	if met {
		verdict = "MET"
	}
	fmt.Printf("%-7s %s: %s\n", verdict, target, fmt.Sprintf(figures, args...))
}

// settle puts the next fault at a random point of a renewal or heartbeat cycle.
func settle(cycle time.Duration) { time.Sleep(100*time.Millisecond + rand.N(cycle)) }
