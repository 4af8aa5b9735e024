//go:build linux && failover

package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	state "github.com/baton-ha/baton/internal/role/postgres/cluster"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/pgcluster"
)

var postgresPrograms = flag.String("postgres-bin", "", "the folder of another PostgreSQL's programs, for the tests of baton postgres")

// database is a group of PostgreSQL servers.
type database struct {
	*pgcluster.Cluster
	t *testing.T
}

type databaseStatus struct {
	baton.Status
	Postgres state.Report `json:"postgres"`
}

func newDatabase(t *testing.T, store testenv.Place) database {
	t.Helper()
	c := pgcluster.New(t, testenv.Build(t, "cmd/baton"), store, 2*time.Second)
	if c.Flags = []string{"--health-interval=250ms"}; *postgresPrograms != "" {
		c.BinDir = *postgresPrograms
	}
	return database{c, t}
}

func startDatabase(t *testing.T) (d database, primary, synchronous, other *pgcluster.Host) {
	t.Helper()
	t.Parallel()
	d = newDatabase(t, testenv.NewPlace(t, "zookeeper"))
	d.JoinThree()
	primary, synchronous, other = d.awaitWhole()
	return d, primary, synchronous, other
}

func (d database) await(what string, done func(databaseStatus) bool) (status databaseStatus) {
	d.t.Helper()
	testenv.Wait(d.t, what, func() bool {
		status = databaseStatus{}
		if json.Unmarshal([]byte(d.Operate("status", "--json").Stdout()), &status) == nil && done(status) {
			return true
		}
		time.Sleep(100 * time.Millisecond)
		return false
	})
	return status
}

func (d database) host(id string) *pgcluster.Host {
	return d.Hosts()[slices.IndexFunc(d.Hosts(), func(h *pgcluster.Host) bool { return h.ID == id })]
}

// awaitWhole waits until all hosts but the given ones are healthy and stream, and the store names a synchronous standby.
func (d database) awaitWhole(not ...*pgcluster.Host) (primary, synchronous, other *pgcluster.Host) {
	d.t.Helper()
	status := d.await("a primary with all its standbys", func(s databaseStatus) bool {
		for _, h := range d.Others(not...) {
			if !slices.ContainsFunc(s.Postgres.Servers, func(server state.ServerReport) bool {
				return server.ID == h.ID && (server.Streaming || server.Role == "primary")
			}) || !slices.ContainsFunc(s.Members, func(m baton.MemberStatus) bool { return m.ID == h.ID && m.Healthy }) {
				return false
			}
		}
		return s.Postgres.Synchronous != "" && !slices.Contains(not, d.host(s.Postgres.Synchronous)) && !slices.Contains(not, d.host(s.Postgres.Primary))
	})
	primary, synchronous = d.host(status.Postgres.Primary), d.host(status.Postgres.Synchronous)
	if rest := d.Others(append(not, primary, synchronous)...); len(rest) > 0 {
		other = rest[0]
	}
	return primary, synchronous, other
}

// awaitSaying waits until a member's reason or warning has a text, and returns the whole of it.
func (d database) awaitSaying(h *pgcluster.Host, text string) (said string) {
	d.t.Helper()
	d.await(fmt.Sprintf("%s to say %q", h, text), func(s databaseStatus) bool {
		return slices.ContainsFunc(s.Members, func(m baton.MemberStatus) bool {
			said = m.Reason + m.Warning
			return m.ID == h.ID && strings.Contains(said, text)
		})
	})
	return said
}

// awaitRefusal returns the arguments of the command that a member offers for accepting the loss.
func (d database) awaitRefusal(h *pgcluster.Host, why string) []string {
	d.t.Helper()
	offer := regexp.MustCompile(`baton accept-loss --group db (--state \S+ \S+)$`).FindStringSubmatch(d.awaitSaying(h, why))
	if offer == nil || h.IsPrimary() {
		d.t.Fatalf("%s offers no command, or was promoted", h)
	}
	return strings.Fields(offer[1])
}

func (d database) awaitAlone() {
	d.t.Helper()
	d.await("the primary to commit alone", func(s databaseStatus) bool { return s.Active != nil && s.Postgres.Synchronous == "" })
}

