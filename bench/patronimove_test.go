//go:build linux && bench

package bench

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv/pgcluster"
)

// TestMovingFromPatroni takes the steps of docs/guides/from-patroni.md, there and back, under writers.
func TestMovingFromPatroni(t *testing.T) {
	d := underPatroni(t, 20, 3)
	primary, _ := d.whole()
	standbys := d.Others(primary)
	primaryFirst := append([]*pgcluster.Host{primary}, standbys...)
	writers := d.StartWriters()
	primary.Query("ALTER SYSTEM SET work_mem = '7MB'")
	config := func(h *pgcluster.Host) string { return filepath.Join(h.Folder, "patroni.yml") }
	shell := func(h *pgcluster.Host, script string) {
		h.Run("/bin/sh", "-ec", "PGDATA=$0 CONFIG=$1; "+script, h.DataDir, config(h))
	}
	const table = "SELECT (pg_stat_file(pg_relation_filepath('pg_am'))).change"
	files := map[*pgcluster.Host]string{standbys[0]: standbys[0].Query(table), standbys[1]: standbys[1].Query(table)}

	shell(primary, `patronictl -c "$CONFIG" pause --wait`)
	for _, h := range primaryFirst {
		h.Stop()
	}
	writers.AwaitCommit(time.Now())
	began := time.Now()
	for _, h := range primaryFirst {
		h.Run("pg_ctl", "stop", "-D", h.DataDir, "-m", "fast")
		shell(h, `sed -i '/^synchronous_standby_names/d' "$PGDATA/postgresql.conf"`)
	}
	d.Lease = time.Second
	for _, h := range primaryFirst {
		h.Start()
	}
	first := writers.AwaitCommit(time.Now())
	report("Moving from Patroni, time without writes", ms(first.Acked.Sub(began)))
	if first.Host != primary || d.AwaitStreaming(2) != primary {
		t.Fatalf("%s was Patroni's primary, and %s is baton's", primary, first.Host)
	}
	for h, before := range files {
		if h.Query(table) != before {
			t.Errorf("%s was cloned anew", h)
		}
	}
	if got := primary.Query("SHOW work_mem"); got != "7MB" {
		t.Errorf("work_mem is %s", got)
	}
	dropSlots := func(names string) {
		for _, h := range d.Hosts() {
			h.Query("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE " + names)
		}
	}
	dropSlots("slot_name IN ('a', 'b', 'c')")

	// Each of Patroni's folders serves as the primary, and rejoins.
	for _, next := range append(standbys, primary) {
		d.MustOperate("handover", "--to", next.ID)
		if writers.AwaitCommit(time.Now()).Host != next || d.AwaitStreaming(2) != next {
			t.Fatalf("%s did not take over", next)
		}
	}

	d.MustOperate("pause")
	for _, h := range primaryFirst {
		h.Stop()
	}
	shell(primary, `rm "$PGDATA/standby.signal"`)
	for _, h := range primaryFirst {
		shell(h, `rm -r "$PGDATA/baton"; sed -i 's/"pause": true/"pause": false/' "$PGDATA/patroni.dynamic.json"`)
	}
	shell(primary, `printf 'db\nYes I am aware\na\n' | patronictl -c "$CONFIG" remove db`)
	for _, h := range primaryFirst {
		h.StartService("/usr/bin/patroni", config(h))
		writers.AwaitCommit(time.Now())
	}
	last, _ := d.whole()
	dropSlots(`slot_name LIKE 'baton\_%'`)
	writers.Verify(last, d.Others(last)...)
}
