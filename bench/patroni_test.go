//go:build linux && bench

package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/pgcluster"
)

// database is three PostgreSQL servers in synchronous replication, under baton or Patroni.
type database struct {
	*pgcluster.Cluster
	t *testing.T
	// cycle is how often the primary's manager shows that it is alive.
	cycle time.Duration
	// recorded reports whether the store names a standby as synchronous.
	recorded   func(primary, standby *pgcluster.Host) bool
	switchOver func(from, to *pgcluster.Host)
}

func underBaton(t *testing.T) database {
	c := pgcluster.New(t, binary(t), testenv.NewPlace(t, "zookeeper"), time.Second)
	c.JoinThree()
	return database{
		Cluster: c, t: t, cycle: c.Lease / 4,
		recorded:   func(primary, standby *pgcluster.Host) bool { return c.StoredSynchronous(primary) == standby },
		switchOver: func(_, to *pgcluster.Host) { c.MustOperate("handover", "--to", to.ID) },
	}
}

// underPatroni takes ttl and retry_timeout in seconds. loop_wait is 1, its least.
func underPatroni(t *testing.T, ttl, retryTimeout int) database {
	program, err := exec.LookPath("patroni")
	testenv.Must(t, err)
	c := pgcluster.New(t, binary(t), testenv.NewPlace(t, "zookeeper"), 0)
	type object = map[string]any
	for _, id := range []string{"a", "b", "c"} {
		h := c.Add(id)
		store, _, _ := strings.Cut(strings.TrimPrefix(h.StoreURL(), "zk://"), "/")
		config, err := json.Marshal(object{
			"scope": pgcluster.Group, "namespace": c.Store.Name, "name": id,
			"zookeeper": object{"hosts": []string{store}},
			"restapi":   object{"listen": h.HTTP, "connect_address": h.HTTP},
			"watchdog":  object{"mode": "off"},
			"bootstrap": object{
				"dcs": object{
					"ttl": ttl, "loop_wait": 1, "retry_timeout": retryTimeout, "synchronous_mode": true,
					"postgresql": object{"use_pg_rewind": true},
				},
				"initdb": []string{"data-checksums"},
				"pg_hba": []string{"host all all 127.0.0.1/32 scram-sha-256", "host replication all 127.0.0.1/32 scram-sha-256"},
			},
			"postgresql": object{
				"listen": h.Address, "connect_address": h.Advertised, "data_dir": h.DataDir, "bin_dir": c.BinDir,
				"pgpass": filepath.Join(h.Folder, "pgpass"), "parameters": object{"unix_socket_directories": h.Folder},
				"basebackup": object{"checkpoint": "fast"},
				"authentication": object{
					"superuser":   object{"username": "postgres", "password": pgcluster.Password},
					"replication": object{"username": "replicator", "password": "replicate"},
				},
			},
		})
		testenv.Must(t, err)
		path := filepath.Join(h.Folder, "patroni.yml")
		c.WriteFile(path, string(config))
		h.StartService(program, path)
		c.AwaitPrimary()
	}
	ask := func(h *pgcluster.Host, method, path, body string) (code int, answer string) {
		request, err := http.NewRequestWithContext(t.Context(), method, "http://"+h.HTTP+path, strings.NewReader(body))
		testenv.Must(t, err)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return 0, err.Error()
		}
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		return response.StatusCode, string(text)
	}
	return database{
		Cluster: c, t: t, cycle: time.Second,
		recorded: func(_, standby *pgcluster.Host) bool {
			code, _ := ask(standby, http.MethodGet, "/synchronous", "")
			return code == http.StatusOK
		},
		switchOver: func(from, to *pgcluster.Host) {
			if code, answer := ask(from, http.MethodPost, "/switchover", fmt.Sprintf(`{"leader": %q, "candidate": %q}`, from, to)); code != http.StatusOK {
				t.Fatalf("switchover: %d %s", code, answer)
			}
		},
	}
}

// whole waits until both standbys stream, and one may take over.
func (d database) whole() (primary, standby *pgcluster.Host) {
	primary = d.AwaitStreaming(2)
	testenv.Wait(d.t, "the store to name a synchronous standby", func() bool {
		standby = primary.AwaitSynchronous()
		return d.recorded(primary, standby)
	})
	// A new primary's first checkpoint is spread out, and a rewind from it would wait for that.
	primary.Query("CHECKPOINT")
	time.Sleep(d.cycle)
	settle(d.cycle)
	return primary, standby
}

// measure returns the times from a crash to the next acknowledged write, and the
// longest time without an acknowledged write in each switchover.
func (d database) measure(crashRuns, switchoverRuns int) (crashes, switchovers samples) {
	d.whole()
	writers := d.StartWriters()
	for range switchoverRuns {
		primary, standby := d.whole()
		from := len(writers.Commits()) - 1
		began := time.Now()
		d.switchOver(primary, standby)
		first := writers.AwaitCommit(began, primary)
		var gap time.Duration
		for commits := writers.Commits()[from:]; commits[0] != first; commits = commits[1:] {
			gap = max(gap, commits[1].Acked.Sub(commits[0].Acked))
		}
		switchovers = append(switchovers, gap)
	}
	for range crashRuns {
		primary, _ := d.whole()
		began := time.Now()
		primary.Kill()
		crashes = append(crashes, writers.AwaitCommit(began, primary).Acked.Sub(began))
		primary.Restart()
	}
	primary, _ := d.whole()
	writers.Verify(primary, d.Others(primary)...)
	return crashes, switchovers
}

func TestPatroni(t *testing.T) {
	var crashes, switchovers, theirCrashes, theirSwitchovers samples
	t.Run("baton", func(t *testing.T) {
		crashes, switchovers = underBaton(t).measure(10, 10)
		report("baton at a lease of 1 s, crash", crashes)
		report("baton, switchover", switchovers)
	})
	// These are the least that Patroni's manual allows.
	t.Run("patroni", func(t *testing.T) {
		theirCrashes, theirSwitchovers = underPatroni(t, 20, 3).measure(3, 5)
		report("Patroni at a ttl of 20 s, crash", theirCrashes)
		report("Patroni, switchover", theirSwitchovers)
	})
	// Debian's 3.0.2 does not enforce them, so it can go down to a stock ZooKeeper's shortest session.
	t.Run("unsupported", func(t *testing.T) {
		times, _ := underPatroni(t, 4, 1).measure(3, 0)
		report("Patroni at a ttl of 4 s, below its manual's least, crash", times)
	})
	if len(crashes) == 0 || len(theirCrashes) == 0 {
		return
	}
	ratio := func(theirs, ours samples) float64 { return float64(theirs.median()) / float64(ours.median()) }
	crash, switchover := ratio(theirCrashes, crashes), ratio(theirSwitchovers, switchovers)
	judge("PostgreSQL's host crashes: writes resume 10 times as soon as under Patroni", crash >= 10, "%.1f times", crash)
	judge("PostgreSQL switchover: no slower than Patroni's", switchover >= 1, "%.1f times as fast", switchover)
}