func (d database) appendTo(h *pgcluster.Host, name, line string) (undo func()) {
	path := filepath.Join(h.DataDir, name)
	before, err := os.ReadFile(path)
	testenv.Must(d.t, err)
	d.WriteFile(path, string(before)+line+"\n")
	return func() { d.WriteFile(path, string(before)) }
}

func (d database) mustRefuse(h *pgcluster.Host, text string, flags ...string) {
	d.t.Helper()
	before := len(h.Log())
	h.Start(flags...)
	if code, log := h.ExitCode(), h.Log()[before:]; code == 0 || !strings.Contains(log, text) || len(h.PIDs(pgcluster.Postgres)) > 0 {
		d.t.Fatalf("%s exited with %d, and should have refused with %q:\n%s", h, code, text, log)
	}
}

func keptAside(h *pgcluster.Host) []string {
	beside, _ := filepath.Glob(h.DataDir + ".kept-*")
	inside, _ := filepath.Glob(h.DataDir + "/baton/*.kept-*")
	return append(beside, inside...)
}

func TestPostgresFailsOverAndTheOldPrimaryIsRewound(t *testing.T) {
	d, primary, synchronous, other := startDatabase(t)
	for _, h := range d.Hosts() {
		testenv.AwaitStatus(t, "http://"+h.HTTP+map[bool]string{true: "/active", false: "/standby"}[h == primary], http.StatusOK)
	}
	if text := d.MustOperate("status"); !regexp.MustCompile(synchronous.ID+` +standby +2 +[\d.]+ k?B +yes`).MatchString(text) || strings.Contains(text, state.MetadataKey) {
		t.Errorf("the status is:\n%s", text)
	}
	address := testenv.FreeAddress(t)
	testenv.Start(t, exec.Command(d.Binary, "ui", "--store", d.Store.URL(), "--listen", address))
	testenv.Wait(t, "the dashboard to have the servers", func() bool {
		_, body := testenv.Fetch("GET", "http://"+address+"/state.json?group=db", "")
		return strings.Contains(body, `"streaming":true,"synchronous":true`) && !strings.Contains(body, state.MetadataKey)
	})
	primary.Query("ALTER SYSTEM SET work_mem = '17MB'")
	d.appendTo(primary, "postgresql.conf", "temp_buffers = 19MB")
	d.appendTo(primary, "pg_hba.conf", "host mine mine 192.0.2.0/24 reject")
	w := d.StartWriters()

	// The primary writes what no standby gets, and dies before it gives up on them.
	primary.Freeze(pgcluster.Baton)
	primary.CutFromPeers()
	if _, err := primary.Try(300*time.Millisecond, "CREATE TABLE unacknowledged ()"); err == nil {
		t.Fatal("the primary acknowledged a commit without its standby")
	}
	primary.Kill()
	primary.HealPeers()
	if first := w.AwaitCommit(time.Now(), primary); first.Host != synchronous {
		t.Errorf("%v was not on the synchronous standby, %s", first, synchronous)
	}
	primary.Restart()
	d.awaitWhole()
	w.Verify(synchronous, primary, other)
	if log := primary.Log(); !strings.Contains(log, "rewinding") || strings.Contains(log, "cloning") || len(keptAside(primary)) > 0 {
		t.Error("the old primary was not simply rewound")
	}
	primary.AwaitAnswer(`SELECT to_regclass('unacknowledged') IS NULL, current_setting('work_mem'), current_setting('temp_buffers'),
		(SELECT count(*) FROM pg_hba_file_rules WHERE address = '192.0.2.0')`, "t|17MB|19MB|1")
	for _, h := range d.Hosts() {
		h.AwaitAnswer("SELECT count(*) FROM pg_replication_slots", "2")
	}
}

func TestPostgresHandsOverToAnyStandby(t *testing.T) {
	d, primary, _, other := startDatabase(t)
	w := d.StartWriters()
	for range 3 {
		d.MustOperate("handover", "--to", other.ID)
		w.AwaitCommit(time.Now(), d.Others(other)...)
		primary, _, other = d.awaitWhole()
	}
	// A frozen standby makes a fast stop hang.
	other.Freeze(pgcluster.Everything)
	if code := primary.Stop(); code != 0 || len(primary.PIDs(pgcluster.Postgres)) > 0 {
		t.Errorf("the primary left with %d, and with the processes %v", code, primary.PIDs(pgcluster.Postgres))
	}
	next := w.AwaitCommit(time.Now(), primary).Host
	other.Thaw(pgcluster.Everything)
	primary.Restart()
	d.awaitWhole()
	w.Verify(next, d.Others(next)...)
	for _, h := range d.Hosts() {
		if strings.Contains(h.Log(), "rewinding") {
			t.Errorf("%s was rewound after a clean stop", h)
		}
	}
}

