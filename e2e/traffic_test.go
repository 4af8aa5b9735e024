//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/billing"
)

// maxRequests bounds each client of a load.
const maxRequests = 20_000

// load sends GETs and POSTs through both load balancers.
type load struct {
	created, failed atomic.Int64
	stopped         atomic.Bool
	clients         sync.WaitGroup
}

func startLoad(t *testing.T, site *billing.Site, name string, mayFail bool) *load {
	l := new(load)
	for client := range 6 {
		url := []string{site.Nginx, site.HAProxy}[client%2]
		l.clients.Go(func() {
			for i := 0; i < maxRequests && !l.stopped.Load(); i++ {
				method, customer, want := "POST", fmt.Sprint(name, "-", client, "-", i), http.StatusCreated
				if client >= 4 {
					method, customer, want = "GET", "", http.StatusOK
				}
				switch status, body := testenv.Fetch(method, url, customer); {
				case status != want && !mayFail:
					t.Errorf("%s by client %d got %d %s", method, client, status, body)
				case status != want:
					l.failed.Add(1)
				case method == "POST":
					l.created.Add(1)
				}
				time.Sleep(5 * time.Millisecond)
			}
		})
	}
	t.Cleanup(l.stop)
	return l
}

func (l *load) stop() {
	l.stopped.Store(true)
	l.clients.Wait()
}

func (l *load) awaitMore(t *testing.T) {
	t.Helper()
	from := l.created.Load()
	testenv.Wait(t, "traffic", func() bool { return l.created.Load() >= from+20 })
}

func TestTheBillingExampleBehindNginxAndHAProxy(t *testing.T) {
	const sendTime = 100 * time.Millisecond
	site := billing.Start(t, onZooKeeper(t, 2*sturdy).Cluster, sendTime)

	// A standby that hangs costs nothing, during a switch either.
	site.MustOperate("handover", "--to=app3")
	site.Freeze("app1")
	planned := startLoad(t, site, "planned", false)
	for _, to := range []string{"app2", "app3"} {
		planned.awaitMore(t)
		site.MustOperate("handover", "--to", to)
	}
	planned.awaitMore(t)
	site.Thaw("app1")
	for _, to := range []string{"app2", "app1", "app3", "app2", "app3", "app1"} {
		planned.awaitMore(t)
		site.MustOperate("handover", "--to", to)
	}
	// The active service is stopped, as in a deployment.
	site.Services["app1"].Signal(syscall.SIGTERM)
	site.Services["app1"].ExitCode()
	site.StartService("app1", sendTime)
	site.MustOperate("handover", "--to=app1")
	// Straight back, and then a restart of the active sidecar.
	site.MustOperate("handover", "--to=app3")
	site.MustOperate("handover", "--to=app1")
	planned.awaitMore(t)
	site.Members["app1"].Signal(syscall.SIGTERM)
	site.Members["app1"].ExitCode()
	planned.awaitMore(t)
	planned.stop()
	assertEqual(t, "the number of rows", site.Count("true"), planned.created.Load())
	assertEqual(t, "the jobs that a handover cut short", site.Count("tries > 1"), 0)

	// A host whose job never ends crashes with a row in flight.
	site.Services["app1"].Kill()
	site.StartHost("app1", time.Hour)
	site.MustOperate("handover", "--to=app1")
	testenv.Wait(t, "a row in flight", func() bool { return site.Count("state = 'sending'") == 1 })
	row := site.Database.Query("SELECT id FROM invoices WHERE state = 'sending'")
	crash := startLoad(t, site, "crash", true)
	crash.awaitMore(t)
	site.Crash("app1")
	testenv.Wait(t, "the row to be sent by the successor", func() bool { return site.Count("state = 'sent' AND tries = 2 AND id = "+row) == 1 })
	crash.awaitMore(t)
	crash.stop()
	assertEqual(t, "the doubled rows", site.Database.Query("SELECT customer FROM invoices GROUP BY 1 HAVING count(*) > 1"), "")
	t.Logf("%d planned POSTs; around the crash, %d succeeded and %d requests failed", planned.created.Load(), crash.created.Load(), crash.failed.Load())
}

