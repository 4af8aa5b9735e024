//go:build linux

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

func TestCronDoctorAndDashboardWorkOnEachServer(t *testing.T) {
	onEachServer(t, sturdy, func(t *testing.T, c *cluster.Cluster, _ testenv.Place) {
		doctor := c.Baton("doctor")
		assertEqual(t, "the doctor's code", doctor.ExitCode(), 0)
		assertContains(t, doctor.Stdout(), "Write latency")

		starts := newHookLog(t)
		for _, id := range []string{"a", "b"} {
			joinCron(c, id, shell(starts.note("$BATON_SCHEDULED_TIME")), everySecond)
		}
		awaitEntry(t, c, cron.Succeeded)
		c.KillHost("a")
		testenv.Wait(t, "b's runs", func() bool { return strings.Contains(strings.Join(starts.lines(), "\n"), "b ") })
		entries, started := cronHistory(t, c), make(map[string]bool)
		for i, e := range entries {
			assertEqual(t, "the time of the next entry", e.Scheduled.Sub(entries[0].Scheduled), time.Duration(i)*time.Second)
		}
		for _, line := range starts.lines() {
			if _, at, _ := strings.Cut(line, " "); started[at] {
				t.Errorf("%s started twice", at)
			} else {
				started[at] = true
			}
		}

		dashboard := testenv.Start(t, cluster.Command(c.Binary, "ui", "--store", c.Store, "--listen", "127.0.0.1:0"))
		awaitOutput(t, dashboard, "/\n")
		testenv.Wait(t, "b on the dashboard", func() bool {
			_, state := testenv.Fetch("GET", strings.TrimSpace(dashboard.Stdout())+"state.json", "")
			return strings.Contains(state, `"active":{"id":"b"`)
		})
	})
}