func TestPostgresFailsOverPastALongReadOnAStandby(t *testing.T) {
	d, primary, synchronous, other := startDatabase(t)
	primary.Query("CREATE TABLE report AS SELECT 1 AS n")
	for _, h := range []*pgcluster.Host{synchronous, other} {
		h.Query("ALTER SYSTEM SET max_standby_streaming_delay = -1")
		h.Query("SELECT pg_reload_conf()")
		h.AwaitAnswer("SELECT n FROM report", "1")
		go func() { _, _ = h.Try(5*time.Minute, "SELECT pg_sleep(300) FROM report") }()
		h.AwaitAnswer("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'", "1")
	}
	primary.Query("ALTER TABLE report ADD m int DEFAULT 2")
	synchronous.AwaitAnswer("SELECT wait_event_type FROM pg_stat_activity WHERE backend_type = 'startup'", "Lock")
	primary.Kill()
	d.awaitWhole(primary)
	other.AwaitAnswer("SELECT m FROM report", "2")
}

func TestPostgresMovesOnFromAFailingHook(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, testenv.NewPlace(t, "zookeeper"))
	a := d.Join("a")
	d.AwaitPrimary()
	b := d.Join("b", "--priority=1", "--on-active=false")
	d.awaitWhole()
	c := d.Join("c")
	d.awaitWhole()
	w := d.StartWriters()
	a.Kill()
	b.AwaitLog("a hook failed")
	w.AwaitCommit(time.Now(), a, b)
	w.Verify(c, b)
}

func TestPostgresOutlivesEachProcessOfThePrimary(t *testing.T) {
	d, primary, _, _ := startDatabase(t)
	w := d.StartWriters()
	for _, fault := range []struct {
		name   string
		part   pgcluster.Part
		freeze bool
	}{
		{"killed postmaster", pgcluster.Postmaster, false}, {"killed member", pgcluster.Member, false}, {"killed member and guard", pgcluster.Baton, false},
		{"frozen member", pgcluster.Member, true}, {"frozen member and guard", pgcluster.Baton, true}, {"frozen postmaster", pgcluster.Postmaster, true},
	} {
		d.Note("%s on %s", fault.name, primary)
		if fault.freeze {
			primary.Freeze(fault.part)
		} else {
			primary.KillPart(fault.part)
		}
		w.AwaitCommit(time.Now(), primary)
		if fault.part == pgcluster.Member {
			testenv.Wait(t, "the guard to stop the primary", func() bool { return len(primary.PIDs(pgcluster.Postgres)) == 0 })
		} else if _, err := primary.Try(300*time.Millisecond, "INSERT INTO acked VALUES (-1)"); err == nil {
			t.Fatalf("after a %s, the old primary acknowledged a commit", fault.name)
		}
		if primary.Thaw(fault.part); primary.Exited() {
			primary.Restart()
		}
		primary, _, _ = d.awaitWhole()
	}
	w.Verify(primary, d.Others(primary)...)
}