func TestTheBillingExampleRefusesTheLateWritesOfAFrozenService(t *testing.T) {
	site := billing.Start(t, onFiles(t, 2*sturdy), 0)
	db := site.Database
	mark := func() string { return db.Query("SELECT token FROM baton_fence") }
	old := mark()

	// While stall has a row, app1's term cannot add an invoice or mark one as sent. That stops
	// a request and a run where no check of the hold can help: after it, and before the commit.
	db.Query(`CREATE TABLE stall AS SELECT 1 AS stalled;
		CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF (SELECT token FROM baton_fence) = ` + old + ` THEN
				WHILE EXISTS (SELECT FROM stall) LOOP PERFORM pg_sleep(0.02); END LOOP;
			END IF;
			RETURN NULL;
		END $$;
		CREATE TRIGGER stall BEFORE INSERT ON invoices EXECUTE FUNCTION stall();
		CREATE TRIGGER stall_sent AFTER UPDATE ON invoices FOR EACH ROW WHEN (NEW.state = 'sent') EXECUTE FUNCTION stall();
		SET session_replication_role = replica;
		INSERT INTO invoices (customer, token) VALUES ('in flight', 0)`)
	answer := make(chan int, 1)
	go func() {
		status, _ := testenv.Fetch("POST", site.Nginx, "late")
		answer <- status
	}()
	testenv.Wait(t, "both writes to stall", func() bool {
		return db.Query("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == "2"
	})

	site.Services["app1"].Signal(syscall.SIGSTOP)
	testenv.Wait(t, "a successor to raise the mark", func() bool { return mark() != old })
	db.Query("DELETE FROM stall")
	site.Services["app1"].Signal(syscall.SIGCONT)

	// The refusal is a 503, so Nginx takes the request to the successor.
	assertEqual(t, "the status of the late POST", testenv.Receive(t, "the answer", answer), http.StatusCreated)
	testenv.Wait(t, "both invoices to be sent", func() bool { return site.Count("state <> 'sent'") == 0 })
	assertEqual(t, "each invoice, whether the frozen term took it, and its tries",
		db.Query("SELECT customer, token = "+old+", tries FROM invoices ORDER BY id"), "in flight|f|2\nlate|f|1")
	site.Services["app1"].AwaitLog("the fence refused token " + old)
}

// These are the steps of docs/guides/from-shedlock.md.
func TestTheBillingExampleWaitsOutAnOldVersionUnderAPause(t *testing.T) {
	site := billing.New(t, onFiles(t, sturdy))
	site.Database.Query("INSERT INTO invoices (customer, token) VALUES ('waiting', 0)")
	site.StartSidecar("app1")
	site.MustOperate("pause")
	site.StartService("app1", 0)
	started := time.Now()
	testenv.Wait(t, "two of the job's times to pass", func() bool { return time.Since(started) > 2*time.Second })
	if active := site.Status().Active; active != nil {
		t.Errorf("%s is active during the pause", active.ID)
	}
	assertEqual(t, "the invoices touched during the pause", site.Count("tries > 0"), 0)

	resumed := time.Now()
	site.MustOperate("resume")
	testenv.Wait(t, "the invoice to be sent", func() bool { return site.Count("state = 'sent'") == 1 })
	var runs []struct {
		Scheduled time.Time `json:"scheduled"`
	}
	testenv.Must(t, json.Unmarshal([]byte(site.Baton("cron", "history", "--group=billing", "--json").Stdout()), &runs))
	if len(runs) == 0 {
		t.Fatal("the history lists no run")
	}
	for _, run := range runs {
		if run.Scheduled.Before(resumed) {
			t.Errorf("the history has %v, which was the old version's to run until %v", run.Scheduled, resumed)
		}
	}
}
