//go:build linux

package kvstore_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/testenv"
)

// assertDated checks that a read dates a loss no earlier than it was, and returns the date.
func assertDated(t *testing.T, h handle, earliest time.Time, guessed bool) time.Time {
	t.Helper()
	found := h.read()
	if r := found.Recovery; !r.Lossy || r.Guessed != guessed || r.Ago < 0 || r.Ago > time.Since(earliest) {
		t.Errorf("%v after the loss, the recovery is %+v", time.Since(earliest), r)
	}
	return found.Time.Add(-found.Recovery.Ago)
}

// assertAges checks that new connections come to see the loss grow old, and do not date it by themselves.
func assertAges(t *testing.T, url string, earliest time.Time) {
	t.Helper()
	known := time.Now()
	testenv.Wait(t, "a newcomer to date the loss", func() bool {
		s := open(t, url)
		defer s.Close()
		// An uptime in whole seconds costs one.
		latest := known.Add(time.Second)
		return time.Since(latest) > 0 && !assertDated(t, handle{s.Group("g", group.Options{}), t}, earliest, false).After(latest)
	})
}

func TestAServerThatSyncsHasLostNothingAndTellsItsTime(t *testing.T) {
	onEachServer(t, func(t *testing.T, _ string, place testenv.Place) {
		began := time.Now()
		for range 2 {
			found := join(t, place.URL(), time.Minute).read()
			if found.Recovery != (format.Recovery{}) || found.Time.Before(began) || found.Time.After(time.Now()) {
				t.Errorf("the recovery is %+v, and the time %v after the start", found.Recovery, found.Time.Sub(began))
			}
		}
	})
}

func TestTheStartOfAServerThatDoesNotSyncIsDated(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(t *testing.T) string{
		"stock redis": func(t *testing.T) string { return "redis://" + testenv.StartRedis(t).Address },
		"everysec":    func(t *testing.T) string { return "redis://" + testenv.StartRedis(t, "appendonly yes").Address },
		"hidden fsync": func(t *testing.T) string {
			return "redis://app:x@" + testenv.StartRedis(t, "appendonly yes", "user app on >x ~baton:* &baton:* +@all -@dangerous +info").Address
		},
		"postgres": func(t *testing.T) string {
			return "postgres://baton@" + testenv.StartPostgres(t, "-F").Address + "/postgres"
		},
		"mysql": func(t *testing.T) string {
			return "mysql://root@" + testenv.StartMariaDB(t, "--innodb-flush-log-at-trx-commit=0").Address + "/test"
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			began := time.Now()
			url := start(t)
			assertDated(t, join(t, url, time.Minute), began, false)
			assertAges(t, url, began)
		})
	}
}

func TestARestartIsDatedAnew(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t, "user blind on >x ~* &* +@all -info")
	seeing, blind := join(t, "redis://"+server.Address, time.Minute), join(t, "redis://blind:x@"+server.Address, time.Minute)
	for _, h := range []handle{seeing, blind} {
		testenv.Wait(t, "the age to grow", func() bool { return h.read().Recovery.Ago > time.Second })
	}
	restarted := time.Now()
	server.Restart()
	assertDated(t, seeing, restarted, false)
	assertDated(t, blind, restarted, true)
}

func TestAPromotionIsDatedByTheFirstMemberToSeeIt(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(t *testing.T) (url string, promote func()){
		"redis": func(t *testing.T) (string, func()) {
			master := testenv.StartRedis(t)
			replica := testenv.StartRedis(t, "appendonly yes", "appendfsync always", "replicaof 127.0.0.1 "+testenv.Port(master.Address))
			testenv.Wait(t, "a replica of some age", func() bool {
				info := replica.Do("INFO")
				return strings.Contains(info, "master_link_status:up") && !strings.Contains(info, "uptime_in_seconds:0\r") && !strings.Contains(info, "uptime_in_seconds:1\r")
			})
			return "redis://" + replica.Address, func() { replica.Do("REPLICAOF", "NO", "ONE") }
		},
		"postgres": func(t *testing.T) (string, func()) {
			primary := testenv.StartPostgres(t)
			primary.Query("CREATE USER app; GRANT CREATE ON SCHEMA public TO app")
			standby := primary.StartStandby(primary.Address)
			return "postgres://app@" + standby.Address + "/postgres", func() { standby.Query("SELECT pg_promote()") }
		},
		"mysql": func(t *testing.T) (string, func()) {
			primary, replica := testenv.StartMariaDB(t, "--log-bin=log"), testenv.StartMariaDB(t, "--server-id=2")
			replica.Follow(primary.Address)
			join(t, "mysql://root@"+primary.Address+"/test", time.Minute).read()
			replica.Query("SELECT MASTER_GTID_WAIT('" + primary.Query("SELECT @@gtid_binlog_pos") + "', 40)")
			// This leaves no sign but baton's own that it was a replica.
			return "mysql://root@" + replica.Address + "/test", func() { replica.Query("STOP SLAVE; RESET SLAVE ALL; SET GLOBAL gtid_slave_pos = ''") }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, promote := start(t)
			promoted := time.Now()
			promote()
			assertDated(t, join(t, url, 0), promoted, true)
			assertDated(t, join(t, url, time.Minute), promoted, false)
			assertAges(t, url, promoted)
		})
	}
}

func TestAReadTellsOfDialsThatFailedBeforeIt(t *testing.T) {
	onEachServer(t, func(t *testing.T, _ string, place testenv.Place) {
		relay := testenv.NewRelay(t, place.Address)
		var refused atomic.Int32
		relay.Edit(func(data []byte) []byte {
			if refused.Add(1) <= 4 {
				return nil
			}
			return data
		})
		began := time.Now()
		if since := join(t, place.Via(relay.Address), time.Minute).read().SinceOutage; since <= 0 || since > time.Since(began) {
			t.Errorf("the outage was %v ago", since)
		}
		if since := join(t, place.URL(), time.Minute).read().SinceOutage; since != 0 {
			t.Errorf("with no outage, it was %v ago", since)
		}
	})
}
