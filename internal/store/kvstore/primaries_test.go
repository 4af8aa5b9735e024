//go:build linux

package kvstore_test

import (
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/testenv"
)

func assertFails(t *testing.T, what string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s gave %v, want %q", what, err, want)
	}
}

func TestOnlyOneOfTwoPostgresPrimariesConfirms(t *testing.T) {
	t.Parallel()
	old := testenv.StartPostgres(t)
	first, second := old.StartStandby(old.Address, "-c", "cluster_name=s1"), old.StartStandby(old.Address, "-c", "cluster_name=s2")
	old.Query("ALTER SYSTEM SET synchronous_standby_names = 'FIRST 1 (s1, s2)'")
	old.Query("SELECT pg_reload_conf()")
	testenv.Wait(t, "the standbys", func() bool {
		return old.Query("SELECT sync_state FROM pg_stat_replication ORDER BY application_name") == "sync\npotential"
	})
	url := func(hosts ...string) string { return "postgres://baton@" + strings.Join(hosts, ",") + "/postgres" }
	partition, alias := testenv.NewRelay(t, first.Address), testenv.NewRelay(t, old.Address)
	seeing := join(t, url(old.Address, alias.Address, first.Address, testenv.FreeAddress(t)), time.Minute)
	cutOff, alone := join(t, url(old.Address, partition.Address), time.Minute), join(t, url(old.Address), time.Minute)
	testenv.Must(t, seeing.swap(seeing.read(), 1))
	// A standby that has gone silent stops nothing.
	cutOff.read()
	partition.BlackHole()
	testenv.Must(t, cutOff.swap(cutOff.read(), 2))
	before := map[handle]format.Snapshot{seeing: seeing.read(), cutOff: cutOff.read(), alone: alone.read()}

	first.Query("SELECT pg_promote()")
	assertFails(t, "a swap in sight of both", seeing.swap(before[seeing], 3), "has been promoted")
	successor := join(t, url(old.Address, first.Address), time.Minute)
	testenv.Must(t, successor.swap(successor.read(), 4))
	for _, h := range []handle{cutOff, alone} {
		assertFails(t, "a swap in sight of the old primary", h.swap(before[h], 5), "has been replaced")
	}
	if token := seeing.read().Record.Token; token != 4 {
		t.Errorf("the first client has come to the token %d", token)
	}

	// Both now have the same timeline, and neither is known to be the one.
	second.Query("SELECT pg_promote()")
	assertFails(t, "the examination", open(t, url(first.Address, second.Address)).Examine(testenv.Context(t), time.Second).Failure, "both take writes")
}

func TestMySQLConfirmsOnlyAsTheOnePrimary(t *testing.T) {
	t.Parallel()
	primary := testenv.StartMariaDB(t, "--log-bin=log", "--rpl-semi-sync-master-timeout=86400000", "--rpl-semi-sync-master-wait-no-slave=OFF")
	replica := testenv.StartMariaDB(t, "--server-id=2", "--rpl-semi-sync-slave-enabled")
	url := func(hosts ...string) string { return "mysql://root@" + strings.Join(hosts, ",") + "/test" }
	examine := func(url string) error { return open(t, url).Examine(testenv.Context(t), time.Second).Failure }
	replication := testenv.NewRelay(t, primary.Address)
	primary.Query("SET GLOBAL rpl_semi_sync_master_enabled = ON")
	replica.Follow(replication.Address)
	h := join(t, url(primary.Address), time.Minute)
	awaitSwap := func(h handle) { testenv.Wait(t, "a swap", func() bool { return h.swap(h.read(), 1) == nil }) }
	awaitSwap(h)
	assertFails(t, "a writable replica", examine(url(replica.Address)), "is a replica")

	before := h.read()
	replica.Query("STOP SLAVE")
	testenv.Wait(t, "the replica to be missed", func() bool {
		return strings.HasSuffix(primary.Query("FLUSH LOGS; SHOW STATUS LIKE 'Rpl_semi_sync_master_clients'"), "0")
	})
	assertFails(t, "a swap with no replica", h.swap(before, 2), "no replica has confirmed")

	replica.Query("START SLAVE")
	awaitSwap(h)
	before = h.read()
	primary.Query("SET GLOBAL rpl_semi_sync_master_timeout = 1")
	replication.BlackHole()
	assertFails(t, "a swap whose wait has timed out", h.swap(before, 2), "no replica has confirmed")
	replication.Heal()
	primary.Query("SET GLOBAL rpl_semi_sync_master_enabled = OFF")

	both := join(t, url(replica.Address, primary.Address, testenv.NewRelay(t, primary.Address).Address), time.Minute)
	awaitSwap(both)
	before = both.read()
	replica.Query("STOP SLAVE")
	assertFails(t, "a swap beside a promoted replica", both.swap(before, 2), "both take writes")
	before = h.read()
	primary.Query("SET GLOBAL read_only = ON")
	assertFails(t, "an administrator's swap on a demoted primary", h.swap(before, 2), "read-only")
	testenv.Must(t, both.swap(both.read(), 7))
	if found := join(t, url(replica.Address), 0).read(); found.Record.Token != 7 {
		t.Errorf("the promoted replica has %+v", found.Record)
	}
}

func TestGaleraIsRefused(t *testing.T) {
	t.Parallel()
	server := testenv.StartMariaDB(t, testenv.Galera(t)...)
	assertRefused(t, open(t, "mysql://root@"+server.Address+"/test"), "Galera")
	// Members that reach only that node could be active there, so it must not pass for a host that is down.
	plain := testenv.StartMariaDB(t)
	assertRefused(t, open(t, "mysql://root@"+plain.Address+","+server.Address+"/test"), "Galera")
}