func TestPostgresPromotesNobodyThatMayLackACommit(t *testing.T) {
	d, primary, synchronous, other := startDatabase(t)
	w := d.StartWriters()
	// A standby that stalls is replaced, and the last one is dropped.
	synchronous.Freeze(pgcluster.Postgres)
	d.awaitWhole(synchronous)
	primary.CutFromPeers()
	d.awaitAlone()
	synchronous.Thaw(pgcluster.Postgres)
	primary.Query("CREATE TABLE only_here AS SELECT 'precious' AS text")
	primary.Kill()
	outdated := d.awaitRefusal(other, "may lack commits that only "+primary.ID+" has")
	d.awaitRefusal(synchronous, "may lack commits")

	primary.Restart()
	w.AwaitCommit(time.Now())
	w.Verify(primary)
	primary.Kill()
	var offer []string
	testenv.Wait(t, "an offer for the new state", func() bool {
		offer = d.awaitRefusal(other, "may lack commits")
		return !slices.Equal(offer, outdated)
	})
	if p := d.Operate("accept-loss", outdated...); p.ExitCode() == 0 || !strings.Contains(p.Stderr(), "has changed") {
		t.Fatalf("a loss was accepted for a state that is past: %s", p.Stderr())
	}
	// Both new timelines have the same number.
	d.MustOperate("accept-loss", offer...)
	primary.HealPeers()
	primary.Restart()
	if now, _, _ := d.awaitWhole(); now != other {
		t.Fatalf("%s is the primary, and not %s", now, other)
	}
	kept := keptAside(primary)
	if len(kept) != 1 {
		t.Fatalf("the old primary has kept %v", kept)
	}
	d.awaitSaying(primary, kept[0])
	address := testenv.FreeAddress(t)
	primary.Run("pg_ctl", "start", "-D", kept[0], "-l", "kept.txt", "-o", "-h 127.0.0.1 -p "+testenv.Port(address))
	rescued := *primary
	rescued.Address = address
	rescued.AwaitAnswer("SELECT text FROM only_here", "precious")
}

func TestPostgresSurvivesTheLossOfItsStore(t *testing.T) {
	t.Parallel()
	redis, place := testenv.StartRedis(t, "appendonly yes"), testenv.NewPlace(t, "redis")
	place.Address = redis.Address
	d := newDatabase(t, place)
	d.JoinThree()
	d.awaitWhole()
	w := d.StartWriters()
	redis.Restart()
	w.AwaitCommit(time.Now())
	d.awaitWhole()
	redis.Do("FLUSHALL")
	primary, _, _ := d.awaitWhole()

	// A failover must work again once the primary has written the state anew.
	primary.Kill()
	w.AwaitCommit(time.Now(), primary)
	former := primary
	primary, standby, _ := d.awaitWhole(former)
	w.AwaitCommit(time.Now())

	// The first to come back believes that it was the last primary.
	primary.Kill()
	standby.Kill()
	redis.Do("FLUSHALL")
	former.Restart()
	d.awaitRefusal(former, "may have been primary since")
	empty := d.Join("d")
	d.awaitSaying(empty, "it is empty")
	standby.Restart()
	d.awaitRefusal(former, "knows of a later primary")
	d.awaitRefusal(standby, "only the last primary, "+primary.ID)
	primary.Restart()
	if now, _, _ := d.awaitWhole(); now != primary {
		t.Fatalf("%s is the primary, and not %s", now, primary)
	}
	w.Verify(primary, standby, former, empty)
}

func TestPostgresKeepsRunningWhileHandsAreOff(t *testing.T) {
	d, primary, synchronous, other := startDatabase(t)
	w := d.StartWriters()
	const started = "SELECT pg_postmaster_start_time()"
	before := primary.Query(started) + synchronous.Query(started)
	d.MustOperate("pause", "--hands-off")
	for _, end := range []func(*pgcluster.Host){func(h *pgcluster.Host) { h.Stop() }, func(h *pgcluster.Host) { h.KillPart(pgcluster.Member) }} {
		token := d.Status().LastToken
		end(primary)
		end(synchronous)
		w.AwaitCommit(time.Now())
		synchronous.Restart()
		primary.Restart()
		d.await("a new term", func(s databaseStatus) bool { return s.Active != nil && s.Active.Token > token && !s.Active.Starting })
		d.awaitWhole()
	}
	d.MustOperate("resume")
	if after := primary.Query(started) + synchronous.Query(started); after != before {
		t.Errorf("the servers started at %s, and again at %s", before, after)
	}
	primary.KillPart(pgcluster.Member)
	next := w.AwaitCommit(time.Now(), primary).Host
	w.Verify(next, synchronous, other)
}

func TestPostgresAdoptsOnlyWhatIsSafe(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, testenv.NewPlace(t, "zookeeper"))
	a, b, stranger := d.Add("a"), d.Add("b"), d.Add("stranger")
	for _, h := range []*pgcluster.Host{a, stranger} {
		h.Run("initdb", "--no-sync", "--username=postgres", "--pwfile="+d.PasswordFile, "--auth=scram-sha-256", "-D", h.DataDir)
	}
	a.Run("pg_ctl", "start", "-D", a.DataDir, "-l", "before.txt", "-o", "-k '' -h 127.0.0.1 -p "+testenv.Port(a.Address))
	a.Query("CREATE TABLE old AS SELECT 7 AS n")
	a.Start()
	if a.ExitCode() == 0 || !strings.Contains(a.Log(), "a server that baton did not start") || !a.IsPrimary() {
		t.Fatal("a running server was adopted, or stopped")
	}
	a.Run("pg_ctl", "stop", "-D", a.DataDir)
	for _, bad := range [][3]string{
		{"postgresql.conf", "fsync = off", "fsync in"},
		{"postgresql.auto.conf", "synchronous_standby_names = ''", "ALTER SYSTEM RESET synchronous_standby_names"},
		{"pg_hba.conf", "host all all 192.0.2.0/24 trust", "has trust for a network address"},
	} {
		undo := d.appendTo(a, bad[0], bad[1])
		d.mustRefuse(a, bad[2])
		undo()
	}
	d.mustRefuse(a, "this same PostgreSQL cluster", "--store=postgres://postgres@localhost:"+testenv.Port(a.Address)+"/postgres")
	d.mustRefuse(b, "--progress-cmd would overrule", "--progress-cmd=echo 1")
	d.mustRefuse(b, "add --advertise", "--listen=0.0.0.0:5432", "--advertise=")
	d.WriteFile(filepath.Join(b.Folder, "notes"), "")
	d.mustRefuse(b, "is no data folder", "--data-dir="+b.Folder)

	// A cluster that was made but never used gives way to one with data.
	b.Start("--accept-cmd=false")
	d.awaitSaying(b, "declined")

	// Nothing says which of two primaries is the right one.
	d.MustOperate("cordon", "--force", "a")
	a.Start()
	d.awaitSaying(a, "cordoned")
	stranger.Start()
	d.awaitRefusal(stranger, "has the data of another cluster")
	d.awaitSaying(b, "it is empty, and")
	stranger.Stop()
	d.MustOperate("uncordon", "a")
	d.awaitWhole(stranger)
	b.AwaitAnswer("SELECT n FROM old", "7")
	d.mustRefuse(stranger, "is of another cluster")
	stranger.Run("pg_controldata", "-D", stranger.DataDir)

	// A store on another server of the same cluster shows only by its system identifier.
	b.Stop()
	d.Env = []string{"PGPASSWORD=" + pgcluster.Password}
	d.mustRefuse(b, "this same PostgreSQL cluster", "--store=postgres://postgres@"+a.Address+"/postgres")
}

func TestPostgresRefusesSettingsThatAppearLater(t *testing.T) {
	d, primary, synchronous, _ := startDatabase(t)
	change := func(h *pgcluster.Host, sql string) {
		h.Query(sql)
		h.Query("SELECT pg_reload_conf()")
	}
	primary.Query("CREATE ROLE app")
	for _, setting := range [][3]string{
		{"ALTER ROLE app SET synchronous_commit = local", "ALTER ROLE app RESET synchronous_commit", "synchronous_commit of ROLE app"},
		{"ALTER DATABASE postgres SET synchronous_commit = off", "ALTER DATABASE postgres RESET ALL", "synchronous_commit of DATABASE postgres"},
		{"ALTER SYSTEM SET synchronous_standby_names = ''", "ALTER SYSTEM RESET synchronous_standby_names", "synchronous_standby_names in"},
	} {
		change(primary, setting[0])
		d.awaitSaying(primary, setting[2])
		d.awaitAlone()
		change(primary, setting[1])
		_, synchronous, _ = d.awaitWhole()
	}
	change(primary, "ALTER SYSTEM SET synchronous_commit = off")
	d.awaitSaying(primary, "synchronous_commit in")
	primary.AwaitAnswer("SHOW synchronous_commit", "on")
	change(primary, "ALTER SYSTEM RESET synchronous_commit")

	change(synchronous, "ALTER SYSTEM SET fsync = off")
	d.awaitSaying(synchronous, "fsync in")
	d.awaitWhole(synchronous)
	change(synchronous, "ALTER SYSTEM RESET fsync")

	// After either mistake, a server ignores every reload.
	for _, typo := range []string{"work_men = 8MB", "work_mem = 8 MB"} {
		primary, synchronous, _ = d.awaitWhole()
		undo, undoPrimary := d.appendTo(synchronous, "postgresql.conf", typo), d.appendTo(primary, "postgresql.conf", typo)
		d.awaitSaying(synchronous, "postgresql.conf has an error")
		d.awaitSaying(primary, "postgresql.conf has an error")
		undoPrimary()
		d.awaitWhole(synchronous)
		undo()
	}
	primary, synchronous, _ = d.awaitWhole()

	// A limit that only one server has raised must not stop the others.
	synchronous.Query("ALTER SYSTEM SET max_connections = 150")
	synchronous.Stop()
	synchronous.Restart()
	d.awaitWhole()
	d.MustOperate("handover", "--to", synchronous.ID)
	primary.AwaitAnswer("SHOW max_connections", "150")
	_, _, other := d.awaitWhole()

	// What a server has acknowledged outside a term exists nowhere else.
	_, _ = other.Try(5*time.Second, "SELECT pg_promote(false)")
	d.awaitSaying(other, "is kept in")
	primary, _, _ = d.awaitWhole()

	// The members take up a new password without a restart.
	primary.Query("ALTER ROLE postgres PASSWORD 'another'")
	d.WriteFile(d.PasswordFile, "\ufeffanother\r\n")
	primary.Stop()
	d.awaitWhole(primary)
}

func TestPostgresClonesAStandbyThatHasLostItsLog(t *testing.T) {
	d, primary, _, other := startDatabase(t)
	for _, sql := range []string{"ALTER SYSTEM SET max_slot_wal_keep_size = '1MB'", "ALTER SYSTEM SET wal_keep_size = 0", "SELECT pg_reload_conf()", "CREATE TABLE t (n int)"} {
		primary.Query(sql)
	}
	other.Stop()
	for range 4 {
		primary.Query("INSERT INTO t VALUES (1); SELECT pg_switch_wal()")
	}
	primary.Query("CHECKPOINT")
	primary.AwaitAnswer("SELECT count(*) FROM pg_replication_slots WHERE wal_status = 'lost'", "1")
	primary.Query("ALTER SYSTEM RESET ALL")
	primary.Query("SELECT pg_reload_conf()")

	// The data folder's parent is not writable, and the first clone is cut short.
	testenv.Must(t, os.Chmod(other.Folder, 0o500))
	defer os.Chmod(other.Folder, 0o700) //nolint:errcheck // It is only for the removal.
	other.Restart()
	testenv.Wait(t, "a clone to begin", func() bool {
		staged, _ := filepath.Glob(other.DataDir + "/baton/*/stage-new-*/base")
		return len(staged) > 0
	})
	other.KillPart(pgcluster.Baton)
	other.Restart()
	d.awaitWhole()
	other.AwaitAnswer("SELECT count(*) FROM t", "4")
	if left, _ := filepath.Glob(other.DataDir + "/baton/*/stage-*"); len(left)+len(keptAside(other)) > 0 {
		t.Errorf("the clone has left %v and %v", left, keptAside(other))
	}
}

func TestPostgresComesBackAloneAfterACrashAmidManySubtransactions(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, testenv.NewPlace(t, "zookeeper"))
	a := d.Join("a")
	d.AwaitPrimary().Query("CREATE TABLE t AS SELECT 1 AS n")
	// A standby allows no queries after such a checkpoint, until its primary logs that the transaction is over.
	conn, err := a.Connect(testenv.Context(t))
	testenv.Must(t, err)
	defer conn.Close(testenv.Context(t))
	_, err = conn.Exec(testenv.Context(t), "BEGIN;"+strings.Repeat("SAVEPOINT s; INSERT INTO t VALUES (2);", 100)+"CHECKPOINT").ReadAll()
	testenv.Must(t, err)
	a.Kill()
	// After a reboot, the server's process ID may be another's.
	lock := filepath.Join(a.DataDir, "postmaster.pid")
	text, err := os.ReadFile(lock)
	testenv.Must(t, err)
	a.Restart()
	a.Freeze(pgcluster.Member)
	_, rest, _ := strings.Cut(string(text), "\n")
	d.WriteFile(lock, fmt.Sprintln(a.PIDs(pgcluster.Member)[0])+rest)
	a.Thaw(pgcluster.Member)
	a.AwaitAnswer("SELECT sum(n), pg_is_in_recovery() FROM t", "1|f")
}

func TestPostgresIsAsynchronousOnlyIfAllAgree(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, testenv.NewPlace(t, "redis"))
	a := d.Join("a", "--async-max-lag=1MB")
	d.AwaitPrimary()
	b := d.Join("b")
	d.awaitWhole()
	d.awaitSaying(a, "only some members have --async-max-lag")
	b.Stop()
	b.Start("--async-max-lag=1MB")
	lag := func(s databaseStatus) *int64 { return s.Postgres.Servers[1].Lag }
	d.await("asynchronous replication", func(s databaseStatus) bool {
		return s.Postgres.AsyncMaxLag == 1<<20 && s.Postgres.Synchronous == "" && lag(s) != nil
	})

	d.Cut(a, b)
	a.Query("CREATE TABLE big AS SELECT generate_series(1, 100000)")
	d.await("the lag to show", func(s databaseStatus) bool { return lag(s) != nil && *lag(s) > 2<<20 })
	a.Kill()
	d.awaitRefusal(b, "--async-max-lag allows 1048576")
	if status := d.await("a status", func(s databaseStatus) bool { return s.Active == nil }); lag(status) != nil {
		t.Errorf("the lag of %d is shown with no primary to measure it", *lag(status))
	}
	a.HealPeers()
	a.Restart()
	b.AwaitAnswer("SELECT count(*) FROM big", "100000")
	status := d.await("replication again", func(s databaseStatus) bool {
		return s.Postgres.AsyncMaxLag > 0 && slices.ContainsFunc(s.Postgres.Servers, func(server state.ServerReport) bool { return server.Streaming })
	})
	if status.Postgres.Primary != a.ID {
		a, b = b, a
	}

	d.Cut(a, b)
	a.Query("CREATE TABLE small ()")
	a.Kill()
	d.AwaitPrimary(a)
	a.HealPeers()
	a.Restart()
	d.awaitSaying(a, "is kept in")
}

func TestPostgresIsRoutedByHAProxy(t *testing.T) {
	d, primary, synchronous, other := startDatabase(t)
	writes, reads := *primary, *primary
	writes.Address, reads.Address = testenv.FreeAddress(t), testenv.FreeAddress(t)
	config := testenv.ReadSource(t, "packaging/haproxy-postgres.cfg")
	config = strings.NewReplacer("bind :5000", "bind "+writes.Address, "bind :5001", "bind "+reads.Address).Replace(config)
	for i, h := range d.Hosts() {
		config = strings.ReplaceAll(config, fmt.Sprintf("db%d:5432 check port 8008", i+1), h.Address+" check port "+testenv.Port(h.HTTP))
	}
	if regexp.MustCompile(`db\d:|bind :`).MatchString(config) {
		t.Fatalf("the file still has an example's address:\n%s", config)
	}
	path := filepath.Join(t.TempDir(), "haproxy.cfg")
	testenv.Must(t, os.WriteFile(path, []byte(config), 0o600))
	testenv.Start(t, exec.Command("/usr/sbin/haproxy", "-db", "-f", path))

	const port = "SHOW port"
	writes.AwaitAnswer(port, testenv.Port(primary.Address))
	reads.AwaitAnswer(port, testenv.Port(synchronous.Address))
	reads.AwaitAnswer(port, testenv.Port(other.Address))
	primary.Kill()
	writes.AwaitAnswer("SELECT current_setting('port'), pg_is_in_recovery()", testenv.Port(synchronous.Address)+"|f")

	// /standby does not wait for the checks to fail.
	testenv.AwaitStatus(t, "http://"+other.HTTP+"/standby", http.StatusOK)
	d.appendTo(other, "postgresql.conf", "shared_buffers = 'nonsense'")
	other.KillPart(pgcluster.Postgres)
	if code, body := testenv.Fetch("GET", "http://"+other.HTTP+"/standby", ""); code != http.StatusServiceUnavailable {
		t.Errorf("a member whose server is dead answers %d %s", code, body)
	}
	d.awaitSaying(other, "its server does not start")
	reads.AwaitAnswer(port, testenv.Port(synchronous.Address))
}
